"""MCP at /mcp. The token's role decides which tools there are, and the URL may fix a user and a scope."""

from functools import lru_cache, partial
from urllib.parse import parse_qsl

from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from ..._model import checks as check
from ..._model.errors import InvalidInputError
from ..._store.store import Store
from ..roles import allows, role_of
from .server import build_server

# The gate has checked the host and the origin.
_UNCHECKED = TransportSecuritySettings(enable_dns_rebinding_protection=False)
_SERVERS_KEPT = 32
_INVALID_REQUEST = -32600
_URL_FORM = "An MCP URL is /mcp?user=NAME&scope=NAME. Either may be left out, and nothing else may be added."


class McpEndpoint:
    """It keeps no sessions, so each request has just the rights that its token has at that moment."""

    def __init__(self, store: Store) -> None:
        self._server_for = lru_cache(_SERVERS_KEPT)(partial(build_server, store))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            user, fixed_scope = _user_and_scope(scope["query_string"])
        except InvalidInputError as error:
            body = {"jsonrpc": "2.0", "id": None, "error": {"code": _INVALID_REQUEST, "message": str(error)}}
            await JSONResponse(body, 400)(scope, receive, send)
            return
        server = self._server_for(user=user, scope=fixed_scope, read_only=not allows(role_of(scope), "write"))
        # This gives the server a new session manager, which can be run only once.
        app = server.streamable_http_app(stateless_http=True, json_response=True, transport_security=_UNCHECKED)
        async with server.session_manager.run():
            await app(scope, receive, send)


def _user_and_scope(query: bytes) -> tuple[str | None, str | None]:
    """A mistyped name is refused, since passing over it would show the model everyone's runs."""
    try:
        pairs = parse_qsl(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeError:
        raise InvalidInputError(f"The URL is not UTF-8. {_URL_FORM}") from None
    given = dict(pairs)
    if len(given) < len(pairs) or given.keys() - {"user", "scope"}:
        raise InvalidInputError(_URL_FORM)
    return check.optional_name(given.get("user"), "The URL's user"), check.scope_filter(given.get("scope"))
