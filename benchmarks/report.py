"""Timing, and the table of results."""

import statistics
import time
from dataclasses import dataclass


@dataclass
class Figure:
    work: str
    ours: str
    beside: str = ""
    result: str = ""
    target: str = ""
    met: bool | None = None


def faster(work, ours, theirs, peer, target, unit=None):
    """`ours` and `theirs` are seconds. `target` may be None."""
    unit, ratio = unit or duration, theirs / ours
    wanted, met = ("", None) if target is None else (f"{target:g}x", ratio >= target)
    return Figure(work, unit(ours), f"{peer}: {unit(theirs)}", f"{ratio:.1f}x faster", wanted, met)


def floor(label, ours, least, theirs, unit=None):
    """A row to follow one of `faster`: what hand-written code takes, and so how much room there is."""
    unit = unit or duration
    return Figure(
        f"its floor: {label}", unit(least), f"ours takes {ours / least:.1f}x", f"{theirs / least:.1f}x faster"
    )


def at_most(work, ours, base, label, target, unit=None):
    unit, ratio = unit or duration, ours / base
    return Figure(work, unit(ours), f"{label}: {unit(base)}", f"{ratio:.2f}x", f"at most {target:g}x", ratio <= target)


def at_least(work, value, target, beside=""):
    return Figure(work, f"{value:.3f}", beside, "", f"{target:.3f}", bool(value >= target))


def duration(seconds):
    return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.{2 if seconds < 0.001 else 1}f} ms"


def megabytes(size):
    return f"{size / 1e6:.0f} MB"


async def timed(work):
    started = time.perf_counter()
    answer = await work
    return time.perf_counter() - started, answer


async def median_of(call, inputs, warm_up):
    """The median seconds over `inputs`, and the answers. The warm-up inputs are other ones."""
    for item in warm_up:
        await call(item)
    times, answers = zip(*[await timed(call(item)) for item in inputs], strict=True)
    return statistics.median(times), answers


async def by_turns(calls, inputs):
    """For each call, its seconds and its answers over `inputs`. They take turns, so a busy machine slows all alike."""
    results = [[await timed(call(item)) for call in calls] for item in inputs]
    return [tuple(zip(*of_one_call, strict=True)) for of_one_call in zip(*results, strict=True)]


def table(figures):
    rows = [("Work", "Ours", "Beside", "Ratio", "Target"), ("---",) * 5]
    for figure in figures:
        verdict = {True: ": met", False: ": **missed**", None: ""}[figure.met]
        rows.append((figure.work, figure.ours, figure.beside, figure.result, figure.target + verdict))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
