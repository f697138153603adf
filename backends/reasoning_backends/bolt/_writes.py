"""Writes to the graph. Each is one transaction, and a repeat after a lost reply changes nothing."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from reasoning_memory import EntityRef, ReasoningStep, ReasoningTrace, ToolCall
from reasoning_memory.backend import (
    CHANGING_CALL_FIELDS,
    CHANGING_STEP_FIELDS,
    Merge,
    MergePlan,
    Row,
    Vector,
    VectorPlan,
    call_row,
    calls_of,
    needs_new_vector,
    read_call,
    read_trace,
    step_row,
    trace_row,
)
from reasoning_memory.backend._merging import StepChange, TraceChange, replaced_by

from . import _tools as tools
from ._graph import (
    CALL,
    KINDS,
    STEP,
    TRACE,
    TRACKED,
    UNINDEXED,
    lock,
    lock_trace,
    micros_of,
    note_change,
    step_from,
    time_from,
    trace_columns,
    trace_from,
)
from ._server import IdTakenError, RunCypher, Server


def _copied(row: str, *names: str) -> str:
    # Properties given in CREATE are written in one go; SET writes them one by one.
    return ", ".join(f"{name}: {row}.{name}" for name in names)


# Each of these pieces writes the node named in it from `trace`, `step` or `call`, a map made below.
_SET_TRACE = f"""SET t += trace.properties, t:{TRACKED}:{UNINDEXED}, t.graded_at = {time_from("trace.graded_at")},
        t.started_at = {time_from("trace.started_at")}, t.completed_at = {time_from("trace.completed_at")}
    FOREACH (user IN trace.users | MERGE (u:User {{identifier: user}})
        ON CREATE SET u.id = user, u.created_at = datetime() MERGE (u)-[:HAS_TRACE]->(t))"""
_CREATE_STEP = f"""CREATE (t)-[:HAS_STEP {{order: number}}]->(s:ReasoningStep:{TRACKED} {{
    step_number: number, timestamp: {time_from("step.created_at")},
    {_copied("step", "id", "thought", "action", "observation", "metadata", "embedding_mark", "embedding_skipped")}}})"""
_CREATE_CALL = f"""CREATE (s)-[:USES_TOOL]->(c:ToolCall:{TRACKED} {{
    position: position, timestamp: {time_from("call.created_at")},
    {_copied("call", *(name for name in ToolCall.model_fields if name not in ("step_id", "created_at")))}
    }})-[:INSTANCE_OF]->(tool)"""
_CREATE_CALLS = f"""WITH s, step UNWIND range(0, size(step.calls) - 1) AS position
    WITH s, position, step.calls[position] AS call MATCH (tool:Tool {{name: call.tool_name}}) {_CREATE_CALL}"""
_MARK_STEP = "s.embedding_mark = CASE WHEN s.embedding_skipped THEN null ELSE coalesce($mark, s.embedding_mark) END"

# Edges for Cypher users and for the peer. We read ids and entities back from properties.
_LINKS = {
    "trace_messages": """UNWIND $trace_messages AS link
        MATCH (t:ReasoningTrace {id: link[0]}) MATCH (m:Message {id: link[1]}) MERGE (t)-[:INITIATED_BY]->(m)""",
    "call_messages": """UNWIND $call_messages AS link
        MATCH (c:ToolCall {id: link[0]}) MATCH (m:Message {id: link[1]}) MERGE (c)-[:TRIGGERED_BY]->(m)""",
    "entities": """UNWIND $entities AS ref MATCH (s:ReasoningStep {id: ref.step})
        CALL (ref) {
            MATCH (e:Entity {id: ref.id}) RETURN e
            UNION WITH ref WHERE ref.id IS NULL AND ref.name IS NOT NULL AND ref.type IS NOT NULL
            MERGE (e:Entity {name: ref.name, type: ref.type})
            ON CREATE SET e.id = randomUUID(), e.created_at = datetime() RETURN e
            UNION WITH ref WHERE ref.id IS NULL AND ref.name IS NOT NULL AND ref.type IS NULL
            MERGE (e:Entity {name: ref.name}) ON CREATE SET e.id = randomUUID(), e.created_at = datetime() RETURN e
        }
        MERGE (s)-[r:TOUCHED]->(e) ON CREATE SET r.recorded_at = datetime(), r.mirrored = true""",
}

_DROP_ENTRY = """FOREACH (part IN [(t)-[:INDEXED_AS]->(part) | part] | DETACH DELETE part)
    REMOVE t.index_is_current, t.index_tokens, t.index_words, t.index_facets, t.index_counts"""

# Needs the step `s`, and binds `calls` to what the statistics knew of them.
_REMOVE_CALLS = f"""CALL (s) {{
    MATCH (s)-[:USES_TOOL]->(c) {lock("c")}
    WITH c, c {{.tool_name, .status, .duration_ms, created_at: {micros_of("c.timestamp")}}} AS counted
    DETACH DELETE c RETURN collect(counted) AS calls }}"""
_REMOVE_STEPS = f"""UNWIND $ids AS id MATCH (t:ReasoningTrace {{id: id}}) {lock("t")}
    WITH t MATCH (t)-[:HAS_STEP]->(s) {lock("s")} WITH s {_REMOVE_CALLS}
    DETACH DELETE s WITH calls UNWIND calls AS call RETURN call"""


def _marking(mark: str | None) -> Row:
    return {"embedding_mark": mark, "embedding_skipped": True if mark is None else None}


def _trace(trace: ReasoningTrace, marking: Row) -> Row:
    properties = trace_row(trace) | marking
    del properties["generate_embedding"]  # The marking says it.
    properties["metrics_json"] = properties.pop("metrics")
    times = {name: properties.pop(name) for name in ("started_at", "completed_at", "graded_at")}
    return {"properties": properties, "users": [trace.user_identifier] if trace.user_identifier else [], **times}


def _touches(step_id: object, entities: Iterable[EntityRef]) -> list[Row]:
    return [{"step": str(step_id), **vars(entity)} for entity in entities]


def _links(traces: Sequence[ReasoningTrace], calls: Sequence[ToolCall]) -> dict[str, list[Any]]:
    """Parameters for those of `_LINKS` that have something to do."""
    triggered = [trace for trace in traces if trace.triggered_by_message_id]
    links: dict[str, list[Any]] = {
        "trace_messages": [[str(trace.id), str(trace.triggered_by_message_id)] for trace in triggered],
        "call_messages": [[str(call.id), str(call.message_id)] for call in calls if call.message_id],
        "entities": [touch for call in calls for touch in _touches(call.step_id, call.touched_entities)],
    }
    for trace in traces:
        if trace.steps:
            links["entities"] += _touches(trace.steps[-1].id, trace.related_entities)
    return {name: rows for name, rows in links.items() if rows}


def _drop_passages(condition: str) -> str:
    """A passage is a copy of a text, so it goes as soon as that text may have been replaced."""
    return f" FOREACH (old IN [(t)-[:INDEXED_AS]->(p:ReasoningPassage) WHERE {condition} | p] | DETACH DELETE old)"


def _linking(links: Mapping[str, Any]) -> str:
    return "".join(f" WITH 1 AS written CALL () {{ {_LINKS[name]} }}" for name in links)


async def add_trace(server: Server, trace: ReasoningTrace, mark: str | None) -> None:
    links = _links([trace], [])
    cypher = f"WITH $trace AS trace CREATE (t:ReasoningTrace) {_SET_TRACE} {_linking(links)}"
    with suppress(IdTakenError):  # The id is new, so an earlier attempt wrote it.
        await server.run(cypher, trace=_trace(trace, _marking(mark)), **links)


async def add_step(server: Server, step: ReasoningStep, mark: str | None) -> ReasoningStep | None:
    try:
        # The peer keeps no counter, so the number comes from the steps that are there.
        rows = await server.run(
            f"""MATCH (t:ReasoningTrace {{id: $trace_id}}) {note_change("t")}
            WITH t, $step AS step, COUNT {{ (t)-[:HAS_STEP]->() }} + 1 AS number {_CREATE_STEP} RETURN number""",
            trace_id=str(step.trace_id),
            step=step_row(step) | _marking(mark),
        )
    except IdTakenError:
        rows = await server.run("MATCH (s:ReasoningStep {id: $id}) RETURN s.step_number", id=str(step.id))
    if not rows:
        return None
    step.step_number = rows[0][0]
    return step


async def add_call(server: Server, call: ToolCall, observation: str | None, mark: str) -> ToolCall | None:
    links = _links([], [call])
    observe = "" if observation is None else f"SET s.observation = $observation, {_MARK_STEP}"
    try:
        rows = await server.run(
            f"""MATCH (t)-[:HAS_STEP]->(s:ReasoningStep {{id: $step_id}}) {note_change("t")} {lock("s")} {observe}
            WITH s, $call AS call, $change AS change, COUNT {{ (s)-[:USES_TOOL]->() }} AS position
            {tools.APPLY_CHANGE} {_CREATE_CALL} {_linking(links)} RETURN 1""",
            step_id=str(call.step_id),
            call=call_row(call),
            change=tools.changes([call])[0],
            observation=observation,
            mark=mark,
            **links,
        )
    except IdTakenError:
        rows = await server.run("MATCH (c:ToolCall {id: $id}) RETURN 1", id=str(call.id))
    return call if rows else None


async def update_trace(
    run: RunCypher, trace_id: UUID, change: TraceChange, step_mark: str | None
) -> ReasoningTrace | None:
    match = "MATCH (t:ReasoningTrace {id: $id})"
    if not (rows := await run(f"{match} {note_change('t')} RETURN {TRACE}", id=str(trace_id))):
        return None
    before = read_trace(rows[0][0])
    trace = change(before)
    row = _trace(trace, {})
    cypher = f"{match} SET t += $properties, t.graded_at = {time_from('$graded_at')}"
    if trace.completed_at != before.completed_at:  # A time that stands is not written again: the peer's are finer.
        cypher += f", t.completed_at = {time_from('$completed_at')}"
    if (trace.outcome, trace.lesson) != (before.outcome, before.lesson):
        cypher += _drop_passages("p.step_number IS NULL")
    links = {}
    if trace.triggered_by_message_id != before.triggered_by_message_id:
        cypher += " WITH t CALL (t) { MATCH (t)-[old:INITIATED_BY]->() DELETE old }"
        links = _links([trace], [])
    if step_mark:
        cypher += """ WITH t CALL (t) {
            MATCH (t)-[:HAS_STEP]->(s) WHERE s.embedding IS NULL AND s.embedding_mark IS NULL
            SET s.embedding_mark = $mark REMOVE s.embedding_skipped }"""
    if trace.related_entities != before.related_entities:
        last_step = f"{match}-[:HAS_STEP]->(s) RETURN s.id ORDER BY s.step_number DESC LIMIT 1"
        if rows := await run(last_step, id=str(trace_id)):
            links["entities"] = _touches(rows[0][0], trace.related_entities)
    await run(cypher + _linking(links), id=str(trace_id), mark=step_mark, **row, **links)
    return trace


async def update_step(run: RunCypher, step_id: UUID, change: StepChange, mark: str) -> ReasoningStep | None:
    match = "MATCH (t)-[:HAS_STEP]->(s:ReasoningStep {id: $id})"
    if not (rows := await run(f"{match} {note_change('t')} {lock('s')} RETURN {STEP}", id=str(step_id))):
        return None
    before = step_from(rows[0][0])
    step = change(before)
    row = step_row(step)
    drop_passages = _drop_passages("p.step_number = s.step_number") if step.metadata != before.metadata else ""
    await run(
        f"{match} SET s += $properties, {_MARK_STEP} {drop_passages}",
        id=str(step_id),
        properties={name: row[name] for name in CHANGING_STEP_FIELDS},
        mark=mark if needs_new_vector(before, step) else None,
    )
    return step


async def update_call(run: RunCypher, call_id: UUID, change: Callable[[ToolCall], ToolCall]) -> ToolCall | None:
    match = "MATCH (t)-[:HAS_STEP]->(s)-[:USES_TOOL]->(c:ToolCall {id: $id})"
    if not (rows := await run(f"{match} {note_change('t')} {lock('c')} RETURN {CALL}", id=str(call_id))):
        return None
    before = read_call(rows[0][0])
    call = change(before)
    row = call_row(call)
    await run(
        f"{match} SET c += $properties WITH $change AS change {tools.APPLY_CHANGE}",
        id=str(call_id),
        properties={name: row[name] for name in CHANGING_CALL_FIELDS},
        change=tools.changes([call], [before])[0],
    )
    return call


async def put_traces(
    run: RunCypher, traces: Sequence[ReasoningTrace], mark: str, vectors: Mapping[UUID, Vector | None]
) -> None:
    plan = VectorPlan(traces, mark, vectors)

    def marking(id: UUID) -> Row:
        return {"embedding_mark": plan.mark_of(id), "embedding_skipped": plan.never_embedded(id) or None}

    # A replaced trace keeps its node, and so the edges that other software drew to it.
    replaced = await run(
        f"""UNWIND $traces AS trace MERGE (t:ReasoningTrace {{id: trace.properties.id}}) {lock("t")}
        WITH t, trace CALL (t) {{
            UNWIND [(t)-[r:INITIATED_BY]->() | r] + [(:User)-[r:HAS_TRACE]->(t) | r] AS old DELETE old }}
        {_DROP_ENTRY} REMOVE t.task_embedding {_SET_TRACE}
        WITH t WHERE EXISTS {{ (t)-[:HAS_STEP]->() }} RETURN t.id""",
        traces=[_trace(trace, marking(trace.id)) for trace in traces],
    )
    removed = await _remove_steps(run, [id for (id,) in replaced])
    calls = [call for trace in traces for call in calls_of(trace)]
    await tools.apply(run, calls, removed)

    def nested(step: ReasoningStep) -> Row:
        return {**step_row(step), **marking(step.id), "calls": list(map(call_row, step.tool_calls))}

    await run(
        f"""UNWIND $traces AS trace MATCH (t:ReasoningTrace {{id: trace[0]}})
        UNWIND trace[1] AS step WITH t, step, step.step_number AS number {_CREATE_STEP} {_CREATE_CALLS}""",
        traces=[[str(trace.id), list(map(nested, trace.steps))] for trace in traces if trace.steps],
    )
    await tools.forget_last_use(run, removed)
    for name, rows in _links(traces, calls).items():
        await run(_LINKS[name], **{name: rows})
    for kind in KINDS:
        if rows := [[str(id), vector.tolist()] for id, vector in plan.ready_vectors(kind.name).items()]:
            await run(
                f"""UNWIND $rows AS row MATCH (n:{kind.label} {{id: row[0]}})
                CALL db.create.setNodeVectorProperty(n, '{kind.vector}', row[1])""",
                rows=rows,
            )


async def merge_traces(run: RunCypher, merges: Sequence[Merge], mark: str) -> None:
    # Only a node can be locked, so one stands in for each missing trace until it is written, or deleted below.
    rows = await run(
        f"""UNWIND $ids AS id MERGE (t:ReasoningTrace {{id: id}}) ON CREATE SET t._missing = true {lock_trace("t")}
        WITH t, t._missing AS missing REMOVE t._missing
        RETURN collect(CASE WHEN missing THEN t.id END),
            collect(CASE WHEN missing IS NULL THEN [{trace_columns(with_steps=True)}] END)""",
        ids=list(map(str, MergePlan.ids_to_read(merges))),
    )
    missing, stored = rows[0]
    plan = MergePlan(merges, map(trace_from, stored))
    if plan.traces:
        await put_traces(run, plan.traces, mark, plan.vectors)
    if unwanted := {*map(UUID, missing), *plan.outdated} - {trace.id for trace in plan.traces}:
        await delete_traces(run, list(unwanted))


async def extend_trace(
    run: RunCypher, trace_id: UUID, change: TraceChange, steps: Sequence[ReasoningStep], mark: str
) -> ReasoningTrace | None:
    rows = await run(
        f"""MATCH (t:ReasoningTrace {{id: $id}}) {lock_trace("t")}
        WITH t OPTIONAL MATCH (t)-[:HAS_STEP]->(s:ReasoningStep) WHERE s.id IN $step_ids
        WITH s {_REMOVE_CALLS} RETURN s.id, calls""",
        id=str(trace_id),
        step_ids=[str(step.id) for step in steps],
    )
    if not rows:
        return None
    held, removed = {id for id, _ in rows}, [read_call(call) for _, calls in rows for call in calls]
    calls = [call for step in steps for call in step.tool_calls]
    await tools.apply(run, calls, removed)
    for step in steps:
        find_step = f"""MATCH (t:ReasoningTrace {{id: step.trace_id}})
            WITH t, step, COUNT {{ (t)-[:HAS_STEP]->() }} + 1 AS number {_CREATE_STEP}"""
        if str(step.id) in held:
            await update_step(run, step.id, replaced_by(step), mark)
            find_step = "MATCH (s:ReasoningStep {id: step.id})"
        row = step_row(step) | _marking(mark if step.generate_embedding else None)
        row["calls"] = list(map(call_row, step.tool_calls))
        await run(f"WITH $step AS step {find_step} {_CREATE_CALLS}", step=row)
    if {(call.tool_name, call.created_at) for call in removed} - {(call.tool_name, call.created_at) for call in calls}:
        await tools.forget_last_use(run, removed)
    for name, links in _links([], calls).items():
        await run(_LINKS[name], **{name: links})
    return await update_trace(run, trace_id, change, None)  # Last, since it ties entities to the last step.


async def delete_traces(run: RunCypher, trace_ids: Sequence[UUID]) -> int:
    ids = sorted(map(str, set(trace_ids)))
    removed = await _remove_steps(run, ids)
    rows = await run(
        f"UNWIND $ids AS id MATCH (t:ReasoningTrace {{id: id}}) {_DROP_ENTRY} DETACH DELETE t RETURN count(*)", ids=ids
    )
    await tools.apply(run, [], removed)
    await tools.forget_last_use(run, removed)
    return int(rows[0][0])


async def _remove_steps(run: RunCypher, trace_ids: list[str]) -> list[ToolCall]:
    """Gives what the statistics knew of the calls that went with them."""
    return [read_call(call) for (call,) in await run(_REMOVE_STEPS, ids=trace_ids)] if trace_ids else []
