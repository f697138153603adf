"""Where every way in meets: a view of a run is merged with what is stored, so no grade or deletion is lost."""

from collections.abc import Sequence
from functools import partial
from uuid import UUID

from .._model.errors import InvalidInputError
from .._model.records import Capability, ReasoningTrace
from ..backend import Merge
from .batches import without_repeats
from .engine import Engine
from .engine_access import engine_of
from .store import Store
from .views import MergedRuns, RunView


async def merge_runs(store: Store, views: Sequence[RunView]) -> MergedRuns:
    """Adds the new runs, and updates those that have grown or changed. Await it on the store's loop.

    A run that the store refuses does not stop the others.

    Raises:
        StorageError: The database failed. Calling again with the same views is safe.
    """
    engine, result = engine_of(store), MergedRuns()
    backend, whole = engine.require(), []
    if engine.server:
        return await engine.server.merge_runs(views)
    for view in views:
        if (steps := view.steps_to_extend_by()) is None:
            whole.append(view)
            continue
        try:
            stored = await backend.extend_trace(view.trace.id, view.moved_on, steps, engine.vectors.mark())
        except InvalidInputError as error:
            result.refused[view.trace.id] = error
            continue
        if stored:
            result.replaced.append(stored.model_copy(update={"steps": view.trace.steps}))
        else:
            result.deleted.add(view.trace.id)
    # A service that cannot delete has no transaction to undo, so a refusal would leave a batch half written.
    for batch in [whole] if whole and Capability.DELETE in backend.capabilities else [[view] for view in whole]:
        await _merge_whole(engine, batch, result)
    engine.vectors.wake()
    return result


async def stored_runs(store: Store, ids: Sequence[UUID], with_steps: bool = True) -> dict[UUID, ReasoningTrace]:
    """Those of the traces that are stored whole. One whose bulk write to a service broke off is not."""
    held = await stored_ids(store, ids)
    traces = await engine_of(store).require().get_traces(list(held), with_steps) if held else []
    return {trace.id: trace for trace in traces}


async def stored_ids(store: Store, ids: Sequence[UUID]) -> set[UUID]:
    """The ids of the `stored_runs`."""
    return await engine_of(store).require().held_ids(list(set(ids))) if ids else set()


async def _merge_whole(engine: Engine, views: Sequence[RunView], result: MergedRuns) -> None:
    # For each view: whether the store had anything of its run, and what took the place of that.
    outcomes: dict[int, tuple[bool, ReasoningTrace | None]] = {}

    def change(number: int, stored: ReasoningTrace | None, pieces: list[ReasoningTrace]) -> ReasoningTrace | None:
        trace = views[number].merged_with(stored, pieces)
        outcomes[number] = bool(stored or pieces), trace
        return trace

    merges = [Merge(view.trace.id, partial(change, number), view.piece_ids) for number, view in enumerate(views)]
    try:
        without_repeats([view.trace for view in views])
        await engine.require().merge_traces(merges, engine.vectors.mark())
    except InvalidInputError as error:
        if len(views) == 1:
            result.refused[views[0].trace.id] = error
        for view in views if len(views) > 1 else ():
            await _merge_whole(engine, [view], result)
        return
    was_held: dict[UUID, bool] = {}
    written: dict[UUID, ReasoningTrace] = {}
    for number, view in enumerate(views):  # A batch may hold several views of one run.
        is_held, trace = outcomes[number]
        was_held.setdefault(view.trace.id, is_held)
        if trace:
            written[trace.id] = trace
        elif not is_held:
            result.deleted.add(view.trace.id)
    for id, trace in written.items():
        (result.replaced if was_held[id] else result.added).append(trace)
