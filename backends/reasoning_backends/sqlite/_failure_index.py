"""The index behind pitfalls."""

from collections.abc import Sequence
from contextlib import closing
from sqlite3 import Connection
from typing import Any
from uuid import UUID

from reasoning_memory.backend import CallInRun, Failure, FailureIndex, FailureQuery, TraceQuery
from reasoning_memory.backend.sqlite_file import SqliteFile

from ._reads import calls_to_tool, last_change
from ._remembered import Remembered

_SUMS = "SELECT tool_name, pattern, echoes_words > 0, errors, recovered FROM failure_totals"
_ANY_CHANGED = """SELECT 1 FROM trace_filters log CROSS JOIN run_failures f INDEXED BY failures_by_trace USING (trace)
    WHERE log.seq > ? AND tool_name = ? AND pattern = ? LIMIT 1"""
_KINDS_KEPT = 128

_Runs = list[tuple[UUID, int | None]]


class SqliteFailureIndex(FailureIndex):
    def __init__(self, reader: SqliteFile) -> None:
        self._reader = reader
        #: Answers of `runs`, each with the last `seq` of the log of changed traces at which it held.
        self._known_runs = Remembered[dict[object, tuple[int, _Runs]]](reader, dict)

    async def totals(self, query: FailureQuery) -> list[Failure]:
        where = "users = ? AND scopes = ?" + " AND recovered > 0" * query.only_recovered
        parameters: list[Any] = [_group(query.user_identifier), _group(query.scope)]
        if query.tool_names is not None:
            where += f" AND tool_name IN ({', '.join('?' * len(query.tool_names))})"
            parameters += query.tool_names
        sql = f"{_SUMS} WHERE {where}"
        if query.patterns is not None:
            sql += f""" AND pattern IN ({", ".join("?" * len(query.patterns))})
                UNION {_SUMS} INDEXED BY totals_with_echoes WHERE {where} AND echoes_words > 0"""
            parameters = [*parameters, *query.patterns, *parameters]
        sql += " ORDER BY errors DESC, tool_name, pattern LIMIT ?"
        parameters.append(-1 if query.limit is None else query.limit)
        return await self._reader.read(lambda db: list(map(Failure._make, db.execute(sql, parameters))))

    async def runs(self, kind: Failure, query: FailureQuery, limit: int) -> list[tuple[UUID, int | None]]:
        def read(db: Connection) -> _Runs:
            # The kind has its sums, which change if a run loses it or is deleted. Any other change is in the log.
            known = self._known_runs.of(db)
            key = (kind, query.user_identifier, query.scope, limit)
            seen, runs = known.pop(key, (0, None))
            if runs is None or db.execute(_ANY_CHANGED, (seen, kind.tool_name, kind.pattern)).fetchone():
                runs = [(UUID(id), fix) for id, fix, _ in db.execute(*_runs_in_order(kind, query, limit))]
                if not _has_its_sums(db, kind, query):  # A write came after they were read, so the key is untrue.
                    return runs
            known[key] = last_change(db), runs
            if len(known) > _KINDS_KEPT:
                del known[next(iter(known))]
            return list(runs)

        return await self._reader.read(read)

    async def calls_to_tools(self, queries: Sequence[TraceQuery]) -> list[list[CallInRun]]:
        return await self._reader.read(lambda db: [calls_to_tool(db, query) for query in queries])

    async def one_run_per_user(self, kind: Failure, query: FailureQuery, limit: int) -> list[tuple[UUID, int | None]]:
        def read(db: Connection) -> list[tuple[UUID, int | None]]:
            by_user: dict[str, tuple[UUID, int | None]] = {}
            # GROUP BY would read every run of the kind. This stops at the last user that is wanted.
            with closing(db.execute(*_runs_in_order(kind, query, limit=-1))) as rows:
                for id, fix, user in rows:
                    if len(by_user) == limit:
                        break
                    if user and user not in by_user:
                        by_user[user] = UUID(id), fix
            return list(by_user.values())

        return await self._reader.read(read)


def _runs_in_order(kind: Failure, query: FailureQuery, limit: int) -> tuple[str, dict[str, Any]]:
    """The statement that gives each run's id, fix and user, and its parameters."""
    whose = {"user": query.user_identifier, "scope": query.scope}
    given = [name for name, value in whose.items() if value is not None]
    sql = f"""SELECT id, fix, user FROM run_failures f INDEXED BY failures_by_{"_and_".join(given) or "kind"}
        CROSS JOIN traces ON key = trace
        WHERE tool_name = :tool AND pattern = :pattern {"".join(f" AND {name} = :{name}" for name in given)}
        ORDER BY recovered > 0 DESC, f.started_at DESC, id DESC LIMIT :limit"""
    return sql, whose | {"tool": kind.tool_name, "pattern": kind.pattern, "limit": limit}


def _has_its_sums(db: Connection, kind: Failure, query: FailureQuery) -> bool:
    sql = f"{_SUMS} WHERE users = ? AND scopes = ? AND pattern = ? AND tool_name = ?"
    whose = _group(query.user_identifier), _group(query.scope)
    return bool(db.execute(sql, (*whose, kind.pattern, kind.tool_name)).fetchone() == kind)


def _group(name: str | None) -> str:
    """How `failure_totals` names all users or scopes, or one."""
    return "all" if name is None else f"only {name}"
