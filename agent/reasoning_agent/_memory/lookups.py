"""What the store adds to a run: the session's earlier turns, and the choice of tools.

An agent reads only its run's user's traces, and with no user only those that have none.
"""

import logging
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field

from reasoning_memory import ReasoningMemoryError, ReasoningTrace, Store
from reasoning_memory._ingest.loop.lookups import Lookups
from reasoning_memory._ingest.outbox import Outbox
from reasoning_memory._ingest.recorder import Recorder
from reasoning_memory._ingest.trouble import may_pass
from reasoning_memory._model.errors import describe
from reasoning_memory._model.labels import scope_of
from reasoning_memory._runtime.forking import once_per_process

from .._tools.definitions import Tool

logger = logging.getLogger("reasoning_agent")

_HISTORY_TRACES = 50
_SESSIONS_AT_HAND = 32
_NO_LIMIT = 2**30

_lock = once_per_process(threading.Lock)


@dataclass
class _SessionAtHand:
    """What this process knows of a session, by which it goes on while the store is in trouble."""

    #: As the store last gave them.
    traces: list[ReasoningTrace] = field(default_factory=list)
    #: The runs that have ended since, and those that the store has yet to take.
    recorders: list[Recorder] = field(default_factory=list)


class Memory:
    """No question keeps a run waiting for longer than `seconds`, and none fails it."""

    def __init__(self, outbox: Outbox, seconds: float) -> None:
        self._outbox, self._handle, self._seconds = outbox, outbox.handle, seconds
        self._sessions: OrderedDict[tuple[str, str | None], _SessionAtHand] = OrderedDict()
        self._warnings: set[str] = set()

    async def open(self, lookups: Lookups) -> None:
        """Raises only what no later try would mend, such as a wrong password, so that the run costs nothing."""

        async def open_or_refusal() -> Store | Exception:
            try:
                return await self._handle.open()
            except Exception as error:
                if may_pass(error):
                    raise
                return error

        if not self._handle.is_open and isinstance(
            opened := await lookups.wait("the store", open_or_refusal), Exception
        ):
            raise opened

    async def stored_session(
        self, session_id: str, user: str | None, scope: str | None, limit: int = _NO_LIMIT
    ) -> list[ReasoningTrace]:
        """Newest first. A `scope` of None is any. This one is no run's question, and raises if the store fails."""
        to_read = limit if scope is None else _NO_LIMIT
        traces = await self._handle.use(
            lambda store: store.get_session_traces(session_id, limit=to_read, user_identifier=user or "")
        )
        return [trace for trace in traces if scope in (None, scope_of(trace))][:limit]

    async def session(self, lookups: Lookups, session_id: str, user: str | None, scope: str) -> list[ReasoningTrace]:
        """The runs that a new one follows, newest first."""

        async def read(store: Store) -> list[ReasoningTrace]:
            return await store.get_session_traces(session_id, limit=_HISTORY_TRACES, user_identifier=user or "")

        at_hand = self._at_hand(session_id, user)
        taken = [recorder for recorder in at_hand.recorders if recorder.is_settled]
        if at_hand.traces:
            stored = await lookups.ask("the session", read)
        else:  # There is nothing to fall back on, and a store that takes no writes may still be read.
            stored = await lookups.wait("the session", lambda: self._handle.use(read))
        if stored is not None:
            at_hand.traces, at_hand.recorders = stored, [each for each in at_hand.recorders if each not in taken]
        elif not (at_hand.traces or at_hand.recorders):
            logger.warning("The store did not give the session's earlier runs, if any, so the model does not see them.")
        ours = filter(None, (recorder.as_stored() for recorder in at_hand.recorders))
        by_id = {trace.id: trace for trace in [*reversed(at_hand.traces), *ours] if scope_of(trace) == scope}
        return sorted(by_id.values(), key=lambda trace: trace.started_at)[::-1]

    def note_run(self, session_id: str, user: str | None, recorder: Recorder) -> None:
        """Keeps a run that has ended at hand for its session's next."""
        at_hand = self._at_hand(session_id, user)
        at_hand.recorders = [*at_hand.recorders, recorder][-_HISTORY_TRACES:]

    async def stored_run(self, trace_id: str) -> ReasoningTrace | None:
        lookups = Lookups(self._outbox.ask, self._outbox.trouble, self._seconds)
        return await lookups.ask("the stored run", lambda store: store.get_trace_with_steps(trace_id))

    async def choose_tools(
        self, lookups: Lookups, task: str, tools: Sequence[Tool], count: int, user: str | None
    ) -> Sequence[Tool]:
        """All of them, if the store cannot say."""
        by_name = {tool.name: tool for tool in tools}
        descriptions = {tool.name: tool.description for tool in tools}

        async def choose(store: Store) -> Sequence[Tool]:
            query = self._handle.for_lookup(task)
            try:
                best = await store.suggest_tools(
                    query, limit=count, descriptions=descriptions, user_identifier=user or ""
                )
            except ReasoningMemoryError as error:
                self._warn_once(f"Offering all {len(tools)} tools. {describe(error)}")
                return tools
            return [by_name[suggestion.name] for suggestion in best]

        return await lookups.ask("a choice of tools", choose) or tools

    def _at_hand(self, session_id: str, user: str | None) -> _SessionAtHand:
        with _lock():
            at_hand = self._sessions[session_id, user] = self._sessions.pop((session_id, user), _SessionAtHand())
            if len(self._sessions) > _SESSIONS_AT_HAND:
                self._sessions.popitem(last=False)
        return at_hand

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            logger.warning(message)
