"""The commands that an empty store's page offers. They name that store, and run as they are shown."""

import shlex
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ..._model.values import to_json
from ..._store.local import StoreInfo

_CONVERSATION = to_json([{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi!"}])


class FirstSteps(NamedTuple):
    """Two shell commands, and a few lines of Python."""

    demo: str
    importing: str
    recording: str
    #: True if they read the store's URL from STORE_URL, since it is not known here or may hold a password.
    needs_url: bool


def first_steps(store: StoreInfo, url: str | None) -> FirstSteps | None:
    """None for a store in memory, which no other program can reach."""
    if store.location.startswith("memory:"):
        return None
    if store.name == "sqlite":  # Its whole path, since the commands may be run in any folder.
        url = store.location
    elif url and ("@" in url or "password" in url.lower()):
        url = None
    options = f"--store {shlex.quote(url)}" if url else '--store "${STORE_URL:?}"'
    arguments = repr(url) if url else 'os.environ["STORE_URL"]'
    embedder = store.embedder_name
    if embedder is None or embedder.startswith("openai:"):
        options += f" --embedder {shlex.quote(embedder or 'none')}"
        arguments += f", embedder={embedder!r}"
    return _steps(options, arguments, needs_url=url is None, program=_program)


def steps_through(address: str) -> FirstSteps:
    """For someone who has only a token. They name the server at this address, and nothing on its machine."""
    url = f"memory+{address}"
    return _steps(f"--store {shlex.quote(url)}", repr(url), needs_url=False, program=str)


def _steps(options: str, arguments: str, needs_url: bool, program: Callable[[str], str]) -> FirstSteps:
    recording = [
        *(["import os"] if needs_url else []),
        "from opentelemetry.sdk.trace import TracerProvider",
        "from reasoning_memory.otel import ReasoningSpanProcessor",
        "",
        "provider = TracerProvider()",
        f"provider.add_span_processor(ReasoningSpanProcessor({arguments}))",
    ]
    return FirstSteps(
        demo=f"{program('reasoning-agent')} demo {options}",
        importing=f"echo {shlex.quote(_CONVERSATION)} |\n  {program('reasoning-memory')} import - {options}",
        recording="\n".join(recording),
        needs_url=needs_url,
    )


def _program(name: str) -> str:
    """With its folder, if the viewer was started from an environment that is not on the PATH."""
    beside_python = Path(sys.executable).with_name(name)
    is_elsewhere = beside_python.exists() and shutil.which(name) != str(beside_python)
    return shlex.quote(str(beside_python)) if is_elsewhere else name
