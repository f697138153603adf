"""The tau-bench runs into PostgreSQL, beside hand-written psycopg on the same server, which syncs each commit."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import median

import psycopg

from reasoning_memory import connect, connect_sync
from reasoning_memory.backend import call_row, from_micros, step_row, trace_row
from tests.support.postgres_server import PostgresServer, sql

from .data import record_step_by_step, steps_per_second
from .report import Figure, at_most, by_turns, faster, timed

ROUNDS = 3
TURNS, STEPS_IN_A_TURN, STEPS_TO_WARM_UP = 9, 800, 10

# What someone would write for themselves: keys, references, and an index for each way of reading back.
PLAIN_TABLES = """DROP SCHEMA IF EXISTS plain CASCADE; CREATE SCHEMA plain;
    CREATE TABLE plain.traces (
        id uuid PRIMARY KEY, session_id text, task text, outcome text, success boolean, error_kind text, metrics json,
        user_identifier text, triggered_by_message_id text, related_entities json, started_at timestamptz,
        completed_at timestamptz, metadata json, lesson text, graded_at timestamptz, generate_embedding boolean);
    CREATE INDEX ON plain.traces (session_id, started_at);
    CREATE TABLE plain.steps (
        id uuid PRIMARY KEY, trace_id uuid REFERENCES plain.traces, step_number integer, thought text, action text,
        observation text, created_at timestamptz, metadata json, generate_embedding boolean);
    CREATE INDEX ON plain.steps (trace_id, step_number);
    CREATE TABLE plain.calls (
        id uuid PRIMARY KEY, step_id uuid REFERENCES plain.steps, tool_name text, arguments json, result json,
        status text, duration_ms bigint, error text, message_id text, touched_entities json, created_at timestamptz,
        metadata json);
    CREATE INDEX ON plain.calls (step_id)"""


async def insert_by_hand(db, runs):
    """The fields that `record_step_by_step` gives. Each statement commits, and psycopg prepares them."""
    json = psycopg.types.json.Json
    for run in runs:
        await db.execute(
            "INSERT INTO plain.traces (id, session_id, task, started_at) VALUES (%s, %s, %s, now())",
            (run.id, run.session_id, run.task),
        )
        for number, step in enumerate(run.steps, 1):
            await db.execute(
                """INSERT INTO plain.steps (id, trace_id, step_number, thought, action, observation, created_at)
                VALUES (%s, %s, %s, %s, %s, %s, now())""",
                (step.id, run.id, number, step.thought, step.action, step.observation),
            )
            for call in step.tool_calls:
                await db.execute(
                    """INSERT INTO plain.calls (id, step_id, tool_name, arguments, result, status, created_at)
                    VALUES (%s, %s, %s, %s, %s, %s, now())""",
                    (call.id, step.id, call.tool_name, json(call.arguments), json(call.result), call.status.value),
                )
        await db.execute(
            "UPDATE plain.traces SET outcome = %s, success = %s, completed_at = now() WHERE id = %s",
            (run.outcome, run.success, run.id),
        )


def ready_rows(runs):
    tables = {
        "traces": [trace_row(run) for run in runs],
        "steps": [step_row(step) | {"trace_id": run.id} for run in runs for step in run.steps],
        "calls": [
            call_row(call) | {"step_id": step.id} for run in runs for step in run.steps for call in step.tool_calls
        ],
    }
    return {
        table: [[from_micros(v) if name.endswith("_at") and v else v for name, v in row.items()] for row in rows]
        for table, rows in tables.items()
    }


async def copy_by_hand(db, tables):
    async with db.transaction():
        for table, rows in tables.items():
            async with db.cursor().copy(f"COPY plain.{table} FROM STDIN") as copy:
                for row in rows:
                    await copy.write_row(row)


def write_steps(url, steps, barrier):
    def write(count):
        for _ in range(count):
            store.record_tool_call(store.add_step(trace.id, thought="t").id, "the tool", {}, duration_ms=1)

    with connect_sync(url, embedder=None) as store:
        trace = store.start_trace("s", "task")
        write(STEPS_TO_WARM_UP)
        barrier.wait()
        started = time.monotonic()
        write(steps)
        return started, time.monotonic()


def seconds_with_one_and_eight(url):
    """The median of each. They take turns."""

    def seconds_with(writers):
        barrier = manager.Barrier(writers)
        jobs = [pool.submit(write_steps, url, STEPS_IN_A_TURN // writers, barrier) for _ in range(writers)]
        starts, ends = zip(*(job.result() for job in jobs), strict=True)
        return max(ends) - min(starts)

    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(8, context) as pool:
        turns = [(seconds_with(1), seconds_with(8)) for _ in range(TURNS)]
    return map(median, zip(*turns, strict=True))


def rate_in_a_turn(seconds):
    return f"{STEPS_IN_A_TURN / seconds:,.0f} steps/s"


async def run(data, scratch):
    rate = steps_per_second(data.tau_runs())
    with PostgresServer() as server:
        sql(server.url, PLAIN_TABLES)
        async with (
            connect(server.url, embedder=None) as store,
            await psycopg.AsyncConnection.connect(server.url, autocommit=True) as db,
        ):
            step_by_step = [lambda run: record_step_by_step(store, [run]), lambda run: insert_by_hand(db, [run])]
            rounds = []
            for _ in range(ROUNDS):
                results = await by_turns(step_by_step, data.tau_runs())
                bulk, _ = await timed(store.put_traces(data.tau_runs()))
                copy, _ = await timed(copy_by_hand(db, ready_rows(data.tau_runs())))
                rounds.append([*(sum(times) for times, _ in results), bulk, copy])
        ours, inserts, bulk, copy = map(median, zip(*rounds, strict=True))
        one, eight = seconds_with_one_and_eight(f"{server.url}?schema=writers")
        deadlocks = server.output().count("deadlock detected")
    return [
        at_most("PostgreSQL: recording, no embedder", ours, inserts, "hand-written inserts", 1.7, rate),
        at_most("PostgreSQL: put_traces, no embedder", bulk, copy, "COPY of ready rows", 3, rate),
        faster("PostgreSQL: eight writers on one tool", eight, one, "one", 1, rate_in_a_turn),
        Figure("their deadlocks", str(deadlocks), target="0", met=deadlocks == 0),
    ]
