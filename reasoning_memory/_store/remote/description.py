"""Works out what an operation takes and gives as JSON, from the signature and docstring of its function."""

import inspect
import operator
from collections import abc
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from functools import cached_property, reduce
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints
from uuid import UUID

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, create_model

from ..._model import checks as check
from ..._model.records import Model
from ..store import Store

T = TypeVar("T")

API_PATH = "/api/v1"
#: The request header by which a write that is sent again is known.
KEY_HEADER = "Idempotency-Key"
#: The response headers of a search that did not go wholly by meaning: how many texts had no vector yet, and why the
#: server's model could not be used.
LEFT_OUT_HEADER, MISSING_MODEL_HEADER = "Reasoning-Memory-Left-Out", "Reasoning-Memory-Missing-Model"

_LISTS = (list, abc.Sequence, abc.Iterable, abc.AsyncIterable, abc.AsyncGenerator)
_CALLBACKS = ("progress",)


class Page(Model, Generic[T]):
    """A part of a list."""

    items: list[T]
    next: str | None = Field(description="Send it as `cursor`, with the same arguments, for more. Null at the end.")


class Parameter(NamedTuple):
    """One field of a request."""

    #: The types that its value may have in JSON. `NoneType` is among them if it may be null.
    kinds: tuple[Any, ...]
    #: `...` if it is required, and `inspect.Parameter.empty` for one of `**filters`, which is simply left out.
    default: Any


@dataclass(frozen=True, eq=False)
class Operation:
    """One route: `POST /api/v1/NAME`, where the name is the function's.

    Attributes:
        function: A method of `Store`, or a function that takes a store first.
        role: The least role that may call it.
        find_added: For a write that adds a row, the way to find that row by its id. A repeat gives the stored one.
        without_deleting: What runs in place of `function` for a caller who may not delete.
        page_size: The most items in one response, if it gives a list.
        is_slow: True if it may take any time, so that a client sets no limit on it.
    """

    function: Callable[..., Any]
    role: Literal["read", "write", "admin"]
    find_added: Callable[[Store, UUID], Awaitable[Any]] | None = None
    without_deleting: Callable[..., Awaitable[Any]] | None = None
    page_size: int = 1000
    is_slow: bool = False

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """The function's parameters, without the store and callbacks, and with those of `**filters` spelled out."""
        found: dict[str, Parameter] = {}
        for given in list(self.signature.parameters.values())[1:]:
            if given.kind is given.VAR_KEYWORD:
                (keywords,) = get_args(self._hints[given.name])
                unpacked = {
                    name: Parameter(_kinds(hint), given.empty) for name, hint in get_type_hints(keywords).items()
                }
                found = found | unpacked | found
            elif given.name not in _CALLBACKS:
                default = ... if given.default is given.empty else given.default
                found[given.name] = Parameter(_kinds(self._hints[given.name]), default)
        return found

    @cached_property
    def gives_list(self) -> bool:
        """True if the response is a `Page`."""
        return get_origin(self._hints["return"]) in _LISTS

    @cached_property
    def is_paged(self) -> bool:
        """True if it takes a `cursor`. A write cannot be asked again for the rest, so it gives all in one page."""
        return self.gives_list and self.role == "read"

    @cached_property
    def request(self) -> type[BaseModel]:
        """The model of a request's body."""
        fields: dict[str, Any] = {name: _field(name, parameter) for name, parameter in self.parameters.items()}
        if self.is_paged:
            fields["cursor"] = (str | None, Field(None, description="The `next` of the page before."))
        title = f"{self.name.title().replace('_', '')}Request"
        return create_model(title, __base__=Model, **fields)

    @cached_property
    def result(self) -> TypeAdapter[Any]:
        """Reads and writes what the function gives, or one item of it if that is a list."""
        hint = self._hints["return"]
        return TypeAdapter(get_args(hint)[0] if self.gives_list else hint)

    @property
    def response_type(self) -> Any:
        """The type of a response's body."""
        hint = self._hints["return"]
        return Page.__class_getitem__(get_args(hint)[0]) if self.gives_list else hint

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return get_type_hints(self.function)


def _kinds(hint: Any) -> tuple[Any, ...]:
    """The members of a union, or the one type, each as JSON can carry it."""
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    kinds = dict.fromkeys(map(_as_in_json, members))
    if str in kinds:
        kinds.pop(UUID, None)  # Text that is no UUID is for the store to answer.
        if any(isinstance(kind, type) and issubclass(kind, Enum) for kind in kinds):
            del kinds[str]
    return tuple(kinds)


def _as_in_json(hint: Any) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in _LISTS:
        return list.__class_getitem__(_union(_kinds(arguments[0])))
    if origin is abc.Mapping:
        return dict.__class_getitem__(arguments)
    return hint


def _union(kinds: tuple[Any, ...]) -> Any:
    return reduce(operator.or_, kinds)


def _field(name: str, parameter: Parameter) -> tuple[Any, Any]:
    hint = _union(parameter.kinds)
    if datetime in parameter.kinds:  # Read as the store reads it, so that a date will do and a number will not.
        hint = Annotated[hint, BeforeValidator(lambda value: check.moment(value, name))]
    # "false" must not pass for a flag, nor true for a count.
    options: dict[str, Any] = {"strict": True} if set(parameter.kinds) - {NoneType} in ({bool}, {int}, {float}) else {}
    if parameter.default is inspect.Parameter.empty:
        return hint, Field(default_factory=lambda: None, **options)
    return hint, Field(parameter.default, **options)
