"""The OpenAPI document, made from the operations' signatures and docstrings."""

from functools import cache
from importlib.metadata import version
from typing import Any

import docstring_parser
from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from ..._model.values import to_json
from ..._store.remote.description import API_PATH, KEY_HEADER, Operation
from ..._store.remote.errors import ErrorResponse
from ..._store.remote.operations import INTERNAL
from ..._store.store import Store
from .responses import JSON, MEANINGS
from .routes import ROUTES

_ABOUT = (
    "Each operation is a method of the Python `Store`: POST its keywords as a JSON object, and get its result. "
    "An unknown field is an error. A list comes as a page. `x-role` is the least role that a token needs. "
    "Do not build on an operation that is marked `x-internal`."
)
_TAGS = {
    "read": "Finding and recalling.",
    "write": "Recording, grading and teaching.",
    "admin": "Deleting.",
    "internal": "Only for the Python client. They are not promised, and a later release may change or remove them.",
}
_KEY = {
    "name": KEY_HEADER,
    "in": "header",
    "description": "Any text that is new for each write. The same key with the same body is stored only once.",
    "schema": {"type": "string"},
}


@cache
def document() -> bytes:
    """The document as JSON. It is the same for every store."""
    types: list[tuple[str, JsonSchemaMode, TypeAdapter[Any]]] = [("", "serialization", TypeAdapter(ErrorResponse))]
    for name, operation in ROUTES.items():
        types.append((name, "validation", TypeAdapter(operation.request)))
        types.append((name, "serialization", TypeAdapter(operation.response_type)))
    references, definitions = TypeAdapter.json_schemas(types, ref_template="#/components/schemas/{model}")
    schemas, paths = definitions["$defs"], {}
    for name, operation in ROUTES.items():
        _describe_fields(schemas[operation.request.__name__], operation)
        described = _described(operation, references[name, "validation"], references[name, "serialization"])
        paths[f"{API_PATH}/{name}"] = {"post": described}
    error = _content(references["", "serialization"])
    whole = {
        "openapi": "3.1.0",
        "info": {"title": "reasoning-memory", "version": version("reasoning-memory"), "description": _ABOUT},
        "tags": [{"name": name, "description": text} for name, text in _TAGS.items()],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": {str(status): {"description": text, **error} for status, text in MEANINGS.items()},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
    return to_json(whole).encode()


def _described(operation: Operation, request: dict[str, Any], response: dict[str, Any]) -> dict[str, Any]:
    docstring = _docstring(operation.function)
    raises = [f"- `{error.type_name}`: {_one_line(error.description)}" for error in docstring.raises]
    errors = {str(status): {"$ref": f"#/components/responses/{status}"} for status in MEANINGS}
    return {
        "operationId": operation.name,
        "summary": docstring.short_description,
        "description": "\n\n".join(filter(None, [docstring.long_description, "\n".join(raises)])),
        "tags": ["internal" if operation in INTERNAL else operation.role],
        "x-role": operation.role,
        "x-internal": operation in INTERNAL,
        "parameters": [] if operation.role == "read" else [_KEY],
        "requestBody": {"required": True, **_content(request)},
        "responses": {"200": {"description": "The result.", **_content(response)}, **errors},
    }


def _describe_fields(schema: dict[str, Any], operation: Operation) -> None:
    """A filter that the method's own docstring does not explain is explained by `list_traces`."""
    texts = {one.arg_name: one.description for one in _docstring(operation.function).params}
    for one in _docstring(Store.list_traces).params:
        parameter = operation.parameters.get(one.arg_name)
        if parameter and one.arg_name not in operation.signature.parameters and operation.role == "read":
            texts.setdefault(one.arg_name, one.description)
    for name, field in schema["properties"].items():
        if name in texts:
            field["description"] = _one_line(texts[name])


def _docstring(function: Any) -> docstring_parser.Docstring:
    return docstring_parser.parse(function.__doc__ or "", docstring_parser.DocstringStyle.GOOGLE)


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def _content(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {JSON: {"schema": schema}}}
