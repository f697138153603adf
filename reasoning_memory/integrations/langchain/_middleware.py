"""The middleware's four hooks, each of which hands over to its graph's `Invocation`."""

import functools
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse, ToolCallRequest
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import Command

from ..._ingest.frameworks import Integration, harmless
from ..._ingest.trouble import logger
from ..._model.labels import SCOPE_KEY
from ..._runtime.forking import once_per_process
from ..._runtime.threads import block
from ._graphs import invocations_here, watch_graphs
from ._invocation import Invocation, plain
from ._prompt import task_position

_ToolResult = ToolMessage | Command[Any]

_FRAMEWORKS_KEYS = ("langgraph_", "checkpoint_", "ls_", "lc_", "__")

# The tools of a resumed run start at once, on several threads.
_starting = once_per_process(threading.RLock)

watch_graphs()


class ReasoningMiddleware(Integration[Runtime[Any]], AgentMiddleware[Any, Any]):
    """Records each run of a LangChain agent, and tells it what earlier runs learned.

        agent = create_agent(model, tools, middleware=[ReasoningMiddleware("runs.db")])

    The session is the config's `thread_id`. The user is its `user_id`, unless `user_identifier` names one: a function
    there gets the `Runtime`.

    Middleware earlier in the list wraps that which is later. List this one after any that turns a tool's exception into
    a message, to store the exception itself, and after any that reads the user's message, such as a tool selector.
    Replies and results are read from the graph's state, so what `PIIMiddleware` redacts is not stored, in either order.
    A summary is never taken for the task. A blocking `invoke` on the event loop that opened the store is recorded but
    gets no recall: use `ainvoke` there, or give a URL.

    Shown text is kept in the `AIMessage`'s `response_metadata`. The trace's metadata gets the config's `metadata`, and
    of its `configurable` only `scope`.

    Middleware hears nothing of a run that raises, so importing this module adds two callback handlers to every chain in
    the process. They only note when a graph ends.
    """

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        """Shows the model what was recalled, and records its reply. LangChain calls this."""
        if (invocation := self._invocation(request.state, is_async=False)) is None:
            return handler(request)
        invocation.before_model(request)
        _prepare_blocking(invocation, request)
        request = invocation.with_memory(request) or request
        with invocation.asking_model():
            try:
                response = handler(request)
            except Exception as error:
                if (second := invocation.second_try(request, error)) is None:
                    raise
                response = handler(second)
        return invocation.replied(response) or response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        """The async form of `wrap_model_call`."""
        if (invocation := self._invocation(request.state, is_async=True)) is None:
            return await handler(request)
        invocation.before_model(request)
        await invocation.prepare(request)
        request = invocation.with_memory(request) or request
        with invocation.asking_model():
            try:
                response = await handler(request)
            except Exception as error:
                if (second := invocation.second_try(request, error)) is None:
                    raise
                response = await handler(second)
        return invocation.replied(response) or response

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolResult]
    ) -> _ToolResult:
        """Records a call, with its result or its real error. LangChain calls this."""
        if (invocation := self._invocation(request.state, is_async=False)) is None:
            return handler(request)
        with invocation.calling_tool(request):
            return handler(request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolResult]]
    ) -> _ToolResult:
        """The async form of `wrap_tool_call`."""
        if (invocation := self._invocation(request.state, is_async=True)) is None:
            return await handler(request)
        with invocation.calling_tool(request):
            return await handler(request)

    @harmless
    def _invocation(self, state: Any, *, is_async: bool) -> Invocation | None:
        if (invocations := invocations_here(is_async)) is None:
            _warn_once("ReasoningMiddleware records nothing outside a graph, or if its callback manager is replaced.")
            return None
        with _starting():
            if self not in invocations:
                history, config = state["messages"], ensure_config()
                given = {**config.get("configurable", {}), **config.get("metadata", {})}
                run = self._begin_run(
                    get_runtime(),
                    plain(history[task_position(history) or 0 :]),
                    agent=given.get("lc_agent_name"),
                    session=given.get("thread_id"),
                    frameworks_user=given.get("user_id"),
                    config_metadata=_users_metadata(config),
                )
                invocations[self] = Invocation(run, history)
        return invocations[self]


def _users_metadata(config: RunnableConfig) -> dict[str, Any]:
    """LangChain copies values from `configurable` into the metadata. They may be secrets, so only the scope is kept."""
    settings, metadata = config.get("configurable", {}), config.get("metadata", {})
    copied = {key for key in metadata if key in settings and metadata[key] == settings[key]}
    kept = {key: value for key, value in metadata.items() if key not in copied and not key.startswith(_FRAMEWORKS_KEYS)}
    scope = settings.get(SCOPE_KEY)
    return ({SCOPE_KEY: scope} if isinstance(scope, str) else {}) | kept


@harmless
def _prepare_blocking(invocation: Invocation, request: ModelRequest[Any]) -> None:
    if not invocation.run.may_block:
        _warn_once("A blocking run on its store's own event loop gets no recall. Use ainvoke, or connect_sync.")
    elif invocation.run.has_questions:
        block(invocation.prepare(request))


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning(message)
