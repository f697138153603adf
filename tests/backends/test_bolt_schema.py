import asyncio

import pytest

from reasoning_memory import StorageError, connect
from tests.support.examples import everything
from tests.support.neo4j_server import cypher, open_transaction

USER_INDEXES = """SHOW INDEXES YIELD name, labelsOrTypes, owningConstraint WHERE labelsOrTypes = ['User']
    RETURN name, owningConstraint"""


@pytest.mark.parametrize("server", ["bolt_url", "bolt_current_url"])
async def test_an_index_left_in_place_of_a_constraint_is_replaced(request, server):
    url = request.getfixturevalue(server)
    await everything(url)
    # A kill leaves one only if it falls within milliseconds. The server refuses the constraint alike for this one.
    cypher(url, "DROP CONSTRAINT user_identifier")
    cypher(url, "CREATE INDEX user_identifier FOR (n:User) ON n.identifier")
    cypher(url, "CALL db.awaitIndexes()")
    await asyncio.gather(*(everything(url) for _ in range(4)))
    assert cypher(url, USER_INDEXES) == [["user_identifier", "user_identifier"]]


async def test_a_constraint_that_another_client_is_making_is_awaited_by_name(bolt_url, clock, caplog):
    await everything(bolt_url)
    cypher(bolt_url, "DROP CONSTRAINT user_identifier")
    theirs = "CREATE CONSTRAINT user_identifier FOR (n:User) REQUIRE n.identifier IS UNIQUE"
    async with open_transaction(bolt_url, theirs), clock.hurried(2), asyncio.timeout(60):
        reading = asyncio.create_task(everything(bolt_url))
        while "the constraint user_identifier" not in caplog.text:
            await asyncio.sleep(0.05)
        assert not reading.done() and "open transaction that has written a :User node" in caplog.text
    assert await reading == []
    assert cypher(bolt_url, USER_INDEXES) == [["user_identifier", "user_identifier"]]


@pytest.mark.parametrize(("name", "key"), [("mine", "identifier"), ("user_identifier", "email")])
async def test_a_users_own_index_in_the_way_is_named_and_kept(bolt_url, name, key):
    await everything(bolt_url)
    cypher(bolt_url, "DROP CONSTRAINT user_identifier")
    cypher(bolt_url, f"CREATE INDEX {name} FOR (n:User) ON n.{key}")
    try:
        with pytest.raises(StorageError, match=f"the index {name} is in its way"):
            await connect(bolt_url)
        assert cypher(bolt_url, USER_INDEXES) == [[name, None]]
    finally:
        cypher(bolt_url, f"DROP INDEX {name}")


async def test_another_programs_unfinished_index_is_not_awaited(bolt_url):
    await everything(bolt_url)
    cypher(bolt_url, "DROP INDEX trace_success_idx")
    try:
        async with open_transaction(bolt_url, "CREATE CONSTRAINT theirs FOR (n:Other) REQUIRE n.id IS UNIQUE"):
            assert await asyncio.wait_for(everything(bolt_url), 30) == []
    finally:
        cypher(bolt_url, "DROP CONSTRAINT theirs IF EXISTS")
