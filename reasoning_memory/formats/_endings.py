"""The words by which frameworks say how a run ended, whether they come in a span or in an exception."""

import re
from dataclasses import dataclass
from typing import Any

# The same kinds as the runs of our own agent have.
_KINDS = {
    "step_limit": re.compile(r"Max turns|MaxTurnsExceeded|GraphRecursionError|UsageLimitExceeded|CallLimitExceeded"),
    "guardrail": re.compile(r"Guardrail tripwire|GuardrailTripwireTriggered"),
    "interrupted": re.compile(r"CancelledError|KeyboardInterrupt"),
}
# An error names its kind at its start. What follows may quote anything.
_NAMED_WITHIN = 80
# LangChain and LangGraph end such a run without an error, and give one of these in place of an answer.
_GAVE_UP = re.compile(
    r"Agent stopped due to |Sorry, need more steps to process this request|Model call limits exceeded"
    r"|(Tool|'.{1,200}' tool) call limit reached: (thread|run) limit exceeded"
)
_MODEL_FAILED = "Model call failed after "
_CUT_OFF = {"length", "max_tokens", "max_output_tokens", "content_filter", "content-filter"}


@dataclass
class Ending:
    #: None if the run is unfinished or paused, or gave no answer.
    success: bool | None = None
    outcome: str | None = None
    error_kind: str | None = None


def kind_named_in(error: str) -> str | None:
    """Our kind for an error whose text starts with its class."""
    return next((kind for kind, pattern in _KINDS.items() if pattern.search(error[:_NAMED_WITHIN])), None)


def ending_with(answer: str) -> Ending:
    """A success, unless the answer is the framework's own notice that it gave up."""
    if _GAVE_UP.match(answer):
        return Ending(False, answer, "step_limit")
    if answer.startswith(_MODEL_FAILED):
        return Ending(False, answer, "provider_error")
    return Ending(True, answer)


def ending_if_cut_off(finish_reason: Any) -> Ending | None:
    """The ending of a run whose last reply has this reason, if that means that the reply is not whole."""
    reason = str(finish_reason).lower()
    return Ending(False, f"The model's reply was cut off: {reason}.", "cut_off") if reason in _CUT_OFF else None
