"""A caller must not believe that an argument, such as a user, was heeded."""

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.server.support import BEARER, TOKEN, served
from tests.support.examples import program

from .test_mcp import BOOKING, call, record


async def assert_unknown_arguments_are_refused(client):
    id = await record(client)
    valid = {
        "recall": {"task": BOOKING["task"]},
        "find_runs": {},
        "get_run": {"run_id": id},
        "get_pitfalls": {},
        "record_run": BOOKING,
        "grade_run": {"run_id": id, "success": False},
        "teach": {"text": "Ask first."},
    }
    before = await call(client, "find_runs")
    for tool in (await client.list_tools()).tools:
        assert tool.input_schema["additionalProperties"] is False
        error = await call(client, tool.name, is_error=True, **valid[tool.name], user_identifier="bob", typo=None)
        assert f"{tool.name} has no argument 'user_identifier', 'typo'" in error
        assert all(name in error for name in tool.input_schema["properties"])
    assert await call(client, "find_runs") == before


async def test_over_stdio():
    options = ["mcp", "--store", "runs.db", "--embedder", "none"]
    async with Client(StdioServerParameters(command=program("reasoning-memory"), args=options)) as client:
        await assert_unknown_arguments_are_refused(client)


async def test_over_http():
    async with (
        served(token=TOKEN) as server,
        httpx2.AsyncClient(headers=BEARER, trust_env=False) as http,
        Client(streamable_http_client(f"{server.address}/mcp", http_client=http)) as client,
    ):
        await assert_unknown_arguments_are_refused(client)
