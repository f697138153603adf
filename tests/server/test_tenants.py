"""Each token reaches its own store and no other, with its own role, for as long as the file has it."""

import asyncio
import json
import os
import re
import time
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from mcp import MCPError

from reasoning_memory import connect
from reasoning_memory._server.viewer.app import build_app
from reasoning_memory._server.viewer.rights import FORM_ROLES
from reasoning_memory._store.connect import open_store
from tests.conftest import own_postgres
from tests.server.support import agent_run, batch, until
from tests.server.tenancy import (
    PAGE,
    ROLES,
    add_token,
    bearer,
    mcp_client,
    revoke_token,
    send_run,
    served_tenants,
    sign_in,
    status_of,
)
from tests.server.test_mcp import call, record
from tests.support.examples import AngleEmbedder, everything, fill, made
from tests.support.postgres_server import sql
from tests.support.proxy import Proxy

FILE = Path("tokens.json")


async def test_spans_mcp_and_the_viewer_reach_only_the_tokens_store(caplog):
    ann, bob = add_token("ann"), add_token("bob")
    async with served_tenants() as http:
        assert await send_run(http, ann) == 200
        [run] = await everything("ann.db")
        as_ann, as_bob = await sign_in(http, ann), await sign_in(http, bob)
        assert (await http.get(f"/runs/{run.id}", headers=as_ann)).status_code == 200
        assert (await http.get(f"/runs/{run.id}", headers=as_bob)).status_code == 404
        assert (await http.get(f"/runs/{run.id}", headers=as_ann | bearer(bob))).status_code == 404
        await http.post(f"/runs/{run.id}/delete", headers=as_bob)
        empty = (await http.get("/", headers=as_bob)).text
        assert f"--store memory+{http.base_url}" in empty and "bob.db" not in empty
        async with mcp_client(http.base_url, bob) as client:
            assert "No run matches" in await call(client, "find_runs")
            assert (await client.call_tool("grade_run", {"run_id": str(run.id), "success": False})).is_error

        # The same ids from another tenant are other spans.
        spans = batch(*agent_run(found="seat 9C"))
        assert (await http.post("/v1/traces", json=spans, headers=bearer(bob))).json() == {}
        await http.post("/v1/traces", content=b"No spans", headers=bearer(bob))
        assert "bob.db: A batch of spans was answered with 415" in caplog.text
    assert await everything("ann.db") == [run]
    [of_bob] = await everything("bob.db")
    assert of_bob.steps[0].tool_calls[0].result == "seat 9C"
    assert Path("ann.db.spans").exists() and Path("bob.db.spans").exists()


async def test_a_read_token_sends_no_spans_and_is_offered_no_tool_that_writes():
    reader, writer = add_token("reader", "read", "runs.db"), add_token("writer", "write", "runs.db")
    async with served_tenants() as http:
        assert await send_run(http, reader) == 403
        async with mcp_client(http.base_url, reader) as reading, mcp_client(http.base_url, writer) as writing:
            id = await record(writing)
            offered, all_tools = (await reading.list_tools()).tools, (await writing.list_tools()).tools
            assert offered == [tool for tool in all_tools if tool.annotations.read_only_hint] != all_tools
            assert id in await call(reading, "find_runs")
            assert (await reading.call_tool("grade_run", {"run_id": id, "success": False})).is_error
    assert [run.success for run in await everything("runs.db")] == [True]


async def test_every_form_of_the_viewer_needs_its_role_and_no_page_shows_one_in_vain():
    tokens = {role: add_token(role, role, "runs.db") for role in ROLES}
    await fill("runs.db", [run := made("s", "Book a train", 1, ["book"]), made("s", "Book a bus", 2, ["book"])])
    async with connect("runs.db", embedder=None) as store:
        routes = [route for route in build_app(store).routes if hasattr(route, "methods")]
    paths = {
        method: {route.path: re.sub(r"{.*?}", str(run.id), route.path) for route in routes if method in route.methods}
        for method in ("GET", "POST")
    }
    assert FORM_ROLES.keys() < paths["POST"].keys()
    assert not [path for path in FORM_ROLES if "delete" in path]
    async with served_tenants() as http:
        for role in ("read", "write"):
            browser = await sign_in(http, tokens[role])
            for path in paths["GET"].values():
                page = BeautifulSoup((await http.get(path, headers=browser)).text, "html.parser")
                for action in {form["action"] for form in page.select("form[method=post]")} - {"/sign-out"}:
                    assert (await http.post(action, headers=browser)).status_code != 403, (role, path, action)
            for route, path in (paths["POST"] | {"/added/later": "/added/later"}).items():
                is_allowed = ROLES.index(role) >= ROLES.index(FORM_ROLES.get(route, "admin"))
                response = await http.post(path, data={"verdict": "failed"}, headers=browser)
                assert (response.status_code != 403) == is_allowed, (role, route)
            assert (await everything("runs.db"))[0].success is (role == "read")
            assert ("Grade ungraded" in (await http.get("/", headers=browser)).text) == (role == "write")
        admin = await sign_in(http, tokens["admin"])
        assert "Delete this run" in (await http.get(f"/runs/{run.id}", headers=admin)).text
        await http.post(f"/runs/{run.id}/delete", headers=admin)
    assert len(await everything("runs.db")) == 1


async def test_an_mcp_url_fixes_the_user_and_the_scope():
    token = add_token("team")
    others = [
        made("s", "Book the night train to Oslo", 1, ["book"], user_identifier=user, metadata={"scope": scope})
        for user, scope in (("bob", "trains"), ("åsa", "buses"))
    ]
    await fill("team.db", others)
    async with served_tenants() as http:
        async with mcp_client(http.base_url, token, "/mcp/?user=%C3%A5sa&scope=trains") as client:
            assert "No earlier run" in await call(client, "recall", task="Book the night train to Oslo")
            assert (await client.call_tool("find_runs", {"user": "bob"})).is_error
            for other in others:
                assert (await client.call_tool("get_run", {"run_id": str(other.id)})).is_error
            await record(client)
        for query in ("usr=ann", "user=", "user=ann&user=bob", "user=%FF", "user"):
            response = await http.post(f"/mcp?{query}", json={}, headers=bearer(token))
            assert response.status_code == 400 and "URL" in response.json()["error"]["message"]
    *_, recorded = await everything("team.db")
    assert (recorded.user_identifier, recorded.metadata["scope"]) == ("åsa", "trains")


async def test_tokens_come_and_go_without_a_restart():
    keeper = add_token("keeper")
    async with served_tenants() as http:
        ann = add_token("ann")
        browser = await sign_in(http, ann)
        async with mcp_client(http.base_url, ann) as client:
            await record(client)
            revoke_token("ann")
            with pytest.raises(MCPError):
                await record(client)
        assert (await status_of(http, ann), await send_run(http, ann), await status_of(http, keeper)) == (401, 401, 200)

        async def is_closed():
            return not Path("ann.db-wal").exists()

        await until(is_closed)
        again = add_token("ann")
        assert (await status_of(http, ann), await send_run(http, again)) == (401, 200)
        response = await http.get("/", headers=browser)
        assert response.status_code == 401 and "Sign in" in response.text
    assert len(await everything("ann.db")) == 2


async def test_a_role_that_is_edited_in_place_holds_at_once():
    token = add_token("ann", "admin")
    async with served_tenants() as http:
        browser, before = await sign_in(http, token), FILE.stat()
        FILE.write_text(FILE.read_text().replace('"admin"', '"write"'))
        os.utime(FILE, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert (await http.post("/runs/1/delete", headers=browser)).status_code == 403


async def test_nothing_in_the_file_signs_in_and_a_cookie_cannot_be_prolonged():
    token = add_token("ann")
    [entry] = json.loads(FILE.read_text())["tokens"]
    async with served_tenants() as http:
        browser = await sign_in(http, token)
        name, expiry, secret, signature = re.split("[=.]", browser["Cookie"])
        for stored in (entry["token_hash"], entry["session_hash"]):
            assert await status_of(http, stored) == 401
            assert (await http.get("/", headers={"Cookie": f"{name}={expiry}.{stored}.{signature}"})).status_code == 401
        later = f"{name}={int(time.time()) + 10**9}.{secret}.{signature}"
        assert ((await http.get("/", headers={"Cookie": later})).status_code, await status_of(http, secret)) == (
            401,
            401,
        )

        foreign = await http.post("/sign-in", data={"token": token}, headers={"Origin": "http://other.example"})
        assert foreign.status_code == 403
        await http.post("/sign-in", data={"token": token})
        assert "Sign out (admin)" in (await http.get("/", headers=PAGE)).text
        await http.post("/sign-out")
        assert (await http.get("/", headers=PAGE)).status_code == 401


@pytest.mark.parametrize("damage", [FILE.unlink, lambda: FILE.write_text('{"format": 1, "tok')], ids=["gone", "cut"])
async def test_a_file_that_cannot_be_read_lets_nobody_in(damage, caplog):
    token = add_token("ann")
    whole = FILE.read_bytes()
    async with served_tenants() as http:
        browser = await sign_in(http, token)
        damage()
        assert (await status_of(http, token), await send_run(http, token)) == (503, 503)
        assert [(await http.get(path, headers=browser)).status_code for path in ("/", "/ready", "/health")] == [
            503,
            503,
            200,
        ]
        assert caplog.text.count("Every token is refused") == 1 and "tokens.json" in caplog.text
        FILE.write_bytes(whole)
        assert await status_of(http, token) == 200 and "can be read again" in caplog.text


async def send_in_halves(http, first, second):
    """One run, whose own span comes with another token than its steps."""
    *steps, own = agent_run()
    for token, spans in ((first, steps), (second, [own])):
        assert (await http.post("/v1/traces", json=batch(*spans), headers=bearer(token))).status_code == 200


@pytest.mark.slow
async def test_tokens_share_a_file_however_it_is_spelled(monkeypatch, caplog):
    Path("link.db").symlink_to("runs.db")
    monkeypatch.setenv("RUNS_URL", "sqlite:///./runs.db")
    first, second = add_token("first", store="link.db"), add_token("second", store="env:RUNS_URL")
    async with served_tenants() as http:
        await send_in_halves(http, first, second)
        assert caplog.text == ""
        for name, remaining in (("first", second), ("second", add_token("third", store="runs.db"))):
            revoke_token(name)

            async def takes_spans(token=remaining):
                return await send_run(http, token) == 200

            await until(takes_spans)
    assert [len(run.steps) for run in await everything("runs.db")] == [2]


@pytest.mark.long
async def test_postgres_schemas_are_apart_and_one_is_shared_by_its_spellings_and_users(postgres, postgres_url, caplog):
    user = postgres_url.rpartition("=")[2]
    sql(postgres.url, f"CREATE ROLE {user} LOGIN SUPERUSER PASSWORD 'its-own'")
    respelled = postgres_url.replace("postgresql", "postgres").replace("127.0.0.1", "localhost") + "&sslmode=disable"
    first, second = add_token("first", store=postgres_url), add_token("second", store=respelled)
    third = add_token("third", store=re.sub("//.*@", f"//{user}:its-own@", postgres_url))
    other = add_token("other", store=f"{postgres_url}_other")
    await fill(postgres_url, [])
    async with served_tenants() as http:
        await send_in_halves(http, first, second)
        assert await send_run(http, third) == 200
        [run] = await everything(postgres_url)
        assert [await status_of(http, token, f"/runs/{run.id}") for token in (third, other)] == [200, 404]
    assert len(run.steps) == 2 and "Another server" not in caplog.text


@pytest.mark.long
async def test_a_neo4j_database_is_a_tenants_store(bolt_url):
    first, second = add_token("first", store=bolt_url), add_token("second", store=f"{bolt_url.rstrip('/')}/neo4j")
    other = add_token("other")
    await fill(bolt_url, [])
    async with served_tenants() as http:
        await send_in_halves(http, first, second)
        [run] = await everything(bolt_url)
        assert [await status_of(http, token, f"/runs/{run.id}") for token in (second, other)] == [200, 404]


@pytest.mark.long
async def test_a_cloned_database_server_is_another_store():
    with own_postgres(fsync="off") as original:
        await fill(original.url, [])
        with own_postgres(replica_of=original.url, fsync="off") as clone:
            sql(clone.url, "SELECT pg_promote()")
            await fill(original.url, [run := made("s", "A task", 1)])
            tokens = add_token("original", store=original.url), add_token("clone", store=clone.url)
            async with served_tenants() as http:
                assert [await status_of(http, token, f"/runs/{run.id}") for token in tokens] == [200, 404]


async def test_a_store_that_hangs_or_fails_holds_up_no_other(caplog, tmp_path):
    may_open = asyncio.Event()

    async def opening(url):
        if "slow" in url:
            await may_open.wait()
        return await open_store(url, None)

    Path("broken.db").write_text("This is no database.")
    slow, broken, unset, good = (
        *map(add_token, ("slow", "broken")),
        add_token("unset", store="env:NO"),
        add_token("good"),
    )
    async with served_tenants(opening) as http:
        waiting = asyncio.create_task(status_of(http, slow))
        assert (await send_run(http, good), (await http.get("/ready")).text) == (200, "ready")
        for token in (broken, broken, unset):
            refusal = await http.get("/", headers=bearer(token))
            assert refusal.status_code == 503 and str(tmp_path) not in refusal.text
        assert [await status_of(http, token, "/ready") for token in (good, broken, "no-such-token")] == [200, 503, 401]
        assert caplog.text.count("The store of broken") == 1 and "the variable NO" in caplog.text
        assert not waiting.done()
        may_open.set()
        assert await waiting == 200

        async def is_mended():
            return await status_of(http, broken) == 200

        Path("broken.db").unlink()
        await until(is_mended)


@pytest.mark.long
async def test_readiness_follows_a_database_through_an_outage(postgres_url, caplog):
    async with Proxy(postgres_url) as proxy:
        away, good = add_token("away", store=proxy.url), add_token("good")
        async with served_tenants() as http:
            assert await status_of(http, away, "/ready") == 200
            proxy.go_away()
            waiting = [asyncio.create_task(status_of(http, away)) for _ in range(30)]
            answer = await http.get("/ready", headers=bearer(away))
            assert (answer.status_code, answer.text) == (503, "not ready")
            assert (await send_run(http, good), (await http.get("/ready")).status_code) == (200, 200)
            assert not any(request.done() for request in waiting)
            proxy.away = False
            assert set(await asyncio.gather(*waiting)) == {200}
            assert await status_of(http, away, "/ready") == 200
    assert re.search(r"//\w+:(.*)@", postgres_url)[1] not in caplog.text


@pytest.mark.long
async def test_a_store_that_is_slow_to_close_does_not_keep_the_server_from_stopping():
    token, embedder = add_token("ann"), AngleEmbedder()
    embedder.fault = lambda _: asyncio.Event().wait()
    async with served_tenants(lambda url: open_store(url, embedder, embedder_timeout=3600)) as http:
        assert await send_run(http, token) == 200
    assert not Path("ann.db-wal").exists()
    async with connect("ann.db", embedder=AngleEmbedder()) as store:
        assert len(await store.get_similar_traces("Find it.")) == 1
