"""A server with a file of tokens, and clients for it."""

from contextlib import asynccontextmanager
from functools import partial

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from reasoning_memory._server.app import tenants_app
from reasoning_memory._server.receiver.limits import Limits
from reasoning_memory._server.tokens import TokenFile
from reasoning_memory._store.connect import open_store
from tests.server.support import agent_run, batch, listening

ROLES = ("read", "write", "admin")
PAGE = {"Accept": "text/html"}
WITH_TOKENS = ("--tokens", "tokens.json")


def add_token(name, role="admin", store=None):
    return TokenFile("tokens.json").add(name, role, store or f"{name}.db")


def revoke_token(name):
    TokenFile("tokens.json").revoke(name)


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@asynccontextmanager
async def served_tenants(opening=None):
    """Serves tokens.json in this process, with no embedder. Gives an HTTP client."""
    opening = opening or partial(open_store, embedder=None)
    async with (
        tenants_app(TokenFile("tokens.json"), opening, Limits(sweep_interval=0.05)) as app,
        listening(app) as http,
    ):
        yield http


async def status_of(http, token, path="/tools"):
    return (await http.get(path, headers=bearer(token))).status_code


async def send_run(http, token, trace=1):
    """Sends a run's spans, and gives the status."""
    return (await http.post("/v1/traces", json=batch(*agent_run(trace)), headers=bearer(token))).status_code


async def sign_in(http, token):
    """Gives the headers of a browser that has signed in."""
    response = await http.post("/sign-in", data={"token": token})
    assert response.status_code == 303
    http.cookies.clear()
    return PAGE | {"Cookie": response.headers["Set-Cookie"].partition(";")[0]}


@asynccontextmanager
async def mcp_client(address, token, path="/mcp", verify=False):
    async with (
        httpx2.AsyncClient(headers=bearer(token), trust_env=False, verify=verify, follow_redirects=True) as http,
        Client(streamable_http_client(f"{address}{path}", http_client=http)) as client,
    ):
        yield client
