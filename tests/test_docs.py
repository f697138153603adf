"""Runs the examples in the README and docs. A `#> ` comment is a line that the example must print."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from reasoning_agent.testing import Reply, ScriptedModel
from tests.support.examples import ROOT, fill, output_of, rich_trace
from tests.support.neo4j_server import cypher
from tests.support.postgres_server import sql

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The variables that a shell example may use, and the fixture behind each.
STORES = {"NEO4J_URL": "bolt_url", "POSTGRES_URL": "postgres_url", "NAMS_URL": "nams_url"}
SERVERS = {"$NEO4J_URL": pytest.mark.neo4j, "$POSTGRES_URL": pytest.mark.postgres}


def examples(language):
    return [
        pytest.param(code, id=f"{page.stem}-{number}", marks=[SERVERS[name] for name in SERVERS if name in code])
        for page in PAGES
        for number, code in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))
    ]


def is_a_suite(example):
    return "StoreContract" in example.values[0]


def reply(request):
    offers_weather = "forecast" in str(request.get("tools"))
    if offers_weather and request["messages"][-1]["role"] == "user":
        return Reply(reasoning="I need the forecast.", tool_calls=[("forecast", {"city": "Oslo"})])
    return Reply("It is sunny in Oslo.")


@pytest.fixture(autouse=True)
def configured_model(isolated, monkeypatch):
    with ScriptedModel(reply) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
        yield


@pytest.mark.slow
@pytest.mark.parametrize("code", [example for example in examples("python") if not is_a_suite(example)])
def test_python(code):
    assert output_of(code).splitlines() == re.findall(r"#> ?(.*)", code)


@pytest.mark.slow
@pytest.mark.parametrize("code", [example for example in examples("python") if is_a_suite(example)])
@pytest.mark.parametrize("chosen", ["summary or blocking", pytest.param("", marks=pytest.mark.long, id="all")])
def test_the_contract_suite_runs_without_our_settings(code, chosen):
    Path("test_example.py").write_text(code)
    assert " passed" in output_of("import pytest; sys.exit(pytest.main())", "-q", "test_example.py", "-k", chosen)


@pytest.mark.slow
@pytest.mark.parametrize("code", [example for example in examples("sh") if example.values[0].startswith("reasoning-")])
async def test_commands(code, request):
    await fill("reasoning.db", traces := [rich_trace(number) for number in range(3)])
    Path("logs").mkdir()
    shutil.copy(ROOT / "tests/samples/export-1.jsonl", "logs")
    values = {name: request.getfixturevalue(fixture) for name, fixture in STORES.items() if name in code}
    values["ID"] = traces[0].id.hex[:8]
    values["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    # The servers never end, and have their own tests.
    script = "\n".join(line for line in code.splitlines() if not re.match(r"reasoning-memory (ui|mcp|serve)\b", line))
    if "coding.db" in code:
        script = f"reasoning-memory hooks install claude\n{script}"
    # Hooks are installed in a home folder of their own.
    own_home = {"HOME": os.getcwd(), "HF_HUB_OFFLINE": "1"}
    environment = own_home if "reasoning-memory hook" in script else dict(os.environ)
    done = subprocess.run(["bash", "-euc", script], env=environment | values, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("code", examples("cypher"))
async def test_cypher(code, bolt_url):
    await fill(bolt_url, [rich_trace(number) for number in range(3)])
    assert cypher(bolt_url, code)


@pytest.mark.parametrize("code", [example for example in examples("sql") if example.values[0].startswith("SELECT")])
async def test_sql(code, postgres_url):
    await fill(postgres_url, [rich_trace(number) for number in range(3)])
    assert sql(postgres_url, code.replace("reasoning_memory.", ""))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
