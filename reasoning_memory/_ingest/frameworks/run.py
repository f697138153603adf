"""One run of a framework's agent, from its first hook until it is handed to the store.

Before each model call an adapter gets the `additions` for its prompt, awaits `prepare`, and shows the model their
texts. It puts their record on the reply, tells `steps` what happens, and ends with `finish` or `fail`.
"""

from collections.abc import Coroutine, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from ..._index.failures.statements import error_text
from ..._model.checks import MAX_NAME_LENGTH
from ..._model.errors import describe
from ..._model.labels import MESSAGE_IDS_KEY, scope_in
from ..._model.records import FAILED_STATUSES, Capability, ReasoningStep, ReasoningTrace, ToolCall
from ..._model.turns import TurnData, as_list, without_empty
from ..._model.values import as_text, within_limit
from ..._runtime.threads import background_loop, block
from ..._runtime.user_code import Interrupted
from ..._store.store import Store
from ...formats._endings import Ending, ending_if_cut_off, ending_with, kind_named_in
from ..loop import Loop
from ..loop.metadata import facts_of_run
from ..loop.shown import Additions, Entry, is_for_another, note_user
from ..outbox import Outbox
from ..recorder import Recorder
from .guard import harmless
from .replies import RecentReplies, unique_names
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
        finish_reason: Why the latest reply stopped, in the provider's words.
    """

    def __init__(
        self,
        outbox: Outbox,
        loop: Loop[ReasoningTrace],
        replies: RecentReplies,
        owner: Owner,
        steps: Steps,
        metadata: dict[str, Any],
    ) -> None:
        self.id = uuid4()
        self.owner = owner
        self.steps = steps
        self._recalled = ""
        self.finish_reason: str | None = None
        self._outbox, self._loop, self._replies = outbox, loop, replies
        self._recorder: Recorder | None = None
        self._metadata = metadata
        self._memory = loop.begin(owner.user, scope_in(metadata))
        self._reader = owner.user, scope_in(metadata)
        self._session = owner.session
        self._task_id: str | None = None
        self._message_ids: list[str] = []
        self._earlier_turns: int | None = None
        self._is_judged: bool | None = None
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

    @property
    def shows_anything(self) -> bool:
        """False if recall is off."""
        return bool(self._memory.draw)

    def note_ids(self, *ids: object, of_task: bool = False) -> None:
        """Keeps the application's ids for the run's messages, by which a grade can find it later."""
        names = [id for id in ids if isinstance(id, str) and 0 < len(id) <= MAX_NAME_LENGTH]
        self._message_ids += names
        if of_task and names:
            self._task_id = names[0]

    def stay_silent(self) -> None:
        """For a way of running in which nothing can be shown without harm. It is then in neither of recall's groups."""
        self._memory.continue_from({})

    def additions(self, entries: Iterable[Entry]) -> Additions:
        """What earlier requests have added to this prompt. That holds even for a run that is shown nothing new.

        Where users share a conversation, what another was shown in an earlier turn is left out. The turn under way
        keeps its text whoever resumes it, since a provider may refuse to go on with it otherwise.
        """
        found = self._replies.with_records(self._reader, entries)
        task = max((position for position, entry in enumerate(found) if entry.role == "user"), default=0)
        for position, entry in enumerate(found[:task]):
            if entry.record and is_for_another(entry.record, self.owner.user):
                found[position] = entry._replace(record=None)
        return Additions(found)

    @harmless
    async def prepare(self, additions: Additions, said_before: Sequence[str], system_prompt: str | None) -> None:
        """Looks up what the next model call should be told. `said_before` is what the user said before the task."""
        if not self.has_questions:
            return
        if not self._is_prepared:
            self._metadata |= without_empty(system_prompt=within_limit(system_prompt))
            self._earlier_turns = len(said_before)
            await self._begin()
            if said_before and not self._session:
                await self._join_conversation(unique_names(additions.last_reply_ids))
            if additions.takes_recall:
                self._recalled = await self._memory.recall([*said_before, self.steps.task], self._session)
        for call in self._new_failures():
            self._notes[id(call)] = await self._memory.pitfall(call.tool_name, error_text(call), self.id)

    def add_news(self, additions: Additions) -> None:
        """Adds what `prepare` has found."""
        additions.add_recalled(self._recalled)
        if self._notes:
            calls = self.steps.latest_calls
            additions.add_notes((call.metadata.get("call_id"), self._notes.get(id(call), "")) for call in calls)
        note_user(additions.record, self.owner.user)

    def replied(self, additions: Additions, reply: Entry) -> None:
        """Notes a reply's ids, and what was added ahead of it."""
        self.note_ids(*reply.ids)
        self._replies.keep(self._reader, reply, additions.record)

    def store_as_it_goes(self) -> None:
        """From now on each change is stored. It does nothing before `prepare`, which may find the run's trace."""
        if self._is_prepared and not self._has_ended:
            self._record().write_soon()

    def discard(self) -> None:
        """Ends what has turned out to be no run, before `store_as_it_goes`."""
        self._claim_ending()

    @harmless
    async def finish(self, answer: Any) -> None:
        """Ends a run that did not raise. With None for its answer it has paused, or has passed the work on."""
        if answer is None:
            self.steps.end_held_calls()
            self._metadata |= without_empty(**{PAUSED_AT: self.steps.pause_mark})
            await self._end(Ending())
            return
        self.steps.cancel_pending_calls()
        if not (text := as_text(within_limit(answer))).strip():
            ending = Ending(False, "The model ended its turn with no answer and no tool call.", "empty_reply")
        else:
            ending = ending_with(text)
        await self._end(ending_if_cut_off(self.finish_reason) or ending)

    @harmless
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

    @harmless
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
            self.id, self._paused, self._session = paused.id, paused, paused.session_id
            self.steps.continue_from(paused)
            self._memory.continue_from(paused.metadata)

    async def _join_conversation(self, reply_ids: list[str]) -> None:
        """An application that passes the history itself may name no session. The turn before has one."""

        async def find(store: Store) -> str | None:
            for id in reply_ids if Capability.LIST in store.capabilities else ():
                for earlier in await store.list_traces(message_id=id, user_identifier=self.owner.user or "", limit=1):
                    return earlier.session_id
            return None

        if reply_ids:
            self._session = await self._memory.lookups.ask("the conversation", find)

    async def _find_paused(self, store: Store) -> ReasoningTrace | None:
        if not {Capability.LIST, Capability.DELETE} <= store.capabilities:  # It cannot replace a trace.
            return None
        found = await store.list_traces(
            session_id=self.owner.session,
            user_identifier=self.owner.user or "",
            metadata={PAUSED_AT: self.steps.resumed_at},
        )
        # Some providers' call ids come again in other runs. The task is unknown if a summary has taken its place.
        task = self._outbox.handle.intake.text(self.steps.task, "task")
        paused = next((trace for trace in found if trace.task == task or not task), None)
        return await store.get_trace_with_steps(paused.id) if paused else None

    def _record(self) -> Recorder:
        """Tells the recorder what is known of the run. From the first call on, it hears of each step as it changes."""
        steps, paused = self.steps, self._paused
        if self._recorder is None:
            trace = ReasoningTrace(
                id=self.id,
                session_id=self._session or f"run-{self.id.hex[:12]}",
                user_identifier=self.owner.user,
                task=steps.task,
                started_at=paused.started_at if paused else steps.started_at,
            )
            self._recorder = Recorder(self._outbox, trace, paused, revises_last_step=True)
            steps.on_change = None if self._has_ended else self._step_changed
            for number, step in enumerate(steps.steps, 1):
                self._recorder.put_step(number, step)
        first_agent = next((TurnData(step).agent for step in steps.steps), steps.agent)
        own = without_empty(model=steps.model, agent=first_agent, recalled=list(self._memory.recalled))
        earlier = {key: value for key, value in paused.metadata.items() if key != PAUSED_AT} if paused else {}
        task = without_empty(attachments=steps.attachments)
        ids = list(dict.fromkeys([*map(str, as_list(earlier.get(MESSAGE_IDS_KEY))), *self._message_ids]))
        facts = facts_of_run(judged=self._is_judged, earlier_turns=None if paused else self._earlier_turns, ids=ids)
        self._recorder.update(
            metadata=earlier | facts | self._memory.lessons | self._metadata | self._memory.draw | own | task,
            triggered_by_message_id=(paused and paused.triggered_by_message_id) or self._task_id,
        )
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
                has_judge = bool(ending.success and self._loop.has_judge)
                self._is_judged = False if ending.success else None
                ending.success = None if has_judge else ending.success  # Unknown, until the judge has spoken.
                recorder = self._record_ending(ending)
                if has_judge:
                    verdict, self._is_judged = await self._loop.outcome(recorder.trace())
                    if verdict:
                        self._record().set_verdict(verdict)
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
        self.steps.on_change = None  # Or the two would hold each other, and every result, until garbage is collected.
        return True
