"""Random operations against each backend and against a plain model of the store. They must agree."""

import math
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean
from uuid import uuid4

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from reasoning_memory import (
    EmbedderError,
    InvalidInputError,
    NotFoundError,
    ReasoningStep,
    ToolCall,
    ToolCallStatus,
    connect_sync,
)
from reasoning_memory._model.records import calls_of
from reasoning_memory._runtime.threads import block
from reasoning_memory._store.backup import back_up
from tests.conftest import LONG
from tests.support.examples import AngleEmbedder, made
from tests.support.strategies import json_values, texts
from tests.support.ways_in import WAYS_IN, race, receiver, span_processor

angles = st.integers(0, 18).map(lambda number: f"@{10 * number}")
users = st.sampled_from([None, "ann", "bob"])
user_filters = st.sampled_from([None, "", "ann"])
tools = st.sampled_from("abc")
verdicts = st.sampled_from([True, False, None])
statuses = st.sampled_from(list(ToolCallStatus))
durations = st.none() | st.integers(0, 99)


def similarity(one, other):
    first, second = (float(text[1:]) for text in (one, other))
    return (1 + math.cos(math.radians(first - second))) / 2


class StoreMachine(RuleBasedStateMachine):
    trace_ids, step_ids, call_ids = Bundle("traces"), Bundle("steps"), Bundle("calls")

    def __init__(self, store, url, embedder):
        super().__init__()
        self.url, self.embedder = url, embedder
        self.costly_rules_left = {"fork", "backup", "reindex", "race"}
        self.store, self.session, self.traces = store, f"s{uuid4().hex}", {}

    def teardown(self):
        for id in self.traces if "delete" in self.store.capabilities else []:
            self.store.delete_trace(id)

    def steps(self):
        return {step.id: step for trace in self.traces.values() for step in trace.steps}

    def calls(self):
        return {call.id: call for trace in self.traces.values() for call in calls_of(trace)}

    def write(self, known, method, id, *arguments, **options):
        if id in known:
            return method(id, *arguments, **options)
        with pytest.raises(NotFoundError):
            method(id, *arguments, **options)
        return None

    def matching(self, user, success):
        found = [
            t for t in self.traces.values() if user in (None, t.user_identifier or "") and success in (None, t.success)
        ]
        return sorted(found, key=lambda trace: (trace.started_at, str(trace.id)), reverse=True)

    @rule(target=trace_ids, task=angles, user=users, value=json_values)
    def start(self, task, user, value):
        trace = self.store.start_trace(self.session, task, user_identifier=user, metadata={"v": value})
        self.traces[trace.id] = trace.model_copy(update={"steps": [], "metadata": {"v": value}})
        return trace.id

    @rule(target=step_ids, id=trace_ids, thought=st.none() | angles)
    def add_step(self, id, thought):
        if not (step := self.write(self.traces, self.store.add_step, id, thought=thought)):
            return uuid4()
        steps = self.traces[id].steps
        steps.append(
            ReasoningStep(
                id=step.id, created_at=step.created_at, trace_id=id, step_number=len(steps) + 1, thought=thought
            )
        )
        return step.id

    @rule(
        target=call_ids,
        id=step_ids,
        tool=tools,
        result=json_values,
        status=statuses | st.just("pending"),
        duration_ms=durations,
    )
    def add_call(self, id, tool, **fields):
        if not (call := self.write(self.steps(), self.store.record_tool_call, id, tool, {}, **fields)):
            return uuid4()
        self.steps()[id].tool_calls.append(
            ToolCall(id=call.id, created_at=call.created_at, step_id=id, tool_name=tool, **fields)
        )
        return call.id

    @rule(id=call_ids, status=st.sampled_from(["success", "timeout"]), duration_ms=st.integers(0, 99))
    def end_call(self, id, status, duration_ms):
        if (call := self.calls().get(id)) and call.status != "pending":
            with pytest.raises(InvalidInputError):
                self.store.complete_tool_call(id)
        elif self.write(self.calls(), self.store.complete_tool_call, id, status=status, duration_ms=duration_ms):
            call.status, call.duration_ms = ToolCallStatus(status), duration_ms

    @rule(id=step_ids, thought=angles)
    def update_step(self, id, thought):
        if self.write(self.steps(), self.store.update_step, id, thought=thought):
            self.steps()[id].thought = thought

    @rule(id=trace_ids, success=verdicts, lesson=st.sampled_from([None, "", "learn"]))
    def grade(self, id, success, lesson):
        if graded := self.write(self.traces, self.store.grade, id, success, lesson=lesson):
            trace = self.traces[id]
            trace.success, trace.graded_at = success, graded.graded_at
            trace.lesson = trace.lesson if lesson is None else lesson or None

    @rule(id=trace_ids, success=verdicts, outcome=st.none() | texts)
    def complete(self, id, **given):
        if ended := self.write(self.traces, self.store.complete_trace, id, **given):
            changes = {name: value for name, value in given.items() if value is not None}
            if self.traces[id].graded_at and not self.traces[id].completed_at:
                changes.pop("success", None)
            changes["completed_at"] = self.traces[id].completed_at or ended.completed_at
            self.traces[id] = self.traces[id].model_copy(update=changes)

    @precondition(lambda self: "delete" in self.store.capabilities)
    @rule(id=trace_ids)
    def delete(self, id):
        assert self.store.delete_trace(id) == (self.traces.pop(id, None) is not None)

    @precondition(lambda self: "delete" in self.store.capabilities)
    @rule(id=trace_ids, task=angles, user=users, used=st.lists(tools, max_size=3), minute=st.integers(0, 2))
    def replace(self, id, task, user, used, minute):
        trace = self.traces[id] = made(self.session, task, minute, used, id=id, user_identifier=user)
        self.store.put_traces([trace])
        trace.steps[0].trace_id = id
        for call in calls_of(trace):
            call.step_id = trace.steps[0].id

    @precondition(lambda self: "search" in self.store.capabilities)
    @rule(
        query=angles,
        user=user_filters,
        success_only=st.booleans(),
        limit=st.integers(1, 4),
        threshold=st.sampled_from([0, 0.7]),
    )
    def search(self, query, user, success_only, limit, threshold):
        query += ".37"  # Off the grid, so that only equal texts tie.
        traces = self.matching(user, success_only or None)
        options = {"limit": limit, "threshold": threshold, "success_only": success_only, "user_identifier": user}

        def best(rows):
            ranked = sorted(((similarity(query, text), time, str(id)) for text, time, id in rows), reverse=True)
            return [(id, pytest.approx(score, abs=1e-5)) for score, _, id in ranked if score >= threshold][:limit]

        found = [
            (str(trace.id), trace.metadata["similarity"]) for trace in self.store.get_similar_traces(query, **options)
        ]
        assert found == best((trace.task, trace.started_at, trace.id) for trace in traces)
        found = [(str(hit.step.id), hit.similarity) for hit in self.store.search_steps(query, **options)]
        assert found == best((s.thought, s.created_at, s.id) for trace in traces for s in trace.steps if s.thought)

    @precondition(lambda self: "fork" in self.costly_rules_left)
    @rule(target=trace_ids, task=angles)
    def write_in_a_forked_child(self, task):
        self.costly_rules_left.remove("fork")
        trace = made(self.session, task, steps=[])

        def write():
            connect_sync(self.url, embedder=None).put_traces([trace])

        child = multiprocessing.get_context("fork").Process(target=write)
        child.start()
        child.join()
        assert child.exitcode == 0
        self.traces[trace.id] = trace
        return trace.id

    @precondition(lambda self: "backup" in self.costly_rules_left)
    @rule()
    def backup(self):
        self.costly_rules_left.remove("backup")
        block(back_up(self.store._store, Path("backup.db"), replace=True))
        with connect_sync("backup.db", embedder=None) as copy:
            assert copy.get_session_traces(self.session) == self.matching(None, None)

    @precondition(lambda self: "search" in self.store.capabilities)
    @rule(target=trace_ids, task=angles)
    def write_while_the_embedder_is_down(self, task):
        async def down(texts):
            raise ConnectionError("down")

        self.embedder.fault = down
        id = self.start(task, None, None)
        with pytest.raises(EmbedderError, match="down"):
            self.store.get_similar_traces(task)
        self.embedder.fault = None
        return id

    @precondition(lambda self: "search" in self.store.capabilities and "reindex" in self.costly_rules_left)
    @rule(tasks=st.lists(angles, min_size=1, max_size=4))
    def reindex_beside_a_writer(self, tasks):
        self.costly_rules_left.remove("reindex")
        with connect_sync(self.url, embedder=AngleEmbedder()) as other, ThreadPoolExecutor(1) as pool:
            reindexed = pool.submit(other.reindex)
            for task in tasks:
                self.add_step(self.start(task, None, None), task)
            reindexed.result()
        self.search("@0", None, False, 4, 0)

    @precondition(lambda self: "race" in self.costly_rules_left)
    @rule(way_in=st.sampled_from(WAYS_IN), deletes=st.booleans(), head_start=st.sampled_from([0, 0.001, 0.004, 0.02]))
    def grade_or_delete_in_mid_run(self, way_in, deletes, head_start):
        can_delete = "delete" in self.store.capabilities
        if not can_delete and way_in in (span_processor, receiver):  # They replace a run, which such a store cannot.
            return
        self.costly_rules_left.remove("race")
        with connect_sync(self.url, embedder=None) as other:
            for run in race(way_in, self.store, other, self.url, deletes and can_delete, head_start):
                assert not can_delete or other.delete_trace(run.id)

    @precondition(lambda self: "list" in self.store.capabilities)
    @rule(user=user_filters, success=verdicts, offset=st.integers(0, 2))
    def page(self, user, success, offset):
        found = self.store.list_traces(user_identifier=user, success_only=success, offset=offset, limit=2)
        assert [trace.id for trace in found] == [trace.id for trace in self.matching(user, success)[offset:][:2]]

    @precondition(lambda self: "list" in self.store.capabilities)
    @rule(tool=tools, user=user_filters)
    def filter_count_and_find(self, tool, user):
        traces = [t for t in self.matching(user, None) if tool in [call.tool_name for call in calls_of(t)]]
        assert [t.id for t in self.store.list_traces(tool=tool, user_identifier=user)] == [t.id for t in traces]
        (total,) = self.store.summarize(tool=tool, user_identifier=user)
        assert (total.runs, total.tool_calls) == (len(traces), sum(len(calls_of(trace)) for trace in traces))
        found = {hit.trace.id for hit in self.store.find("learn", limit=50) if hit.excerpt == "learn"}
        assert found == {trace.id for trace in self.traces.values() if trace.lesson}

    @invariant()
    def contents_agree(self):
        assert self.store.get_session_traces(self.session) == self.matching(None, None)

    @invariant()
    def statistics_agree(self):
        if "stats" not in self.store.capabilities:
            return
        expected = []
        for name in {call.tool_name for call in self.calls().values()}:
            calls = [call for call in self.calls().values() if call.tool_name == name]
            timed = [call.duration_ms for call in calls if call.duration_ms is not None]
            good, bad = (
                sum(call.status in group for call in calls) for group in (["success"], ["failure", "error", "timeout"])
            )
            expected.append(
                (-len(calls), name, good, bad, mean(timed) if timed else None, max(call.created_at for call in calls))
            )
        assert sorted(expected) == [
            (
                -tool.total_calls,
                tool.name,
                tool.successful_calls,
                tool.failed_calls,
                tool.avg_duration_ms,
                tool.last_used_at,
            )
            for tool in self.store.get_tool_stats()
        ]


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_store_agrees_with_the_model(url):
    with connect_sync(url, embedder=(embedder := AngleEmbedder())) as store:
        length = settings(max_examples=50 if LONG else 10, stateful_step_count=40)
        run_state_machine_as_test(lambda: StoreMachine(store, url, embedder), settings=length)
