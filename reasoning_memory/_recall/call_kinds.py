"""Guesses from a call's name and arguments whether it changed anything. It goes by verbs, and knows no project."""

import re
from enum import Enum, auto

from .._index.failures.actions import Action
from .._model.records import ToolCall

_LOOKING = frozenset(
    """get list search find read fetch lookup look query view show describe check inspect browse retrieve count grep
    glob ls cat calculate calculator think""".split()  # noqa: SIM905
)
_CHANGING = frozenset(
    """edit editor write patch replace create insert append add set update delete remove cancel send book save
    mark""".split()  # noqa: SIM905
)
_SELECT = re.compile(r"\s*(select|explain|pragma)\s", re.IGNORECASE)


class Kind(Enum):
    """What a call does. One that gives no sign counts as a change, since to hide a change is the greater harm."""

    LOOKUP = auto()
    FILE_EDIT = auto()
    COMMAND = auto()
    OTHER_CHANGE = auto()


def kind_of(call: ToolCall) -> Kind:
    action = Action(call)
    if action.edits:
        return Kind.FILE_EDIT
    if action.command is not None:
        only_looks = all(part.only_looks or part.is_setting for part in action.parts)
        return Kind.LOOKUP if only_looks else Kind.COMMAND
    verb = next((word for word in action.name_words if word in _LOOKING or word in _CHANGING), None)
    selects = any(isinstance(value, str) and _SELECT.match(value) for value in call.arguments.values())
    return Kind.LOOKUP if verb in _LOOKING or (selects and verb is None) else Kind.OTHER_CHANGE


def files_edited_by(call: ToolCall) -> list[str]:
    """The paths that the call wrote to, if its tool is one that edits files."""
    return list(dict.fromkeys(edit.file for edit in Action(call).edits))
