"""The contract for writing."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import uuid4

import numpy as np
import pytest

from .._model.errors import InvalidInputError, NotFoundError, ReasoningMemoryError
from .._model.protocol import HookContext
from .._model.records import (
    Capability,
    EntityRef,
    ReasoningStep,
    ReasoningTrace,
    Tool,
    ToolCall,
    TraceOutcome,
    calls_of,
)
from .._redaction.intake import Intake
from .._store.merging import merge_runs
from .._store.store import Store
from .._store.streaming_recorder import StreamingTraceRecorder
from .._store.views import RunView
from ._support import START, AngleEmbedder, Clients, Fixtures, made, read, refuses

_JSON_VALUES: list[Any] = [{}, [], 0, 0.0, False, "", "123", "null", "a\x00b", "中文 🎉", 2**70, -1.5e300]
_JSON_VALUES += [{"a": {"b": [{"c": None}]}}, "'; DROP TABLE traces; -- }) DETACH DELETE n //"]


@dataclass
class _Point:
    x: int


class RecordingContract(Fixtures):
    async def test_a_second_client_reads_each_call_under_its_step(self, clients: Clients, session: str) -> None:
        writer = await clients.open(None)
        trace = await writer.start_trace(session, "plan")
        for names in (["b", "a"], ["c"]):
            step = await writer.add_step(str(trace.id), thought="t", action="a", observation="o")
            for name in names:
                await writer.record_tool_call(str(step.id), name, {"n": name}, result=[name], duration_ms=4)
        await writer.close()
        (found,) = await (await clients.open(None)).get_session_traces(session)
        assert [[call.tool_name for call in step.tool_calls] for step in found.steps] == [["b", "a"], ["c"]]
        assert [(s.step_number, s.thought, s.action, s.observation) for s in found.steps] == [(1, *"tao"), (2, *"tao")]
        assert (found.id == trace.id) == (Capability.DURABLE_TRACES in writer.capabilities)

    async def test_every_field_reads_back_as_the_write_gave_it(self, client: Store, session: str) -> None:
        message, entity = uuid4(), EntityRef(name="Oslo", type="CITY")
        trace = await client.reasoning.start_trace(
            session, "task", metadata={"k": [1]}, user_identifier="u", triggered_by_message_id=str(message)
        )
        step = await client.add_step(trace.id, thought="t", metadata={"usage": {"prompt_tokens": 1}})
        extras: dict[str, Any] = {"message_id": "m-1", "touched_entities": [entity], "metadata": {"m": None}}
        call = await client.record_tool_call(step.id, "x", {}, status="failure", error="e", duration_ms=0, **extras)
        empty = await client.add_step(trace.id)
        whole = await read(client, trace)
        assert whole == trace.model_copy(update={"steps": [step.model_copy(update={"tool_calls": [call]}), empty]})
        assert (whole.triggered_by_message_id, call.message_id, call.touched_entities) == (message, "m-1", [entity])
        assert abs(whole.started_at - datetime.now(UTC)) < timedelta(minutes=10)
        assert ReasoningTrace.model_validate_json(whole.model_dump_json()) == whole
        assert await client.get_trace(trace.id) == trace

    async def test_json_values_come_back_equal(self, client: Store, clients: Clients, session: str) -> None:
        trace = await client.start_trace(session, "values\x00")
        step = await client.add_step(trace.id, thought="a\x00b")
        for value in _JSON_VALUES:
            await client.record_tool_call(step.id, "echo", {"value": value}, result=value)
        for found in (await read(client, trace), *await (await clients.open(None)).get_session_traces(session)):
            assert found.steps[0].thought == "a\x00b"
            assert repr([call.result for call in calls_of(found)]) == repr(_JSON_VALUES)
            assert [call.arguments["value"] for call in calls_of(found)] == _JSON_VALUES

    async def test_other_python_values_are_stored_readably(self, client: Store, session: str) -> None:
        circle: list[Any] = []
        circle.append(circle)
        pairs: list[tuple[Any, Any]] = [
            (date(2026, 1, 2), "2026-01-02"),
            (START, "2026-01-01T00:00:00+00:00"),
            (Decimal("1.10"), "1.10"),
            (b"ok\xff", "ok\\xff"),
            ({10, 9}, [9, 10]),
            (_Point(1), {"x": 1}),
            (Tool(name="t"), {"name": "t"}),
            (np.arange(2), [0, 1]),
            (np.float32(0.5), 0.5),
            (float("nan"), "NaN"),
            ("bad \ud800", "bad \\ud800"),
            ({1: "a", "1": "b"}, {"1_": "a", "1": "b"}),
            (circle, ["<circular reference>"]),
        ]
        trace = await client.start_trace(session, "odd \udcff")
        step = await client.add_step(trace.id)
        await client.record_tool_call(step.id, "odd", {"day": date(2026, 1, 2)}, result=[given for given, _ in pairs])
        whole = await read(client, trace)
        assert calls_of(whole)[0].result == [stored for _, stored in pairs]
        assert (whole.task, calls_of(whole)[0].arguments) == ("odd \\udcff", {"day": "2026-01-02"})

    async def test_a_write_to_an_unknown_parent_is_not_found(self, client: Store) -> None:
        for id in (uuid4(), "no-such-id"):
            for write in (
                client.add_step(id),
                client.record_tool_call(id, "tool", {}),
                client.complete_trace(id, success=True),
                client.link_trace_to_message(id, uuid4()),
            ):
                with pytest.raises(NotFoundError):
                    await write
            assert await client.get_trace(id) is None
            assert await client.get_trace_with_steps(id) is None

    async def test_bad_input_is_refused_and_stores_nothing(self, client: Store, session: str) -> None:
        trace = await client.start_trace(session, "task", user_identifier="🎉" * 1000)
        step = await client.add_step(trace.id)
        deep: list[Any] = []
        for _ in range(500):
            deep = [deep]
        for cause, write in (
            ("session_id", client.start_trace("s" * 9000, "task")),
            ("user_identifier", client.start_trace(session, "task", user_identifier="")),
            ("tool_name", client.record_tool_call(step.id, "", {})),
            ("status", client.record_tool_call(step.id, "tool", {}, status="done")),
            ("duration_ms", client.record_tool_call(step.id, "tool", {}, duration_ms=-1)),
            ("nested", client.record_tool_call(step.id, "tool", {}, result=deep)),
            ("limit", client.get_session_traces(session, limit=-1)),
        ):
            with pytest.raises(InvalidInputError, match=cause):
                await write
        assert [calls_of(found) for found in await client.get_session_traces(session)] == [[]]

    async def test_concurrent_steps_have_no_gap_or_duplicate(self, client: Store, session: str) -> None:
        trace = await client.start_trace(session, "race")
        steps = await asyncio.gather(*(client.add_step(trace.id, thought=str(n)) for n in range(32)))
        assert sorted(steps, key=lambda step: step.step_number) == (await read(client, trace)).steps
        assert sorted(step.step_number for step in steps) == list(range(1, 33))

    async def test_regrading_keeps_what_is_left_out(self, client: Store, session: str) -> None:
        trace = await client.start_trace(session, "task", metadata={"k": 1})
        await client.add_step(trace.id)
        entities = [EntityRef(id="e1"), EntityRef(name="n")]
        outcome = TraceOutcome(success=False, summary="no", error_kind="k", metrics={"n": 1}, related_entities=entities)
        first = await client.complete_trace(trace.id, outcome=outcome)
        assert (first.success, first.outcome, first.error_kind, first.metrics) == (False, "no", "k", {"n": 1})
        assert first.related_entities == entities and first.completed_at and first.metadata == {"k": 1}
        assert await client.complete_trace(trace.id, success=True) == first.model_copy(update={"success": True})
        await client.complete_trace(trace.id, outcome="yes")
        await client.link_trace_to_message(trace.id, message := uuid4())
        changed = {"success": True, "outcome": "yes", "triggered_by_message_id": message}
        assert await client.get_trace(trace.id) == first.model_copy(update=changed)

    async def test_updating_a_step_keeps_what_is_left_out(self, client: Store, session: str) -> None:
        if await refuses(client, Capability.UPDATE, "update_step", uuid4()):
            return
        trace = await client.start_trace(session, "task")
        step = await client.add_step(trace.id, thought="t", action="a", metadata={"kept": 1})
        await client.record_tool_call(step.id, "tool", {}, result={"n": 1}, auto_observation=True)
        updated = await client.update_step(step.id, action="b", metadata={"added": 2})
        assert (updated.thought, updated.action, updated.observation) == ("t", "b", '{"n":1}')
        assert updated.metadata == {"kept": 1, "added": 2}
        assert (await read(client, trace)).steps == [updated]
        with pytest.raises(NotFoundError):
            await client.update_step(uuid4(), thought="t")

    async def test_a_pending_call_ends_once_and_keeps_its_place(self, client: Store, session: str) -> None:
        if await refuses(client, Capability.UPDATE, "complete_tool_call", uuid4()):
            return
        heard: list[str] = []
        client.on_tool_call_recorded(lambda call, context: heard.append(call.tool_name))
        trace = await client.start_trace(session, "task")
        step = await client.add_step(trace.id)
        slow = await client.record_tool_call(step.id, "slow", {"a": 1}, status="pending")
        quick = await client.record_tool_call(step.id, "quick", {})
        assert (calls_of(await read(client, trace)), heard) == ([slow, quick], ["quick"])
        ended = await client.complete_tool_call(slow.id, result=[], duration_ms=7)
        assert ended == slow.model_copy(update={"status": "success", "result": [], "duration_ms": 7})
        with pytest.raises(InvalidInputError, match="already ended"):
            await client.complete_tool_call(slow.id, result=[], duration_ms=7)
        with pytest.raises(NotFoundError):
            await client.complete_tool_call(uuid4())
        assert (calls_of(await read(client, trace)), heard) == ([ended, quick], ["quick", "slow"])

    async def test_a_failing_hook_is_logged(
        self, client: Store, session: str, caplog: pytest.LogCaptureFixture
    ) -> None:
        heard = []
        client.on_tool_call_recorded(lambda call, context: 1 / 0)

        @client.on_tool_call_recorded
        async def listen(call: ToolCall, context: HookContext) -> None:
            heard.append((call, context.step_id, context.store))

        step = await client.add_step((await client.start_trace(session, "task")).id)
        call = await client.record_tool_call(step.id, "tool", {})
        assert heard == [(call, step.id, client)]
        assert "ZeroDivisionError" in caplog.text

    async def test_bulk_writes_keep_ids_and_times(self, client: Store, session: str) -> None:
        old = made(session, "old", -(10**8), tools=["a", "b"], completed_at=START, metadata={"k": {}})
        old.steps.append(ReasoningStep(action="second"))
        assert await client.put_traces(iter([made(session, "new"), old])) == 2
        await client.put_traces([old])
        first, second = [trace async for trace in client.iter_traces(session_id=session)]
        assert (first.id, first.started_at, first.completed_at, second.task) == (old.id, old.started_at, START, "new")
        assert [(s.id, s.step_number, s.trace_id) for s in first.steps] == [
            (s.id, n, old.id) for n, s in enumerate(old.steps, 1)
        ]
        assert [(c.id, c.created_at) for c in calls_of(first)] == [(c.id, c.created_at) for c in calls_of(old)]
        assert (await client.add_step(old.id)).step_number == 3

    async def test_the_same_id_replaces_where_a_store_can_delete(self, client: Store, session: str) -> None:
        trace = made(session, "before", user_identifier="u", metadata={"k": 1})
        await client.put_traces([trace])
        replacement = made(session, "after", id=trace.id, steps=[])
        if Capability.DELETE in client.capabilities:
            await client.put_traces([replacement])
            assert await read(client, trace) == replacement
        else:
            with pytest.raises(InvalidInputError, match="changed"):
                await client.put_traces([replacement])
            assert (await read(client, trace)).task == "before"

    async def test_bulk_writes_refuse_what_would_lose_steps(self, client: Store, session: str) -> None:
        await client.put_traces([trace := made(session, "task")])
        for stepless in (await client.get_trace(trace.id), await client.complete_trace(trace.id)):
            assert stepless is not None
            with pytest.raises(InvalidInputError, match="without its steps"):
                await client.put_traces([made(session, "innocent"), stepless.model_copy(deep=True)])
            for copy in (
                ReasoningTrace(**stepless.model_dump()),
                ReasoningTrace.model_validate_json(stepless.model_dump_json()),
            ):
                with pytest.raises(InvalidInputError, match="without its steps"):
                    await client.put_traces([copy])
        with pytest.raises(InvalidInputError, match="another trace"):
            await client.put_traces([made(session, "thief", steps=trace.steps)])
        assert [len(found.steps) for found in await client.get_session_traces(session)] == [1]

    async def test_redaction_comes_before_storing_and_embedding(self, clients: Clients, session: str) -> None:
        client = await clients.open(embedder := AngleEmbedder(), lambda text: text.replace("hunter2", "***"))
        trace = await client.start_trace(session, "use hunter2", metadata={"hunter2": "hunter2"})
        step = await client.add_step(trace.id, thought="hunter2")
        await client.record_tool_call(step.id, "t", {"p": ["hunter2"]}, result=b"hunter2", error="hunter2")
        await client.complete_trace(trace.id, outcome="hunter2")
        await client.put_traces([made(session, "hunter2")])
        await client.flush()
        stored = repr([await client.get_session_traces(session), embedder.texts])
        assert "hunter2" not in stored and "use ***" in stored

    async def test_the_recorder_ends_a_trace_either_way(self, client: Store, session: str) -> None:
        async with StreamingTraceRecorder(client, session, "good", user_identifier="u") as recorder:
            await recorder.record_tool_call("tool", {})
            await recorder.start_step(thought="t")
            await recorder.add_observation("seen")
            recorder.set_outcome("done")
        with pytest.raises(KeyError):
            async with StreamingTraceRecorder(client, session, "bad"):
                raise KeyError("lost")
        bad, good = await client.get_session_traces(session)
        assert (good.id, good.steps[1].id) == (recorder.trace_id, recorder.step_id)
        assert (good.success, good.outcome) == (True, "done")
        assert [step.observation for step in good.steps] == [None, "seen"]
        assert (bad.success, bad.error_kind, bad.outcome) == (False, "KeyError", "KeyError: 'lost'")

    async def test_a_merged_run_keeps_its_grade_and_its_deletion(self, client: Store, session: str) -> None:
        def view(steps: int, earlier: RunView | None = None) -> RunView:
            trace = Intake(None).whole_trace(whole.model_copy(update={"steps": whole.steps[:steps]}))
            return RunView(trace, earlier=earlier.trace if earlier else None)

        whole = made(session, "task", tools=["look"])
        whole.steps += [ReasoningStep(step_number=number, thought="more") for number in (2, 3)]
        await merge_runs(client, [view(1)])
        await asyncio.gather(merge_runs(client, [view(2)]), client.grade(whole.id, False, lesson="Look first."))
        await merge_runs(client, [view(3, earlier=view(2))])
        stored = await read(client, whole)
        assert (stored.success, stored.lesson, len(stored.steps)) == (False, "Look first.", 3)
        if Capability.DELETE in client.capabilities:
            await client.delete_trace(whole.id)
            assert (await merge_runs(client, [view(3, earlier=view(2))])).deleted == {whole.id}

    async def test_a_cancelled_write_leaves_the_store_usable(self, client: Store, session: str) -> None:
        trace = await client.start_trace(session, "task")
        for delay in range(12):
            write = asyncio.create_task(client.add_step(trace.id, thought="maybe"))
            await asyncio.sleep(delay / 4000)
            write.cancel()
            await asyncio.wait([write])
        last = await client.add_step(trace.id, thought="sure")
        steps = (await read(client, trace)).steps
        assert last in steps and [step.step_number for step in steps] == list(range(1, len(steps) + 1))

    async def test_another_loop_is_sent_to_connect_sync(self, client: Store, session: str) -> None:
        with pytest.raises(ReasoningMemoryError, match="connect_sync"):
            await asyncio.to_thread(asyncio.run, client.start_trace(session, "task"))
        await client.close()
        await client.close()
        with pytest.raises(ReasoningMemoryError, match="closed"):
            await client.start_trace(session, "task")

    async def test_a_blocking_store_works_from_any_thread_or_loop(self, clients: Clients, session: str) -> None:
        with await clients.open_blocking() as blocking:
            trace = blocking.start_trace(session, "task")

            async def write() -> None:
                blocking.add_step(trace.id)

            await write()
            await asyncio.to_thread(blocking.add_step, trace.id)
            for _ in range(2):
                await asyncio.to_thread(asyncio.run, write())
            assert [len(found.steps) for found in blocking.iter_traces(session_id=session)] == [4]
