"""Chooses the judged runs to group, so that a large store takes bounded time and the failure rates stay fair."""

import random
from collections import deque
from contextlib import aclosing
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from ..._model.records import Capability
from ..._search.catalogue import Catalogue
from ...backend import TraceQuery


class Limits(NamedTuple):
    """How much is looked at. A run is listed without its steps, which costs far less than reading it."""

    failures_read: int = 1000
    successes_listed: int = 20_000
    successes_read: int = 1500


class Sample(NamedTuple):
    """All the failures of one stretch of time, and some or all of its successes."""

    failures: list[UUID]
    successes: list[UUID]
    #: How many successes each of `successes` stands for.
    success_weight: float = 1
    #: The start of that stretch; None if no run was left out.
    since: datetime | None = None


class _Listed(NamedTuple):
    id: UUID
    started_at: datetime


async def sample_of(catalogue: Catalogue, query: TraceQuery, limits: Limits) -> Sample:
    """Failures and successes come from the same stretch of time, since a rate over two different ones is false."""
    failures, since = await _newest(catalogue, replace(query, success=False), limits.failures_read)
    if not failures:
        return Sample([], [])
    of_successes = replace(query, success=True, since=since or query.since)
    successes, cut_at = await _newest(catalogue, of_successes, limits.successes_listed)
    if cut_at and cut_at > failures[0].started_at:  # No failure is as new as these, so look beside the failures.
        of_successes = replace(of_successes, until=failures[0].started_at)
        successes, cut_at = await _newest(catalogue, of_successes, limits.successes_listed)
        since = since or failures[-1].started_at
    if cut_at:
        failures, since = [run for run in failures if run.started_at >= cut_at], cut_at
    ids = [run.id for run in successes]
    # Seeded, so that the same runs always give the same groups.
    read = random.Random(0).sample(ids, limits.successes_read) if len(ids) > limits.successes_read else ids
    return Sample([run.id for run in failures], read, len(ids) / len(read) if read else 1, since)


async def _newest(catalogue: Catalogue, query: TraceQuery, most: int) -> tuple[list[_Listed], datetime | None]:
    """The newest runs, newest first. If there are more than `most`, also the start of the oldest that is given."""
    can_list = Capability.LIST in catalogue.backend.capabilities
    runs: deque[_Listed] = deque(maxlen=most + 1)
    # A store that cannot list can only be read whole, oldest first.
    async with aclosing(catalogue.every(replace(query, descending=can_list), with_steps=False)) as traces:
        async for trace in traces:
            runs.append(_Listed(trace.id, trace.started_at))
            if can_list and len(runs) > most:
                break
    newest = sorted(runs, key=lambda run: (run.started_at, run.id), reverse=True)
    return newest[:most], newest[most - 1].started_at if len(newest) > most else None
