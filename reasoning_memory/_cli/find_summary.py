"""The commands `find` and `summary`."""

from typing import Annotated

import typer

from .._model.records import Summary
from .._model.turns import json_or_text
from .._model.values import to_json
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
    by: Annotated[str | None, typer.Option(help="day, session, user, error_kind or metadata.KEY.")] = None,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Count runs, verdicts, calls and tokens."""
    async with cli.open_existing(store, embedder) as opened:
        groups = await opened.summarize(by, **await flags.filters(opened))
    if as_json:
        return print_json(groups)
    if not groups:
        return cli.note("No run matches.")
    headers = ("runs", "good", "failed", "success", "calls", "tokens in/out", "time")
    if by is None:
        return print_table(headers, [_figures(group) for group in groups])
    name = by.removeprefix("metadata.")
    print_table((name, *headers), [(_label(group.key), *_figures(group)) for group in groups], wide=name, fold=True)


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
        f"{_rounded(group.prompt_tokens)}/{_rounded(group.completion_tokens)}",
        "-" if group.mean_duration_ms is None else f"{group.mean_duration_ms / 1000:,.2f} s",
    )


def _rounded(count: int) -> str:
    if count >= 10**6:
        return f"{count / 10**6:,.1f}M"
    return f"{count / 1000:.0f}k" if count >= 10**5 else f"{count:,}"
