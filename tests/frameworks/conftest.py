import importlib.util
from contextlib import ExitStack, closing

import pytest
from openai import DefaultAsyncHttpxClient, DefaultHttpxClient
from opentelemetry.sdk.trace import SpanLimits, TracerProvider

from reasoning_memory import connect_sync
from reasoning_memory.otel import ReasoningSpanProcessor
from tests.conftest import unavailable
from tests.frameworks.drivers import NO_UPLOADS
from tests.frameworks.model_server import ModelServer
from tests.frameworks.strict_model import StrictModel


class Recording:
    """One framework, its scripted model, and the store that its spans go to."""

    def __init__(self, framework, model, provider, store):
        self.framework, self.model, self.provider, self.store = framework, model, provider, store

    def traces(self):
        assert self.provider.force_flush()
        return list(self.store.iter_traces())

    def only_trace(self):
        (trace,) = self.traces()
        return trace


@pytest.fixture(scope="session")
def model_server():
    if importlib.util.find_spec("openinference") is None:
        unavailable("framework", "the dependency group `frameworks` is not installed; `make test` installs it")
    with ModelServer() as server:
        yield server


@pytest.fixture
async def clients(monkeypatch):
    """A blocking and an async HTTP client, for a driver."""
    for name, value in NO_UPLOADS.items():
        monkeypatch.setenv(name, value)
    with DefaultHttpxClient() as blocking:
        async with DefaultAsyncHttpxClient() as awaited:
            yield blocking, awaited


@pytest.fixture
def store():
    with connect_sync(":memory:", embedder=None) as store:
        yield store


@pytest.fixture
def integrate(model_server, clients, store):
    """Gives a face of `integrated.py`, which records to `store` unless the keywords name another."""
    with ExitStack() as stack:

        def start(face, **keywords):
            framework = face(model_server.url, *clients, **{"store": store, "embedder": None} | keywords)
            return stack.enter_context(closing(framework))

        yield start


@pytest.fixture
def record(model_server, clients):
    """Instruments a framework as docs/frameworks.md does, and gives its `Recording`."""
    with ExitStack() as stack:

        def start(driver, max_span_attributes=100_000):
            store = stack.enter_context(connect_sync(":memory:", embedder=None))
            limits = SpanLimits(max_span_attributes=max_span_attributes)
            provider = TracerProvider(span_limits=limits, shutdown_on_exit=False)
            provider.add_span_processor(ReasoningSpanProcessor(store))
            stack.callback(provider.shutdown)
            framework = driver(model_server.url, *clients)
            stack.enter_context(framework.instrumented(provider))
            return Recording(framework, model_server, provider, store)

        yield start


@pytest.fixture(scope="session")
def strict(model_server):
    with StrictModel() as server:
        yield server


@pytest.fixture
def open_chat(strict, clients, store):
    """Gives a chat of `chats.py` with the strict model. It records to `store`, unless `keywords` say otherwise."""
    with ExitStack() as stack:

        def start(kind, session="chat", keywords=(), **options):
            keywords = None if keywords is None else {"store": store, "embedder": None} | dict(keywords)
            return stack.enter_context(closing(kind((strict.url, *clients), keywords, session, **options)))

        yield start
