"""The token, a browser's sign-in, and what a server with no token answers."""

import socket
import sys
import time

import pytest
from playwright.sync_api import expect

from reasoning_memory import InvalidInputError, ReasoningMemoryError, connect_sync
from reasoning_memory._cli import mcp_serve
from reasoning_memory._server import gate
from tests.conftest import unavailable
from tests.server.support import BEARER, TOKEN, agent_run, batch, serve_command, served
from tests.support.browser import chromium, find_chromium
from tests.support.examples import made

ROUTES = [
    *(("GET", path) for path in ("/", "/tools", "/static/viewer.css", "/mcp", "/sign-in", "/health/", "/no/such")),
    *(("POST", path) for path in ("/v1/traces", "/v1/logs", "/mcp", "/runs/1/delete", "/runs/1/grade", "/health")),
]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "example.invalid", "localhost.example.invalid"])
async def test_off_loopback_it_does_not_start_without_the_token(host, monkeypatch, tmp_path):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It tried to listen."))
    with pytest.raises(InvalidInputError, match="set REASONING_MEMORY_TOKEN"):
        await mcp_serve.serve(host=host)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("token", ["", "hunter2", "sixteen or more, with spaces"])
def test_a_weak_token_is_refused(token, monkeypatch):
    monkeypatch.setenv("REASONING_MEMORY_TOKEN", token)
    with pytest.raises(InvalidInputError, match="must be 16 to") as raised:
        gate.token_for("127.0.0.1")
    assert not token or token not in str(raised.value)


@pytest.mark.parametrize(("name", "module", "extra"), [("mcp", "mcp.server", "mcp"), ("serve", "app", "server")])
async def test_a_missing_extra_is_named(name, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, f"reasoning_memory._server.{module}", None)
    with pytest.raises(ReasoningMemoryError, match=rf"reasoning-memory\[{extra}\]"):
        await getattr(mcp_serve, name)()


async def test_every_route_but_the_health_check_needs_the_token():
    wrong = [TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", "Bearer", b"Bearer \xe9"]
    cookies = [f"reasoning_memory_session={value}" for value in (TOKEN, "99999999999.00", "9" * 5000 + ".", "")]
    attempts = [{}, *({"Authorization": value} for value in wrong), *({"Cookie": value} for value in cookies)]
    async with served(token=TOKEN) as server:
        for method, path in ROUTES:
            for headers in attempts:
                response = await server.http.request(method, path, headers=headers, json=batch(*agent_run()))
                assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer"), path
        assert (await server.http.get("/health")).text == "ok"
        assert await server.runs() == []
        assert (await server.http.get("/", headers=BEARER | {"Host": "memory.example"})).status_code == 200


async def test_paths_that_are_nearly_right_lead_on():
    async with served(token=TOKEN) as server:
        for method, path, target in (("GET", "/sign-in", "/"), ("POST", "/mcp/", "/mcp")):
            response = await server.http.request(method, path, headers=BEARER)
            assert (response.status_code, response.headers["Location"]) == (307, target)
        response = await server.http.post("/v1/traces/v1/traces", headers=BEARER, json={})
        assert (response.status_code, "no path" in response.json()["message"]) == (404, True)


async def test_a_session_behind_tls(monkeypatch):
    behind_proxy = {"Host": "memory.example", "Origin": "https://memory.example"}
    async with served(token=TOKEN) as server:

        async def sign_in(target):
            return await server.http.post("/sign-in", data={"token": TOKEN, "next": target}, headers=behind_proxy)

        for target in ("//other.example", "/\\other.example", "https://other.example", "/\t/other.example"):
            assert (await sign_in(target)).headers["Location"] == "/"
        cookie = (await sign_in("/")).headers["Set-Cookie"]
        assert TOKEN not in cookie and {"HttpOnly", "Secure", "SameSite=lax"} <= set(cookie.split("; "))
        session = behind_proxy | {"Cookie": cookie.partition(";")[0]}

        await server.store.put_traces([run := made("s", "A task", 1)])
        foreign = session | {"Origin": "https://other.example"}
        assert (await server.http.post(f"/runs/{run.id}/delete", headers=foreign)).status_code == 403
        assert (await server.http.post(f"/runs/{run.id}/delete", headers=session)).status_code == 303

        now = time.time()
        for days, status in ((29, 200), (31, 401)):
            with monkeypatch.context() as later:
                later.setattr(time, "time", lambda days=days: now + days * 24 * 3600)
                assert (await server.http.get("/", headers=session)).status_code == status
    for token, status in ((TOKEN, 200), (TOKEN[::-1], 401)):
        async with served(token=token) as server:
            assert (await server.http.get("/", headers=session)).status_code == status


async def test_with_no_token_other_sites_are_kept_out():
    async with served() as server:
        for host in ("localhost:1", "127.0.0.1", "[::1]:4318"):
            assert (await server.http.get("/", headers={"Host": host})).status_code == 200
        for method, path in ROUTES:
            response = await server.http.request(method, path, headers={"Host": "localhost.other.example"})
            assert response.status_code == 421
        for path in ("/v1/traces", "/mcp"):
            response = await server.http.post(
                path, json=batch(*agent_run()), headers={"Origin": "http://other.example"}
            )
            assert response.status_code == 403
        assert await server.runs() == []


def test_a_browser_signs_in_once():
    if not find_chromium():
        unavailable("viewer", "Chromium is not installed")
    with connect_sync("runs.db", embedder=None) as store:
        store.put_traces([run := made("s", "Cancel my flight", 1)])
        with serve_command(token=TOKEN) as (_, address), chromium() as browser:
            page = browser.new_page(base_url=address)
            page.goto(f"/runs/{run.id}")
            page.get_by_label("token").fill("a guess")
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert")).to_contain_text("not this server's token", timeout=30_000)
            page.get_by_label("token").fill(TOKEN)
            with page.expect_navigation(url=f"**/runs/{run.id}"):
                page.keyboard.press("Enter")
            assert "Cancel my flight" in page.content() and page.evaluate("document.cookie") == ""
            assert page.goto("/tools").status == 200
