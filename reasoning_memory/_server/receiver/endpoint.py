"""`POST /v1/traces`, as the OTLP/HTTP specification has it."""

import asyncio
from contextlib import ExitStack

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from ..._model.errors import InvalidInputError, describe
from ..._redaction.intake import Intake
from ...formats._spans import Span
from ..bodies import Bodies, RefusedError, media_type_of
from . import wire
from .cleaning import Cleaner
from .counting import TooManyError
from .limits import Limits
from .recorder import Recorder

_RETRY_AFTER = {"Retry-After": "1"}


class Endpoint:
    """Answers 200 only once the recorder has made the spans durable."""

    def __init__(self, recorder: Recorder, intake: Intake, limits: Limits) -> None:
        self._recorder, self._intake, self._limits = recorder, intake, limits
        advice = "Lower OTEL_BSP_MAX_EXPORT_BATCH_SIZE."
        self._bodies = Bodies(limits.request_size, limits.size_in_flight, limits.upload_time, advice)
        # A body takes several times its size while it is decoded, so they take turns.
        self._decoding = asyncio.Lock()

    async def export(self, request: Request) -> Response:
        """Takes one batch of spans."""
        try:
            with ExitStack() as held:
                refusals = await self._take(request, held)
        except ClientDisconnect:
            return Response(status_code=400)
        except RefusedError as refusal:
            self._recorder.warn(f"A batch of spans was answered with {refusal.status}. {refusal}")
            return wire.failure(request, refusal.status, str(refusal), _RETRY_AFTER if refusal.status == 503 else None)
        for reason in set(refusals):
            self._recorder.warn(f"A span was refused. {reason}")
        return wire.accepted(request, refusals)

    async def _take(self, request: Request, held: ExitStack) -> list[str]:
        media_type = media_type_of(request)
        if media_type not in (wire.PROTOBUF, wire.JSON):
            raise RefusedError(415, f"The Content-Type must be {wire.PROTOBUF} or {wire.JSON}.")
        body = await self._bodies.read(request, held)
        async with self._decoding:
            body = await self._bodies.unzipped(request, body, held)
            spans, refusals = await asyncio.to_thread(self._decoded, body, media_type)
        del body
        try:
            async with asyncio.timeout(self._limits.store_time):
                return refusals + await self._recorder.record(spans)
        except TimeoutError:
            raise RefusedError(
                503, f"The store did not take the spans in {self._limits.store_time:g} seconds."
            ) from None
        except Exception as error:
            # Not 500, after which exporters drop the batch. A full disk may soon be mended, and any other failure
            # may have come from another request that was written with this one.
            raise RefusedError(503, describe(error)) from error

    def _decoded(self, body: bytes, media_type: str) -> tuple[list[Span], list[str]]:
        """The spans that can be kept, and a reason for each that cannot."""
        try:
            readers = wire.span_readers(body, media_type, self._limits)
        except TooManyError as error:
            raise RefusedError(413, str(error)) from None
        except InvalidInputError as error:
            raise RefusedError(400, str(error)) from None
        spans, refusals, cleaner = [], [], Cleaner(self._intake)
        for read in readers:
            try:
                spans.append(cleaner.cleaned(read()))
            except InvalidInputError as error:
                refusals.append(str(error))
        return spans, refusals
