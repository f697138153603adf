"""The contract for listing, statistics and deleting."""

import asyncio
from datetime import timedelta
from typing import Any
from uuid import UUID, uuid4

import pytest

from .._model.errors import InvalidInputError, NotFoundError
from .._model.records import Capability, ReasoningStep, ToolCall, ToolStats
from .._store.store import Store
from ._support import START, Fixtures, made, read, refuses, tasks


class ReadingContract(Fixtures):
    async def test_session_traces_are_whole_and_newest_first(self, client: Store, session: str) -> None:
        users = ["ann", None, "bob", "ann"]
        await client.put_traces([made(session, str(n), n, user_identifier=user) for n, user in enumerate(users)])
        await client.put_traces([made(f"{session}-other", "other")])
        found = await client.get_session_traces(session)
        assert tasks(found) == ["3", "2", "1", "0"] and all(trace.steps for trace in found)
        assert tasks(await client.get_session_traces(session, limit=1, user_identifier="bob")) == ["2"]
        assert tasks(await client.get_session_traces(session, user_identifier="")) == ["1"]
        assert await client.get_session_traces(f"{session}-unknown") == []

    async def test_streaming_passes_equal_times_without_loss(self, client: Store, session: str) -> None:
        traces = [made(session, "task", n // 300, steps=[]) for n in range(450)]
        await client.put_traces(traces)
        expected = sorted(traces, key=lambda trace: (trace.started_at, str(trace.id)))
        assert [trace async for trace in client.iter_traces(session_id=session)] == expected
        assert [trace async for trace in client.iter_traces() if trace.session_id == session] == expected

    async def test_listing_filters_orders_and_pages(self, client: Store, session: str) -> None:
        if await refuses(client, Capability.LIST, "list_traces"):
            return
        later = START + timedelta(days=1)
        await client.put_traces(
            [
                made(session, "a", 0, completed_at=later, user_identifier="ann"),
                made(session, "b", 1, completed_at=START, success=False),
                made("other", "c", 2, success=None, user_identifier="ann"),
            ]
        )
        minute = START + timedelta(minutes=1)
        cases: list[tuple[dict[str, Any], str]] = [
            ({}, "cba"),
            ({"order_dir": "asc", "offset": 1, "limit": 1}, "b"),
            ({"limit": 0}, ""),
            ({"session_id": session}, "ba"),
            ({"user_identifier": "ann"}, "ca"),
            ({"user_identifier": ""}, "b"),
            ({"session_id": session, "user_identifier": "ann", "success_only": True}, "a"),
            ({"success_only": False}, "b"),
            ({"since": minute}, "cb"),
            ({"until": minute.replace(tzinfo=None)}, "ba"),
            ({"order_by": "completed_at"}, "abc"),
            ({"order_by": "completed_at", "order_dir": "asc"}, "bac"),
            ({"order_by": "completed_at", "offset": 2}, "c"),
            ({"order_by": "completed_at", "offset": 3}, ""),
            ({"order_by": "completed_at", "user_identifier": "ann"}, "ac"),
            ({"order_by": "completed_at", "session_id": session}, "ab"),
        ]
        for options, expected in cases:
            found = await client.list_traces(**options)
            assert "".join(tasks(found)) == expected, options
            assert not any(trace.steps for trace in found)

    async def test_contains_is_literal_text_anywhere(self, client: Store, session: str) -> None:
        if await refuses(client, Capability.LIST, "list_traces"):
            return
        call = ToolCall(
            tool_name="lookup", arguments={"q": 'say "hi"\nnow'}, result=["a\x00b-tail", 4711], error="boom"
        )
        step = ReasoningStep(thought="我想预订航班", tool_calls=[call], metadata={"content": "مرحبا بالعالم"})
        await client.put_traces(
            [made(session, "100% su_re", steps=[step], outcome="fin"), made(session, "100 sure", 1)]
        )
        for text in ("0%", "u_r", "预订", "بالعالم", '"hi"\nnow', "\x00b-tail", "4711", "boom", "lookup", "fin"):
            assert tasks(await client.list_traces(contains=text)) == ["100% su_re"], text
        for text in ("%%", ".*", "nnow", "content", "BOOM"):
            assert await client.list_traces(contains=text) == [], text
        assert tasks(await client.list_traces(contains="100", offset=1)) == ["100% su_re"]

    async def test_statistics_count_each_status(self, client: Store, session: str) -> None:
        methods = ("get_tool_stats", "migrate_tool_stats", "get_tool_usage_stats")
        if all([await refuses(client, Capability.STATS, method) for method in methods]):
            return
        step = await client.add_step((await client.start_trace(session, "task")).id)
        await client.record_tool_call(step.id, "a-rare", {})
        timings = {"success": 10, "failure": 0, "error": None, "timeout": 20, "cancelled": None, "pending": None}
        for status, duration_ms in timings.items():
            call = await client.record_tool_call(step.id, "busy", {}, status=status, duration_ms=duration_ms)
        counts: dict[str, Any] = {"name": "busy", "total_calls": 6, "failed_calls": 3, "last_used_at": call.created_at}
        busy, rare = await client.get_tool_stats()
        assert busy == ToolStats(**counts, successful_calls=1, success_rate=1 / 6, avg_duration_ms=10)
        assert (rare.name, rare.avg_duration_ms, rare.success_rate) == ("a-rare", None, 1)
        await client.complete_tool_call(call.id, duration_ms=50)
        expected = [ToolStats(**counts, successful_calls=2, success_rate=2 / 6, avg_duration_ms=20)]
        assert await client.get_tool_stats("busy") == expected
        assert await client.migrate_tool_stats() == {"busy": 6, "a-rare": 1}
        assert await client.get_tool_stats("busy") == expected
        assert await client.get_tool_stats("unused") == []
        with pytest.deprecated_call():
            assert list(await client.get_tool_usage_stats()) == ["busy", "a-rare"]

    async def test_statistics_are_exact_under_concurrent_writers(self, client: Store, session: str) -> None:
        if await refuses(client, Capability.STATS, "get_tool_stats"):
            return

        async def record(tools: str) -> None:
            for run in range(25):
                step = await client.add_step((await client.start_trace(session, "task")).id)
                for tool in tools:
                    await client.record_tool_call(step.id, tool, {})
                await client.put_traces([made(session, "bulk", tools=tools)] if run % 5 == 0 else [])

        await asyncio.gather(*(record(tools) for tools in ["AB", "BA"] * 4))
        assert [tool.total_calls for tool in await client.get_tool_stats()] == [240, 240]

    async def test_deleting_and_replacing_lower_the_counts(self, client: Store, session: str) -> None:
        if await refuses(client, Capability.DELETE, "delete_trace", uuid4()):
            return
        kept, doomed = made(session, "kept", 0, ["a"]), made(session, "doomed", 1, ["a", "b"])
        await client.put_traces([kept])
        alone = await client.get_tool_stats()
        await client.put_traces([doomed])
        await client.put_traces([doomed])
        assert [tool.total_calls for tool in await client.get_tool_stats()] == [2, 1]
        assert [await client.delete_trace(doomed.id) for _ in range(2)] == [True, False]
        assert await client.get_tool_stats() == alone
        assert await client.get_trace(doomed.id) is None
        with pytest.raises(NotFoundError):
            await client.record_tool_call(doomed.steps[0].id, "a", {})
        await client.put_traces([kept.model_copy(update={"steps": []})])
        assert await client.get_tool_stats() == []

    async def test_a_trace_is_found_by_the_start_of_its_id(self, client: Store, session: str) -> None:
        start = uuid4().hex[:7]
        await client.put_traces(
            [made(session, user, id=UUID(f"{start}{user}{uuid4().hex[8:]}"), user_identifier=user) for user in "ab"]
        )
        found = await client.get_trace_by_prefix(f"{start}B")
        assert found.steps and found == await client.get_trace_by_prefix(str(found.id))
        assert found == await client.get_trace_by_prefix(start, user_identifier="b")
        with pytest.raises(InvalidInputError, match="ambiguous"):
            await client.get_trace_by_prefix(start)
        with pytest.raises(NotFoundError):
            await client.get_trace_by_prefix(str(found.id), user_identifier="a")

    async def test_iterating_takes_the_filters(self, client: Store, session: str) -> None:
        await client.put_traces([made(session, f"task {n}", n, tools=["book"] * (n % 2)) for n in range(4)])
        booked = [trace async for trace in client.iter_traces(session_id=session, tool="book")]
        assert tasks(booked) == ["task 1", "task 3"] and booked[0].steps
        [bare] = [trace async for trace in client.iter_traces(session_id=session, contains="k 2", with_steps=False)]
        assert bare.task == "task 2" and bare.steps_omitted

    async def test_metadata_and_a_missing_lesson_are_set_alone(self, client: Store, session: str) -> None:
        trace = await client.start_trace(session, "task", metadata={"kept": 1, "changed": 1})
        assert not await client.explain_failure(trace.id, "It has not failed yet.")
        await client.complete_trace(trace.id, success=False)
        await client.update_metadata(trace.id, {"changed": 2})
        assert await client.explain_failure(trace.id, "First.", metadata={"by": "model"})
        assert not await client.explain_failure(trace.id, "Second.", metadata={"by": "another"})
        stored = await read(client, trace)
        assert stored.metadata == {"kept": 1, "changed": 2, "by": "model"}
        assert (stored.lesson, stored.success, stored.graded_at) == ("First.", False, None)

    async def test_many_traces_are_deleted_at_once(self, client: Store, session: str) -> None:
        if await refuses(client, Capability.DELETE, "delete_traces", []):
            return
        await client.put_traces(traces := [made(session, str(n), n) for n in range(3)])
        assert await client.delete_traces([traces[0].id, str(traces[0].id), traces[2].id, uuid4()]) == 2
        assert tasks(await client.get_session_traces(session)) == ["1"]
