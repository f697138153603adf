"""Which role each of the viewer's forms needs."""

from starlette.requests import Request
from starlette.routing import compile_path
from starlette.types import ASGIApp, Receive, Scope, Send

from ..roles import Role, allows, refusal, role_of
from .rendering import Viewer

#: Any other request but a GET needs `admin`, so a form that is not listed here is closed rather than open.
FORM_ROLES: dict[str, Role] = {
    "/runs/{id}/changes": "read",
    "/runs/{id}/grade": "write",
    "/runs/{id}/undo": "write",
    "/lessons/new": "write",
    "/lessons/{id}": "write",
}
_PATTERNS = {compile_path(path)[0]: role for path, role in FORM_ROLES.items()}


class RoleCheck:
    """Refuses a form that the request's role may not send."""

    def __init__(self, app: ASGIApp, viewer: Viewer) -> None:
        self._app, self._viewer = app, viewer

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        role, needed, app = role_of(scope), _role_needed(scope), self._app
        if not allows(role, needed):
            app = await self._viewer.page(Request(scope), "error", 403, problem=refusal(role, needed))
        await app(scope, receive, send)


def _role_needed(scope: Scope) -> Role:
    if scope["method"] in ("GET", "HEAD"):
        return "read"
    return next((role for pattern, role in _PATTERNS.items() if pattern.fullmatch(scope["path"])), "admin")
