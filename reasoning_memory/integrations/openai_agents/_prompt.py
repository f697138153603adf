"""Adds shown text to the SDK's input items, and keeps its record in the `provider_data` of an item of the reply.

The SDK keeps that field in sessions and saved states, and takes it off before it asks OpenAI.
"""

from typing import Any

from agents.models.fake_id import FAKE_RESPONSES_ID

from ..._ingest.loop.shown import SHOWN_KEY, Entry, Record, after_result, before_task


def is_function_output(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") == "function_call_output"


def entry_of(item: Any) -> Entry:
    if not isinstance(item, dict):
        return Entry("other")
    kind = str(item.get("type"))
    if item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call"):
        data = _provider_data(item)
        ids = [id for id in (item.get("id"), data.get("response_id")) if id != FAKE_RESPONSES_ID]
        return Entry("reply", record=data.get(SHOWN_KEY), ids=ids, signatures=[item.get("encrypted_content")])
    if kind.endswith("_call_output"):
        return Entry("result", item.get("call_id") if is_function_output(item) else None)
    return Entry("user" if item.get("role") == "user" else "other")


def with_texts(items: list[Any], texts: dict[int, str]) -> list[Any]:
    """Those that change are copies, since the originals are the history's. No model is sent a record."""
    changed = [_without_record(item) for item in items]
    for position, text in texts.items():
        name, add = ("output", after_result) if is_function_output(items[position]) else ("content", before_task)
        changed[position] = items[position] | {name: add(text, items[position][name], "input_text")}
    return changed


def put_record(output: list[Any], record: Record, *, may_add_field: bool) -> None:
    """Not on a reasoning item, which the SDK would take for another provider's and drop."""
    for item in output:
        data = getattr(item, "provider_data", None)
        if item.type in ("message", "function_call") and (data or may_add_field):
            item.provider_data = {**(data or {}), SHOWN_KEY: record}
            return


def _provider_data(item: Any) -> dict[str, Any]:
    data = item.get("provider_data") if isinstance(item, dict) else None
    return data if isinstance(data, dict) else {}


def _without_record(item: Any) -> Any:
    if SHOWN_KEY not in (data := _provider_data(item)):
        return item
    rest = {key: value for key, value in data.items() if key != SHOWN_KEY}
    bare = {key: value for key, value in item.items() if key != "provider_data"}
    return bare | {"provider_data": rest} if rest else bare
