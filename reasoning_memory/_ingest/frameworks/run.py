"""One run of a framework's agent, from its first hook until it is handed to the store.

An adapter awaits `prepare` before each model call, and shows the model `recalled` and `notes_for`. It tells `steps`
what happens, and ends with `finish` or `fail`.
"""

from collections import defaultdict
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from ..._index.failures.statements import error_text
from ..._model.errors import describe
from ..._model.records import FAILED_STATUSES, Capability, ReasoningStep, ReasoningTrace, ToolCall
from ..._model.turns import TurnData, without_empty
from ..._model.values import as_text, within_limit
from ..._runtime.threads import background_loop, block
from ..._runtime.user_code import Interrupted
from ..._store.store import Store
from ...formats._endings import Ending, ending_if_cut_off, ending_with, kind_named_in
from ..loop import Loop
from ..outbox import Outbox
from ..recorder import Recorder
from .steps import INTERRUPTED, Steps

PAUSED_AT = "paused_at"

_active: ContextVar["Run | None"] = ContextVar("reasoning_memory_run", default=None)


def active_run() -> "Run | None":
    """The run whose model call or tool this code is running in, if any."""
    return _active.get()


@dataclass(frozen=True)
class Owner:
    """Whose run it is."""

    session: str | None
    user: str | None
    #: False if the user could not be told. Such a run must neither read nor join anyone's traces.
    is_known: bool


class Run:
    """Its hooks may come from any thread or loop.

    Attributes:
        steps: What has happened so far.
        recalled: The text for one user message, which goes just before the task's. It may be "".
        finish_reason: Why the latest reply stopped, in the provider's words.
    """

    def __init__(
        self, outbox: Outbox, loop: Loop[ReasoningTrace], owner: Owner, steps: Steps, metadata: dict[str, Any]
    ) -> None:
        self.id = uuid4()
        self.owner = owner
        self.steps = steps
        self.recalled = ""
        self.finish_reason: str | None = None
        self._outbox, self._loop = outbox, loop
        self._recorder: Recorder | None = None
        self._metadata = metadata
        self._memory = loop.begin(owner.user)
        self._notes: dict[int, str] = {}
        self._paused: ReasoningTrace | None = None
        self._is_prepared = False
        self._has_ended = not owner.is_known
        if owner.is_known:
            background_loop()  # Started now: an exiting interpreter may refuse new threads.
            outbox.at_exit.add(self._store_at_exit)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Makes this the `active_run` of the code inside, and of the tasks that it starts."""
        token = _active.set(self)
        try:
            yield
        finally:
            _active.reset(token)

    @property
    def has_questions(self) -> bool:
        """False if `prepare` would have nothing to do."""
        return not self._has_ended and (not self._is_prepared or bool(self._new_failures()))

    async def prepare(self, said_before: Sequence[str], system_prompt: str | None) -> None:
        """Looks up what the next model call should be told. `said_before` is what the user said before the task."""
        if not self.has_questions:
            return
        if not self._is_prepared:
            self._metadata |= without_empty(system_prompt=within_limit(system_prompt))
            await self._begin()
            self.recalled = await self._memory.recall([*said_before, self.steps.task])
        for call in self._new_failures():
            self._notes[id(call)] = await self._memory.pitfall(call.tool_name, error_text(call), self.id)
        self._record().write_soon()

    def notes_for(self, call_ids: Sequence[str | None]) -> dict[int, str]:
        """The pitfall notes that follow a prompt's results, by position. A message that is no result has None."""
        if not any(self._notes.values()):
            return {}
        # Providers repeat their ids, so results are matched with calls from the end.
        notes: defaultdict[str | None, list[str]] = defaultdict(list)
        for call in self.steps.calls:
            notes[call.metadata.get("call_id")].append(self._notes.get(id(call), ""))
        latest_first = reversed(list(enumerate(call_ids)))
        found = {position: notes[call_id].pop() for position, call_id in latest_first if call_id and notes[call_id]}
        return {position: note for position, note in found.items() if note}

    async def finish(self, answer: Any) -> None:
        """Ends a run that did not raise. With None for its answer it has paused, or has passed the work on."""
        if answer is None:
            self._metadata |= without_empty(**{PAUSED_AT: self.steps.pause_mark})
            await self._end(Ending())
            return
        self.steps.cancel_pending_calls()
        if not (text := as_text(within_limit(answer))).strip():
            ending = Ending(False, "The model ended its turn with no answer and no tool call.", "empty_reply")
        else:
            ending = ending_with(text)
        await self._end(ending_if_cut_off(self.finish_reason) or ending)

    async def fail(self, error: BaseException, *, in_model_call: bool = False) -> None:
        """Ends a run that raised or was cancelled."""
        self.steps.cancel_pending_calls()
        if not isinstance(error, Exception):
            await self._end(Ending(False, INTERRUPTED, "interrupted"))
            return
        text = within_limit(describe(error))
        kind = kind_named_in(text) or ("provider_error" if in_model_call else type(error).__name__)
        await self._end(ending_if_cut_off(self.finish_reason) or Ending(False, text, kind))

    @property
    def may_block(self) -> bool:
        """False on an event loop that the store needs, where a wait for the store would never end."""
        return self._outbox.may_block

    def end_blocking(self, ending: Coroutine[Any, Any, None]) -> None:
        """Waits for `finish` or `fail` from code that is not async."""
        if self._has_ended:
            ending.close()
        elif self.may_block:
            block(ending)
        else:
            self._outbox.start(lambda: ending)

    def _new_failures(self) -> list[ToolCall]:
        failed = [call for call in self.steps.latest_calls if call.status in FAILED_STATUSES and call.error]
        return [call for call in failed if id(call) not in self._notes]

    async def _begin(self) -> None:
        """A resumed run carries on in the trace that was stored when it paused."""
        if self._is_prepared:
            return
        self._is_prepared = True
        if self.steps.resumed_at and (paused := await self._memory.lookups.ask("the paused run", self._find_paused)):
            self.id, self._paused = paused.id, paused
            self.steps.continue_from(paused)
            self._memory.continue_from(paused.metadata)

    async def _find_paused(self, store: Store) -> ReasoningTrace | None:
        if not {Capability.LIST, Capability.DELETE} <= store.capabilities:  # It cannot replace a trace.
            return None
        found = await store.list_traces(
            session_id=self.owner.session,
            user_identifier=self.owner.user or "",
            metadata={PAUSED_AT: self.steps.resumed_at},
        )
        # Some providers' call ids come again in other runs.
        task = self._outbox.handle.intake.text(self.steps.task, "task")
        paused = next((trace for trace in found if trace.task == task), None)
        return await store.get_trace_with_steps(paused.id) if paused else None

    def _record(self) -> Recorder:
        """Tells the recorder what is known of the run. From the first call on, it hears of each step as it changes."""
        steps, paused = self.steps, self._paused
        if self._recorder is None:
            trace = ReasoningTrace(
                id=self.id,
                session_id=paused.session_id if paused else self.owner.session or f"run-{self.id.hex[:12]}",
                user_identifier=self.owner.user,
                task=steps.task,
                started_at=paused.started_at if paused else steps.started_at,
            )
            self._recorder = Recorder(self._outbox, trace, paused, revises_last_step=True)
            steps.on_change = self._step_changed
            for number, step in enumerate(steps.steps, 1):
                self._recorder.put_step(number, step)
        first_agent = next((TurnData(step).agent for step in steps.steps), steps.agent)
        own = without_empty(model=steps.model, agent=first_agent, recalled=list(self._memory.recalled))
        earlier = {key: value for key, value in paused.metadata.items() if key != PAUSED_AT} if paused else {}
        task = without_empty(attachments=steps.attachments)
        self._recorder.update(metadata=earlier | self._metadata | self._memory.draw | own | task)
        return self._recorder

    def _step_changed(self, number: int, step: ReasoningStep) -> None:
        if self._recorder and not self._has_ended:
            self._recorder.put_step(number, step)
            self._recorder.write_soon()

    async def _end(self, ending: Ending) -> None:
        if not self._claim_ending():
            return
        try:
            try:
                await self._begin()
                is_judged = bool(ending.success and self._loop.has_judge)
                ending.success = None if is_judged else ending.success  # Unknown, until the judge has spoken.
                recorder = self._record_ending(ending)
                if is_judged and (verdict := await self._loop.outcome(recorder.trace())):
                    recorder.set_verdict(verdict)
            except BaseException:
                self._record_ending(ending).write_last()
                raise
            await recorder.write(counts_if_lost=True)
        except Interrupted:
            raise KeyboardInterrupt from None

    def _record_ending(self, ending: Ending) -> Recorder:
        recorder = self._record()
        recorder.set_ending(ending.success, ending.outcome, ending.error_kind)
        return recorder

    def _store_at_exit(self) -> None:
        self.steps.cancel_pending_calls()
        if self._claim_ending():
            self._record_ending(Ending(False, INTERRUPTED, "interrupted")).write_last()

    def _claim_ending(self) -> bool:
        """True for the first caller only."""
        try:
            self._outbox.at_exit.remove(self._store_at_exit)
        except KeyError:
            return False
        self._has_ended = True
        return True
