"""Failed runs by subject."""

import json
import random
from datetime import timedelta

import numpy as np
import pytest

from reasoning_memory import InvalidInputError, ReasoningStep, ToolCall, connect, connect_sync
from reasoning_memory._recall.grouping.clustering import SAME_SUBJECT, clusters_of
from reasoning_memory._recall.grouping.groups import group_failures
from reasoning_memory._recall.grouping.sampling import Limits
from reasoning_memory._store.engine_access import engine_of
from reasoning_memory.backend import TraceQuery
from reasoning_memory.formats import chat
from tests.support.examples import START, AngleEmbedder, command, made

OPENING = "Hi, I need help."
REFUND, PARCEL, PASSWORD = (
    "I want a refund for my kettle.",
    "Where is my parcel? Track the delivery.",
    "Reset my password.",
)


def talk(*turns, minute=0, success=False, session=None, **fields):
    steps = [ReasoningStep(metadata={"user_message": turn, "content": "I see."}) for turn in turns[1:]]
    return made(session or f"session {minute}", turns[0], minute, **{"success": success, "steps": steps} | fields)


def shop():
    return [
        talk(OPENING, "My id is 771.", REFUND, "Thanks!", minute=0, user_identifier="ann"),
        talk(OPENING, "Please refund the broken toaster.", minute=1, user_identifier="bob"),
        talk(OPENING, "Can I get a refund? The kettle is broken.", minute=2, user_identifier="bob"),
        talk(OPENING, "Refund my kettle, please.", minute=3, success=True, user_identifier="ann"),
        talk(OPENING, REFUND, minute=4, success=None),
        talk(OPENING, PARCEL, minute=5),
        talk("Track my parcel.", minute=6, success=True),
        talk("The delivery of my parcel is late.", minute=7, success=True),
        talk(PASSWORD, minute=8, success=True),
        talk(OPENING, minute=9),
    ]


def grouped(runs, embedder=None, **options):
    with connect_sync(":memory:", embedder=embedder) as store:
        store.put_traces(runs)
        store.flush()
        return store.group_failures(**options)


def members(found):
    return [set(group.trace_ids) for group in found.groups]


@pytest.fixture
def store(url):
    with connect_sync(url, embedder=None) as store:
        yield store


@pytest.mark.parametrize("url", ["sqlite", "postgres", "bolt", "ledger", "frozen", "indexed"], indirect=True)
def test_failures_are_grouped_by_the_later_turns_and_set_beside_their_successes(store):
    store.put_traces(runs := shop())
    found = store.group_failures()
    refunds, parcels = found.groups
    assert members(found) == [{run.id for run in runs[:3]}, {runs[5].id}]
    assert (refunds.failed, refunds.succeeded, refunds.failure_rate, refunds.success_id) == (3, 1, 0.75, runs[3].id)
    assert refunds.words[0] == "refund" and "refund" in refunds.request and "help" not in refunds.request
    assert parcels.words[0] == "parcel" and parcels.failure_rate == 1 / 3
    assert (found.failed, found.without_subject, found.since, found.estimated) == (5, [runs[9].id], None, False)

    [of_bob] = store.group_failures(user_identifier="bob", status="failed").groups
    assert (of_bob.failed, of_bob.failure_rate, of_bob.success_id) == (2, 1, None)
    assert store.group_failures(limit=1).more_groups == 1
    assert store.group_failures(scope="other").failed == 0
    with pytest.raises(InvalidInputError, match="Only failed runs"):
        store.group_failures(status="success")


def test_runs_that_are_all_on_one_subject_stay_together():
    runs = [talk(f"Book me a train to {city}", minute=at) for at, city in enumerate(("Oslo", "Kiel", "Bergen", "Oslo"))]
    [group] = grouped(runs).groups
    assert group.failed == 4 and group.words[:2] == ["book", "train"]
    assert grouped(runs[:1]).groups[0].request == runs[0].task


def test_stored_vectors_join_requests_that_share_no_word():
    tasks = ("@0 money back", "@1 refund wanted", "@90 parcel lost", "@91 delivery missing")
    runs = [talk(task, minute=at) for at, task in enumerate(tasks)]
    assert len(grouped(runs).groups) == 4
    found = grouped(runs, AngleEmbedder())
    assert members(found) == [{runs[2].id, runs[3].id}, {runs[0].id, runs[1].id}]
    assert all(group.words for group in found.groups)


def test_a_turn_that_is_a_run_of_its_own_takes_the_subject_of_its_conversation():
    turns = [talk(text, minute=at, session="chat") for at, text in enumerate((OPENING, REFUND, "Yes, go ahead."))]
    much_later = talk("Yes.", minute=500, session="chat")
    found = grouped([*turns, much_later, talk(PARCEL, minute=3)])
    assert members(found)[0] == {run.id for run in turns} and found.without_subject == [much_later.id]


def test_runs_with_one_fixed_prompt_are_told_apart_by_their_first_calls():
    def nightly(number):
        tool, path = ("export_invoices", "billing") if number % 3 else ("rotate_keys", "vault")
        call = ToolCall(tool_name=tool, arguments={"path": f"/srv/company/data/{path}/{path}.csv"})
        return talk("Do the nightly job", minute=number, steps=[ReasoningStep(tool_calls=[call])])

    invoices, keys = grouped(map(nightly, range(60))).groups
    assert (invoices.failed, invoices.request, keys.failed) == (40, "", 20)
    assert "invoices" in invoices.words and "vault" in keys.words and "company" not in keys.words


@pytest.mark.parametrize(
    ("limits", "failed", "succeeded", "since", "estimated"),
    [
        (Limits(failures_read=5), 5, 15, 20, False),
        (Limits(successes_listed=7), 2, 7, 31, False),
        (Limits(successes_read=10), 10, 30, None, True),
        # The newest successes are all later than the last failure, which must still be found.
        (Limits(successes_listed=2), 1, 2, 34, False),
    ],
)
async def test_a_large_store_is_cut_to_one_stretch_of_time_and_says_so(limits, failed, succeeded, since, estimated):
    async with connect(":memory:", embedder=None) as store:
        await store.put_traces([talk(REFUND, minute=at, success=at % 4 > 0) for at in range(40)])
        found = await group_failures(engine_of(store).catalogue, TraceQuery(), 10, limits)
    [group] = found.groups
    assert (group.failed, group.succeeded, found.estimated) == (failed, succeeded, estimated)
    assert found.since == (since and START + timedelta(minutes=since))


def test_the_chain_gives_the_clusters_of_plain_average_linkage():
    points = np.random.default_rng(0).standard_normal((40, 6)).astype(np.float32)
    likeness = points @ points.T / 10
    plain = [[row] for row in range(40)]
    while True:
        pairs = [(likeness[np.ix_(a, b)].mean(), a, b) for a in plain for b in plain if a < b]
        mean, first, second = max(pairs)
        if mean < SAME_SUBJECT:
            break
        plain.remove(second)
        first += second
    assert sorted(map(sorted, clusters_of(likeness))) == sorted(map(sorted, plain))


def test_the_order_of_storing_changes_nothing():
    runs = shop()
    assert grouped(runs) == grouped(random.Random(0).sample(runs, len(runs)))


@pytest.mark.slow
def test_the_command_prints_each_group_and_what_it_left_out():
    with connect_sync(embedder=None) as store:
        store.put_traces(runs := [*shop(), talk("Erase \x1b[2J everything", minute=10)])
    done = command("failures", "--limit", 2, "--embedder", "none")
    assert ": 3 of 4 failed (75%)" in done.stdout and f"success  {runs[3].id.hex[:8]}" in done.stdout
    assert "largest 2 of 3 groups" in done.stderr and "in no group: 1" in done.stderr and "\x1b" not in done.stdout


def test_trials_of_one_airline_task_mostly_share_a_group(sample_data):
    records = json.loads((sample_data / "tau-bench/gpt-4o-airline.json").read_bytes())
    task_of = {(run := chat.read(record)[0]).id: (record["task_id"], run) for record in records}
    found = grouped([run for _, run in task_of.values()], limit=200)
    places = {(task_of[id][0], place) for place, group in enumerate(found.groups) for id in group.trace_ids}
    assert found.failed == 116 and 10 <= len(found.groups) <= 40
    assert len(places) <= 1.25 * len({task for task, _ in places})
