"""The commands `search`, `flush` and `reindex`."""

from typing import Annotated, Any

import typer

from .._model.records import Capability
from .._store import local
from .._store.store import Store
from . import common as cli
from .output import VERDICTS, print_json, print_table, short_id


async def search(
    query: Annotated[str, typer.Argument(help="What to look for, in any words.")],
    steps: Annotated[bool, typer.Option("--steps", help="Search steps, not tasks.")] = False,
    limit: Annotated[int | None, typer.Option(min=0, help="Default: 5 traces or 10 steps.")] = None,
    threshold: Annotated[float, typer.Option(help="Lowest similarity, as (1 + cosine) / 2.")] = 0.7,
    success_only: Annotated[bool, typer.Option("--success-only/--all", help="Which outcomes to include.")] = True,
    user: cli.UserOption = None,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Find similar tasks or steps."""
    limit = (10 if steps else 5) if limit is None else limit
    options: dict[str, Any] = {"limit": limit, "threshold": threshold, "user_identifier": user}
    async with cli.open_existing(store, embedder) as opened:
        hits, rows = await _search(opened, query, steps, success_only=success_only, **options)
        if success_only:
            _, everything = await _search(opened, query, steps, success_only=False, **options)
            if hidden := sum(row[2] == VERDICTS[None] for row in everything):
                cli.note(f"{hidden} of the closest matches have an unknown outcome and are hidden; --all shows them.")
    if as_json:
        return print_json(hits)
    if not hits:
        return cli.note(f"No match at a similarity of {threshold:g} or more. Try a lower --threshold, or --all.")
    wide = "step" if steps else "task"
    print_table(("id", "similarity", "outcome", wide), rows, wide=wide)


async def _search(store: Store, query: str, steps: bool, **options: Any) -> tuple[list[Any], list[tuple[str, ...]]]:
    if not steps:
        traces = await store.get_similar_traces(query, **options)
        return traces, [(short_id(t), f"{t.metadata['similarity']:.2f}", VERDICTS[t.success], t.task) for t in traces]
    hits = await store.search_steps(query, **options)
    return hits, [
        (
            str(hit.step.trace_id)[:8],
            f"{hit.similarity:.2f}",
            VERDICTS[hit.parent_success],
            f"{hit.step.step_number}. {hit.step.thought or hit.step.action or hit.step.observation}",
        )
        for hit in hits
    ]


async def flush(store: cli.StoreOption = None, embedder: cli.EmbedderOption = "local") -> None:
    """Embed all that waits for a vector. If it is stopped, the next run goes on from there."""
    async with cli.open_existing(store, embedder) as opened:
        local.require(opened, Capability.SEARCH, "flush")
        local.require_embedder(opened)
        await local.index_runs(opened)
        with cli.progress("Embedding") as advance:
            await opened.flush(progress=advance)
    cli.note("Nothing waits for a vector now.")


async def reindex(
    as_json: cli.JsonOption = False, store: cli.StoreOption = None, embedder: cli.EmbedderOption = "local"
) -> None:
    """Make every vector again with --embedder."""
    async with cli.open_existing(store, embedder) as opened:
        with cli.progress("Embedding") as advance:
            rows = await opened.reindex(progress=advance)
    if as_json:
        return print_json({"reindexed": rows})
    print(f"Reindexed {rows:,} traces and steps.")
