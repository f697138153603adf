"""Finds messages and token counts that a run's spans hold under names that no dialect reads."""

import re
from collections.abc import Iterator
from typing import Any

from .dialects import kind_of
from .operation import Operation
from .payloads import decoded, messages_in
from .runs import FoundRun

_TOKEN_COUNT = re.compile(
    r"(?<!max[._])(input|output|prompt|completion|total)[._]?token|token[._]?count", re.IGNORECASE
)
_NAMES_OF_A_KIND = {"gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind", "ai.operationId"}


def unread_attributes(run: FoundRun) -> list[str]:
    """Their names. Only spans that gave no messages, or no counts, are looked at."""
    has_counts = any(model.usage for model in run.of_kind("model"))
    return sorted({name for member in run.members for name in _unread_in(member, has_counts)})


def _unread_in(operation: Operation, run_has_counts: bool) -> Iterator[str]:
    span, facts, is_model = operation.span, operation.facts, operation.kind == "model"
    is_known = kind_of(span.attributes) or span.attributes.keys() & _NAMES_OF_A_KIND
    is_unknown = not (is_known or operation.children)
    has_prompt = operation.twins or facts.prompt or facts.input
    lacks_messages = not (has_prompt and (operation.has_reply or operation.error)) if is_model else is_unknown
    lacks_counts = not operation.usage if is_model else is_unknown or not run_has_counts
    if not (lacks_messages or lacks_counts):
        return
    read = (facts.input, facts.output, facts.prompt, facts.reply, facts.instructions) if is_model else ()
    for attributes in (span.attributes, *(event.attributes for event in span.events)):
        for name, value in attributes.items():
            is_count = lacks_counts and _is_positive(value) and _TOKEN_COUNT.search(name)
            if is_count or (lacks_messages and value not in read and messages_in(decoded(value))):
                yield name


def _is_positive(value: Any) -> bool:
    """Some exporters send counts as text."""
    return value.lstrip("0").isdecimal() if isinstance(value, str) else isinstance(value, int) and value > 0
