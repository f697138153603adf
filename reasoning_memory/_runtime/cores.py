"""How many processor cores this process may use."""

import math
import os
from contextlib import suppress
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
# Each holds the time allowed and its period: in one file under cgroup v2, and in two under v1.
_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def usable_cores(cgroup: Path = _CGROUP) -> int:
    """Counts the cores. Unlike `os.cpu_count`, it respects `taskset` and a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # No quota is written as "max" or as -1.
            allowed, period = map(int, " ".join((cgroup / name).read_text() for name in names).split())
            if allowed > 0:
                cores = min(cores, math.ceil(allowed / period))
    return cores
