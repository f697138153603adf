"""Creates or upgrades the store's tables, and finds out whether pgvector can be used."""

import logging
from importlib.resources import files

from psycopg import errors

from reasoning_memory import StorageError, StorageFormatError, UnavailableError

from ._errors import reason_of
from ._server import Server
from ._session import Session, quoted
from ._vector_indexes import ARE_MISSING

#: The script at each position makes the format of that number, counting from 1, out of the one before it.
MIGRATIONS = [(files(__package__) / "migrations" / f"{number}.sql").read_text("utf-8") for number in (1, 2)]
# One lock for the whole database, since the extension is shared by all of its stores.
_LOCK = int.from_bytes(b"RMemDDL")
_OLDEST_PGVECTOR = (0, 8)
_SCHEMAS_FOR_PGVECTOR = ("public", "extensions", "pgvector")

logger = logging.getLogger("reasoning_memory")


async def prepare(server: Server) -> str:
    """Brings the store to the current format in one transaction, unless it is read-only, and gives its location."""
    version = await server.read_once(lambda db: _version(db, server))
    if server.read_only or server.refuses_writes:
        if not version:
            no_store = f"The schema {server.schema} on {server.label} holds no store."
            if server.read_only:
                raise StorageError(f"{no_store} A read-only client cannot change that.")
            raise UnavailableError(f"{no_store} None can be created while the server is read-only.")
        server.has_current_format = version == len(MIGRATIONS)
    elif version < len(MIGRATIONS):
        await server.write(lambda db: _migrate(db, server))
    # A restored dump has the same id, but its tables have other numbers.
    ((database, id, table_number, lacks_indexes),) = await server.read_once(
        lambda db: db.rows(f"SELECT current_database(), id, tableoid, {ARE_MISSING} FROM $store.store_format")
    )
    if lacks_indexes:
        logger.warning(
            "A migration into this store is under way or was stopped, so search by meaning has no index and is slow. "
            "A migration builds the index as it ends, and so does `reasoning-memory reindex`."
        )
    return f"database {database} schema {server.schema} {id.hex[:12]}-{table_number}"


async def find_pgvector(server: Server) -> str | None:
    """Notes the extension's schema on the server. If it cannot be used, gives what to do about that instead."""
    found = await server.read_once(
        lambda db: db.rows(
            """SELECT nspname, extversion, has_schema_privilege(n.oid, 'USAGE')
            FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = 'vector'"""
        )
    )
    if not found:
        return "Install pgvector on the server, and have a superuser run in this database: CREATE EXTENSION vector;"
    ((schema, version, usable),) = found
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_PGVECTOR:
        return f"Replace pgvector {version} by 0.8 or later, and have a superuser run: ALTER EXTENSION vector UPDATE;"
    if not usable:
        return f"Have a superuser run: GRANT USAGE ON SCHEMA {quoted(schema)} TO {quoted(server.role)};"
    if schema == server.schema != "public":
        logger.warning(
            "pgvector is installed in this store's schema, so dropping the store would take it from the whole "
            "database. Have a superuser run: ALTER EXTENSION vector SET SCHEMA public;"
        )
    server.schemas["$pgvector"] = quoted(schema)
    return None


async def _version(db: Session, server: Server) -> int:
    """0 where there is no store."""
    if not await db.rows(
        "SELECT FROM pg_tables WHERE schemaname = %(schema)s AND tablename = 'store_format'", schema=server.schema
    ):
        return 0
    version: int = (await db.column("SELECT max(version) FROM $store.store_format"))[0]
    if version > len(MIGRATIONS):
        raise StorageFormatError(
            f"The store in the schema {server.schema} on {server.label} has format {version}, and this release reads "
            f"up to {len(MIGRATIONS)}. Upgrade reasoning-memory. Nothing was changed."
        )
    return version


async def _migrate(db: Session, server: Server) -> None:
    # An upgrade cannot be cut into batches, and under a statement timeout a large store would never open again.
    await db.script("SET LOCAL statement_timeout = 0")
    # A lock of the transaction and not of the session, which would stay behind in a pooler.
    await db.script(f"SELECT pg_advisory_xact_lock({_LOCK})")
    version = await _version(db, server)
    if version == len(MIGRATIONS):  # Another client came first.
        return
    schema, role = quoted(server.schema), quoted(server.role)
    # Asked first, since even CREATE SCHEMA IF NOT EXISTS needs a right on the database.
    has_schema = await db.rows("SELECT FROM pg_namespace WHERE nspname = %(schema)s", schema=server.schema)
    try:
        if not has_schema:
            await db.script("CREATE SCHEMA $store")
        for script in MIGRATIONS[version:]:
            await db.script(script)
        # Only now, since a publication refuses this update in format 1.
        await db.script(f"UPDATE $store.store_format SET version = {len(MIGRATIONS)}")
    except errors.InsufficientPrivilege as error:
        if version:
            remedy = (
                f"It has the older format {version}. To upgrade it, connect once as the role that owns its tables. "
                "Until then it opens with read_only=True."
            )
        elif has_schema:
            remedy = f"Have an administrator run: GRANT USAGE, CREATE ON SCHEMA {schema} TO {role};"
        else:
            remedy = f"Have an administrator run: CREATE SCHEMA {schema} AUTHORIZATION {role};"
        raise StorageError(f"Cannot set up the store on {server.label}: {reason_of(error)}. {remedy}") from error
    except (errors.DuplicateTable, errors.DuplicateFunction, errors.DuplicateObject) as error:
        raise StorageFormatError(
            f"The schema {server.schema} on {server.label} holds something else: {reason_of(error)}. "
            "Name another with ?schema=. Nothing was changed."
        ) from error
    if version == 0:
        await _add_pgvector_if_allowed(db)
        if server.schema == "public":
            logger.warning(
                "The URL has schema=public, so the store's tables were created there, among any of your own. "
                "If the URL was copied from another tool, such as Prisma, leave that option out."
            )


async def _add_pgvector_if_allowed(db: Session) -> None:
    if await db.rows("SELECT FROM pg_extension WHERE extname = 'vector'"):
        return
    try:
        await db.script("SAVEPOINT extension")
        await db.script(f"CREATE EXTENSION IF NOT EXISTS vector SCHEMA {await _schema_for_pgvector(db)}")
    except (
        errors.InsufficientPrivilege,
        errors.FeatureNotSupported,
        errors.UndefinedFile,
        errors.InvalidSchemaName,
    ) as error:
        await db.script("ROLLBACK TO extension")
        logger.warning(
            "The new store has no search by meaning (%s). With pgvector installed on the server, "
            "have a superuser run: CREATE EXTENSION vector;",
            reason_of(error),
        )


async def _schema_for_pgvector(db: Session) -> str:
    """Never a store's, since the extension would be dropped with that store, and every other store's index with it."""
    stores = await db.column("SELECT schemaname::text FROM pg_tables WHERE tablename = 'store_format'")
    existing = await db.column("SELECT nspname::text FROM pg_namespace")
    for name in _SCHEMAS_FOR_PGVECTOR:
        if name in existing and name not in stores:
            return name
        if name not in existing and name != "public":  # An administrator who dropped `public` meant to.
            await db.script(f"CREATE SCHEMA {name}; GRANT USAGE ON SCHEMA {name} TO PUBLIC")
            return name
    raise errors.InvalidSchemaName(f"each of the schemas {', '.join(_SCHEMAS_FOR_PGVECTOR)} holds a store")
