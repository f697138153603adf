"""Repositories, and stand-ins for the two programs that write a transcript and send its events."""

import json
import subprocess
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from reasoning_memory import connect_sync
from reasoning_memory.integrations._coding import hook, recording
from reasoning_memory.integrations._coding.events import Event
from reasoning_memory.integrations._coding.options import default_store, parse
from reasoning_memory.integrations._coding.state import SessionState

SCOPE = "example.com/team/shop"
MIGRATE, MISSING = "make migrate", "ModuleNotFoundError: No module named 'alembic'"
INSTALL = "pip install alembic"


def git(folder, *arguments):
    identity = ["-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
    subprocess.run(["git", *identity, "-C", folder, *arguments], check=True, capture_output=True)


def clone(folder, remote="git@example.com:team/shop.git"):
    """A repository with that remote, which is never contacted."""
    Path(folder).mkdir(parents=True)
    git(folder, "init")
    if remote:
        git(folder, "remote", "add", "origin", remote)
    return Path(folder).resolve()


def runs(**filters):
    with connect_sync(default_store(), embedder=None) as store:
        return list(store.iter_traces(**filters))


class Session:
    """Its events go to the hook's code in this process, and what a worker would do is done before they return."""

    def __init__(self, folder, *flags):
        self.folder, self.id = folder, str(uuid4())
        self.options = parse([self.program, "--embedder", "none", "--timeout", "60", *flags])
        self.transcript = Path.home() / "logs" / f"{self.id}.jsonl"
        self.transcript.parent.mkdir(exist_ok=True)

    def event(self, name, **fields):
        place = {"session_id": self.id, "transcript_path": str(self.transcript), "cwd": str(self.folder)}
        return {"hook_event_name": name, **place, **fields}

    def send(self, name, **fields):
        return hook.answer(self.options, Event(self.event(name, **fields)))

    def start(self, source="startup"):
        recording.catch_up(self.options, None)
        return self.send("SessionStart", source=source)

    def stop(self):
        self.answer()
        self.send("Stop")
        recording.catch_up(self.options, SessionState.of(self.options, self.id).folder)

    def write(self, *records):
        with self.transcript.open("a") as file:
            for record in records:
                print(json.dumps({"timestamp": datetime.now(UTC).isoformat(), **record}), file=file)

    def get_past_the_error(self, task="Migrate the orders database"):
        self.start()
        self.prompt(task)
        for command, error in ((MIGRATE, MISSING), (INSTALL, None), (MIGRATE, None)):
            self.run(command, error)
        self.stop()
        return self


class Claude(Session):
    program = "claude"

    def line(self, role, content, **message):
        message = {"role": role, "content": content, **message}
        return {"type": role, "uuid": str(uuid4()), "sessionId": self.id, "cwd": str(self.folder), "message": message}

    def prompt(self, text):
        shown = self.send("UserPromptSubmit", prompt=text)
        self.write(self.line("user", text), self._attached(shown))
        return shown

    def call(self, tool, arguments, output="", failed=False):
        call = {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": tool, "input": arguments}
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": output, "is_error": failed}
        self.write(self._reply({"type": "thinking", "thinking": "Next."}, call), self.line("user", [result]))
        return {"tool_name": tool, "tool_input": arguments, "tool_use_id": call["id"]}

    def run(self, command, error=None, **fields):
        output = f"Exit code 2\n{error}" if error else "ok"
        call = self.call("Bash", {"command": command}, output, failed=bool(error))
        shown = self.send("PostToolUseFailure", error=output, **call, **fields) if error else ""
        self.write(self._attached(shown))
        return shown

    def answer(self):
        self.write(self._reply({"type": "text", "text": "Done."}))

    def _reply(self, *blocks):
        usage = {"input_tokens": 10, "output_tokens": 2}
        return self.line("assistant", list(blocks), id=uuid4().hex, model="claude", usage=usage)

    def _attached(self, text):
        attachment = {"type": "hook_additional_context", "content": [text]}
        return {"type": "attachment", "uuid": str(uuid4()), "parentUuid": None, "attachment": attachment}


class Codex(Session):
    program = "codex"

    def __init__(self, folder, *flags):
        super().__init__(folder, *flags)
        self.write({"type": "session_meta", "payload": {"id": self.id, "cwd": str(folder)}})

    def prompt(self, text):
        self._log("event_msg", type="task_started", turn_id=str(uuid4()))
        shown = self.send("UserPromptSubmit", prompt=text)
        self._log("event_msg", type="user_message", message=text)
        self._say("developer", shown)
        return shown

    def call(self, tool, input):
        call_id = uuid4().hex
        self._log("response_item", type="custom_tool_call", name=tool, call_id=call_id, input=input)
        self._log("response_item", type="custom_tool_call_output", call_id=call_id, output="Success.")

    def script(self, **item):
        """One that makes a single call."""
        id, call_id = f"exec-{uuid4()}", uuid4().hex
        self._log("response_item", type="custom_tool_call", name="exec", call_id=call_id, input="await work()")
        self._log("event_msg", type="item_completed", item={"id": id, "status": "completed", **item})
        self._log("response_item", type="custom_tool_call_output", call_id=call_id, output="Script completed")
        return id

    def run(self, command, error=None, **fields):
        output, code = (error, 2) if error else ("ok", 0)
        id = self.script(type="CommandExecution", command=[command], exit_code=code, aggregated_output=output)
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": id}
        shown = self.send("PostToolUse", tool_response=output, **call, **fields)
        self._say("developer", shown)
        return shown

    def answer(self):
        self._say("assistant", "Done.")
        self._log("event_msg", type="task_complete")

    def _say(self, role, text):
        self._log("response_item", type="message", role=role, content=[{"type": "input_text", "text": text}])

    def _log(self, kind, **payload):
        self.write({"type": kind, "payload": payload})
