"""Asks the model for lessons, and keeps account of what that gave and cost."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

from reasoning_memory import ReasoningMemoryError, ReasoningTrace
from reasoning_memory._cli import common as cli
from reasoning_memory._cli.output import print_json, short_id
from reasoning_memory._runtime.terminal import inert

from .._llm.session import Model, ModelSession
from .._llm.turn import Message, Turn
from .._memory import reflection

_REASONING_BUDGET = 4096


@dataclass
class _Spent:
    """The tokens are those that the server reported."""

    requests: int = 0
    requests_without_usage: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0

    def add(self, turn: Turn, seconds: float) -> None:
        usage = turn.usage or {}
        self.requests += 1
        self.requests_without_usage += 0 if usage else 1
        self.prompt_tokens += usage.get("prompt_tokens", 0)
        self.completion_tokens += usage.get("completion_tokens", 0)
        self.seconds = round(self.seconds + seconds, 3)

    def __str__(self) -> str:
        uncounted = f" ({self.requests_without_usage:,} with no count of tokens)" if self.requests_without_usage else ""
        return (
            f"Requests: {self.requests:,}{uncounted}. "
            f"Tokens: {self.prompt_tokens:,} in, {self.completion_tokens:,} out. Time: {self.seconds:,.1f} s."
        )


@dataclass
class Report:
    """What has been done so far, by trace id."""

    model: str
    lessons: dict[str, str] = field(default_factory=dict)
    #: Why the model's reply was no lesson.
    failures: dict[str, str] = field(default_factory=dict)
    spent: _Spent = field(default_factory=_Spent)


@dataclass
class TeachingReport(Report):
    """A group stands under the id of its first run."""

    #: The id of each lesson that was taught.
    lesson_ids: dict[str, str] = field(default_factory=dict)


@contextmanager
def reporting(report: Report, planned: int, noun: str, as_json: bool) -> Iterator[None]:
    """Prints the report after the block, and then raises if any of the `planned` runs or groups got no lesson."""
    try:
        yield
    finally:  # What was spent before an error or Ctrl-C is spent all the same.
        if as_json:
            print_json(asdict(report))
        elif planned:
            print(inert(f"Lessons written by {report.model}: {len(report.lessons):,}. {report.spent}"))
    if report.failures:
        raise ReasoningMemoryError(f"The model gave no lesson for {len(report.failures):,} of {planned:,} {noun}.")


async def ask_for_lesson(model: Model, question: list[Message], about: ReasoningTrace, report: Report) -> str | None:
    """None if the reply is no lesson, which is then reported."""
    from openai import AsyncOpenAI

    async with AsyncOpenAI(**model.endpoint.client_options()) as client:
        session = ModelSession(model, client, _REASONING_BUDGET, False)
        started = time.perf_counter()
        try:
            turn = await reflection.answer_to(session, question)
        finally:
            report.spent.add(session.turn(), time.perf_counter() - started)
    try:
        return reflection.lesson_in(turn)
    except reflection.NoLesson as reason:
        report.failures[str(about.id)] = str(reason)
        cli.note(f"{short_id(about)} has no lesson, since {reason}.")
        return None
