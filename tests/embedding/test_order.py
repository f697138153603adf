"""What a question needs is embedded first, and the rest later."""

import json
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from reasoning_memory import ReasoningStep, connect
from reasoning_memory.formats import jsonl
from tests.support.examples import AngleEmbedder, command, fill, made, program


def long_run(task, steps):
    thoughts = [ReasoningStep(step_number=number, thought=f"Check seat {number}") for number in range(1, steps + 1)]
    return made("s", task, steps=thoughts)


def waiting_steps():
    with closing(sqlite3.connect("reasoning.db")) as db:
        return db.execute("SELECT count(*) FROM steps WHERE mark IS NOT NULL").fetchone()[0]


@pytest.mark.parametrize("url", ["sqlite", "postgres", "bolt"], indirect=True)
async def test_a_search_of_tasks_does_not_wait_for_many_steps(url):
    await fill(url, [made("s", "@0", tools=["book"]), long_run("@9", 300)])
    async with connect(url, embedder=(embedder := AngleEmbedder())) as store:
        assert await store.get_similar_traces("@1") and await store.suggest_tools("@2")
        assert sorted(embedder.texts) == ["@0", "@1", "@2", "@9"]
        assert await store.search_steps("@3")


@pytest.mark.slow
def test_import_leaves_many_steps_to_a_flush_that_resumes(tmp_path):
    (tmp_path / "runs.jsonl").write_text(json.dumps(jsonl.write(long_run("Cancel my flight", 700))))
    assert "700 steps and later turns" in command("import", "runs.jsonl").stderr
    found = command("find", "call off the trip")
    assert "Cancel my flight" in found.stdout and "700 steps and later turns have no vector" in found.stderr

    with subprocess.Popen([program("reasoning-memory"), "flush"], stderr=subprocess.PIPE) as flushing:
        while waiting_steps() == 700 and flushing.poll() is None:
            time.sleep(0.005)
        flushing.send_signal(signal.SIGINT)
        assert b"Traceback" not in flushing.stderr.read()
    assert waiting_steps() < 700
    assert "no vector" not in command("find", "call off the trip", "--wait").stderr
    assert waiting_steps() == 0


def test_a_small_import_is_embedded_whole(tmp_path):
    (tmp_path / "runs.jsonl").write_text(json.dumps(jsonl.write(long_run("Cancel my flight", 3))))
    assert "flush" not in command("import", "runs.jsonl").stderr
    assert waiting_steps() == 0
