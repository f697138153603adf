"""Tells what a call does from its name and the shape of its arguments: a command, a query, an edit, or a look."""

import re
import shlex
from functools import cached_property
from typing import Any, NamedTuple

from ..._model.records import FAILED_STATUSES, ReasoningTrace, ToolCall, ToolCallStatus
from ..._model.turns import TurnData
from .changes import changed_lines, words_in
from .patterns import Kind, kinds_in
from .shell import Part, parts_of, script_in
from .statements import Form, Statement, error_text, output_text

COMMAND_KEYS = ("command", "cmd", "commands", "script", "keystrokes")
PATH_KEYS = ("file_path", "path", "filePath", "file", "filename", "file_name", "target_file", "notebook_path")
_OLD_TEXT = re.compile(r"old(?:_?(?:string|str|text|content))?|search", re.IGNORECASE)
_NEW_TEXT = re.compile(r"new(?:_?(?:string|str|text|content|source))?|replace|contents?|\w*_?text", re.IGNORECASE)
_PATCHED_FILE = re.compile(r"^(?:\*\*\* (?:Update|Add|Delete) File: |\+\+\+ (?:b/)?)(.+)", re.MULTILINE)
# A line that stands for text which a logger left out.
_CUT = re.compile(r"^(?:\[(?:…|\.\.\.)\]|(?:\[|…|\.\.\.).{0,30}\btruncated\b.{0,30})$", re.MULTILINE)
_LONGEST_PATCH = 100_000
_SQL = re.compile(
    r"\s*(?:(?P<reads>select|with|pragma|show|describe|explain)|insert|update|delete|create|alter|drop)\s", re.I
)
_NAME_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_EDITING_WORDS = frozenset({"edit", "editor", "write", "patch", "replace", "create", "save", "insert", "append"})
_LOOKING_WORDS = frozenset(
    """browse calculate calculator cat check count describe fetch find get glob grep info inspect list look lookup ls
    lsp open output query read retrieve schema screenshot search show snapshot status view""".split()  # noqa: SIM905
)
# An agent's notes to itself, its questions, and work that it hands on, of which the run shows nothing.
_ASIDE_WORDS = frozenset({"think", "todo", "todos", "plan", "task", "agent", "ask", "skill"})
_ACTING_WORDS = frozenset({"add", "create", "delete", "in", "install", "reset", "set", "start", "update", "write"})


class Edit(NamedTuple):
    """What a call changed in one file. Both lists are empty if the call does not say."""

    file: str
    removed: list[str]
    added: list[str]
    #: True if part of its text was not recorded, so that the lists may lack lines, or hold some that did not change.
    is_cut: bool = False


class Action:
    """A call in its run. Each thing about it is worked out when first asked for, so most calls cost nothing."""

    def __init__(self, call: ToolCall, step: int = 0, user_turns: int = 0) -> None:
        self.call = call
        self.step = step
        #: How often the user has spoken before it.
        self.user_turns = user_turns
        self.failed = call.status in FAILED_STATUSES
        self.succeeded = call.status == ToolCallStatus.SUCCESS

    @cached_property
    def output(self) -> str:
        return error_text(self.call) if self.failed else output_text(self.call.result)

    @cached_property
    def kinds(self) -> list[Kind]:
        """The errors that its output states. A failed call has at least one."""
        kinds = kinds_in(self.output, self.call.arguments)
        if self.failed:
            return kinds or [Kind(f"({self.call.status})", False, Statement("", Form.VERDICT))]
        return [kind for kind in kinds if kind.statement.form <= Form.COMPLAINT]

    @cached_property
    def path(self) -> str | None:
        return next((path for key in PATH_KEYS if isinstance(path := self.call.arguments.get(key), str)), None)

    @cached_property
    def command(self) -> str | None:
        """None unless it runs a shell command. An editor's `command`, such as "view", comes with a path."""
        value = next((self.call.arguments[key] for key in COMMAND_KEYS if key in self.call.arguments), None)
        if isinstance(value, list) and all(isinstance(word, str) for word in value):
            if "commands" in self.call.arguments:
                return "\n".join(value)
            return str(value[2]) if len(value) == 3 and value[1] in ("-c", "-lc") else shlex.join(value)
        return value if isinstance(value, str) and (self.path is None or " " in value) else None

    @property
    def is_cut(self) -> bool:
        """True if part of its command or of an edit was not recorded."""
        return bool(_CUT.search(self.command or "")) or any(edit.is_cut for edit in self.edits)

    @cached_property
    def parts(self) -> list[Part]:
        return parts_of(self.command or "")

    @cached_property
    def script(self) -> str:
        return script_in(self.command or "")

    @cached_property
    def parts_at_fault(self) -> list[Part]:
        """The parts of a failed command that have to work for its error to be gone."""
        doing = [part for part in self.parts if not part.is_setting]
        parts = [part for part in doing if not part.only_looks] or [part for part in doing if part.program != "echo"]
        if len(parts) < 2:
            return parts
        # The last part that the output names is as far as the command got.
        said = set(words_in(self.output))
        words = [set(words_in(" ".join(part.words[:3]))) for part in parts]
        common = set.intersection(*words)
        named = [part for part, own in zip(parts, words, strict=True) if own - common and own - common <= said]
        return named[-1:] or parts

    @cached_property
    def query(self) -> str | None:
        """Its SQL, if it has any."""
        texts = (value for key, value in self.call.arguments.items() if key in ("query", "sql", "statement", "q"))
        return next((text for text in texts if isinstance(text, str) and _SQL.match(text)), None)

    @cached_property
    def edits(self) -> list[Edit]:
        """Empty unless it edits files."""
        arguments = self.call.arguments
        if self.command is not None and "*** Begin Patch" not in self.command:
            return []
        if self.command is None and _EDITING_WORDS.isdisjoint(self.name_words):
            return []
        if isinstance(changes := arguments.get("changes"), dict) and self.path is None:  # As Codex logs a patch.
            return [_edit_in_change(file, change) for file, change in changes.items() if isinstance(change, dict)]
        for text in (self.command, *arguments.values()):
            if isinstance(text, str) and self.path is None and (patched := _edits_in_patch(text)):
                return patched
        if self.path is None or arguments.get("command") == "view":
            return []
        several = arguments.get("edits")
        pieces = [piece for piece in several if isinstance(piece, dict)] if isinstance(several, list) else [arguments]
        return [_edit(self.path, _text_under(_OLD_TEXT, piece), _text_under(_NEW_TEXT, piece)) for piece in pieces]

    @cached_property
    def only_looks(self) -> bool:
        """Whether it changes nothing that a later call could depend on. A call that cannot be told is taken to act."""
        if self.edits:
            return False
        if self.command is not None:
            others = [part for part in self.parts if not part.is_setting]
            return bool(others) and all(part.only_looks for part in others)
        if self.query is not None and (statement := _SQL.match(self.query)):
            return bool(statement["reads"])
        if isinstance(method := self.call.arguments.get("method"), str) and "url" in self.call.arguments:
            return method.upper() in ("GET", "HEAD")
        words = set(self.name_words)
        is_look = bool(words & _LOOKING_WORDS) and not words & _ACTING_WORDS
        return is_look or bool(words & _ASIDE_WORDS) or self.call.arguments.get("command") == "view"

    @cached_property
    def name_words(self) -> list[str]:
        # An MCP tool's name begins with its server's.
        return [word.lower() for word in _NAME_PART.findall(self.call.tool_name.rpartition("__")[2])]

    def is_subject(self, key: str) -> bool:
        """Whether this argument says what the call is about: its file, its URL, or `order_id` for `cancel_order`."""
        thing = re.sub(r"_?(?:id|number)$", "", key, flags=re.IGNORECASE).lower()
        return key in (*PATH_KEYS, "url", "id") or (thing != key.lower() and thing in self.name_words)


def actions_of(trace: ReasoningTrace) -> list[Action]:
    """One for each call, in order."""
    actions = []
    user_turns = 0
    for number, step in enumerate(trace.steps):
        user_turns += any(message["role"] == "user" for message in TurnData(step).messages_before)
        actions += [Action(call, number, user_turns) for call in step.tool_calls]
    return actions


def is_edited_text(key: str) -> bool:
    """Whether an edit's argument holds the text to take out or put in."""
    return key in ("edits", "patch", "input", "diff") or bool(_OLD_TEXT.fullmatch(key) or _NEW_TEXT.fullmatch(key))


def _text_under(name: re.Pattern[str], arguments: dict[str, Any]) -> str:
    return next((text for key, text in arguments.items() if isinstance(text, str) and name.fullmatch(key)), "")


def _edit(file: str, old: str, new: str) -> Edit:
    return Edit(file, *changed_lines(old, new), is_cut=bool(_CUT.search(old) or _CUT.search(new)))


def _edits_in_patch(patch: str) -> list[Edit]:
    _, *pieces = _PATCHED_FILE.split(patch[:_LONGEST_PATCH])
    return [
        _edit(file.strip(), _patch_side(body, "-"), _patch_side(body, "+"))
        for file, body in zip(pieces[::2], pieces[1::2], strict=True)
    ]


def _edit_in_change(file: str, change: dict[str, Any]) -> Edit:
    if isinstance(diff := change.get("unified_diff"), str):
        return _edit(file, _patch_side(diff[:_LONGEST_PATCH], "-"), _patch_side(diff[:_LONGEST_PATCH], "+"))
    content = _text_under(_NEW_TEXT, change)
    return _edit(file, content, "") if change.get("type") == "delete" else _edit(file, "", content)


def _patch_side(body: str, sign: str) -> str:
    """The lines with this sign, and any that marks a cut."""
    lines = [line for line in body.splitlines() if line.startswith(sign) and not line.startswith("--- ")]
    return "\n".join([line[1:] for line in lines] + _CUT.findall(body))
