"""A writer's views of its runs on their way to the server, which merges them, and the answer on its way back."""

from collections.abc import Sequence
from typing import Literal, Self
from uuid import UUID

from pydantic import Field

from ..._model.errors import InvalidInputError
from ..._model.records import Model, ReasoningStep, ReasoningTrace
from ..._redaction.intake import Intake
from .. import merging
from ..repeats import may_be_repeat
from ..store import Store
from ..views import MergedRuns, PiecesDeletedError, RunView, Source, ViewOfSpans
from .keeping import require_extension_keeps, require_nothing_lost


class SentView(Model):
    """What a writer knows of a run. If it only extends what that writer stored last, just the changes are sent."""

    trace: ReasoningTrace
    source: Literal["LOG", "GROWING_LOG", "EXPORT", "SUCCESSOR", "RECORDER"] = "LOG"
    piece_ids: list[UUID] = Field(default_factory=list)
    was_stored: bool = False
    #: Without its steps.
    earlier: ReasoningTrace | None = None
    #: True if `trace` has only the steps that are new or changed since `earlier`.
    extends: bool = False
    #: That of a `ViewOfSpans`. None for any other view.
    stored_ids: list[UUID] | None = None

    @classmethod
    def of(cls, view: RunView) -> Self:
        steps = view.steps_to_extend_by()
        return cls.model_construct(
            trace=view.trace if steps is None else view.trace.model_copy(update={"steps": steps}),
            source=view.source.name,
            piece_ids=list(view.piece_ids),
            was_stored=view.was_stored,
            earlier=view.earlier and view.earlier.model_copy(update={"steps": []}),
            extends=steps is not None,
            stored_ids=list(view.stored_ids) if isinstance(view, ViewOfSpans) else None,
        )

    def received(self, intake: Intake, may_delete: bool) -> RunView:
        """The view to merge. The server checks and redacts it too, since anyone may have sent it."""
        if self.extends and not self.earlier:
            raise InvalidInputError("A view that extends a run needs `earlier`.")
        if self.extends:
            steps = [intake.whole_step(step, self.trace.id, step.step_number) for step in self.trace.steps]
            trace = intake.trace({**vars(self.trace), "steps": steps})
        else:
            trace = intake.whole_trace(self.trace)
        earlier = self.earlier and intake.trace(vars(self.earlier))
        view = RunView(trace, Source[self.source], self.piece_ids, self.was_stored, earlier)
        if self.stored_ids is not None:
            view = ViewOfSpans(**vars(view), stored_ids=set(self.stored_ids))
        return _Received(view, self.extends, may_delete)


class _Received(RunView):
    """Merges as `view` does, but is told whether it extends the run, since it lacks the earlier steps."""

    def __init__(self, view: RunView, extends: bool, may_delete: bool) -> None:
        super().__init__(view.trace, view.source, view.piece_ids, view.was_stored, view.earlier)
        self._view, self._extends, self._may_delete = view, extends, may_delete
        self._may_be_repeat = may_be_repeat()

    def steps_to_extend_by(self) -> list[ReasoningStep] | None:
        return self.trace.steps if self._extends else None

    def merged_with(self, stored: ReasoningTrace | None, pieces: list[ReasoningTrace]) -> ReasoningTrace | None:
        if self._may_be_repeat and stored and not pieces and stored.steps == self.trace.steps and self.piece_ids:
            return stored  # The pieces are gone because the first try joined them, not because someone deleted them.
        merged = self._view.merged_with(stored, pieces)
        if not self._may_delete:
            require_nothing_lost(stored, pieces, merged)
        return merged


class WrittenRun(Model):
    """A run as it was stored."""

    trace: ReasoningTrace
    is_new: bool
    #: True if `trace` comes without its steps, because they are those of the last view that was sent of it.
    has_steps_as_sent: bool


class RefusedRun(Model):
    """Why a run was not stored."""

    id: UUID
    message: str
    #: The pieces of it that someone has deleted, if that is why.
    deleted_pieces: list[UUID] = Field(default_factory=list)


class MergeReport(Model):
    """What became of the views. One that is not named here was skipped, since the store holds as much."""

    written: list[WrittenRun]
    refused: list[RefusedRun]
    deleted: list[UUID]

    @classmethod
    def of(cls, merged: MergedRuns, views: Sequence[RunView]) -> Self:
        steps_sent = {view.trace.id: view.trace.steps for view in views}

        def written(trace: ReasoningTrace, is_new: bool) -> WrittenRun:
            as_sent = trace.steps is steps_sent[trace.id]
            shortened = trace.model_copy(update={"steps": []}) if as_sent else trace
            return WrittenRun(trace=shortened, is_new=is_new, has_steps_as_sent=as_sent)

        def refused(id: UUID, error: InvalidInputError) -> RefusedRun:
            pieces = list(error.ids) if isinstance(error, PiecesDeletedError) else []
            return RefusedRun(id=id, message=str(error), deleted_pieces=pieces)

        return cls(
            written=[written(trace, True) for trace in merged.added] + [written(one, False) for one in merged.replaced],
            refused=[refused(id, error) for id, error in merged.refused.items()],
            deleted=list(merged.deleted),
        )

    def add_to(self, merged: MergedRuns, views: Sequence[RunView]) -> None:
        """Notes it in the sender's result. `views` are those that were sent."""
        steps_sent = {view.trace.id: view.trace.steps for view in views}
        for run in self.written:
            if run.has_steps_as_sent:
                run.trace.steps = steps_sent[run.trace.id]
            (merged.added if run.is_new else merged.replaced).append(run.trace)
        for refusal in self.refused:
            gone = set(refusal.deleted_pieces)
            merged.refused[refusal.id] = PiecesDeletedError(gone) if gone else InvalidInputError(refusal.message)
        merged.deleted.update(self.deleted)


async def merge_runs(store: Store, views: list[SentView]) -> MergeReport:
    """Adds the runs that are new and updates those that have grown, each atomically, and keeps grades and deletions.

    With the role `write`, a view that would drop a part of a stored run is refused.
    """
    return await _merge(store, views, may_delete=True)


async def merge_runs_without_deleting(store: Store, views: list[SentView]) -> MergeReport:
    """`merge_runs` for a caller who may not delete."""
    return await _merge(store, views, may_delete=False)


async def _merge(store: Store, sent: list[SentView], may_delete: bool) -> MergeReport:
    intake, views, refused = store._engine.intake.for_one_batch(), [], {}
    for one in sent:
        try:
            view = one.received(intake, may_delete)
            if one.extends and not may_delete:
                await require_extension_keeps(store, view.trace)
            views.append(view)
        except InvalidInputError as error:
            refused[one.trace.id] = error
    merged = await merging.merge_runs(store, views)
    merged.refused |= refused
    return MergeReport.of(merged, views)
