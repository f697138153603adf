"""Finds examples that went to an address which later runs no longer use, although it never gave an error.

A run is left out if an example 90 days newer sent the same call to another host, and neither user had named the host.
"""

import re
from collections.abc import Sequence
from datetime import timedelta

from .._index.run_text import requests_of
from .._model.records import ReasoningTrace
from .call_kinds import Kind
from .highlights import deeds_of
from .standing import Standing, standing_of

# Two addresses that were used closer in time than this may well both be current.
_MUCH_LATER = timedelta(days=90)
_ADDRESS = re.compile(r"(?:\w+://(?P<of_url>[^/\s]+)\S*|(?P<host>[\w-]+(?:\.[\w-]+)+(?::\d+)?))")
_ADDRESS_ARGUMENT = re.compile("host|server|url|uri|endpoint|domain", re.IGNORECASE)


def without_moved(examples: Sequence[ReasoningTrace]) -> list[ReasoningTrace]:
    """Leaves out a run if a much later one, trusted no less, gave the same argument of the same tool another host."""
    starts = [trace.started_at for trace in examples]
    if not starts or max(starts) - min(starts) < _MUCH_LATER:
        return list(examples)
    hosts = {trace.id: _chosen_hosts(trace) for trace in examples}

    def replaces(newer: ReasoningTrace, trace: ReasoningTrace) -> bool:
        old, new = hosts[trace.id], hosts[newer.id]
        return (
            newer.started_at - trace.started_at >= _MUCH_LATER
            and (standing_of(newer) or Standing.UNKNOWN) <= (standing_of(trace) or Standing.UNKNOWN)
            and any(old[argument].isdisjoint(new[argument]) for argument in old.keys() & new.keys())
        )

    return [trace for trace in examples if not any(replaces(newer, trace) for newer in examples)]


def _chosen_hosts(trace: ReasoningTrace) -> dict[tuple[str, str], set[str]]:
    """The hosts that the run's changes went to and that its user had not named, by tool and argument."""
    said = " ".join(requests_of(trace))
    hosts: dict[tuple[str, str], set[str]] = {}
    for call in (deed.call for deed in deeds_of(trace) if deed.kind is Kind.OTHER_CHANGE):
        for name, value in call.arguments.items():
            address = _ADDRESS.fullmatch(value) if isinstance(value, str) and _ADDRESS_ARGUMENT.search(name) else None
            if address and (host := address["of_url"] or address["host"]) not in said:
                hosts.setdefault((call.tool_name, name), set()).add(host)
    return hosts
