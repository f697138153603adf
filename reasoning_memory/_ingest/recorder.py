"""Stores one run as it goes, for our agent and for the integrations."""

from functools import cache
from typing import Any

from .._model.errors import InvalidInputError
from .._model.records import Capability, ReasoningStep, ReasoningTrace, TraceOutcome, now
from .._model.turns import TurnData, action_text, observation_text
from .._runtime.threads import background_loop
from .._store.merging import merge_runs
from .._store.views import MergedRuns, RunView, Source
from ..formats._transcript import set_step_ids
from .outbox import Job, Outbox

# Changes that come within this time are one write, so a quick run is written just once.
_SECONDS_TO_GATHER = 0.1


class Recorder:
    """Takes copies of the run's parts from any thread. They are cut to size, redacted and stored in the background.

    Args:
        outbox: The way to the store.
        trace: The run as it begins, without steps.
        stored: The trace that it carries on, if it was stored when it paused.
        revises_last_step: True if what the latest step says may still change, and not just grow.

    Attributes:
        refusal: Why the latest write was refused, if it was.
    """

    def __init__(
        self,
        outbox: Outbox,
        trace: ReasoningTrace,
        stored: ReasoningTrace | None = None,
        *,
        revises_last_step: bool = False,
    ) -> None:
        self._outbox, self._trace, self._stored = outbox, trace, stored
        self._revises_last_step = revises_last_step
        self._is_deleted = False
        self._intake = outbox.handle.intake.for_one_batch()
        self._steps: list[ReasoningStep] = []
        #: By its number: a step as it was last written, before and after the intake.
        self._taken_in: dict[int, tuple[ReasoningStep, ReasoningStep]] = {}
        self._is_write_due = False
        self.refusal: InvalidInputError | None = None
        if stored:
            self.update(triggered_by_message_id=stored.triggered_by_message_id)

    def update(self, **fields: Any) -> None:
        """Sets fields of the trace."""
        self._trace = self._trace.model_copy(update=fields)

    def put_step(self, number: int, step: ReasoningStep) -> None:
        """Takes the next step, or one that has changed. Its action and observation are made from its calls."""
        calls = [call.model_copy() for call in step.tool_calls]
        self._steps[number - 1 : number] = [step.model_copy(update={"tool_calls": calls})]

    def set_ending(self, success: bool | None, outcome: str | None, error_kind: str | None) -> None:
        """Says how the run ended by itself."""
        self.update(success=success, outcome=outcome, error_kind=error_kind, completed_at=now())

    def set_verdict(self, verdict: TraceOutcome) -> None:
        """Says what the judge made of a run that has ended."""
        fields = {name: getattr(verdict, name) for name in ("success", "error_kind", "metrics", "related_entities")}
        self.update(**fields, outcome=verdict.summary or self._trace.outcome)

    def trace(self) -> ReasoningTrace:
        """The run so far, not redacted, in a copy that a judge may keep."""
        steps = [_summed_up(self._placed(number, step.model_copy(deep=True))) for number, step in self._numbered()]
        return self._trace.model_copy(update={"steps": steps, "metadata": dict(self._trace.metadata)})

    @property
    def is_settled(self) -> bool:
        """True once the store has taken the run with its ending, or someone has deleted it there."""
        return self._is_deleted or (self._stored is not None and self._stored.completed_at is not None)

    def as_stored(self) -> ReasoningTrace | None:
        """A run that has ended, as the store has it or will have. None if it is deleted, or cannot be redacted."""
        if self.is_settled:
            return None if self._is_deleted else self._stored
        try:
            return self._view(can_replace=True).trace
        except InvalidInputError:
            return None

    def write_soon(self) -> None:
        """Has the changes stored in a moment. It costs the caller next to nothing."""
        if not self._is_write_due and self._trace.completed_at is None:
            self._is_write_due = True
            loop = background_loop()
            loop.call_soon_threadsafe(loop.call_later, _SECONDS_TO_GATHER, self._write_gathered)

    async def write(self, *, counts_if_lost: bool = False) -> bool:
        """Stores the changes, and gives whether that was done in time. If not, it goes on in the background."""
        if self._outbox.trouble.write_error and self._trace.completed_at is None:
            return False  # The last write will hold all of it.
        return await self._outbox.send_and_wait(self._job(counts_if_lost))

    def write_last(self) -> None:
        """Has a run that has ended stored, with no wait."""
        self._outbox.send(self._job(is_final=True))

    def _write_gathered(self) -> None:
        if self._outbox.trouble.write_error or self._trace.completed_at:
            self._is_write_due = False
        else:
            self._outbox.send(self._job(is_final=False))

    def _job(self, is_final: bool) -> Job:
        # Made once, since a service that has taken half of a write accepts only the same again.
        view = cache(self._view)

        async def write() -> MergedRuns:
            can_replace = Capability.DELETE in (await self._outbox.handle.open()).capabilities
            try:
                latest = view(can_replace)
            except InvalidInputError as error:  # The user's redact function has failed.
                self.refusal = error
                return MergedRuns(refused={self._trace.id: error})
            merged = await self._outbox.handle.use(lambda store: merge_runs(store, [latest]))
            if merged.added or merged.replaced:
                self._stored = latest.trace
            self._is_deleted = bool(merged.deleted)
            self.refusal = merged.refused.get(latest.trace.id)
            return merged

        return Job(write, lane=self._trace.id, size=int(self._trace.completed_at is not None), is_final=is_final)

    def _view(self, can_replace: bool) -> RunView:
        self._is_write_due = False
        trace, steps = self._trace, self._numbered()
        if self._revises_last_step and not can_replace and trace.completed_at is None:
            steps = steps[:-1]
        for number, step in steps:
            if number not in self._taken_in or self._taken_in[number][0] is not step:
                bare = step.model_copy(update={"action": None, "observation": None})
                taken_in = self._intake.whole_step(bare, trace.id, number)
                self._taken_in[number] = step, _summed_up(self._placed(number, taken_in))
        whole = self._intake.trace(vars(trace))
        whole.steps = [self._taken_in[number][1] for number, _ in steps]
        return RunView(whole, Source.RECORDER, earlier=self._stored)

    def _numbered(self) -> list[tuple[int, ReasoningStep]]:
        return list(enumerate(list(self._steps), 1))

    def _placed(self, number: int, step: ReasoningStep) -> ReasoningStep:
        set_step_ids(step, self._trace.id, number)
        return step


def _summed_up(step: ReasoningStep) -> ReasoningStep:
    """Done after redaction: shortened, a secret would lose the shape by which it is known."""
    step.action = action_text(TurnData(step).reply, step.tool_calls)
    step.observation = observation_text(step.tool_calls)
    return step
