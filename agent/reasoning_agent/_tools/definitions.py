"""Tools: described by hand, or made from a function's type hints and docstring."""

import inspect
import re
import typing
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model

from reasoning_memory import InvalidInputError
from reasoning_memory._model.checks import problems

F = TypeVar("F", bound=Callable[..., Any])

_BY_KEYWORD = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


@dataclass
class Tool:
    """A tool that is described by hand. `@tool` makes one from a function's type hints instead.

    Args:
        name: What the model calls it: 1 to 128 characters, with no spaces.
        description: Tells the model what it is for.
        parameters: A JSON Schema `properties` object, or a whole object schema.
        func: Called with the model's arguments as keywords, of which only the names are checked. It may be async.
    """

    name: str
    description: str
    parameters: dict[str, Any]
    func: Callable[..., Any]

    def to_openai_spec(self) -> dict[str, Any]:
        """The tool as chat completions take it.

        With bare properties, a parameter is required unless `func` or its schema has a default for it.
        """
        schema = self.parameters
        if schema.get("type") != "object":
            signature = _parameters(self.func)
            optional = {name for name, parameter in signature.items() if parameter.default is not parameter.empty}
            optional |= {
                name for name, property in schema.items() if isinstance(property, dict) and "default" in property
            }
            schema = {
                "type": "object",
                "properties": schema,
                "required": [name for name in schema if name not in optional],
            }
        function = {"name": self.name, "description": self.description, "parameters": schema}
        return {"type": "function", "function": function}


@dataclass
class _TypedTool(Tool):
    arguments: type[BaseModel] = field(repr=False)


def checked_arguments(tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """The keywords for `tool.func`."""
    try:
        if isinstance(tool, _TypedTool):
            model = tool.arguments.model_validate(arguments)
            fields = tool.arguments.model_fields
            return {str(fields[name].alias): value for name, value in model}
        with suppress(ValueError):  # It has no signature to check against.
            inspect.signature(tool.func).bind(**arguments)
        return arguments
    except (ValidationError, TypeError) as error:
        reason = problems(error) if isinstance(error, ValidationError) else error
        raise InvalidInputError(f"Invalid arguments for {tool.name}: {reason}") from None


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    function: str | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    param_descriptions: Mapping[str, str] | None = None,
) -> Callable[[F], F]: ...
def tool(
    function: Callable[..., Any] | str | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    param_descriptions: Mapping[str, str] | None = None,
) -> Any:
    """Makes a function or method usable as a tool, and gives the same function back.

    Write `@tool`, `@tool("name")` or `@tool(name=...)`. The type hints give the schema and check the model's arguments.

    Args:
        function: The function, plain or async, or else the tool's name.
        name: What the model calls it. By default the function's name.
        description: What it is for. By default the start of the docstring.
        param_descriptions: For each parameter, a text in place of the docstring's.

    Raises:
        InvalidInputError: A parameter has no type hint, has one with no JSON schema, or cannot be passed by name.
    """

    def decorate(target: Any) -> Any:
        if not inspect.isfunction(target):
            raise InvalidInputError(f"@tool decorates a function where it is defined, not a {type(target).__name__}.")
        given_name = name or (function if isinstance(function, str) else None)
        typed = _describe(target, given_name or target.__name__, description, param_descriptions or {})
        vars(target)["_typed_tool"] = typed
        vars(target)["tool_spec"] = {
            "name": typed.name,
            "description": typed.description,
            "properties": typed.parameters["properties"],
            "required": typed.parameters["required"],
        }
        return target

    return decorate(function) if callable(function) else decorate


def as_tools(tools: Iterable[Tool | Callable[..., Any]]) -> list[Tool]:
    found: dict[str, Tool] = {}
    for item in tools:
        if not isinstance(item, Tool):
            if (typed := getattr(item, "_typed_tool", None)) is None:
                raise InvalidInputError(f"{getattr(item, '__name__', item)!r} is not a Tool or a @tool function.")
            item = _TypedTool(typed.name, typed.description, typed.parameters, item, typed.arguments)
        if not re.fullmatch(r"\S{1,128}", item.name):
            raise InvalidInputError(f"A tool's name has 1 to 128 characters and no spaces, unlike {item.name!r}.")
        if item.name in found:
            raise InvalidInputError(f"Two tools are named {item.name!r}.")
        found[item.name] = item
    return list(found.values())


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # Some built-in functions have no signature.
        return {}


def _describe(function: Callable[..., Any], name: str, description: str | None, texts: Mapping[str, str]) -> _TypedTool:
    doc = docstring_parser.parse(inspect.getdoc(function) or "")
    texts = {parameter.arg_name: parameter.description or "" for parameter in doc.params} | dict(texts)
    fields: dict[str, Any] = {}
    try:
        hints = typing.get_type_hints(function, include_extras=True)
        for position, (key, parameter) in enumerate(_parameters(function).items()):
            if position == 0 and key == "self":
                continue
            if key not in hints or parameter.kind not in _BY_KEYWORD:
                raise InvalidInputError(
                    f"The parameter {key!r} of {name} needs a type hint, and to be passable by name."
                )
            # Aliased, because a parameter may have a name that pydantic keeps for itself.
            info = Field(alias=key, description=texts[key]) if texts.get(key) else Field(alias=key)
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[f"field{position}"] = (
                typing.Annotated[hints[key] | None if default is None else hints[key], info],
                default,
            )
        model = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
        schema = model.model_json_schema()
    except (NameError, PydanticUserError) as error:
        raise InvalidInputError(f"The type hints of {name} cannot be made into a JSON schema: {error}") from error
    properties = {key: _untitled(value) for key, value in schema["properties"].items()}
    parameters = {"type": "object", "properties": properties, "required": schema.get("required", [])}
    if "$defs" in schema:
        parameters["$defs"] = schema["$defs"]
    summary = "\n\n".join(filter(None, [doc.short_description, doc.long_description]))
    return _TypedTool(name, description or summary or f"Tool for {name}", parameters, function, model)


def _untitled(schema: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in schema.items() if key != "title"}
