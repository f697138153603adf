"""What a session's later runs are sent, and what the store keeps for that."""

import json

from reasoning_agent import tool
from reasoning_agent.testing import Reply
from reasoning_memory import connect_sync
from reasoning_memory.formats import atif, chat

from .test_lookups import said
from .test_recall import TASK, recovery


def test_shown_text_is_kept_only_for_a_session_and_is_no_conversation(scripted):
    with connect_sync(":memory:", embedder=None) as store:
        store.put_traces([earlier := recovery(fixed="ZFAXYB")])
        agent, model = scripted(lambda request: "Done.", store=store, recall=3)
        ids = [agent.run(TASK, session_id=session).trace_id for session in (None, "s")]
        assert all("ZFAXYB" in str(request) for request in model.requests)
        store.delete_trace(earlier.id)
        alone, in_session = map(store.get_trace_with_steps, ids)
        assert "ZFAXYB" not in alone.model_dump_json() and "ZFAXYB" in in_session.model_dump_json()
        assert store.list_traces(contains="ZFAXYB") == [] and store.find("ZFAXYB") == []
        assert "ZFAXYB" not in json.dumps([chat.write(in_session), atif.write(in_session), store.recall(TASK).text])


def test_a_run_that_is_deleted_while_it_goes_on_is_no_history(scripted):
    @tool
    def forget() -> int:
        """Forgets."""
        return store.delete_traces([trace.id for trace in store.list_traces()])

    with connect_sync(":memory:", embedder=None) as store:
        agent, model = scripted([Reply(tool_calls=[("forget", {})]), "Done.", "Hello."], [forget], store=store)
        agent.run("Forget me.", session_id="s")
        agent.run("Hello?", session_id="s")
    assert said(model.requests[-1]) == [("user", "Hello?")]
