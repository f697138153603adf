"""The HNSW indexes on the tables of vectors. Search gives the same answers without them, slowly.

Building one over all of its vectors is several times as quick as adding them one by one. So a migration into a store
with no vectors drops the indexes, and builds them at its end.
"""

from psycopg import errors

from reasoning_memory import StorageError

from ._session import Session, quoted
from ._shared_vectors import KINDS

#: The most that pgvector can index. Longer vectors are all compared with the query.
MOST_INDEXED_DIMENSIONS = 4000
# With pgvector's default of 64, about one true neighbour in a hundred is out of reach, however wide the search.
_BUILD_WIDTH = 200
# For a build over many vectors at once. It is much quicker, and among 100,000 misses a few neighbours in a thousand.
_LOADING_WIDTH = 100
# Once the graph outgrows its memory, a build is as slow as adding rows. The buffers tell how large the server is.
# A parallel build takes all of that memory at its start, which is slow too, so it gets no more than it can use.
_ROOM_TO_BUILD = """SELECT set_config(
        'maintenance_work_mem', least(max(pg_size_bytes(current_setting(name))), %(needed)s) / 1024 || 'kB', true)
    FROM unnest(ARRAY['maintenance_work_mem', 'shared_buffers']) AS name"""
# A vector takes two bytes for each dimension, and less than this for its links.
_BYTES_OF_LINKS = 1500
# PostgreSQL starts no worker that would get less than 32 MB.
_SPARE_BYTES = 128 * 2**20
_OWN_TABLE = "FROM $store.store_format f JOIN pg_class c ON c.oid = f.tableoid"
#: A column of `store_format`: whether the store should have indexes that it lacks.
ARE_MISSING = f"""dimensions <= {MOST_INDEXED_DIMENSIONS} AND {len(KINDS)} > (
    SELECT count(*) FROM pg_class WHERE relname IN ({", ".join(f"'{kind}_neighbours'" for kind in KINDS)})
        AND relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = store_format.tableoid))"""


async def create(db: Session, dimensions: int, width: int = _BUILD_WIDTH) -> None:
    """Builds those that are missing."""
    # Half precision halves the index. Similarities come from the full vectors.
    for kind in KINDS if dimensions <= MOST_INDEXED_DIMENSIONS else ():
        await db.script(
            f"""CREATE INDEX IF NOT EXISTS {kind}_neighbours ON $store.{kind}_vectors
            USING hnsw ((embedding::$pgvector.halfvec({dimensions:d})) $pgvector.halfvec_ip_ops)
            WITH (ef_construction = {width:d})"""
        )


async def drop(db: Session) -> None:
    await db.script(f"DROP INDEX IF EXISTS {', '.join(f'$store.{kind}_neighbours' for kind in KINDS)}")


async def drop_before_loading(db: Session) -> None:
    """A store that has vectors keeps its indexes, since other clients may be searching it."""
    any_vector = " UNION ALL ".join(f"SELECT FROM $store.{kind}_vectors" for kind in KINDS)
    if await _is_owner(db) and not await db.rows(f"{any_vector} LIMIT 1"):
        await drop(db)


async def build_after_loading(db: Session) -> None:
    """It also finishes the work of an earlier migration that was stopped."""
    await db.script("SET LOCAL statement_timeout = 0")
    await db.script("SELECT FROM $store.store_format FOR UPDATE")
    ((dimensions, are_missing),) = await db.rows(f"SELECT dimensions, {ARE_MISSING} FROM $store.store_format")
    if not are_missing or not await _is_owner(db):
        return
    counts = ", ".join(f"(SELECT count(*) FROM $store.{kind}_vectors)" for kind in KINDS)
    (most,) = await db.column(f"SELECT greatest({counts})")
    await db.rows(_ROOM_TO_BUILD, needed=most * (2 * dimensions + _BYTES_OF_LINKS) + _SPARE_BYTES)
    await db.script("SAVEPOINT parallel_build")
    try:
        await create(db, dimensions, _LOADING_WIDTH)
    except (errors.DiskFull, errors.OutOfMemory):
        # A parallel build needs shared memory, of which a container often has little.
        await db.script("ROLLBACK TO parallel_build; SET LOCAL max_parallel_maintenance_workers = 0")
        await create(db, dimensions, _LOADING_WIDTH)
    for kind in KINDS:
        await db.script(f"ALTER INDEX $store.{kind}_neighbours SET (ef_construction = {_BUILD_WIDTH})")


async def require_owner(db: Session) -> None:
    if not await _is_owner(db):
        ((owner, role),) = await db.rows(f"SELECT pg_get_userbyid(relowner), current_user {_OWN_TABLE}")
        raise StorageError(
            f"The first vector and each reindex create an index, which only the tables' owner may. Run a reindex as "
            f"{owner}, or have an administrator run: GRANT {quoted(owner)} TO {quoted(role)};"
        )


async def _is_owner(db: Session) -> bool:
    return await db.column(f"SELECT pg_has_role(relowner, 'USAGE') {_OWN_TABLE}") == [True]
