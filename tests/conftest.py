import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, settings

from reasoning_backends.nams.testing import FakeNams
from tests.support import neo4j_server, postgres_server
from tests.support.clock import Clock
from tests.support.neo4j_server import CURRENT, FOR_SHORT_LIFE, LTS, Neo4jServer
from tests.support.sorting import sort_tests

os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# Without stored bytecode, each process that a test starts would compile the project and its dependencies anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
HOSTED_NAMS_KEY = os.environ.get("MEMORY_API_KEY")

# `make test-long` runs each file that imports this, and each Hypothesis test, with more and new random choices.
LONG = bool(os.environ.get("REASONING_MEMORY_TEST_LONG"))
settings.register_profile(
    "project",
    max_examples=1500 if LONG else 100,
    derandomize=not LONG,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("project")

_SETTINGS = ("NVIDIA_", "NVCF_", "OPENAI_", "MEMORY_", "REASONING_MEMORY_URL", "NO_COLOR", "FORCE_COLOR", "OTEL_", "PG")


def unavailable(what, reason):
    """In CI a missing part is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} tests were skipped: {reason}")


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test reaches a real provider or store through the environment, or leaves files in the checkout."""
    for name in os.environ:
        if name.startswith(_SETTINGS):
            monkeypatch.delenv(name)
    monkeypatch.delenv("REASONING_MEMORY_TOKEN", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name in ("XDG_DATA_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME"):  # The developer's own hooks, and their store.
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@contextmanager
def own_server(release):
    if reason := neo4j_server.why_unavailable(release):
        unavailable("bolt", reason)
    with tempfile.TemporaryDirectory() as home, Neo4jServer(home, release, java_options=FOR_SHORT_LIFE) as server:
        yield server


@pytest.fixture(scope="session")
def own_lts_server():
    with own_server(LTS) as server:
        yield server


@pytest.fixture(scope="session")
def neo4j_lts(request):
    if not (url := os.environ.get("REASONING_MEMORY_TEST_NEO4J_URL")):
        yield request.getfixturevalue("own_lts_server").url
        return
    if neo4j_server.cypher(url, "MATCH (n) RETURN n.id LIMIT 1"):
        pytest.fail("REASONING_MEMORY_TEST_NEO4J_URL names a database that holds data, and the tests would erase it.")
    yield url
    neo4j_server.wipe(url, schema=True)


@pytest.fixture(scope="session")
def neo4j_current():
    with own_server(CURRENT) as server:
        yield server.url


@pytest.fixture
def vector_size():
    """Tests whose vectors all have one size override this, and are spared making Neo4j's vector indexes anew."""


@pytest.fixture
def bolt_url(neo4j_lts, vector_size):
    neo4j_server.wipe(neo4j_lts, vector_size=vector_size)
    return neo4j_lts


@pytest.fixture
def bolt_current_url(neo4j_current, vector_size):
    neo4j_server.wipe(neo4j_current, vector_size=vector_size)
    return neo4j_current


def own_postgres(**settings):
    if reason := postgres_server.why_unavailable():
        unavailable("PostgreSQL", reason)
    return postgres_server.PostgresServer(**settings)


@pytest.fixture(scope="session")
def postgres():
    with own_postgres(fsync="off") as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    if not postgres_server.find_pgbouncer():
        unavailable("PgBouncer", "it is not installed")
    with postgres_server.PgBouncer(postgres, pool_size=2) as pooler:
        yield pooler


@pytest.fixture
def postgres_url(postgres):
    return f"{postgres.url}?schema=test_{uuid4().hex}"


@pytest.fixture
def pgbouncer_url(pgbouncer):
    return f"{pgbouncer.url}?schema=test_{uuid4().hex}"


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/runs.db"


@pytest.fixture
def nams(monkeypatch):
    with FakeNams() as service:
        monkeypatch.setenv("MEMORY_API_KEY", service.api_key)
        yield service


@pytest.fixture
def nams_url(nams):
    return nams.url


@pytest.fixture
def ledger_url(nams, tmp_path):
    return f"{nams.url}?ledger={tmp_path}/ledger.db"


@pytest.fixture
def frozen_url(tmp_path_factory, monkeypatch):
    """The frozen backend, registered as an outsider's installed package would be."""
    site = tmp_path_factory.mktemp("site")
    (package := site / "frozen_backend-1.0.dist-info").mkdir()
    (package / "METADATA").write_text("Name: frozen-backend\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text(
        "[reasoning_memory.backends]\nfrozen = tests.support.frozen_backend:open_backend\n"
        "columns = tests.support.column_backend:open_backend\n"
        "indexed = tests.support.indexed_backend:open_backend\n"
    )
    monkeypatch.syspath_prepend(site)
    return f"frozen://{site.name}"


@pytest.fixture
def indexed_url(frozen_url):
    """The frozen backend of the second release. It has a run index, and each of its methods suspends."""
    return frozen_url.replace("frozen://", "indexed://")


@pytest.fixture(params=["sqlite", "bolt", "postgres", "ledger"])
def url(request):
    """Each backend, in a form that keeps whole traces."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture(scope="session")
def sample_data():
    """Public data sets that are not part of this repository."""
    if not (folder := os.environ.get("REASONING_MEMORY_DATA")):
        pytest.skip("the public sample data is absent; REASONING_MEMORY_DATA names its folder")
    return Path(folder)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    sort_tests(items)
