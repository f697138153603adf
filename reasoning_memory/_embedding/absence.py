"""Remembers that a model could not be had, so that not every search waits for a download to time out.

The note is a file in Hugging Face's cache, because each command is a process of its own.
"""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

RETRY_AFTER_MINUTES = 10


class Absence:
    """The latest failure to get one model."""

    def __init__(self, model: str) -> None:
        self._model = model
        # For a process that cannot write the file.
        self._noted_at, self._reason = 0.0, ""

    def note(self, reason: str) -> None:
        self._noted_at, self._reason = time.time(), reason
        with suppress(OSError):
            self._file().parent.mkdir(parents=True, exist_ok=True)
            self._file().write_text(reason, encoding="utf-8")

    def forget(self) -> None:
        self._noted_at = 0.0
        with suppress(OSError):
            self._file().unlink()

    def recent_reason(self) -> str | None:
        """Why the model could not be had, if that was lately."""
        with suppress(OSError, ValueError):
            if _is_recent(self._file().stat().st_mtime):
                return self._file().read_text(encoding="utf-8")
        return self._reason if _is_recent(self._noted_at) else None

    def _file(self) -> Path:
        # A failure says nothing of another mirror, or of being online again.
        attempt = repr([self._model, os.environ.get("HF_ENDPOINT"), os.environ.get("HF_HUB_OFFLINE")])
        return hub_cache() / ".locks" / f"reasoning-memory-{hashlib.sha256(attempt.encode()).hexdigest()[:16]}.missing"


def hub_cache() -> Path:
    """Hugging Face's cache, by its library's own rule. To import that would take longer than a search by words."""
    home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    chosen = os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE")
    return Path(os.path.expandvars(os.path.expanduser(chosen or Path(home, "hub"))))


def _is_recent(moment: float) -> bool:
    return abs(time.time() - moment) < 60 * RETRY_AFTER_MINUTES
