"""Puts a fix into words."""

import re
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from .._index.failures.actions import Action, Edit
from .._index.failures.changes import Absent, Change, changed_lines, hunks_between, words_in
from .._index.failures.fixes import Fix
from .._model.records import UNTIMED_KEY, ReasoningTrace
from .._model.values import clip, one_line, to_json

_MOST_CHANGES = 4
_MOST_HUNKS = 3
_MOST_LINES = 2
_VALUE_LENGTH = 80
_COMMAND_LENGTH = 160
_PATH_PARTS = 3
_SAYS_LITTLE = re.compile(r"(?://|#|--) |\W*$")


def describe(fix: Fix) -> str:
    """One sentence: what was done first, and what was changed in the call."""
    return _sentence(_remedies(fix), [_change(change) for change in fix.changes])


def describe_by_names(tools: Sequence[str], changes: Sequence[tuple[str, str]]) -> str:
    """Like `describe`, from only the tools that were called first, and each change's verb and argument."""
    return _sentence(
        [f"called {clip(tool, _VALUE_LENGTH)}" for tool in tools],
        [f"{verb} {clip(argument, _VALUE_LENGTH)}" for verb, argument in changes],
    )


def _sentence(every_remedy: list[str], every_change: list[str]) -> str:
    remedies, changes = (_listed(items, _MOST_CHANGES, ", ") for items in (every_remedy, every_change))
    if not remedies and not changes:
        return "A plain retry worked."
    sentence = f"{remedies}, then {changes or 'tried again'}" if remedies else changes
    return f"{sentence[0].upper()}{sentence[1:]}."


def confirmation(runs: int, or_more: bool, last: ReasoningTrace) -> str:
    """How far a fix can be trusted."""
    when = f"{'imported ' if last.metadata.get(UNTIMED_KEY) else ''}on {last.started_at.date()}"
    if runs == 1:
        return f"Confirmed by 1 run, {when}."
    return f"Confirmed by {runs}{' or more' * or_more} runs, last {when}."


def confirming_runs(fix: str) -> int:
    """The count in the `confirmation` that ends a pitfall's fix."""
    counts = re.findall(r"Confirmed by (\d+)", fix)
    return int(counts[-1]) if counts else 0


def _remedies(fix: Fix) -> list[str]:
    """In order, with all the edits of one file as one."""
    remedies: dict[str | UUID, Edit | Action] = {}
    for action in fix.remedies:
        for file, removed, added, is_cut in action.edits:
            if isinstance(earlier := remedies.get(file), Edit):
                # A line that one edit put in and the next took out was never part of the fix.
                removed, added = changed_lines("\n".join(earlier.removed + removed), "\n".join(earlier.added + added))
                is_cut |= earlier.is_cut
            remedies[file] = Edit(file, removed, added, is_cut)
        if not action.edits:
            remedies[action.call.id] = action
    return [_edit(each, fix) if isinstance(each, Edit) else _call(each) for each in remedies.values()]


def _call(action: Action) -> str:
    if text := _from_where_it_acts(action) or action.query:
        return f"ran `{one_line(text, _COMMAND_LENGTH)}`"
    arguments = f" with {clip(to_json(action.call.arguments), _COMMAND_LENGTH)}" if action.call.arguments else ""
    return f"called {clip(action.call.tool_name, _VALUE_LENGTH)}{arguments}"


def _from_where_it_acts(action: Action) -> str:
    """Its command. A long one may loop and look for so long that a cut would take the part that does the work."""
    command = " ".join((action.command or "").split())
    acting = next((part for part in action.parts if not (part.is_setting or part.only_looks)), None)
    start = command.find(" ".join(acting.words[:2])) if acting else 0
    return f"… {command[start:]}" if len(command) > _COMMAND_LENGTH and start > _COMMAND_LENGTH // 2 else command


def _edit(edit: Edit, fix: Fix) -> str:
    parts = re.split(r"[/\\]", edit.file)
    file = clip(edit.file if len(parts) <= _PATH_PARTS + 1 else "/".join(["…", *parts[-_PATH_PARTS:]]), _COMMAND_LENGTH)
    if edit.is_cut:
        return f"edited {file}"
    statement = fix.kind.statement
    at_fault = [statement.excerpt] if statement.excerpt in edit.removed else []
    removed = at_fault or _most_telling(edit.removed, statement.text)
    added = _most_telling(edit.added, " ".join([statement.text, *removed]))
    others = len(edit.removed + edit.added) - len(removed + added)
    if len(removed) == len(added) == 1 and max(map(len, removed + added)) > _VALUE_LENGTH:
        for hunk in hunks_between(removed[0], added[0])[:1]:
            removed, added = ([hunk.lead + part + hunk.trail] for part in (hunk.removed, hunk.added))
    lines = [
        f"{sign}`{one_line(line, _VALUE_LENGTH)}`" for sign, side in (("-", removed), ("+", added)) for line in side
    ]
    more = f" and {others} more {'line' if others == 1 else 'lines'}" if others else ""
    return f"edited {file} ({' '.join(lines)}{more})" if lines else f"wrote {file}"


def _most_telling(lines: list[str], about: str) -> list[str]:
    """The few lines that have most of the words of `about`, in their order. Code goes before comments and brackets."""
    named = set(words_in(about))

    def rank(line: str) -> tuple[bool, int]:
        return _SAYS_LITTLE.match(line) is not None, -len(named.intersection(words_in(line)))

    best = sorted(lines, key=rank)[:_MOST_LINES]
    return sorted(best, key=lines.index)


def _change(change: Change) -> str:
    name, before, after = clip(change.name, _VALUE_LENGTH), change.before, change.after
    if after is Absent.ABSENT:
        return f"left out {name}"
    if before is Absent.ABSENT:
        return f"added {name}={_shown(after)}"
    pairs = [(before, after)]
    if isinstance(before, str) and isinstance(after, str) and max(len(before), len(after)) > _VALUE_LENGTH - 2:
        hunks = hunks_between(before, after)
        pairs = [(h.lead + h.removed + h.trail, h.lead + h.added + h.trail) for h in hunks] or pairs
    elif isinstance(before, list) and isinstance(after, list) and len(to_json([before, after])) > _VALUE_LENGTH:
        old, new = set(map(to_json, before)), set(map(to_json, after))
        dropped = [item for item in before if to_json(item) not in new]
        added = [item for item in after if to_json(item) not in old]
        sides = [f"{verb} {_shown(items)}" for verb, items in (("without", dropped), ("with", added)) if items]
        return f"gave {name} {' and '.join(sides) or f'{len(after)} items'}"
    places = [f"from {_shown(old)} to {_shown(new)}" for old, new in pairs]
    return f"changed {name} {_listed(places, _MOST_HUNKS, ' and ')}"


def _listed(items: list[str], most: int, separator: str) -> str:
    return separator.join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return to_json(clip(value.strip() or value, _COMMAND_LENGTH))
    return clip(to_json(value), _COMMAND_LENGTH)
