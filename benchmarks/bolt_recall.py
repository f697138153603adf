"""`recall` among 100,000 runs on Neo4j, beside the last release. Each side has a server of its own."""

import shutil

from tests.support.neo4j_server import Neo4jServer, cypher

from .releases import LAST_RELEASE, THIS, source_of
from .server_recall import catch_up, compare, fill, save_texts


async def run(data, scratch):
    release, texts = source_of(LAST_RELEASE, scratch), await save_texts(data, scratch)
    ours, theirs = (Neo4jServer(scratch / name, memory="2g") for name in ("upgraded", "released"))
    with theirs:
        fill(release, theirs.url, texts, "task_embedding_idx")
        catch_up(release, theirs.url, texts)  # A new client builds the index that is missing.
        cypher(theirs.url, "CALL db.awaitIndexes(3600)")
        theirs.stop()
    shutil.copytree(theirs.home / "data", ours.home / "data", dirs_exist_ok=True)
    with ours, theirs:
        catch_up(THIS, ours.url, texts)
        return await compare("Neo4j", data, texts, ours.url, release, theirs.url)
