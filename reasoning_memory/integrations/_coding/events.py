"""Reads a hook's event, and tells without the store whether there is anything to look up."""

import json
import os
import re
from typing import Any, NamedTuple

from ..._model.errors import InvalidInputError
from ..._recall.small_talk import SMALL_TALK
from .programs import CODEX, SHELL, Program

#: How many characters of a prompt are read.
PROMPT_READ = 20_000
# The programs send these as prompts: the end of a background command, a local command's output, another agent's word.
_NOTIFICATION = re.compile(r"\s*<[a-z]+[-_][a-z_-]+[ >]")
# Codex writes a command's end just before the event, though other commands' long outputs may follow it.
_TAIL_SIZES = (100_000, 8_000_000)
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)


class Event(NamedTuple):
    """What a program sent. Both have the same fields, and add new ones often."""

    fields: dict[str, Any]

    def text(self, name: str) -> str:
        """The field, or "" if it is absent or no text."""
        return value if isinstance(value := self.fields.get(name), str) else ""

    @property
    def name(self) -> str:
        return self.text("hook_event_name")

    @property
    def session_id(self) -> str:
        return self.text("session_id")

    @property
    def prompt(self) -> str:
        """Only its start, which is all that is matched. A pattern that runs over a long paste holds up the deadline."""
        return self.text("prompt").strip()[:PROMPT_READ]

    @property
    def folder(self) -> str:
        return os.path.abspath(self.text("cwd"))

    @property
    def transcripts(self) -> list[str]:
        """The session's, and a sub-agent's if the event names one."""
        paths = (self.text(name) for name in ("transcript_path", "agent_transcript_path"))
        return [os.path.abspath(os.path.expanduser(path)) for path in paths if path]


def read_event(data: bytes) -> Event:
    """Raises `InvalidInputError` if it is not one."""
    try:
        fields = json.loads(data.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError):
        fields = None
    event = Event(fields if isinstance(fields, dict) else {})
    if not (event.name and event.session_id):
        raise InvalidInputError("Standard input is not a JSON object with `hook_event_name` and `session_id`.")
    return event


def is_a_task(prompt: str) -> bool:
    """False for a notification, and for a follow-up such as "done, continue", which means something else each time."""
    if _NOTIFICATION.match(prompt):
        return False
    if prompt.isascii() and len(set(re.findall(r"\b[a-z]+\b", prompt.lower())) - set(SMALL_TALK.split())) < 2:
        return False

    from ..._recall.subjects import has_subject  # Its patterns take long to compile, for so short a process.

    return has_subject(prompt)


def error_of_command(program: Program, event: Event) -> str:
    """The whole output of the event's command if that failed, as its transcript will have it. Otherwise ""."""
    if event.text("tool_name") != SHELL or event.fields.get("is_interrupt"):
        return ""
    if program is not CODEX:
        return event.text("error")
    output = event.text("tool_response")
    if (code := _logged_exit_code(event)) is not None:
        return f"Exit code {code}\n{output}" if code else ""
    heading, _, _ = output.partition("\nOutput:")
    return output if heading != output and (found := _EXIT_CODE.search(heading)) and int(found[1]) else ""


def _logged_exit_code(event: Event) -> int | None:
    """Codex's event has no exit code, but its transcript has by then."""
    call_id, path = event.text("tool_use_id"), event.text("transcript_path")
    if not (call_id and os.path.isfile(path)):
        return None
    wanted = json.dumps(call_id).encode()
    with open(path, "rb") as file:
        end = file.seek(0, os.SEEK_END)
        for size in _TAIL_SIZES:
            file.seek(max(0, end - size))
            for line in reversed(file.read().split(b"\n")):
                if wanted in line and (code := _exit_code_in(line, call_id)) is not None:
                    return code
    return None


def _exit_code_in(line: bytes, call_id: str) -> int | None:
    try:
        record = json.loads(line)
    except ValueError:  # The first and the last line may be incomplete.
        return None
    match record:
        case {"payload": {"item": {"id": id, "exit_code": int(code)}}} if id == call_id:
            return code
        case {"payload": {"call_id": id, "exit_code": int(code)}} if id == call_id:
            return code
    return None
