"""What a provider's response says beside its reply: the tokens that it used, and why it stopped."""

from typing import Any

from .._fields import snake_case
from .usage import read_usage


def usage_in(response: Any) -> dict[str, Any]:
    """As `token_usage` gives it. It is empty if the value is no response, or has no counts."""
    match response:
        case {"candidates": _} if isinstance(counts := snake_case(response).get("usage_metadata"), dict):
            return read_usage(counts)
        case {"llm_output": {"token_usage": dict(counts)}} | {"usage": dict(counts)}:
            return read_usage(counts)
    return {}


def finish_reason_in(response: Any) -> Any:
    """In the provider's own words, or None."""
    match response:
        case (
            {"choices": [{"finish_reason": reason}, *_]}
            | {"candidates": [{"finish_reason": reason} | {"finishReason": reason}, *_]}
            | {"generations": [[{"generation_info": {"finish_reason": reason}}, *_], *_]}
            | {"incomplete_details": {"reason": reason}}
            | {"stop_reason": reason}
        ):
            return reason
    return None
