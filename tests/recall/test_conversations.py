"""Recall in and of conversations: small talk matches nothing, and a change is shown with its cause."""

import pytest

from reasoning_memory import ReasoningStep, connect
from tests.recall.test_examples import call, calls_in, recalled, run


@pytest.fixture
async def store():
    async with connect(":memory:") as opened:
        yield opened


def turn(*calls, user=None, reply=None):
    return ReasoningStep(tool_calls=list(calls), metadata={"user_message": user, "content": reply})


@pytest.mark.parametrize("task", ["yes, go ahead", "Ja, bitte", "commit this"])
async def test_what_followed_one_yes_is_no_model_for_another(store, task):
    runs = [run(call("Bash", command="git push --force"), task=said) for said in ("yes, go ahead", "Ja, bitte")]
    assert (await recalled(store, runs, task)).text == ""


@pytest.mark.parametrize("task", ["What is 17 * 23?", "What is my account number?"])
async def test_a_task_of_only_values_or_common_words_is_still_recalled(store, task):
    example = run(call("answer"), task=task)
    assert (await recalled(store, [example], task)).trace_ids == [example.id]


@pytest.mark.parametrize(
    "reply",
    [
        "I'm really sorry, but I don't have my order number with me at the moment.",
        "Yes, please look it up using my customer ID.",
        "Can you help me with just my name? It's Ann Lee.",
    ],
)
async def test_saying_who_one_is_does_not_change_the_subject(store, reply):
    wanted = run(call("return_item"), task="I want to return a broken kettle")
    other = run(task="Change the delivery date", steps=[turn(call("reschedule"), user=reply)])
    assert (await recalled(store, [wanted, other], ["I want to return a broken lamp", reply])).trace_ids == [wanted.id]


@pytest.mark.parametrize(
    ("stored", "related", "unrelated"),
    [
        ("Я хочу забронировать билет на поезд", "Забронируй билеты на поезд", "Я хочу узнать погоду на завтра"),
        ("Por favor, cancela mi pedido", "Quiero cancelar mi pedido", "Por favor, restablece mi contraseña"),
        ("Ich möchte eine Fahrkarte buchen", "Buche eine Fahrkarte", "Ich möchte eine Bestellung stornieren"),
        ("서울행 기차표를 예약하고 싶습니다", "부산행 기차표 예약해 주세요", "내일 날씨를 알고 싶습니다"),
        ("ฉันต้องการจองตั๋วรถไฟไปเชียงใหม่", "จองตั๋วรถไฟไปกรุงเทพ", "ฉันต้องการทราบสภาพอากาศพรุ่งนี้"),
    ],
)
async def test_politeness_alone_relates_no_tasks(store, stored, related, unrelated):
    example = run(call("do"), task=stored)
    assert (await recalled(store, [example], related)).trace_ids == [example.id]
    assert (await store.recall(unrelated)).text == ""


async def test_a_change_follows_the_turn_that_asked_for_it(store):
    steps = [
        turn(user="The parcel should go to my office, since nobody is at home during the working week. " * 4),
        turn(user="Thanks! Then cancel the order instead."),
        turn(call("cancel_order"), user="Yes, go ahead."),
    ]
    text = (await recalled(store, [run(task="Redirect my parcel", steps=steps)], "Redirect my parcel")).text
    assert 'User: Then cancel the order instead.\nCall: {"name": "cancel_order"' in text and "go ahead" not in text


async def test_words_said_before_the_last_call_stand_before_it(store):
    offer = "That cannot be undone here. Shall I pass you on?"
    steps = [turn(reply=offer), turn(call("transfer"), user="Yes")]
    text = (await recalled(store, [run(steps=steps, outcome=offer)])).text
    assert f'Answer: {offer}\nCall: {{"name": "transfer"' in text


async def test_a_lesser_example_never_shows_a_change_without_its_check(store):
    checked = [
        call("get_order", id="order-1", result={"state": "unsent"}),
        call("cancel", id="order-1"),
        call("get_order", id="order-2", result={"state": "sent", "pay": "card-2"}),
        call("refund", id="order-2", to="card-2"),
    ]
    await store.put_traces([run(call("note"), task="Cancel my order"), run(*checked, task="Cancel both my orders")])
    shown = [calls_in((await store.recall("Cancel my order", max_chars=size)).text) for size in range(400, 1000, 40)]
    with_cancel = [calls for calls in shown if any(each["name"] == "cancel" for each in calls)]
    assert with_cancel and len(with_cancel) < len(shown)
    assert all({"name": "get_order", "arguments": {"id": "order-1"}} in calls for calls in with_cancel)


@pytest.mark.parametrize(
    ("old_task", "days", "new_host", "is_shown"),
    [
        ("Upload the build to the release server", 700, "new.example.com", False),
        ("Upload the build to the release server", 7, "new.example.com", True),
        ("Upload the build to the release server", 700, "old.example.com", True),
        ("Upload the build to old.example.com", 700, "new.example.com", True),
    ],
)
async def test_a_host_that_has_long_been_replaced_is_not_shown(store, old_task, days, new_host, is_shown):
    old = run(call("upload", host="old.example.com"), task=old_task)
    new = run(call("upload", host=new_host), task="Upload the nightly build for our release", day=days)
    ids = (await recalled(store, [old, new], "Upload the build to the release server")).trace_ids
    assert new.id in ids and (old.id in ids) == is_shown
