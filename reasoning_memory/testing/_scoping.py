"""The contract for scopes, sessions and the application's message ids."""

from datetime import timedelta
from typing import Any
from uuid import uuid4

import pytest

from .._model.errors import InvalidInputError, NotFoundError
from .._model.records import Capability, ReasoningStep, ToolCall
from .._store.store import Store
from ._support import START, Clients, Fixtures, declines_embedder, made, read, refuses, tasks


async def _assert_selects(client: Store, filters: dict[str, Any], expected: list[str]) -> None:
    """The filters give these tasks, newest first, in a list, a search and a summary."""
    assert tasks(await client.list_traces(**filters)) == expected, filters
    assert tasks(await client.list_traces(limit=1, **filters)) == expected[:1], filters
    assert {hit.trace.task for hit in await client.find("sweep @0", **filters)} == set(expected), filters
    assert (await client.summarize(**filters))[0].runs == len(expected), filters


class ScopingContract(Fixtures):
    async def test_a_scope_selects_its_runs_and_the_empty_one_those_with_none(
        self, client: Store, session: str
    ) -> None:
        if await refuses(client, Capability.LIST, "summarize"):
            return
        scopes: list[dict[str, Any]] = [{"scope": "shop"}, {}, {"scope": "Shop"}, {"scope": None}, {"scope": 7}]
        runs = [made(session, f"sweep {n} @0", n, metadata=metadata) for n, metadata in enumerate(scopes)]
        await client.put_traces(runs)
        for scope, numbers in (("shop", [0]), ("", [3, 1]), ("7", [4]), ("bank", []), (None, [4, 3, 2, 1, 0])):
            await _assert_selects(client, {"scope": scope}, [runs[n].task for n in numbers])
        await client.grade(runs[1].id, True, metadata={"scope": "shop"})
        await _assert_selects(client, {"scope": "shop"}, [runs[1].task, runs[0].task])
        await _assert_selects(client, {"scope": ""}, [runs[3].task])
        with pytest.raises(InvalidInputError, match="scope"):
            await client.list_traces(scope=7)  # type: ignore[arg-type]

    async def test_a_message_id_selects_the_runs_that_hold_it(self, client: Store, session: str) -> None:
        if await refuses(client, Capability.LIST, "summarize"):
            return
        asked = uuid4()
        step = ReasoningStep(tool_calls=[ToolCall(tool_name="broom", message_id="m2")])
        runs = [
            made(session, "sweep a @0", 0, triggered_by_message_id=asked),
            made(session, "sweep b @0", 1, steps=[step]),
            made(session, "sweep c @0", 2, metadata={"message_ids": ["m2", "m3"]}),
            made(session, "sweep d @0", 3, metadata={"otel_trace_id": "ab" * 16}),
        ]
        await client.put_traces(runs)
        for id, numbers in ((asked, [0]), (str(asked), [0]), ("m2", [2, 1]), ("m3", [2]), ("ab" * 16, [3]), ("m", [])):
            await _assert_selects(client, {"message_id": id}, [runs[n].task for n in numbers])
        await client.link_trace_to_message(runs[0].id, "m9")
        await _assert_selects(client, {"message_id": "m9"}, [runs[0].task])
        await _assert_selects(client, {"message_id": asked}, [])

    async def test_a_lesson_id_selects_the_runs_that_noted_it(self, client: Store, session: str) -> None:
        if await refuses(client, Capability.LIST, "summarize"):
            return
        one, other = uuid4(), uuid4()
        notes = [{"start": [str(one)]}, {"start": [str(other)], "errors": [str(one)]}, "a user's own value"]
        runs = [made(session, f"sweep {n} @0", n, metadata={"taught_lessons": note}) for n, note in enumerate(notes)]
        await client.put_traces(runs)
        for id, numbers in ((one, [1, 0]), (str(other).upper(), [1]), (uuid4(), [])):
            await _assert_selects(client, {"lesson_id": id}, [runs[n].task for n in numbers])
        with pytest.raises(InvalidInputError, match="lesson_id"):
            await client.list_traces(lesson_id=str(one)[:8])

    @pytest.mark.parametrize("by_meaning", [True, False])
    async def test_recall_applies_its_filters_before_it_takes_the_closest(
        self, client: Store, clients: Clients, session: str, by_meaning: bool
    ) -> None:
        if await refuses(client, Capability.LIST, "recall", "task"):
            return
        client = client if by_meaning else await clients.open(None)
        closer = [made(session, "wash car @0", n, ["hose"], metadata={"scope": "garage"}) for n in range(220)]
        wanted = made("other", "wash car now @20", 999, ["hose"], metadata={"v": 2})
        await client.put_traces([*closer, wanted])
        query = "wash car" if not by_meaning or declines_embedder(client) else "@0"
        since = START + timedelta(minutes=999)
        cases: list[dict[str, Any]] = [
            {"scope": ""},
            {"exclude_session": session},
            {"since": since},
            {"metadata": {"v": 2}},
        ]
        for filters in cases:
            assert (await client.recall(query, **filters)).trace_ids == [wanted.id], filters
        assert (await client.recall(query, scope="garage")).trace_ids == [closer[-1].id]
        assert (await client.recall(query, scope="garage", exclude_session=session)).text == ""

    async def test_grade_session_grades_each_run_and_gives_the_first_the_lesson(
        self, client: Store, session: str
    ) -> None:
        runs = [await client.start_trace(session, task, user_identifier=task) for task in ("ann", "bob", "bob")]
        outside = await client.start_trace(f"{session}-other", "bob")
        graded = await client.grade_session(session, False, lesson="Ask first.", user_identifier="bob")
        assert [trace.id for trace in graded] == [runs[1].id, runs[2].id]
        stored = [await read(client, trace) for trace in (*runs, outside)]
        assert [trace.success for trace in stored] == [None, False, False, None]
        assert [trace.lesson for trace in stored] == [None, "Ask first.", None, None]
        assert [trace.success for trace in await client.grade_session(session, True)] == [True] * 3
        with pytest.raises(NotFoundError, match="session"):
            await client.grade_session(f"{session}-none", True)
