"""Sorts calls by whether they changed anything, for the choice of those that an example shows."""

from enum import Enum, auto

from .._index.failures.actions import Action

_LOOKING = frozenset(
    """get list search find read fetch lookup look query view show describe check inspect browse retrieve count grep
    glob ls cat calculate calculator think""".split()  # noqa: SIM905
)
_CHANGING = frozenset(
    """add append book cancel create delete edit insert mark patch remove replace save send set update
    write""".split()  # noqa: SIM905
)


class Kind(Enum):
    """What a call does."""

    LOOKUP = auto()
    FILE_EDIT = auto()
    COMMAND = auto()
    OTHER_CHANGE = auto()


def kind_of(action: Action) -> Kind:
    """A call that gives no sign counts as a change, since to hide a change is the greater harm.

    So a tool's name goes by its first verb, which is stricter than `only_looks`: `create_task` and `mark_read` change.
    """
    if action.edits:
        return Kind.FILE_EDIT
    if action.command is not None:
        return Kind.LOOKUP if all(part.only_looks or part.is_setting for part in action.parts) else Kind.COMMAND
    if action.query is not None:
        return Kind.LOOKUP if action.only_looks else Kind.OTHER_CHANGE
    verb = next((word for word in action.name_words if word in _LOOKING or word in _CHANGING), None)
    return Kind.LOOKUP if verb in _LOOKING and action.only_looks else Kind.OTHER_CHANGE
