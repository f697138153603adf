"""A store over HTTP takes the same values as a local one, and refuses the same, in the same words."""

import re
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import uuid4

import numpy as np
import pytest

from reasoning_memory import (
    EntityRef,
    Lesson,
    ReasoningMemoryError,
    ReasoningStep,
    ReasoningTrace,
    ToolCall,
    TraceOutcome,
    connect,
)
from reasoning_memory._model.values import MAX_DEPTH, storable
from reasoning_memory._store.remote.connection import Connection
from reasoning_memory._store.remote.operations import METHODS
from reasoning_memory.testing._support import AngleEmbedder

ODD_VALUES = [None, "", "odd \ud800", b"b\xff", float("nan"), -1, np.int64(2), [1], {1: Decimal(2)}, date(2026, 1, 2)]
MORE_VALUES = [
    True,
    0.5,
    2**70,
    "7",
    "x" * 1001,
    ("a", "b"),
    {},
    uuid4(),
    EntityRef(name="n"),
    datetime.max.replace(tzinfo=UTC),
]
AT = datetime(2026, 1, 1, tzinfo=UTC)
CALL = ToolCall(tool_name="look", status="pending", created_at=AT)
RUN = ReasoningTrace(
    session_id="s", task="@0 task", started_at=AT, success=True, steps=[ReasoningStep(tool_calls=[CALL], created_at=AT)]
)
LESSON = Lesson(text="Look first.", created_at=AT, updated_at=AT)
REQUIRED = {
    "trace_id": RUN.id,
    "step_id": RUN.steps[0].id,
    "call_id": CALL.id,
    "lesson_id": LESSON.id,
    "prefix": str(RUN.id)[:8],
    "session_id": "s",
    "success": False,
    "trace_ids": [RUN.id],
    "traces": [RUN],
    "lessons": [LESSON],
    "before": RUN,
    "after": RUN,
    "arguments": {},
    "metadata": {},
}


async def outcome_of(store, name, arguments):
    """What the call gives or raises, without the ids and times that are new each time."""
    try:
        answer = getattr(store, name)(**arguments)
        found = repr([trace async for trace in answer] if name == "iter_traces" else await answer)
    except ReasoningMemoryError as error:
        found = f"{next(kind for kind in type(error).__mro__ if kind.__name__ != 'TooLargeError').__name__}: {error}"
    return re.sub(r"UUID\('[^']*'\)|datetime\.datetime\([^)]*\)+|[-\w]{36}", "", found)


async def differences(url, operations, values):
    found = []
    async with connect(url) as remote, connect("local.db", embedder=AngleEmbedder()) as local:
        for operation in operations:
            parameters = operation.parameters
            given = {name: REQUIRED.get(name, "@0 task") for name in parameters if parameters[name].default is ...}
            for name, value in ((name, value) for name in parameters for value in values):
                outcomes = []
                for store in (local, remote):
                    if not await store.get_trace(RUN.id) or operation.role != "read":
                        await store.delete_traces([trace.id for trace in await store.list_traces()])
                        await store.put_traces([RUN])
                        await store.put_lessons([LESSON])
                    try:
                        outcomes.append(await outcome_of(store, operation.name, given | {name: value}))
                    except (TypeError, ValueError, AttributeError):
                        break  # The local store has no answer of its own to compare with.
                else:
                    found += [(operation.name, name, value, *outcomes)] * (outcomes[0] != outcomes[1])
    return found


async def test_odd_arguments_have_the_same_outcome(serve):
    operations = [operation for operation in METHODS if operation.name in ("record_tool_call", "recall")]
    assert await differences(serve(embedder=AngleEmbedder()), operations, ODD_VALUES[2:5]) == []


@pytest.mark.long
@pytest.mark.parametrize("operation", METHODS, ids=lambda operation: operation.name)
async def test_every_odd_argument_of_every_method_has_the_same_outcome(serve, operation):
    assert await differences(serve(embedder=AngleEmbedder()), [operation], ODD_VALUES + MORE_VALUES) == []


async def test_the_deepest_value_that_a_store_takes_goes_both_ways(serve):
    deep = []
    for _ in range(MAX_DEPTH):
        deep = [deep]
    async with connect(serve()) as store:
        step = await store.add_step((await store.start_trace("s", "task")).id)
        assert (await store.record_tool_call(step.id, "tool", {}, result=deep)).result == storable(deep)
        (trace,) = await store.get_session_traces("s")
        await store.put_traces([trace])
        assert [one async for one in store.iter_traces()] == [trace]


async def test_a_call_that_does_not_fit_the_signature_is_a_type_error(serve):
    async with connect(serve()) as store:
        with pytest.raises(TypeError, match=r"recall\(\) got an unexpected keyword argument 'user'"):
            await store.recall("task", user="ann")


async def test_no_secret_leaves_the_process(serve, monkeypatch):
    sent, send = [], Connection.send

    async def overheard(self, operation, body):
        sent.append(body)
        return await send(self, operation, body)

    monkeypatch.setattr(Connection, "send", overheard)
    secret = "use hunter2"
    holding = {"metadata": {"k": secret}, "outcome": TraceOutcome(success=True, summary=secret, metrics={secret: 1})}
    holding |= {"arguments": {secret: secret}, "descriptions": {"tool": secret}, "touched_entities": [{"name": secret}]}
    holding |= {"traces": [RUN.model_copy(update={"task": secret})], "lessons": [Lesson(text=secret)]}
    holding |= dict.fromkeys(("before", "after"), holding["traces"][0])
    not_redacted = ("session_id", "user_identifier", "scope", "exclude_session", "status", "by", "prefix")
    not_redacted += ("tool", "tool_name", "failed_tool", "replaces", "source", "twins_of", "success")
    async with connect(serve(), redact=lambda text: text.replace("hunter2", "***")) as store:
        for operation in METHODS:
            arguments = {}
            for name, parameter in operation.parameters.items():
                is_text = str in parameter.kinds or name == "result"
                if name in holding or (is_text and name not in not_redacted and name not in REQUIRED):
                    arguments[name] = holding.get(name, secret)
                elif parameter.default is ...:
                    arguments[name] = REQUIRED.get(name, "name")
            await store.put_traces([RUN])
            before = len(sent)
            assert await outcome_of(store, operation.name, arguments) and len(sent) > before, operation.name
    assert not [body for body in sent if b"hunter2" in body]


async def test_a_filter_that_holds_a_secret_does_not_match_other_secrets(serve):
    async with connect(serve(), redact=lambda text: re.sub(r"\w+@example\.com", "***", text)) as store:
        await store.start_trace("s", "Write to ann@example.com", metadata={"email": "ann@example.com"})
        assert await store.list_traces(metadata={"email": "bob@example.com"}) == []
        assert await store.list_traces(contains="bob@example.com") == []
        assert len(await store.list_traces(contains="Write to")) == 1
