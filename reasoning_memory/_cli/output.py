"""Tables, progress bars and JSON. rich is loaded only for a terminal."""

import json
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pydantic import BaseModel

from .._index.facets import statuses_of
from .._model.errors import EmbedderError
from .._model.records import UNTIMED_KEY, ReasoningTrace, ToolStats
from .._model.turns import TurnData, closing_messages, own_action, own_observation
from .._model.values import as_text, clip, one_line, to_json
from .._runtime.progress import Progress
from .._runtime.terminal import inert
from .common import progress

VERDICTS = {True: "success", False: "failed", None: "unknown"}
_COLOURS = {"success": "green", "failed": "red"}


def print_json(data: Any) -> None:
    def plain(value: object) -> Any:
        return value.model_dump(mode="json") if isinstance(value, BaseModel) else str(value)

    print(json.dumps(data, indent=2, default=plain))


def print_table(headers: Sequence[str], rows: Sequence[Sequence[object]], wide: str = "", fold: bool = False) -> None:
    """The `wide` column takes the room that the others leave. It is cut to fit, or with `fold` wrapped."""
    headers = [inert(header) for header in headers]
    cells = [[inert(one_line(str(cell), 200)) for cell in row] for row in rows]
    if not sys.stdout.isatty():
        widths = [max(map(len, column)) for column in zip(headers, *cells, strict=True)]
        for row in (headers, *cells):
            print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
        return
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [
        Column(name, no_wrap=not fold, overflow="fold" if fold else "ellipsis", ratio=1)
        if name == wide
        else Column(name, no_wrap=True, max_width=40)
        for name in headers
    ]
    table = Table(
        *columns, box=box.SIMPLE_HEAD, expand=bool(wide), pad_edge=False, collapse_padding=True, show_edge=False
    )
    for row in cells:
        table.add_row(*(Text(cell, _COLOURS.get(cell, "")) for cell in row))
    Console().print(table)


def print_runs(traces: Sequence[ReasoningTrace]) -> None:
    rows = [(short_id(t), f"{t.started_at:%Y-%m-%d %H:%M}", status_of(t), t.session_id[:20], t.task) for t in traces]
    print_table(("id", "started", "outcome", "session", "task"), rows, wide="task")


def print_stats(stats: Sequence[ToolStats]) -> None:
    rows = [
        (
            tool.name,
            tool.total_calls,
            tool.failed_calls,
            f"{tool.success_rate:.0%}",
            "-" if tool.avg_duration_ms is None else f"{tool.avg_duration_ms:.0f} ms",
            f"{tool.last_used_at:%Y-%m-%d %H:%M}" if tool.last_used_at else "-",
        )
        for tool in stats
    ]
    print_table(("tool", "calls", "failed", "success", "mean time", "last used"), rows)


def print_trace(trace: ReasoningTrace, full: bool) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True)

    def line(label: str, value: object, style: str = "") -> None:
        if value is not None and value != "":
            text = inert(as_text(value) if full else clip(as_text(value), 600)).replace("\n", "\n" + " " * 10)
            console.print(Text.assemble((f"{label:<10}", "dim"), (text, style)))

    verdict = VERDICTS[trace.success]
    line("trace", trace.id)
    line("session", trace.session_id)
    line("user", trace.user_identifier)
    line("imported" if trace.metadata.get(UNTIMED_KEY) else "started", f"{trace.started_at:%Y-%m-%d %H:%M:%S} UTC")
    line("task", trace.task, "bold")
    for step in trace.steps:
        console.print(Text(f"\nStep {step.step_number}", "bold"))
        content = TurnData(step).content
        line("  user", TurnData(step).user_message, "cyan")
        line("  thought", step.thought, "green")
        line("  said", content)
        line("  action", own_action(step))
        for call in step.tool_calls:
            took = "" if call.duration_ms is None else f", {call.duration_ms} ms"
            line("  call", f"{call.tool_name} [{call.status}{took}] {to_json(call.arguments)}", "dark_orange")
            line("  result", call.result)
            line("  error", None if call.error == call.result else call.error, "red")
        line("  saw", own_observation(step))
    console.print()
    for message in closing_messages(trace):
        line(inert(clip(str(message["role"]), 9)), message.get("content"), "cyan")
    line("verdict", verdict + (f" ({trace.error_kind})" if trace.error_kind else ""), _COLOURS.get(verdict, ""))
    line("outcome", trace.outcome)
    line("lesson", trace.lesson, "bold")


async def embed_with_progress(flush: Callable[[Progress], Awaitable[object]]) -> None:
    """Makes the vectors of what a command has just stored."""
    try:
        with progress("Embedding") as advance:
            await flush(advance)
    except EmbedderError as error:
        raise EmbedderError(f"The traces are stored, but not searchable yet. {error}") from error


def status_of(trace: ReasoningTrace) -> str:
    """As `--status` spells it."""
    return statuses_of(trace)[0]


def short_id(trace: ReasoningTrace) -> str:
    """Enough of the id to name the trace in another command."""
    return str(trace.id)[:8]
