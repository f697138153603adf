"""The command `reflect`."""

from contextlib import aclosing
from typing import Annotated
from uuid import UUID

import typer

from reasoning_memory import Capability, InvalidInputError, ReasoningTrace, Store
from reasoning_memory._cli import common as cli
from reasoning_memory._cli.filters import FilterFlags, with_filter_flags
from reasoning_memory._cli.output import print_json, print_runs, short_id
from reasoning_memory._model.filters import Filters
from reasoning_memory._model.records import LESSON_MODEL_KEY
from reasoning_memory._runtime.terminal import inert
from reasoning_memory._store import local

from .._llm.providers import Endpoint
from .._llm.session import Model
from .._memory import reflection
from .asking import Report, ask_for_lesson, reporting
from .options import ApiOption, BaseUrlOption, ModelOption
from .proposing import propose_lessons


@with_filter_flags
async def reflect(
    flags: FilterFlags,
    teach: Annotated[bool, typer.Option("--teach", help="Propose one lesson for each group of failures.")] = False,
    limit: Annotated[
        int, typer.Option(min=0, help="At most this many requests: the newest runs, or the largest groups.")
    ] = 20,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them. No model is asked.")] = False,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    api: ApiOption = None,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Have the model write a lesson for each failed run that has none.

    With --teach it proposes a taught lesson for each subject with two or more failures, unless a lesson was taught from
    that subject before. The model sees one user's runs, and only that user is shown the proposal, as untrusted, until a
    person accepts it for everyone.

    Otherwise it makes one request for each run, newest first, with that run and the same user's nearest success, each
    cut to about 12,000 characters. It never replaces a lesson. A reply that is cut off, refused, empty or over 600
    characters is not stored, and the command then exits non-zero.
    """

    def chosen_model() -> Model:
        return Model(Endpoint.resolve(model, None, base_url), api, {})

    async with cli.open_existing(store, embedder) as opened:
        filters = await _of_failed_runs(opened, flags)
        if teach:
            return await propose_lessons(opened, filters, limit, None if dry_run else chosen_model(), as_json)
        waiting = await _without_lessons(opened, filters, limit + 1)  # One more tells whether there are more.
        chosen = waiting[:limit]
        if not waiting:
            cli.note("No failed run that matches is without a lesson.")
        if dry_run:
            _print_plan(chosen, as_json)
        else:
            await _explain(opened, chosen, chosen_model(), as_json)
    if len(waiting) > limit:
        cli.note(f"More failed runs have no lesson than these {limit:,}; --limit takes more.")


async def _of_failed_runs(store: Store, flags: FilterFlags) -> Filters:
    local.require(store, Capability.LIST, "reflect")
    filters = await flags.filters(store)
    if filters["status"] not in (None, "failed"):
        raise InvalidInputError(f"reflect is for failed runs, not those whose status is {filters['status']!r}.")
    filters["status"] = "failed"
    return filters


async def _without_lessons(store: Store, filters: Filters, limit: int) -> list[ReasoningTrace]:
    """Newest first, without their steps."""
    found: list[ReasoningTrace] = []
    async with aclosing(store.iter_traces(order_dir="desc", with_steps=False, **filters)) as traces:
        async for trace in traces:
            if reflection.wants_lesson(trace):
                found.append(trace)
            if len(found) == limit:
                break
    return found


def _print_plan(traces: list[ReasoningTrace], as_json: bool) -> None:
    if as_json:
        print_json({"ids": [trace.id for trace in traces]})
    elif traces:
        print_runs(traces)
        print(f"Would ask the model about these runs. Requests: {len(traces):,}. Nothing was spent or changed.")


async def _explain(store: Store, traces: list[ReasoningTrace], model: Model, as_json: bool) -> None:
    report = Report(model.endpoint.model)
    with reporting(report, len(traces), "runs", as_json):
        for trace in traces:
            lesson = await _explain_one(store, trace.id, model, report)
            if lesson and not as_json:
                print(f"{short_id(trace)}: {inert(lesson)}", flush=True)


async def _explain_one(store: Store, trace_id: UUID, model: Model, report: Report) -> str | None:
    """Gives the lesson, if it was stored."""
    trace = await store.get_trace_with_steps(trace_id)
    if trace is None or not reflection.wants_lesson(trace):  # It changed while earlier runs had their turn.
        return None
    lesson = await ask_for_lesson(model, await reflection.question_about(store, trace), trace, report)
    if lesson is None:
        return None
    if not await store.explain_failure(trace.id, lesson, metadata={LESSON_MODEL_KEY: report.model}):
        cli.note(f"{short_id(trace)} was given a lesson, regraded or deleted meanwhile, and is left as it is.")
        return None
    report.lessons[str(trace_id)] = lesson
    return lesson
