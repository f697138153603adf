"""What a release promises: its public names, and that what it stored opens whole.

The files in `samples/` were written by the release that introduced each format. Never regenerate one: add the next.
"""

import enum
import importlib
import inspect
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import typer
from pydantic import BaseModel

from reasoning_agent._base import Options
from reasoning_agent._cli.app import app as agent_app
from reasoning_backends.sqlite._codes import encode
from reasoning_memory import Capability, ReasoningStore, connect
from reasoning_memory._cli.app import build_app
from reasoning_memory._index.run_words import token_for
from reasoning_memory._index.tags import tool_name_tag
from reasoning_memory.backend import Backend
from reasoning_memory.formats import import_files
from tests.support import postgres_server
from tests.support.examples import AngleEmbedder, everything, rich_trace
from tests.support.neo4j_server import cypher, wipe

SAMPLES = Path(__file__).with_name("samples")
TRACES = [rich_trace(number) for number in range(3)]
PINNED = sorted((SAMPLES / "public-api.txt").read_text().splitlines())
# These need their frameworks, so `tests/frameworks` checks them.
INTEGRATIONS = tuple(f"reasoning_memory.integrations.{name}" for name in ("langchain", "openai_agents", "pydantic_ai"))
MODULES = [
    "reasoning_memory",
    *(f"reasoning_memory.{name}" for name in ("backend", "formats", "otel", "testing")),
    *(f"reasoning_memory.backend.{name}" for name in ("loopback", "sqlite_file")),
    *(f"reasoning_memory.formats.{name}" for name in ("agent_run", "atif", "chat", "jsonl", "otlp")),
    "reasoning_backends.nams.testing",
    "reasoning_agent",
    *(f"reasoning_agent.{name}" for name in ("events", "helpers", "testing")),
]


async def assert_opens_whole(url):
    assert await everything(url) == TRACES
    async with connect(url, embedder=(embedder := AngleEmbedder())) as store:
        assert [trace.id for trace in await store.get_similar_traces("@1.9", success_only=False)] == [
            t.id for t in TRACES[::-1]
        ]
        assert [(tool.name, tool.total_calls, tool.failed_calls) for tool in await store.get_tool_stats()] == [
            ("book", 3, 3),
            ("search", 3, 0),
        ]
        assert (await store.add_step(TRACES[0].id)).step_number == 3
    # The last trace was stored still waiting for its vectors.
    assert sorted(embedder.texts) == ["@1.9", "@2 task", "Thought: @2 think Action: act Observation: see"]


async def test_sqlite_version_1():
    await assert_opens_whole(shutil.copy(SAMPLES / "sqlite-1.db", "."))
    with closing(sqlite3.connect("sqlite-1.db")) as db:
        code, vector = db.execute("SELECT code, vector FROM trace_vectors").fetchone()
    assert encode(np.frombuffer(vector, "<f4")[None]).tobytes() == code


async def test_graph_version_1(bolt_url):
    wipe(bolt_url, schema=True)
    cypher(bolt_url, (SAMPLES / "graph-1.cypher").read_text("utf-8"))
    await assert_opens_whole(bolt_url)


async def test_ledger_version_1(nams):
    assert await everything(f"{nams.url}?ledger={shutil.copy(SAMPLES / 'ledger-1.db', '.')}") == TRACES


async def test_export_version_1():
    async with connect("runs.db", embedder=None) as store:
        await import_files(store, SAMPLES / "export-1.jsonl")
    assert await everything("runs.db") == TRACES


GRADED = [
    TRACES[0].model_copy(update={"lesson": "Ask first.", "graded_at": TRACES[0].completed_at}),
    TRACES[1].model_copy(update={"generate_embedding": False}),
]


def load_graph(url, name):
    wipe(url, schema=True)
    graph = (SAMPLES / name).read_text("utf-8")
    # Cypher cannot spell bytes, so each is a parameter that is named for them.
    cypher(url, graph, **{f"x{digits}": bytes.fromhex(digits) for digits in re.findall(r"\$x(\w+)", graph)})
    return url


@pytest.mark.parametrize("backend", ["sqlite", "bolt"])
async def test_indexed_store_version_2(backend, request):
    if backend == "sqlite":
        url = shutil.copy(SAMPLES / "sqlite-2.db", ".")
    else:
        url = load_graph(request.getfixturevalue("bolt_url"), "graph-2.cypher")
    await assert_index_opens_whole(url)


async def test_postgres_version_1(postgres):
    postgres_server.sql(postgres.url, "CREATE DATABASE samples")
    url = postgres.url.removesuffix("postgres") + "samples"
    psql = [postgres_server.program("psql"), url, "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1"]
    subprocess.run([*psql, "--file", SAMPLES / "postgres-1.sql"], check=True)
    await assert_opens_whole(f"{url}?schema=plain")
    await assert_index_opens_whole(f"{url}?schema=graded")


async def assert_index_opens_whole(url):
    assert await everything(url) == GRADED
    async with connect(url, embedder=(embedder := AngleEmbedder())) as store:
        assert [hit.excerpt for hit in await store.find("ask first", metadata={"model": "m"})][:1] == ["Ask first."]
        assert [(row.runs, row.tool_calls) for row in await store.summarize(failed_tool="book")] == [(2, 4)]
        # Only the upgrade can have told the index which words are the user's, and which are a tool's name.
        tags = [token_for(tool_name_tag("book"))]
        assert (await store._engine.backend.run_index.count_runs(tags))[1][tags[0]] >= 2
    assert embedder.texts == ["ask first"]


async def test_ledger_and_export_version_2(nams):
    assert await everything(f"{nams.url}?ledger={shutil.copy(SAMPLES / 'ledger-2.db', '.')}") == GRADED
    async with connect("runs.db", embedder=None) as store:
        await import_files(store, SAMPLES / "export-2.jsonl")
    assert await everything("runs.db") == GRADED


def signature(function):
    bare = [
        parameter.replace(annotation=parameter.empty) for parameter in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(bare))


def lines_for(name, value):
    if inspect.isfunction(value):
        yield f"{name}{signature(value)}{' async' * inspect.iscoroutinefunction(value)}"
    elif not inspect.isclass(value) or name.endswith("StoreContract"):
        yield name
    elif issubclass(value, BaseModel | enum.Enum):
        yield from (f"{name}.{field}" for field in getattr(value, "model_fields", value))
    else:
        yield f"{name} < {value.__base__.__name__}" if issubclass(value, Exception) else name
        yield from (f"{name}.{field}" for field in getattr(value, "_fields", ()))
        for member, found in inspect.getmembers(
            value, lambda found: inspect.isfunction(found) or isinstance(found, property)
        ):
            code = found.fget if isinstance(found, property) else found
            ours = (getattr(code, "__module__", None) or "").startswith("reasoning_")
            if ours and (member == "__init__" or not member.startswith("_")):
                yield from lines_for(f"{name}.{member}", found)


def public_names(modules=MODULES):
    for module in map(importlib.import_module, modules):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)


def public_api():
    for name, value in public_names():
        yield from lines_for(name, value)
    yield from (f"agent option {name}" for name in Options.__annotations__)
    for program, app in (("reasoning-memory", build_app()), ("reasoning-agent", agent_app)):
        yield from options_of(program, typer.main.get_command(app))


def options_of(program, group):
    for name, command in group.commands.items():
        yield from (f"{program} {name} {' '.join(option.opts + option.secondary_opts)}" for option in command.params)
        if hasattr(command, "commands"):
            yield from options_of(f"{program} {name}", command)


def test_the_public_api_is_the_pinned_one():
    """A line may be added to the file. One that goes or changes is a broken promise, unless a parameter was added."""
    assert sorted(public_api()) == [line for line in PINNED if not line.startswith(INTEGRATIONS)]


def test_what_outsiders_implement_never_grows():
    """A wrapper would stop being a `ReasoningStore`, and an old backend would claim what it cannot do."""
    assert len([name for name in vars(ReasoningStore) if not name.startswith("_")]) == 27
    assert set(Capability) == {"search", "list", "stats", "delete", "update", "durable_traces"}
    assert len(Backend.__abstractmethods__) == 8


def without_docstring(modules):
    bare = []
    for name, value in public_names(modules):
        members = {"": value}
        if inspect.isclass(value) and not name.endswith("StoreContract"):
            members |= {member: found for member, found in inspect.getmembers(value) if not member.startswith("_")}
        for member, found in members.items():
            found = found.fget if isinstance(found, property) else found
            if inspect.isclass(found) or inspect.isroutine(found):
                ours = (getattr(found, "__module__", None) or "").startswith("reasoning_")
                # A dataclass with no docstring is given its signature as one.
                if ours and (not found.__doc__ or found.__doc__.startswith(f"{found.__name__}(")):
                    bare.append(f"{name}.{member}")
    return bare


def test_everything_public_has_a_docstring():
    assert without_docstring(MODULES) == []
