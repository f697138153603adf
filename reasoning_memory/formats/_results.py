"""Gives a call its result, and tells from the result whether the call failed where the log has no flag for that."""

import re
from typing import Any

from .._index.failures.statements import short_error
from .._model.marker import without_marked
from .._model.records import FAILED_STATUSES, ToolCall, ToolCallStatus
from .._model.turns import json_or_text, readable
from ._fields import split_content

# How a failure's text opens. A page or a figure may open with the same word: "Error handling", "Sampling Error: …".
_ERROR_TEXT = re.compile(
    r"""
    Error\b(?!-\w|\ (?i:analysis|bars?|boundar\w+|codes|correction|count|handling|logs?|messages|rates?|report)\b)
    | Traceback\ \(most\ recent\ call\ last\)
    | ([A-Z]\w{0,40})?(Error|Exception):\ (?![-\d.])
    | (API|Connection|Database|Execution|Fatal|HTTP|Internal|MCP|Network|Runtime|Server|SQL|Syntax|Tool|Validation)
      \ [Ee]rror:\ (?!(?i:none)\b)
    | An\ error\ occurred\ while\ (running\ the\ tool|parsing\ tool\ arguments)  # The OpenAI Agents SDK's words.
    """,
    re.VERBOSE,
)


def result_value(content: Any) -> Any:
    """A list of text parts as one text. A tool's own list, even of rows that have a `text`, stays as it is."""
    is_text_parts = isinstance(content, list) and all(
        isinstance(part, dict) and "text" in part and (len(part) == 1 or str(part.get("type")).endswith("text"))
        for part in content
    )
    return split_content(content)[0] if content and is_text_parts else content


def end_call(call: ToolCall, result: Any, status: ToolCallStatus | None = None) -> None:
    """Gives the call its result. Where the log has no `status` for it, the result tells whether it failed."""
    if isinstance(result, str):
        result = without_marked(result)  # A pitfall's note follows the error in the prompt, and is not the tool's.
    if status is None:
        status = ToolCallStatus.ERROR if _reports_failure(result) else ToolCallStatus.SUCCESS
    call.result, call.status = result, status
    call.error = short_error(readable(result)) or None if status in FAILED_STATUSES else None


def _reports_failure(result: Any) -> bool:
    if isinstance(result, str) and '"isError"' in result:
        result = json_or_text(result)
    if isinstance(result, dict):  # As MCP's tools answer.
        return result.get("isError") is True or result.get("is_error") is True
    return isinstance(result, str) and _ERROR_TEXT.match(result) is not None
