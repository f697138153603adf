"""Runs one session of a real program. It is the first process of a namespace that has no network but loopback.

Standard input says what to run, and standard output gets the conversations that the model was sent.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

from model import Model

CODEX_SETTINGS = """
model = "{model}"
model_provider = "scripted"
check_for_update_on_startup = false
sandbox_mode = "danger-full-access"  # The commands are the test's own, and Codex's sandbox needs namespaces of its own.
analytics = {{ enabled = false }}
features = {{ plugins = false, apps = false }}

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
"""


def bring_up_loopback():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    set_flags, up = 0x8914, 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


def claude_command(job, url):
    os.environ.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="none", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1")
    os.environ["CLAUDE_CODE_TMPDIR"] = os.environ["TMPDIR"]
    return [job["executable"], "--print", job["prompt"], "--permission-mode=default", "--allowedTools=Bash,Write,Agent"]


def codex_command(job, url):
    settings = Path("~/.codex/config.toml").expanduser()
    settings.write_text(CODEX_SETTINGS.format(model=job["model"], url=url))
    with settings.open("a") as file:  # What Codex writes when its user trusts them.
        for hook in codex_hooks(job["executable"]):
            file.write(f'\n[hooks.state.{json.dumps(hook["key"])}]\ntrusted_hash = "{hook["currentHash"]}"\n')
    return [job["executable"], "exec", job["prompt"]]


def codex_hooks(executable):
    """The hooks as Codex lists them for an editor."""
    calls = {"initialize": {"clientInfo": {"name": "test", "version": "1"}}, "hooks/list": {"cwds": [os.getcwd()]}}
    with subprocess.Popen(
        [executable, "app-server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:
        for method, parameters in calls.items():
            print(json.dumps({"id": method, "method": method, "params": parameters}), file=server.stdin, flush=True)
            answer = next(message for message in map(json.loads, server.stdout) if message.get("id") == method)
        server.terminate()
    return answer["result"]["data"][0]["hooks"]


def has_worker():
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if b"_coding.worker" in path.read_bytes():
                return True
        except OSError:  # It has just ended.
            continue
    return False


def main():
    job = json.load(sys.stdin)
    bring_up_loopback()
    model = Model(job["script"])
    threading.Thread(target=model.serve_forever, daemon=True).start()
    command = {"claude": claude_command, "codex": codex_command}[job["program"]]
    url = f"http://127.0.0.1:{model.server_port}"
    subprocess.run(command(job, url), stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)
    while has_worker():  # Every process of the namespace ends with this one.
        time.sleep(0.05)
    json.dump(model.conversations, sys.stdout)


main()
