"""Turns a request's body into the arguments of an operation."""

from typing import Any

from pydantic import ValidationError

from ..._model import checks as check
from ..._model.errors import InvalidInputError
from ..._model.values import clip, from_json
from ..._store.remote.description import Operation
from ..bodies import RefusedError
from ..json_size import structure_of

# Three bytes can stand for an object of sixty, so a body's size alone does not bound the memory that it takes.
_MOST_PARTS = 3_000_000


def arguments_in(body: bytes, operation: Operation) -> dict[str, Any]:
    """The fields that the body sets, as the operation's function takes them. An empty body sets none.

    Raises:
        InvalidInputError: It is not JSON, or does not fit the operation.
        RefusedError: It holds too many values.
    """
    if len(body) > _MOST_PARTS and any(parts > _MOST_PARTS for parts, _, _ in structure_of(body)):
        raise RefusedError(413, f"A request may hold {_MOST_PARTS:,} values. Send fewer at a time.")
    try:
        fields = from_json(body.decode("utf-8-sig") or "{}")
    except RecursionError:
        raise InvalidInputError("The body is nested too deeply.") from None
    except ValueError as error:
        raise InvalidInputError(f"The body is not valid JSON in UTF-8: {error}.") from None
    if not isinstance(fields, dict):
        raise InvalidInputError(f"The body must be a JSON object with the keywords of {operation.name}.")
    known = operation.request.model_fields
    if unknown := [name for name in fields if name not in known]:
        raise InvalidInputError(
            f"{operation.name} has no field {clip(unknown[0], 80)!r}. Its fields: {', '.join(known) or 'none'}."
        )
    try:
        request = operation.request.model_validate(fields)
    except ValidationError as error:
        raise InvalidInputError(f"Invalid request to {operation.name}: {clip(check.problems(error), 1000)}") from None
    return {name: getattr(request, name) for name in fields}
