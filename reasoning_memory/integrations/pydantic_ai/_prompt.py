"""Adds shown text to pydantic-ai's messages, and keeps its record in the response's `metadata`."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import islice
from typing import Any

from pydantic_ai.messages import ModelMessage, ModelResponse, TextContent, ThinkingPart, ToolReturnPart, UserPromptPart
from pydantic_ai.models import Model, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel

from ..._ingest.loop.shown import SHOWN_KEY, Entry, Record, after_result, before_task


def put_record(reply: ModelResponse | StreamedResponse, record: Record) -> None:
    reply.metadata = {**(reply.metadata or {}), SHOWN_KEY: record}


class RecordOnStream(WrapperModel):
    """`run_stream` gives its caller a response of its own, made from the stream, which no hook sees."""

    def __init__(self, wrapped: Model, record: Record) -> None:
        super().__init__(wrapped)
        self._record = record

    @asynccontextmanager
    async def request_stream(self, *args: Any, **kwargs: Any) -> AsyncGenerator[StreamedResponse]:
        async with super().request_stream(*args, **kwargs) as stream:
            put_record(stream, self._record)
            yield stream


def entries_of(messages: Sequence[ModelMessage]) -> list[Entry]:
    """One for each response, and one for each part of a request."""
    entries = []
    for message in messages:
        if isinstance(message, ModelResponse):
            entries.append(entry_of(message))
            continue
        for part in message.parts:
            if isinstance(part, ToolReturnPart):
                entries.append(Entry("result", part.tool_call_id))
            else:
                entries.append(Entry("user" if isinstance(part, UserPromptPart) else "other"))
    return entries


def entry_of(reply: ModelResponse) -> Entry:
    signatures = [part.signature for part in reply.parts if isinstance(part, ThinkingPart)]
    record = (reply.metadata or {}).get(SHOWN_KEY)
    return Entry("reply", record=record, ids=[reply.provider_response_id], signatures=signatures)


def with_texts(messages: Sequence[ModelMessage], texts: dict[int, str]) -> list[ModelMessage]:
    """Those that change are copies, since the originals are the history's."""
    changed: list[Any] = list(messages)
    places = list(islice(_places(messages), max(texts, default=-1) + 1))
    for position, text in texts.items():
        number, place = places[position]
        parts = list(changed[number].parts)
        parts[place] = replace(parts[place], content=_content_with(text, parts[place]))
        changed[number] = replace(changed[number], parts=parts)
    return changed


def _places(messages: Sequence[ModelMessage]) -> Iterator[tuple[int, int]]:
    """For each of `entries_of`: the number of its message, and its place among that message's parts."""
    for number, message in enumerate(messages):
        for place in range(1 if isinstance(message, ModelResponse) else len(message.parts)):
            yield number, place


def _content_with(text: str, part: UserPromptPart | ToolReturnPart) -> Any:
    if isinstance(part, ToolReturnPart):
        if part.files:
            return [*part.content_items(), text]
        return after_result(text, part.model_response_str(wrap_if_error=False))
    if isinstance(part.content, str):
        return before_task(text, part.content)
    pieces = list(part.content)
    last_text = max((n for n, piece in enumerate(pieces) if isinstance(piece, str | TextContent)), default=len(pieces))
    return [*pieces[:last_text], text, *pieces[last_text:]]
