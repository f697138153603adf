"""What a run of the SDK starts from, whether it is new or is resumed from a `RunState`."""

from dataclasses import dataclass
from typing import Any

from agents import Agent, ItemHelpers, RunContextWrapper, RunState


@dataclass
class Start:
    agent: Agent[Any]
    context: RunContextWrapper[Any]
    #: The task's item, and all that has followed it.
    opening: list[Any]
    conversation_id: str | None
    #: True if the provider keeps the history, so that each request holds only what is new.
    is_kept_by_provider: bool
    session: Any


def start_of(agent: Agent[Any], input: str | list[Any] | RunState[Any], options: dict[str, Any]) -> Start:
    given = options.get("context")
    context = given if isinstance(given, RunContextWrapper) else RunContextWrapper(given)
    conversation_id = options.get("conversation_id")
    is_chained = options.get("previous_response_id") or options.get("auto_previous_response_id")
    generated = []
    if isinstance(input, RunState):
        # It has no public way to these but `to_json`, which refuses some states and serialises the user's context.
        agent = input._current_agent or agent
        context = input._context if given is None and input._context else context
        conversation_id = conversation_id or input._conversation_id
        is_chained = is_chained or input._previous_response_id or input._auto_previous_response_id
        generated = [item.to_input_item() for item in input._generated_items if item.type != "tool_approval_item"]
        input = input._original_input
    items = ItemHelpers.input_to_new_input_list(input)
    task = max(user_positions(items), default=0)
    is_kept = bool(conversation_id or is_chained)
    return Start(agent, context, [*items[task:], *generated], conversation_id, is_kept, options.get("session"))


def user_positions(items: list[Any]) -> list[int]:
    return [number for number, item in enumerate(items) if isinstance(item, dict) and item.get("role") == "user"]
