"""Codex's scripts. Current models call one tool, `exec`, with JavaScript that calls the real tools.

The script's output says "Script completed" even if a command failed. Each real call is only in an event of its own,
which does not name its script.
"""

import json
import shlex
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from .._model.records import ToolCallStatus
from .._model.turns import as_list, without_empty
from ._codex_calls import set_ending
from ._fields import parse_time, split_content
from ._messages import Call, Message, Result

_SHELL_FLAGS = ("-c", "-lc", "-Command", "/c")


@dataclass
class _Script:
    call: Call
    #: The reply that holds the call.
    reply: Message
    turn_id: str | None
    called_at: datetime | None
    #: The message that holds the script's output, once it has one.
    output: Message | None = None
    #: The real calls that it made.
    made: list[tuple[Call, Result]] = field(default_factory=list)

    def was_running(self, at: datetime) -> bool:
        return bool(self.called_at and self.called_at <= at) and self.had_not_returned(at)

    def had_not_returned(self, at: datetime) -> bool:
        return self.output is None or (self.output.at is not None and at < self.output.at)


class Scripts:
    """The scripts of one run, and what each of them did."""

    def __init__(self) -> None:
        self._scripts: list[_Script] = []
        self._running: dict[str | None, _Script] = {}

    def add_calls(self, calls: list[Call], reply: Message, turn_id: str | None, at: datetime | None) -> None:
        for call in calls:
            if call.name == "exec" and isinstance(call.arguments, dict) and "input" in call.arguments:
                self._scripts.append(script := _Script(call, reply, turn_id, at))
                self._running[call.id] = script

    def add_output(self, message: Message) -> None:
        for result in message.results:
            if script := self._running.pop(result.call_id, None):
                script.output = message

    def add_event(self, event: dict[str, Any], cwd: Any) -> None:
        """Takes an `item_completed` event of a call that a script made. `cwd` is the session's folder."""
        if not self._scripts or not (made := _call_in(event["item"], cwd)):
            return
        call, result = made
        started, ended = (parse_time(event.get(name)) for name in ("started_at_ms", "completed_at_ms"))
        set_ending(result, event["item"])
        if result.duration_ms is None and started and ended:
            result.duration_ms = (ended - started).total_seconds() * 1000
        script = self._maker_of(call, started)
        # A command may outlast its turn, and then belongs to no script of the next.
        if script.turn_id is None or event.get("turn_id") in (None, script.turn_id):
            script.made.append(made)

    def unfold(self) -> None:
        """Puts the calls that each script made in its place. A script that failed by itself stays, after them."""
        for script in self._scripts:
            if script.made:
                _unfold(script)

    def _maker_of(self, call: Call, started: datetime | None) -> _Script:
        """The script that was running when the call started. A long command ends while a later one runs."""
        candidates: list[_Script] = []
        if started:
            recent = takewhile(lambda script: script.had_not_returned(started), reversed(self._scripts))
            candidates = [script for script in recent if script.was_running(started)][::-1]
        candidates = candidates or list(self._running.values()) or self._scripts[-1:]
        # One reply may hold several scripts.
        words = json.dumps(call.arguments.get("cmd", call.name), ensure_ascii=False)[1:-1]
        return next((script for script in candidates if words in str(script.call.arguments["input"])), candidates[-1])


def is_made_by_script(item: dict[str, Any]) -> bool:
    """True for the item of an event, if it is of a call that a script made."""
    return str(item.get("id")).startswith("exec-")


def _call_in(item: dict[str, Any], cwd: Any) -> tuple[Call, Result] | None:
    """Named as a script names the tool. None for a kind of item that is left to the script's own record."""
    match item:
        case {"type": "CommandExecution", "command": command}:
            folder = unquote(str(item.get("cwd") or "").removeprefix("file://"))
            workdir = None if PurePosixPath(folder) == PurePosixPath(str(cwd)) else folder
            name, arguments = "exec_command", without_empty(cmd=_as_typed(command), workdir=workdir)
            content = item.get("aggregated_output") or ""
            if code := item.get("exit_code"):
                content = f"Exit code {code}\n{content}".rstrip()
        case {"type": "FileChange"}:
            name, arguments = "apply_patch", {"changes": item.get("changes")}
            content = split_content([item.get("stdout") or "", item.get("stderr") or ""])[0].strip()
        case {"type": "McpToolCall", "server": server, "tool": tool}:
            name, given = f"mcp__{server}__{tool}", item.get("arguments")
            arguments = given if isinstance(given, dict) else without_empty(input=given)
            content = _mcp_content(item)
        case _:
            return None
    status = ToolCallStatus.SUCCESS if item.get("status") == "completed" else None
    return Call(name, arguments, item["id"]), Result(content, item["id"], name, status)


def _as_typed(command: Any) -> str:
    """The command without the shell that Codex puts around it."""
    words = [str(word) for word in as_list(command)]
    return words[-1] if len(words) == 1 or (len(words) > 2 and words[-2] in _SHELL_FLAGS) else shlex.join(words)


def _mcp_content(item: dict[str, Any]) -> Any:
    match item:
        case {"error": {"message": content}} | {"result": {"content": content}}:
            return content
    return item.get("error") or item.get("result")


def _unfold(script: _Script) -> None:
    calls, results = [call for call, _ in script.made], [result for _, result in script.made]
    holder = script.output or script.reply
    own = next((result for result in holder.results if result.call_id == script.call.id), None)
    has_failed = own is not None and own.status in (ToolCallStatus.ERROR, ToolCallStatus.CANCELLED)
    if own and has_failed and results[-1].status != ToolCallStatus.SUCCESS and not results[-1].content:
        # A command that was never started, as when it was refused, has its reason only in the script's error.
        results[-1].content, has_failed = own.content, False
    position = script.reply.calls.index(script.call)
    script.reply.calls[position : position + 1] = [*calls, script.call] if has_failed else calls
    if not has_failed:
        calls[0].metadata = without_empty(script=script.call.arguments["input"], script_output=_news_in(own, results))
        holder.results = [result for result in holder.results if result is not own]
    holder.results = [*results, *holder.results]


def _news_in(output: Result | None, results: list[Result]) -> list[Any]:
    """What a script printed, apart from its heading and what its calls' results already hold."""
    known = "\n".join(split_content(result.content)[0] for result in results)
    parts = as_list(output.content)[1:] if output else []
    return [part for part in parts if not (text := split_content([part])[0].strip()) or text not in known]
