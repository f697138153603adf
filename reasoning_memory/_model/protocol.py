"""The interface that every store has."""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Protocol, Self, TypeVar, runtime_checkable
from uuid import UUID

from .records import (
    Capability,
    EntityRef,
    ReasoningStep,
    ReasoningStepWithContext,
    ReasoningTrace,
    Tool,
    ToolCall,
    ToolCallStatus,
    ToolStats,
    ToolSuggestion,
    TraceOutcome,
)


@dataclass(frozen=True)
class HookContext:
    """A hook's second argument."""

    store: "ReasoningStore"
    step_id: UUID


Hook = Callable[[ToolCall, HookContext], Awaitable[object] | object]
HookT = TypeVar("HookT", bound=Hook)


@runtime_checkable
class ReasoningStore(Protocol):
    """The methods that every store has, for type hints and for wrappers of your own.

    `Store` has them all, and says what each takes and raises. This protocol never gains a method, so a wrapper that
    satisfies it today always will.
    """

    @property
    def capabilities(self) -> frozenset[Capability]:
        """What this store can do. Anything else raises `NotSupportedError`."""

    @property
    def reasoning(self) -> Self:
        """The store itself."""

    async def start_trace(
        self,
        session_id: str,
        task: str,
        *,
        generate_embedding: bool = True,
        metadata: Mapping[str, Any] | None = None,
        triggered_by_message_id: UUID | str | None = None,
        user_identifier: str | None = None,
    ) -> ReasoningTrace:
        """Begins a trace."""

    async def add_step(
        self,
        trace_id: UUID | str,
        *,
        thought: str | None = None,
        action: str | None = None,
        observation: str | None = None,
        generate_embedding: bool = True,
        metadata: Mapping[str, Any] | None = None,
    ) -> ReasoningStep:
        """Appends a step, numbered from 1 with no gap or duplicate."""

    async def record_tool_call(
        self,
        step_id: UUID | str,
        tool_name: str,
        arguments: Mapping[str, Any],
        *,
        result: Any = None,
        status: ToolCallStatus | str = "success",
        duration_ms: float | None = None,
        error: str | None = None,
        auto_observation: bool = False,
        message_id: UUID | str | None = None,
        touched_entities: Iterable[EntityRef] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> ToolCall:
        """Appends a call. `auto_observation` makes the start of its result the step's observation."""

    async def update_step(
        self,
        step_id: UUID | str,
        *,
        thought: str | None = None,
        action: str | None = None,
        observation: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> ReasoningStep:
        """Changes a step. What is left out stays, metadata keys included."""

    async def complete_tool_call(
        self,
        call_id: UUID | str,
        *,
        result: Any = None,
        status: ToolCallStatus | str = "success",
        duration_ms: float | None = None,
        error: str | None = None,
    ) -> ToolCall:
        """Ends a pending call."""

    async def complete_trace(
        self,
        trace_id: UUID | str,
        *,
        outcome: str | TraceOutcome | None = None,
        success: bool | None = None,
        generate_step_embeddings: bool = False,
    ) -> ReasoningTrace:
        """Ends or regrades a trace, and gives it without steps. What is left out stays."""

    async def link_trace_to_message(self, trace_id: UUID | str, message_id: UUID | str) -> None:
        """Sets the trace's `triggered_by_message_id`."""

    def on_tool_call_recorded(self, hook: HookT) -> HookT:
        """Has `hook(call, context)` called when a call ends. Its errors are logged. Works as a decorator."""

    async def get_trace(self, trace_id: UUID | str) -> ReasoningTrace | None:
        """The trace without its steps, or None."""

    async def get_trace_with_steps(self, trace_id: UUID | str) -> ReasoningTrace | None:
        """The whole trace, or None."""

    async def get_session_traces(
        self, session_id: str, *, limit: int = 100, user_identifier: str | None = None
    ) -> list[ReasoningTrace]:
        """A session's traces with their steps, newest first."""

    async def list_traces(
        self,
        *,
        session_id: str | None = None,
        user_identifier: str | None = None,
        success_only: bool | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        contains: str | None = None,
        limit: int = 100,
        offset: int = 0,
        order_by: Literal["started_at", "completed_at"] = "started_at",
        order_dir: Literal["asc", "desc"] = "desc",
    ) -> list[ReasoningTrace]:
        """Traces without steps. `success_only=False` lists failures; `contains` is literal and case-sensitive."""

    async def get_similar_traces(
        self,
        task: str,
        *,
        limit: int = 5,
        success_only: bool = True,
        threshold: float = 0.7,
        user_identifier: str | None = None,
    ) -> list[ReasoningTrace]:
        """Traces without steps, best first, with (1 + cosine) / 2 in `metadata["similarity"]`."""

    async def search_steps(
        self,
        query: str,
        *,
        limit: int = 10,
        success_only: bool = True,
        threshold: float = 0.7,
        user_identifier: str | None = None,
    ) -> list[ReasoningStepWithContext]:
        """Steps with their calls, best first."""

    async def get_context(self, query: str, *, max_traces: int = 3, user_identifier: str | None = None) -> str:
        """Similar successful traces as text for a prompt; "" if there are none or the store cannot search."""

    async def suggest_tools(
        self,
        task: str,
        *,
        limit: int = 5,
        descriptions: Mapping[str, str] | None = None,
        user_identifier: str | None = None,
    ) -> list[ToolSuggestion]:
        """Tools that worked on similar tasks, best first. With `descriptions`, those tools are the candidates."""

    async def get_tool_stats(self, tool_name: str | None = None) -> list[ToolStats]:
        """Counts for each tool, most used first."""

    async def migrate_tool_stats(self) -> dict[str, int]:
        """Recounts the statistics from the calls, and gives each tool's total."""

    async def get_tool_usage_stats(self, tool_name: str | None = None) -> dict[str, Tool]:
        """Deprecated: use `get_tool_stats`."""

    async def put_traces(self, traces: Iterable[ReasoningTrace] | AsyncIterable[ReasoningTrace]) -> int:
        """Stores whole traces with their ids and times, and gives how many. The same id replaces."""

    def iter_traces(self, *, session_id: str | None = None) -> AsyncIterator[ReasoningTrace]:
        """Streams whole traces, oldest first."""

    async def delete_trace(self, trace_id: UUID | str) -> bool:
        """Deletes a trace with its steps, calls, vectors and counts. False if there was none."""

    async def reindex(self) -> int:
        """Makes every vector again with this client's embedder, and gives the number of rows."""

    async def flush(self) -> None:
        """Waits until every row that wants a vector has one."""

    async def close(self) -> None:
        """Finishes this client's vectors if the embedder is loaded, and releases the store."""

    async def __aenter__(self) -> Self: ...

    async def __aexit__(self, *exc_info: object) -> None: ...
