"""A model call's token counts, which each provider and framework names in its own way."""

from typing import Any

from ..._model.turns import without_empty
from .._fields import snake_case

#: The key in a step's usage under which a count that is no number, such as "N/A", is kept as the log had it.
UNREADABLE = "unreadable"

_CACHED = (
    "cached_tokens",  # Ours, and ATIF's.
    "prompt_tokens_details.cached_tokens",  # OpenAI chat.
    "input_tokens_details.cached_tokens",  # OpenAI Responses.
    "cache_read_input_tokens",  # Anthropic and MLflow.
    "cached_input_tokens",  # Codex.
    "prompt_cache_hit_tokens",  # DeepSeek.
    "input_token_details.cache_read",  # LangChain.
    "prompt_token_details.cache_read",  # LangSmith.
    "input_cache_read",  # Langfuse.
    "input_cached_tokens",
    "cache_read_tokens",  # pydantic-ai.
    "details.cached_tokens",
)
_REASONING = (
    "reasoning_tokens",  # Ours.
    "completion_tokens_details.reasoning_tokens",  # OpenAI chat.
    "output_tokens_details.reasoning_tokens",  # OpenAI Responses.
    "output_tokens_details.thinking_tokens",  # Anthropic.
    "reasoning_output_tokens",  # Codex.
    "output_token_details.reasoning",  # LangChain.
    "completion_token_details.reasoning",  # LangSmith.
    "output_reasoning",  # Langfuse.
    "output_reasoning_tokens",
    "details.reasoning_tokens",  # pydantic-ai.
    "details.thinking_tokens",
    "details.thoughts_tokens",
)
_OUR_NAMES = ("prompt_tokens", "completion_tokens", "cached_tokens", "reasoning_tokens")


def token_usage(prompt: Any, completion: Any, *, cached: Any = None, reasoning: Any = None) -> dict[str, Any]:
    """A step's usage. The prompt's count includes the `cached` tokens, and the completion's includes `reasoning`.

    Those two are left out when they are 0, which many servers report for what they do not count.
    """
    given = without_empty(**dict(zip(_OUR_NAMES, (prompt, completion, cached or None, reasoning or None), strict=True)))
    counts = {name: count for name, value in given.items() if (count := _count(value)) is not None}
    unreadable = {name: value for name, value in given.items() if name not in counts}
    return counts | without_empty(**{UNREADABLE: unreadable})


def read_usage(counts: Any) -> dict[str, Any]:
    """As `token_usage` gives it, from the object that holds the counts under any provider's names."""
    if not isinstance(counts, dict):
        return {UNREADABLE: {"usage": counts}} if counts else {}
    if counts.keys() & {"promptTokenCount", "prompt_token_count", "candidatesTokenCount", "candidates_token_count"}:
        return _read_gemini(snake_case(counts))
    prompt = _first(counts, "prompt_tokens", "request_tokens")
    if prompt is None:  # Anthropic counts cached tokens apart from `input_tokens`.
        prompt = total(counts, "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    completion = _first(counts, "completion_tokens", "output_tokens", "response_tokens")
    return token_usage(prompt, completion, cached=cached_in(counts), reasoning=reasoning_in(counts))


def read_whole_usage(counts: Any) -> dict[str, Any]:
    """Like `read_usage`, and keeps the object's other fields too, such as a cost."""
    others = counts.items() if isinstance(counts, dict) else ()
    return read_usage(counts) | {name: value for name, value in others if name not in _OUR_NAMES}


def cached_in(counts: dict[str, Any]) -> Any:
    """How many of the prompt's tokens were read from a cache, or None."""
    return _first(counts, *_CACHED)


def reasoning_in(counts: dict[str, Any]) -> Any:
    """How many of the completion's tokens were reasoning, or None."""
    return _first(counts, *_REASONING)


def total(counts: dict[str, Any], *names: str) -> Any:
    """The sum of the named counts, or None if none is there. If one is no number, it is given in place of a sum."""
    found = [counts[name] for name in names if counts.get(name) not in (None, "")]
    if unreadable := [value for value in found if _count(value) is None]:
        return unreadable[0]
    return sum(_count(value) or 0 for value in found) if found else None


def added_up(*usages: dict[str, Any]) -> dict[str, Any]:
    """The usage of several model calls together."""
    prompt, completion, cached, reasoning = (
        sum(counts) if (counts := [usage[name] for usage in usages if name in usage]) else None for name in _OUR_NAMES
    )
    unreadable = {name: value for usage in usages for name, value in usage.get(UNREADABLE, {}).items()}
    return token_usage(prompt, completion, cached=cached, reasoning=reasoning) | without_empty(
        **{UNREADABLE: unreadable}
    )


def _read_gemini(counts: dict[str, Any]) -> dict[str, Any]:
    """Gemini counts thoughts apart from the reply."""
    return token_usage(
        total(counts, "prompt_token_count", "tool_use_prompt_token_count"),
        total(counts, "candidates_token_count", "thoughts_token_count"),
        cached=counts.get("cached_content_token_count"),
        reasoning=counts.get("thoughts_token_count"),
    )


def _first(counts: dict[str, Any], *paths: str) -> Any:
    for path in paths:
        group, _, name = path.rpartition(".")
        holder = counts.get(group) if group else counts
        if isinstance(holder, dict) and holder.get(name) is not None:
            return holder[name]
    return None


def _count(value: Any) -> int | None:
    try:
        return count if (count := int(value)) >= 0 else None
    except (TypeError, ValueError, OverflowError):
        return None
