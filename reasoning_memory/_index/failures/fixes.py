"""Finds what got a run past each of its errors. Where the run leaves that in doubt, there is no fix."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..facets import Facet
from .actions import Action
from .changes import Absent, Change, hunks_between, words_in
from .patterns import Kind
from .retries import Result, is_about_code, retry_of, took_effect
from .statements import Form, says_busy, says_missing

# How many calls after an error its retry is looked for.
_REACH = 40
_MOST_REMEDIES = 3
_PASSING_TROUBLE = re.compile(r"\b500\b|busy|locked|deadlock|unavailable|connection|try again|retry", re.IGNORECASE)
_LASTING_TROUBLE = re.compile(r"valid|non-|syntax|pars(?:e|ing)|must|required|denied|\b4(?:0[0-5]|22)\b", re.IGNORECASE)
# A call that was stopped for a reason outside itself has nothing to mend.
_NOT_RUN = re.compile(
    r"\b(?:sibling|interrupted by|cancell?ed by|(?:rejected|denied) by (?:the )?user)\b", re.IGNORECASE
)
# Words that an error and a command may share by chance.
_COMMON_WORDS = frozenset(
    """an and are as at be but by can cannot could does error failed file for found from func function go has have http
    if import in invalid is it named no not of on or request return run such test that the this to type undefined use
    used value was with""".split()  # noqa: SIM905
)
_BOOKKEEPING = (("git", "add"), ("git", "commit"), ("git", "push"))
_WAKING_WORDS = frozenset({"wait", "sleep", "start", "restart", "reconnect"})
_PROSE_FILES = (".md", ".rst", ".adoc")
_SKIPS_A_TEST = re.compile(
    r"\b(?:mark|unittest|pytest|it|test|describe|t)\.(?i:skip|xfail)|#\[ignore|@(?:Disabled|Ignore)\b"
)


class Fix(NamedTuple):
    """How a run got past one error."""

    failed: Action
    kind: Kind
    #: What was done before the retry.
    remedies: list[Action]
    #: How the retry's arguments differed.
    changes: list[Change]
    worked: Action

    def key(self) -> int:
        """The same number for the fixes of all runs that did the same."""
        return Facet.of("fix", [list(map(_remedy_key, self.remedies)), list(map(_change_key, self.changes))]).value


def fixes_in(actions: Sequence[Action]) -> dict[tuple[int, str], Fix]:
    """By the failed call's position and the pattern, the last first. Errors that repeat share the last one's fix."""
    fixes: dict[tuple[int, str], Fix] = {}
    for position in reversed(range(len(actions))):
        if actions[position].failed:
            for kind in actions[position].kinds:
                if not _NOT_RUN.search(kind.pattern) and (fix := _fix_of(actions, position, kind, fixes)):
                    fixes[position, kind.pattern] = fix
    return fixes


def _fix_of(actions: Sequence[Action], position: int, kind: Kind, known: dict[tuple[int, str], Fix]) -> Fix | None:
    failed = actions[position]
    between: list[Action] = []
    # Once the error has given way to another, what follows mends that other one.
    until_gone: list[Action] | None = None
    for number, later in enumerate(actions[position + 1 : position + 1 + _REACH], position + 1):
        if later.step == failed.step:
            continue
        retry = retry_of(failed, kind, later)
        if retry is None:
            between.append(later)
        elif retry.result is Result.SAME_ERROR:
            if later.failed:
                return known.get((number, kind.pattern))
            between, until_gone = [], None
        elif retry.result is Result.OTHER_ERROR and until_gone is None:
            until_gone = list(between)
        elif retry.result is Result.WORKED:
            fix = _explain(failed, kind, until_gone or between, retry.changes, later)
            if fix is None or any(_silences_a_test(failed, action) for action in fix.remedies):
                return None
            # A compiler that goes on to another error is past this one. A test that no longer compiles has not run.
            afterwards = between[len(until_gone) :] if until_gone and kind.statement.form is not Form.DIAGNOSTIC else []
            return fix._replace(remedies=fix.remedies + _amendments(fix.remedies, afterwards))
    return None


def _explain(failed: Action, kind: Kind, between: list[Action], changes: list[Change], worked: Action) -> Fix | None:
    """The fix, if the calls in between and the changed arguments make plain what it was."""
    # The edits around a failed edit are the rest of the work.
    done = [action for action in between if _may_be_a_remedy(action) and not (failed.edits and action.edits)]
    done = [action for action in done if not _edits_other_prose(failed, action)]
    remedies = _related(kind, done)
    is_code_at_fault = is_about_code(kind) or (_is_check(failed) and not changes)
    if is_code_at_fault and any(action.edits for action in done):
        # The edits are what mended it, however the command was spelled the next time.
        remedies, changes = _mending_edits(failed, kind, done, remedies), []
    elif not remedies and not changes:
        # A command depends on any file, and another tool only on those that it names.
        remedies = [
            action
            for action in done
            if not _is_bookkeeping(action) and (failed.command is not None or not action.edits)
        ]
        if not remedies and _may_pass_by_itself(failed, kind, between, worked):
            return Fix(failed, kind, [], [], worked)
        if failed.command is None and says_busy(kind.statement.text):
            # It may have passed by itself while the run did other work.
            remedies = [action for action in remedies if not _WAKING_WORDS.isdisjoint(action.name_words)]
    elif not remedies and between and kind.statement.form is Form.DIAGNOSTIC:
        return None
    elif not remedies and failed.command is not None and not kind.statement.from_shell:
        # A command is seldom typed twice alike, so its change need not be the whole of the fix.
        remedies = [action for action in done if not (action.edits or _is_bookkeeping(action))]
    is_plain = bool(remedies or changes) and len(remedies) <= _MOST_REMEDIES
    return Fix(failed, kind, remedies, changes, worked) if is_plain else None


def _mending_edits(failed: Action, kind: Kind, done: list[Action], related: list[Action]) -> list[Action]:
    edits = [action for action in done if action.edits]
    if kind.statement.form is not Form.DIAGNOSTIC:
        # A test names the place that noticed the fault, which is seldom the place that had it.
        return edits if all(action.edits for action in related) else related
    if related or len(failed.kinds) > 1:
        return related
    return edits if len(edits) == 1 else [action for action in edits if _edits_file(action, kind.statement.file)]


def _amendments(remedies: list[Action], afterwards: list[Action]) -> list[Action]:
    """The later edits that rewrote a line which a remedy had put in, as when that line did not compile."""
    put_in = {
        (edit.file, line) for action in remedies for edit in action.edits for line in edit.added if words_in(line)
    }
    return [
        action
        for action in afterwards
        if action.succeeded and any((edit.file, line) in put_in for edit in action.edits for line in edit.removed)
    ]


def _silences_a_test(failed: Action, action: Action) -> bool:
    """Whether it skips a test, or deletes the file of one that failed."""
    if not _is_check(failed):
        return False
    deleted = [word for part in action.parts if "rm" in part.words[:2] for word in part.words[1:]]
    names = [name for path in deleted if re.search(r"test|spec", name := path.rpartition("/")[2]) and "." in name[1:]]
    added = [line for edit in action.edits for line in edit.added]
    return any(name in failed.output for name in names) or any(map(_SKIPS_A_TEST.search, added))


def _edits_other_prose(failed: Action, action: Action) -> bool:
    """Whether it only edits documents that the failed call neither was given nor speaks of."""
    names = [edit.file.rpartition("/")[2] for edit in action.edits]
    if not names or not all(name.endswith(_PROSE_FILES) for name in names):
        return False
    return not any(name in failed.output or name in (failed.command or failed.path or "") for name in names)


def _may_be_a_remedy(action: Action) -> bool:
    return action.succeeded and not action.only_looks and not _is_check(action) and took_effect(action)


def _is_check(action: Action) -> bool:
    doing = [part for part in action.parts if not (part.is_setting or part.only_looks)]
    return bool(doing) and all(part.is_check for part in doing)


def _is_bookkeeping(action: Action) -> bool:
    return bool(action.parts) and all(part.words[:2] in _BOOKKEEPING or part.only_looks for part in action.parts)


def _related(kind: Kind, done: list[Action]) -> list[Action]:
    """The calls that touch what the error names."""
    statement = kind.statement
    named = {word for word in words_in(statement.text) if len(word) > 1 and not word.isdigit()} - _COMMON_WORDS
    if statement.form is Form.DIAGNOSTIC:
        edits = [action for action in done if _edits_file(action, statement.file)]
        on_its_line = [action for action in edits if any(statement.excerpt in edit.removed for edit in action.edits)]
        if on_its_line:
            return on_its_line[:1]
        # Of several edits to the file, the one that has most of the error's words.
        shared = [len(named & _changed_words(action)) for action in edits]
        if any(shared):
            return [action for action, count in zip(edits, shared, strict=True) if count == max(shared)]
        done = [action for action in done if not action.edits]
    return [action for action in done if named & _words_of(action)]


def _edits_file(action: Action, file: str) -> bool:
    """Either name may be relative."""
    named = "/" + file.replace("\\", "/").removeprefix("./").lstrip("/")
    edited = ("/" + edit.file.replace("\\", "/").removeprefix("./").lstrip("/") for edit in action.edits)
    return any(path.endswith(named) or named.endswith(path) for path in edited)


def _changed_words(action: Action) -> set[str]:
    """The words that an edit took out or put in."""
    removed = set(words_in("\n".join(line for edit in action.edits for line in edit.removed)))
    return removed ^ set(words_in("\n".join(line for edit in action.edits for line in edit.added)))


def _words_of(action: Action) -> set[str]:
    if action.edits:
        return _changed_words(action).union(*(words_in(edit.file.rpartition("/")[2]) for edit in action.edits))
    if action.command is not None:
        return set(words_in(" ".join(word for part in action.parts if not part.is_setting for word in part.words)))
    return set(words_in(action.query or action.call.tool_name.replace("_", " ")))


def _may_pass_by_itself(failed: Action, kind: Kind, between: list[Action], worked: Action) -> bool:
    """Whether a plain retry is why it worked, and not something that the run does not show."""
    if failed.user_turns != worked.user_turns:  # The user may have mended it.
        return False
    error = kind.statement.text
    if (says_busy(error) or _PASSING_TROUBLE.search(error)) and kind.statement.form is not Form.DIAGNOSTIC:
        return True
    is_lasting = is_about_code(kind) or says_missing(error) or failed.edits or _LASTING_TROUBLE.search(error)
    return not (is_lasting or between)


def _remedy_key(action: Action) -> object:
    if action.edits:
        return [[edit.removed, edit.added] if edit.removed or edit.added else edit.file for edit in action.edits]
    if action.command is not None:
        doing = [part for part in action.parts if not (part.is_setting or part.only_looks)]
        return [part.words for part in doing or action.parts]
    return [action.call.tool_name, action.call.arguments]


def _change_key(change: Change) -> object:
    name, before, after = change
    if isinstance(before, str) and isinstance(after, str) and re.search(r"[\s/]", after):
        hunks = hunks_between(before, after)
        return [name, [hunk.added.strip() or f"without {hunk.removed.strip()}" for hunk in hunks]]
    return [name] if after is Absent.ABSENT else [name, after]
