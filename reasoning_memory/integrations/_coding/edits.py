"""Finds the runs that edited a file, whichever clone or worktree they worked in."""

import posixpath
import re
from contextlib import aclosing
from typing import NamedTuple, Unpack

from ..._index.failures.actions import Action, Edit, actions_of
from ..._model.errors import InvalidInputError
from ..._model.filters import Filters
from ..._model.labels import ROOT_KEY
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
    top of the repository. An absolute one may be in any clone.
    """
    path = path.strip().replace("\\", "/")
    if (name := posixpath.basename(path)) in ("", ".", ".."):
        raise InvalidInputError("Name a file, such as src/main.py.")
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


def _edits_of(wanted: str, action: Action, trace: ReasoningTrace) -> list[FileEdit]:
    found = []
    for edit in action.edits if action.succeeded else ():
        folders = (trace.metadata.get("cwd"), action.call.arguments.get("workdir"))
        path = _joined(*folders, edit.file)
        root = _joined(trace.metadata.get(ROOT_KEY) or trace.metadata.get("cwd"))
        in_clone = path.removeprefix(f"{root}/") if root else path
        if _is_the_file(wanted, path, in_clone):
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


def _joined(*parts: object) -> str:
    """Logs from Windows are read on other systems too."""
    path = ""
    for part in parts:
        if isinstance(part, str) and (plain := part.replace("\\", "/")):
            path = plain if _ABSOLUTE.match(plain) else posixpath.join(path, plain)
    return path and posixpath.normpath(path)
