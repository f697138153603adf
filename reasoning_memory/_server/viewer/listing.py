"""Reads the runs of a selection from the store."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from ..._index.literals import literal_of
from ..._model.errors import InvalidInputError, NotFoundError
from ..._model.filters import Filters
from ..._model.records import Capability, Hit, ReasoningTrace, Summary
from ..._store.store import Store
from .selection import Group, Selection

PAGE_SIZE = 50
#: A search shows this many hits at first, and as many more for each page.
HITS_AT_ONCE = 25
MOST_HITS = 1000
#: The scores from which a hit is strong, and below which it is weak. docs/performance.md says what they rest on.
STRONG, WEAK = 0.5, 0.3
#: The score from which a ranked hit holds the query itself.
HOLDS_QUERY = 0.9


async def page_of_runs(store: Store, selection: Selection) -> tuple[list[ReasoningTrace], int]:
    """The selection's page, newest first, and how many runs all its pages have."""
    start = (selection.page - 1) * PAGE_SIZE
    if Capability.LIST not in store.capabilities:
        session = selection.get("session")
        traces = await store.get_session_traces(session, limit=2**30) if session else []
        return traces[start : start + PAGE_SIZE], len(traces)
    filters = await selection.filters(store)
    if group := selection.group:
        total = await _size_of_group(store, filters, group)
        return (await _first_of_group(store, filters, group, min(total, start + PAGE_SIZE)))[start:], total
    (summary,) = await store.summarize(**filters)
    return await store.list_traces(limit=PAGE_SIZE, offset=start, **filters), summary.runs


async def each_run(store: Store, filters: Filters, group: Group | None) -> AsyncGenerator[ReasoningTrace, None]:
    """Newest first, and without their steps."""
    async for trace in store.iter_traces(order_dir="desc", with_steps=False, **filters):
        if _is_in(trace, group):
            yield trace


async def search(store: Store, selection: Selection, limit: int) -> list[Hit]:
    """The best hits for the selection's text."""
    filters, group, text = await selection.filters(store), selection.group, selection.text
    wanted = MOST_HITS if group else limit
    if selection.as_typed:
        hits = [Hit(trace=trace, score=1) for trace in await store.list_traces(contains=text, limit=wanted, **filters)]
    else:
        hits = await store.find(text, limit=wanted, wait=False, **filters)
    return [hit for hit in hits if _is_in(hit.trace, group)][:limit]


def are_exact(selection: Selection, hits: list[Hit]) -> bool:
    """True if the hits are just the runs that hold the text, rather than a ranking."""
    return selection.as_typed or (literal_of(selection.text) is not None and all(hit.score == 1 for hit in hits))


async def run_named(store: Store, text: str) -> ReasoningTrace | None:
    """The run whose id this is, if the text is as much of one as the pages show."""
    if len(text) >= 8 and set(text.lower()) <= set("0123456789abcdef-"):
        with suppress(NotFoundError, InvalidInputError):  # No run's id starts so, or several do.
            return await store.get_trace_by_prefix(text)
    return None


async def _size_of_group(store: Store, filters: Filters, group: Group) -> int:
    if group.only == "drawn":
        return sum([1 async for _ in each_run(store, filters, group)])
    rows = [row for row in await store.summarize(group.by, **filters) if row.key == group.key]
    return sum(verdicts_of(row)[group.only] if group.only else row.runs for row in rows)


def verdicts_of(summary: Summary) -> dict[str, int]:
    """How many of its runs have each verdict, by the names that `Selection.with_verdict` takes."""
    ungraded = summary.runs - summary.succeeded - summary.failed
    return {"success": summary.succeeded, "failed": summary.failed, "ungraded": ungraded}


async def _first_of_group(store: Store, filters: Filters, group: Group, wanted: int) -> list[ReasoningTrace]:
    found: list[ReasoningTrace] = []
    async with aclosing(each_run(store, filters, group)) as traces:
        while len(found) < wanted and (trace := await anext(traces, None)):
            found.append(trace)
    return found


def _is_in(trace: ReasoningTrace, group: Group | None) -> bool:
    return group is None or group.holds(trace)
