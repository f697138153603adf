"""The API as an ASGI app: it checks the role, reads the request, and calls the store."""

import asyncio
import logging
from contextlib import ExitStack
from urllib.parse import quote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from ..._model.errors import (
    AuthenticationError,
    EmbedderError,
    InvalidInputError,
    NotSupportedError,
    ReasoningMemoryError,
    StorageError,
    UnavailableError,
)
from ..._model.values import clip
from ..._store import local
from ..._store.remote.description import API_PATH, KEY_HEADER, LEFT_OUT_HEADER, MISSING_MODEL_HEADER, Operation
from ..._store.remote.internal import LARGEST_REQUEST
from ..._store.store import Store
from .. import roles
from ..bodies import Bodies, RefusedError, media_type_of
from . import paging
from .repeats import id_of_write, write_once
from .requests import arguments_in
from .responses import JSON, refusal, status_of
from .routes import ROUTES

logger = logging.getLogger("reasoning_memory")

_DOCUMENT = "openapi.json"
_UPLOAD_SECONDS = 60
# A body of up to this many bytes is decoded at once, on the loop.
_SMALL_BODY = 256_000


def build_api(store: Store) -> ASGIApp:
    """The API for one store. It routes by the whole path, and takes the caller's role from the ASGI scope.

    Raises:
        NotSupportedError: The store is itself another server's.
    """
    if local.is_remote(store):
        raise NotSupportedError("memory+http", "serve", "Give its clients the URL of the server that has the store.")
    return _Api(store)


class _Api:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._bodies = Bodies(LARGEST_REQUEST, 2 * LARGEST_REQUEST, _UPLOAD_SECONDS, "Send less at a time.")
        # A body takes several times its size while it is decoded, so large ones take turns.
        self._decoding = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await self._respond(Request(scope, receive))
        await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        name = request.scope["path"].partition(f"{API_PATH}/")[2]
        methods = ("GET", "HEAD") if name == _DOCUMENT else ("POST",)
        if name != _DOCUMENT and name not in ROUTES:
            way_out = f"{API_PATH}/{_DOCUMENT} lists its operations. A newer release of the server may have more."
            return refusal(404, NotSupportedError("memory+http", repr(clip(name, 80)), way_out))
        if request.method not in methods:
            return refusal(405, InvalidInputError(f"Use {methods[0]} here."), {"Allow": ", ".join(methods)})
        if name == _DOCUMENT:
            from .openapi import document  # Few servers are ever asked for it.

            return Response(await asyncio.to_thread(document), media_type=JSON)
        operation, role = ROUTES[name], roles.role_of(request.scope)
        if not roles.allows(role, operation.role):
            return refusal(403, AuthenticationError(roles.refusal(role, operation.role)))
        try:
            with ExitStack() as held:
                return await self._serve(request, operation, roles.allows(role, "admin"), held)
        except ClientDisconnect:
            return Response(status_code=400)
        except RefusedError as refused:
            kind = UnavailableError if refused.status in (408, 503) else InvalidInputError
            return refusal(refused.status, kind(str(refused)))
        except ReasoningMemoryError as error:
            if isinstance(error, EmbedderError) and not local.info_of(self._store).has_embedder:
                # The store's own advice is to open it with one, which a client cannot do.
                return refusal(status_of(error), EmbedderError(local.SERVER_HAS_NO_EMBEDDER))
            return refusal(status_of(error), error)
        except Exception as error:
            logger.exception("The API's %s failed.", name)
            return refusal(500, StorageError(f"The server failed with {type(error).__name__}. Its log says more."))

    async def _serve(self, request: Request, operation: Operation, may_delete: bool, held: ExitStack) -> Response:
        if media_type_of(request) != JSON and request.headers.get("content-length") != "0":
            raise RefusedError(415, f"Send the header `Content-Type: {JSON}`.")
        body = await self._bodies.read(request, held)
        if len(body) <= _SMALL_BODY and "content-encoding" not in request.headers:
            arguments = arguments_in(body, operation)
        else:
            async with self._decoding:
                body = await self._bodies.unzipped(request, body, held)
                arguments = await asyncio.to_thread(arguments_in, body, operation)
        if operation.is_paged:
            answer = await paging.read_page(self._store, operation, arguments)
        else:
            function = operation.function if may_delete else operation.without_deleting or operation.function
            if operation.role != "read" and (key := request.headers.get(KEY_HEADER)):
                result = await write_once(
                    self._store, operation, function, arguments, id_of_write(key, operation, body)
                )
            else:
                result = await function(self._store, **arguments)
            answer = (
                paging.whole_list(operation, result) if operation.gives_list else operation.result.dump_json(result)
            )
        return Response(answer, headers=self._notes(operation), media_type=JSON)

    def _notes(self, operation: Operation) -> dict[str, str]:
        """Tells a search's caller what the server's own log warns of."""
        if "wait" not in operation.parameters:
            return {}
        notes = {
            LEFT_OUT_HEADER: str(local.texts_left_out(self._store) or ""),
            MISSING_MODEL_HEADER: quote(local.missing_model(self._store), safe=" ,:/`"),
        }
        return {name: note for name, note in notes.items() if note}
