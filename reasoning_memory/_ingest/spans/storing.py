"""Writes the runs that new spans have changed, so that no grade or deletion is lost to a race."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from uuid import UUID, uuid4

from ..._model.errors import AuthenticationError, InvalidInputError, describe
from ..._model.own_ending import SOURCE_SUCCESS, without_grade
from ..._model.records import ReasoningTrace
from ..._redaction.intake import Intake
from ..._runtime.threads import in_thread
from ..._store import local
from ..._store.handle import StoreHandle
from ..._store.merging import merge_runs, stored_ids, stored_runs
from ..._store.store import Store
from ..._store.views import MergedRuns, PiecesDeletedError, Source, ViewOfSpans
from ...formats._spans.joining import appended, span_ids_in
from ...formats._spans.runs import user_digest
from ...formats._spans.traces import read_run
from .assembler import Assembler, RunChange


@dataclass
class Outcome(MergedRuns):
    """What became of the runs, and of their spans."""

    #: Why each refused span was refused, by its trace's id and its own.
    refused_spans: dict[tuple[str, str], str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Write:
    """A change on its way to the store. `view` is None if there is nothing to write."""

    assembler: Assembler
    change: RunChange
    view: ViewOfSpans | None = None


async def store_runs(
    handle: StoreHandle,
    assemblers: Sequence[Assembler],
    *,
    shows_running: bool,
    before_writing: Callable[[list[Write]], Awaitable[None]] | None = None,
) -> Outcome:
    """Stores what the assemblers' new spans make. With `shows_running`, a run has no end until its own span has come.

    Raises:
        StorageError: The store failed. Calling again is safe.
    """
    outcome = Outcome()
    # A round is repeated for a trace if the store turns out to differ from what its assembler knew.
    while assemblers := [assembler for assembler in assemblers if assembler.new]:
        writes = await in_thread(partial(_sorted, assemblers, outcome))
        stored = await handle.use(partial(_look_up, writes, outcome))
        if stored is None:
            continue
        writes = await in_thread(partial(_read, writes, stored, handle.intake, shows_running, outcome))
        if before_writing:
            await before_writing(writes)
        raced = await handle.use(partial(_write, writes, outcome))
        for assembler in set(assemblers) - raced:
            assembler.new.clear()
    return outcome


def _sorted(assemblers: Sequence[Assembler], outcome: Outcome) -> list[Write]:
    writes = []
    for assembler in assemblers:
        try:
            writes += [Write(assembler, change) for change in assembler.changes()]
        except Exception as error:  # Spans may hold anything, and one sender's must not stop the others'.
            _refuse(assembler, uuid4(), assembler.new, error, outcome)
    return writes


async def _look_up(writes: list[Write], outcome: Outcome, store: Store) -> dict[UUID, ReasoningTrace] | None:
    """The stored traces that are to be extended. None if the spans have to be sorted again."""
    runs = {run: write.assembler for write in writes for run in (write.change.run, *write.change.pieces)}
    held = await stored_ids(store, [run.id for run in runs])
    gone = [run for run in runs if run.state in ("open", "closed") and run.id not in held]
    # The store may have a run from a file, or from spans that have been forgotten.
    unknown = [run for run, assembler in runs.items() if run.id in held and run.id not in assembler.runs]
    wanted = [run for write in writes for run in write.change.extends if run.trace is None]
    stored = await stored_runs(store, [run.id for run in (*unknown, *wanted)])
    gone += [run for run in wanted if run in runs and run.state in ("open", "closed") and run.id not in stored]
    for run in gone:
        runs[run].mark_deleted(run)
        outcome.deleted.add(run.id)
    for run in (run for run in unknown if run.id in stored):
        run.state, run.user = "closed", user_digest(runs[run].trace_id, stored[run.id].user_identifier)
        runs[run].runs[run.id] = run
    return None if gone or unknown else stored


def _read(
    writes: list[Write], stored: dict[UUID, ReasoningTrace], intake: Intake, shows_running: bool, outcome: Outcome
) -> list[Write]:
    """Gives each write its view, and leaves out those that cannot be read."""
    intake, readable = intake.for_one_batch(), []
    for write in writes:
        try:
            if write.change.run.state != "deleted":
                write.view = _view_of(write, stored, intake, shows_running, outcome)
            readable.append(write)
        except Exception as error:  # As in `_sorted`.
            _refuse_run(write, error, outcome)
    return readable


def _view_of(
    write: Write, stored: dict[UUID, ReasoningTrace], intake: Intake, shows_running: bool, outcome: Outcome
) -> ViewOfSpans:
    change, found = write.change, write.change.found
    parts = [trace for run in change.extends if (trace := run.trace or _without_grade(stored.get(run.id)))]
    has_ended = found.has_ended or (shows_running and any(part.completed_at for part in parts[:1]))
    if parts:
        held = {id for run in change.extends if run.id in stored for id in span_ids_in(stored[run.id])}
        news = [member for member in write.assembler.news_in(change) if member.span.id not in held]
        own_spans = [found.frame] if found.frame else found.tops
        ends_now = found.has_ended and any(own.span.id in write.assembler.new for own in own_spans)
        trace, warnings = appended(change.run.id, parts, found, news, intake, ends_now=ends_now, has_ended=has_ended)
    else:
        trace, _, warnings = read_run(found, change.run.id)
        trace = intake.whole_trace(trace)
    if has_ended or not shows_running:
        outcome.warnings += warnings
    else:
        trace.completed_at = None
    sure = {run.id for run in (change.run, *change.pieces) if run.state != "unsure"}
    view = ViewOfSpans(trace, Source.SUCCESSOR, [piece.id for piece in change.pieces], stored_ids=sure)
    # An ending is merged whole, by the rules that keep a grader's outcome.
    if len(parts) == 1 and parts[0].id in sure and parts[0].id == trace.id and not ends_now:
        view.earlier = parts[0] if (parts[0].success, parts[0].outcome) == (trace.success, trace.outcome) else None
    return view


def _without_grade(stored: ReasoningTrace | None) -> ReasoningTrace | None:
    """The trace as its spans made it. Merging puts the grade back."""
    if stored is None:
        return None
    return without_grade(stored).model_copy(update={"success": stored.metadata.get(SOURCE_SUCCESS), "lesson": None})


async def _write(writes: list[Write], outcome: Outcome, store: Store) -> set[Assembler]:
    """Gives the assemblers that have just learnt of a deletion."""
    for write in writes:
        if write.view is None and write.change.pieces:  # They are the rest of a deleted run.
            try:
                await store.delete_traces([piece.id for piece in write.change.pieces])
            except AuthenticationError as refusal:  # A token that may only write must still store the other runs.
                outcome.warnings.append(f"Parts of a deleted run stay in the store. {refusal}")
        # Over HTTP, a deletion whose reply was lost could not be told from someone else's.
        elif write.view and write.view.earlier and write.change.pieces and not local.is_remote(store):
            await _delete_pieces_first(write.change, write.view, store)
    views = [write.view for write in writes if write.view]
    merged = await merge_runs(store, [view for view in views if view.piece_ids or view.trace != view.earlier])
    outcome.added += merged.added
    outcome.replaced += merged.replaced
    raced = set()
    for write in writes:
        assembler, run = write.assembler, write.change.run
        error = merged.refused.get(run.id)
        if gone := error.ids if isinstance(error, PiecesDeletedError) else merged.deleted & {run.id}:
            for id in gone:
                assembler.mark_deleted(assembler.runs[id])
            outcome.deleted |= gone
            raced.add(assembler)
        elif error:
            _refuse_run(write, error, outcome)
        else:
            _settle(write)
    return raced


async def _delete_pieces_first(change: RunChange, view: ViewOfSpans, store: Store) -> None:
    """Spares a long run from being written whole each time that a piece of it, such as a graph's node, joins it."""
    stand_in = view.trace.model_copy(update={"id": uuid4(), "steps": []})
    check = ViewOfSpans(
        stand_in, piece_ids=view.piece_ids, stored_ids=view.stored_ids - {change.run.id}, only_deletes=True
    )
    if not (await merge_runs(store, [check])).refused:
        view.piece_ids, view.stored_ids = (), {change.run.id}
        for piece in change.pieces:
            piece.state = "unsure"


def _settle(write: Write) -> None:
    run, found, extends = write.change.run, write.change.found, write.change.extends
    if write.view:
        run.state = "closed" if any(part.state == "closed" for part in extends) else "open"
        run.trace = write.view.trace if extends or not found.has_ended else None
        run.running_until = None if write.view.trace.completed_at else found.end
    write.assembler.settle(write.change)


def _refuse_run(write: Write, error: Exception, outcome: Outcome) -> None:
    """Refuses the run's new spans, and leaves it as it was."""
    ids = {operation.span.id for operation in write.change.found.members}
    _refuse(write.assembler, write.change.run.id, ids & write.assembler.new, error, outcome)


def _refuse(assembler: Assembler, run_id: UUID, span_ids: set[str], error: Exception, outcome: Outcome) -> None:
    outcome.refused[run_id] = InvalidInputError(describe(error))
    reason = f"The span's run could not be stored: {describe(error)}"
    outcome.refused_spans |= {(assembler.trace_id, id): reason for id in span_ids}
    assembler.remove(span_ids)
