"""`reflect --teach` proposes one lesson for each group of similar failures."""

import json

import pytest

from reasoning_agent.testing import Reply, ScriptedModel
from reasoning_memory import connect_sync
from tests.agent.test_reflect import failed, reflect
from tests.support.examples import made

REFUND, PARCEL = "Refund my broken kettle", "Track my late parcel"


@pytest.fixture
def store():
    with connect_sync(embedder=None) as store:
        yield store


def lesson_on_the_subject(request):
    return "Check the receipt before a refund." if "kettle" in str(request) else "Ask the carrier about a parcel."


@pytest.mark.slow
def test_each_group_gets_one_proposal_that_only_its_user_is_shown_and_a_repeat_adds_none(store):
    cards = {"ann": "4111", "bob": "5500"}
    refunds = [failed(f"{REFUND} to {card}", at, user_identifier=user) for at, (user, card) in enumerate(cards.items())]
    success = made("s", f"{REFUND} to 7001", tools=["receipts"], user_identifier="cy")
    parcels = [failed(PARCEL, at, metadata={"scope": "post"}) for at in (3, 4, 5)]
    store.put_traces([*refunds, success, *parcels, failed("Reset the password", 6)])
    with ScriptedModel(lesson_on_the_subject) as model:
        shown = reflect(model, "--teach").stdout
        refund, parcel = store.list_lessons()
        assert "3 of 3 failed" in shown and f"for {refund.user_identifier}: Check the receipt" in shown
        assert (parcel.scope, parcel.when, parcel.accepted, refund.accepted) == ("post", PARCEL, False, False)

        asked = model.requests[1]["messages"][-1]["content"]
        assert [card for card in (*cards.values(), "7001") if card in asked] == [cards[refund.user_identifier]]
        assert json.loads(asked)["tools_of_a_success"] == ["receipts"]
        told = [user for user in ("ann", "bob", "cy", "") if store.recall(REFUND, user_identifier=user).lesson_ids]
        assert told == [refund.user_identifier]

        # Neither a proposal that was turned down nor one whose run is gone is made again.
        store.update_lesson(refund.id, retired=True)
        store.delete_trace(parcel.source)
        store.put_traces([failed(f"Please: {PARCEL.lower()} today", 9, metadata={"scope": "post"})])
        assert "a lesson already: 2 of 2" in reflect(model, "--teach").stderr
    assert len(model.requests) == len(store.list_lessons(retired=None)) == 2


@pytest.mark.long
def test_a_dry_run_a_limit_a_useless_reply_and_a_lesson_taught_meanwhile(store):
    store.put_traces(runs := [failed(task, at) for at, task in enumerate([REFUND] * 3 + [PARCEL] * 2)])

    def meanwhile(request):
        store.teach("Mine.", source=runs[3].id)
        return "The model's."

    with ScriptedModel([Reply(refusal="No."), "Check the receipt."]) as model:
        assert "Requests: 2. Nothing was spent" in reflect(model, "--teach", "--dry-run").stdout
        assert "no lesson for 1 of 1 groups" in reflect(model, "--teach", "--limit", 1, status=1).stderr
        done = reflect(model, "--teach", "--limit", 1, "--json")
    [lesson] = store.list_lessons()
    assert json.loads(done.stdout)["lesson_ids"] == {str(lesson.source): str(lesson.id)}
    assert "--limit takes more" in done.stderr
    with ScriptedModel(meanwhile) as model:
        assert "meanwhile" in reflect(model, "--teach").stderr
    assert [each.text for each in store.list_lessons()] == ["Mine.", "Check the receipt."]
