"""The blocking face of a store."""

import functools
import inspect
import warnings
from collections.abc import Callable, Coroutine, Iterable, Iterator
from itertools import islice
from typing import Any, Concatenate, Literal, ParamSpec, Self, TypeVar, Unpack
from uuid import UUID

from .._embedding.embedders import DEFAULT_TIMEOUT, Embedder
from .._model.errors import InvalidInputError
from .._model.filters import FiltersBesideSession
from .._model.protocol import HookContext, HookT, ReasoningStore
from .._model.records import Capability, ReasoningTrace, Tool, ToolCall
from .._redaction.redactor import Redact
from .._runtime.threads import block, in_thread, next_or_none, running_loop
from .._runtime.urls import Url
from .connect import open_store
from .reading import USAGE_STATS_DEPRECATED
from .store import Store

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[Store, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["SyncReasoningStore", P], T]:
    @functools.wraps(method)
    def call(self: "SyncReasoningStore", /, *args: P.args, **kwargs: P.kwargs) -> T:
        own: Callable[..., Coroutine[Any, Any, T]] = getattr(self._store, method.__name__)  # Over HTTP it is another.
        return block(own(*args, **kwargs))

    return call


class SyncReasoningStore:
    """A `Store` whose methods block, usable from any thread or loop. Get one from `connect_sync`.

    Each method takes, gives and raises what the one of the same name on `Store` does.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    def __repr__(self) -> str:
        return repr(self._store).replace("<", "<Sync", 1)

    @property
    def capabilities(self) -> frozenset[Capability]:
        """What this store can do. A method that needs anything else raises `NotSupportedError`."""
        return self._store.capabilities

    @property
    def reasoning(self) -> Self:
        """The store itself, so that code written as `client.reasoning.start_trace(...)` runs unchanged."""
        return self

    start_trace = _blocking(Store.start_trace)
    add_step = _blocking(Store.add_step)
    record_tool_call = _blocking(Store.record_tool_call)
    update_step = _blocking(Store.update_step)
    complete_tool_call = _blocking(Store.complete_tool_call)
    complete_trace = _blocking(Store.complete_trace)
    grade = _blocking(Store.grade)
    set_lesson = _blocking(Store.set_lesson)
    remove_grade = _blocking(Store.remove_grade)
    undo_grade = _blocking(Store.undo_grade)
    update_metadata = _blocking(Store.update_metadata)
    explain_failure = _blocking(Store.explain_failure)
    grade_session = _blocking(Store.grade_session)
    link_trace_to_message = _blocking(Store.link_trace_to_message)
    get_trace = _blocking(Store.get_trace)
    get_trace_with_steps = _blocking(Store.get_trace_with_steps)
    get_trace_by_prefix = _blocking(Store.get_trace_by_prefix)
    get_session_traces = _blocking(Store.get_session_traces)
    list_traces = _blocking(Store.list_traces)
    find = _blocking(Store.find)
    summarize = _blocking(Store.summarize)
    group_failures = _blocking(Store.group_failures)
    recall = _blocking(Store.recall)
    recall_tool_lessons = _blocking(Store.recall_tool_lessons)
    get_pitfalls = _blocking(Store.get_pitfalls)
    effect = _blocking(Store.effect)
    teach = _blocking(Store.teach)
    list_lessons = _blocking(Store.list_lessons)
    update_lesson = _blocking(Store.update_lesson)
    delete_lesson = _blocking(Store.delete_lesson)
    put_lessons = _blocking(Store.put_lessons)
    get_similar_traces = _blocking(Store.get_similar_traces)
    search_steps = _blocking(Store.search_steps)
    get_context = _blocking(Store.get_context)
    suggest_tools = _blocking(Store.suggest_tools)
    get_tool_stats = _blocking(Store.get_tool_stats)
    migrate_tool_stats = _blocking(Store.migrate_tool_stats)
    delete_trace = _blocking(Store.delete_trace)
    delete_traces = _blocking(Store.delete_traces)
    reindex = _blocking(Store.reindex)
    flush = _blocking(Store.flush)
    close = _blocking(Store.close)

    def get_tool_usage_stats(self, tool_name: str | None = None) -> dict[str, Tool]:
        """Deprecated: use `get_tool_stats`."""
        if Capability.STATS not in self.capabilities:
            raise self._store._engine.backend.unsupported("get_tool_usage_stats")
        warnings.warn(USAGE_STATS_DEPRECATED, DeprecationWarning, stacklevel=2)
        return {tool.name: Tool(name=tool.name) for tool in self.get_tool_stats(tool_name)}

    def put_traces(self, traces: Iterable[ReasoningTrace]) -> int:
        """Stores whole traces with their ids and times, and gives how many. The same id replaces."""
        if not isinstance(traces, Iterator):
            return block(self._store.put_traces(traces))
        # Drawn on this thread: the iterator may itself block on a store.
        stored = 0
        while batch := list(islice(traces, 500)):
            stored += block(self._store.put_traces(batch))
        return stored

    def iter_traces(
        self,
        *,
        session_id: str | None = None,
        contains: str | None = None,
        order_dir: Literal["asc", "desc"] = "asc",
        with_steps: bool = True,
        **filters: Unpack[FiltersBesideSession],
    ) -> Iterator[ReasoningTrace]:
        """Yields every trace that passes the filters, as `Store.iter_traces` does."""
        traces = self._store.iter_traces(
            session_id=session_id, contains=contains, order_dir=order_dir, with_steps=with_steps, **filters
        )
        while (trace := block(next_or_none(traces))) is not None:
            yield trace

    def on_tool_call_recorded(self, hook: HookT) -> HookT:
        """Has `hook(call, context)` called when a call ends, and gives the hook back.

        A plain function runs on another thread, where `context.store` is this blocking store. In an async one,
        `context.store` is the async store behind it.
        """
        if not callable(hook):
            raise InvalidInputError(f"A hook must be a function, not {type(hook).__name__}.")

        @functools.wraps(hook)
        async def off_the_loop(call: ToolCall, context: HookContext) -> None:
            if inspect.isawaitable(answer := await in_thread(lambda: hook(call, _HookContext(self, context.step_id)))):
                await answer

        self._store.on_tool_call_recorded(off_the_loop)
        return hook

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class _HookContext(HookContext):
    """Gives a hook the face of the store that works where the hook is running."""

    def __init__(self, store: SyncReasoningStore, step_id: UUID) -> None:
        # The base class is frozen.
        vars(self).update(_blocking_store=store, step_id=step_id)

    @property
    def store(self) -> Any:
        blocking: SyncReasoningStore = vars(self)["_blocking_store"]
        return blocking._store if running_loop() is blocking._store._engine.loop else blocking


def connect_sync(
    url: Url | None = None,
    *,
    embedder: Embedder | str | None = "local",
    redact: Redact = None,
    embedder_timeout: float = DEFAULT_TIMEOUT,
    **backend_options: Any,
) -> SyncReasoningStore:
    """Opens a store whose methods block. It takes and raises what `connect` does."""
    return SyncReasoningStore(
        block(open_store(url, embedder, redact, embedder_timeout=embedder_timeout, **backend_options))
    )


StoreOrUrl = Store | SyncReasoningStore | Url


def store_behind(store: object) -> Store | None:
    """The store behind either face; None for a URL. Raises `InvalidInputError` for a store of someone else's."""
    if isinstance(store, SyncReasoningStore):
        return store._store
    if not isinstance(store, Store) and isinstance(store, ReasoningStore):  # The second check is the slow one.
        raise InvalidInputError(
            f"This needs the store that connect or connect_sync gave, or its URL. {type(store).__name__} is a "
            "ReasoningStore, but that protocol cannot merge a run atomically. Pass the store that it wraps."
        )
    return store if isinstance(store, Store) else None
