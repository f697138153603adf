"""Peak memory of moving 100,000 traces, beside that of 10,000."""

import subprocess
import sys

from reasoning_memory import connect

from .data import numbered_traces
from .report import at_most, megabytes

_COMMAND = """
import atexit, sys
from reasoning_memory._cli.app import main
atexit.register(lambda: print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line)))
main()
"""


async def run(data, scratch):
    peaks = {}
    for count in (10_000, 100_000):
        source, file = scratch / f"{count}.db", scratch / f"{count}.jsonl"
        async with connect(source, embedder=None) as store:
            await store.put_traces(numbered_traces(range(count), steps=3, calls=True))
        for command in (
            ("migrate", source, scratch / f"{count}-copy.db"),
            ("export", "--store", source, "--output", file),
            ("import", file, "--store", scratch / f"{count}-imported.db"),
        ):
            done = subprocess.run(
                [sys.executable, "-c", _COMMAND, *command, "--embedder", "none"], capture_output=True, check=True
            )
            peaks.setdefault(command[0], []).append(1024 * int(done.stdout.split()[-1]))
    return [
        at_most(f"Peak memory: {name}, 100,000 traces", large, small, "at 10,000", 1.5, megabytes)
        for name, (small, large) in peaks.items()
    ]
