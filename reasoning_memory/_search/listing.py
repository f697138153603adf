"""Lists traces by filter, with one meaning of `contains` for every backend."""

import json
from collections.abc import AsyncGenerator, Callable, Iterator
from dataclasses import replace
from typing import Any

from .._model import checks as check
from .._model.errors import InvalidInputError, NotFoundError
from .._model.records import Capability, ReasoningTrace, texts_of
from .._model.values import to_json, valid_text
from ..backend import Backend, TraceQuery
from .catalogue import Catalogue
from .filters import passes


async def list_page(
    catalogue: Catalogue,
    query: TraceQuery,
    contains: str | None,
    with_steps: bool,
    matches: Callable[[ReasoningTrace, str], bool] | None = None,
) -> list[ReasoningTrace]:
    """The traces that the query asks for. `matches` narrows where in a trace `contains` may stand."""
    if not contains:
        return await catalogue.page(query, with_steps)
    # The backend matches stored JSON text, which also finds keys of our own and halves of escapes.
    needle = valid_text(check.text(contains, "contains"))
    spellings = tuple({needle, to_json(needle)[1:-1], json.dumps(needle)[1:-1]})
    return await catalogue.page(
        replace(query, spellings=spellings), True, lambda trace: (matches or holds)(trace, needle)
    )


async def scan_matching(
    backend: Backend, query: TraceQuery, contains: str | None
) -> AsyncGenerator[ReasoningTrace, None]:
    """Every whole trace that passes the query's filters, oldest first. Works on stores that cannot list."""
    async for trace in backend.scan_traces(query.session_id):
        if passes(trace, replace(query, session_id=None)) and (not contains or holds(trace, contains)):
            yield trace


async def trace_by_prefix(backend: Backend, prefix: str) -> ReasoningTrace:
    """The whole trace whose id is `prefix` or alone starts with it."""
    if not prefix:
        raise InvalidInputError("The trace id is empty.")
    if (whole := check.known_id(prefix)) is not None:
        found = await backend.get_traces([whole], with_steps=True)
    elif Capability.LIST in backend.capabilities:
        found = await backend.find_traces(TraceQuery(id_prefix=valid_text(prefix.lower()), limit=2), with_steps=True)
    else:
        found = [trace async for trace in backend.scan_traces(None) if str(trace.id).startswith(prefix.lower())]
    if not found:
        raise NotFoundError(f"There is no trace with the id {prefix!r}.")
    if len(found) > 1:
        raise InvalidInputError(f"{prefix!r} is ambiguous: it starts {found[0].id} and {found[1].id}.")
    return found[0]


def holds(trace: ReasoningTrace, needle: str) -> bool:
    """Whether the literal text stands anywhere in the trace."""
    return any(needle in text for value in _contents(trace) for text in _texts(value))


def _contents(trace: ReasoningTrace) -> Iterator[Any]:
    yield from (trace.task, trace.outcome, trace.error_kind, trace.metrics, *trace.metadata.values())
    yield [[entity.id, entity.name] for entity in trace.related_entities]
    for step in trace.steps:
        yield from texts_of(step)
        # A provider's signatures are random letters, which any short text can be found in.
        yield from (value for key, value in step.metadata.items() if key != "signed_reasoning")
        for call in step.tool_calls:
            yield from (call.tool_name, call.arguments, call.result, call.error, *call.metadata.values())
            yield [[entity.id, entity.name] for entity in call.touched_entities]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from value
        yield from _texts(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif value is not None:
        yield to_json(value)
