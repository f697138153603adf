"""Installs the real programs from npm, and runs them with a home of their own, no other settings and no network."""

import fcntl
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.conftest import unavailable

_PROCESSOR = "arm64" if platform.machine() == "aarch64" else "x64"
# Each program's package, and its executable among what that installs.
_PACKAGES = {
    "claude": ("@anthropic-ai/claude-code@2.1.358", f"@anthropic-ai/claude-code-linux-{_PROCESSOR}/claude"),
    "codex": ("@openai/codex@0.177.3", "@openai/codex-linux-*/vendor/*/bin/codex"),
}
_UNSHARE = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child"]


def installed(program):
    """The path of the program's executable. The first call installs it."""
    if sys.platform != "linux" or not (shutil.which("npm") and shutil.which("unshare")):
        unavailable("Coding agents'", "they need Linux, npm and unshare")
    if subprocess.run([*_isolated(), "true"], capture_output=True).returncode:
        unavailable("Coding agents'", "this user cannot make a network namespace")
    package, executable = _PACKAGES[program]
    folder = Path(tempfile.gettempdir(), f"reasoning-memory-{os.getuid()}-{package.rpartition('/')[2]}")
    folder.mkdir(0o700, exist_ok=True)
    if folder.stat().st_uid != os.getuid():
        raise RuntimeError(f"{folder} belongs to another user.")
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            quietly = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
            subprocess.run(["npm", "install", "--prefix", folder, *quietly, package], check=True)
            (folder / "complete").touch()
    return next(folder.glob(f"node_modules/{executable}"))


def run_session(program, executable, environment, folder, script, model):
    """Runs the script's first prompt. Gives the messages of each request that the model got."""
    job = {"program": program, "executable": str(executable), "model": model, "script": script}
    done = subprocess.run(
        [*_isolated(), sys.executable, Path(__file__).with_name("inside.py")],
        input=json.dumps(job | {"prompt": next(iter(script))}),
        env=environment,
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _isolated():
    return _UNSHARE if os.getuid() == 0 else [*_UNSHARE, "--map-root-user"]
