"""Stores the turns that sessions' transcripts have gained. Any number of processes may do so at once."""

import asyncio
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ..._ingest.loop import Loop
from ..._ingest.repositories import keep_stored_scopes, place_in_repository
from ..._model.effect import DRAW_KEY, HOLDOUT_KEY
from ..._model.errors import InvalidInputError, UnavailableError, describe
from ..._model.records import FAILED_STATUSES, ReasoningTrace, calls_of
from ..._model.turns import TurnData, without_empty
from ..._store import local
from ..._store.handle import StoreHandle
from ..._store.merging import merge_runs
from ..._store.store import Store
from ..._store.views import RunView
from ...formats._claude_code import ClaudeCodeSession, is_side_file
from ...formats._codex import CodexSession
from ...formats._fields import without_secrets
from ...formats._following import read_on
from ...formats._reading import Problem
from ...formats._run import LoggedRun
from ...formats._session import Bookmark
from . import state
from .events import PROMPT_READ
from .options import Options
from .programs import CLAUDE, Program
from .state import SessionState
from .stores import memory_of, open_for_hooks

_RUNS_AT_ONCE = 20
_SECONDS_STATE_IS_KEPT = 30 * 24 * 3600


class _Progress(NamedTuple):
    """How far one transcript has been recorded."""

    size: int = 0
    #: Another number means that the file was written anew, and its offsets no longer hold.
    inode: int = 0
    bookmark: Bookmark | None = None
    #: The runs after the bookmark that are stored. They will be read again, and one that is deleted must stay so.
    stored: tuple[str, ...] = ()


def catch_up(options: Options, session_folder: str | None) -> None:
    """Records one session, or with None all, and then does the indexing and embedding that a lookup will need."""
    asyncio.run(_catch_up(options, session_folder))


async def _catch_up(options: Options, session_folder: str | None) -> None:
    if session_folder:
        sessions = [SessionState(session_folder)]
    else:
        _forget_old_sessions(options.program)
        sessions = [SessionState(str(folder)) for folder in Path(state.sessions_folder(options)).glob("*")]
    async with await open_for_hooks(options, options.embedder) as store:
        for session in sessions:
            for path in _transcripts_of(session):
                try:
                    await _Recorder(options, store, session, path).record()
                except UnavailableError:
                    raise
                except Exception as error:  # It would come again at each start, and keep the later sessions out.
                    state.note(options.program, state.ERROR, f"Recording {path}: {without_secrets(describe(error))}")
        await local.index_runs(store)
        await local.embed_what_is_quick(store, lambda done, total: None)


def _forget_old_sessions(program: Program) -> None:
    """Those of every store, since the hooks may have been pointed at another one since."""
    for folder in Path(state.state_folder(program)).glob("*/*/"):
        with suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > _SECONDS_STATE_IS_KEPT:
                shutil.rmtree(folder, ignore_errors=True)


def _transcripts_of(session: SessionState) -> list[str]:
    """Those that its events named, and those of Claude Code's sub-agents, which may end with no event."""
    named = session.every(state.TRANSCRIPT)
    beside = [file for path in named for file in Path(path.removesuffix(".jsonl"), "subagents").rglob("*.jsonl")]
    paths = {*named, *(str(file) for file in beside if not is_side_file(file))}
    return sorted(filter(os.path.isfile, paths))


class _Recorder:
    """Records one transcript."""

    def __init__(self, options: Options, store: Store, session: SessionState, path: str) -> None:
        self._options, self._store, self._session, self._path = options, store, session, path

    async def record(self) -> None:
        file_now, before = os.stat(self._path), _Progress(*self._session.get(state.PROGRESS, self._path) or ())
        if file_now.st_ino != before.inode or file_now.st_size < before.size:
            before = _Progress(stored=before.stored)
        if file_now.st_size == before.size:
            return
        reader = ClaudeCodeSession() if self._options.program is CLAUDE else CodexSession()
        starts: dict[str, int] = {}
        with open(self._path, "rb") as file:
            runs = self._fit_to_store(read_on(file, reader, before.bookmark and Bookmark(*before.bookmark)))
            while batch := list(islice(runs, _RUNS_AT_ONCE)):
                starts |= await self._write(batch, before)
        bookmark = reader.bookmark()
        stored = tuple(id for id, start in starts.items() if bookmark is None or start >= bookmark.line)
        self._session.put(state.PROGRESS, self._path, _Progress(file_now.st_size, file_now.st_ino, bookmark, stored))

    def _fit_to_store(self, found: Iterator[LoggedRun | Problem]) -> Iterator[LoggedRun]:
        intake = StoreHandle(self._store, None, None).intake
        beginning = self._session.get(state.BEGINNING) or {}
        for run in found:
            if isinstance(run, Problem):
                self._note_problem(run.line, run.error)
                continue
            place_in_repository(run, if_gone=beginning.get("scope"))
            # What a resumed session did before the hooks knew it belongs to neither group of a holdout.
            if run.line >= beginning.get("earlier_bytes", 0) or run.trace.metadata.get("agent_id"):
                run.trace.metadata |= self._advice_given_to(run.trace)
            try:
                run.trace = intake.whole_trace(run.trace)
            except InvalidInputError as error:
                self._note_problem(run.line, error)
                continue
            yield run

    def _advice_given_to(self, trace: ReasoningTrace) -> dict[str, Any]:
        """The metadata that says which group the run is in, and what it was shown."""
        loop = Loop[None](lambda work: work(self._store), recall=1, holdout=self._options.holdout)
        memory = memory_of(loop, self._session, "")
        prompts = [trace.task, *(TurnData(step).user_message for step in trace.steps)]
        failed = [str(call.metadata.get("call_id")) for call in calls_of(trace) if call.status in FAILED_STATUSES]
        for key in dict.fromkeys(["", *(prompt.strip()[:PROMPT_READ] for prompt in prompts), *failed]):
            memory.continue_from(memory.draw | (self._session.get(state.ADVISED, key) or {}))
        shared_draw = {DRAW_KEY: os.path.basename(self._session.folder)} if HOLDOUT_KEY in memory.draw else {}
        return memory.draw | shared_draw | memory.lessons | without_empty(recalled=memory.recalled)

    async def _write(self, runs: list[LoggedRun], before: _Progress) -> dict[str, int]:
        """Gives where each run starts that the store has taken."""
        await keep_stored_scopes(self._store, runs)
        views = [RunView(run.trace, run.source, was_stored=str(run.trace.id) in before.stored) for run in runs]
        merged = await merge_runs(self._store, views)
        for run in runs:
            if error := merged.refused.get(run.trace.id):
                self._note_problem(run.line, error)
        if merged.added or merged.replaced:
            state.note(self._options.program, state.RECORDED, f"from {self._path}")
        return {str(run.trace.id): run.line for run in runs if run.trace.id not in merged.refused}

    def _note_problem(self, offset: int, error: InvalidInputError) -> None:
        text = f"Recording {self._path}: what starts at byte {offset:,} was left out. {without_secrets(str(error))}"
        state.note(self._options.program, state.ERROR, text)
