import os

import pytest

from reasoning_memory import connect
from reasoning_memory.testing import StoreContract
from tests.conftest import HOSTED_NAMS_KEY


class Contract(StoreContract):
    @pytest.fixture
    def vector_size(self, angles):
        return angles.dimensions

    @pytest.fixture
    async def store(self, url):
        async with connect(url) as store:
            yield store


class TestSqlite(Contract):
    @pytest.fixture
    def url(self, sqlite_url):
        return sqlite_url


@pytest.mark.long
class TestSqliteInMemory(Contract):
    """It runs the statements of `TestSqlite`, and many other tests use a store in memory."""

    @pytest.fixture
    def url(self):
        return "sqlite:///:memory:"


class TestBolt(Contract):
    @pytest.fixture
    def url(self, bolt_url):
        return bolt_url


class TestBoltCurrentWithRouting(Contract):
    @pytest.fixture
    def url(self, bolt_current_url):
        return bolt_current_url.replace("bolt://", "neo4j://") + "/neo4j"


class TestPostgresBehindPgBouncer(Contract):
    @pytest.fixture
    def url(self, pgbouncer_url):
        return pgbouncer_url


@pytest.mark.slow
class TestNams(Contract):
    @pytest.fixture
    def url(self, nams, monkeypatch):
        if hosted := os.environ.get("REASONING_MEMORY_TEST_NAMS_URL"):
            monkeypatch.setenv("MEMORY_API_KEY", HOSTED_NAMS_KEY or "")
        return hosted or nams.url


@pytest.mark.slow
class TestNamsWithLedger(Contract):
    @pytest.fixture
    def url(self, ledger_url):
        return ledger_url


@pytest.mark.long
class TestFrozenBackend(Contract):
    """The two backends below extend this one, so they run its code."""

    @pytest.fixture
    def url(self, frozen_url):
        return frozen_url


class TestBackendWithFixedColumns(Contract):
    @pytest.fixture
    def url(self, frozen_url):
        return frozen_url.replace("frozen://", "columns://")


class TestFrozenBackendWithIndex(Contract):
    @pytest.fixture
    def url(self, indexed_url):
        return indexed_url
