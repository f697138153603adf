"""Kills `serve` 20 times while eight clients write to it, and then looks for every write that it acknowledged."""

import asyncio
import itertools
import random
import sqlite3
from contextlib import closing, suppress

import httpx

from reasoning_memory import connect

from .report import Figure
from .serving import Server

KILLS, WRITERS = 20, 8


async def keep_writing(http, numbers, acknowledged):
    """Until the server is gone. Each write holds a text of its own, which is noted once the write is acknowledged."""

    async def write(path, text, **body):
        answer = (await http.post(path, json=body)).raise_for_status().json()
        acknowledged.add(text)
        return answer

    with suppress(httpx.TransportError):
        for number in numbers:
            task, thought, result, lesson, whole, of_span = (f"{kind}-{number}" for kind in "abcdef")
            trace = await write("/api/v1/start_trace", task, session_id="s", task=task)
            step = await write("/api/v1/add_step", thought, trace_id=trace["id"], thought=thought)
            await write(
                "/api/v1/record_tool_call", result, step_id=step["id"], tool_name="t", arguments={}, result=result
            )
            await write("/api/v1/grade", lesson, trace_id=trace["id"], success=True, lesson=lesson)
            await write("/api/v1/record_run", whole, messages=[{"role": "user", "content": whole}])
            await write(
                "/v1/traces", of_span, resourceSpans=[{"scopeSpans": [{"spans": [model_span(number, of_span)]}]}]
            )


def model_span(number, task):
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": task,
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": "Done.",
    }
    return {
        "traceId": f"{number:032x}",
        "spanId": f"{number:016x}",
        "name": "chat",
        "startTimeUnixNano": "1790000000000000000",
        "endTimeUnixNano": "1790000001000000000",
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }


def texts_of(trace):
    yield from (trace.task, trace.lesson)
    for step in trace.steps:
        yield from (step.thought, *(call.result for call in step.tool_calls))


async def run(data, scratch):
    server, numbers, acknowledged, chance = Server(scratch, "none"), itertools.count(1), set(), random.Random(0)
    for _ in range(KILLS):
        async with server.running() as process, server.client() as http, asyncio.TaskGroup() as writers:
            before = len(acknowledged)
            for _ in range(WRITERS):
                writers.create_task(keep_writing(http, numbers, acknowledged))
            # So that each kill falls among writes, however slowly the server starts.
            enough = before + chance.randrange(50, 300)
            while len(acknowledged) < enough:
                await asyncio.sleep(chance.uniform(0, 0.02))
            process.kill()
            await process.wait()
    async with connect(scratch / "runs.db", embedder=None) as store:
        lost = acknowledged - {text async for trace in store.iter_traces() for text in texts_of(trace)}
    with closing(sqlite3.connect(scratch / "runs.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    ours = f"{len(lost)} of {len(acknowledged):,} lost"
    return [Figure(f"Acknowledged writes over {KILLS} kills", ours, target="none lost", met=not lost)]
