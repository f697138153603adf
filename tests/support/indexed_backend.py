"""A backend as an outsider wrote it against the second release: the first one, with all that the seam had gained.

It keeps grades, applies every filter, leases rows, and has a run index. Like a table, it keeps only the fields that
there were then. Each method is atomic, and gives way to other tasks before and after, as a trip to a server does.

FROZEN: never edit this file. It stands for code that we cannot reach, and must pass the contract suite as it is.
"""

import asyncio
from collections import defaultdict
from contextlib import asynccontextmanager
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from reasoning_memory.backend import (
    PASSAGE_MARK,
    Backlog,
    Closeness,
    Facet,
    Failure,
    GroupTotals,
    Lease,
    Pending,
    RunEntry,
    RunIndex,
    RunWords,
    SimilarRun,
    ToolCounts,
    attach_calls,
    attach_steps,
    call_row,
    calls_of,
    metadata_group_key,
    read_call,
    read_step,
    read_trace,
    scan_pages,
    step_row,
    to_json,
    trace_row,
)

from .frozen_backend import Data, MemoryBackend, copy_of_trace, passes

UPDATED = ("outcome", "success", "error_kind", "metrics", "related_entities", "completed_at", "triggered_by_message_id")
UPDATED += ("metadata", "lesson", "graded_at")
TRACE_COLUMNS = (*UPDATED, "id", "session_id", "task", "user_identifier", "started_at", "generate_embedding")
STEP_COLUMNS = ("id", "trace_id", "step_number", "thought", "action", "observation", "created_at", "metadata")
STEP_COLUMNS += ("generate_embedding",)
CALL_COLUMNS = ("id", "step_id", "tool_name", "arguments", "result", "status", "duration_ms", "error", "message_id")
CALL_COLUMNS += ("touched_entities", "created_at", "metadata")
GROUP_COLUMNS = {"session": "session_id", "user": "user_identifier", "error_kind": "error_kind"}
PAGE_SIZE = 200


class Entry(NamedTuple):
    packed_words: bytes
    tokens: list
    facets: set
    counts: tuple
    failures: list


class PassageRow:
    def __init__(self, step_number, text):
        self.step_number, self.text, self.mark, self.vector = step_number, text, PASSAGE_MARK, None


class IndexedData(Data):
    def __init__(self):
        super().__init__()
        self.waiting, self.entries, self.passages, self.leased = set(), {}, {}, set()

    @asynccontextmanager
    async def transaction(self):
        await asyncio.sleep(0)
        with self.lock:
            yield
        await asyncio.sleep(0)

    def passage(self, id):
        return next((rows[id] for rows in self.passages.values() if id in rows), None)

    def selected(self, query):
        """The traces that pass the query's filters, apart from `spellings`."""
        facets, tokens = {(facet.name, facet.value) for facet in query.facets()}, set(query.tokens or ())

        def has_facets_and_tokens(entry):
            return entry is not None and facets <= entry.facets and tokens <= set(entry.tokens)

        return [
            trace
            for trace in self.traces.values()
            if passes(trace, query)
            and query.session_id in (None, trace.session_id)
            and (query.since is None or trace.started_at >= query.since)
            and (query.until is None or trace.started_at <= query.until)
            and str(trace.id).startswith(query.id_prefix or "")
            and (not (facets or tokens) or has_facets_and_tokens(self.entries.get(trace.id)))
        ]


DATA_BY_URL = defaultdict(IndexedData)


async def open_backend(url):
    await asyncio.sleep(0)
    return IndexedBackend(url, DATA_BY_URL[url])


def only(columns, row):
    return {name: row[name] for name in columns}


def stored_call(call):
    return read_call(only(CALL_COLUMNS, call_row(call)))


def stored_step(step):
    stored = read_step(only(STEP_COLUMNS, step_row(step)))
    attach_calls([stored], map(stored_call, step.tool_calls))
    return stored


def stored_trace(trace):
    stored = read_trace(only(TRACE_COLUMNS, trace_row(trace)))
    attach_steps([stored], map(stored_step, trace.steps))
    return stored


class IndexedBackend(MemoryBackend):
    name = "indexed"
    read_only = False
    keeps_grades = True
    applied_filters = frozenset({"status", "tool", "failed_tool", "metadata", "has_lesson", "tokens"})

    def __init__(self, url, data):
        super().__init__(url, data)
        self.run_index = MemoryRunIndex(data)

    def step_changed(self, step_id):
        self.data.waiting.add(self.data.steps[step_id].trace_id)

    def remove(self, ids):
        for id in ids:
            self.data.waiting.discard(id)
            self.data.entries.pop(id, None)
            self.data.passages.pop(id, None)
        return super().remove(ids)

    async def add_trace(self, trace, mark):
        async with self.data.transaction():
            await super().add_trace(stored_trace(trace), mark)
            self.data.waiting.add(trace.id)

    async def add_step(self, step, mark):
        async with self.data.transaction():
            if added := await super().add_step(stored_step(step), mark):
                self.step_changed(step.id)
            return added

    async def add_call(self, call, observation, mark):
        async with self.data.transaction():
            if added := await super().add_call(stored_call(call), observation, mark):
                self.step_changed(call.step_id)
            return added

    async def update_trace(self, trace_id, change, step_mark):
        def change_of_columns(before):
            after = stored_trace(change(before))
            return before.model_copy(update={name: getattr(after, name) for name in UPDATED})

        async with self.data.transaction():
            if after := await super().update_trace(trace_id, change_of_columns, step_mark):
                self.data.waiting.add(trace_id)
                for step in self.data.traces[trace_id].steps if step_mark else []:
                    step.generate_embedding = True
            return after

    async def update_step(self, step_id, change, mark):
        async with self.data.transaction():
            if after := await super().update_step(step_id, change, mark):
                self.step_changed(step_id)
            return after

    async def update_call(self, call_id, change):
        async with self.data.transaction():
            if after := await super().update_call(call_id, change):
                self.step_changed(after.step_id)
            return after

    async def put_traces(self, traces, mark, vectors):
        async with self.data.transaction():
            await super().put_traces([stored_trace(trace) for trace in traces], mark, vectors)
            self.data.waiting.update(trace.id for trace in traces)

    async def get_traces(self, ids, with_steps):
        async with self.data.transaction():
            return await super().get_traces(ids, with_steps)

    def scan_traces(self, session_id):
        def position_of(trace):
            return trace.started_at, str(trace.id)

        async def read_page(after):
            async with self.data.transaction():
                found = [trace for trace in self.data.traces.values() if session_id in (None, trace.session_id)]
                later = [trace for trace in found if after is None or position_of(trace) > after]
                page = [copy_of_trace(trace, True) for trace in sorted(later, key=position_of)[:PAGE_SIZE]]
                return page, position_of(page[-1]) if page else None

        return scan_pages(read_page)

    async def find_traces(self, query, with_steps):
        async with self.data.transaction():
            narrowed = copy(self.data)
            narrowed.traces = {trace.id: trace for trace in self.data.selected(query)}
            ordering = MemoryBackend(self.location, narrowed)
            return await ordering.find_traces(replace(query, failed_tool=None), with_steps)

    async def delete_traces(self, ids):
        async with self.data.transaction():
            return await super().delete_traces(ids)

    async def compact(self):
        await asyncio.sleep(0)

    async def copy_to_sqlite_file(self, path):
        await asyncio.sleep(0)
        return False

    async def tool_counts(self, recount):
        async with self.data.transaction():
            return await super().tool_counts(recount)

    async def tool_counts_of_user(self, user_identifier):
        async with self.data.transaction():
            by_tool = defaultdict(list)
            for trace in self.data.traces.values():
                for call in calls_of(trace) if (trace.user_identifier or "") == user_identifier else []:
                    by_tool[call.tool_name].append(call)
            return [ToolCounts.of(name, calls) for name, calls in by_tool.items()]

    async def backlog(self, limit, mark_prefix):
        async with self.data.transaction():
            if not mark_prefix.startswith(PASSAGE_MARK):
                return await super().backlog(limit, mark_prefix)
            rows = [
                Pending("passage", id, row.mark, (row.text,))
                for passages in self.data.passages.values()
                for id, row in passages.items()
                if row.mark is not None and row.mark.startswith(mark_prefix)
            ]
            return Backlog.merged(self.data.embedder, len(rows), rows, limit)

    async def waiting_tasks(self, limit):
        async with self.data.transaction():
            traces = self.data.traces
            rows = [Pending("trace", id, m, (traces[id].task,)) for id, m in self.data.marks.items() if id in traces]
            return Backlog.merged(self.data.embedder, len(rows), rows, limit)

    def mark_of(self, row):
        if row.kind != "passage":
            return self.data.marks.get(row.id)
        return passage.mark if (passage := self.data.passage(row.id)) else None

    @asynccontextmanager
    async def lease(self, rows):
        granted, taken = [], []
        try:
            async with self.data.transaction():
                for row in rows:
                    if self.mark_of(row) == row.mark:
                        (taken if row.id in self.data.leased else granted).append(row)
                self.data.leased.update(row.id for row in granted)
            yield Lease(list(granted), taken)
        finally:
            with self.data.lock:
                self.data.leased.difference_update(row.id for row in granted)

    async def claim_embedder(self, embedder):
        async with self.data.transaction():
            return await super().claim_embedder(embedder)

    async def put_vectors(self, rows):
        async with self.data.transaction():
            await super().put_vectors([(row, vector) for row, vector in rows if row.kind != "passage"])
            for row, vector in rows:
                if row.kind == "passage" and self.mark_of(row) == row.mark:
                    passage = self.data.passage(row.id)
                    passage.mark, passage.vector = None, vector

    async def get_vectors(self, trace_ids, with_steps):
        async with self.data.transaction():
            return await super().get_vectors(trace_ids, with_steps)

    async def reset_vectors(self, embedder, mark):
        async with self.data.transaction():
            await super().reset_vectors(embedder, mark)
            for passages in self.data.passages.values():
                for passage in passages.values():
                    passage.mark, passage.vector = PASSAGE_MARK + mark, None

    async def nearest_traces(self, query):
        async with self.data.transaction():
            return await super().nearest_traces(query)

    async def similar_runs(self, query):
        async with self.data.transaction():
            runs = []
            for trace, similarity in await super().nearest_traces(query):
                calls = [(call.tool_name, call.status.value) for call in calls_of(self.data.traces[trace.id])]
                runs.append(SimilarRun(trace.id, trace.task, self.data.vectors[trace.id], similarity, calls))
            return runs

    async def nearest_steps(self, query):
        async with self.data.transaction():
            return await super().nearest_steps(query)

    async def close(self):
        await asyncio.sleep(0)


class MemoryRunIndex(RunIndex):
    def __init__(self, data):
        self.data = data

    def indexed(self, traces):
        return [(trace, self.data.entries[trace.id]) for trace in traces if trace.id in self.data.entries]

    def failures(self, user_identifier):
        return [
            (trace, Failure(*row))
            for trace, entry in self.indexed(self.data.traces.values())
            if user_identifier in (None, trace.user_identifier or "")
            for row in entry.failures
        ]

    def cosines(self, trace, vector):
        """The kind, the step number and the cosine of each of the run's vectors."""
        rows = [("trace", None, self.data.vectors.get(trace.id))]
        rows += [("step", step.step_number, self.data.vectors.get(step.id)) for step in trace.steps]
        rows += [("passage", row.step_number, row.vector) for row in self.data.passages.get(trace.id, {}).values()]
        return [
            (kind, step_number, float(own.astype(float) @ vector))
            for kind, step_number, own in rows
            if own is not None and len(own) == len(vector)
        ]

    async def waiting_runs(self):
        async with self.data.transaction():
            return list(self.data.waiting)

    async def update(self, ids):
        async with self.data.transaction():
            for id in self.data.waiting.intersection(ids):
                words, facets, passages, counts, failures = RunEntry.of(self.data.traces[id])
                tool_calls, prompt_tokens, completion_tokens = counts
                self.data.entries[id] = Entry(
                    words.packed,
                    words.tokens().split(),
                    {(name, value) for name, value in facets},
                    (tool_calls, prompt_tokens, completion_tokens),
                    [(tool, pattern, echoes, errors, fixed) for tool, pattern, echoes, errors, fixed in failures],
                )
                before = self.data.passages.get(id, {})
                self.data.passages[id] = {
                    passage_id: before.get(passage_id) or PassageRow(step_number, text)
                    for passage_id, step_number, text in passages
                }
                self.data.waiting.remove(id)

    async def count_runs(self, tokens):
        async with self.data.transaction():
            entries = self.data.entries.values()
            return len(entries), {token: sum(token in entry.tokens for entry in entries) for token in tokens}

    async def best_by_words(self, tokens, query, limit):
        async with self.data.transaction():
            wanted = set(tokens)
            ranked = [
                (sum(token in wanted for token in entry.tokens), trace.started_at, trace.id)
                for trace, entry in self.indexed(self.data.selected(query))
            ]
            return [id for matches, _, id in sorted(ranked, reverse=True)[:limit] if matches]

    async def words_of(self, ids):
        async with self.data.transaction():
            return {id: RunWords(self.data.entries[id].packed_words) for id in ids if id in self.data.entries}

    async def nearest_runs(self, nearest, query):
        async with self.data.transaction():
            by_kind = defaultdict(list)
            for trace in self.data.selected(query):
                for kind, _, cosine in self.cosines(trace, nearest.vector):
                    if (similarity := round((1 + cosine) / 2, 6)) >= nearest.threshold:
                        by_kind[kind].append((similarity, trace.started_at, trace.id))
            return [id for rows in by_kind.values() for _, _, id in sorted(rows, reverse=True)[: nearest.limit]]

    async def closeness(self, vector, ids):
        async with self.data.transaction():
            return [
                Closeness(id, step_number, cosine)
                for id in ids
                if id in self.data.traces
                for _, step_number, cosine in self.cosines(self.data.traces[id], vector)
            ]

    async def totals(self, by, query):
        async with self.data.transaction():
            groups = defaultdict(list)
            for trace, entry in self.indexed(self.data.selected(query)):
                groups[group_of(by, trace, entry)].append((trace, entry))
            return [totals_of(by, shared, runs) for shared, runs in groups.items()]

    async def failure_totals(self, tool_names, pattern, user_identifier):
        async with self.data.transaction():
            kinds = defaultdict(list)
            for _, failure in self.failures(user_identifier):
                if tool_names is None or failure.tool_name in tool_names:
                    kinds[failure.tool_name, failure.pattern].append(failure)
            totals = [
                Failure(*kind, any(f.echoes_words for f in of), sum(f.errors for f in of), sum(f.recovered for f in of))
                for kind, of in kinds.items()
            ]
            return [total for total in totals if pattern in (None, total.pattern) or total.echoes_words]

    async def runs_with_failure(self, tool_name, pattern, user_identifier, limit):
        async with self.data.transaction():
            ranked = [
                (failure.recovered > 0, trace.started_at, trace.id)
                for trace, failure in self.failures(user_identifier)
                if (failure.tool_name, failure.pattern) == (tool_name, pattern)
            ]
            return [id for _, _, id in sorted(ranked, reverse=True)[:limit]]


def group_of(by, trace, entry):
    if by is None:
        return None
    if by == "day":
        return trace.started_at.date().isoformat()
    if by in GROUP_COLUMNS:
        return getattr(trace, GROUP_COLUMNS[by])
    wanted = Facet.of(by, None).name
    return next((value for name, value in entry.facets if name == wanted), None)


def totals_of(by, shared, runs):
    traces = [trace for trace, _ in runs]
    key = metadata_group_key(by, to_json(traces[0].metadata)) if by and by.startswith("metadata.") else shared
    durations = [trace.completed_at - trace.started_at for trace in traces if trace.completed_at]
    return GroupTotals(
        key,
        len(traces),
        sum(trace.success is True for trace in traces),
        sum(trace.success is False for trace in traces),
        *(sum(entry.counts[column] for _, entry in runs) for column in range(3)),
        sum(map(bool, durations)),
        sum(duration.total_seconds() * 1000 for duration in durations),
    )
