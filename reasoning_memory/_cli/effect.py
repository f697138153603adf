"""The command `effect`."""

from dataclasses import asdict
from typing import Annotated

import typer

from .._model import checks as check
from .._model.effect import FEWEST_RUNS, Comparison, Effect
from . import common as cli
from .filters import FilterFlags, with_filter_flags
from .lessons import find_lesson
from .output import print_json, print_table


@with_filter_flags
async def effect(
    flags: FilterFlags,
    lesson: Annotated[
        str | None, typer.Option(metavar="ID", help="Only the runs that were shown this lesson, or would have been.")
    ] = None,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Measure what recall did, against the runs that a holdout kept it from."""
    async with cli.open_existing(store, embedder) as opened:
        filters = await flags.filters(opened)
        if lesson is not None:  # A lesson that has been deleted is known by its whole id.
            filters["lesson_id"] = check.known_id(lesson) or (await find_lesson(opened, lesson)).id
        found = await opened.effect(**filters)
    if filters["status"] or filters["tool"] or filters["failed_tool"]:
        cli.note("warning: These filters pick runs by how they went, which recall may change, so this is no fair test.")
    if as_json:
        return print_json(asdict(found))
    if found.shown.runs or found.withheld.runs:
        _print_comparison(found, "recall" if lesson is None else "the lesson")
        if lesson is not None:
            _print_limits_for_a_lesson(found)
    elif lesson is not None:
        print("There are too few runs to tell: no ended run of an agent with a holdout has met this lesson.")
    else:
        print("No ended run took part in a draw. Give the agent recall and a holdout, such as recall=3, holdout=0.2.")
    for count, reason in (
        (found.not_drawn, "with no draw (a holdout of 0 or 1)"),
        (found.unfinished, "not ended"),
        (found.unmatched, "at a holdout that has fewer than 2 runs in one of its groups"),
    ):
        if count:
            print(f"Left out: {count:,} {reason}.")


def _print_comparison(found: Effect, what: str) -> None:
    print(f"Runs: {found.shown.runs:,} shown {what}, {found.withheld.runs:,} withheld.\n")
    headers = ("per run", "runs", "shown", "withheld", "difference", "95% interval", f"with {what}")
    print_table(headers, [_row(name, comparison) for name, comparison in found.measures.items()])
    print(
        f"\nUngraded, so not counted in success: {found.shown.ungraded:,} shown, {found.withheld.ungraded:,} withheld."
    )
    if too_few := [_label(name) for name, comparison in found.measures.items() if comparison.low is None]:
        print(f"There are too few runs to tell for {', '.join(too_few)}: each group needs at least {FEWEST_RUNS}.")
    if any(comparison.finding == "cannot tell" for comparison in found.measures.values()):
        print("Where an interval takes in 0, there is no effect, or there are too few runs to tell it from chance.")


def _print_limits_for_a_lesson(found: Effect) -> None:
    print("A withheld run is shown nothing, so this measures the lesson together with the rest of what was recalled.")
    if found.beside_errors:
        print(
            f"{found.beside_errors:,} of the runs met it only beside an error. Recall may change which runs meet that "
            "error, so go by the intervals, which allow for that, and not by the differences."
        )


def _row(name: str, comparison: Comparison) -> tuple[str, ...]:
    form = {"success": ".1%", "tokens": ",.0f"}.get(name, ".2f")

    def figure(value: float | None, sign: str = "") -> str:
        return "-" if value is None else format(value, sign + form)

    return (
        _label(name),
        f"{comparison.shown_runs:,}/{comparison.withheld_runs:,}",
        figure(comparison.shown),
        figure(comparison.withheld),
        figure(comparison.difference, "+"),
        "-" if comparison.low is None else f"{figure(comparison.low, '+')} to {figure(comparison.high, '+')}",
        comparison.finding,
    )


def _label(name: str) -> str:
    return name.replace("_", " ")
