"""What `recall` shows on the airline runs: the changes that a task needs, and nothing of the asker's own session."""

import json

from reasoning_memory import ReasoningStep, ReasoningTrace, connect
from reasoning_memory._embedding.local import LocalEmbedder
from reasoning_memory._model.turns import TurnData
from reasoning_memory.backend import calls_of
from reasoning_memory.formats import chat

from .data import Remembering
from .report import Figure, at_least

# The airline's tools that write to its database. The product does not know them.
CHANGES = {
    *("book_reservation", "cancel_reservation", "send_certificate"),
    *("update_reservation_baggages", "update_reservation_flights", "update_reservation_passengers"),
}
FOLDS = 5


async def run(data, scratch):
    records = json.loads((data.folder / "tau-bench/gpt-4o-airline.json").read_bytes())
    embedder = Remembering(LocalEmbedder())
    async with connect(scratch / "runs.db", embedder=embedder, embedder_timeout=600) as store:
        held, shown, needed = await changes_shown(store, records)
    async with connect(scratch / "turns.db", embedder=embedder, embedder_timeout=600) as store:
        without, with_filter = await own_session_shares(store, [record for record in records if record["trial"] == 0])
    return [
        at_least(f"Of {held} needed changes that a recalled run made, shown", shown / held, 0.97),
        Figure(f"Of all {needed} needed changes, made by a recalled run", f"{held / needed:.3f}"),
        Figure(
            "Recalled runs from the same session",
            f"{with_filter:.3f}",
            f"without exclude_session: {without:.3f}",
            target="none",
            met=with_filter == 0,
        ),
    ]


async def changes_shown(store, records):
    """Each run's opening turn is asked of a store that holds no run of its task."""
    runs = [chat.read(record)[0] for record in records]
    tools_of = {run.id: {call.tool_name for call in calls_of(run) if call.status == "success"} for run in runs}
    await store.put_traces(runs)
    held = shown = needed = 0
    for fold in range(FOLDS):
        asked = [(record, run) for record, run in zip(records, runs, strict=True) if record["task_id"] % FOLDS == fold]
        for _, run in asked:
            await store.delete_trace(run.id)
        for record, run in asked:
            recalled = await store.recall(run.task)
            for tool in CHANGES & {action["name"] for action in record["info"]["task"]["actions"]}:
                needed += 1
                held += any(tool in tools_of[id] for id in recalled.trace_ids)
                shown += f'Call: {{"name": "{tool}"' in recalled.text
        await store.put_traces([run for _, run in asked])
    return held, shown, needed


async def own_session_shares(store, records):
    """Each turn asks with all that the user has said, and is then stored as a run, as an integration stores it."""
    own, total = {None: 0, "own": 0}, {None: 0, "own": 0}
    for number, record in enumerate(records):
        session, said, own_ids = f"chat {number}", [], set()
        for turn in turns_of(chat.read(record)[0], session):
            said.append(turn.task)
            for arm in own:
                ids = (await store.recall(said, exclude_session=arm and session)).trace_ids
                own[arm] += len(own_ids.intersection(ids))
                total[arm] += len(ids)
            await store.put_traces([turn])
            own_ids.add(turn.id)
    return [own[arm] / total[arm] for arm in own]


def turns_of(run, session):
    turns = []
    for step in run.steps:
        turn = TurnData(step)
        if turn.user_message or not turns:
            task = turn.user_message or run.task
            turns.append(ReasoningTrace(session_id=session, task=task, success=True, metadata={"judged": False}))
        turns[-1].steps.append(ReasoningStep(tool_calls=step.tool_calls, metadata={"content": turn.content}))
        turns[-1].outcome = turn.reply or None
    return turns
