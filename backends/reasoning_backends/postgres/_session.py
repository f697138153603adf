"""Runs statements on one borrowed connection."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from psycopg import AsyncRawCursor

from reasoning_memory.backend import Row

from ._pool import Connection

T = TypeVar("T")


class Session:
    """In a statement, `$store` stands for the store's schema and `$pgvector` for the extension's.

    Every name is spelled out, since behind a pooler a connection keeps no search path.
    """

    def __init__(self, connection: Connection, schemas: Mapping[str, str], batch_limit: int) -> None:
        #: The size of the batch that `in_batches` has given out, or 0 outside one.
        self.batch_size = 0
        self._batch_limit = batch_limit
        self._connection = connection
        self._schemas = schemas

    async def script(self, sql: str) -> None:
        """Runs one or more statements that take no parameters, in one round trip."""
        await self._connection.execute(self._spelled_out(sql), prepare=False)

    async def rows(self, sql: str, /, **parameters: Any) -> list[Any]:
        """Runs one statement, and gives its rows, if it has any, as tuples."""
        cursor = await self._connection.execute(self._spelled_out(sql), parameters, prepare=False, binary=True)
        return await cursor.fetchall() if cursor.rownumber is not None else []

    async def column(self, sql: str, /, **parameters: Any) -> list[Any]:
        """Likewise, for a statement that gives one column."""
        return [value for (value,) in await self.rows(sql, **parameters)]

    async def repeated(self, sql: str, *arguments: Any) -> list[Any]:
        """Like `rows`, for one of the few statements that recording runs again and again. Its parameters are $1, $2…

        A cursor that runs the same statement again keeps its adapters, and recording spends much of its time on those.
        It is also prepared where that is safe. Its plan is then kept until its tables are next analysed.
        """
        cursors = self._connection.kept_cursors
        if not cursors:
            await self._connection.allow_prepared_statements_if_direct()
        if sql not in cursors:
            cursors[sql] = AsyncRawCursor(self._connection), self._spelled_out(sql)
        cursor, statement = cursors[sql]
        await cursor.execute(statement, arguments, prepare=True, binary=True)
        return await cursor.fetchall() if cursor.rownumber is not None else []

    async def copy(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        """Adds many rows to one of the store's tables."""
        values = [[row[name] for name in columns] for row in rows]
        statement = self._spelled_out(f"COPY $store.{table} ({', '.join(columns)}) FROM STDIN")
        for batch in self.in_batches(values):
            async with self._connection.cursor().copy(statement) as copy:
                for row in batch:
                    await copy.write_row(row)

    def in_batches(self, items: list[T], at_most: int | None = None) -> Iterator[list[T]]:
        """If a statement times out on a batch, the whole transaction is run again with smaller ones."""
        size = min(self._batch_limit, at_most or self._batch_limit)
        for start in range(0, len(items), size):
            batch = items[start : start + size]
            self.batch_size = len(batch)
            yield batch
        self.batch_size = 0

    def _spelled_out(self, sql: str) -> str:
        for placeholder, quoted_name in self._schemas.items():
            sql = sql.replace(placeholder, quoted_name)
        return sql


def quoted(name: str) -> str:
    """The name of a schema or role as SQL."""
    return '"' + name.replace('"', '""') + '"'
