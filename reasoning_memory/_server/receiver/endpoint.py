"""`POST /v1/traces`, as the OTLP/HTTP specification has it."""

import asyncio
import gzip
import io
import zlib
from contextlib import ExitStack

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from ..._model.errors import InvalidInputError, describe
from ..._redaction.intake import Intake
from ...formats._spans import Span
from . import wire
from .cleaning import cleaned
from .counting import TooManyError
from .limits import Limits
from .recorder import Recorder

_RETRY_AFTER = {"Retry-After": "1"}


class _Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Endpoint:
    """Answers 200 only once the recorder has made the spans durable."""

    def __init__(self, recorder: Recorder, intake: Intake, limits: Limits) -> None:
        self._recorder, self._intake, self._limits = recorder, intake, limits
        self._size_in_flight = 0
        # A body takes several times its size while it is decoded, so they take turns.
        self._decoding = asyncio.Lock()

    async def export(self, request: Request) -> Response:
        """Takes one batch of spans."""
        try:
            with ExitStack() as held:
                refusals = await self._take(request, held)
        except ClientDisconnect:
            return Response(status_code=400)
        except _Refusal as refusal:
            self._recorder.warn(f"A batch of spans was answered with {refusal.status}. {refusal}")
            return wire.failure(request, refusal.status, str(refusal), _RETRY_AFTER if refusal.status == 503 else None)
        for reason in set(refusals):
            self._recorder.warn(f"A span was refused. {reason}")
        return wire.accepted(request, refusals)

    async def _take(self, request: Request, held: ExitStack) -> list[str]:
        media_type, encoding = wire.media_type_of(request), request.headers.get("content-encoding", "identity").lower()
        if media_type not in (wire.PROTOBUF, wire.JSON):
            raise _Refusal(415, f"The Content-Type must be {wire.PROTOBUF} or {wire.JSON}.")
        if encoding not in ("gzip", "identity"):
            raise _Refusal(415, "The Content-Encoding must be gzip, or left out.")
        body = await self._body(request, held)
        async with self._decoding:
            if encoding == "gzip":
                packed_size, body = len(body), await asyncio.to_thread(self._unzipped, body)
                self._hold(max(0, len(body) - packed_size), held)
            spans, refusals = await asyncio.to_thread(self._decoded, body, media_type)
        del body
        try:
            async with asyncio.timeout(self._limits.store_time):
                return refusals + await self._recorder.record(spans)
        except TimeoutError:
            raise _Refusal(503, f"The store did not take the spans in {self._limits.store_time:g} seconds.") from None
        except Exception as error:
            # Not 500, after which exporters drop the batch. A full disk may soon be mended, and any other failure
            # may have come from another request that was written with this one.
            raise _Refusal(503, describe(error)) from error

    async def _body(self, request: Request, held: ExitStack) -> bytes:
        chunks, size = [], 0
        try:
            async with asyncio.timeout(self._limits.upload_time):
                async for chunk in request.stream():
                    size += len(chunk)
                    self._require_size(size)
                    self._hold(len(chunk), held)
                    chunks.append(chunk)
        except TimeoutError:
            raise _Refusal(408, f"The body did not arrive in {self._limits.upload_time:g} seconds.") from None
        return b"".join(chunks)

    def _unzipped(self, body: bytes) -> bytes:
        try:
            with gzip.GzipFile(fileobj=io.BytesIO(body)) as file:
                plain = file.read(self._limits.request_size + 1)
        except (OSError, EOFError, zlib.error):
            raise _Refusal(400, "The body is not valid gzip.") from None
        self._require_size(len(plain))
        return plain

    def _decoded(self, body: bytes, media_type: str) -> tuple[list[Span], list[str]]:
        """The spans that can be kept, and a reason for each that cannot."""
        try:
            readers = wire.span_readers(body, media_type, self._limits)
        except TooManyError as error:
            raise _Refusal(413, str(error)) from None
        except InvalidInputError as error:
            raise _Refusal(400, str(error)) from None
        spans, refusals, intake = [], [], self._intake.for_one_batch()
        for read in readers:
            try:
                spans.append(cleaned(read(), intake))
            except InvalidInputError as error:
                refusals.append(str(error))
        return spans, refusals

    def _require_size(self, size: int) -> None:
        if size > (limit := self._limits.request_size):
            raise _Refusal(413, f"A batch may be {limit:,} bytes, unzipped. Lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE.")

    def _hold(self, size: int, held: ExitStack) -> None:
        """Counts the bytes as in flight until the request is over."""
        if self._size_in_flight + size > self._limits.size_in_flight:
            raise _Refusal(503, "The server is overloaded.")
        self._size_in_flight += size
        held.callback(self._release, size)

    def _release(self, size: int) -> None:
        self._size_in_flight -= size
