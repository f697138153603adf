"""LangSmith's runs: as its API gives them, flat or nested, or as its SDK posts and then patches them."""

import re
from typing import Any

from .._model.records import ReasoningTrace
from .._model.values import as_text
from . import _shapes
from ._fields import malformed, objects_in
from ._messages.usage import cached_in, reasoning_in
from ._spans import Span
from ._spans.payloads import structure_in
from ._spans.records import nanoseconds, openinference, read_with
from ._spans.scores import grade_from
from ._spans.span import first

__all__ = ["read"]

_FORMAT = "LangSmith run"
_KINDS = {"llm": "LLM", "chat_model": "LLM", "tool": "TOOL", "retriever": "RETRIEVER", "chain": "CHAIN"}
_LISTS = ("runs", "post", "patch")
# LangSmith keeps true and false as 1 and 0, so only its name shows that a score is not a point on a scale.
_YES_OR_NO_NAMES = re.compile(
    r"correct|success|pass|match|thumb|helpful|accura|solved|valid|user.?(score|feedback)|hallucinat", re.IGNORECASE
)


def read(record: Any) -> list[ReasoningTrace]:
    """The runs in a LangSmith run with its `child_runs`, or in a list that holds all of a trace's runs.

    Feedback becomes metrics, and that which is yes or no decides `success`.

    Raises:
        InvalidInputError: A run is malformed.
    """
    return read_with(spans_of, _FORMAT, record)


def recognises(record: Any) -> bool:
    if not isinstance(record, dict):
        return False
    if listed := _listed(record):
        return recognises(listed[0])
    is_run = "run_type" in record or "dotted_order" in record or record.get("operation") == "patch"
    return is_run and bool(record.keys() & {"id", "run_id"})


def spans_of(record: Any) -> list[Span]:
    with malformed(_FORMAT, record, _shapes.LANGSMITH):
        spans = []
        waiting: list[tuple[dict[str, Any], Span | None]] = [(run, None) for run in _listed(record) or [record]]
        for run, parent in waiting:
            span = _span(run, parent)
            spans.append(span)
            waiting += [(child, span) for child in objects_in(run.get("child_runs"), "child_runs")]
        return spans


def _listed(record: dict[str, Any]) -> list[Any]:
    return [run for key in _LISTS if isinstance(record.get(key), list) for run in record[key]]


def _span(run: dict[str, Any], parent: Span | None) -> Span:
    id = str(run.get("id") or run["run_id"])
    # Each part of `dotted_order` is the start and the id of one ancestor, and the last is the run's own.
    lineage = [part.partition("Z")[2] for part in (run.get("dotted_order") or "").split(".") if part]
    parent_id = run.get("parent_run_id") or (parent.id if parent else next(iter(lineage[-2:-1]), None))
    trace_id = run.get("trace_id") or (parent.trace_id if parent else next(iter(lineage), id))
    if trace_id == id and parent_id:
        raise KeyError("trace_id")
    extra = run.get("extra") or {}
    metadata = extra.get("metadata") or run.get("metadata") or run.get("custom_metadata") or {}
    outputs = run.get("outputs")
    tokens = _tokens(run, metadata) if run.get("run_type", "llm") == "llm" else {}
    kind = _KINDS.get(run["run_type"], "UNKNOWN") if "run_type" in run else None
    attributes = openinference(
        "AGENT" if kind == "CHAIN" and trace_id == id else kind,  # A root is a run even if it was exported alone.
        _inputs(run),
        _only(outputs, "output", "outputs") if outputs else None,
        # An inner run's metadata is mostly the options of its call.
        metadata={k: v for k, v in metadata.items() if not parent_id or k.startswith(("lc_", "langgraph_"))} or None,
        tags=[tag for tag in run.get("tags") or [] if not re.match(r"(seq|graph):step:", tag)] or None,
        model=metadata.get("ls_model_name") if run.get("run_type") == "llm" else None,
        call_id=extra.get("tool_call_id"),
        **tokens,
    )
    scores = {name: _score(name, stats) for name, stats in (run.get("feedback_stats") or {}).items()}
    return Span(
        str(trace_id),
        id,
        str(parent_id) if parent_id else None,
        str(run.get("name") or ""),
        nanoseconds(run.get("start_time") if "run_type" not in run else run["start_time"]) or 0,
        nanoseconds(run.get("end_time")),
        attributes,
        as_text(run.get("error") or "") or ("" if run.get("status") == "error" else None),
        scores=scores,
        grade=None if parent_id else grade_from(scores),
    )


def _inputs(run: dict[str, Any]) -> Any:
    inputs = run.get("inputs")
    if run.get("run_type") == "tool" and isinstance(given := _only(inputs, "input"), str):
        return structure_in(given)  # LangChain gives the arguments' repr.
    return inputs or None


def _only(value: Any, *keys: str) -> Any:
    """Inputs and outputs must be objects, so LangSmith puts any other value under one key."""
    is_wrapper = isinstance(value, dict) and len(value) == 1 and value.keys() <= set(keys)
    return first(value, *keys) if is_wrapper else value


def _tokens(run: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
    """Each is None where only the reply's message has it."""
    outputs = run.get("outputs")
    usage = first(metadata | (outputs if isinstance(outputs, dict) else {}), "usage_metadata")
    usage = usage if isinstance(usage, dict) else {}
    has_own = run.get("prompt_tokens") or run.get("completion_tokens")
    return {
        "prompt_tokens": run.get("prompt_tokens") if has_own else usage.get("input_tokens"),
        "completion_tokens": run.get("completion_tokens") if has_own else usage.get("output_tokens"),
        "cached_tokens": cached_in(run) or cached_in(usage),
        "reasoning_tokens": reasoning_in(run) or reasoning_in(usage),
    }


def _score(name: str, stats: Any) -> Any:
    if not isinstance(stats, dict):
        stats = {"avg": stats}
    if (average := stats.get("avg")) is not None:
        is_yes_or_no = average in (0, 1) and not stats.get("stdev") and _YES_OR_NO_NAMES.search(name)
        return bool(average) if is_yes_or_no else average
    labels = list(stats["values"]) if isinstance(stats.get("values"), dict | list) else []
    return labels[0] if len(labels) == 1 else None
