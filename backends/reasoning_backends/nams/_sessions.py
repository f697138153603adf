"""Session names as conversations that any client can find again."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import suppress

from reasoning_memory import NotFoundError
from reasoning_memory.backend import known_id

from ._http import Http, Json
from ._wire import created

_NAME_KEY = "reasoningMemorySession"


def session_of(conversation: Json) -> str:
    return str((conversation.get("metadata") or {}).get(_NAME_KEY) or conversation["id"])


def _user_id(session_id: str) -> str:
    # `userId` is the only field that the service filters on. Hashed, because its size limit is unpublished.
    return f"reasoning-memory:{hashlib.sha256(session_id.encode()).hexdigest()[:32]}"


def _belongs_to(conversation: Json, session_id: str) -> bool:
    # Either mark will do, since the service's schema promises no field of a listed conversation.
    return conversation.get("userId") == _user_id(session_id) or session_of(conversation) == session_id


class Sessions:
    def __init__(self, http: Http) -> None:
        self._http = http

    async def conversations(self, **filters: str) -> AsyncIterator[Json]:
        paging: dict[str, str] = {}
        while True:
            page = await self._http.get("/conversations", limit=200, **filters, **paging)
            for conversation in page.get("conversations") or []:
                yield conversation
            if not page.get("next_cursor"):
                return
            paging = {"cursor": page["next_cursor"]}

    async def find(self, session_id: str) -> list[str]:
        """Oldest first. There are several only if clients created the session in the same millisecond."""
        if (conversation_id := known_id(session_id)) is not None:
            with suppress(NotFoundError):
                await self._http.get(f"/conversations/{conversation_id}")
                return [str(conversation_id)]
        return [conversation["id"] for conversation in await self._named(session_id)]

    async def find_or_create(self, session_id: str) -> str:
        if existing := await self.find(session_id):
            return existing[0]
        found_instead = False

        async def look_for_it() -> Json | None:
            nonlocal found_instead
            found = await self._named(session_id)
            found_instead = bool(found)
            return next(iter(found), None)

        body = {"userId": _user_id(session_id), "metadata": {_NAME_KEY: session_id, "title": session_id[:200]}}
        ours: str = (await self._http.create("/conversations", body, look_for_it))["id"]
        rivals = {} if found_instead else {row["id"]: created(row) for row in await self._named(session_id)}
        oldest = next(iter(rivals), ours)
        # Another client was first. Nobody writes to a conversation while a strictly older one exists.
        if ours in rivals and rivals[oldest] < rivals[ours]:
            await self._http.delete(f"/conversations/{ours}")
        return oldest

    async def _named(self, session_id: str) -> list[Json]:
        listed = self.conversations(userId=_user_id(session_id))
        # A service that ignored the filter would otherwise merge every session into one.
        found = [conversation async for conversation in listed if _belongs_to(conversation, session_id)]
        return sorted(found, key=lambda conversation: (created(conversation), conversation["id"]))
