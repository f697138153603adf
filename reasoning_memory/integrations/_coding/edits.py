"""Finds the runs that edited a file, whichever clone or worktree they worked in."""

import posixpath
import re
from contextlib import aclosing
from typing import NamedTuple, Unpack

from ..._index.failures.actions import Action, Edit, actions_of
from ..._model.errors import InvalidInputError
from ..._model.filters import Filters
from ..._model.labels import ROOT_KEY, scope_of
from ..._model.records import ReasoningTrace
from ..._store.store import Store

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
# People and programs keep worktrees inside a clone too, as in `.worktrees/fix` or `.claude/worktrees/fix`.
_IN_A_WORKTREE = re.compile(r"(?:^|/)[._]?(?:git-)?worktrees/[^/]+/")


class FileEdit(NamedTuple):
    """What one call changed in the file. `Edit.file` is the path from the top of the run's clone, if it is in that."""

    step_number: int
    tool_name: str
    edit: Edit


class EditingRun(NamedTuple):
    trace: ReasoningTrace
    edits: list[FileEdit]


async def runs_that_edited(store: Store, path: str, limit: int, **filters: Unpack[Filters]) -> list[EditingRun]:
    """The newest runs in which a call edited the file and worked.

    `path` is a name or the end of a path, such as "cli/main.go". One that starts with "./" is the whole path from the
    top of the repository. An absolute one may be in any clone, and is exact if a run has worked in that clone.
    """
    path = path.strip().replace("\\", "/")
    if (name := posixpath.basename(path)) in ("", ".", ".."):
        raise InvalidInputError("Name a file, such as src/main.py.")
    if _ABSOLUTE.match(path) and (root := await _known_clone_of(store, path, filters)):
        in_clone = posixpath.relpath(path, root)
        if not _IN_A_WORKTREE.search(in_clone):
            path = f"./{in_clone}"
            for any_run in await store.list_traces(limit=1, **filters | {"metadata": {ROOT_KEY: root}}):
                filters["scope"] = scope_of(any_run)
    found: list[EditingRun] = []
    async with aclosing(store.iter_traces(contains=name, order_dir="desc", **filters)) as traces:
        while len(found) < limit and (trace := await anext(traces, None)):
            if edits := [edit for action in actions_of(trace) for edit in _edits_of(path, action, trace)]:
                found.append(EditingRun(trace, edits))
    return found


def diff_lines(edit: Edit, most: int) -> list[str]:
    """The lines that were taken out and put in, with their signs, and at most `most` of each."""
    lines = []
    for sign, side in (("-", edit.removed), ("+", edit.added)):
        lines += [f"{sign} {line}" for line in side[:most]]
        if len(side) > most:
            lines.append(f"{sign} … {len(side) - most:,} more")
    return lines


async def _known_clone_of(store: Store, path: str, filters: Filters) -> str | None:
    """The top folder of the clone that holds the file. The runs tell, since a server cannot see the asker's disk."""
    roots = [_joined(group.key) for group in await store.summarize(f"metadata.{ROOT_KEY}", **filters)]
    return max((root for root in roots if root and _joined(path).startswith(f"{root}/")), key=len, default=None)


def _edits_of(wanted: str, action: Action, trace: ReasoningTrace) -> list[FileEdit]:
    found = []
    for edit in action.edits if action.succeeded else ():
        folders = (trace.metadata.get("cwd"), action.call.arguments.get("workdir"))
        path = _joined(*folders, edit.file)
        root = _joined(trace.metadata.get(ROOT_KEY) or trace.metadata.get("cwd"))
        in_clone = path.removeprefix(f"{root}/") if root else path
        if _is_the_file(wanted, path, in_clone) and not _is_a_namesake_elsewhere(wanted, path, trace):
            step_number = trace.steps[action.step].step_number
            found.append(FileEdit(step_number, action.call.tool_name, edit._replace(file=in_clone)))
    return found


def _is_the_file(wanted: str, path: str, in_clone: str) -> bool:
    plain = posixpath.normpath(wanted)
    if _ABSOLUTE.match(wanted):
        return plain == path or plain.endswith(f"/{_IN_A_WORKTREE.split(in_clone)[-1]}")
    # Where another clone or a worktree begins is not known, so there the end of the path has to do.
    if wanted.startswith("./") and not (_ABSOLUTE.match(in_clone) or _IN_A_WORKTREE.search(in_clone)):
        return plain == in_clone
    return f"/{path}".endswith(f"/{plain}")


def _is_a_namesake_elsewhere(wanted: str, path: str, trace: ReasoningTrace) -> bool:
    """True for `~/.claude/CLAUDE.md` if `./CLAUDE.md` is wanted, since a name alone says too little of where it is.

    A folder that is named after the clone, as `shop-fix` is after `shop`, is taken for another clone or a worktree.
    """
    root = _joined(trace.metadata.get(ROOT_KEY))
    if not root or posixpath.dirname(wanted) != "." or path.startswith(f"{root}/"):
        return False
    folder = _IN_A_WORKTREE.split(posixpath.dirname(path) + "/")[0]
    return not posixpath.basename(folder.rstrip("/")).startswith(posixpath.basename(root))


def _joined(*parts: object) -> str:
    """Logs from Windows are read on other systems too."""
    path = ""
    for part in parts:
        if isinstance(part, str) and (plain := part.replace("\\", "/")):
            path = plain if _ABSOLUTE.match(plain) else posixpath.join(path, plain)
    return path and posixpath.normpath(path)
