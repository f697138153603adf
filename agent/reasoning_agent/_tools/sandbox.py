"""Runs the model's code in the pydantic-monty sandbox, by way of a process of its own.

Monty's client is kept out of the agent's process because it hangs in a forked child once the parent has used it,
and because a small value can have an enormous text.

Each call starts that process from `sys.executable`. The code gets 256 MB, and a value of over 2,000,000 characters is
cut.
"""

import json
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from reasoning_memory._runtime.user_code import when_abandoned

_PROGRAM = Path(__file__).with_name("sandbox_process.py")


class SandboxError(Exception):
    """The model's code failed or went past a limit."""


@dataclass(frozen=True)
class Output:
    printed: str
    #: The `repr` of the last expression's value, cut if it is long. None if there is no value.
    value: str | None


def run_sandboxed(code: str, seconds: float, max_length: int) -> Output:
    """Runs `code` for at most `seconds`, or until its tool call is abandoned. Raises `SandboxError` if it fails."""
    request = {"code": code, "seconds": seconds, "max_length": max_length, "import_path": list(map(str, sys.path))}
    # In a session of its own, so that a terminal's Ctrl-C reaches only the agent, which then stops it.
    with subprocess.Popen(
        [sys.executable, "-P", _PROGRAM], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        assert process.stdin and process.stdout

        def send(line: str) -> None:
            assert process.stdin
            with suppress(OSError, ValueError):  # The process has already ended.
                process.stdin.write(f"{line}\n".encode())
                process.stdin.flush()

        send(json.dumps(request))
        when_abandoned(lambda: send("stop"))
        reply = process.stdout.read()
    if not reply:
        raise SandboxError(f"The sandbox ended with status {process.returncode} and no result.")
    answer = json.loads(reply)
    printed, error = answer["printed"], answer.get("error")
    if error is not None:
        raise SandboxError(f"{error}\nPrinted before that:\n{printed}" if printed else error)
    return Output(printed, answer["value"])
