import asyncio
import os
import pickle
import threading
from importlib.metadata import EntryPoint, EntryPoints

import pytest

from reasoning_memory import (
    InvalidInputError,
    NotSupportedError,
    ReasoningMemoryError,
    ReasoningStore,
    Store,
    connect,
    connect_sync,
)
from tests.support.examples import made, output_of


def test_importing_and_recording_load_no_heavy_library():
    code = """import reasoning_memory
assert not {"sqlite3", "reasoning_backends"} & sys.modules.keys()
with reasoning_memory.connect_sync("runs.db") as store:
    store.start_trace("s", "task")
print({"neo4j", "httpx", "openai", "onnxruntime", "tokenizers", "numpy"} & sys.modules.keys())"""
    assert output_of(code) == "set()\n"


async def test_the_default_url_and_each_spelling_of_a_file(tmp_path, monkeypatch):
    async with connect(embedder=None) as store:
        assert isinstance(store, ReasoningStore) and type(store) is Store
        await store.start_trace("s", "task")
    for url in (
        "reasoning.db",
        tmp_path / "reasoning.db",
        "sqlite:///reasoning.db",
        f"sqlite:///{tmp_path}/reasoning.db",
    ):
        store = await asyncio.create_task(connect(url, embedder=None))
        assert len(await store.list_traces()) == 1
        await store.close()
    monkeypatch.setenv("REASONING_MEMORY_URL", "new folder/50% #1?.db")
    async with connect(embedder=None):
        assert (tmp_path / "new folder/50% #1?.db").exists()


@pytest.mark.parametrize(
    ("url", "options", "cause"),
    [
        ("mysql://u:hunter2@host", {}, r"Known schemes: bolt, .*nams, .*sqlite"),
        ("bolt:/neo4j:hunter2@host", {}, "no '://'"),
        ("bolt://neo4j:hunter2@127.0.0.1:port", {}, "has the form"),
        ("user=u password=hunter2", {}, "not by key=value pairs"),
        ("sqlite://runs.db", {}, "sqlite:///relative.db"),
        ("runs.db", {"api_key": "hunter2"}, "api_key"),
        ("runs.db", {"embedder": "remote"}, "Unknown embedder"),
        ("runs.db", {"embedder": object()}, "dimensions"),
        ("runs.db", {"redact": True}, "redact"),
    ],
)
def test_a_bad_url_or_option_names_its_cause_and_no_secret(url, options, cause):
    with pytest.raises(InvalidInputError, match=cause) as refusal:
        connect_sync(url, **options)
    assert "hunter2" not in str(refusal.value)
    assert os.listdir() == []


async def open_outside_backend(url):
    from reasoning_backends.sqlite import open_backend

    return await open_backend("sqlite:///:memory:")


def test_outside_backends_are_found_and_clashes_refused(monkeypatch):
    points = [
        ("mine", f"{__name__}:open_outside_backend"),
        ("twice", "a:b"),
        ("twice", "c:d"),
        ("absent", "no_driver:f"),
    ]
    found = EntryPoints(EntryPoint(*point, "reasoning_memory.backends") for point in points)
    monkeypatch.setattr("reasoning_memory._store.connect.entry_points", lambda group: found)
    with connect_sync("mine://", embedder=None) as store:
        assert store.list_traces() == []
    for scheme, cause in (("twice", "claimed by a:b and c:d"), ("absent", "no_driver")):
        with pytest.raises(ReasoningMemoryError, match=cause):
            connect_sync(f"{scheme}://")


def test_the_blocking_store_has_every_method_and_may_call_itself():
    with connect_sync(":memory:", embedder=None) as store, connect_sync(":memory:", embedder=None) as copy:
        assert {name for name in dir(Store) if not name.startswith("_")} <= set(dir(store))
        assert {name for name in vars(ReasoningStore) if not name.startswith("_")} <= set(dir(store))
        counts = []
        store.on_tool_call_recorded(lambda call, context: counts.append(store.get_tool_stats()[0].total_calls))
        store.put_traces([trace := made("s", "task")])
        store.reasoning.record_tool_call(trace.steps[0].id, "tool", {})
        assert counts == [1]
        assert copy.put_traces(store.iter_traces()) == 1
        with pytest.deprecated_call():
            assert list(copy.get_tool_usage_stats()) == ["tool"]


def test_a_hook_can_write_through_its_context(url):
    async def awaiting(call, context):
        await context.store.update_step(context.step_id, action="awaited")

    def plain(call, context):
        context.store.update_step(context.step_id, observation="plain")

    with connect_sync(url, embedder=None) as store:
        for hook in (plain, lambda call, context: awaiting(call, context)):
            store.on_tool_call_recorded(hook)
        trace = store.start_trace("s", "task")
        store.record_tool_call(store.add_step(trace.id).id, "tool", {})
        (step,) = store.get_trace_with_steps(trace.id).steps
        assert (step.observation, step.action) == ("plain", "awaited")


@pytest.mark.slow
def test_threads_that_share_tools_count_exactly(url):
    def record(tools):
        for _ in range(50):
            step = store.add_step(store.start_trace("s", "task").id)
            for tool in tools:
                store.record_tool_call(step.id, tool, {})

    with connect_sync(url, embedder=None) as store:
        threads = [threading.Thread(target=record, args=(tools,)) for tools in ["AB", "BA"] * 4]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert sum(len(trace.steps[0].tool_calls) for trace in store.iter_traces()) == 800
        if "stats" in store.capabilities:
            assert [tool.total_calls for tool in store.get_tool_stats()] == [400, 400]


def test_a_forked_child_is_told_to_connect_again():
    code = """import os, warnings, reasoning_memory as rm
warnings.simplefilter("ignore")
store = rm.connect_sync(":memory:", embedder=None)
if not os.fork():
    try:
        store.list_traces()
    except rm.ReasoningMemoryError as error:
        print(error, rm.connect_sync(":memory:", embedder=None).list_traces(), flush=True)
    os._exit(0)
os.wait()"""
    assert "Connect again in the child. []" in output_of(code)


def test_a_refusal_survives_pickling():
    assert pickle.loads(pickle.dumps(NotSupportedError("b", "m", "w"))).workaround == "w"
