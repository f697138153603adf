"""Reads files into a store."""

import os
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TextIO
from uuid import UUID

from .._model import checks as check
from .._model.errors import InvalidInputError, NotSupportedError
from .._model.labels import SCOPE_KEY
from .._model.lessons import Lesson
from .._model.records import ReasoningTrace, calls_of
from .._redaction.lessons import whole_lesson
from .._runtime.files import is_database
from .._store.batches import in_batches
from .._store.copying_lessons import put_newer_lessons
from .._store.handle import StoreHandle
from .._store.merging import merge_runs
from .._store.store import Store
from .._store.sync import SyncReasoningStore, store_behind
from .._store.views import RunView
from ..formats import jsonl
from ..formats._claude_code import is_side_file
from ..formats._fields import without_secrets
from ..formats._reading import Problem, read_records
from ..formats._records import Found, records
from ..formats._run import LoggedRun, UnknownFormatError
from .identity import take_stored_ids
from .repositories import keep_stored_scopes, place_in_repository

_SUFFIXES = (".json", ".jsonl", ".ndjson")
# Not read, but opened so that it is refused by name rather than passed over.
_SWE_AGENT_SUFFIX = ".traj"
_MAX_BATCH_SIZE = 8_000_000


@dataclass
class ImportReport:
    """What an import did."""

    #: Traces that the store did not hold.
    imported: int = 0
    #: Traces that the store already held as they are, or more of.
    skipped: int = 0
    #: The successes and the calls among the imported traces.
    successful: int = 0
    tool_calls: int = 0
    #: "file:line: cause" for each record that could not be imported. Those of one file and cause are told as one.
    problems: list[str] = field(default_factory=list)
    #: Stored traces that had grown or changed, and were replaced. Their grades are kept.
    updated: int = 0
    #: "file:line: what" where something was imported with a part missing, or was passed over.
    warnings: list[str] = field(default_factory=list)
    #: Taught lessons, from our own exports, that the store lacked or held in an older state.
    lessons: int = 0


async def import_files(
    store: Store | SyncReasoningStore,
    paths: Iterable[str | os.PathLike[str]] | str | os.PathLike[str],
    *,
    progress: Callable[[ImportReport], None] | None = None,
    scope: str | None = None,
) -> ImportReport:
    """Imports files into an open store. A bad record is reported, and does not stop the rest.

    A folder gives its `.json`, `.jsonl` and `.ndjson` files. One batch of runs is held at a time, except that spans,
    bare messages and a file that is not JSON Lines are held until their file ends. Secrets are masked where an error or
    a warning quotes the log.

    A stored run is replaced if the new copy has grown or changed, and skipped if that is the same or shorter. One from
    our own export or a saved `AgentRun` replaces it only if it has more steps, calls or results, or the stored one
    never ended. NAMS can only add to a trace, and gives an error for any other change.

    A run is known by its own id: a prompt's, turn's, message's or span's, or a UUID under `id`, `trajectory_id` or
    `trace_id`. Otherwise its id is a hash of the record, and a record that continues a stored one is taken as that run.
    ATIF is looked for among its session's ten newest. OpenAI chat records of one file are never merged.

    Args:
        store: The store to write to.
        paths: Files, folders, and "-" for standard input. Each record's format is told from its content.
        progress: Called with the report so far, after each batch.
        scope: The agent or project that the runs and lessons belong to. A run that is stored already keeps its own,
            unless it has changed. With none, a coding agent's turns get their repository.

    Raises:
        StorageError: The database failed. Importing again carries on, and makes no duplicates.
    """
    if store_behind(store) is None:
        raise InvalidInputError(f"Expected a store from connect or connect_sync, not {type(store).__name__}.")
    importer = _Importer(StoreHandle(store, None, None, cuts=False), check.scope_filter(scope))
    names = [paths] if isinstance(paths, str | os.PathLike) else paths
    traces = (trace for name in names for trace in importer.read(os.fspath(name)))
    while first := next(traces, None):
        async for batch in in_batches(_up_to_size(chain([first], traces))):
            await importer.handle.use(partial(importer.write, len(batch)))
            if progress:
                progress(importer.report)
    if importer.lessons:
        await importer.handle.use(importer.write_lessons)
    return importer.report


def _up_to_size(traces: Iterator[ReasoningTrace]) -> Iterator[ReasoningTrace]:
    """Stops early, since a batch is bounded only in rows, and one row may hold a screenshot."""
    size = 0
    for trace in traces:
        yield trace
        if (size := size + len(trace.model_dump_json())) >= _MAX_BATCH_SIZE:
            return


class _Importer:
    def __init__(self, handle: StoreHandle, scope: str | None) -> None:
        self.handle = handle
        self._scope = scope
        self.report = ImportReport()
        #: The taught lessons that have been read.
        self.lessons: list[Lesson] = []
        #: The runs that are read and not yet written, each with its file's name.
        self._waiting: deque[tuple[str, LoggedRun]] = deque()

    def read(self, name: str) -> Iterator[ReasoningTrace]:
        if name != "-" and Path(name).is_dir():
            for path in self._logs_in(name):
                yield from self._read_file(str(path))
        elif name != "-" and is_database(name):
            self.report.problems.append(f"{name}: This is a database. `migrate` copies from one store to another.")
        else:
            yield from self._read_file(name)

    async def write(self, count: int, store: Store) -> None:
        """Stores the first `count` of the waiting runs."""
        batch = [self._waiting.popleft() for _ in range(count)]
        runs = [run for _, run in batch]
        if self._scope:
            for run in runs:
                run.trace.metadata[SCOPE_KEY] = self._scope
        else:
            await keep_stored_scopes(store, runs)
        await take_stored_ids(store, runs)
        stored = await merge_runs(store, [RunView(run.trace, run.source, run.piece_ids) for run in runs])
        origins = {run.trace.id: f"{name}:{run.line}" for name, run in batch}
        self.report.problems += [f"{origins[id]}: {self._masked(error)}" for id, error in stored.refused.items()]
        # A run that saved itself when its store failed left only a stump there, so it counts as new.
        recovered = [trace for trace in stored.replaced if trace.metadata.get("recovered")]
        imported = stored.added + recovered
        self.report.imported += len(imported)
        self.report.updated += len(stored.replaced) - len(recovered)
        self.report.skipped += count - len(stored.added) - len(stored.replaced) - len(stored.refused)
        self.report.successful += sum(trace.success is True for trace in imported)
        self.report.tool_calls += sum(len(calls_of(trace)) for trace in imported)

    async def write_lessons(self, store: Store) -> None:
        try:
            self.report.lessons = await put_newer_lessons(store, self.lessons)
        except NotSupportedError as error:
            self.report.problems.append(f"{len(self.lessons):,} taught lessons were left out. {error}")

    def _logs_in(self, folder: str) -> list[Path]:
        def report(error: OSError) -> None:
            self.report.problems.append(f"{error.filename}: {error.strerror}")

        logs: list[Path] = []
        others: list[Path] = []
        for parent, _, names in os.walk(folder, onerror=report):
            for path in (Path(parent, name) for name in names):
                if path.is_file() and not is_side_file(path):
                    is_log = path.suffix.lower() in (*_SUFFIXES, _SWE_AGENT_SUFFIX)
                    (logs if is_log else others).append(path)
        if not logs:
            self.report.problems.append(f"{folder}: The folder has no {', '.join(_SUFFIXES)} file.")
        elif others:
            self.report.warnings.append(
                f"{min(others)}: Passed over, since its name does not end in {', '.join(_SUFFIXES)}."
                + (f" So were {len(others) - 1:,} more in {folder}." if len(others) > 1 else "")
            )
        return sorted(logs)

    def _read_file(self, name: str) -> Iterator[ReasoningTrace]:
        try:
            source = sys.stdin.fileno() if name == "-" else name
            with open(source, encoding="utf-8-sig", errors="surrogateescape", closefd=name != "-") as file:
                yield from self._traces("<stdin>" if name == "-" else name, file)
        except OSError as error:
            self.report.problems.append(f"{name}: {error.strerror or error}")

    def _traces(self, name: str, file: TextIO) -> Iterator[ReasoningTrace]:
        found = records(file)
        if (first := next(found, None)) is None:
            self.report.problems.append(f"{name}: The file has no records.")
            return
        problems, warnings = _Tally(), _Tally()
        own_ids: set[UUID] = set()
        has_runs, lessons_before = False, len(self.lessons)
        for run in map(self._checked, read_records(self._without_lessons(chain([first], found), problems))):
            if isinstance(run, Problem):
                # Records of an unknown format differ in their keys, but have one cause.
                cause = "unknown format" if isinstance(run.error, UnknownFormatError) else None
                problems.add(run.line, self._masked(run.error), cause)
                continue
            for warning in run.warnings:
                warnings.add(run.line, self._masked(warning))
            if run.stands_alone:
                run.earlier_ids = [id for id in run.earlier_ids if id not in own_ids]
                own_ids.add(run.trace.id)
            has_runs = True
            self._waiting.append((name, run))
            yield run.trace
        self.report.problems += problems.lines(name)
        self.report.warnings += warnings.lines(name)
        if not has_runs and len(self.lessons) == lessons_before and not problems.lines(name):
            self.report.warnings.append(f"{name}: The session has no prompt, so nothing was imported from it.")

    def _without_lessons(self, found: Iterable[Found], problems: "_Tally") -> Iterator[Found]:
        """Sets the lessons aside, and yields the other records."""
        for line, record in found:
            if not jsonl.is_lesson(record):
                yield line, record
                continue
            try:
                lesson = whole_lesson(self.handle.intake, jsonl.read_lesson(record))
            except InvalidInputError as error:
                problems.add(line, self._masked(error))
            else:
                self.lessons.append(lesson.model_copy(update={"scope": self._scope or lesson.scope}))

    def _masked(self, cause: InvalidInputError | str) -> str:
        """A cause may quote the log, so it loses what the store would redact, and common secrets in any case."""
        try:
            return without_secrets(self.handle.intake.value(str(cause), "A problem"))
        except InvalidInputError as error:
            return str(error)

    def _checked(self, run: LoggedRun | Problem) -> LoggedRun | Problem:
        if isinstance(run, LoggedRun):
            place_in_repository(run)
            try:
                run.trace = self.handle.intake.whole_trace(run.trace)
            except InvalidInputError as error:
                return Problem(run.line, error)
        return run


class _Tally:
    """Tells each cause once for a file, at its first line."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[int, str]] = {}
        self._counts: Counter[str] = Counter()

    def add(self, line: int, text: str, cause: str | None = None) -> None:
        cause = cause or text
        self._first[cause] = min(self._first.get(cause, (line, text)), (line, text))
        self._counts[cause] += 1

    def lines(self, name: str) -> list[str]:
        told = []
        for cause, (line, text) in sorted(self._first.items(), key=lambda item: item[1]):
            more = self._counts[cause] - 1
            told.append(f"{name}:{line}: {text}" + (f" The same goes for {more:,} more in this file." if more else ""))
        return told
