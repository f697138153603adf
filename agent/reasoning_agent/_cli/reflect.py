"""The command `reflect`."""

import time
from contextlib import aclosing
from dataclasses import asdict, dataclass, field
from typing import Annotated
from uuid import UUID

import typer

from reasoning_memory import Capability, InvalidInputError, ReasoningMemoryError, ReasoningTrace, Store
from reasoning_memory._cli import common as cli
from reasoning_memory._cli.filters import FilterFlags, with_filter_flags
from reasoning_memory._cli.output import print_json, print_runs, short_id
from reasoning_memory._model.records import LESSON_MODEL_KEY
from reasoning_memory._runtime.terminal import inert
from reasoning_memory._store import local

from .._llm.providers import Endpoint
from .._llm.session import Model, ModelSession
from .._llm.turn import Turn
from .._memory import reflection
from .options import ApiOption, BaseUrlOption, ModelOption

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
class _Report:
    """What has been done so far, by trace id."""

    model: str
    lessons: dict[str, str] = field(default_factory=dict)
    #: Why the model's reply was no lesson.
    failures: dict[str, str] = field(default_factory=dict)
    spent: _Spent = field(default_factory=_Spent)


@with_filter_flags
async def reflect(
    flags: FilterFlags,
    limit: Annotated[int, typer.Option(min=0, help="At most this many runs, newest first; one request each.")] = 20,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the runs. No model is asked.")] = False,
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    api: ApiOption = None,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Have the model write a lesson for each failed run that has none."""
    async with cli.open_existing(store, embedder) as opened:
        waiting = await _without_lessons(opened, flags, limit + 1)  # One more tells whether there are more.
        chosen = waiting[:limit]
        if not waiting:
            cli.note("No failed run that matches is without a lesson.")
        if dry_run:
            _print_plan(chosen, as_json)
        else:
            await _teach(opened, chosen, Model(Endpoint.resolve(model, None, base_url), api, {}), as_json)
    if len(waiting) > limit:
        cli.note(f"More failed runs have no lesson than these {limit:,}; --limit takes more.")


async def _without_lessons(store: Store, flags: FilterFlags, limit: int) -> list[ReasoningTrace]:
    """Newest first, without their steps."""
    local.require(store, Capability.LIST, "reflect")
    filters = await flags.filters(store)
    if filters["status"] not in (None, "failed"):
        raise InvalidInputError(f"reflect is for failed runs, not those whose status is {filters['status']!r}.")
    filters["status"] = "failed"
    found: list[ReasoningTrace] = []
    async with aclosing(store.iter_traces(order_dir="desc", with_steps=False, **filters)) as traces:
        async for trace in traces:
            if reflection.wants_lesson(trace):
                found.append(trace)
            if len(found) == limit:
                break
    return found


def _print_plan(traces: list[ReasoningTrace], as_json: bool) -> None:
    if as_json:
        print_json({"ids": [trace.id for trace in traces]})
    elif traces:
        print_runs(traces)
        print(f"Would ask the model about these runs. Requests: {len(traces):,}. Nothing was spent or changed.")


async def _teach(store: Store, traces: list[ReasoningTrace], model: Model, as_json: bool) -> None:
    from openai import AsyncOpenAI

    report = _Report(model.endpoint.model)
    options = model.endpoint.client_options() if traces else {}
    try:
        for trace in traces:
            async with AsyncOpenAI(**options) as client:
                lesson = await _teach_one(
                    store, trace.id, ModelSession(model, client, _REASONING_BUDGET, False), report
                )
            if lesson and not as_json:
                print(f"{short_id(trace)}: {inert(lesson)}", flush=True)
    finally:  # What was spent before an error or Ctrl-C is spent all the same.
        if as_json:
            print_json(asdict(report))
        elif traces:
            print(inert(f"Lessons written by {report.model}: {len(report.lessons):,}. {report.spent}"))
    if report.failures:
        raise ReasoningMemoryError(f"The model gave no lesson for {len(report.failures):,} of {len(traces):,} runs.")


async def _teach_one(store: Store, trace_id: UUID, session: ModelSession, report: _Report) -> str | None:
    """Gives the lesson, if it was stored."""
    trace = await store.get_trace_with_steps(trace_id)
    if trace is None or not reflection.wants_lesson(trace):  # It changed while earlier runs had their turn.
        return None
    question = await reflection.question_about(store, trace)
    started = time.perf_counter()
    try:
        turn = await reflection.answer_to(session, question)
    finally:
        report.spent.add(session.turn(), time.perf_counter() - started)
    try:
        lesson = reflection.lesson_in(turn)
    except reflection.NoLesson as reason:
        report.failures[str(trace_id)] = str(reason)
        cli.note(f"{short_id(trace)} has no lesson, since {reason}.")
        return None
    if not await store.explain_failure(trace.id, lesson, metadata={LESSON_MODEL_KEY: report.model}):
        cli.note(f"{short_id(trace)} was given a lesson, regraded or deleted meanwhile, and is left as it is.")
        return None
    report.lessons[str(trace_id)] = lesson
    return lesson
