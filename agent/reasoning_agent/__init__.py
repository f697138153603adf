"""A tool-using agent whose reasoning is shown as it streams and stored as it happens.
The two agents and their loop live here. They may import the folders beside them and the core, but no backend.

`run` calls `arun`, which calls `astream`, so a subclass can override any of them. `run` works inside a running loop
too, unless the store was opened by `connect` on that very loop. Under `run`, async tools share one long-lived loop:
they can use a `connect_sync` store, but must call another agent by `arun`. Colour is off in a pipe and with `NO_COLOR`.

An agent that has run before a fork works in the child, where it opens its store's URL again. A store in memory starts
empty there, and an agent that was given an open store raises an error.

Where the store cannot search, the agent warns once and goes on with no recall and with all tools. While it is down, a
session's history is what this agent knows of it, for its latest 32 sessions.

These metadata keys are the agent's own, and are refused before anything runs: `model`, `config`, `system_prompt`,
`recall`, `recalled`, `holdout`, `lesson_model`, `recovered`, `attachments`, `steps_before_task` and `closing_messages`.
It also writes `judged` and `earlier_turns`, unless you give them.

**Requests.** Reasoning is sent back to every host but Mistral, Groq and Cerebras. Gemini gets its signatures only, and
DeepSeek gets it on every assistant turn. Nemotron models get `reasoning_budget` and `chat_template_kwargs` at NVIDIA,
Together, Fireworks, Hugging Face and hosts that are not known; give other servers their switches through `extra_body`.
A known provider gets `OPENAI_API_KEY` only if `OPENAI_BASE_URL` names it, or if that key begins as its own keys do.
`STREAM_TIMEOUT_SECONDS` is 1800 by default.

From chat completions, reasoning is taken from `reasoning_content`, `reasoning`, `reasoning_details`, or a leading
`<think>` or `<thought>` block. Where a template sends only the closing tag, the text streams as an answer and is stored
as reasoning.

**The Responses API.** Requests have `store: false`, and ask for encrypted reasoning and for summaries, which become the
step's thought. Tools are not strict, so that optional parameters stay optional. `extra_body` takes that API's own
fields, and translates `max_tokens`, `max_completion_tokens`, `reasoning_effort`, `response_format`, `verbosity` and
`tool_choice`. The limit then counts the reasoning too. Unless `api` is given, the agent stays on chat completions if
`extra_body` has a field with no counterpart, such as `seed` or `stop`, or a limit below 16 tokens, or if OpenAI answers
that the model or the key does not work with that API.

**Signed reasoning** is kept in a step's metadata as `signed_reasoning`, so it outlasts a restart. Up to 400,000
characters of it go back, only to the same model at the same host, and only while the tools and all earlier messages are
as they were. A turn's is left out whole if redaction changes any of it. If the server refuses it, the request is
repeated without it, with a warning.
"""

from ._agent import Agent
from ._llm.providers import ProviderError
from ._reasoning import Reasoning, ReasoningStep, ToolData
from ._records import AgentRun, AgentStep, ReasoningTrace
from ._tools.defaults import DEFAULT_TOOLS
from ._tools.definitions import Tool, tool
from ._visible import VisibleReasoningAgent

__all__ = [
    "DEFAULT_TOOLS",
    "Agent",
    "AgentRun",
    "AgentStep",
    "ProviderError",
    "Reasoning",
    "ReasoningStep",
    "ReasoningTrace",
    "Tool",
    "ToolData",
    "VisibleReasoningAgent",
    "tool",
]
