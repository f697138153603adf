"""Gives each turn of a coding agent's session its repository as its scope."""

import os
from collections.abc import Sequence

from .._model.labels import ROOT_KEY, SCOPE_KEY, scope_of
from .._runtime.repository import name_in_url, repository_of
from .._store.merging import stored_runs
from .._store.store import Store
from ..formats._run import LoggedRun


def place_in_repository(run: LoggedRun, if_gone: str | None = None) -> None:
    """Sets the scope of a run whose log names its folder. `if_gone` is the scope if that is no longer there."""
    if not run.folder:
        return
    found = repository_of(run.folder)
    scope = found.name if found else run.folder
    if not os.path.isdir(run.folder):
        scope = if_gone or name_in_url(run.remote or "") or scope
    run.trace.metadata[SCOPE_KEY] = scope
    if found and os.path.isdir(run.folder):
        run.trace.metadata[ROOT_KEY] = found.root


async def keep_stored_scopes(store: Store, runs: Sequence[LoggedRun]) -> None:
    """A stored run stays in its scope. That may have been chosen, or come from a worktree that is gone by now."""
    placed = [run.trace for run in runs if run.folder]
    stored = await stored_runs(store, [trace.id for trace in placed], with_steps=False)
    for trace in placed:
        if trace.id in stored and scope_of(stored[trace.id]):
            trace.metadata[SCOPE_KEY] = stored[trace.id].metadata[SCOPE_KEY]
