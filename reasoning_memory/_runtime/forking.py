"""Decides what a forked child inherits, and what is put away when the process exits.

A child gets a copy of memory and none of the threads. So just before a fork, each of our threads is brought to rest
between two jobs, where it holds no lock and is in the middle of no import. Then:

- SQLite connections are closed, and the parent opens them again straight afterwards. A child that inherited one
  would also inherit SQLite's record of file locks that it does not hold, and its writes could be lost.
- Threads and the background loop are made anew in the child, when it first needs them.
- The embedding model is inherited and works, since it has no thread of its own.
- A store that was open is refused in the child, since its sockets are the parent's. See `Engine.inherited`.
"""

import atexit
import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakSet

from .._model.records import clock_lock

T = TypeVar("T")

_SECONDS_TO_WAIT_FOR_LOOP = 5
_SECONDS_TO_WAIT_AT_EXIT = 30


@dataclass(eq=False)
class OwnThread:
    """One of our threads. `submit` has it run a function after the jobs that it already has."""

    thread: threading.Thread
    submit: Callable[[Callable[[], None]], object]
    #: Closes what must not cross a fork or be left open at exit. It runs on the thread.
    put_away: Callable[[], None] = lambda: None
    #: Opens it again, in the parent, after a fork.
    take_out: Callable[[], None] = lambda: None
    #: An event loop also runs users' code, which may be waiting for the very fork that waits for it.
    runs_user_code: bool = False


_lock = threading.RLock()
_threads: WeakSet[OwnThread] = WeakSet()
_exiting = threading.Event()
_forks = threading.local()


def start(own: OwnThread) -> None:
    """Starts the thread, and has it rest during each fork. The caller keeps `own` for as long as the thread runs."""
    with _lock:
        _threads.add(own)
        own.thread.start()
    # A child of `multiprocessing` ends without running `atexit`, but it does run these.
    if (multiprocessing := sys.modules.get("multiprocessing")) and multiprocessing.parent_process():
        _put_away_when_this_child_ends()


def once_per_process(make: Callable[[], T]) -> Callable[[], T]:
    """Like `functools.cache`, but a forked child makes its own. The parent's is kept, so that nothing closes it."""
    by_process: dict[int, T] = {}

    @functools.wraps(make)
    def get() -> T:
        if os.getpid() not in by_process:
            with _lock:
                if os.getpid() not in by_process:
                    by_process[os.getpid()] = make()
        return by_process[os.getpid()]

    return get


def exiting() -> bool:
    """True once the program's own threads have ended, and only exit handlers are left."""
    return _exiting.is_set()


def _bring_to_rest(own: OwnThread, resume: threading.Event, seconds: float) -> None:
    if own.thread is threading.current_thread():
        return
    resting = threading.Event()

    def rest() -> None:
        try:
            own.put_away()
        finally:
            resting.set()
        resume.wait()
        if not exiting():
            own.take_out()

    own.submit(rest)
    deadline = time.monotonic() + seconds
    while own.thread.is_alive() and time.monotonic() < deadline:
        if resting.wait(0.01):
            return


def _before_fork() -> None:
    _forks.undo = undo = ExitStack()
    resume = threading.Event()
    _forks.resume = resume
    # The loop first and without the lock, since it may need the lock before it can rest.
    with _lock:
        loops = [own for own in _threads if own.runs_user_code]
    for own in loops:
        _bring_to_rest(own, resume, _SECONDS_TO_WAIT_FOR_LOOP)
    undo.enter_context(_lock)
    for own in list(_threads):
        if not own.runs_user_code:
            _bring_to_rest(own, resume, float("inf"))
    undo.enter_context(clock_lock)


def _after_fork_in_parent() -> None:
    _forks.undo.close()
    _forks.resume.set()


def _after_fork_in_child() -> None:
    _threads.clear()
    _forks.undo.close()


def _at_exit() -> None:
    _exiting.set()
    at_once = threading.Event()
    at_once.set()
    with _lock:
        workers = [own for own in _threads if not own.runs_user_code]
    for own in workers:
        _bring_to_rest(own, at_once, _SECONDS_TO_WAIT_AT_EXIT)


@once_per_process
def _put_away_when_this_child_ends() -> None:
    from multiprocessing.util import Finalize

    Finalize(None, _at_exit, exitpriority=0)


atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):  # Windows has no fork.
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
