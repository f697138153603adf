"""Tells each record's format from its content, and reads it with that format's reader."""

import io
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from .._model.errors import InvalidInputError
from .._model.records import ReasoningTrace
from .._model.values import storable
from .._store.views import Source
from . import _conversation, _shapes, agent_run, atif, jsonl, langfuse, langsmith, mlflow, otlp
from ._claude_code import ClaudeCodeSession
from ._codex import CodexSession
from ._envelope import path_to_messages
from ._fields import malformed, quoted, without_secrets
from ._messages import is_message
from ._records import Found, records
from ._refusals import refuse_unread_format
from ._run import LoggedRun, UnknownFormatError
from ._session import Session, Turn
from ._spans import Span, runs_from

logger = logging.getLogger("reasoning_memory")

# How many lines of unknown types may stand before the first that shows a file to be a session.
_MAX_OPENING_LINES = 100


@dataclass
class Problem:
    """A record that could not be read."""

    line: int
    error: InvalidInputError


def read(record: Any) -> list[ReasoningTrace]:
    """Gives the runs in a record of any format that `import_files` reads, ready for `put_traces`.

    What an import would warn of, such as a run with no task, is logged to the logger "reasoning_memory".

    A conversation is read by these rules, and spans by those of `otlp`:

    - **One run** is a list of messages, or a request, which may stand under `request` with the reply under `response`.
      For LangGraph and pydantic-ai it is each prompt of the history. For Claude Code and Codex it is each prompt, each
      slash command that the model answers, and each sub-agent; a fork's copy of its parent's turns is left out.
    - **Roles:** `human` is the user; `ai`, `model`, `bot` and `gpt` are the model; `function`, `ipython`, `observation`
      and `tool_response` are a tool. Other messages, and the record's other fields, are kept in metadata.
    - **A result** goes to the latest open call with its id. A call with none stays pending. A picture stays in the
      result, and is `[image]` in the step's observation.
    - **A call has failed** by the format's flag, MCP's `isError`, or text that opens as `Error…`, `KeyError: …` or a
      traceback does. An error later in the text does not count, nor does a phrase such as `Error handling`. A call that
      a user, a rule or a hook denied, or that was skipped when another failed, is cancelled.
    - **A coding agent's turn** is a failure if it was interrupted, or ended in a provider's error or at a limit, and
      else has no verdict. A verdict from a log is also kept as `metadata["source_success"]`.
    - **Codex's scripts** give way to the calls that they made: `exec_command`, `apply_patch` and `mcp__SERVER__TOOL`.
      The first has the `script` in its metadata. One that made none, or failed by itself, stays an `exec` call.
    - **Tokens** are in a step's `metadata["usage"]`. `cached_tokens` and `reasoning_tokens` are parts of
      `prompt_tokens` and `completion_tokens`.
    - **The session** is the log's own, else `imported`.
    - **With no times**, a run starts and ends at its import, and has `metadata["untimed"]`. A date that can be read two
      ways, such as `01/02/2026`, is refused.

    Args:
        record: A parsed record, a list of messages or of records, or the JSON text of a file. An SDK's own objects
            may stand for any of them, as in LangGraph's state or pydantic-ai's `result.all_messages()`.

    Raises:
        InvalidInputError: The format is not one that we read, or any part of the record is malformed.
    """
    found = list(read_records((line, item) for line, item in _as_records(record) if not jsonl.is_lesson(item)))
    runs = [run for run in found if isinstance(run, LoggedRun)]
    if problem := next((problem for problem in found if isinstance(problem, Problem)), None):
        raise problem.error
    if not runs:
        raise InvalidInputError("The record holds no run.")
    for warning in dict.fromkeys(warning for run in runs for warning in run.warnings):
        logger.warning("%s", without_secrets(warning))
    return [run.trace for run in runs]


def _as_records(record: Any) -> Iterable[Found]:
    if isinstance(record, bytes | bytearray):
        record = record.decode(errors="surrogateescape")
    if isinstance(record, str):
        return records(io.StringIO(record.removeprefix("\ufeff"), newline=None))
    items = record if isinstance(record, list | tuple) else [record]
    return enumerate((storable(item, "The record") for item in items), 1)


def read_records(found: Iterable[Found], session: Session | None = None) -> Iterator[LoggedRun | Problem]:
    """The runs in one file's records, each as soon as it is whole. `session` reads a file that is known to be one."""
    reader = _FileReader(session)
    for line, record in found:
        yield from reader.add(line, record)
    yield from reader.close()


class _FileReader:
    """Most records are a run each. Spans, bare messages and a session's lines make sense only together."""

    def __init__(self, session: Session | None) -> None:
        self._sessions: list[Session] = [session] if session else [ClaudeCodeSession(), CodexSession()]
        self._session = session
        self._spans: list[Span] | None = None
        self._messages: list[Any] = []
        #: Lines of no known type, which may yet turn out to open a session.
        self._unknown: list[Problem] = []

    def add(self, line: int, record: Any) -> Iterator[LoggedRun | Problem]:
        yield from _attempt(line, lambda: self._read(line, record))
        yield from self._ended_turns()

    def close(self) -> Iterator[LoggedRun | Problem]:
        if self._session is None:
            yield from self._unknown
        for session in self._sessions:
            yield from _attempt(1, partial(_close, session))
        yield from self._ended_turns()
        if self._messages:
            yield from _attempt(1, lambda: _conversation.read(self._messages))
        if self._spans is not None:
            yield from _attempt(1, lambda: _read_spans(self._spans or []))

    def _read(self, line: int, record: Any) -> list[LoggedRun]:
        if isinstance(record, InvalidInputError):
            raise record
        if isinstance(record, list):
            return _conversation.read(record)
        if not isinstance(record, dict):
            raise _unknown_format(record)
        is_chat_log = _is_chat_log(record)
        if not is_chat_log and (session := self._session_of(record)):
            self._session = session
            with malformed(f"{session.name} line", record, _shapes.SESSION_LINE):
                session.add(line, record)
            return []
        if runs := _read_whole_run(record):
            return runs
        tools = () if is_chat_log else (otlp, langfuse, langsmith, mlflow)
        if tool := next((tool for tool in tools if tool.recognises(record)), None):
            spans = tool.spans_of(record)
            self._spans = self._spans or []
            self._spans += spans
            return []
        refuse_unread_format(record)
        if path_to_messages(record) and not is_message(record):
            return _conversation.read(record)
        if is_message(record):
            self._messages.append(record)
        elif "type" in record and len(self._unknown) < _MAX_OPENING_LINES:
            self._unknown.append(Problem(line, _unknown_format(record)))
        else:
            raise _unknown_format(record)
        return []

    def _session_of(self, record: dict[str, Any]) -> Session | None:
        known = next((session for session in self._sessions if session.recognises(record)), None)
        return known or (self._session if "type" in record and not path_to_messages(record) else None)

    def _ended_turns(self) -> Iterator[LoggedRun | Problem]:
        for session in self._sessions:
            turns, session.ended = session.ended, []
            for turn in turns:
                yield from _attempt(turn.line, partial(_read_turn, session, turn))


def _attempt(line: int, read: Callable[[], list[LoggedRun]]) -> Iterator[LoggedRun | Problem]:
    try:
        runs = read()
    except InvalidInputError as error:
        yield Problem(line, error)
        return
    for run in runs:
        run.line = line
        if not run.trace.task.strip() and run.source is not Source.EXPORT:
            run.warnings.append(
                "A run has no task, so a search by task cannot find it. The log lacks the prompt's text."
            )
        yield run


def _is_chat_log(record: dict[str, Any]) -> bool:
    """Its other fields are the user's own, and may have any name that a span's or a session's have."""
    return isinstance(record.get("messages") or record.get("traj"), list) and "attributes" not in record


def _read_whole_run(record: dict[str, Any]) -> list[LoggedRun]:
    """The formats that have no messages or spans to be read."""
    match record:
        case {"format": "reasoning-memory"}:
            return [LoggedRun(trace, source=Source.EXPORT) for trace in jsonl.read(record)]
        case {"task": _, "steps": _, "final_answer": _}:
            return [LoggedRun(trace, source=Source.EXPORT) for trace in agent_run.read(record)]
        case {"schema_version": _, "steps": _, "agent": {"name": "reasoning-memory"}}:
            return [LoggedRun(trace, source=Source.EXPORT) for trace in atif.read(record)]
        case {"schema_version": _, "steps": _}:
            return [replace(run, look_in_session=True) for run in atif.runs_in(record)]
    return []


def _close(session: Session) -> list[LoggedRun]:
    with malformed(f"{session.name} session"):
        session.close()
    return []


def _read_turn(session: Session, turn: Turn) -> list[LoggedRun]:
    with malformed(f"{session.name} session"):
        return [turn.run()]


def _read_spans(spans: list[Span]) -> list[LoggedRun]:
    with malformed("OpenTelemetry record"):
        found = runs_from(spans)
    if not found:
        raise InvalidInputError(f"None of the {len(spans)} spans has GenAI or OpenInference attributes of a run.")
    return [LoggedRun(run.trace, warnings=list(run.warnings), piece_ids=run.piece_ids) for run in found]


def _unknown_format(record: Any) -> UnknownFormatError:
    found = "not an object"
    if isinstance(record, dict):
        found = f"an object with the keys [{', '.join(map(quoted, islice(record, 5)))}]"
    return UnknownFormatError(
        f"The record is {found}. Expected a provider's or framework's messages, a Claude Code or Codex session, "
        "a Langfuse, LangSmith or MLflow trace, OTLP, ATIF, a saved agent run or our JSONL."
    )
