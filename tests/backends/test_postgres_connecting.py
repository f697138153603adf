"""Passwords, bad URLs and outages."""

import asyncio
import logging
import traceback
from pathlib import Path

import psycopg
import pytest

from reasoning_memory import AuthenticationError, InvalidInputError, StorageError, UnavailableError, connect
from reasoning_memory.backend import calls_of
from tests.support.examples import command, made
from tests.support.neo4j_server import free_port
from tests.support.postgres_server import PASSWORD
from tests.support.proxy import Proxy

SECRET = "hunter2"


def give_password(way, url, password, monkeypatch):
    """The URL and the options for `connect`."""
    bare = url.replace(f":{PASSWORD}", "")
    file = Path("secrets").resolve()
    file.touch(0o600)
    if way == "PGPASSWORD":
        monkeypatch.setenv("PGPASSWORD", password)
    elif way == "passfile":
        file.write_text(f"*:*:*:*:{password}\n")
        monkeypatch.setenv("PGPASSFILE", str(file))
    elif way == "service":
        file.write_text(f"[mine]\npassword={password}\n")
        monkeypatch.setenv("PGSERVICEFILE", str(file))
    urls = {
        "URL": url.replace(PASSWORD, password),
        "query": f"{bare}&password={password}&sslpassword={password}",
        "service": f"{bare}&service=mine",
    }
    return urls.get(way, bare), {"password": password} if way == "option" else {}


def shown(refusal, caplog):
    return "".join(traceback.format_exception(refusal.value)) + caplog.text


@pytest.mark.parametrize("way", ["URL", "query", "option", "PGPASSWORD", "passfile", "service"])
async def test_a_password_works_and_is_never_shown(way, postgres_url, postgres, monkeypatch, caplog):
    for name in ("", "psycopg", "psycopg.pool"):
        caplog.set_level(logging.DEBUG, name)
    url, options = give_password(way, postgres_url, PASSWORD, monkeypatch)
    async with connect(url, embedder=None, **options) as store:
        assert PASSWORD not in repr(store) + caplog.text
    url, options = give_password(way, postgres_url, SECRET, monkeypatch)
    with pytest.raises(AuthenticationError, match="refused the login") as refusal:
        await connect(url, **options)
    assert SECRET not in shown(refusal, caplog)
    with pytest.raises(UnavailableError, match="refused") as refusal:
        await connect(url.replace(str(postgres.port), str(free_port()), 1), timeout=0, **options)
    assert SECRET not in shown(refusal, caplog)


@pytest.mark.parametrize(
    "rest",
    [
        f"u:a@{SECRET}@127.0.0.1/db",
        f"u:1/{SECRET}@127.0.0.1/db",
        f"u:a?{SECRET}@127.0.0.1/db",
        f"u:%{SECRET}@127.0.0.1/db",
        *[f"u:a {SECRET}@127.0.0.1/db"] * (psycopg.pq.version() >= 180000),  # An older libpq takes a bare space.
        f"u:%ff{SECRET}@127.0.0.1/db",
        f"u:{SECRET}/db",
        f"u:{SECRET}@[::1/db",
        f"u:{SECRET}@127.0.0.1/db?colour=red",
        f"127.0.0.1?password=a@{SECRET}",
        f"127.0.0.1/db?password=a&{SECRET}",
        f"127.0.0.1/db&password={SECRET}",
        f"127.0.0.1/db?sslmode=require?password={SECRET}",
        f"127.0.0.1/db?schema=s?password={SECRET}",
    ],
)
async def test_a_bad_url_is_refused_and_not_repeated(rest, caplog):
    with pytest.raises(InvalidInputError, match=r"has the form|schema must") as refusal:
        await connect(f"postgresql://{rest}")
    assert SECRET not in shown(refusal, caplog) and refusal.value.__context__ is None


@pytest.mark.parametrize("options", [{"timeout": -1}, {"connections": 0}, {"connections": "2"}])
async def test_a_bad_option_is_named(options, postgres_url):
    with pytest.raises(InvalidInputError, match=f"{next(iter(options))} must be"):
        await connect(postgres_url, **options)


async def test_a_mistake_is_not_taken_for_an_outage(postgres, pgbouncer, caplog):
    for url, cause in ((postgres.url + "_typo", "does not exist"), (postgres.url + "?sslmode=typo", "sslmode")):
        with pytest.raises(StorageError, match=cause) as refusal:
            await connect(url)
        assert type(refusal.value) is StorageError
    with pytest.raises(AuthenticationError):
        await connect(pgbouncer.url.replace(PASSWORD, SECRET))
    assert caplog.text == ""


def test_the_command_says_one_line_without_the_password(postgres):
    (line,) = command("list", "--store", postgres.url.replace(PASSWORD, SECRET), status=1).stderr.splitlines()
    assert "refused the login" in line and SECRET not in line


@pytest.fixture
async def proxy(postgres_url):
    async with Proxy(postgres_url) as proxy:
        yield proxy


async def test_a_write_whose_reply_is_lost_is_stored_once(proxy):
    async def with_lost_reply(marker, write):
        proxy.lose_reply = marker
        result = await write
        assert proxy.lose_reply is None
        return result

    async with connect(proxy.url, embedder=None) as store:
        trace = await with_lost_reply(b"INSERT", store.start_trace("s", "task"))
        step = await with_lost_reply(b"add_step", store.add_step(trace.id))
        call = await with_lost_reply(b"add_call", store.record_tool_call(step.id, "tool", {}, status="pending"))
        call = await with_lost_reply(b"COMMIT", store.complete_tool_call(call.id, duration_ms=3))
        await with_lost_reply(b"COMMIT", store.put_traces([other := made("s", "other", tools=["tool"])]))
        whole = await store.get_trace_with_steps(trace.id)
        assert (step.step_number, len(whole.steps), calls_of(whole)) == (1, 1, [call])
        assert [tool.total_calls for tool in await store.get_tool_stats()] == [2]
        assert await with_lost_reply(b"COMMIT", store.delete_trace(other.id))


async def test_a_write_waits_for_a_server_that_is_away_until_its_time_is_up(proxy):
    async with connect(proxy.url, embedder=None) as store, connect(proxy.url, embedder=None, timeout=0.1) as hasty:
        trace, *_ = await asyncio.gather(*(store.start_trace("s", "task") for _ in range(8)))
        proxy.go_away()
        writing = asyncio.create_task(store.add_step(trace.id, thought="waited"))
        with pytest.raises(UnavailableError, match="Cannot reach PostgreSQL"):
            await hasty.add_step(trace.id, thought="refused")
        assert not writing.done()
        proxy.away = False
        await writing
        await hasty.add_step(trace.id, thought="later")
        assert [step.thought for step in (await store.get_trace_with_steps(trace.id)).steps] == ["waited", "later"]


async def test_a_long_time_limit_does_not_delay_the_first_failure(clock):
    async with clock.hurried(10):
        with pytest.raises(UnavailableError):
            await asyncio.wait_for(connect(f"postgresql://127.0.0.1:{free_port()}/db", timeout=600), 60)
