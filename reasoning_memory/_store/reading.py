"""The store's methods that read traces and statistics back."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from .._model import checks as check
from .._model.errors import InvalidInputError, NotFoundError
from .._model.filters import Filters, Status
from .._model.protocol import ReasoningStore
from .._model.records import Capability, ReasoningTrace, Tool, ToolStats
from .._model.values import valid_text
from .._redaction.intake import without_steps
from .._search.filters import containing, passes, query_of
from .._search.statistics import tool_statistics
from ..backend import TraceQuery
from .engine import Engine

USAGE_STATS_DEPRECATED = "get_tool_usage_stats is deprecated; use get_tool_stats."


class ReadingMethods(ReasoningStore):
    """None of these needs an embedder."""

    _engine: Engine

    async def get_trace(self, trace_id: UUID | str) -> ReasoningTrace | None:
        """Gives the trace with this id, without its steps, or None if there is none."""
        trace = await self._get(trace_id, with_steps=False)
        return None if trace is None else without_steps(trace)

    async def get_trace_with_steps(self, trace_id: UUID | str) -> ReasoningTrace | None:
        """Gives the trace with this id, with its steps and their calls, or None if there is none."""
        return await self._get(trace_id, with_steps=True)

    async def get_trace_by_prefix(
        self, prefix: str, *, user_identifier: str | None = None, scope: str | None = None
    ) -> ReasoningTrace:
        """Gives the one trace whose id starts with `prefix`, with its steps. A whole id will do too.

        With `user_identifier`, only that user's traces are considered, or with "" those that have no user. `scope`
        is alike.

        Raises:
            NotFoundError: No id starts so.
            InvalidInputError: The prefix is empty, or several ids start with it.
        """
        backend, among = self._engine.require(), query_of({"user_identifier": user_identifier, "scope": scope})
        if not (start := valid_text(check.text(prefix, "The trace id").lower())):
            raise InvalidInputError("The trace id is empty.")
        if whole := check.known_id(start):
            found = await backend.get_traces([whole], with_steps=True)
        elif Capability.LIST in backend.capabilities:
            found = await self._engine.catalogue.page(replace(among, id_prefix=start, limit=2), with_steps=True)
        else:
            found = [trace async for trace in backend.scan_traces(None) if str(trace.id).startswith(start)]
        found = [trace for trace in found if passes(trace, among)]
        if not found:
            raise NotFoundError(f"There is no trace with the id {prefix!r}.")
        if len(found) > 1:
            raise InvalidInputError(f"{prefix!r} is ambiguous: it starts {found[0].id} and {found[1].id}.")
        return found[0]

    async def _get(self, trace_id: UUID | str, with_steps: bool) -> ReasoningTrace | None:
        backend, id = self._engine.require(), check.known_id(trace_id)
        found = await backend.get_traces([id], with_steps) if id else []
        return found[0] if found else None

    async def get_session_traces(
        self, session_id: str, *, limit: int = 100, user_identifier: str | None = None
    ) -> list[ReasoningTrace]:
        """Gives a session's traces with their steps, newest first.

        Args:
            session_id: The session to read.
            limit: The most traces to give.
            user_identifier: Only this user's traces, or with "" those that have no user.

        Raises:
            InvalidInputError: A name is empty or too long, or `limit` is negative.
        """
        query = TraceQuery(
            session_id=check.name(session_id, "session_id"),
            user_identifier=check.user_filter(user_identifier),
            limit=check.count(limit, "limit"),
        )
        self._engine.require()
        return await self._engine.catalogue.page(query, with_steps=True)

    async def list_traces(
        self,
        *,
        session_id: str | None = None,
        user_identifier: str | None = None,
        success_only: bool | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        contains: str | None = None,
        limit: int = 100,
        offset: int = 0,
        order_by: Literal["started_at", "completed_at"] = "started_at",
        order_dir: Literal["asc", "desc"] = "desc",
        status: Status | None = None,
        tool: str | None = None,
        failed_tool: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        scope: str | None = None,
        message_id: UUID | str | None = None,
        lesson_id: UUID | str | None = None,
    ) -> list[ReasoningTrace]:
        """Gives a page of the traces that pass every filter, without their steps.

        Args:
            session_id: Only this session's traces.
            user_identifier: Only this user's traces, or with "" those that have no user.
            success_only: True lists the successes and False the failures.
            since: Only traces started at or after this time. With no zone it is UTC.
            until: Only traces started at or before this time.
            contains: Only traces that hold this literal text anywhere, in the same letter case.
            limit: The most traces to give.
            offset: How many to skip first.
            order_by: The time to sort by. Traces that have not ended come last by "completed_at".
            order_dir: "desc" puts the newest first.
            status: "success", "failed", "unknown" (ended with no verdict) or "running".
            tool: Only traces that called this tool.
            failed_tool: Only traces in which a call to this tool ended as a failure, an error or a timeout.
            metadata: Only traces whose metadata has each of these keys, with an equal value.
            scope: Only the traces whose `metadata["scope"]` is this, or with "" those that have none.
            message_id: Only traces that hold this id of the application's: as `triggered_by_message_id`, as a call's
                `message_id`, in the list `metadata["message_ids"]`, or as their OpenTelemetry trace.
            lesson_id: Only traces that were shown this taught lesson, or would have been but for the holdout. Add
                `metadata={"recall": "shown"}` to leave out the withheld ones.

        Raises:
            InvalidInputError: A filter, count or order is invalid.
            NotSupportedError: The store lacks the `list` capability.
        """
        self._engine.require(Capability.LIST, "list_traces")
        filters = Filters(
            session_id=session_id,
            user_identifier=user_identifier,
            since=since,
            until=until,
            status=status,
            tool=tool,
            failed_tool=failed_tool,
            metadata=metadata,
            scope=scope,
            message_id=message_id,
            lesson_id=lesson_id,
        )
        query = replace(
            query_of(filters, check.flag(success_only, "success_only")),
            limit=check.count(limit, "limit"),
            offset=check.count(offset, "offset"),
            order_by=check.choice(order_by, "order_by", "started_at", "completed_at"),
            descending=check.choice(order_dir, "order_dir", "asc", "desc") == "desc",
        )
        query, keep = containing(query, contains)
        return [without_steps(trace) for trace in await self._engine.catalogue.page(query, False, keep)]

    async def get_tool_stats(
        self, tool_name: str | None = None, *, user_identifier: str | None = None
    ) -> list[ToolStats]:
        """Gives the counts of each tool that has been called, or of the one named. The most used comes first.

        With `user_identifier`, only that user's traces are counted, or with "" those that have no user.

        Raises:
            NotSupportedError: The store lacks the `stats` capability.
        """
        backend, user = self._engine.require(Capability.STATS, "get_tool_stats"), check.user_filter(user_identifier)
        tool_name = None if tool_name is None else check.text(tool_name, "tool_name")
        tools = await (backend.tool_counts(recount=False) if user is None else backend.tool_counts_of_user(user))
        return tool_statistics(tools, tool_name)

    async def migrate_tool_stats(self) -> dict[str, int]:
        """Counts the statistics again from the stored calls, and gives each tool's total.

        Raises:
            NotSupportedError: The store lacks the `stats` capability.
        """
        tools = await self._engine.require(Capability.STATS, "migrate_tool_stats").tool_counts(recount=True)
        return {tool.name: tool.total_calls for tool in tools if tool.total_calls}

    async def get_tool_usage_stats(self, tool_name: str | None = None) -> dict[str, Tool]:
        """Gives the tools of `get_tool_stats` by name. Deprecated: use that method."""
        self._engine.require(Capability.STATS, "get_tool_usage_stats")
        warnings.warn(USAGE_STATS_DEPRECATED, DeprecationWarning, stacklevel=2)
        return {tool.name: Tool(name=tool.name) for tool in await self.get_tool_stats(tool_name)}
