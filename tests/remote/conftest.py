import pytest

from tests.remote.support import Servers
from tests.server.support import TOKEN


@pytest.fixture(scope="session")
def servers():
    with Servers() as servers:
        yield servers


@pytest.fixture
def serve(servers, tmp_path, monkeypatch):
    """Gives a function that serves served.db for the test, and gives its URL. The token is in the environment."""
    monkeypatch.setenv("REASONING_MEMORY_TOKEN", TOKEN)
    with servers.for_one_test() as start:
        yield lambda **options: start(str(tmp_path / "served.db"), **options).result()
