"""A cold `reasoning-memory list`, beside importing its two main dependencies."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from reasoning_memory import connect

from .report import at_most


async def run(data, scratch):
    async with connect(scratch / "runs.db", embedder=None) as store:
        await store.put_traces(data.tau_runs())
    # Both sides run from compiled bytecode, as they do once installed.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(scratch / "bytecode")}

    def seconds(*command):
        started = time.perf_counter()
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started

    ours = (Path(sys.executable).with_name("reasoning-memory"), "list", "--store", scratch / "runs.db")
    rounds = [(seconds(*ours), seconds(sys.executable, "-c", "import pydantic, typer")) for _ in range(31)][1:]
    return [
        at_most("reasoning-memory list, cold", *map(median, zip(*rounds, strict=True)), "import pydantic, typer", 2.5)
    ]
