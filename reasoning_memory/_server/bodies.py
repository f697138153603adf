"""Reads requests' bodies within limits on size, time and memory."""

import asyncio
import gzip
import io
import zlib
from contextlib import ExitStack

from starlette.requests import Request


class RefusedError(Exception):
    """A request that is to be answered with this status."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def media_type_of(request: Request) -> str:
    """The request's content type, without its parameters."""
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


class Bodies:
    """Each method raises `RefusedError`. `held` lasts as long as the request, whose bytes count as in flight.

    Args:
        largest: The size of one body, unzipped, in bytes.
        in_flight: The size of all the bodies whose requests are under way.
        upload_time: How many seconds a body may take to arrive.
        advice: What to do about a body that is too large.
    """

    def __init__(self, largest: int, in_flight: int, upload_time: float, advice: str) -> None:
        self._largest, self._room, self._upload_time, self._advice = largest, in_flight, upload_time, advice

    async def read(self, request: Request, held: ExitStack) -> bytes:
        """The body as it was sent. One that says that it is too large is refused before any of it is read."""
        if _encoding_of(request) not in ("gzip", "identity"):
            raise RefusedError(415, "The Content-Encoding must be gzip, or left out.")
        if (declared := request.headers.get("content-length", "")).isdecimal():
            self._require_size(int(declared))
        chunks, size = [], 0
        try:
            async with asyncio.timeout(self._upload_time):
                async for chunk in request.stream():
                    size += len(chunk)
                    self._require_size(size)
                    self._hold(len(chunk), held)
                    chunks.append(chunk)
        except TimeoutError:
            raise RefusedError(408, f"The body did not arrive in {self._upload_time:g} seconds.") from None
        return b"".join(chunks)

    async def unzipped(self, request: Request, body: bytes, held: ExitStack) -> bytes:
        """The body, unzipped if it was sent so. It may grow a thousandfold, so callers should take turns."""
        if _encoding_of(request) != "gzip":
            return body
        plain = await asyncio.to_thread(self._unzip, body)
        self._hold(max(0, len(plain) - len(body)), held)
        return plain

    def _unzip(self, body: bytes) -> bytes:
        try:
            with gzip.GzipFile(fileobj=io.BytesIO(body)) as file:
                plain = file.read(self._largest + 1)
        except (OSError, EOFError, zlib.error):
            raise RefusedError(400, "The body is not valid gzip.") from None
        self._require_size(len(plain))
        return plain

    def _require_size(self, size: int) -> None:
        if size > self._largest:
            raise RefusedError(413, f"A request may be {self._largest:,} bytes, unzipped. {self._advice}")

    def _hold(self, size: int, held: ExitStack) -> None:
        if size > self._room:
            raise RefusedError(503, "The server is overloaded.")
        self._room -= size
        held.callback(self._release, size)

    def _release(self, size: int) -> None:
        self._room += size


def _encoding_of(request: Request) -> str:
    return request.headers.get("content-encoding", "identity").lower()
