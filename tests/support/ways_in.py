"""Each way in, stopped half-way through a run. Entering one stores the first half, and gives what stores the rest."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from uuid import uuid4

from anyio.from_thread import start_blocking_portal
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import set_span_in_context
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from reasoning_agent import Tool, VisibleReasoningAgent
from reasoning_agent.testing import Reply, ScriptedModel
from reasoning_memory.formats import import_files
from reasoning_memory.integrations.pydantic_ai import ReasoningCapability
from reasoning_memory.otel import ReasoningSpanProcessor
from tests.formats.spans.support import model, openinference, tool
from tests.server.support import served, span

TASK, ANSWER = "Look twice.", "Found."


def chat_log(id, session, is_whole):
    call = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    messages = [{"role": "user", "content": TASK}, {"role": "assistant", "tool_calls": [call]}]
    rest = [{"role": "tool", "tool_call_id": "c1", "content": "seen"}, {"role": "assistant", "content": ANSWER}]
    return json.dumps({"id": str(id), "session_id": session, "messages": messages + rest * is_whole})


@contextmanager
def importing(store, url, session):
    def read(is_whole):
        Path("log.json").write_text(chat_log(id, session, is_whole))
        assert asyncio.run(import_files(store, "log.json")).problems == []

    id = uuid4()
    read(is_whole=False)
    yield lambda: read(is_whole=True)


def spans_of_a_run(session):
    """The attributes of the agent's span, and of those inside it."""
    inner = [model(calls=[("c1", "look", {})]), tool("look", {}, "seen", "c1"), model(ANSWER, results=[("c1", "seen")])]
    owner = {"session.id": session}
    return openinference("AGENT", TASK, ANSWER) | owner, [attributes | owner for attributes in inner]


@contextmanager
def span_processor(store, url, session):
    def report(*inner):
        for attributes in inner:
            tracer.start_span("span", set_span_in_context(agent), attributes=attributes).end()

    def carry_on():
        report(inner[2])
        agent.end()
        assert provider.force_flush()

    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(ReasoningSpanProcessor(store, max_spans=1))
    tracer, (outer, inner) = provider.get_tracer("test"), spans_of_a_run(session)
    agent = tracer.start_span("agent", attributes=outer)
    report(*inner[:2])
    assert provider.force_flush()
    yield carry_on
    provider.shutdown()


@contextmanager
def receiver(store, url, session):
    (outer, inner), trace = spans_of_a_run(session), uuid4().int
    spans = [span(2 + at, 1, 10 * at + 10, 10 * at + 15, attributes, trace) for at, attributes in enumerate(inner)]
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(served(url)) as server:
        portal.call(server.send, *spans[:2])
        yield lambda: portal.call(server.send, spans[2], span(1, None, 5, 70, outer, trace))


@contextmanager
def stopped_in_a_tool(store, session, run):
    """`run(look)` runs an agent whose tool is `look`."""

    def look() -> str:
        """Looks."""
        assert go_on.wait(60)
        return "seen"

    def carry_on():
        go_on.set()
        running.result()

    go_on = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run, look)
        try:
            while not store.get_session_traces(session) and not running.done():
                time.sleep(0.01)
            yield carry_on
        finally:
            carry_on()


@contextmanager
def our_agent(store, url, session):
    def run(look):
        tools = [Tool("look", "", {}, look)]
        agent = VisibleReasoningAgent(tools, "m", "none", scripted.base_url, store=store, show_reasoning=False)
        assert not agent.run(TASK, session_id=session).recovered

    with (
        ScriptedModel([Reply(tool_calls=[("look", {})]), ANSWER]) as scripted,
        stopped_in_a_tool(store, session, run) as go,
    ):
        yield go


@contextmanager
def integration(store, url, session):
    def reply(messages, info):
        return ModelResponse([ToolCallPart("look", {}) if len(messages) == 1 else TextPart(ANSWER)])

    def run(look):
        agent = Agent(FunctionModel(reply), tools=[look], capabilities=[capability])
        asyncio.run(agent.run(TASK, conversation_id=session))

    with closing(ReasoningCapability(store, recall=0)) as capability, stopped_in_a_tool(store, session, run) as go:
        yield go


WAYS_IN = [importing, span_processor, receiver, our_agent, integration]


def race(way_in, store, other, url, deletes, head_start):
    """Has the client `other` grade the run, or delete it, while the rest is stored. Gives what is left of it.

    `head_start` is the writer's, in seconds. With None, `other` is done before the writer goes on.
    """
    session = f"race-{uuid4().hex}"
    with way_in(store, url, session) as carry_on, ThreadPoolExecutor(1) as pool:
        (begun,) = other.get_session_traces(session)
        other.grade(begun.id, None, lesson="An early lesson.")
        writing = None if head_start is None else pool.submit(carry_on)
        time.sleep(head_start or 0)
        if deletes:
            assert other.delete_trace(begun.id)
        else:
            other.grade(begun.id, False, lesson="Look once.", metadata={"by": "ann"})
        (writing or pool.submit(carry_on)).result()
    left = other.get_session_traces(session)
    if not deletes:
        (run,) = left
        assert (run.success, run.lesson, run.metadata["by"], run.outcome) == (False, "Look once.", "ann", ANSWER)
        assert [[call.result for call in step.tool_calls] for step in run.steps] == [["seen"], []]
    elif way_in is importing:  # A log that is imported after the deletion is a new run, with nothing of the old.
        assert [run.lesson for run in left] in ([], [None])
    else:
        assert left == []
    return left
