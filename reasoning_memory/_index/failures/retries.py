"""Decides whether a later call is a failed one tried again, unchanged or corrected, and whether it then worked."""

import re
from enum import Enum, auto
from typing import NamedTuple

from .actions import COMMAND_KEYS, Action, is_edited_text
from .changes import Absent, Change, changes_between, is_respelling, shared_words, words_in
from .patterns import Kind
from .shell import Part, exit_code_covers, output_covers
from .statements import Form, reports_failure, says_busy, says_missing, shows_failure

# Arguments that speak to a person, and change nothing in what the call does.
_REMARKS = frozenset({"description", "explanation", "justification", "reasoning", "thought"})
_WORDS_OF_A_LONG_TEXT = 6
_SHORT_COMMAND = 3
_ALIKE = 0.5
_NEARLY_THE_SAME = 0.6
_NARROWING_OPTION = re.compile(r"-(?:k|t|m|run|skip)\b|--(?:ignore|deselect|skip|exclude|grep|filter|test|no-verify)")
_BADLY_WRITTEN = re.compile(r"syntax|pars(?:e|ing)|unexpected|unmatched|unterminated|usage|quot", re.IGNORECASE)
_SCHEMA_LOOK = re.compile(
    r"sqlite_(?:master|schema)|information_schema|pg_catalog|\bpragma|\bselect \* from \S+(?: limit \d+)?[\s;'\"]*$",
    re.IGNORECASE,
)
_SQL_KEYWORD = re.compile(r"\b(?:select|from|where|and|by|as|on|into|values|set)\b", re.IGNORECASE)
_SQL_LITERAL = re.compile(r"'[^']*'|\b\d+\b")
_IS_TAKEN = re.compile(r"duplicate|unique", re.IGNORECASE)
_REPORTS_ERROR = re.compile(r"(?:error|\w+error|traceback)\b(?!: (?:$|,|false|null|none))|(?:ok|success): false", re.I)
_SEARCHES = frozenset({"ls", "find", "tree", "which", "stat", "test", "[", "echo", "pwd"})


class Result(Enum):
    """How a retry ended, for one kind of error."""

    WORKED = auto()
    SAME_ERROR = auto()
    OTHER_ERROR = auto()
    #: It was cancelled, or a pipe hid how it ended.
    UNKNOWN = auto()


class Retry(NamedTuple):
    """A failed call, tried again."""

    #: Empty if nothing that matters was changed.
    changes: list[Change]
    result: Result


def retry_of(failed: Action, kind: Kind, later: Action) -> Retry | None:
    """None if the later call is after something else."""
    if later.call.tool_name != failed.call.tool_name:
        is_other_way = _is_same_with_another_tool(failed, kind, later) and took_effect(later)
        return (
            Retry([Change("tool", failed.call.tool_name, later.call.tool_name)], Result.WORKED)
            if is_other_way
            else None
        )
    if (failed.command is None) != (later.command is None):
        return None
    if failed.command is not None:
        return _command_retry(failed, kind, later)
    changes = _argument_changes(failed, later)
    if changes and not _is_correction(failed, kind, later, changes):
        return None
    if changes and (failed.edits or (failed.only_looks and failed.path and says_missing(kind.statement.text))):
        # The next edit or the next read of a file differs in many ways, and most have nothing to do with the error.
        changes = [
            change
            for change in changes
            if failed.is_subject(change.name) or (change.name in failed.output and not is_edited_text(change.name))
        ]
    return Retry(changes, _result(kind, later, [], is_sure=not _REPORTS_ERROR.match(later.output)))


def is_about_code(kind: Kind) -> bool:
    """Whether the error is in the source that a command checked, and not in the command or its surroundings."""
    statement = kind.statement
    return bool(statement.file) or statement.form in (Form.DIAGNOSTIC, Form.FAILED_TEST)


def took_effect(action: Action) -> bool:
    """Whether a call succeeded, as far as its output tells too."""
    if not action.succeeded:
        return False
    if action.command is None:
        return not _REPORTS_ERROR.match(action.output)
    return all(exit_code_covers(action.parts, part) for part in action.parts) or not shows_failure(action.output)


def _result(kind: Kind, later: Action, parts: list[Part], is_sure: bool) -> Result:
    """`parts` are those of a command that repeat the failed one."""
    hidden = [part for part in parts if not exit_code_covers(later.parts, part)]
    has_failed = later.failed or (later.succeeded and bool(hidden) and shows_failure(later.output))
    if (has_failed or not later.only_looks) and any(kind.pattern == other.pattern for other in later.kinds):
        return Result.SAME_ERROR
    if has_failed:
        # A bare "1 failed" does not say that this error is gone.
        says_why = any(other.statement.form is not Form.VERDICT for other in later.kinds)
        return Result.OTHER_ERROR if says_why else Result.UNKNOWN
    is_sure = is_sure and later.succeeded and all(output_covers(part, later.output) for part in hidden)
    return Result.WORKED if is_sure else Result.UNKNOWN


def _is_same_with_another_tool(failed: Action, kind: Kind, later: Action) -> bool:
    """As `send_email` does what `send_sms` was to do: the same verb, and the very same arguments."""
    if not failed.call.arguments or failed.call.arguments != later.call.arguments or says_missing(kind.pattern):
        return False
    if failed.only_looks or later.only_looks:
        return failed.only_looks and later.only_looks and "url" in failed.call.arguments
    return failed.name_words[:1] == later.name_words[:1]


def _argument_changes(failed: Action, later: Action) -> list[Change]:
    """Remarks are left out, unless the error is about one."""
    return [
        change
        for change in changes_between(failed.call.arguments, later.call.arguments)
        if change.name not in _REMARKS or (failed.command is None and change.name in failed.output)
    ]


def _is_correction(failed: Action, kind: Kind, later: Action, changes: list[Change]) -> bool:
    if later.only_looks and not failed.only_looks:
        return False
    error = kind.statement.text
    if failed.query is not None:
        return later.query is not None and _corrects_query(failed.query, later.query, error)
    if {"method", "url"} <= {change.name for change in changes}:
        return False
    replaced = [
        change for change in changes if isinstance(change.before, str | int) and change.after is not Absent.ABSENT
    ]
    for change in replaced:
        before, after = str(change.before), str(change.after)
        if len(before.split()) >= _WORDS_OF_A_LONG_TEXT:
            if shared_words(before, after) < _ALIKE and change.name not in error:
                return False
        elif not _is_same_request(failed, error, change, len(changes)):
            return False
    # To look up something else, after one thing was not found, is only to look on.
    if failed.only_looks and says_missing(error) and len(replaced) == len(changes) == len(failed.call.arguments):
        return all(is_respelling(str(change.before), str(change.after)) for change in changes)
    return True


def _is_same_request(failed: Action, error: str, change: Change, changes: int) -> bool:
    """Whether the call still asks for the same thing with this short value changed."""
    is_name = isinstance(change.before, str) and change.name != "url" and not change.before.isdigit()
    # A busy service is not mended by another city or address, though it may be by a new timeout or page size.
    if says_busy(error) and is_name and set(words_in(change.name)).isdisjoint(words_in(error)):
        return False
    return not failed.is_subject(change.name) or _keeps_its_subject(failed, error, change, changes)


def _keeps_its_subject(failed: Action, error: str, change: Change, changes: int) -> bool:
    """Whether a new file, URL or id corrects the old one, and does not begin another piece of work."""
    before, after = str(change.before), str(change.after)
    if change.name == "url" and before.partition("?")[0] == after.partition("?")[0]:
        return True
    is_blamed = before in error or change.name in error or says_missing(error) or "404" in error
    if failed.path:
        return is_blamed and _is_same_file(before, after)
    if is_respelling(before, after):
        return True
    return is_blamed and changes == 1 and not failed.only_looks


def _is_same_file(before: str, after: str) -> bool:
    """Either the folder or the name may have been wrong. With both changed, it is a guess at another file."""
    (old_folder, _, old_name), (new_folder, _, new_name) = (
        path.replace("\\", "/").rstrip("/").rpartition("/") for path in (before, after)
    )
    return old_name.lower() == new_name.lower() or (old_folder == new_folder and is_respelling(before, after))


def _corrects_query(failed: str, later: str, error: str) -> bool:
    if _IS_TAKEN.search(error) and failed != later and _SQL_LITERAL.sub("", failed) == _SQL_LITERAL.sub("", later):
        return False  # It is another row.
    # Any two short queries share their keywords.
    names = (_SQL_KEYWORD.sub("", query) for query in (failed, later))
    return _is_same_query(failed, later) and shared_words(*names) >= _ALIKE


def _is_same_query(failed: str, later: str) -> bool:
    if _SCHEMA_LOOK.search(later[:2000]) and not _SCHEMA_LOOK.search(failed[:2000]):
        return False
    return shared_words(failed, later) >= _NEARLY_THE_SAME


def _command_retry(failed: Action, kind: Kind, later: Action) -> Retry | None:
    is_changed = bool(failed.script and later.script) and failed.script != later.script
    if is_changed and shared_words(failed.script, later.script) < _NEARLY_THE_SAME:
        return None
    matches = []
    for part in failed.parts_at_fault:
        match = next((other for other in later.parts if other.essence == part.essence), None)
        if match is None:
            match = next((other for other in later.parts if _corrects(kind, part, other)), None)
            is_changed = True
        if match is None:
            return None
        matches.append(match)
    if not matches:
        return None
    changes = [change for change in _argument_changes(failed, later) if change.name not in COMMAND_KEYS]
    # What now comes first may be the remedy, as in `cd api && make` or `pip install x && pytest`.
    earlier = {part.essence for part in failed.parts}
    before_it = later.parts[: later.parts.index(matches[-1])]
    is_changed |= any(part.essence not in earlier and (part.is_setting or not part.only_looks) for part in before_it)
    is_changed |= _settings(failed) != _settings(later)
    is_changed |= kind.statement.from_shell and failed.command != later.command and not says_missing(kind.pattern)
    if is_changed:
        changes.insert(0, Change("command", failed.command, later.command))
    in_background = any("background" in key and value for key, value in later.call.arguments.items())
    # A look that is piped on has no failure to hide but its own, which would be in the output.
    judged = [part for part in matches if not (part.only_looks and later.output and not shows_failure(later.output))]
    is_sure = not in_background and (later.only_looks or not reports_failure(later.output))
    return Retry(changes, _result(kind, later, judged, is_sure))


def _settings(action: Action) -> list[tuple[str, ...]]:
    return [part.words for part in action.parts if part.is_setting]


def _corrects(kind: Kind, part: Part, other: Part) -> bool:
    """Whether the other part is this one, changed in a way that answers the error."""
    if other.is_setting or (other.only_looks and not part.only_looks) or {"--help", "--version"} & set(other.words):
        return False
    before, after = part.essence, other.essence
    kept = set(before).intersection(after)
    if not kept and max(len(before), len(after)) > 1:
        return False
    removed, added = ([word for word in words if word not in kept] for words in (before, after))
    error = kind.statement.text
    if not before or (part.program in _SEARCHES and says_missing(error)):
        return False
    # What stands before the program is a wrapper or a variable, as in `uv run pytest`.
    start = after.index(before[0]) if before[0] in after else 0
    new_words = [word for word in after[start:] if word not in kept]
    is_dry_run = "-n" in new_words and part.program in ("make", "git", "rsync")
    if is_dry_run or (part.is_check and any(map(_NARROWING_OPTION.match, new_words))):
        return False
    if not removed:
        # A new operand asks for something else, and a new option or wrapper for the same in another way.
        takes_operands = len(before) > 1 and not (part.is_check or part.only_looks or is_about_code(kind))
        return not new_words or new_words[0].startswith("-") or takes_operands
    if is_about_code(kind) or not _is_blamed(removed, added, error, part.program == other.program):
        return False
    if len(removed) == len(added) and all(map(is_respelling, removed, added)):
        return True
    # The program itself was at fault, and another is given the same to work on, as `wget` for `curl`.
    if before[0] in removed and before[0] in words_in(error) and kind.statement.from_shell:
        return {word for word in before[1:] if not word.startswith("-")} <= kept and bool(kept)
    if len(removed) == len(before) or (len(removed) > 1 and not _is_same_query(" ".join(before), " ".join(after))):
        return False
    if part.only_looks and _count_operands(added) > _count_operands(removed):
        return False
    # Another program or option may reach the same end. Another file or target is another end.
    is_other_means = removed == [before[0]] or all(word.startswith("-") or " " in word for word in removed)
    is_other_end = says_missing(error) and (part.only_looks or part.is_check or len(before) <= _SHORT_COMMAND)
    is_other_query = any(_SCHEMA_LOOK.search(word[:2000]) for word in added)
    return (is_other_means or not is_other_end) and not is_other_query


def _count_operands(words: list[str]) -> int:
    return sum(not word.startswith("-") for word in words)


def _is_blamed(removed: list[str], added: list[str], error: str, is_same_program: bool) -> bool:
    """Whether the error speaks of the words that were taken out of a command, or of how it was written."""
    gone = set(words_in(" ".join(removed))) - set(words_in(" ".join(added)))
    is_quoted = not set(removed).isdisjoint(re.split(r"""[\s'"`:,]+""", error))
    return is_quoted or bool(gone & set(words_in(error))) or (is_same_program and bool(_BADLY_WRITTEN.search(error)))
