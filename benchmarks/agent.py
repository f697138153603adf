"""The agent's own cost, beside the bare openai client reading the same streams."""

import json
import logging
import time
from statistics import median

from openai import AsyncOpenAI

from reasoning_agent import Tool, VisibleReasoningAgent
from reasoning_agent.testing import Reply, ScriptedModel

from .report import at_most

TURNS, CHUNKS = 20, 2000


def stream_bytes():
    call = {"index": 0, "id": "call", "type": "function", "function": {"name": "ping", "arguments": "{}"}}
    deltas = [{"reasoning_content": f"word{number} "} for number in range(CHUNKS - 1)] + [{"tool_calls": [call]}]
    choices = [{"delta": delta, "finish_reason": "tool_calls" if "tool_calls" in delta else None} for delta in deltas]
    header = {"id": "x", "object": "chat.completion.chunk", "created": 0, "model": "m"}
    return "".join(
        f"data: {json.dumps(header | {'choices': [{'index': 0, **choice}]})}\n\n" for choice in choices
    ).encode()


async def run(data, scratch):
    logging.getLogger("reasoning_agent").setLevel(logging.ERROR)  # Each run ends at its step limit, on purpose.
    # Sent ready-made, so that the server's own work does not pad both sides.
    reply = Reply(raw=[stream_bytes(), b"data: [DONE]\n\n"])
    with ScriptedModel(lambda request: reply) as model:
        tools, options = [Tool("ping", "", {}, lambda: "pong")], {"store": scratch / "runs.db", "show_reasoning": False}

        async def bare():
            async with AsyncOpenAI(base_url=model.base_url, api_key="none") as client:
                for _ in range(TURNS):
                    stream = await client.chat.completions.create(model="m", messages=[], stream=True)
                    assert len([chunk async for chunk in stream]) == CHUNKS

        async with VisibleReasoningAgent(tools, "m", "none", model.base_url, TURNS, **options) as agent:

            async def ours():
                assert len((await agent.arun("task")).steps) == TURNS

            times = {bare: [], ours: []}
            for work in [bare, ours] * 5:
                started = time.perf_counter()
                await work()
                times[work].append(time.perf_counter() - started)
    return [
        at_most("The agent: 20 turns of 2,000 chunks", median(times[ours]), median(times[bare]), "bare client", 1.2)
    ]
