"""What hooks remember from one process to the next, in small private files. None of them is ever locked."""

import json
import os
import time
import zlib
from contextlib import suppress
from typing import Any, NamedTuple

from .options import Options
from .programs import Program

EVENT, ERROR, RECORDED = _SLOTS = ("event", "error", "recorded")
_SLOT_SIZE = 1024


def state_folder(program: Program) -> str:
    state = os.environ.get("XDG_STATE_HOME", "")
    folder = state if os.path.isabs(state) else os.path.expanduser("~/.local/state")
    return os.path.join(folder, "reasoning-memory", "hooks", program.name)


def open_private(path: str, flags: int) -> int:
    """An opener for `open`. It makes the file and its folder if need be, for their owner alone."""
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    return os.open(path, flags | os.O_CREAT, 0o600)


class Note(NamedTuple):
    """The latest event, error or recording."""

    time: float
    text: str


def note(program: Program, slot: str, text: str) -> None:
    """Keeps it for `hooks status`. Each slot is written over in place, which a full disk still allows."""
    data = f"{time.time()} {text}".encode(errors="replace")[:_SLOT_SIZE].ljust(_SLOT_SIZE)
    with suppress(OSError), open(_notes_file(program), "r+b", buffering=0, opener=open_private) as file:
        file.seek(_SLOTS.index(slot) * _SLOT_SIZE)
        file.write(data)


def latest(program: Program, slot: str) -> Note | None:
    """What `note` was last given for the slot."""
    try:
        with open(_notes_file(program), "rb") as file:
            file.seek(_SLOTS.index(slot) * _SLOT_SIZE)
            moment, _, text = file.read(_SLOT_SIZE).decode(errors="ignore").partition(" ")
        return Note(float(moment), text.strip())
    except (OSError, ValueError):
        return None


def _notes_file(program: Program) -> str:
    return os.path.join(state_folder(program), "latest")


class SessionState:
    """One session's folder. It has a JSON file for each kind and key, and holds none of the conversation.

    Attributes:
        folder: It does not exist until something is written.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder

    @classmethod
    def of(cls, options: Options, session_id: str) -> "SessionState":
        readable = "".join(filter(str.isalnum, session_id[:36]))
        return cls(os.path.join(sessions_folder(options), f"{readable}-{_digest(session_id)}"))

    def get(self, kind: str, key: str = "") -> Any:
        """None if there is none."""
        return _read(self._path(kind, key))

    def every(self, kind: str) -> list[Any]:
        """The values of one kind, in no order."""
        return [value for path in self._paths(kind) if (value := _read(path)) is not None]

    def put(self, kind: str, key: str, value: Any) -> None:
        os.replace(self._draft(value), self._path(kind, key))

    def add(self, kind: str, key: str = "", value: Any = True) -> bool:
        """Writes the value unless there is one. Of processes that try at once, just one gets True."""
        if os.path.exists(path := self._path(kind, key)):
            return False
        draft = self._draft(value)
        try:
            os.link(draft, path)
        except FileExistsError:
            return False
        finally:
            os.unlink(draft)
        return True

    def forget(self, kind: str) -> None:
        for path in self._paths(kind):
            with suppress(FileNotFoundError):
                os.unlink(path)

    def keep(self) -> None:
        """Marks the state as in use, since that of a session which has long been idle is removed."""
        with suppress(FileNotFoundError):
            os.utime(self.folder)

    def _paths(self, kind: str) -> list[str]:
        try:
            return [os.path.join(self.folder, name) for name in os.listdir(self.folder) if name.startswith(f"{kind}-")]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def _path(self, kind: str, key: str) -> str:
        return os.path.join(self.folder, f"{kind}-{_digest(key)}")

    def _draft(self, value: Any) -> str:
        path = os.path.join(self.folder, f".{os.urandom(8).hex()}")
        with open(path, "w", encoding="ascii", opener=open_private) as file:
            file.write(json.dumps(value))
        return path


#: The kinds of a session's files. How it began: its "scope", and the "earlier_bytes" of a transcript that was resumed.
BEGINNING = "beginning"
#: The path of one of its transcripts, and how far that has been recorded.
TRANSCRIPT, PROGRESS = "transcript", "progress"
#: Its group in a holdout.
DRAW = "draw"
#: That a piece of advice has been shown.
SHOWN = "shown"
#: What a run's metadata is to say of the advice: by "" for the start, by a prompt's text, or by a failed call's id.
ADVISED = "advised"
#: That a worker was started within some minute, to do what a lookup would not wait for.
CATCHING_UP = "catching_up"


def sessions_folder(options: Options) -> str:
    """Each store has its own, since a turn that one holds is still new to another."""
    return os.path.join(state_folder(options.program), f"sessions-{_digest(options.store)}")


def _read(path: str) -> Any:
    try:
        with open(path, "rb") as file:
            return json.load(file)
    except (FileNotFoundError, ValueError):  # A power cut can leave a file empty.
        return None


def _digest(text: str) -> str:
    data = text.encode(errors="replace")
    return f"{zlib.crc32(data):08x}{len(data):x}"
