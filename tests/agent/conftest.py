from contextlib import ExitStack

import pytest

from reasoning_agent import VisibleReasoningAgent
from reasoning_agent.testing import ScriptedModel
from reasoning_memory import connect_sync


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def scripted(stack):
    """Gives an agent and the model that it talks to."""

    def build(script, tools=(), face=VisibleReasoningAgent, **options):
        model = stack.enter_context(ScriptedModel(script))
        options = {"base_url": model.base_url, "show_reasoning": False} | options
        return stack.enter_context(face(tools, **options)), model

    return build


@pytest.fixture(params=["sqlite", "postgres", "ledger", pytest.param("bolt", marks=pytest.mark.long)])
def url(request):
    """The agent makes the same calls on Neo4j as on PostgreSQL, and the contract suite checks those on both."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def store(url):
    with connect_sync(url, embedder=None) as store:
        yield store
