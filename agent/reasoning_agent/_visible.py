"""The agent whose `run` gives an `AgentRun`."""

import os
from collections.abc import AsyncGenerator, Mapping
from typing import Any, Unpack

from ._base import BaseAgent, Options, Request, Tools, finished_run, same_arguments_as
from ._display import print_step
from ._llm.providers import Endpoint
from ._records import AgentRun
from ._tools.defaults import DEFAULT_TOOLS
from .events import Event


class VisibleReasoningAgent(BaseAgent):
    """Answers with tools, shows its reasoning as it streams, and stores each step as it happens.

    Use it when you want default tools, Nemotron's switches, or each turn's raw stream. Use `Agent` when you want the
    answer as text, and to read a session's runs back. Both are context managers, plain and async.

    Args:
        tools: `@tool` functions or `Tool` objects. By default `DEFAULT_TOOLS`; `[]` means none.
        model: The model's name. By default `NVIDIA_MODEL` or `OPENAI_MODEL`, else Nemotron 3 Ultra.
        api_key: By default the provider's own variable, such as `OPENAI_API_KEY`.
        base_url: The server. By default `NVIDIA_BASE_URL` or `OPENAI_BASE_URL`, else the provider whose key is set.
        max_steps: How many model turns a run may take.
        default_reasoning_budget: The reasoning tokens for each turn of a Nemotron model. None sends no budget.
        default_low_effort: True has a Nemotron model think less.
        store: A URL, the path of a SQLite file, or an open store. By default `REASONING_MEMORY_URL`, else in memory.
        embedder: As `connect` takes it, for a store that the agent opens. By default "local".
        redact: "secrets", or a function from text to text. It masks what is stored, and the files that a run writes
            by itself, on top of what an open store masks. The model and the caller get everything whole.
        metadata: Values to store with every run's trace.
        api: "responses" or "chat". By default the Responses API at OpenAI's host, and chat completions elsewhere.
        system_prompt: Opens every run's conversation.
        extra_body: Fields to merge into every request. A None removes a field.
        recall: How many similar successful runs to show the model, along with lessons and pitfalls. A call that fails
            in a known way is then followed by its pitfall too. By default 0, which shows nothing.
        holdout: The share of runs, drawn at random, from which recall is withheld, for `reasoning-memory effect`.
        shared: Also show the pitfalls that three or more users of the scope have met, without their values.
        max_tools: Offers only this many tools, those that `suggest_tools` ranks highest. By default all.
        judge: `judge(run)`, plain or async, grades an answered run with a bool or a `TraceOutcome`.
        show_reasoning: False prints nothing.
        tool_timeout: Seconds for each call, or None for no limit. By default 120.
        scope: Names the agent or project. Its runs are recorded in that scope, and read only it. By default the
            "scope" in their metadata; with none, they read only runs that have none.
        store_timeout: How many seconds a run waits for a lookup, and for its steps to be stored. By default 10.

    Raises:
        InvalidInputError: A tool or an option cannot be used.
    """

    def __init__(
        self,
        tools: Tools | None = None,
        model: str | None = None,
        api_key: str | None = None,
        base_url: str | None = None,
        max_steps: int = 6,
        default_reasoning_budget: int | None = 4096,
        default_low_effort: bool = False,
        **options: Unpack[Options],
    ) -> None:
        endpoint = Endpoint.resolve(model, api_key, base_url)
        super().__init__(DEFAULT_TOOLS if tools is None else tools, endpoint, max_steps, **options)
        self.default_reasoning_budget = default_reasoning_budget
        self.default_low_effort = default_low_effort

    def astream(
        self,
        task: str,
        reasoning_budget: int | None = None,
        low_effort: bool | None = None,
        max_steps: int | None = None,
        save_every_step: bool = False,
        trace_dir: str | os.PathLike[str] = "traces",
        *,
        session_id: str | None = None,
        user_identifier: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> AsyncGenerator[Event, None]:
        """Runs the task, and yields the events of `reasoning_agent.events`. It takes and raises what `run` does.

        Closing the generator early ends the run as interrupted.
        """
        return self._stream(
            Request(
                task=task,
                reasoning_budget=self.default_reasoning_budget if reasoning_budget is None else reasoning_budget,
                low_effort=self.default_low_effort if low_effort is None else low_effort,
                max_steps=max_steps,
                save_every_step=save_every_step,
                trace_dir=trace_dir,
                session_id=session_id,
                user_identifier=user_identifier,
                metadata=metadata,
            )
        )

    @same_arguments_as(astream)
    async def arun(self, *args: Any, **kwargs: Any) -> AgentRun:
        """The async form of `run`: it takes, gives and raises the same."""
        return await finished_run(self.astream(*args, **kwargs))

    @same_arguments_as(astream)
    def run(self, *args: Any, **kwargs: Any) -> AgentRun:
        """Runs the task, and gives the whole run. One that ends with no answer is given too, with its `error`.

        Args:
            task: What the agent is to do.
            reasoning_budget: In place of the agent's `default_reasoning_budget`.
            low_effort: In place of the agent's `default_low_effort`.
            max_steps: In place of the agent's `max_steps`.
            save_every_step: True also writes each turn to a file of its own in `trace_dir`.
            trace_dir: The folder for those files, and for the run itself if the store fails.
            session_id: The model sees this session's earlier runs. By default the run has a session of its own.
            user_identifier: Whose run it is. It reads only that user's traces.
            metadata: Values to store with the trace. They win over the agent's `metadata`.

        Raises:
            InvalidInputError: An argument cannot be used, or the model or its key is missing.
            ProviderError: The model's server failed or refused the request. The run is stored as far as it got.
            StorageError: The store refuses the password, or holds other data. If it is down, the run goes on.
        """
        return self._wait_for_run(self.arun(*args, **kwargs))

    pretty_print_step = staticmethod(print_step)
