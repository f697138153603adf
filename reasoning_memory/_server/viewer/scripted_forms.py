"""Answers a form that static/forms.js sent with where to go next, so that the next page is not rendered twice."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class ScriptedForms:
    """Turns the redirect that answers such a form into a 204, which keeps its `Location`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def without_redirect(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] == 303:
                message["status"] = 204
            await send(message)

        by_script = "x-sent-by-script" in Headers(scope=scope)
        await self._app(scope, receive, without_redirect if by_script else send)
