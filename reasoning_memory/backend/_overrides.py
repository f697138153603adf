"""Tells a method of the seam from an older backend's own, which was given the same name before the seam had it."""

import inspect
from collections.abc import Callable
from typing import Any


def implements(found: object, seams: Callable[..., Any]) -> bool:
    """True if `found`, an attribute of a backend, starts with the seam's parameters or passes any on."""
    if not callable(found):
        return False
    parameters = inspect.signature(found).parameters
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters.values()):
        return True
    _self, *names = inspect.signature(seams).parameters
    return list(parameters)[: len(names)] == names
