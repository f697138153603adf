"""Makes a trace of each run that the spans hold."""

import logging
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any, NamedTuple
from uuid import UUID

from ..._model.labels import JUDGED_KEY, SCOPE_KEY
from ..._model.records import ReasoningTrace
from ..._model.turns import without_empty
from ..._model.values import as_text, clip, fields_within_limit, within_limit
from .._fields import content_id
from .._messages import Message
from .._transcript import Transcript
from .ending import ending_of
from .operation import Operation
from .payloads import last_user_text
from .runs import FoundRun, ancestors_of, find_runs
from .span import Span, time_of
from .steps import Steps
from .unread import unread_attributes

logger = logging.getLogger("reasoning_memory")

NO_CONTENT = (
    "Some model calls' spans hold no messages, so their steps are empty. Have the instrumentor put content on its "
    "spans rather than in log events: for OpenTelemetry's own, set OTEL_SEMCONV_STABILITY_OPT_IN="
    "gen_ai_latest_experimental and OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only."
)
CUT_CONTENT = (
    "Some spans' content was cut short, and is stored as far as it goes. Raise or unset "
    "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT and OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT."
)
DROPPED_ATTRIBUTES = (
    "Some spans lost attributes at the SDK's limit, which is 128 by default, so messages may be missing. "
    "Set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=100000."
)
NO_TASK = "Some runs' spans do not say what was asked, so each has its span's name or input for a task."
UNREAD_ATTRIBUTES = "Some spans hold messages or token counts under names that are not known. These were left out: "
UNREAD_CALLS = (
    "Some replies hold parts that look like tool calls but have a form that is not known. They were left out."
)


class SpanRun(NamedTuple):
    """One run, as a trace."""

    trace: ReasoningTrace
    #: The ids that pieces of the run had, if they were read while it was under way.
    piece_ids: list[UUID]
    #: What the spans lacked, and the setting to change.
    warnings: list[str]


def trace_id_for(otel_trace_id: str, span_id: str) -> UUID:
    """The id of the run that is known by this span."""
    return content_id([otel_trace_id, span_id])


def runs_from(spans: Iterable[Span]) -> list[SpanRun]:
    """The runs among the spans, which may come in any order, more than once, and from several traces."""
    runs = [read_run(run) for run in find_runs(spans) if is_worth_keeping(run)]
    taken = {run.trace.id for run in runs}
    for run in runs:  # Two users' runs may lie in one span, and a piece's grade is for one of them only.
        run.piece_ids[:] = [id for id in run.piece_ids if id not in taken]
        taken.update(run.piece_ids)
    return runs


def traces_from(spans: Iterable[Span]) -> list[ReasoningTrace]:
    """The traces of `runs_from`. Each distinct warning is logged once."""
    runs = runs_from(spans)
    for warning in dict.fromkeys(warning for run in runs for warning in run.warnings):
        logger.warning(warning)
    return [run.trace for run in runs]


def is_worth_keeping(run: FoundRun) -> bool:
    """A chain that called neither a model nor a tool, such as one that fills a template, is no agent's run."""
    agents = run.of_kind("agent")
    if run.of_kind("model", "tool") or any(agent.task for agent in agents):
        return True
    return bool(agents) and any(member.error for member in run.members)


def read_run(run: FoundRun, id: UUID | None = None) -> SpanRun:
    """The trace of one run. Its id derives from the run's key, unless one is given."""
    models = run.of_kind("model")
    own_models = [model for model in models if model.caller is run.tops[0].caller] or models
    # Frameworks make side calls, such as planning, with no system prompt.
    main = next((model for model in own_models if model.system_prompt), next(iter(own_models), None))
    _recover_replies(models)
    task = _task(run, own_models, main)

    transcript = Transcript()
    if main and main.system_prompt:
        transcript.say("system", within_limit(main.system_prompt))
    transcript.say("user", within_limit(task or _stand_in_for_task(run)))
    steps = Steps(run, transcript)
    steps.add_all()
    ending = ending_of(run, steps.of_model)

    around = run.around()
    everything = [*run.tops, *around, *run.members]
    grade = next((operation.span.grade for operation in everything if operation.span.grade is not None), None)
    lead = main or run.tops[0]
    timed = [*run.members, run.frame] if run.frame else run.members or run.tops
    resource = run.resource
    scopes = (within_limit(operation.facts.metadata.get(SCOPE_KEY)) for operation in everything)
    session = _first_fact(everything, "session") or resource.session or _first_fact(everything, "conversation")
    user = _first_fact(everything, "user") or resource.user
    trace = transcript.finish(
        id or trace_id_for(run.trace_id, run.key),
        dict(resource.metadata)
        | _metadata([*run.tops, *ancestors_of(lead), lead])
        | without_empty(scope=next(filter(None, scopes), None))
        | without_empty(model=main and main.facts.model, agent=steps.agent_of(lead), otel_trace_id=run.trace_id)
        | ({} if grade is None else {JUDGED_KEY: True}),
        session_id=str(session or run.trace_id),
        user_identifier=None if user is None else str(user),
        success=ending.success if grade is None else grade,
        error_kind=None if grade else ending.error_kind,
        metrics={name: score for scored in [*run.members, *around] for name, score in scored.facts.scores.items()},
        started_at=time_of(min(operation.start for operation in timed)),
        completed_at=time_of(max(operation.end for operation in timed)),
    )
    trace.outcome = ending.outcome
    return SpanRun(trace, _piece_ids(run), _warnings(run, models, task))


def _first_fact(operations: list[Operation], name: str) -> str | None:
    """The first of the operations' values for one of their `Facts`."""
    values = (getattr(operation.facts, name) for operation in operations)
    return next((str(value) for value in values if value is not None), None)


def _recover_replies(models: list[Operation]) -> None:
    """A reply that its own span lost is still in the output of the graph's node, or in the next prompt."""
    for model, following in zip_longest(models, models[1:]):
        if model.error or (model.has_reply and not model.span.dropped_attributes):
            continue
        node = model.whole
        if node and node.kind == "stage" and node.parts == [model] and _ends_with_reply(node.messages_at_end):
            model.reply = node.messages_at_end[-1]
        elif following and not model.has_reply and following.caller is model.caller and model.end <= following.start:
            # A prompt that lost attributes too may stop at an earlier reply.
            is_whole = not following.span.dropped_attributes and not following.is_cut
            if is_whole and following.prompt and following.prompt[-1].results:
                model.reply = next((told for told in reversed(following.prompt) if told.calls), model.reply)


def _ends_with_reply(messages: list[Message]) -> bool:
    return bool(messages) and messages[-1].role == "assistant"


def _task(run: FoundRun, models: list[Operation], main: Operation | None) -> str | None:
    first_call = next(iter(models), None)
    for holder in run.of_kind("group", "agent", "chain", "stage"):
        is_outermost = holder.kind != "stage" and (holder.whole is None or holder in run.tops)
        comes_first = holder.caller is None and (first_call is None or holder.start <= first_call.start)
        if (is_outermost or comes_first) and holder.task:
            return holder.task
    if main and (task := _task_in_prompt(main, models)):
        return task
    histories = (holder.messages_at_end for holder in run.of_kind("agent", "chain") if holder.caller is None)
    return next(filter(None, map(last_user_text, histories)), None)


def _task_in_prompt(main: Operation, models: list[Operation]) -> str:
    """The last thing that the user said before this run's own output enters the prompt."""
    own = [text for model in models if model.end <= main.start and (text := model.reply.text.strip())]
    task = ""
    for message in main.prompt:
        if task and _repeats(message, own):
            break
        task = last_user_text([message]) or task
    return task.removeprefix("New task:\n")


def _repeats(message: Message, replies: list[str]) -> bool:
    return message.role == "assistant" and any(reply in message.text for reply in replies)


def _stand_in_for_task(run: FoundRun) -> str:
    top = run.frame or run.tops[0]
    given = top.input if top.kind in ("agent", "chain") and isinstance(top.input, dict) else None
    return as_text(within_limit(given)) if given else top.span.name


def _metadata(operations: list[Operation]) -> dict[str, Any]:
    """Where two have a key, the first's value stands."""
    metadata = {key: value for operation in reversed(operations) for key, value in operation.facts.metadata.items()}
    return fields_within_limit(metadata)


def _piece_ids(run: FoundRun) -> list[UUID]:
    """A piece is known by one of the run's spans, or by a missing parent that has since come."""
    spans = [report.span for member in run.members for report in (member, *member.twins)]
    spans += [outer.span for outer in run.around() if run.frame]
    return list(dict.fromkeys(trace_id_for(span.trace_id, span.id) for span in spans))


def _warnings(run: FoundRun, models: list[Operation], task: str | None) -> list[str]:
    """A span's loss explains the missing messages and task, so only the cause is told."""
    if any(member.kind and member.span.dropped_attributes for member in run.members):
        return [DROPPED_ATTRIBUTES]
    if any(operation.is_cut for operation in (*run.tops, *models)):
        return [CUT_CONTENT]
    if unread := unread_attributes(run):
        return [UNREAD_ATTRIBUTES + ", ".join(clip(name, 100) for name in unread[:10])]
    ended_well = [model for model in models if model.span.end is not None and not model.error]
    if any(not model.has_reply and model.facts.reply is None and model.facts.output is None for model in ended_well):
        return [NO_CONTENT]
    lacks = {NO_TASK: task is None, UNREAD_CALLS: any(model.reply.unread for model in models)}
    return [warning for warning, applies in lacks.items() if applies]
