"""Server-sent events as JSON values. Not the client's own decoder, which has no limit on a line."""

import json
from collections.abc import Iterator
from typing import Any

from reasoning_memory._model.values import one_line

from .providers import ProviderError

MAX_EVENT_BYTES = 16_000_000


class EventDecoder:
    def __init__(self) -> None:
        self.done = self._failed = False
        self._line = bytearray()
        self._data = bytearray()
        self._after_return = False

    def feed(self, data: bytes) -> Iterator[Any]:
        if self._after_return:  # The other half of a CRLF.
            data = data.removeprefix(b"\n")
        self._after_return = data.endswith(b"\r")
        for piece in data.splitlines(keepends=True):
            self._line += piece
            if len(self._line) + len(self._data) > MAX_EVENT_BYTES:
                raise ProviderError(f"An event in the model's stream is past the limit of {MAX_EVENT_BYTES:,} bytes.")
            if piece.endswith((b"\n", b"\r")):
                line, self._line = self._line.removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n"), bytearray()
                if line.startswith(b"data:"):
                    self._data += line[5:] + b"\n"
                elif line.startswith(b"error:") or line.replace(b" ", b"") == b"event:error":
                    self._failed = True
                    self._data += line.partition(b"error")[2].removeprefix(b":")
                elif not line:
                    yield from self._dispatch()

    def finish(self) -> list[Any]:
        """A last event that lacks its blank line still counts, and one that was cut in two does not."""
        try:
            return list(self.feed(b"\n\n\n"))
        except ProviderError:
            return []

    def _dispatch(self) -> Iterator[Any]:
        text, self._data = self._data.strip().decode(errors="replace"), bytearray()
        if self._failed:
            yield {"error": text or "no detail"}
            return
        self.done = self.done or text == "[DONE]"
        if text and not self.done:
            try:
                yield json.loads(text)
            except (ValueError, RecursionError):
                raise ProviderError(
                    f"The model's stream has an event that is not JSON: {one_line(text, 200)}"
                ) from None
