"""The tau-bench runs into SQLite, beside MLflow tracing on SQLite with synchronous logging."""

import time
from statistics import median

import mlflow

from reasoning_memory import connect

from .data import record_step_by_step, steps_per_second
from .report import Figure, duration, faster, timed


def record_in_mlflow(runs):
    started = time.perf_counter()
    for run in runs:
        with mlflow.start_span("run", "AGENT") as root:
            root.set_inputs({"task": run.task})
            for step in run.steps:
                with mlflow.start_span("step", "LLM") as span:
                    span.set_outputs({"thought": step.thought, "action": step.action, "observation": step.observation})
                    for call in step.tool_calls:
                        with mlflow.start_span(call.tool_name, "TOOL") as tool:
                            tool.set_inputs(call.arguments)
                            tool.set_outputs(call.result)
            root.set_outputs({"outcome": run.outcome, "success": run.success})
    return time.perf_counter() - started


async def run(data, scratch):
    runs = data.tau_runs()
    mlflow.set_tracking_uri(f"sqlite:///{scratch}/mlflow.db")
    mlflow.set_experiment(experiment_id=mlflow.create_experiment("runs", (scratch / "artifacts").as_uri()))
    record_in_mlflow(runs[:5])
    theirs = record_in_mlflow(runs)
    assert len(mlflow.search_traces(return_type="list", include_spans=False)) == len(runs) + 5

    async def ours(name, embedder):
        async with connect(scratch / f"{name}.db", embedder=embedder) as store:
            await record_step_by_step(store, runs[:5])
            await store.flush()
            waited, _ = await timed(record_step_by_step(store, runs))
            return waited, waited + (await timed(store.flush()))[0]

    plain = median([(await ours(attempt, None))[0] for attempt in range(5)])
    waited, searchable = await ours("embedded", "local")
    rate = steps_per_second(runs)
    return [
        faster("SQLite: recording, no embedder", plain, theirs, "MLflow", 40, rate),
        Figure("SQLite: recording, embedder on", f"{rate(waited)}; searchable after {duration(searchable)}"),
    ]
