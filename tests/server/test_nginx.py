"""Everything that is served, through a real nginx with TLS and the configuration that the manual prints."""

import asyncio
import os
import re
import shutil
import socket
import ssl
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from playwright.sync_api import expect

from reasoning_memory import AuthenticationError, UnavailableError, connect, connect_sync
from tests.conftest import unavailable
from tests.formats.spans.support import model
from tests.server.support import serve_command
from tests.server.tenancy import WITH_TOKENS, add_token, bearer, mcp_client, revoke_token
from tests.server.test_mcp import go_round_the_loop
from tests.support.browser import chromium, find_chromium
from tests.support.examples import ROOT, everything, made
from tests.support.neo4j_server import free_port

pytestmark = pytest.mark.long

# What Debian's nginx.conf has around a site, with every file in the test's folder.
AROUND_THE_SITE = """
daemon off; master_process off; pid nginx.pid;
events {}
http {
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi; access_log access.log;
    include site.conf;
}
"""


class Site(NamedTuple):
    address: str
    token: str
    server: subprocess.Popen

    @property
    def trust(self):
        return ssl.create_default_context(cafile="memory.crt")

    def connect(self, **options):
        return connect(f"memory+{self.address}", token=self.token, ca_file="memory.crt", **options)


def site_from_the_manual(port, upstream, folder):
    """Only the addresses and the certificate's place are changed."""
    [site] = re.findall(r"^```nginx\n(.*?)^```", (ROOT / "docs/server.md").read_text("utf-8"), re.S | re.M)
    changes = {"listen 443": f"listen 127.0.0.1:{port}", "http://127.0.0.1:4318": upstream, "/etc/ssl": str(folder)}
    for printed, ours in changes.items():
        assert printed in site
        site = site.replace(printed, ours)
    return site


@pytest.fixture
def site(tmp_path):
    places = os.pathsep.join([str(ROOT / ".venv-nginx/usr/sbin"), os.environ["PATH"], "/usr/sbin"])
    if not (nginx := shutil.which("nginx", path=places)):
        unavailable("nginx", "it is not installed; `make test-long` fetches it")
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -keyout memory.key -out memory.crt -subj /CN=memory -addext"
    subprocess.run([*certify.split(), "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    token, port = add_token("ann"), free_port()
    with serve_command(stores=WITH_TOKENS) as (server, upstream):
        Path("site.conf").write_text(site_from_the_manual(port, upstream, tmp_path))
        Path("nginx.conf").write_text(AROUND_THE_SITE)
        with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as proxy:
            try:
                while not is_listening(port):
                    with suppress(subprocess.TimeoutExpired):
                        pytest.fail(f"nginx ended with {proxy.wait(0.05)}.")
                yield Site(f"https://127.0.0.1:{port}", token, server)
            finally:
                proxy.terminate()
    assert Path("access.log").read_text() == ""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def test_the_api_and_its_client(site):
    async with httpx.AsyncClient(base_url=site.address, verify=site.trust, trust_env=False, timeout=60) as http:
        assert (await http.get("/ready")).text == "ready"
        assert (await http.post("/api/v1/recall", json={"task": "Book"})).status_code == 401
        http.headers.update(bearer(site.token))
        assert "/api/v1/recall" in (await http.get("/api/v1/openapi.json")).json()["paths"]
        # Far more than nginx takes by default.
        large = [made("large", f"Read {number}", 1, outcome=os.urandom(50_000).hex()) for number in range(50)]
        traces = [run.model_dump(mode="json") for run in large]
        assert (await http.post("/api/v1/put_traces", json={"traces": traces})).json() == 50
        assert (await http.get("/tools/")).headers["Location"] == f"{site.address}/tools"
    async with site.connect(timeout=5) as store:
        await store.put_traces([run := made("s", "Book the night train to Oslo", 1, ["book"])])
        assert (await store.recall("Book the night train to Oslo")).trace_ids == [run.id]
        assert len(await store.get_session_traces("large")) == 50
        revoke_token("ann")
        with pytest.raises(AuthenticationError):
            await store.list_traces()
        site.server.terminate()
        await asyncio.to_thread(site.server.wait)
        with pytest.raises(UnavailableError):
            await store.list_traces()


async def test_mcp_and_spans(site, monkeypatch):
    async with mcp_client(site.address, site.token, "/mcp/?user=ann", verify=site.trust) as client:
        await go_round_the_loop(client)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "memory.crt")  # If it is set, the exporter's own option is ignored.
    exporter = OTLPSpanExporter(f"{site.address}/v1/traces", headers=bearer(site.token))
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    provider.get_tracer("test").start_span("chat", attributes=model("Found.") | {"user.id": "bob"}).end()
    provider.shutdown()
    assert sorted(run.user_identifier for run in await everything("ann.db")) == ["ann", "bob"]


def test_a_browser_signs_in_grades_deletes_and_signs_out(site):
    if not find_chromium():
        unavailable("viewer", "Chromium is not installed")
    with connect_sync("ann.db", embedder=None) as store, chromium() as browser:
        store.put_traces([run := made("s", "Cancel my flight", 1)])
        page = browser.new_page(base_url=site.address, ignore_https_errors=True)
        page.goto(f"/runs/{run.id}")
        page.get_by_label("token").fill(site.token)
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Failed").click()
        expect(page.get_by_text("Marked as failed")).to_be_visible(timeout=30_000)
        assert store.get_trace(run.id).success is False
        assert [cookie["secure"] for cookie in page.context.cookies()] == [True]

        page.get_by_role("button", name="Delete this run").click()
        page.get_by_role("button", name="Delete", exact=True).click()
        expect(page.get_by_text(f"--store memory+{site.address}").first).to_be_visible(timeout=30_000)
        assert store.list_traces() == []

        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("token")).to_be_visible(timeout=30_000)
