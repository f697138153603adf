"""What the store's hooks, and the log, are told of a run."""

from reasoning_agent.testing import Reply
from reasoning_backends.nams.testing import FakeNams, Fault
from reasoning_memory import connect_sync
from reasoning_memory._model.records import calls_of

from ..llm.streams import add, chunk, sse


def test_the_stores_hooks_hear_once_of_each_call_as_it_was_stored(scripted, store):
    def model(request):
        heard_by_turn.append(len(heard))
        return script.pop(0)

    heard, heard_by_turn = [], []
    script = [
        Reply(tool_calls=[("add", {"a": 1}), ("missing", {"password": "hunter22"})]),
        Reply(tool_calls=[("add", {"a": 2})], finish_reason="length"),
    ]
    store.on_tool_call_recorded(lambda call, context: heard.append((call, context.step_id)))
    run = scripted(model, [add], store=store, redact="secrets")[0].run("Add.")
    stored = calls_of(store.get_trace_with_steps(run.trace_id))
    assert [heard.count((call, call.step_id)) for call in stored] == [1, 1, 1] and len(heard) == 3
    assert [call.status for call in stored] == ["success", "error", "cancelled"] and heard_by_turn == [0, 2]
    assert "hunter22" not in repr(heard)


def test_a_run_that_the_store_refuses_says_why(scripted, caplog):
    with FakeNams() as nams, connect_sync(nams.url, api_key=nams.api_key, embedder=None) as store:
        nams.faults = lambda method, path: Fault(status=413) if path == "/reasoning/steps" else None
        run = scripted([Reply(tool_calls=[("add", {"a": 1})]), "One."], [add], store=store)[0].run("Add.")
    assert run.recovered and run.final_answer == "One."
    assert caplog.text.count("too large") == 1


def test_a_redact_function_that_fails_on_a_signature_does_not_stop_the_run(scripted):
    def redact(text):
        if text == "sealed":
            raise KeyError(text)
        return text

    signed = chunk(reasoning_details=[{"type": "reasoning.encrypted", "data": "sealed"}], content="Done.")
    run = scripted([Reply(raw=[sse(signed, chunk(finish="stop"))])], redact=redact)[0].run("Go.")
    assert (run.final_answer, run.recovered) == ("Done.", False)
