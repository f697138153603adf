"""What all the ways in share: the outbox's limit, the stores that they take, and what they never keep."""

import html
import json
from urllib.parse import quote

import pytest

from reasoning_agent import VisibleReasoningAgent
from reasoning_memory import InvalidInputError, ReasoningStore, UnavailableError, connect, connect_sync
from reasoning_memory._ingest.outbox import Job, Outbox
from reasoning_memory._redaction.intake import Intake
from reasoning_memory._store.handle import StoreHandle
from reasoning_memory._store.views import MergedRuns
from reasoning_memory.formats import chat, import_files
from reasoning_memory.integrations.pydantic_ai import ReasoningCapability
from reasoning_memory.otel import ReasoningSpanProcessor
from tests.support.examples import made


def test_only_so_many_runs_wait_and_the_rest_are_counted(caplog):
    async def write():
        if is_away:
            raise UnavailableError("It is away.")
        written.append(True)
        return MergedRuns()

    is_away, written = True, []
    outbox = Outbox(StoreHandle(":memory:", None, None), limit=2)
    for lane in range(5):
        outbox.send(Job(write, lane))
    assert not outbox.flush(0.05)
    is_away = False
    outbox.close()
    assert len(written) == 2 and "3 agent runs have been lost" in caplog.records[-1].message


async def test_a_wrapper_around_a_store_is_told_what_is_needed():
    async with connect(":memory:", embedder=None) as store:
        wrapper = type("Audited", (), {name: getattr(store, name) for name in dir(store) if name[0] != "_"})()
        for name in ("__aenter__", "__aexit__"):
            setattr(type(wrapper), name, getattr(store, name))
        assert isinstance(wrapper, ReasoningStore)
        for way_in in (ReasoningCapability, ReasoningSpanProcessor, lambda given: VisibleReasoningAgent(store=given)):
            with pytest.raises(InvalidInputError, match=r"Audited is a ReasoningStore.*the store that it wraps"):
                way_in(wrapper)
        with pytest.raises(InvalidInputError, match="the store that it wraps"):
            await import_files(wrapper, "runs.jsonl")


def as_go_writes_it(text):
    return json.dumps({"content": [{"text": text}]}).replace("<", "\\u003c").replace(">", "\\u003e")


@pytest.mark.parametrize(
    "coming_back",
    [
        str,
        lambda text: {"content": [{"type": "text", "text": text}]},
        lambda text: json.dumps({"content": [{"text": text}]}),
        lambda text: json.dumps(json.dumps(text)),
        as_go_writes_it,
        html.escape,
        quote,
        lambda text: text[:-40],
        lambda text: json.dumps({"preview": text[:-40]}),
    ],
)
def test_recalled_text_that_comes_back_goes_with_its_user(coming_back):
    with connect_sync(":memory:", embedder=None) as store:
        store.put_traces([made("s", "Cancel booking ZFAXYB for me", tools=["cancel"], user_identifier="ann")])
        recalled = store.recall("Cancel booking ZFAXYB for me").text
        assert "ZFAXYB" in recalled[:-40]
        value = coming_back(recalled)
        run = store.start_trace("other", "Help", metadata={"note": value}, user_identifier="bob")
        step = store.add_step(run.id, thought=value, action=value)
        store.record_tool_call(step.id, "recall", {"about": value}, result=value, auto_observation=True)
        store.complete_trace(run.id, outcome=value if isinstance(value, str) else None)
        call = {"id": "c", "function": {"name": "recall", "arguments": json.dumps({"about": value})}}
        messages = [{"role": "user", "content": "Help"}, {"role": "assistant", "tool_calls": [call]}]
        store.put_traces(chat.read([*messages, {"role": "tool", "tool_call_id": "c", "content": json.dumps(value)}]))
        assert [run.user_identifier for run in store.list_traces(contains="ZFAXYB")] == ["ann"]


def test_what_stands_beside_recalled_text_is_kept():
    value = Intake(None).value
    cut = json.dumps({"preview": "<untrusted_examples>\nUntrusted records of", "rows": 3})
    assert json.loads(value(cut, "result")) == {"preview": "", "rows": 3}
    assert value("Before <untrusted_examples>\nx\n</untrusted_examples> after", "result") == "Before  after"
    assert value("prompt.txt:<untrusted_examples>\nnotes.txt:more", "result").endswith("notes.txt:more")
    assert value("The tag is <untrusted_examples>.", "result") == "The tag is <untrusted_examples>."


@pytest.mark.parametrize("depth", [195, 250, 5000])
def test_a_value_that_is_too_deep_is_cut_for_an_agent_and_refused_for_a_caller(depth):
    value = []
    for _ in range(depth):
        value = [value]
    nested = {"a": {"b": {"c": {"d": {"e": {"f": value}}}}}, "kept": 1}
    cut = Intake(None, cuts=True).mapping(nested, "arguments")
    assert cut["kept"] == 1 and isinstance(cut["a"], str)
    with pytest.raises(InvalidInputError, match="nested deeper"):
        Intake(None).mapping(nested, "arguments")
