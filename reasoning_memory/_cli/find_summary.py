"""The commands `find` and `summary`."""

import textwrap
from typing import Annotated, Any

import typer

from .._model.effect import FEWEST_RUNS
from .._model.errors import InvalidInputError
from .._model.records import Summary
from .._model.turns import json_or_text
from .._model.values import clip, one_line, to_json
from .._recall.differences import CAUTION, differences, is_large_enough, written, written_interval
from .._runtime.terminal import inert
from . import common as cli
from .filters import FilterFlags, with_filter_flags
from .output import print_json, print_table, short_id, status_of


@with_filter_flags
async def find(
    query: Annotated[str, typer.Argument(help="Words, a sentence, or an identifier such as a booking code.")],
    flags: FilterFlags,
    limit: cli.LimitOption = 10,
    wait: cli.WaitOption = False,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Find runs by anything in them."""
    async with cli.open_existing(store, embedder) as opened:
        # One more than is shown, which tells whether there are more.
        hits = await opened.find(query, limit=limit + 1, wait=wait, **await flags.filters(opened))
    shown = hits[:limit]
    if as_json:
        print_json(shown)
    elif shown:
        rows = [
            (short_id(hit.trace), f"{hit.score:.2f}", status_of(hit.trace), hit.step_number or "-", hit.excerpt)
            for hit in shown
        ]
        print_table(("id", "score", "outcome", "step", "match"), rows, wide="match", fold=True)
    elif not hits:
        cli.note("No run matches.")
    if len(hits) > limit:
        cli.note(f"These are the first {limit:,}; --limit shows more.")


@with_filter_flags
async def summary(
    flags: FilterFlags,
    by: Annotated[str | None, typer.Option(help="day, week, session, user, error_kind or metadata.KEY.")] = None,
    against: Annotated[
        str | None, typer.Option(metavar="GROUP", help="Compare the other groups with this one.")
    ] = None,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Count runs, verdicts, calls and tokens, and compare groups."""
    if against is not None and by is None:
        raise InvalidInputError("--against names one of the groups of --by, so it needs that too.")
    async with cli.open_existing(store, embedder) as opened:
        groups = await opened.summarize(by, **await flags.filters(opened))
    named = None if against is None else _named(groups, against)
    if as_json:
        return print_json([_with_differences(group, named) for group in groups] if named else groups)
    if not groups:
        return cli.note("No run matches.")
    runs, with_tokens = sum(group.runs for group in groups), sum(group.runs_with_tokens for group in groups)
    if 0 < with_tokens < runs:
        cli.note(f"Tokens per run leave out the {runs - with_tokens:,} of {runs:,} runs that recorded none.")
    headers = ("runs", "good", "failed", "success", "calls", "tokens in/out", "tokens/run", "time")
    if by is None:
        return print_table(headers, [_figures(group) for group in groups])
    name = by.removeprefix("metadata.")
    print_table((name, *headers), [(_label(group.key), *_figures(group)) for group in groups], wide=name, fold=True)
    if baseline := named or next(filter(is_large_enough, groups), None):
        others = [group for group in groups if group is not baseline and (named or group.runs >= FEWEST_RUNS)]
        _print_differences(name, others, baseline)


def _named(groups: list[Summary], typed: str) -> Summary:
    """The group whose label this is. Text need not be quoted, unless a number is written the same."""
    matches = [group for group in groups if _label(group.key) == typed] or [
        group for group in groups if group.key == typed
    ]
    if not matches:
        labels = clip(", ".join(_label(group.key) for group in groups), 300) or "none"
        raise InvalidInputError(f"There is no group {clip(typed, 80)!r}. The groups: {labels}")
    return matches[0]


def _with_differences(group: Summary, baseline: Summary) -> dict[str, Any]:
    found = {} if group is baseline else differences(group, baseline)
    fields = ("difference", "low", "high", "finding")
    compared = {measure: {name: getattr(each, name) for name in fields} for measure, each in found.items()}
    return group.model_dump(mode="json") | {"differences": compared}


def _print_differences(name: str, groups: list[Summary], baseline: Summary) -> None:
    rows = [
        (
            _label(group.key),
            measure.removesuffix("_ms"),
            f"{each.shown_runs:,}/{each.withheld_runs:,}",
            written(measure, each.difference, "+"),
            written_interval(measure, each),
            each.finding,
        )
        for group in groups
        for measure, each in differences(group, baseline).items()
    ]
    if rows:
        print(f"\nAgainst {inert(one_line(_label(baseline.key), 80))} (--against chooses another):")
        print_table((name, "per run", "runs", "difference", "95% interval", "finding"), rows, wide=name, fold=True)
        print(f"\n{textwrap.fill(CAUTION, 100)}")


def _label(key: object) -> str:
    """Text that reads as a number is quoted, so that the groups 2 and "2" can be told apart."""
    if key is None:
        return "(none)"
    return key if isinstance(key, str) and json_or_text(key) == key else to_json(key)


def _figures(group: Summary) -> tuple[str, ...]:
    return (
        *(f"{count:,}" for count in (group.runs, group.succeeded, group.failed)),
        "-" if group.success_rate is None else f"{group.success_rate:.1%}",
        f"{group.tool_calls:,}",
        "-" if group.mean_tokens is None else f"{_rounded(group.prompt_tokens)}/{_rounded(group.completion_tokens)}",
        "-" if group.mean_tokens is None else _rounded(round(group.mean_tokens)),
        "-" if group.mean_duration_ms is None else f"{group.mean_duration_ms / 1000:,.2f} s",
    )


def _rounded(count: int) -> str:
    if count >= 10**6:
        return f"{count / 10**6:,.1f}M"
    return f"{count / 1000:.0f}k" if count >= 10**5 else f"{count:,}"
