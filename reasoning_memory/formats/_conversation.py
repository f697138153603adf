"""Reads a conversation in any dialect of messages: a bare list, or a record that holds one."""

import math
from functools import partial
from typing import Any
from uuid import UUID

from .._model.checks import known_id
from .._model.errors import InvalidInputError
from .._model.labels import EARLIER_TURNS_KEY
from .._model.records import ReasoningTrace, ToolCallStatus
from .._model.turns import without_empty
from .._model.values import to_json
from .._store.views import Source
from . import _shapes
from ._envelope import Envelope, open_envelope, with_items
from ._fields import TIME_KEYS, content_id, malformed, prefix_ids, quoted, time_in
from ._messages import OPENAI_CHAT, Message, dialect_of
from ._refusals import refuse_unread_format
from ._run import LoggedRun
from ._threads import user_turns
from ._transcript import Transcript

# A record with one of these stands for one run, however many prompts it holds.
_WHOLE_RUN_KEYS = ("id", "success", "reward", "outcome")
_VERDICTS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": None}


def read(record: Any) -> list[LoggedRun]:
    """One run, or one for each prompt where the messages tell their runs apart."""
    with malformed("chat log", record, _shapes.MESSAGE):
        refuse_unread_format(record)
        envelope = open_envelope(record)
        is_one_run = any(envelope.fields.get(key) is not None for key in _WHOLE_RUN_KEYS)
        if is_one_run or not any(message.run_id for message in envelope.messages):
            id, earlier_ids = _identify(record, envelope)
            run = _run(id, envelope.messages, envelope.fields)
            run.earlier_ids = earlier_ids
            run.stands_alone = all(dialect_of(item) is OPENAI_CHAT for item in envelope.items)
            return [run]
        return _runs_of_history(envelope)


def _identify(record: Any, envelope: Envelope) -> tuple[UUID, list[UUID]]:
    """The record's id, and those that it had with fewer messages."""
    given = envelope.fields.get("id")
    if given is None:
        return content_id(record), prefix_ids(partial(with_items, record, envelope.path), envelope.items)
    if id := known_id(str(given)):
        return id, []
    # Ids such as 1 or "run-1" come again in other files and trials, so the messages are part of the identity.
    return content_id([given, envelope.items]), prefix_ids(lambda items: [given, items], envelope.items)


def _runs_of_history(envelope: Envelope) -> list[LoggedRun]:
    """A framework's history accumulates, so each run's id comes from its own prompt and not from the whole."""
    first = next(message for message in envelope.messages if message.run_id)
    session = first.session_id or str(content_id(first.run_id))
    runs, earlier_turns = [], 0
    for messages in _split_at_prompts(envelope.messages):
        prompt = next(message for message in messages if message.role == "user")
        run = _run(content_id([prompt.run_id, prompt.text]), messages, {"session_id": session} | envelope.fields)
        replies = [[reply.id, reply.text, [call.id for call in reply.calls]] for reply in messages]
        run.branch_id = content_id([prompt.run_id, replies])
        run.source = Source.GROWING_LOG
        if earlier_turns:
            run.trace.metadata[EARLIER_TURNS_KEY] = earlier_turns
        earlier_turns += user_turns(run.trace)
        runs.append(run)
    return runs


def _split_at_prompts(messages: list[Message]) -> list[list[Message]]:
    runs: list[list[Message]] = [[]]
    run_id, asked, answered = None, False, False
    for message in messages:
        if message.role == "user" and answered and message.run_id not in (None, run_id):
            instructions: list[Message] = []
            while runs[-1][-1].role == "system":
                instructions.insert(0, runs[-1].pop())
            runs.append(instructions)
            answered = False
        if message.role == "user":
            run_id, asked = message.run_id, True
        answered = answered or (asked and message.role == "assistant")
        runs[-1].append(message)
    return runs


def _run(id: UUID, messages: list[Message], record_fields: dict[str, Any]) -> LoggedRun:
    fields = dict(record_fields)
    transcript = Transcript()
    transcript.note_time(time_in(fields))
    for message in messages:
        transcript.add(message)
    reward = _reward(fields.get("reward"))
    success = _verdict(fields.pop("success", None))
    session, user = fields.pop("session_id", None), fields.pop("user_identifier", None)
    outcome = fields.pop("outcome") if isinstance(fields.get("outcome"), str) else None
    metadata = fields.pop("metadata") if isinstance(fields.get("metadata"), dict) else {}
    model = next((message.model for message in messages if message.model), None)
    others = {name: value for name, value in fields.items() if name not in (*TIME_KEYS, "reward")}
    trace = transcript.finish(
        id,
        without_empty(model=model) | others | metadata,
        session_id=None if session in (None, "") else str(session),
        user_identifier=None if user in (None, "") else str(user),
        success=reward > 0 if success is None and reward is not None else success,
        outcome=outcome,
        metrics=without_empty(reward=reward),
    )
    if outcome is None:
        trace.outcome = _structured_answer(trace) or trace.outcome
    return LoggedRun(trace, warnings=transcript.warnings())


def _structured_answer(trace: ReasoningTrace) -> str | None:
    """pydantic-ai has the model give a typed answer by calling a tool of this name."""
    for call in trace.steps[-1].tool_calls if trace.steps else []:
        if call.tool_name.startswith("final_result") and call.status == ToolCallStatus.SUCCESS:
            return to_json(call.arguments)
    return None


def _reward(value: Any) -> float | None:
    try:
        return None if value in (None, "") or math.isnan(float(value)) else float(value)
    except (TypeError, ValueError):
        raise InvalidInputError(f"`reward` must be a number, not {quoted(value)}.") from None


def _verdict(value: Any) -> bool | None:
    if value is None or value in (True, False):
        return None if value is None else bool(value)
    if (word := str(value).strip().lower()) not in _VERDICTS:
        raise InvalidInputError(f"`success` must be true or false, not {quoted(value)}.")
    return _VERDICTS[word]
