"""Writes traces to a file."""

import logging
import os
import sys
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal
from uuid import UUID

from .._model.checks import choice
from .._model.errors import InvalidInputError
from .._model.records import ReasoningTrace
from .._model.values import to_json
from .._redaction.intake import Intake
from .._runtime.files import refuse_database, replacing
from .._runtime.terminal import inert_json
from .._store.batches import as_async
from . import _finetune, atif, chat, jsonl
from ._records import check_size

logger = logging.getLogger("reasoning_memory")

_Writer = Callable[[ReasoningTrace], dict[str, Any] | None]
_WRITERS: dict[str, _Writer] = {
    "jsonl": jsonl.write,
    "chat": chat.write,
    "atif": atif.write,
    "finetune": _finetune.write,
}


async def export_traces(
    traces: Iterable[ReasoningTrace] | AsyncIterable[ReasoningTrace],
    path: str | os.PathLike[str],
    *,
    format: Literal["jsonl", "chat", "atif", "finetune"] = "jsonl",
) -> int:
    """Writes one trace on each line, and gives how many.

    An existing file is replaced only once the new one is whole. With nothing to write it stays, with a warning.

    Args:
        traces: Whole traces, as `iter_traces` gives them.
        path: A file; a folder, which gets a file for each trace; or "-" for standard output.
        format: "jsonl" loses nothing. "finetune" is "chat" as OpenAI's fine-tuning takes it, and leaves out a trace
            in which the assistant never answers the user.

    Raises:
        InvalidInputError: The path is a database or one of its side files, or a trace is invalid or too large.
    """
    name, count = os.fspath(path), 0
    lines = _lines(traces, _WRITERS[choice(format, "format", *_WRITERS)])
    if name != "-" and (name.endswith(("/", os.sep)) or os.path.isdir(name)):
        async for id, line in lines:
            with replacing(Path(name, f"{id}.json")) as file:
                file.write(line)
            count += 1
        return count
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
    return count


async def _lines(
    traces: Iterable[ReasoningTrace] | AsyncIterable[ReasoningTrace], write: _Writer
) -> AsyncIterator[tuple[UUID, str]]:
    intake, left_out = Intake(None), 0
    async for trace in as_async(traces):
        if (record := write(intake.whole_trace(trace))) is None:
            left_out += 1
            continue
        line = inert_json(to_json(record)) + "\n"
        if problem := check_size(line):
            raise InvalidInputError(f"Trace {trace.id} could not be imported again; use migrate. {problem}")
        yield trace.id, line
    if left_out:
        logger.warning("Left out %d of the traces, in which the assistant never answers the user.", left_out)
