"""Redacts what a run writes: to its store, and to the files that stand in for the store."""

from dataclasses import replace
from typing import Any

from reasoning_memory import Store, TraceOutcome
from reasoning_memory._model.marker import without_marked
from reasoning_memory._model.turns import parse_arguments
from reasoning_memory._model.values import TooLargeError, to_json
from reasoning_memory._redaction.intake import Intake
from reasoning_memory._redaction.redactor import Redact
from reasoning_memory._store.engine_access import engine_of

from .._llm.turn import chunks_of
from .._records import AgentRun, AgentStep
from .._tools.execution import result_for_model


class Redaction:
    """A store that the agent opens is given the agent's `redact`. One that is already open has a setting of its own."""

    def __init__(self, redact: Redact, open_store: Store | None) -> None:
        self._by_agent = Intake(redact if open_store else None)
        self._by_store = engine_of(open_store).intake if open_store else Intake(redact)

    def for_store(self, value: Any) -> Any:
        """The value to hand to the store, which redacts it further by its own setting.

        Recalled text that the model has repeated is left out, or it would outlast the runs that it came from.
        """
        return without_marked(self._masked_by_agent(value))

    def outcome_for_store(self, outcome: TraceOutcome) -> TraceOutcome:
        fields = self._by_agent.ending(outcome, None)
        return TraceOutcome(summary=without_marked(fields.pop("outcome", outcome.summary)), **fields)

    def as_stored(self, value: Any) -> Any:
        """The value as the store would hold it."""
        return without_marked(self._by_store.value(self._masked_by_agent(value), "A value"))

    def arguments(self, raw: str) -> dict[str, Any] | None:
        """A call's arguments as the store would hold them. None if they are no JSON object that it can hold."""
        try:
            redacted: dict[str, Any] | None = self.as_stored(parse_arguments(raw))
        except TooLargeError:
            return None
        return redacted

    def if_untouched(self, signed_reasoning: dict[str, Any] | None) -> dict[str, Any] | None:
        """Signed reasoning is of use only whole, so it is left out if anything in it would be masked."""
        try:
            return signed_reasoning if self.as_stored(signed_reasoning) == signed_reasoning else None
        except TooLargeError:
            return None

    def run(self, run: AgentRun) -> AgentRun:
        """A copy of the run that is fit for a file."""
        texts = ("task", "model", "final_answer", "error", "error_kind", "system_prompt", "metadata")
        steps = [self.step(run, step) for step in run.steps]
        return replace(run, steps=steps, **{name: self.as_stored(getattr(run, name)) for name in texts})

    def step(self, run: AgentRun, step: AgentStep) -> AgentStep:
        """A copy of one of the run's steps that is fit for a file.

        Whatever was shortened or cut into chunks is made again from the redacted whole: in pieces, a secret loses the
        shape by which it is known.
        """
        reasoning, content = self.as_stored(step.reasoning), self.as_stored(step.content)
        calls = [self._call(call) for call in step.tool_calls]
        outcomes = [self._outcome(outcome) for outcome in step.tool_outcomes]
        results = [
            message | {"content": result_for_model(outcome["result"], outcome["error"])}
            for message, outcome in zip(step.tool_results, outcomes, strict=True)
        ]
        trace = step.trace and replace(
            step.trace,
            prompt=self._prompt(run, step),
            model=self.as_stored(step.trace.model),
            reasoning_chunks=chunks_of(reasoning, step.trace.reasoning_chunks),
            content_chunks=chunks_of(content, step.trace.content_chunks),
            final_content=content,
            tool_calls=calls,
            raw_tool_acc={index: entry | calls[index]["function"] for index, entry in step.trace.raw_tool_acc.items()},
            extra_body=self.as_stored(without_keys(step.trace.extra_body)),
        )
        return replace(
            step,
            user_message=self.as_stored(step.user_message),
            reasoning=reasoning,
            content=content,
            tool_calls=calls,
            tool_results=results,
            tool_outcomes=outcomes,
            trace=trace,
            signed_reasoning=self.if_untouched(step.signed_reasoning),
        )

    def _masked_by_agent(self, value: Any) -> Any:
        return self._by_agent.value(value, "A value") if self._by_agent.redacts else value

    def _call(self, call: dict[str, Any]) -> dict[str, Any]:
        function = call["function"]
        raw, arguments = function["arguments"], self.arguments(function["arguments"])
        if self.as_stored(call) == call and arguments == parse_arguments(raw):
            return call
        text = self.as_stored(raw) if arguments is None else to_json(arguments)
        return {"id": call["id"], "type": call["type"], "function": function | {"arguments": text}}

    def _outcome(self, outcome: dict[str, Any]) -> dict[str, Any]:
        return outcome | {name: self.as_stored(outcome[name]) for name in ("result", "error")}

    def _prompt(self, run: AgentRun, step: AgentStep) -> str:
        """The last message before the step."""
        if step.step == 1:
            return str(self.as_stored(run.task))
        last = self._outcome(run.steps[step.step - 2].tool_outcomes[-1])
        return result_for_model(last["result"], last["error"])


def without_keys(extra_body: dict[str, Any] | None) -> Any:
    """A request's extra fields may hold a gateway's key, so they are masked even where nothing else is."""
    return Intake("secrets").value(extra_body, "extra_body")
