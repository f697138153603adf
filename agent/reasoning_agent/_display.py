"""Shows a run on the terminal, live or afterwards."""

from reasoning_memory._model.effect import ARM_KEY, WITHHELD
from reasoning_memory._model.values import as_text, one_line

from . import events
from ._console import Printer
from ._records import AgentStep

REASONING, TOOL, ERROR, QUIET = "green", "dark_orange", "red", "dim"


class LiveDisplay:
    """Prints each event that it is called with."""

    def __init__(self) -> None:
        self.printer = Printer()
        self._style: str | None = None

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.ReasoningDelta(text):
                self._stream(text, REASONING)
            case events.ContentDelta(text):
                self._stream(text, None)
            case events.ToolCallDelta(_, name, arguments):
                if name:
                    self.printer.end_line()
                self._stream(f"→ {name} {arguments}" if name else arguments, TOOL)
            case events.RunStarted(run):
                self.printer.line(f"Task: {run.task}", "bold")
                if run.recalled:
                    self.printer.line(f"Recalled: {', '.join(id[:8] for id in run.recalled)}", "cyan")
                elif run.metadata.get(ARM_KEY) == WITHHELD:
                    self.printer.line("Recall is withheld from this run.", "cyan")
            case events.ToolCallEnded(_, name, _, result, error, _, pitfall):
                told = f"Error: {error}" if error else as_text(result)
                self.printer.line(f"← {name}: {one_line(told, 300)}", ERROR if error else QUIET)
                if pitfall:
                    self.printer.line(pitfall, "cyan")
            case events.RunEnded(run) if run.error:
                self.printer.line(run.error, ERROR)
            case _:
                self.printer.end_line()

    def _stream(self, text: str, style: str | None) -> None:
        if style != self._style:
            self.printer.end_line()
        self._style = style
        self.printer.write(text, style)


def print_step(step: AgentStep, show_reasoning: bool = True) -> None:
    """Prints a finished step with its calls and results, and with its reasoning unless `show_reasoning` is False."""
    printer = Printer()
    printer.line(f"Step {step.step}", "bold")
    if step.user_message:
        printer.line(f"User: {step.user_message}", "cyan")
    if show_reasoning:
        printer.line(step.reasoning, REASONING)
    printer.line(step.content)
    for call in step.tool_calls:
        function = call.get("function") or {}
        printer.line(f"→ {function.get('name')} {function.get('arguments')}", TOOL)
    for result in step.tool_results:
        printer.line(f"← {one_line(as_text(result.get('content')), 1000)}", QUIET)
