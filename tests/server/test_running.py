"""The server as it is run: several at once, asked whether it is ready, and told to stop."""

import asyncio
import json
import signal
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from tests.server.support import TOKEN, agent_run, batch, serve_command, served, until
from tests.server.tenancy import WITH_TOKENS, add_token, bearer, revoke_token
from tests.support.examples import everything, made


@pytest.mark.parametrize("token", [None, TOKEN])
async def test_readiness_asks_the_store_and_tells_a_stranger_nothing_else(token):
    async with served(token=token) as server:
        assert (await server.http.get("/ready", headers={"Host": "10.0.0.7"})).text == "ready"
        await server.store.close()
        answer = await server.http.get("/ready")
        assert (answer.status_code, answer.text) == (503, "not ready")
        assert (await server.http.get("/health")).status_code == 200


async def test_two_servers_share_a_postgres_store_and_one_takes_its_spans(postgres_url, caplog):
    async def post(server, method, key="", **body):
        response = await server.http.post(f"/api/v1/{method}", json=body, headers={"Idempotency-Key": key})
        assert response.status_code == 200, response.text
        return response.json()

    first_server = served(postgres_url)
    first = await first_server.__aenter__()
    async with served(postgres_url) as second:
        try:
            assert (await post(second, "find", query="Tromsø"))["items"] == []
            # A write that a balancer sends to both is stored once.
            one, same = await asyncio.gather(
                *(post(server, "start_trace", "k", session_id="s", task="Book Tromsø") for server in (first, second))
            )
            assert one["id"] == same["id"]
            await asyncio.gather(
                *(post(server, "add_step", trace_id=one["id"], thought="Hm") for server in [first, second] * 5)
            )
            await post(first, "complete_trace", trace_id=one["id"])
            await post(second, "grade", trace_id=one["id"], success=False, lesson="Ask for the date.")
            assert "Ask for the date." in (await post(first, "recall", task="Book Tromsø"))["text"]
            [hit] = (await post(second, "find", query="Tromsø"))["items"]
            assert hit["trace"]["id"] == one["id"]

            *steps, own = agent_run()
            await first.send(*steps)
            assert (await second.http.post("/v1/traces", json=batch(own))).status_code == 503
            assert caplog.text.count("Another server takes this store's spans") == 1
        finally:
            await first_server.__aexit__(None, None, None)
        await second.send(own)
    from_spans, from_api = sorted(await everything(postgres_url), key=lambda run: run.session_id)
    assert (len(from_spans.steps), from_spans.success) == (2, True)
    assert [step.step_number for step in from_api.steps] == list(range(1, 11))


@pytest.mark.slow
async def test_sigterm_finishes_the_requests_that_were_accepted():
    token, run = add_token("ann", "write"), made("s", "A task", 1)
    bodies = {"/api/v1/put_traces": {"traces": [run.model_dump(mode="json")]}, "/v1/traces": batch(*agent_run())}
    with serve_command(stores=WITH_TOKENS) as (process, address):
        port, under_way = urlsplit(address).port, []
        for path, body in bodies.items():
            content = json.dumps(body).encode()
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(
                f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\nExpect: 100-continue\r\n"
                f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n".encode()
            )
            assert b" 100 " in await reader.readuntil(b"\r\n\r\n")
            under_way.append((reader, writer, content))

        async def takes_no_more():
            with suppress(httpx.TransportError):
                async with httpx.AsyncClient(trust_env=False, verify=False) as http:
                    return not await http.get(f"{address}/health")
            return True

        process.send_signal(signal.SIGTERM)
        await until(takes_no_more)
        for reader, writer, content in under_way:
            writer.write(content)
            assert b" 200 " in await reader.readline()
            writer.close()
        assert await asyncio.to_thread(process.wait, 60) == 0
    assert Path("server.log").read_text() == "" and not Path("ann.db-wal").exists()
    assert len(await everything("ann.db")) == 2


@pytest.mark.long
async def test_servers_in_processes_of_their_own_share_a_file_of_tokens(postgres_url, monkeypatch):
    monkeypatch.setenv("ANN_URL", postgres_url)
    token = add_token("ann", store="env:ANN_URL")
    with serve_command(stores=WITH_TOKENS) as (_, one), serve_command(stores=WITH_TOKENS) as (_, other):
        async with httpx.AsyncClient(headers=bearer(token), trust_env=False, timeout=60) as http:
            body = {"session_id": "s", "task": "A task"}
            answers = await asyncio.gather(
                *(http.post(f"{to}/api/v1/start_trace", json=body) for to in [one, other] * 20)
            )
            assert {answer.status_code for answer in answers} == {200}
            revoke_token("ann")
            assert {(await http.post(f"{to}/api/v1/list_traces", json={})).status_code for to in (one, other)} == {401}
    assert len(await everything(postgres_url)) == 40
