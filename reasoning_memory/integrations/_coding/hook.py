"""`reasoning-memory hook`: answers one event. Whatever goes wrong, it says nothing, notes why, and exits with 0."""

import gc
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TextIO

from ..._model.errors import InvalidInputError, StorageError, UnavailableError, describe
from ..._runtime.repository import scope_of_folder
from . import state
from .events import Event, error_of_command, is_a_task, read_event
from .options import Options, parse
from .programs import ENDINGS, PROGRAMS, PROMPT, START
from .state import SessionState

# What it takes Python to start and to end, which the time to answer includes.
_SECONDS_AROUND = 0.08
# Advice that was found at the last moment still has to be noted as shown, in a few small files.
_SECONDS_TO_NOTE_ADVICE = 0.05


def main(arguments: list[str]) -> NoReturn:
    """Answers the event on standard input, and ends the process at once, whatever its other threads are doing."""
    # Neither collecting garbage nor numpy's pool of threads pays in so short a process.
    gc.disable()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        options = parse(arguments)
        to_program = _take_output()
        if reply := _Attempt(options).reply_in_time():
            print(reply, file=to_program, flush=True)
    except InvalidInputError as error:
        for program in [PROGRAMS[name] for name in arguments if name in PROGRAMS] or PROGRAMS.values():
            state.note(program, state.ERROR, f"The hook's command is wrong. {error}")
        print(f"error: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(0)


def _take_output() -> TextIO:
    """Gives the only way left to standard output. What a library prints would reach the user, or spoil our JSON."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    output = os.fdopen(os.dup(1), "w")
    for descriptor in (1, 2):
        os.dup2(nowhere, descriptor)
    return output


class _Attempt:
    """The work on one event. It has a thread, so that it can be left behind whatever it is waiting for."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._event: Event | None = None
        self._text = ""
        self._error: Exception | None = None
        self._claimed = threading.Lock()

    def reply_in_time(self) -> str:
        """What to print."""
        options = self._options
        thread = threading.Thread(target=self._work, daemon=True)
        thread.start()
        thread.join(options.timeout - _SECONDS_AROUND)
        is_late = thread.is_alive() and self._claim()
        if not is_late:
            thread.join(_SECONDS_TO_NOTE_ADVICE)
        event, error = self._event, self._error
        if is_late or thread.is_alive():
            error = UnavailableError(
                f"There was no answer within {options.timeout:g} s, so nothing was said. See --timeout."
            )
        if error:
            state.note(options.program, state.ERROR, f"{event.name if event else 'An event'}: {describe(error)}")
        if event:
            try:
                _follow_up(options, event, was_held_up=isinstance(error, UnavailableError))
            except OSError as failure:
                state.note(options.program, state.ERROR, f"{event.name}: {describe(failure)}")
        if error or not (event and self._text):
            return ""
        return json.dumps({"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": self._text}})

    def _claim(self) -> bool:
        """True for whichever comes first: the work with its advice, or the deadline."""
        return self._claimed.acquire(blocking=False)

    def _work(self) -> None:
        try:
            with open(0, "rb", closefd=False) as standard_input:
                self._event = read_event(standard_input.read())
            self._text = answer(self._options, self._event, self._claim)
        except Exception as error:
            self._error = error


def answer(options: Options, event: Event, is_in_time: Callable[[], bool] = lambda: True) -> str:
    """The text for the model, or "". It also notes the session's transcripts, for `recording` to find."""
    state.note(options.program, state.EVENT, f"{event.name} in {event.folder}")
    session = SessionState.of(options, event.session_id)
    _take_note_of(event, session)
    error = error_of_command(options.program, event) if event.name == options.program.failure_event else ""
    if not (error or event.name == START or (event.name == PROMPT and is_a_task(event.prompt))):
        return ""
    if options.store_file and not os.path.exists(options.store_file):
        raise StorageError(f"The store {options.store_file} does not exist. Recording the next turn makes it.")

    from .advice import advise

    return advise(options, event, session, error, is_in_time)


def _take_note_of(event: Event, session: SessionState) -> None:
    session.keep()
    if session.get(state.BEGINNING) is None:
        earlier_bytes = 0
        if event.name == START and event.text("source") not in ("", "startup"):
            with suppress(OSError):
                earlier_bytes = os.path.getsize(event.text("transcript_path"))
        session.add(state.BEGINNING, value={"scope": scope_of_folder(event.folder), "earlier_bytes": earlier_bytes})
    for path in event.transcripts:
        session.add(state.TRANSCRIPT, path, path)
    if event.name == START and event.text("source") in ("compact", "clear"):  # The model has lost what it was shown.
        session.forget(state.SHOWN)


def _follow_up(options: Options, event: Event, was_held_up: bool) -> None:
    """Leaves what takes time to a worker. One that is given no session picks up the unrecorded turns of all."""
    session = SessionState.of(options, event.session_id)
    if event.name in ENDINGS:
        _start_worker(options, session.folder)
    elif event.name == START or (was_held_up and session.add(state.CATCHING_UP, str(time.time() // 60))):
        _start_worker(options, "")


def _start_worker(options: Options, session_folder: str) -> None:
    import subprocess

    # -P keeps the user's own modules, in the working folder, from taking the place of ours or of Python's.
    command = [sys.executable, "-P", "-m", f"{__package__}.worker", session_folder, *options.arguments()]
    nowhere = subprocess.DEVNULL
    # In a session of its own it outlives the program, and gets none of the user's Ctrl-C.
    subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)
