"""How models map to nodes, as pieces of Cypher and the code that reads what they return."""

from typing import Any, Literal, NamedTuple

from reasoning_memory import EntityRef, ReasoningStep, ReasoningTrace
from reasoning_memory.backend import read_call, read_step, read_trace

STORE_NODE = "(store:ReasoningMemoryStore {key: 'store'})"
#: The label of a trace whose entry in the index is missing or out of date.
UNINDEXED = "ReasoningUnindexed"
#: The label of each trace, step and call that we wrote, or have noticed since.
TRACKED = "ReasoningTracked"
WORD_INDEX = "trace_words_idx"


class Kind(NamedTuple):
    """One of the sorts of node that have vectors."""

    name: Literal["trace", "step", "passage"]
    label: str
    vector: str
    index_name: str
    texts: str
    time: str
    #: A pattern of the trace `t` and, if that is not the node itself, the node `s`.
    path: str


TRACES = Kind(
    "trace", "ReasoningTrace", "task_embedding", "task_embedding_idx", "[n.task]", "started_at", "(t:ReasoningTrace)"
)
STEPS = Kind(
    "step",
    "ReasoningStep",
    "embedding",
    "step_embedding_idx",
    "[n.thought, n.action, n.observation]",
    "timestamp",
    "(t:ReasoningTrace)-[:HAS_STEP]->(s)",
)
PASSAGES = Kind(
    "passage",
    "ReasoningPassage",
    "embedding",
    "passage_embedding_idx",
    "[n.text]",
    "id",
    "(t:ReasoningTrace)-[:INDEXED_AS]->(s:ReasoningPassage)",
)
KINDS = (TRACES, STEPS, PASSAGES)


def lock(node: str) -> str:
    """Takes the node's write lock, so that what is read next cannot change before the commit."""
    return f"SET {node}._lock = true REMOVE {node}._lock"


def lock_trace(trace: str) -> str:
    """Locks the trace, and has the transaction tried again if the trace was deleted while it waited.

    On a deleted node, setting a property does nothing, but setting a label fails.
    """
    return f"{lock(trace)} SET {trace}:ReasoningTrace"


def note_change(trace: str) -> str:
    """Locks the trace and has it indexed again. Every write does this before it locks a step or a call."""
    return f"{lock(trace)} SET {trace}:{UNINDEXED} REMOVE {trace}.index_is_current"


def time_from(micros: str) -> str:
    time = f"datetime('1970-01-01T00:00Z') + duration({{microseconds: {micros}}})"
    return f"CASE WHEN {micros} IS NOT NULL THEN {time} END"


def micros_of(time: str) -> str:
    # The driver decodes a number many times faster than a datetime.
    return f"({time}.epochSeconds * 1000000 + {time}.microsecond)"


# neo4j-agent-memory keeps a message id only as an edge.
TRACE = f"""t {{.id, .session_id, .task, .outcome, .success, .error_kind, .user_identifier, .related_entities,
    .lesson, graded_at: {micros_of("t.graded_at")},
    .metadata, metrics: t.metrics_json, generate_embedding: t.embedding_skipped IS NULL,
    started_at: {micros_of("t.started_at")}, completed_at: {micros_of("t.completed_at")},
    triggered_by_message_id: coalesce(t.triggered_by_message_id, head([(t)-[:INITIATED_BY]->(m) | m.id]))}}"""

CALL = f"""c {{.id, .tool_name, .arguments, .result, .status, .duration_ms, .error, .touched_entities, .metadata,
    step_id: s.id, created_at: {micros_of("c.timestamp")},
    message_id: coalesce(c.message_id, head([(c)-[:TRIGGERED_BY]->(m) | m.id]))}}"""

STEP = f"""[s {{.id, .step_number, .thought, .action, .observation, .metadata,
        generate_embedding: s.embedding_skipped IS NULL, trace_id: t.id, created_at: {micros_of("s.timestamp")}}},
    [(s)-[:USES_TOOL]->(c) | [c.position, {CALL}]],
    [(s)-[r:TOUCHED]->(e) WHERE r.mirrored IS NULL | e {{.id, .name, .type}}]]"""


def trace_columns(with_steps: bool) -> str:
    return f"{TRACE}, {f'[(t)-[:HAS_STEP]->(s) | {STEP}]' if with_steps else '[]'}"


def trace_from(row: Any) -> ReasoningTrace:
    """Reads `trace_columns`."""
    trace = read_trace(row[0])
    trace.steps = sorted(map(step_from, row[1]), key=lambda step: (step.step_number, step.created_at, step.id))
    return trace


def step_from(columns: Any) -> ReasoningStep:
    """Reads `STEP`."""
    fields, calls, peer_entities = columns
    step = read_step(fields)
    # The peer's calls have no position: they fill the places that ours leave, oldest first.
    unplaced = [read_call(call) for position, call in calls if position is None]
    step.tool_calls = sorted(unplaced, key=lambda call: (call.created_at, call.id))
    for position, call in sorted((row for row in calls if row[0] is not None), key=lambda row: row[0]):
        step.tool_calls.insert(position, read_call(call))
    # The peer ties an entity to the step and does not say which call touched it.
    entities = sorted(map(EntityRef.model_validate, peer_entities), key=repr)
    if step.tool_calls:
        step.tool_calls[-1].touched_entities += entities
    elif entities:
        step.metadata["touched_entities"] = [entity.model_dump() for entity in entities]
    return step
