"""A trace's metadata holds the user's keys beside the agent's own."""

from collections.abc import Mapping
from typing import Any

from reasoning_memory._ingest.loop.metadata import SHARED_KEYS, users_metadata
from reasoning_memory._model.turns import without_empty

from .._records import AgentRun

OWN_KEYS = SHARED_KEYS | {"config", "recovered"}


def checked_metadata(metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    return users_metadata(metadata, OWN_KEYS)


def trace_metadata(run: AgentRun) -> dict[str, Any]:
    own = without_empty(model=run.model, system_prompt=run.system_prompt, recalled=run.recalled, config=run.config)
    return run.metadata | own
