"""The commands `search`, `flush` and `reindex`."""

from typing import Annotated, Any

import typer

from .._embedding.queue import Texts
from .._model.records import Capability
from .._store.store import Store
from .._store.sync import engine_of
from . import common as cli
from .output import VERDICTS, index_with_progress, print_json, print_table, progress, short_id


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
        with progress("Embedding") as advance:
            await engine_of(opened).vectors.before_search(advance, Texts.STEPS if steps else Texts.TASKS)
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
        engine = engine_of(opened)
        engine.require(Capability.SEARCH, "flush")
        engine.vectors.require_embedder()
        await index_with_progress(engine)
        with progress("Embedding") as advance:
            await engine.flush(advance)
    cli.note("Nothing waits for a vector now.")


async def reindex(
    as_json: cli.JsonOption = False, store: cli.StoreOption = None, embedder: cli.EmbedderOption = "local"
) -> None:
    """Make every vector again with --embedder."""
    async with cli.open_existing(store, embedder) as opened:
        engine_of(opened).require(Capability.SEARCH, "reindex")
        with progress("Embedding") as advance:
            rows = await engine_of(opened).vectors.reindex(advance)
    if as_json:
        return print_json({"reindexed": rows})
    print(f"Reindexed {rows:,} traces and steps.")
