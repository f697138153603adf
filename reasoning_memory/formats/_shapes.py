"""The shapes that the readers expect of a record's fields, so that an error can name the field that has another.

They are looked at only once a reader has failed, so they never refuse a record that can be read.
"""

import re
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic.alias_generators import to_snake


@dataclass(frozen=True)
class Shape:
    #: What follows "must be" in an error.
    description: str
    fits: Callable[[Any], bool]
    may_be_null: bool = True
    #: False where the fields inside are the user's own, and may have any name.
    has_known_fields: bool = True


#: Shapes by their fields' names in snake case. They hold at any depth that the listed fields lead to.
Shapes = Mapping[str, Shape]


def misfit(record: Any, shapes: Shapes) -> str | None:
    """A sentence on the outermost field that does not have its shape, or None if all have."""
    waiting: deque[tuple[str, Any]] = deque([("", record)])
    while waiting:
        path, holder = waiting.popleft()
        if isinstance(holder, list):
            waiting += [(f"{path}[{position}]", item) for position, item in enumerate(holder)]
        for name, value in holder.items() if isinstance(holder, dict) else ():
            if (shape := shapes.get(to_snake(str(name)))) is None or (value is None and shape.may_be_null):
                continue
            place = f"{path}.{name}".removeprefix(".")
            if not shape.fits(value):
                return f"`{place}` must be {shape.description}, but is {_found(value, shape)}."
            if shape.has_known_fields:
                waiting.append((place, value))
    return None


def kind_of_value(value: Any) -> str:
    """What a JSON value is, in words that do not give it away."""
    kinds = {type(None): "null", bool: "true or false", int: "a number", float: "a number", str: "text", list: "a list"}
    return kinds.get(type(value), "an object")


def _found(value: Any, shape: Shape) -> str:
    if isinstance(value, list) and shape.fits([]):
        return f"a list that holds {kind_of_value(next(item for item in value if not shape.fits([item])))}"
    return kind_of_value(value)


def _list_of(kind: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _text_like(pattern: str) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, str) and re.fullmatch(pattern, value) is not None


def _is_class_path(value: Any) -> bool:
    """The `id` that LangChain gives an object's constructor."""
    return isinstance(value, list) and len(value) > 1 and "Message" in str(value[-1])


def _required(shape: Shape) -> Shape:
    return replace(shape, may_be_null=False)


def _all(shape: Shape, names: str) -> dict[str, Shape]:
    return dict.fromkeys(names.split(), shape)


_ANY = Shape("anything", lambda value: True)
_TEXT = Shape("text", lambda value: isinstance(value, str))
_NAME = Shape("text or a number", lambda value: isinstance(value, str | int | float))
_NUMBER = Shape("a whole number", lambda value: isinstance(value, int) or _text_like(r"-?\d{1,100}")(value))
_SPAN_ID = Shape(
    "an id in hexadecimal or base64", _text_like(r"(0x)?[0-9a-fA-F]*|([\w+/]{4})*([\w+/]{2}==|[\w+/]{3}=)?")
)
_TEXTS = Shape("a list of texts", _list_of(str))
_OBJECTS = Shape("a list of objects", _list_of(dict))
_OBJECT = Shape("an object", lambda value: isinstance(value, dict))
_USERS_OBJECT = replace(_OBJECT, has_known_fields=False)

MESSAGE: Shapes = {
    **_all(_ANY, "content parts data kwargs messages traj contents request response body choices message"),
    **_all(_required(_TEXT), "role part_kind"),
    **_all(_TEXT, "name tool_name"),
    **_all(_NAME, "call_id tool_call_id tool_use_id"),
    "id": Shape(_NAME.description, lambda value: _NAME.fits(value) or _is_class_path(value)),
    **_all(_OBJECT, "function custom function_call additional_kwargs tool_invocation approval"),
    **_all(_OBJECTS, "tool_calls invalid_tool_calls"),
    "response_metadata": _USERS_OBJECT,
}
SESSION_LINE: Shapes = {
    **MESSAGE,
    **_all(_ANY, "payload item"),
    **_all(_TEXT, "uuid agent_id parent_tool_use_id turn_id"),
}
ATIF: Shapes = {
    **_all(_required(_TEXT), "schema_version function_name"),
    **_all(_required(_OBJECT), "agent reasoning_memory"),
    **_all(_OBJECT, "observation extra"),
    **_all(_OBJECTS, "steps results tool_calls subagent_trajectories"),
    "calls": _required(_OBJECTS),
    "metrics": _USERS_OBJECT,
}
SAVED_RUN: Shapes = {
    **_all(_OBJECTS, "steps tool_calls"),
    "function": _required(_OBJECT),
    "name": _required(_TEXT),
    "metadata": _USERS_OBJECT,
}
EXPORT: Shapes = {
    "version": _required(Shape("a number", lambda value: isinstance(value, int | float))),
    "trace": _required(_USERS_OBJECT),
}
EXPORTED_LESSON: Shapes = {"version": EXPORT["version"], "lesson": _required(_USERS_OBJECT)}
SPANS: Shapes = {
    **_all(_ANY, "resource_spans scope_spans spans events"),
    # As a list they are OTLP's pairs. As an object their names have dots, and match none here.
    "attributes": _ANY,
    **_all(_required(_SPAN_ID), "trace_id span_id"),
    **_all(_SPAN_ID, "parent_span_id parent_id"),
    **_all(_NUMBER, "start_time_unix_nano end_time_unix_nano dropped_attributes_count"),
    **_all(_OBJECT, "scope context value"),
    **_all(_required(_OBJECT), "array_value kvlist_value"),
    "values": _required(_OBJECTS),
    "int_value": _required(_NUMBER),
}
LANGFUSE: Shapes = {
    **_all(_ANY, "observations scores"),
    **_all(_NAME, "id trace_id parent_observation_id observation_id"),
    **_all(_required(_TEXT), "name type"),
    "trace": _required(_OBJECT),
    "data": _OBJECTS,
}
LANGSMITH: Shapes = {
    **_all(_OBJECTS, "runs post patch child_runs"),
    **_all(_TEXT, "run_type dotted_order"),
    **_all(_USERS_OBJECT, "metadata custom_metadata feedback_stats"),
    "extra": _OBJECT,
    "tags": _TEXTS,
}
MLFLOW: Shapes = {
    **_all(_OBJECT, "trace data context"),
    "spans": _ANY,
    **_all(_required(_SPAN_ID), "trace_id span_id"),
    **_all(_SPAN_ID, "parent_span_id parent_id"),
    **_all(_USERS_OBJECT, "info trace_info attributes"),
}
MLFLOW_INFO: Shapes = {
    **_all(_USERS_OBJECT, "trace_metadata request_metadata tags feedback"),
    "assessments": _ANY,
    "span_id": _SPAN_ID,
}
