"""Judges whether a fix tells a model anything that the error does not.

A small model copies the values that it is shown, so a fix that is only another run's id or sum does harm.
"""

import re
from collections.abc import Sequence
from typing import Any

from .._index.failures.actions import Action
from .._index.failures.changes import Absent, Change, hunks_between, words_in
from .._index.failures.fixes import Fix
from .._index.failures.statements import Form, says_missing

_LINES_OF_A_SHORT_OUTPUT = 5
_ASKS_FOR_A_RETRY = re.compile(r"try again|retry", re.IGNORECASE)
_ID = re.compile(r"\d\d|[A-Z_]\d|\d[A-Z]")
_NAMES_ONE_THING = re.compile(r"(?:id|number|date)s?(?:\[\d+\])?$", re.IGNORECASE)
_PIECE_OF_ID = re.compile(r"[^\W\d_]+|[1-9]\d*")
_PATH = re.compile(r"(?<![\w./-])[\w.-]*[/.][\w./-]*\w")
_MOST_PLACES_CHANGED = 3
_MOST_LINES_REWRITTEN = 10


def is_worth_showing(fix: Fix, runs: int, error: str | None) -> bool:
    """`runs` is how many confirm the fix. `error` is the one at hand, or None before any call has failed."""
    if fix.kind.statement.form is Form.VERDICT and fix.failed.command is not None:
        return False  # "Exit code 1" is the error of every command.
    if any(action.is_cut for action in fix.remedies):
        return False  # The line that mended it may be in the part that was not recorded.
    if edits := [edit for action in fix.remedies for edit in action.edits]:
        if sum(len(edit.removed) + len(edit.added) for edit in edits if edit.removed) > _MOST_LINES_REWRITTEN:
            return False  # A short diff of a long rewrite shows the wrong lines as often as the right ones.
        if error is None and runs == 1:
            return False  # One run's slip in one file is no warning for the next task.
        if fix.kind.statement.form is Form.UNMARKED and fix.failed.output.count("\n") > _LINES_OF_A_SHORT_OUTPUT:
            return False  # The last line of a long log may end the next one too, whatever fails in it.
    said = fix.failed.output if error is None else error
    if not fix.remedies and not fix.changes:
        return not _ASKS_FOR_A_RETRY.search(said)
    words = set(words_in(said))
    remedies, changes = fix.remedies, fix.changes
    if (file := _file_at_fault(fix)) and (error is None or not words.issuperset(words_in(file))):
        # What mended one file says nothing of another. A command may, as `mkdir` does.
        remedies, changes = [each for each in remedies if not (each.edits or fix.failed.path)], []
    return any(_remedy_tells_more(action, words) for action in remedies) or any(
        _change_tells_more(change, fix, runs, words) for change in changes
    )


def are_names_worth_showing(fix: Fix, changes: Sequence[tuple[str, str]], error: str | None) -> bool:
    """Like `is_worth_showing`, for a fix told without its values. `changes` has each change's verb and argument."""
    statement = fix.kind.statement
    if any(action.command or action.query or action.edits for action in (fix.failed, *fix.remedies)):
        # The name of a shell, a database or an editor says nothing of what was run there.
        is_retry = not (fix.remedies or changes)
        if not is_retry or statement.form is Form.VERDICT:
            return False
    if not fix.remedies and not changes:
        return not _ASKS_FOR_A_RETRY.search(error or statement.text)
    # Before any call has failed, the model has not read the error, so all of it is news.
    said = set(words_in(error or ""))
    if any(action.call.tool_name.lower() not in said for action in fix.remedies):
        return True
    return any(
        not said.issuperset(words_in(argument)[-1:])
        for verb, argument in changes
        # That another id or file was asked for in the end helps nobody to find theirs.
        if not (verb == "changed" and says_missing(statement.text))
    )


def _file_at_fault(fix: Fix) -> str:
    """The name of the file that the error is about, if its kind is the same for every file."""
    statement = fix.kind.statement
    if statement.form is Form.DIAGNOSTIC or not (says_missing(statement.text) or "conflict" in statement.text.lower()):
        return ""
    paths = [fix.failed.path] if fix.failed.path else _PATH.findall(statement.text)
    names = [path.rstrip("/").rpartition("/")[2] for path in paths]
    return next((name for name in reversed(names) if name not in fix.kind.pattern), "")


def _remedy_tells_more(remedy: Action, said: set[str]) -> bool:
    if remedy.edits:
        return any(edit.removed or edit.added for edit in remedy.edits)
    if remedy.command is None:
        return remedy.query is not None or remedy.call.tool_name.lower() not in said
    doing = [part for part in remedy.parts if not (part.is_setting or part.only_looks)] or remedy.parts
    return not all(said.issuperset(words_in(" ".join(part.words))) for part in doing)


def _change_tells_more(change: Change, fix: Fix, runs: int, said: set[str]) -> bool:
    name, before, after = change
    stated = fix.kind.statement.text
    if Absent.ABSENT in (before, after) or isinstance(after, bool):
        argument = words_in(re.sub(r"\[\d+\]", "", name))[-1:]
        return not said.issuperset(argument)
    if isinstance(before, int | float) and isinstance(after, int | float):
        # An error with figures of its own gives the bound or the sum.
        return set(re.findall(r"\d+", stated)) <= set(re.findall(r"\d+", str(before)))
    if not (isinstance(before, str) and isinstance(after, str)):
        return type(before) is not type(after) or not _holds_ids(after)
    hunks = hunks_between(before, after)
    added = set(words_in(" ".join(hunk.added for hunk in hunks))) - set(words_in(before))
    if added and added <= said:
        return False
    if len(hunks) > _MOST_PLACES_CHANGED:
        return False  # It was written anew, and which change mattered cannot be told.
    if _holds_ids(after) and _shape(before) == _shape(after):
        # Another id of the same form helps only if runs agree on it, as on a region or a version.
        return runs > 1 and not _NAMES_ONE_THING.search(name)
    if _holds_ids(before) and says_missing(stated) and _NAMES_ONE_THING.search(name):
        # "From card_1 to voucher_1" would read as a rule against cards, though just that card did not exist.
        return _is_respelled(before, after)
    return True


def _is_respelled(before: str, after: str) -> bool:
    """Whether it is the same id or date but for case, order, punctuation, or a part more or less."""
    one, other = (set(_PIECE_OF_ID.findall(value.lower())) for value in (before, after))
    return one <= other or other <= one


def _holds_ids(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_ids, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and " " not in value and _ID.search(value) is not None


def _shape(value: str) -> str:
    """The same for "HAT030" and "HAT271", but not for "3c" and "3C", or for "card_1" and "voucher_1"."""
    return re.sub(r"[A-Z\d]+", "0", value)
