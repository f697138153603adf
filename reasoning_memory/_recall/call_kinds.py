"""Guesses from a call's name and arguments whether it changed anything. It goes by verbs, and knows no project."""

import re
from enum import Enum, auto

from .._model.records import ToolCall

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LOOKING = frozenset(
    """get list search find read fetch lookup look query view show describe check inspect browse retrieve count grep
    glob ls cat calculate calculator think""".split()  # noqa: SIM905
)
_EDITING = frozenset({"edit", "editor", "write", "patch", "replace", "create", "insert", "append"})
_CHANGING = _EDITING | {"add", "set", "update", "delete", "remove", "cancel", "send", "book", "save", "mark"}
_PATH_KEY = re.compile(r"(\w*file_?(path|name)?|(notebook_)?path)", re.IGNORECASE)
_PATCHED_FILE = re.compile(r"^(?:\*\*\* (?:Add|Update|Delete) File: |\+\+\+ b/)(.+)$", re.MULTILINE)
_COMMAND_KEYS = ("command", "cmd")
_SELECT = re.compile(r"\s*(select|explain|pragma)\s", re.IGNORECASE)

_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*\"""")
_WRITES = re.compile(r"(?<![0-9&>])>>?\s*(?!/dev/null|&)[^\s>]|\bsed\s+-\w*i|\s-delete\b")
_LOOKS = re.compile(
    r"(ls|cat|view|head|tail|grep|rg|find|fd|wc|pwd|cd|echo|which|tree|stat|file|sed|awk|sort|uniq|cut|tr|jq|nl|diff|true"
    r"|git (-C \S+ )?(status|log|diff|show|branch|blame|grep|rev-parse|ls-\w+|cat-file)|\S+( \S+)? (list|view))(\s|$)"
)


class Kind(Enum):
    """What a call does. One that gives no sign counts as a change, since to hide a change is the greater harm."""

    LOOKUP = auto()
    FILE_EDIT = auto()
    COMMAND = auto()
    OTHER_CHANGE = auto()


def kind_of(call: ToolCall) -> Kind:
    if files_edited_by(call):
        return Kind.FILE_EDIT
    if (command := command_of(call)) is not None:
        return Kind.LOOKUP if _only_looks(command) else Kind.COMMAND
    verb = next((word for word in _words_of(call.tool_name) if word in _LOOKING or word in _CHANGING), None)
    selects = any(isinstance(value, str) and _SELECT.match(value) for value in call.arguments.values())
    return Kind.LOOKUP if verb in _LOOKING or (selects and verb is None) else Kind.OTHER_CHANGE


def files_edited_by(call: ToolCall) -> list[str]:
    """The paths that the call wrote to, if its tool is one that edits files."""
    if not _EDITING.intersection(_words_of(call.tool_name)) or call.arguments.get("command") == "view":
        return []
    texts = {key: value for key, value in call.arguments.items() if isinstance(value, str)}
    named = [text for key, text in texts.items() if _PATH_KEY.fullmatch(key)]
    return named[:1] or [path for text in texts.values() for path in _PATCHED_FILE.findall(text)]


def command_of(call: ToolCall) -> str | None:
    """The shell command that the call ran, if it ran one."""
    command = next((call.arguments[key] for key in _COMMAND_KEYS if key in call.arguments), None)
    if isinstance(command, list) and command:  # Such as ["bash", "-lc", "make"].
        return str(command[-1]) if command[-2:-1] in (["-c"], ["-lc"]) else " ".join(map(str, command))
    return command if isinstance(command, str) else None


def _only_looks(command: str) -> bool:
    unquoted = _QUOTED.sub("''", command)
    parts = [part.strip() for part in re.split(r"&&|[|;\n]", unquoted)]
    return not _WRITES.search(unquoted) and all(_LOOKS.match(part) for part in parts if part and part[0] != "#")


def _words_of(name: str) -> list[str]:
    return [word.lower() for word in _NAME_WORD.findall(name)]
