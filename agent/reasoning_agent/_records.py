"""What a run gives back, and its JSON form."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from uuid import UUID

from pydantic import TypeAdapter, ValidationError

from reasoning_memory import InvalidInputError
from reasoning_memory._model.checks import problems
from reasoning_memory._model.records import now
from reasoning_memory._model.values import valid_text
from reasoning_memory._runtime.files import replacing

from ._console import Printer


def _timestamp() -> str:
    return now().isoformat()


@dataclass
class ReasoningTrace:
    """One model turn as it streamed. Not the stored `reasoning_memory.ReasoningTrace`."""

    prompt: str
    model: str
    reasoning_chunks: list[str] = field(default_factory=list)
    content_chunks: list[str] = field(default_factory=list)
    final_content: str = ""
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    raw_tool_acc: dict[int, dict[str, str]] = field(default_factory=dict)
    #: The non-standard fields that were really sent.
    extra_body: dict[str, Any] | None = None
    timestamp: str = field(default_factory=_timestamp)


@dataclass
class AgentStep:
    """One model turn with its calls and their results, as OpenAI messages."""

    step: int
    user_message: str | None = None
    reasoning: str = ""
    content: str = ""
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    tool_results: list[dict[str, Any]] = field(default_factory=list)
    trace: ReasoningTrace | None = None
    timestamp: str = field(default_factory=_timestamp)
    usage: dict[str, int] | None = None
    #: For each call: `status`, the whole `result`, `error` and `duration_ms`.
    tool_outcomes: list[dict[str, Any]] = field(default_factory=list)
    #: Signatures or encrypted reasoning, kept for the session's later runs. Its form is not promised.
    signed_reasoning: dict[str, Any] | None = None


@dataclass
class AgentRun:
    """A whole run. If `success` is False, `error_kind` says how it failed, and `final_answer` may be empty."""

    task: str
    model: str
    steps: list[AgentStep] = field(default_factory=list)
    final_answer: str = ""
    total_tool_calls: int = 0
    config: dict[str, Any] = field(default_factory=dict)
    created_at: str = field(default_factory=_timestamp)
    trace_id: UUID | None = None
    session_id: str | None = None
    user_identifier: str | None = None
    success: bool | None = None
    error_kind: str | None = None
    error: str | None = None
    system_prompt: str | None = None
    #: The ids of the earlier runs that the model was shown.
    recalled: list[str] = field(default_factory=list)
    #: True if the store failed, so that only the saved file has the whole run.
    recovered: bool = False
    #: The agent's `metadata` and the run's own. With recall on, also "recall", and "holdout" if there was a draw.
    metadata: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> str:
        """The whole run as indented JSON, which `from_json` reads."""
        return pretty_json(asdict(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the JSON, unredacted, and prints where. Raises `OSError` if it cannot."""
        write_json(asdict(self), path)
        Printer().line(f"Saved to {os.fspath(path)}", "green")

    @classmethod
    def from_json(cls, text: str | bytes) -> "AgentRun":
        """Reads what `to_json` gave. Raises `InvalidInputError` for any other text."""
        try:
            return TypeAdapter(cls).validate_python(json.loads(text))
        except ValidationError as error:
            raise InvalidInputError(f"This is not a saved agent run: {problems(error)}") from None
        except (ValueError, RecursionError) as error:
            raise InvalidInputError(f"This is not a saved agent run: it is not JSON ({error}).") from None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "AgentRun":
        """Reads the file that `save` wrote. Raises `InvalidInputError` for any other."""
        return cls.from_json(Path(path).read_bytes())


def pretty_json(data: Any) -> str:
    return valid_text(json.dumps(data, indent=2, ensure_ascii=False, default=str))


def write_json(data: Any, path: str | os.PathLike[str], *, private: bool = False) -> None:
    """Writes the file whole or not at all. Only its owner can read a private one."""
    with replacing(path, private) as file:
        file.write(pretty_json(data) + "\n")
