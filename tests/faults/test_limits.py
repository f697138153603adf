"""Past a limit comes a clear refusal, in a process that may not take more than a gigabyte."""

import pytest

from tests.support.examples import output_of

CAPPED = """import asyncio, itertools, resource, numpy, reasoning_memory as rm
from reasoning_memory.formats import import_files
from reasoning_agent import Agent
from reasoning_agent.testing import Reply, ScriptedModel
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
store = rm.connect_sync(":memory:", embedder=None)
"""


@pytest.mark.parametrize(
    "value",
    [
        "'x' * 40_000_000",
        "b'x' * 100_000_000",
        "[[[[0] * 1000] * 1000] * 1000]",
        "numpy.broadcast_to(0.5, (10**5, 10**5))",
    ],
)
def test_an_oversized_value(value):
    code = f"""try:
    store.start_trace("s", "task", metadata={{"value": {value}}})
except rm.InvalidInputError as error:
    print(store.list_traces(), error)"""
    assert output_of(CAPPED + code).startswith("[] metadata is larger than the limit")


@pytest.mark.parametrize(
    ("piece", "times", "cause"),
    [("x" * 100, 3_000_000, "larger than the limit"), ("[],", 30_000_000, "values"), ("[", 100_000, "nested")],
    ids=["size", "values", "nesting"],
)
def test_an_oversized_record(tmp_path, piece, times, cause):
    with open("log.jsonl", "w") as file:
        file.writelines(['{"messages": [', *[piece * 1000] * (times // 1000), "]}\n"])
        file.write('{"messages": [{"role": "user", "content": "fine"}]}\n')
    shown = output_of(CAPPED + 'print(asyncio.run(import_files(store, "log.jsonl")))')
    (tmp_path / "log.jsonl").unlink()
    assert "imported=1" in shown and "log.jsonl:1:" in shown and cause in shown


@pytest.mark.parametrize(
    "piece",
    ["b'x' * 65536", """b'data: {"choices": [{"delta": {"content": "%s"}}]}\\n\\n' % (b'x' * 65536)"""],
    ids=["one endless line", "endless text"],
)
def test_an_endless_stream(piece):
    code = f"""with ScriptedModel([Reply(raw=itertools.repeat({piece}))]) as model:
    try:
        Agent(base_url=model.base_url, store=store, show_reasoning=False).run("task")
    except rm.ReasoningMemoryError as error:
        print(store.list_traces()[0].error_kind, error)"""
    shown = output_of(CAPPED + code)
    assert shown.startswith("provider_error") and "the limit of" in shown
