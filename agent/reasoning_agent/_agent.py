"""The agent whose `run` gives `(response, reasoning)`."""

import json
from collections.abc import AsyncGenerator, Mapping
from typing import Any, Self, Unpack

from reasoning_memory.formats import agent_run

from ._base import BaseAgent, Options, Request, Tools, finished_run, same_arguments_as
from ._llm.providers import Endpoint
from ._reasoning import Reasoning, reasoning_of
from ._tools.definitions import as_tools
from .events import Event


class Agent(BaseAgent):
    """Answers with tools, shows its reasoning as it streams, and stores each step as it happens.

    Use it when you want the answer as text, and to read a session's runs back. Use `VisibleReasoningAgent` when you
    want default tools, Nemotron's switches, or each turn's raw stream. Both are context managers, plain and async.

    Args:
        tools: `@tool` functions or `Tool` objects. By default none.
        max_steps: How many model turns a run may take.
        model: The model's name. By default `NVIDIA_MODEL` or `OPENAI_MODEL`, else Nemotron 3 Ultra.
        api_key: By default the provider's own variable, such as `OPENAI_API_KEY`.
        base_url: The server. By default `NVIDIA_BASE_URL` or `OPENAI_BASE_URL`, else the provider whose key is set.
        store: A URL, the path of a SQLite file, or an open store. By default `REASONING_MEMORY_URL`, else in memory.
        embedder: As `connect` takes it, for a store that the agent opens. By default "local".
        redact: "secrets", or a function from text to text. It masks what is stored, and the files that a run writes
            by itself, on top of what an open store masks. The model and the caller get everything whole.
        metadata: Values to store with every run's trace.
        api: "responses" or "chat". By default the Responses API at OpenAI's host, and chat completions elsewhere.
        system_prompt: Opens every run's conversation.
        extra_body: Fields to merge into every request. A None removes a field.
        recall: How many similar successful runs to show the model, along with lessons and pitfalls. A call that fails
            in a known way is then followed by its pitfall too. By default 0, which shows nothing.
        holdout: The share of runs, drawn at random, from which recall is withheld, for `reasoning-memory effect`.
        shared: Also show the pitfalls that three or more users of the scope have met, without their values.
        max_tools: Offers only this many tools, those that `suggest_tools` ranks highest. By default all.
        judge: `judge(run)`, plain or async, grades an answered run with a bool or a `TraceOutcome`.
        show_reasoning: False prints nothing.
        tool_timeout: Seconds for each call, or None for no limit. By default 120.
        scope: Names the agent or project. Its runs are recorded in that scope, and read only it. By default the
            "scope" in their metadata; with none, they read only runs that have none.
        store_timeout: How many seconds a run waits for a lookup, and for its steps to be stored. By default 10.

    Raises:
        InvalidInputError: A tool or an option cannot be used.
    """

    def __init__(
        self,
        tools: Tools | None = None,
        *,
        max_steps: int = 5,
        model: str | None = None,
        api_key: str | None = None,
        base_url: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(tools or [], Endpoint.resolve(model, api_key, base_url), max_steps, **options)

    def add_tools(self, tools: Tools) -> Self:
        """Adds tools, and gives the agent. Raises `InvalidInputError` if two share a name."""
        self.tools = as_tools([*self.tools, *tools])
        return self

    def clear_tools(self) -> Self:
        """Removes every tool, and gives the agent."""
        self.tools = []
        return self

    def astream(
        self,
        input_text: str,
        session_id: str | None = None,
        *,
        user_identifier: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> AsyncGenerator[Event, None]:
        """Runs the task, and yields the events of `reasoning_agent.events`. It takes and raises what `run` does.

        Closing the generator early ends the run as interrupted.
        """
        return self._stream(
            Request(task=input_text, session_id=session_id, user_identifier=user_identifier, metadata=metadata)
        )

    @same_arguments_as(astream)
    async def arun(self, *args: Any, **kwargs: Any) -> tuple[str, Reasoning]:
        """The async form of `run`: it takes, gives and raises the same."""
        run = await finished_run(self.astream(*args, **kwargs))
        trace = None if run.recovered else await self._memory.stored_run(str(run.trace_id))
        return run.final_answer, reasoning_of(trace or agent_run.read(json.loads(run.to_json()))[0])

    @same_arguments_as(astream)
    def run(self, *args: Any, **kwargs: Any) -> tuple[str, Reasoning]:
        """Runs the task, and gives the answer and the `Reasoning` that led to it.

        A run that ends with no answer gives "", and its `error_kind` says why.

        Args:
            input_text: The task.
            session_id: The model sees this session's earlier runs. By default the run has a session of its own.
            user_identifier: Whose run it is. It reads only that user's traces.
            metadata: Values to store with the trace. They win over the agent's `metadata`.

        Raises:
            InvalidInputError: An argument cannot be used, or the model or its key is missing.
            ProviderError: The model's server failed or refused the request. The run is stored as far as it got.
            StorageError: The store refuses the password, or holds other data. If it is down, the run goes on.
        """
        return self._wait_for_run(self.arun(*args, **kwargs))

    def get_reasoning(self, session_id: str, *, user_identifier: str | None = None) -> Reasoning:
        """That user's latest run in the session, or an empty `Reasoning`. Raises `StorageError` if the store fails."""
        latest = self._wait_for_read(self._memory.stored_session(session_id, user_identifier, self._scope, limit=1))
        return reasoning_of(latest[0]) if latest else Reasoning()

    def get_reasoning_history(self, session_id: str, *, user_identifier: str | None = None) -> list[Reasoning]:
        """That user's runs in the session, oldest first. Raises `StorageError` if the store fails."""
        traces = self._wait_for_read(self._memory.stored_session(session_id, user_identifier, self._scope))
        return [reasoning_of(trace) for trace in reversed(traces)]
