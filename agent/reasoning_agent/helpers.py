"""Blocking pieces for a loop of your own. They speak chat completions to every host, and store nothing."""

import asyncio
import json
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from openai import OpenAI, Stream

from reasoning_memory import InvalidInputError
from reasoning_memory._runtime.user_code import Interrupted

from . import events
from ._blocking import block_on_agent_loop
from ._display import LiveDisplay
from ._llm.call_pieces import Call, finished
from ._llm.chat_reader import ChatReader
from ._llm.providers import Endpoint
from ._llm.session import provider_errors
from ._llm.turn import Turn
from ._records import ReasoningTrace, write_json
from ._tools.definitions import Tool, as_tools
from ._tools.execution import execute, not_run, tool_message

__all__ = [
    "ask_with_thinking",
    "create_stream",
    "execute_local_tools",
    "get_api_key",
    "get_client",
    "load_trace",
    "save_trace",
    "stream_and_capture",
    "stream_reasoning_content",
]

_Message = dict[str, Any]
_Tools = Iterable[Tool | dict[str, Any]]

_endpoints: WeakKeyDictionary[OpenAI, Endpoint] = WeakKeyDictionary()
# With the token limit, by which a call that was cut off is known.
_streams: WeakKeyDictionary[Stream[Any], tuple[Endpoint, int]] = WeakKeyDictionary()


def get_api_key() -> str:
    """The key of the endpoint that the environment configures. Raises `InvalidInputError` if there is none."""
    endpoint = Endpoint.resolve(None, None, None)
    if endpoint.key is None:
        raise InvalidInputError(endpoint.problem or "No API key. Set NVIDIA_API_KEY or OPENAI_API_KEY.")
    return endpoint.key


def get_client(
    api_key: str | None = None, base_url: str | None = None, model: str | None = None, timeout: float | None = None
) -> OpenAI:
    """Gives an `openai` client that is configured as an agent's is.

    Args:
        api_key: By default the provider's own variable, such as `NVIDIA_API_KEY`.
        base_url: The server. By default `NVIDIA_BASE_URL` or `OPENAI_BASE_URL`, else the provider whose key is set.
        model: The model that the other helpers ask through this client.
        timeout: Seconds to wait for the server. By default `STREAM_TIMEOUT_SECONDS`, else 1800.

    Raises:
        InvalidInputError: The URL cannot be used, or a known provider's key or model is missing.
    """
    endpoint = Endpoint.resolve(model, api_key, base_url)
    client = OpenAI(**endpoint.client_options(timeout))
    _endpoints[client] = endpoint
    return client


def create_stream(
    client: OpenAI,
    messages: list[_Message],
    extra_body: dict[str, Any] | None = None,
    tools: _Tools | None = None,
    tool_choice: Any = "auto",
    model: str | None = None,
    max_tokens: int = 8192,
    temperature: float = 1.0,
    top_p: float = 0.95,
) -> Iterable[Any]:
    """Starts a streamed chat completion, and gives its chunks for `stream_reasoning_content`.

    Args:
        client: From `get_client`, or any `openai.OpenAI`.
        messages: The conversation so far.
        extra_body: Fields to merge into the request.
        tools: `@tool` functions, `Tool` objects, or their specs as dictionaries.
        tool_choice: Sent only if there are tools.
        model: In place of the client's.
        max_tokens: The limit on the reply.
        temperature: Sent as it is.
        top_p: Sent as it is.

    Raises:
        ProviderError: The server failed or refused the request.
    """
    endpoint = _endpoint_of(client)
    specs = [tool if isinstance(tool, dict) else as_tools([tool])[0].to_openai_spec() for tool in tools or []]
    fields = endpoint.standard_fields(None) | {"temperature": temperature, "top_p": top_p, "messages": messages}
    fields[endpoint.profile.token_limit_field] = max_tokens
    fields |= {"tools": specs, "tool_choice": tool_choice} if specs else {}
    with provider_errors(endpoint):
        stream = client.chat.completions.create(
            model=model or endpoint.model, messages=[], stream=True, extra_body=fields | (extra_body or {})
        )
    _streams[stream] = endpoint, (extra_body or {}).get("max_tokens", max_tokens)
    return stream


def stream_reasoning_content(
    response: Iterable[Any], show_tool_deltas: bool = False, print_output: bool = True
) -> dict[int, dict[str, str]]:
    """Reads a stream to its end, and gives each call's `id`, `name` and `arguments` by index.

    Args:
        response: The chunks, as `create_stream` gives them.
        show_tool_deltas: True also prints the calls as they stream.
        print_output: False prints nothing.

    Raises:
        ProviderError: The stream failed, or reported an error.
    """
    return _read(response, show_tool_deltas, print_output).accumulator()


def execute_local_tools(
    acc: Mapping[int, Mapping[str, str]], tool_impls: Mapping[str, Callable[..., Any] | Tool], print_output: bool = True
) -> tuple[list[dict[str, Any]], list[_Message]]:
    """Runs the calls together. Gives the assistant message's `tool_calls`, and the tool messages that answer them.

    A call that fails, names no tool or was cut off raises nothing: its message begins with "Error:".

    Args:
        acc: The calls, as `stream_reasoning_content` gives them.
        tool_impls: For each tool's name, its function or `Tool`.
        print_output: False prints nothing.
    """
    tools = {name: _as_tool(name, implementation) for name, implementation in tool_impls.items()}
    entries = [acc[index] for index in sorted(acc)]
    calls = [finished(Call(entry.get("id", ""), entry["name"], entry.get("arguments", ""))) for entry in entries]

    async def run(index: int) -> events.ToolCallEnded:
        cut_off = entries[index].get("cut_off")
        return not_run(index, calls[index], cut_off) if cut_off else await execute(index, calls[index], tools, None)

    async def run_all() -> list[events.ToolCallEnded]:
        return await asyncio.gather(*map(run, range(len(calls))))

    try:
        outcomes = block_on_agent_loop(run_all())
    except Interrupted:
        raise KeyboardInterrupt from None
    if print_output:
        display = LiveDisplay()
        for outcome in outcomes:
            display(outcome)
    return [call.for_history() for call in calls], [tool_message(calls[ended.index].id, ended) for ended in outcomes]


def ask_with_thinking(
    client: OpenAI,
    prompt: str,
    enable_thinking: bool = True,
    low_effort: bool = False,
    reasoning_budget: int | None = None,
    tools: _Tools | None = None,
) -> str:
    """Prints one reply as it streams, and gives its text.

    Args:
        client: From `get_client`, or any `openai.OpenAI`.
        prompt: The user's message.
        enable_thinking: False has a Nemotron model answer at once.
        low_effort: True has a Nemotron model think less.
        reasoning_budget: The reasoning tokens that a Nemotron model may use.
        tools: Tools to offer. Their calls are shown, not run.

    Raises:
        ProviderError: The server failed or refused the request.
    """
    extra_body = _endpoint_of(client).vendor_fields(reasoning_budget, low_effort, enable_thinking)
    return stream_and_capture(client, [{"role": "user", "content": prompt}], extra_body, tools).final_content


def stream_and_capture(
    client: OpenAI,
    messages: list[_Message],
    extra_body: dict[str, Any] | None = None,
    tools: _Tools | None = None,
    print_output: bool = True,
) -> ReasoningTrace:
    """Asks for one turn, prints it unless `print_output` is False, and gives it with its raw chunks.

    The other arguments are those of `create_stream`. Raises `ProviderError` if the server fails or refuses.
    """
    turn = _read(create_stream(client, messages, extra_body, tools), True, print_output)
    return turn.capture(messages, _endpoint_of(client).model, extra_body)


def save_trace(trace: ReasoningTrace, path: str | os.PathLike[str]) -> None:
    """Writes a captured turn to `path` as JSON, whole or not at all. Raises `OSError` if it cannot."""
    write_json(asdict(trace), path)


def load_trace(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Gives the JSON that `save_trace` wrote, as a dictionary. Raises `OSError`, or `ValueError` if not JSON."""
    return dict(json.loads(Path(path).read_bytes()))


def _endpoint_of(client: OpenAI) -> Endpoint:
    return _endpoints.get(client) or Endpoint.resolve(None, client.api_key, str(client.base_url).rstrip("/"))


def _as_tool(name: str, implementation: Callable[..., Any] | Tool) -> Tool:
    if isinstance(implementation, Tool) or hasattr(implementation, "tool_spec"):
        return replace(as_tools([implementation])[0], name=name)
    return Tool(name, "", {}, implementation)


def _read(response: Iterable[Any], show_tool_deltas: bool, print_output: bool) -> Turn:
    endpoint, token_limit = _streams.get(response, (None, None)) if isinstance(response, Stream) else (None, None)
    reader, display = ChatReader(token_limit), LiveDisplay() if print_output else None

    def show(deltas: list[events.Event]) -> None:
        for event in deltas:
            if display and (show_tool_deltas or not isinstance(event, events.ToolCallDelta)):
                display(event)

    with provider_errors(endpoint) if endpoint else nullcontext():
        for chunk in response:
            show(reader.feed(chunk if isinstance(chunk, dict) else chunk.model_dump(warnings=False)))
    show(reader.flush())
    if display:
        display.printer.end_line()
    return reader.turn()
