"""Writes traces to a file."""

import logging
import os
import sys
from collections import Counter
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any, Literal
from uuid import UUID

from .._model.checks import choice
from .._model.errors import InvalidInputError
from .._model.lessons import Lesson
from .._model.protocol import ReasoningStore
from .._model.records import Capability, ReasoningTrace
from .._model.values import to_json
from .._redaction.intake import Intake
from .._redaction.lessons import whole_lesson
from .._runtime.files import refuse_database, replacing
from .._runtime.terminal import inert_json
from .._store.batches import as_async
from . import _finetune, atif, chat, jsonl
from ._records import check_size
from ._threads import SeenSessions, StoredSessions, history_of, is_history_in_doubt

logger = logging.getLogger("reasoning_memory")

_WRITERS = {"jsonl": jsonl.write, "chat": chat.write, "atif": atif.write}
_NO_ANSWER = "Left out %d of the traces, in which the assistant never answers the user."
_NO_HISTORY = (
    "Left out %d of the traces, since earlier turns that their model saw are missing. "
    "Those were deleted or never recorded, or they were not given to the export."
)
_UNKNOWN_HISTORY = (
    "%d of the traces do not say what history their model had. "
    "Each has earlier turns of its session only if its calls use a value that those show."
)


async def export_traces(
    traces: Iterable[ReasoningTrace] | AsyncIterable[ReasoningTrace],
    path: str | os.PathLike[str],
    *,
    format: Literal["jsonl", "chat", "atif", "finetune"] = "jsonl",
    store: ReasoningStore | None = None,
    lessons: Iterable[Lesson] = (),
) -> int:
    """Writes one trace on each line, and gives how many.

    An existing file is replaced only once the new one is whole. With nothing to write it stays, with a warning.

    For "finetune", a tool's definition is the log's, or else is made from its arguments. A trace with
    `metadata["earlier_turns"]` gets that many user turns: the latest of its session, user and scope. One of our agent's
    from release 0.1 gets those that fitted the agent's budget, by an estimate. One from spans, or an integration's from
    0.1, gets a warning, and the turns back to whichever of the last 20 shows a value that it uses. Any other import
    gets none. Earlier turns are given whole, even if the model saw them cut or summarized, and without recalled text. A
    turn that the user edited cannot be told from a new one, so the dropped version may stand in a later history.

    Args:
        traces: Whole traces, as `iter_traces` gives them.
        path: A file; a folder, which gets a file for each trace; or "-" for standard output.
        format: "jsonl" loses nothing. "finetune" is "chat" as OpenAI's fine-tuning takes it, and leaves out a trace
            in which the assistant never answers the user. Each example opens with the earlier turns that its model saw.
        store: Where "finetune" finds those turns. Without it, they must be among `traces`, oldest first.
        lessons: Taught lessons to write after the traces, which only "jsonl" can hold. They are not counted.

    Raises:
        InvalidInputError: The path is a database or one of its side files, or a trace is invalid or too large.
    """
    name, count = os.fspath(path), 0
    lesson_records = [(lesson.id, jsonl.write_lesson(whole_lesson(Intake(None), lesson))) for lesson in lessons]
    if lesson_records and format != "jsonl":
        raise InvalidInputError(f'Lessons can be exported only as "jsonl", not as {format!r}.')
    lines = _lines(traces, choice(format, "format", *_WRITERS, "finetune"), store, lesson_records)
    if name != "-" and (name.endswith(("/", os.sep)) or os.path.isdir(name)):
        async for id, line in lines:
            with replacing(Path(name, f"{id}.json")) as file:
                file.write(line)
            count += 1
        return count - len(lesson_records)
    if name != "-":
        refuse_database(name)
    first = await anext(lines, None)
    if first is None and name != "-" and os.path.isfile(name):
        logger.warning("There was nothing to export, so %s was left as it is.", name)
        return 0
    with nullcontext(sys.stdout) if name == "-" else replacing(name) as file:
        if first is not None:
            file.write(first[1])
            count = 1
        async for _, line in lines:
            file.write(line)
            count += 1
    return count - len(lesson_records)


async def _lines(
    traces: Iterable[ReasoningTrace] | AsyncIterable[ReasoningTrace],
    format: str,
    store: ReasoningStore | None,
    lesson_records: Iterable[tuple[UUID, dict[str, Any]]],
) -> AsyncIterator[tuple[UUID, str]]:
    intake = Intake(None)
    whole = (intake.whole_trace(trace) async for trace in as_async(traces))
    if format == "finetune":
        records = _examples(whole, store)
    else:
        records = ((trace.id, _WRITERS[format](trace)) async for trace in whole)
    async for id, record in records:
        line = inert_json(to_json(record)) + "\n"
        if problem := check_size(line):
            raise InvalidInputError(f"Trace {id} could not be imported again; use migrate. {problem}")
        yield id, line
    for id, record in lesson_records:
        yield id, inert_json(to_json(record)) + "\n"


async def _examples(
    traces: AsyncIterator[ReasoningTrace], store: ReasoningStore | None
) -> AsyncIterator[tuple[UUID, dict[str, Any]]]:
    warnings: Counter[str] = Counter()
    stored = StoredSessions(store) if store is not None and Capability.LIST in store.capabilities else None
    with closing(SeenSessions()) as seen:
        async for trace in traces:
            if (history := await history_of(trace, stored or seen)) is None:
                warnings[_NO_HISTORY] += 1
            elif (example := _finetune.write(trace, history)) is None:
                warnings[_NO_ANSWER] += 1
            else:
                warnings[_UNKNOWN_HISTORY] += await is_history_in_doubt(trace, stored or seen)
                yield trace.id, example
            if stored is None:
                seen.add(trace)
    for warning, count in warnings.items():
        if count:
            logger.warning(warning, count)
