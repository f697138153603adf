"""The files that a run writes by itself. They are redacted as its store is, and only their owner can read them."""

import logging
import os
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from reasoning_memory import InvalidInputError
from reasoning_memory._model.turns import parse_arguments
from reasoning_memory._model.values import to_json
from reasoning_memory._redaction.intake import Intake

from .._llm.turn import chunks_of
from .._records import AgentRun, AgentStep, write_json
from .._tools.execution import result_for_model

logger = logging.getLogger("reasoning_agent")


class RunFiles:
    """A file that cannot be written is a warning, and does not stop the run."""

    def __init__(self, run: AgentRun, folder: str | os.PathLike[str], intake: Intake) -> None:
        self._run = run
        self._folder = folder
        self._intake = intake

    def save_turn(self, step: AgentStep) -> None:
        path = Path(self._folder, f"{self._run.trace_id}_step{step.step}.json")
        try:
            trace = self._fit_step(self._run, step).trace
            write_json(trace and asdict(trace), path, private=True)
        except (OSError, InvalidInputError) as error:
            logger.warning("Step %s could not be saved: %s", step.step, error)

    def save_for_recovery(self) -> None:
        path = Path(self._folder, f"{self._run.trace_id}.json")
        try:
            write_json(asdict(self._fit_run(self._run)), path, private=True)
        except (OSError, InvalidInputError) as error:
            logger.warning("The run could not be saved either: %s", error)
        else:
            logger.warning(
                "The store has not taken the run, so it is saved as a file. Store it with: reasoning-memory import %s",
                path,
            )

    def _arguments(self, raw: str) -> dict[str, Any] | None:
        """A call's arguments as the store would hold them. None if they are no JSON object."""
        redacted: dict[str, Any] | None = self._as_stored(parse_arguments(raw))
        return redacted

    def if_untouched(self, signed_reasoning: dict[str, Any] | None) -> dict[str, Any] | None:
        """Signed reasoning is of use only whole, so it is left out if anything in it would be masked."""
        with suppress(InvalidInputError):  # The user's redact function has failed, which must not stop the run.
            if self._as_stored(signed_reasoning) == signed_reasoning:
                return signed_reasoning
        return None

    def _fit_run(self, run: AgentRun) -> AgentRun:
        """A copy of the run that is fit for a file."""
        texts = ("task", "model", "final_answer", "error", "error_kind", "system_prompt", "metadata")
        steps = [self._fit_step(run, step) for step in run.steps]
        return replace(run, steps=steps, **{name: self._as_stored(getattr(run, name)) for name in texts})

    def _fit_step(self, run: AgentRun, step: AgentStep) -> AgentStep:
        """A copy of one of the run's steps that is fit for a file.

        Whatever was shortened or cut into chunks is made again from the redacted whole: in pieces, a secret loses the
        shape by which it is known.
        """
        reasoning, content = self._as_stored(step.reasoning), self._as_stored(step.content)
        calls = [self._call(call) for call in step.tool_calls]
        outcomes = [self._outcome(outcome) for outcome in step.tool_outcomes]
        results = [
            message | {"content": result_for_model(outcome["result"], outcome["error"])}
            for message, outcome in zip(step.tool_results, outcomes, strict=True)
        ]
        trace = step.trace and replace(
            step.trace,
            prompt=self._prompt(run, step),
            model=self._as_stored(step.trace.model),
            reasoning_chunks=chunks_of(reasoning, step.trace.reasoning_chunks),
            content_chunks=chunks_of(content, step.trace.content_chunks),
            final_content=content,
            tool_calls=calls,
            raw_tool_acc={index: entry | calls[index]["function"] for index, entry in step.trace.raw_tool_acc.items()},
            extra_body=self._as_stored(without_keys(step.trace.extra_body)),
        )
        return replace(
            step,
            user_message=self._as_stored(step.user_message),
            reasoning=reasoning,
            content=content,
            tool_calls=calls,
            tool_results=results,
            tool_outcomes=outcomes,
            trace=trace,
            signed_reasoning=self.if_untouched(step.signed_reasoning),
        )

    def _as_stored(self, value: Any) -> Any:
        return self._intake.value(value, "A value")

    def _call(self, call: dict[str, Any]) -> dict[str, Any]:
        function = call["function"]
        raw, arguments = function["arguments"], self._arguments(function["arguments"])
        if self._as_stored(call) == call and arguments == parse_arguments(raw):
            return call
        text = self._as_stored(raw) if arguments is None else to_json(arguments)
        return {"id": call["id"], "type": call["type"], "function": function | {"arguments": text}}

    def _outcome(self, outcome: dict[str, Any]) -> dict[str, Any]:
        return outcome | {name: self._as_stored(outcome[name]) for name in ("result", "error")}

    def _prompt(self, run: AgentRun, step: AgentStep) -> str:
        """The last message before the step."""
        if step.step == 1:
            return str(self._as_stored(run.task))
        last = self._outcome(run.steps[step.step - 2].tool_outcomes[-1])
        return result_for_model(last["result"], last["error"])


def without_keys(extra_body: dict[str, Any] | None) -> Any:
    """A request's extra fields may hold a gateway's key, so they are masked even where nothing else is."""
    return Intake("secrets").value(extra_body, "extra_body")
