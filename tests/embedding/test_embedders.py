import json
import os

import numpy as np
import pytest

from reasoning_memory import EmbedderError, connect
from reasoning_memory._embedding.local import _REVISION, LocalEmbedder, _download
from reasoning_memory._runtime import cores
from reasoning_memory.backend.loopback import LoopbackServer
from tests.support.examples import made, output_of
from tests.support.neo4j_server import free_port


async def test_the_real_embedder_finds_a_reworded_task():
    tasks = ["Cancel my flight and refund the ticket", "Plot last quarter's revenue", "Translate this letter to French"]
    async with connect(":memory:") as store:
        await store.put_traces([made("s", task, tools=[task.split()[0]]) for task in tasks])
        assert [
            trace.task for trace in await store.get_similar_traces("call off my trip, I want my money back")
        ] == tasks[:1]
        assert (await store.suggest_tools("chart our sales"))[0].name == "Plot"


async def test_a_vector_does_not_depend_on_its_batch():
    texts = ["short", "word " * 3000, "a text of middling length \x00 中文"]
    together = await LocalEmbedder().embed(texts)
    alone = np.concatenate([await LocalEmbedder().embed([text]) for text in texts])
    assert np.array_equal(together, alone)


def test_recording_works_when_the_model_cannot_be_downloaded(tmp_path):
    code = """import reasoning_memory as rm
with rm.connect_sync("runs.db") as store:
    store.start_trace("s", "task")
    try:
        store.get_similar_traces("task")
    except rm.EmbedderError as error:
        print(len(store.list_traces()), error)"""
    offline = {
        "HF_HUB_CACHE": str(tmp_path / "empty"),
        "HF_HUB_OFFLINE": "1",
        "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}",
    }
    assert output_of(code, env=os.environ | offline).startswith(
        "1 The embedding model Xenova/all-MiniLM-L6-v2 could not be"
    )


class Embeddings(LoopbackServer):
    key = "sk-the-right-key"

    def __init__(self):
        super().__init__(self._answer)

    def _answer(self, exchange):
        if (given := exchange.headers["Authorization"]) != f"Bearer {self.key}":
            return exchange.reply(401, {"error": {"message": f"Incorrect key: {given}"}})
        texts = json.loads(exchange.body)["input"]
        rows = [{"index": at, "embedding": [text.count("a"), text.count("b"), 0.1]} for at, text in enumerate(texts)]
        return exchange.reply(200, {"data": rows[::-1], "model": "m"})


async def test_an_openai_compatible_embedder(monkeypatch):
    async with connect(":memory:", embedder="openai:m") as store:
        await store.put_traces([made("s", task, steps=[]) for task in ("aaa", "bbb")])
        with pytest.raises(EmbedderError, match="OPENAI_API_KEY"):
            await store.flush()
        with Embeddings() as server:
            monkeypatch.setenv("OPENAI_BASE_URL", f"http://{server.address}/v1")
            monkeypatch.setenv("OPENAI_API_KEY", "sk-the-wrong-key")
            with pytest.raises(EmbedderError, match=r"Incorrect key: Bearer \*\*\*"):
                await store.flush()
            monkeypatch.setenv("OPENAI_API_KEY", server.key)
            assert [trace.task for trace in await store.get_similar_traces("b")] == ["bbb"]


class LimitedEmbeddings(LoopbackServer):
    """Refuses what is too large, as real servers do. Each byte counts as half a token."""

    def __init__(self, status, per_text, per_request):
        self.status, self.per_text, self.per_request = status, per_text, per_request
        super().__init__(self._answer)

    def _answer(self, exchange):
        texts = json.loads(exchange.body)["input"]
        tokens = [len(text.encode()) // 2 for text in texts]
        if max(tokens) > self.per_text or sum(tokens) > self.per_request:
            return exchange.reply(self.status, {"error": {"message": "input is too large: maximum context length"}})
        rows = [{"index": at, "embedding": [int("予" in text), 0.01]} for at, text in enumerate(texts)]
        return exchange.reply(200, {"data": rows, "model": "m"})


@pytest.mark.parametrize("limits", [(400, 8192, 300_000), (500, 512, 2048), (413, 512, 300_000)])
async def test_a_long_text_is_shortened_and_a_batch_split_until_they_fit(limits, monkeypatch, caplog):
    with LimitedEmbeddings(*limits) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://{server.address}/v1")
        async with connect(":memory:", embedder="openai:m") as store:
            long_tasks = [f"{number}{'予約' * 4000}" for number in range(34)]
            await store.put_traces([made("s", task, steps=[]) for task in [*long_tasks, "other"]])
            assert len(await store.get_similar_traces("予", limit=50, threshold=0.9)) == 34
    assert caplog.text == ""


def test_the_model_keeps_to_the_cores_that_the_process_may_use():
    code = """import os, reasoning_memory as rm
os.sched_setaffinity(0, allowed := {min(os.sched_getaffinity(0))})
rm.connect_sync(":memory:").get_similar_traces("task")
threads = [int(id) for id in os.listdir("/proc/self/task")]
from reasoning_memory._embedding.local import _workers
print(len(_workers()), all(os.sched_getaffinity(id) == allowed for id in threads))"""
    assert output_of(code) == "1 True\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 16),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
    ],
)
def test_a_containers_quota_limits_the_cores(files, expected, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(16)))
    assert cores.usable_cores(cgroup=tmp_path) == expected


@pytest.mark.parametrize(
    ("revision", "file", "expected"),
    [
        ("f" * 40, "onnx/model_quantized.onnx", "could not be downloaded"),  # As after the model's next upload.
        (_REVISION, "onnx/model.onnx", "searched"),  # As the first release left it.
    ],
)
@pytest.mark.slow
def test_offline_only_the_pinned_revision_is_taken_in_either_precision(revision, file, expected, tmp_path):
    model = tmp_path / "hub/models--Xenova--all-MiniLM-L6-v2"
    snapshot = model / "snapshots" / revision
    (snapshot / "onnx").mkdir(parents=True)
    for name, real in zip((file, "tokenizer.json"), _download(), strict=True):
        (snapshot / name).symlink_to(real)
    (model / "refs").mkdir()
    (model / "refs/main").write_text(snapshot.name)
    code = """import reasoning_memory as rm
try:
    rm.connect_sync(":memory:").get_similar_traces("task")
    print("searched")
except rm.EmbedderError as error:
    print(error)"""
    offline = {"HF_HUB_CACHE": str(model.parent), "HF_HUB_OFFLINE": "1"}
    assert expected in output_of(code, env=os.environ | offline)
