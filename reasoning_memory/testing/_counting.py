"""The contract for the filters, `summarize` and `grade`."""

from datetime import timedelta
from typing import Any
from uuid import uuid4

import pytest

from .._model.errors import InvalidInputError, NotFoundError
from .._model.records import Capability, ReasoningStep, ReasoningTrace, Summary, ToolCall, ToolCallStatus, TraceOutcome
from .._store.store import Store
from ._support import START, Clients, Fixtures, cannot_search, made, read, refuses, tasks

_DAY = 24 * 60


def _five_runs(session: str) -> list[ReasoningTrace]:
    def step(status: str, *tools: str) -> list[ReasoningStep]:
        calls = [ToolCall(tool_name=tool, status=ToolCallStatus(status), created_at=START) for tool in tools]
        return [ReasoningStep(tool_calls=calls, metadata={"usage": {"prompt_tokens": 10, "completion_tokens": 1}})]

    runs = [
        made(session, "a", -1, steps=step("success", "x", "x", "y"), metadata={"v": 1, "k": {"p": 1, "q": None}}),
        made(session, "b", 1, steps=step("error", "x"), success=False, error_kind="slow", metadata={"v": 1.0}),
        made("other", "c", 2, steps=step("cancelled", "y"), success=None, metadata={"v": "1", "k": None}),
        made("other", "d", _DAY, steps=step("timeout", "y"), success=None, metadata={"v": True, "a.b": "\x00"}),
        made("other", "e", _DAY + 1, steps=[], metrics={"prompt_tokens": 5}, user_identifier="ann"),
    ]
    for seconds, run in zip((1, 2, 6), runs, strict=False):
        run.completed_at = run.started_at + timedelta(seconds=seconds)
    runs[1].user_identifier = "ann"
    return runs


class CountingContract(Fixtures):
    async def test_each_filter_means_the_same_in_a_list_and_a_summary(self, client: Store, session: str) -> None:
        if await refuses(client, Capability.LIST, "summarize"):
            return
        await client.put_traces(_five_runs(session))
        cases: list[tuple[dict[str, Any], str]] = [
            ({"status": "success"}, "ea"),
            ({"status": "failed"}, "b"),
            ({"status": "unknown"}, "c"),
            ({"status": "running"}, "d"),
            ({"tool": "y"}, "dca"),
            ({"tool": "z"}, ""),
            ({"failed_tool": "y"}, "d"),
            ({"failed_tool": "x", "tool": "y"}, ""),
            ({"metadata": {}}, "edcba"),
            ({"metadata": {"v": 1}}, "ba"),
            ({"metadata": {"v": "1"}}, "c"),
            ({"metadata": {"v": True, "a.b": "\x00"}}, "d"),
            ({"metadata": {"k": {"q": None, "p": 1}}}, "a"),
            ({"metadata": {"k": None}}, "c"),
            ({"metadata": {"v": 1}, "user_identifier": "ann"}, "b"),
            ({"tool": "y", "session_id": "other", "status": "unknown"}, "c"),
            ({"tool": "y", "user_identifier": "", "since": START, "until": START + timedelta(hours=1)}, "c"),
        ]
        for filters, expected in cases:
            assert "".join(tasks(await client.list_traces(**filters))) == expected, filters
            assert [row.runs for row in await client.summarize(**filters)] == [len(expected)], filters
        paging: list[tuple[dict[str, Any], str]] = [
            ({"offset": 1, "limit": 1}, "c"),
            ({"order_dir": "asc", "limit": 2}, "ac"),
            ({"order_by": "completed_at"}, "cad"),
            ({"success_only": True}, "a"),
            ({"success_only": True, "status": "failed"}, ""),
            ({"contains": "\x00"}, "d"),
        ]
        for options, expected in paging:
            found = await client.list_traces(tool="y", **options)
            assert "".join(tasks(found)) == expected and not any(trace.steps for trace in found), options

    async def test_a_run_that_ends_as_it_starts_has_no_duration(self, client: Store, session: str) -> None:
        if await refuses(client, Capability.LIST, "summarize"):
            return
        await client.put_traces([made(session, "untimed", completed_at=START)])
        assert (await client.summarize())[0].mean_duration_ms is None
        await client.put_traces([made(session, "timed", completed_at=START + timedelta(seconds=2))])
        assert (await client.summarize())[0].mean_duration_ms == 2000

    async def test_a_summary_counts_each_group(self, client: Store, session: str) -> None:
        if await refuses(client, Capability.LIST, "summarize"):
            return
        assert (await client.summarize(), await client.summarize("day")) == ([Summary()], [])
        await client.put_traces(runs := _five_runs(session))
        counts: dict[str, Any] = {"runs": 5, "succeeded": 2, "failed": 1, "success_rate": 2 / 3, "tool_calls": 6}
        counts |= {"prompt_tokens": 45, "completion_tokens": 4, "mean_duration_ms": 3000}
        (total,) = await client.summarize()
        assert total.model_dump(include=set(counts)) == counts
        groups: dict[str, list[tuple[Any, int, float | None]]] = {
            "day": [("2025-12-31", 1, 1), ("2026-01-01", 2, 0), ("2026-01-02", 2, 1)],
            "week": [("2025-12-29", 5, 2 / 3)],
            "session": [("other", 3, 1), (session, 2, 0.5)],
            "user": [(None, 3, 1), ("ann", 2, 0.5)],
            "error_kind": [(None, 4, 1), ("slow", 1, 0)],
            "metadata.v": [(1, 2, 0.5), ("1", 1, None), (None, 1, 1), (True, 1, None)],
            "metadata.k": [(None, 4, 0.5), ({"p": 1, "q": None}, 1, 1)],
            "metadata.a.b": [(None, 4, 2 / 3), ("\x00", 1, None)],
        }
        for by, expected in groups.items():
            assert [(row.key, row.runs, row.success_rate) for row in await client.summarize(by)] == expected, by
        await client.record_tool_call(runs[3].steps[0].id, "z", {})
        await client.grade(runs[3].id, False, metadata={"v": 1})
        (row,) = await client.summarize("metadata.v", tool="z")
        assert (row.key, row.failed, row.tool_calls, row.mean_duration_ms) == (1, 1, 2, None)
        for bad in ("tool", "metadata."):
            with pytest.raises(InvalidInputError, match="grouped by"):
                await client.summarize(bad)

    async def test_a_summarys_means_leave_out_the_runs_that_lack_a_value(self, client: Store, session: str) -> None:
        if await refuses(client, Capability.LIST, "summarize"):
            return
        runs = [made(session, "@0", 0, ["x"] * calls) for calls in (0, 1, 2, 5)]
        for run, tokens, seconds in zip(runs, (900, 1100, 0, 0), (None, 1, 2, 3), strict=True):
            run.metrics = {"prompt_tokens": tokens - 100, "completion_tokens": 100} if tokens else {}
            run.completed_at = None if seconds is None else run.started_at + timedelta(seconds=seconds)
        await client.put_traces(runs)
        for by in (None, "session", "metadata.none"):
            (row,) = await client.summarize(by)
            assert (row.runs_with_tokens, row.mean_tokens, row.stdev_tokens) == (2, 1000, 141.421)
            assert (row.timed_runs, row.mean_duration_ms, row.stdev_duration_ms) == (3, 2000, 1000)
            assert row.stdev_tool_calls == 2.16
        await client.add_step(runs[2].id, metadata={"usage": {"prompt_tokens": 4000}})
        assert (await client.summarize())[0].mean_tokens == 2000

    async def test_statistics_can_be_one_users(self, client: Store, session: str) -> None:
        if await refuses(client, Capability.STATS, "get_tool_stats"):
            return
        await client.put_traces(_five_runs(session))
        for user, expected in (("ann", [("x", 1, 1)]), ("", [("y", 3, 1), ("x", 2, 0)]), ("nobody", [])):
            stats = await client.get_tool_stats(user_identifier=user)
            assert [(tool.name, tool.total_calls, tool.failed_calls) for tool in stats] == expected
            assert all(tool.last_used_at == START for tool in stats)

    async def test_a_grade_changes_the_verdict_and_nothing_else(
        self, client: Store, clients: Clients, session: str
    ) -> None:
        trace = await client.start_trace(session, "task", metadata={"own": 1})
        ended = await client.complete_trace(trace.id, outcome=TraceOutcome(success=False, summary="no", error_kind="k"))
        graded = await client.grade(trace.id, False, lesson="Ask first.", metadata={"by": "ann"})
        changes = {"lesson": "Ask first.", "metadata": {"own": 1, "by": "ann"}, "graded_at": graded.graded_at}
        assert graded == await client.get_trace(trace.id) == ended.model_copy(update=changes) and graded.graded_at
        if Capability.DURABLE_TRACES in client.capabilities:
            assert await (await clients.open(None)).get_session_traces(session) == [graded]
        passed = await client.grade(str(trace.id), True)
        assert (passed.success, passed.error_kind, passed.outcome, passed.lesson) == (True, None, "no", "Ask first.")
        await client.grade(trace.id, None, lesson="")
        undone = await read(client, trace)
        assert (undone.success, undone.lesson, undone.graded_at, undone.metadata) == (None, None, None, graded.metadata)
        with pytest.raises(NotFoundError):
            await client.grade(uuid4(), True)
        with pytest.raises(InvalidInputError, match="success"):
            await client.grade(trace.id, "yes")  # type: ignore[arg-type]

    async def test_a_lesson_is_no_grade_and_each_can_be_undone(self, client: Store, session: str) -> None:
        running = await client.start_trace(session, "task")
        noted = await client.set_lesson(running.id, "Ask first.")
        assert (noted.success, noted.graded_at, noted.lesson) == (None, None, "Ask first.")
        graded = await client.grade(running.id, True, lesson="Ask twice.", removable=True)
        await client.complete_trace(running.id, outcome=TraceOutcome(success=False, error_kind="timeout"))
        undone = await client.undo_grade(noted, graded)
        assert (undone.success, undone.error_kind, undone.graded_at) == (False, "timeout", None)
        assert undone.lesson == "Ask first." and undone == await client.get_trace(running.id)
        assert await client.undo_grade(running, noted) == undone.model_copy(update={"lesson": None})

    async def test_a_grade_outlasts_the_runs_own_ending(self, client: Store, session: str) -> None:
        good, bad, undone = [await client.start_trace(session, task) for task in ("good", "bad", "undone")]
        for trace, verdict in ((good, True), (bad, False), (undone, False), (undone, None)):
            assert (await client.grade(trace.id, verdict)).completed_at is None
        if Capability.LIST in client.capabilities:
            assert tasks(await client.list_traces(status="running")) == ["undone", "bad", "good"]
            assert tasks(await client.list_traces(status="failed")) == ["bad"]
        timeout = TraceOutcome(success=False, summary="late", error_kind="timeout")
        ended = await client.complete_trace(good.id, outcome=timeout)
        assert (ended.success, ended.error_kind, ended.outcome) == (True, None, "late") and ended.completed_at
        assert (await client.complete_trace(bad.id, success=True)).success is False
        assert (await client.complete_trace(undone.id, success=True)).success is True
        assert (await client.complete_trace(bad.id, success=True)).success is True

    async def test_a_lesson_is_kept_by_every_way_of_reading(self, client: Store, session: str) -> None:
        await client.put_traces([trace := made(session, "@0", steps=[], lesson="a\x00中文", graded_at=START)])
        found = [await read(client, trace), *[stored async for stored in client.iter_traces(session_id=session)]]
        if Capability.LIST in client.capabilities:
            found += await client.list_traces()
        assert found == [trace] * len(found)
        if not await cannot_search(client):
            assert [similar.lesson for similar in await client.get_similar_traces("@0")] == [trace.lesson]
