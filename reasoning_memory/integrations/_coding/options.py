"""The arguments of `hook`. They are read by hand: argparse is slow to load, and its exit code blocks a prompt."""

import os
from typing import NamedTuple

from ..._model.errors import InvalidInputError
from ..._runtime.urls import full_url, sqlite_path
from .programs import PROGRAMS, Program

SECONDS_TO_ANSWER = 1.0
_LONGEST_TIMEOUT = 600
_FLAGS = ("--store", "--embedder", "--holdout", "--timeout")


class Options(NamedTuple):
    """How one program's hooks are set up. `store` is a full URL, which means the same from any folder."""

    program: Program
    store: str
    embedder: str = "local"
    holdout: float = 0.0
    timeout: float = SECONDS_TO_ANSWER

    @property
    def store_file(self) -> str | None:
        """None if the store is a server."""
        return sqlite_path(self.store)

    def arguments(self) -> list[str]:
        """What follows `hook` on a command line."""
        words = [self.program.name, "--store", self.store]
        for name, default in self._field_defaults.items():
            if (value := getattr(self, name)) != default:
                words += [f"--{name}", str(value)]
        return words


def default_store() -> str:
    """One file for each user. `REASONING_MEMORY_URL` is not heeded, since a project may set it for its own agent."""
    data = os.environ.get("XDG_DATA_HOME", "")
    folder = data if os.path.isabs(data) else os.path.expanduser("~/.local/share")
    return os.path.join(folder, "reasoning-memory", "coding.db")


def checked_options(program: str, store: str | None, embedder: str, holdout: float, timeout: float) -> Options:
    """Raises `InvalidInputError` if one of them cannot be used."""
    if program not in PROGRAMS:
        raise InvalidInputError(f"The program must be {' or '.join(PROGRAMS)}.")
    if not 0 <= holdout <= 1:
        raise InvalidInputError(f"--holdout must be a share from 0 to 1, such as 0.2, not {holdout}.")
    if not 0 < timeout <= _LONGEST_TIMEOUT:
        raise InvalidInputError(f"--timeout must be above 0 and at most {_LONGEST_TIMEOUT} seconds, not {timeout}.")
    url = full_url(store or default_store())
    if (path := sqlite_path(url)) == ":memory:":
        raise InvalidInputError("A store in memory would be gone after each event. Give --store a file or a server.")
    return Options(PROGRAMS[program], f"sqlite:///{os.path.abspath(path)}" if path else url, embedder, holdout, timeout)


def parse(arguments: list[str]) -> Options:
    """The reverse of `Options.arguments`. Its `InvalidInputError` quotes no argument, which may hold a password."""
    flags: dict[str, str] = {}
    names: list[str] = []
    words = iter(arguments)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag in _FLAGS:
            flags[flag] = value if equals else next(words, "")
        else:
            names.append(word)
    if len(names) != 1 or not all(flags.values()):
        raise InvalidInputError(f"`hook` takes {' or '.join(PROGRAMS)}, and a value after any of {', '.join(_FLAGS)}.")
    try:
        holdout, timeout = float(flags.get("--holdout", 0)), float(flags.get("--timeout", SECONDS_TO_ANSWER))
    except ValueError:
        raise InvalidInputError("--holdout and --timeout take a number.") from None
    return checked_options(names[0], flags.get("--store"), flags.get("--embedder", "local"), holdout, timeout)
