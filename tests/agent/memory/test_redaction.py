"""A secret reaches neither the store nor a file that a run writes by itself."""

import asyncio
import json
import os
import stat
from dataclasses import asdict
from pathlib import Path

import pytest

from reasoning_agent import Agent, AgentRun, Tool
from reasoning_agent._tools.execution import MAX_RESULT_FOR_MODEL
from reasoning_agent.testing import Reply
from reasoning_memory import AuthenticationError, InvalidInputError, TraceOutcome, connect_sync
from reasoning_memory._model.records import calls_of
from reasoning_memory._store.engine_access import engine_of
from reasoning_memory.formats import import_files

from ..llm.streams import add, chunk, sse

MARK = "Zq7Zq7"
KEY = f"sk-{MARK}{'a1' * 10}"


def leaky_run(scripted, **options):
    """A run with the key in every place, also across chunks and across the cut that the model's copy gets."""

    def login(**arguments):
        return f"{'.' * (MAX_RESULT_FOR_MODEL - 12)} {KEY}"

    def fail():
        raise ValueError(f"bad key {KEY}")

    calls = [("login", {"password": f"{MARK} pass", "note": f"a\n{KEY}"}), ("fail", {}), ("login", f'{{"a": " {KEY}')]
    halves = [chunk(reasoning_content=text, content=text) for text in (f"Use {KEY[:12]}", KEY[12:])]
    agent, model = scripted(
        [Reply(tool_calls=calls), Reply(tool_calls=calls[:1]), Reply(raw=[sse(*halves, chunk("stop"))])],
        [Tool("login", "", {}, login), Tool("fail", "", {}, fail)],
        system_prompt=f"You hold {KEY}",
        extra_body={"api_key": MARK},
        judge=lambda run: TraceOutcome(success=True, summary=f"Used {KEY}", metrics={"note": KEY}),
        **options,
    )
    run = agent.run(f"Log in with {KEY}", save_every_step=True, session_id="s", metadata={"key": KEY})
    assert run.final_answer == f"Use {KEY}" and KEY in model.requests[0]["messages"][-1]["content"]
    return run


async def failing(*arguments):
    raise AuthenticationError("the disk is gone")


def assert_files_are_clean_and_private(count):
    files = list(Path("traces").iterdir())
    assert len(files) == count
    for path in files:
        assert MARK not in path.read_text() and stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize("given", ["a URL", "an open store"])
def test_the_agents_redact_masks_the_store(scripted, url, store, given):
    run = leaky_run(scripted, store=url if given == "a URL" else store, embedder=None, redact="secrets")
    trace = store.get_trace_with_steps(run.trace_id)
    assert (trace.task, trace.outcome) == ("Log in with [REDACTED]", "Used [REDACTED]")
    assert MARK not in trace.model_dump_json()
    assert_files_are_clean_and_private(3)


def test_the_recovery_file_is_redacted_as_the_store_is(scripted, url, monkeypatch):
    with connect_sync(url, embedder=None, redact="secrets") as store:
        monkeypatch.setattr(engine_of(store).backend, "extend_trace", failing)
        run = leaky_run(scripted, store=store)
    assert_files_are_clean_and_private(4)
    with connect_sync(":memory:", embedder=None) as plain:
        assert asyncio.run(import_files(plain, f"traces/{run.trace_id}.json")).imported == 1
        trace = plain.get_trace_with_steps(run.trace_id)
    assert (trace.success, trace.outcome, trace.metadata["key"]) == (True, "Use [REDACTED]", "[REDACTED]")
    assert calls_of(trace)[0].arguments == {"password": "[REDACTED]", "note": "a\n[REDACTED]"}


def test_a_function_of_ones_own_leaves_the_file_readable(scripted, monkeypatch):
    def redact(text):
        return text.replace(MARK, "*").replace("e", "3")

    with connect_sync(":memory:", embedder=None) as store:
        monkeypatch.setattr(engine_of(store).backend, "extend_trace", failing)
        run = leaky_run(scripted, store=store, redact=redact)
    assert_files_are_clean_and_private(4)
    assert AgentRun.load(f"traces/{run.trace_id}.json").final_answer == redact(run.final_answer)


def test_a_redactor_that_fails_writes_nothing(scripted, caplog):
    run = scripted(["ok"], redact=lambda text: 1 / 0)[0].run("task", save_every_step=True)
    assert run.success and "could not be saved either" in caplog.text and not Path("traces").exists()
    with pytest.raises(InvalidInputError, match="redact must be"):
        Agent(redact=True)


def test_without_redaction_files_are_private_and_whole_but_for_a_key_in_the_request(scripted):
    script = [Reply("On it.", "Add them.", [("add", {"a": 1})]), "It is 1."]
    run = scripted(script, [add], extra_body={"api_key": MARK})[0].run("task", save_every_step=True)
    assert_files_are_clean_and_private(2)
    for step, path in zip(run.steps, sorted(Path("traces").iterdir()), strict=True):
        whole = json.loads(json.dumps(asdict(step.trace)))
        assert json.loads(path.read_text()) == whole | {"extra_body": {"api_key": "[REDACTED]"}}
