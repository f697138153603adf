import asyncio

import pytest

from reasoning_agent import Agent, VisibleReasoningAgent
from reasoning_agent.testing import Reply
from reasoning_backends.nams.testing import Fault
from reasoning_memory import InvalidInputError, connect_sync
from reasoning_memory.formats import import_files


@pytest.mark.parametrize("face", [VisibleReasoningAgent, Agent])
def test_the_runs_keys_win_over_the_agents(scripted, store, face):
    agent, _ = scripted(["ok", "ok"], face=face, store=store, model="m", metadata={"prompt": "v1", "tags": ("a",)})
    agent.run("one", session_id="s", metadata={"prompt": "v2", "note": None})
    agent.run("two", session_id="s")
    second, first = (trace.metadata for trace in store.get_session_traces("s"))
    own = {"model": "m", "config": first["config"], "judged": False, "earlier_turns": 0}
    assert first == {"prompt": "v2", "tags": ["a"], "note": None, **own}
    assert second["prompt"] == "v1" and "note" not in second


def test_metadata_and_signatures_come_through_a_recovery_file(scripted, nams):
    nams.faults = lambda method, path: Fault(status=403) if method == "POST" else None
    agent, model = scripted([Reply("ok", "Hm."), "ok"], store=nams.url, metadata={"prompt": "v1"}, api="responses")
    run = agent.run("task", session_id="s", metadata={"trial": 0})
    with connect_sync(":memory:", embedder=None) as store:
        asyncio.run(import_files(store, "traces"))
        assert store.get_trace(run.trace_id).metadata.items() >= {"prompt": "v1", "trial": 0, "recovered": True}.items()
        Agent(base_url=model.base_url, store=store, api="responses", show_reasoning=False).run("again", "s")
    assert model.requests[1]["input"][1]["encrypted_content"]


@pytest.mark.parametrize("metadata", [{"model": "mine"}, {"recovered": True}, {"attachments": []}, ["prompt"]])
def test_a_clash_with_the_agents_keys_is_refused_before_anything_runs(scripted, metadata):
    cause = f"key '{next(iter(metadata))}'" if isinstance(metadata, dict) else "must be a mapping"
    with pytest.raises(InvalidInputError, match=cause):
        Agent(metadata=metadata)
    agent, model = scripted(["ok"])
    with pytest.raises(InvalidInputError, match=cause):
        agent.run("task", metadata=metadata)
    assert model.requests == []
