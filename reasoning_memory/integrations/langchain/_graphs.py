"""Tells which invocation of a graph a hook is running in, and ends its runs when it ends.

Middleware has no hook for a run that raises, reaches its limit, pauses or is abandoned, and `before_agent` and
`after_agent` would add steps to the graph. Callbacks hear of every ending, so two handlers are registered for the whole
process, as LangChain's tracers are.
"""

from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook

from ..._runtime.threads import running_loop
from ._invocation import Invocation

#: For each node that is running, and each chain inside one: the id of its graph's invocation.
_graph_of: dict[UUID, UUID] = {}
_nodes: set[UUID] = set()
#: For each graph's invocation: what each middleware of ours has recorded of it.
_blocking: dict[UUID, dict[object, Invocation]] = {}
_awaited: dict[UUID, dict[object, Invocation]] = {}


def invocations_here(is_async: bool) -> dict[object, Invocation] | None:
    """Those of the graph that is calling, by middleware. None if no graph is, or its callbacks were replaced."""
    callbacks = (var_child_runnable_config.get() or {}).get("callbacks")  # `ensure_config` would copy all of it.
    caller = callbacks.parent_run_id if isinstance(callbacks, BaseCallbackManager) else None
    if caller is None or (graph := _graph_of.get(caller)) is None:
        return None
    return (_awaited if is_async else _blocking).setdefault(graph, {})


def watch_graphs() -> None:
    """Registers the handlers."""
    for handler in (_Watcher(), _AsyncWatcher()):
        variable: ContextVar[BaseCallbackHandler | None] = ContextVar("reasoning_memory", default=handler)
        register_configure_hook(variable, inheritable=True)


class _ChainHandler(BaseCallbackHandler):
    run_inline = True
    ignore_llm = ignore_chat_model = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True


class _Watcher(_ChainHandler):
    def on_chain_start(
        self,
        serialized: Any,
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: list[str] | None = None,
        **kwargs: Any,
    ) -> None:
        is_node = any(tag.startswith("graph:step:") for tag in tags or [])
        if parent_run_id and (graph := parent_run_id if is_node else _graph_of.get(parent_run_id)):
            _graph_of[run_id] = graph
            if is_node:
                _nodes.add(run_id)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if (graph := _graph_of.pop(run_id, None)) and run_id in _nodes:
            _nodes.discard(run_id)
            for invocation in [*_blocking.get(graph, {}).values(), *_awaited.get(graph, {}).values()]:
                invocation.node_ended(outputs)
        for invocation in _blocking.pop(run_id, {}).values():
            invocation.run.end_blocking(invocation.finish(outputs))

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        _graph_of.pop(run_id, None)
        _nodes.discard(run_id)
        for invocation in _blocking.pop(run_id, {}).values():
            invocation.run.end_blocking(invocation.fail(error))


class _AsyncWatcher(_ChainHandler):
    @property
    def ignore_chain(self) -> bool:
        """For each event of a blocking chain, LangChain would start an event loop to call this handler."""
        return not _awaited or running_loop() is None

    async def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        for invocation in _awaited.pop(run_id, {}).values():
            await invocation.finish(outputs)

    async def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        for invocation in _awaited.pop(run_id, {}).values():
            await invocation.fail(error)
