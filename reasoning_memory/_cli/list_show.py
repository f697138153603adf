"""The commands `list` and `show`."""

from enum import StrEnum
from typing import Annotated

import typer

from . import common as cli
from .filters import FilterFlags, with_filter_flags
from .output import print_json, print_runs, print_trace


class OrderBy(StrEnum):
    started_at = "started_at"
    completed_at = "completed_at"


class OrderDir(StrEnum):
    asc = "asc"
    desc = "desc"


@with_filter_flags
async def list_traces(
    flags: FilterFlags,
    limit: cli.LimitOption = 100,
    offset: Annotated[int, typer.Option(min=0, help="Skip this many.")] = 0,
    contains: cli.ContainsOption = None,
    order_by: OrderBy = OrderBy.started_at,
    order_dir: OrderDir = OrderDir.desc,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """List traces, newest first."""
    async with cli.open_existing(store, embedder) as opened:
        traces = await opened.list_traces(
            **await flags.filters(opened),
            contains=contains,
            limit=limit,
            offset=offset,
            order_by=order_by.value,
            order_dir=order_dir.value,
        )
    if as_json:
        return print_json(traces)
    if not traces:
        return cli.note("No traces. Add some with `reasoning-memory import FILE`, or loosen the filters.")
    print_runs(traces)


async def show(
    id: cli.TraceId,
    full: Annotated[bool, typer.Option("--full", help="Do not shorten long texts.")] = False,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Print one trace with its steps and calls."""
    async with cli.open_existing(store, embedder) as opened:
        trace = await opened.get_trace_by_prefix(id)
    if as_json:
        return print_json(trace)
    print_trace(trace, full)
