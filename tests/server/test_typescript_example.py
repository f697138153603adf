"""Runs `examples/typescript`, whose packages `make test-node` installs, against a scripted model."""

import asyncio
import json
import os
import socket
import subprocess

import pytest

from tests.frameworks.model_server import ModelServer, Reply, calling
from tests.server.tenancy import add_token, served_tenants
from tests.support.examples import ROOT, everything

pytestmark = pytest.mark.node


def reply(request):
    """A model that writes a date rightly only once it has seen how."""
    prompt = json.dumps(request["messages"])
    city, in_words, in_digits = ("Oslo", "9 June", "20270609") if "Oslo" in prompt else ("Bergen", "3 May", "20270503")
    if f"Booked to {city}" in prompt:
        return Reply("It is booked.")
    return calling("book", city=city, date=in_digits if "YYYYMMDD" in prompt or "20270503" in prompt else in_words)


def run_example(server, token):
    with ModelServer() as model:
        model.will_say(*[reply] * 6)
        settings = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "none", "npm_config_update_notifier": "false"}
        settings |= {"REASONING_MEMORY_SERVER": server, "REASONING_MEMORY_TOKEN": token}
        command = ["npm", "start", "--silent", "--prefix", ROOT / "examples/typescript"]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.count("It is booked.") == 2, done.stderr
    assert token not in done.stderr
    return done


async def test_the_second_run_is_told_what_the_first_learned():
    token = add_token("trains", "write")
    async with served_tenants() as http:
        done = await asyncio.to_thread(run_example, str(http.base_url), token)
    assert done.stderr == ""
    first, second = await everything("trains.db")
    assert [[call.status for step in run.steps for call in step.tool_calls] for run in (first, second)] == [
        ["error", "success"],
        ["success"],
    ]
    assert (second.task, second.outcome) == ("Book the night train to Oslo on 9 June 2027", "It is booked.")
    assert (second.user_identifier, second.metadata["scope"]) == ("ann", "trains")
    assert second.metadata["recalled"] == [str(first.id)] and "Bergen" not in second.model_dump_json()
    assert all(run.success and run.graded_at for run in (first, second))


async def test_it_works_when_its_token_is_refused():
    add_token("trains", "write")
    async with served_tenants() as http:
        done = await asyncio.to_thread(run_example, str(http.base_url), "a-token-that-was-revoked")
    assert "without the memory's recall: 401" in done.stderr


@pytest.mark.parametrize("trouble", ["ECONNREFUSED", "timeout"])
def test_it_works_when_the_server_is_down_or_silent(trouble):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if trouble == "timeout":
            server.listen()
        done = run_example(f"http://127.0.0.1:{server.getsockname()[1]}", "a-token-for-nothing")
    assert done.stderr.count(trouble) == 4
