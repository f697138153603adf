"""Coding agents' hooks as whole processes, with 2,000 runs stored. They run by turns, in a home folder of their own."""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from uuid import uuid4

import numpy as np

from reasoning_memory import connect
from reasoning_memory._embedding.absence import hub_cache
from reasoning_memory._embedding.local import LocalEmbedder
from reasoning_memory.backend import FAILED_STATUSES, calls_of

from .report import at_most

RUNS, ROUNDS = 2000, 15
PYTHON = 'python -c "import json, sqlite3"'
LIST = "reasoning-memory list"
COMMAND = Path(sys.executable).with_name("reasoning-memory")


class TasksOnly:
    """The default embedder for the tasks. The many steps get random vectors, which take as long to search."""

    name, dimensions = LocalEmbedder.name, LocalEmbedder.dimensions

    def __init__(self, tasks):
        self._tasks, self._random = set(tasks), np.random.default_rng(0)

    async def embed(self, texts):
        vectors = self._random.normal(size=(len(texts), self.dimensions))
        for row, text in enumerate(texts):
            if text in self._tasks:
                vectors[row] = (await LocalEmbedder().embed([text]))[0]
        return vectors


class Machine:
    """Runs processes in the scratch folder, and keeps the seconds of each: on the clock, and of CPU."""

    def __init__(self, scratch):
        self.folder, self.seconds = scratch, {}
        self.store = f"sqlite:///{scratch / 'runs.db'}"
        # Every side runs from compiled bytecode, as it does once installed.
        self._environment = {
            "HOME": str(scratch),
            "PYTHONPYCACHEPREFIX": str(scratch / "bytecode"),
            "HF_HUB_CACHE": str(hub_cache()),
            "HF_HUB_OFFLINE": "1",
        }

    def run(self, label, *command, input=""):
        before, started = _cpu_of_children(), time.perf_counter()
        done = subprocess.run(
            command, input=input, env=self._environment, check=True, stdout=subprocess.PIPE, text=True
        )
        self.seconds.setdefault(label, []).append((time.perf_counter() - started, _cpu_of_children() - before))
        return done.stdout

    def hook(self, label, program, name, session=None, **fields):
        event = {"hook_event_name": name, "session_id": session or str(uuid4()), "cwd": str(self.folder), **fields}
        arguments = (program, "--store", self.store, "--timeout", "60")
        return self.run(label, COMMAND, "hook", *arguments, input=json.dumps(event))

    def figures(self, label, beside, target):
        """The first round compiles the bytecode, and does not count."""
        ours, base = ([median(each) for each in zip(*self.seconds[name][1:], strict=True)] for name in (label, beside))
        return [at_most(label, ours[0], base[0], beside, target), at_most("its CPU", ours[1], base[1], beside, target)]


def _cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


async def run(data, scratch):
    machine = Machine(scratch)
    task, error = await fill(machine, data)
    return [*events(machine, task, error), *recording(machine)]


async def fill(machine, data):
    """The coding runs have no prompts, so they get MetaTool's. Gives a stored task, and an error that has a fix."""
    traces = []
    while len(traces) < RUNS:
        traces += data.coding_runs()
    tasks = [text for text, _ in data.metatool("store")[::7]][:RUNS]
    for trace, task in zip(traces[:RUNS], tasks, strict=True):
        trace.task, trace.completed_at, trace.metadata = task, trace.started_at, {"scope": str(machine.folder)}
    async with connect(machine.store, embedder=TasksOnly(tasks)) as store:
        await store.put_traces(traces[:RUNS])
        await store.flush()
        for call in (call for trace in traces for call in calls_of(trace) if call.status in FAILED_STATUSES):
            if "command" in call.arguments and any(
                p.worth_showing for p in await store.get_pitfalls(error=call.result)
            ):
                return next(trace.task for trace in traces if len(trace.steps) > 10), call.result
    raise ValueError("No error has a fix.")


def events(machine, task, error):
    rollout = machine.folder / "rollout.jsonl"
    item = {"type": "CommandExecution", "id": "exec-1", "exit_code": 0, "aggregated_output": "x" * 2000}
    rollout.write_text(f"{json.dumps({'type': 'event_msg', 'payload': {'item': item}})}\n" * 10_000)
    worked = {"tool_name": "Bash", "tool_use_id": "exec-1", "transcript_path": str(rollout)}
    for _ in range(ROUNDS + 1):
        machine.run(PYTHON, sys.executable, "-c", "import json, sqlite3")
        machine.hook("A command that worked, in Codex", "codex", "PostToolUse", "one", **worked)
        machine.hook('The prompt "continue"', "claude", "UserPromptSubmit", "one", prompt="continue")
        machine.hook('"Yes, please go ahead"', "claude", "UserPromptSubmit", "one", prompt="Yes, please go ahead")
        machine.run(LIST, COMMAND, "list", "--store", machine.store)
        assert machine.hook("A failed command", "claude", "PostToolUseFailure", tool_name="Bash", error=error)
        assert machine.hook("A prompt", "claude", "UserPromptSubmit", prompt=task)
        for label, name in (("The start", "SessionStart"), ("The end of a turn", "Stop")):
            machine.hook(label, "claude", name, "one")
            time.sleep(1.5)  # Its worker would slow the next process.
    light = ("A command that worked, in Codex", 'The prompt "continue"', '"Yes, please go ahead"', "The end of a turn")
    rows = [*((label, PYTHON, 2) for label in light), ("A failed command", LIST, 1.2)]
    rows += [("A prompt", LIST, 2.5), ("The start", LIST, 2.5)]
    return [figure for row in rows for figure in machine.figures(*row)]


def recording(machine):
    """The worker's own process, for one more turn in a new transcript and in one of 20 MB."""
    early, late = "in a new transcript", "Recording a turn at the end of 20 MB"
    paths = {early: machine.folder / "short.jsonl", late: machine.folder / "long.jsonl"}
    paths[late].write_text("".join(turn(machine, "late", results=20, size=10_000) for _ in range(100)))
    for _ in range(ROUNDS + 1):
        for label, path in paths.items():
            with path.open("a") as file:
                file.write(turn(machine, label, results=5, size=1000))
            machine.hook("noting", "claude", "UserPromptSubmit", label, transcript_path=str(path))
            worker = "reasoning_memory.integrations._coding.worker"
            machine.run(label, sys.executable, "-m", worker, "", "claude", "--store", machine.store, "--embedder=none")
    return machine.figures(late, early, 1.1)


def turn(machine, session, results, size):
    def line(role, content):
        message = {"role": role, "id": uuid4().hex, "content": content}
        fields = {"uuid": str(uuid4()), "sessionId": session, "cwd": str(machine.folder), "message": message}
        return json.dumps({"type": role, **fields}) + "\n"

    lines = [line("user", "Read the logs")]
    for id in (uuid4().hex for _ in range(results)):
        lines.append(
            line("assistant", [{"type": "tool_use", "id": id, "name": "Bash", "input": {"command": "cat log"}}])
        )
        lines.append(line("user", [{"type": "tool_result", "tool_use_id": id, "content": "line\n" * (size // 6)}]))
    return "".join(lines)
