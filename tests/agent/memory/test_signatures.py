"""Signed and encrypted reasoning goes back to the model that made it, whole or not at all."""

import pytest

from reasoning_agent import Agent
from reasoning_agent.testing import Reply, ScriptedModel
from reasoning_memory import connect_sync

from ..llm.streams import add, chunk, piece, sse

CALL = Reply(reasoning="Add them.", tool_calls=[("add", {"a": 1})])
ANSWER = Reply("One.", "Done.")
GEMINI = {"google": {"thought_signature": "c2lnbmVk+/=="}}
KEY = "sk-" + "a1" * 12


def detail(text="Add them.", signature="c2ln"):
    return {"type": "reasoning.text", "index": 0, "text": text, "signature": signature}


def signed_call(detail):
    call = piece('{"a": 1}', "add", id="c", extra_content=GEMINI)
    return Reply(raw=[sse(chunk(reasoning_details=[detail]), call, chunk("stop"))])


def ask(server, task, **options):
    """One run of a new agent, as after a restart. Gives its last request."""
    options = {"model": "m", "store": "runs.db", "embedder": None, "show_reasoning": False} | options
    with Agent([add], base_url=server.base_url, **options) as agent:
        assert agent.run(task, "s")[1].success
    return server.requests[-1]


def encrypted_ids(request):
    return [item["id"] for item in request["input"] if item.get("encrypted_content")]


@pytest.mark.parametrize("redact", [None, "secrets"])
def test_signatures_outlast_a_restart(url, redact):
    with ScriptedModel([signed_call(detail()), "One.", "ok"]) as server:
        ask(server, "Count.", store=url, redact=redact)
        asked = ask(server, "Again.", store=url, redact=redact)["messages"][1]
    assert (asked["reasoning_details"], asked["tool_calls"][0]["extra_content"]) == ([detail()], GEMINI)


def test_encrypted_reasoning_outlasts_a_restart(url):
    with ScriptedModel([CALL, ANSWER, "ok"]) as server:
        within = ask(server, "Count.", store=url, api="responses")
        later = ask(server, "Again.", store=url, api="responses")
    assert [item.get("id") for item in later["input"][:4]] == [None, "rs_1", "fc_1_0", None]
    assert later["input"][1] == within["input"][1]
    assert encrypted_ids(later) == ["rs_1", "rs_2"] and later["input"][5]["phase"] == "final_answer"


def test_it_goes_to_no_other_model_server_or_dialect():
    with ScriptedModel([CALL, ANSWER, *["ok"] * 3]) as server, ScriptedModel(["ok"]) as other:
        ask(server, "Count.", api="responses")
        for request in (
            ask(server, "Again.", api="responses", model="another"),
            ask(other, "Again.", api="responses"),
            ask(server, "Again.", api="chat"),
        ):
            assert "One." in str(request) and "rs_" not in str(request) and "gAAAA" not in str(request)
        assert encrypted_ids(ask(server, "Again.", api="responses")) == ["rs_1", "rs_2"]
    assert len(server.requests) == 5 and len(other.requests) == 1


@pytest.mark.parametrize("touched", [detail(signature=f"c2ln-{KEY}"), detail(text=f"Use {KEY}.")])
@pytest.mark.parametrize("when", ["recorded", "copied"])
def test_what_redaction_touches_is_left_out(touched, when):
    with ScriptedModel([signed_call(touched), "One.", "ok"]) as server:
        within = ask(server, "Count.", redact="secrets" if when == "recorded" else None)
        with connect_sync("runs.db", embedder=None) as source:
            traces = list(source.iter_traces())
        with connect_sync("copy.db", embedder=None, redact="secrets") as copy:
            copy.put_traces(traces)
        later = ask(server, "Again.", store="copy.db")
    assert within["messages"][1]["reasoning_details"] == [touched]
    assert "reasoning_details" not in later["messages"][1] and KEY not in str(later)
    assert (KEY in str(traces)) == (when == "copied")


def test_a_secret_in_the_summary_does_not_cost_the_encrypted_reasoning():
    with ScriptedModel([Reply("One.", f"Use {KEY}."), "ok"]) as server:
        ask(server, "Count.", api="responses", redact="secrets")
        later = ask(server, "Again.", api="responses", redact="secrets")
    assert encrypted_ids(later) == ["rs_1"] and KEY not in str(later)


def test_a_session_goes_on_when_its_old_reasoning_is_refused(caplog):
    replies = iter([ANSWER, CALL, "ok"])
    stale = Reply("The encrypted content for item rs_1 could not be verified.", status=400)
    with ScriptedModel(lambda request: stale if "rs_1" in encrypted_ids(request) else next(replies)) as server:
        ask(server, "Count.", api="responses")
        last = ask(server, "Again.", api="responses")
    assert encrypted_ids(last) == ["rs_3"] and "One." in str(last) and caplog.text.count("signed reasoning") == 1


def test_long_signatures_take_no_room_from_the_conversation():
    with ScriptedModel([signed_call(detail(signature="x" * 250_000)), "One."] * 2 + ["ok"]) as server:
        ask(server, "First.")
        ask(server, "Second.")
        calling = [message for message in ask(server, "Third.")["messages"] if "tool_calls" in message]
    assert ["reasoning_details" in message for message in calling] == [True, False]
