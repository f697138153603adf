"""How many errors are already known: the coding runs' in order of time, and the airline runs' from other tasks.

`python -m benchmarks.pitfalls --data FOLDER --seed N FILE` writes a random sample of fixes for a reader to label.
"""

import argparse
import asyncio
import json
import random
from pathlib import Path

from reasoning_memory import connect
from reasoning_memory._index.failures import last_fixes_of
from reasoning_memory._index.failures.statements import Form, statements_in
from reasoning_memory._model.values import clip
from reasoning_memory._recall.pitfall_wording import pitfall_text
from reasoning_memory.backend import FAILED_STATUSES, calls_of
from reasoning_memory.formats import chat

from .data import Data
from .report import Figure, at_least

SAMPLE_SIZE = 50
INSTRUCTIONS = """# Fixes to label

A random {size} of the {total} fixes that would be shown after an error, with seed {seed}. Each has the note,
and the calls of the run that it comes from. `[…]` marks a cut in the data. Give each one label:

- **right**: what the note says is what got the run past this error.
- **looks**: the note's fix only looks at something, and mends nothing. A failed lookup that was corrected is right.
- **wrong**: anything else.
"""


async def run(data, scratch):
    return [*await coding_figures(data, scratch), *await airline_figures(data, scratch)]


async def coding_figures(data, scratch):
    """A command whose output says no more than its exit code counts as not known."""
    commands = known = with_a_note = 0
    sessions = {}
    async with connect(scratch / "coding.db", embedder=None) as store:
        for trace in data.coding_runs():
            for call in failed_calls(trace):
                if "command" not in call.arguments:
                    continue
                commands += 1
                if all(statement.form is Form.VERDICT for statement in statements_in(call.result)):
                    continue
                found = await store.get_pitfalls(call.tool_name, error=call.result)
                known += any(sessions[id] != trace.session_id for pitfall in found for id in pitfall.trace_ids)
                with_a_note += any(pitfall.worth_showing for pitfall in found)
            if failed_calls(trace):
                sessions[trace.id] = trace.session_id
                await store.put_traces([trace])
    return [
        at_least(f"Of {commands} failed commands, known from another session", known / commands, 0.2),
        Figure("of them all, followed by a note", f"{with_a_note / commands:.3f}"),
    ]


async def airline_figures(data, scratch):
    runs_by_task = {}
    for record in json.loads((data.folder / "tau-bench/gpt-4o-airline.json").read_bytes()):
        runs_by_task.setdefault(record["task_id"], []).extend(filter(failed_calls, chat.read(record)[:1]))
    matches = []
    async with connect(scratch / "airline.db", embedder=None) as store:
        await store.put_traces([trace for runs in runs_by_task.values() for trace in runs])
        kinds = await store.get_pitfalls(limit=1000)
        for runs in runs_by_task.values():
            for trace in runs:
                await store.delete_trace(trace.id)
            failed = [call for trace in runs for call in failed_calls(trace)]
            matches += [await store.get_pitfalls(call.tool_name, error=call.error) for call in failed]
            await store.put_traces(runs)
    # Whether two causes were merged is for a reader to judge.
    print(*(f"{kind.count:3} {kind.tool_name}: {kind.pattern}" for kind in kinds), sep="\n")
    with_a_note = sum(any(pitfall.worth_showing for pitfall in found) for found in matches)
    return [
        at_least(
            f"Of {len(matches)} airline errors, known from other tasks", sum(map(bool, matches)) / len(matches), 0.9
        ),
        Figure("of them all, followed by a note", f"{with_a_note / len(matches):.3f}"),
    ]


def failed_calls(trace):
    return [call for call in calls_of(trace) if call.status in FAILED_STATUSES]


async def fixes_to_label(data, seed):
    """Each run is put in a scope of its own, so that the store gives that run's fix."""
    shown = []
    async with connect(":memory:", embedder=None) as store:
        for trace in filter(failed_calls, data.coding_runs() + data.tau_runs()):
            trace.metadata["scope"] = scope = str(trace.id)
            await store.put_traces([trace])
            for (tool_name, pattern), fix in last_fixes_of(trace).items():
                found = await store.get_pitfalls(tool_name, error=fix.failed.output, scope=scope, limit=100)
                shown += [(trace, fix, each) for each in found if each.pattern == pattern and each.worth_showing]
    sample = random.Random(seed).sample(shown, min(SAMPLE_SIZE, len(shown)))
    cases = [case_text(number, *case) for number, case in enumerate(sample, 1)]
    return "\n".join([INSTRUCTIONS.format(size=len(sample), total=len(shown), seed=seed), *cases])


def case_text(number, trace, fix, pitfall):
    calls = calls_of(trace)
    ids = [call.id for call in calls]
    in_fix = {call.id for call in pitfall.fix_calls}
    lines = []
    for call in calls[ids.index(fix.failed.call.id) : ids.index(fix.worked.call.id) + 1]:
        matters = call.id in in_fix or call is fix.failed.call
        arguments = clip(json.dumps(call.arguments, ensure_ascii=False), 1500 if matters else 300)
        lines.append(f"{'>' if matters else ' '} {call.tool_name} {arguments} [{call.status}]")
        if call.result:
            output = str(call.result)
            lines.append(f"      {clip(output, 3000) if call is fix.failed.call else repr(output[-200:])}")
    return "\n".join(
        [
            f"## {number}. Label: \n\nThe error: {fix.kind.statement.text}\n",
            f"The note:\n\n~~~~\n{pitfall_text(pitfall)}\n~~~~\n",
            "The calls, with > before the failed one and those of the fix:\n\n~~~~",
            *lines,
            "~~~~\n",
        ]
    )


def main():
    parser = argparse.ArgumentParser(description="Writes a random sample of fixes for a reader to label.")
    parser.add_argument("file", type=Path)
    parser.add_argument("--data", type=Path, required=True, help="holds coding/ and tau-bench/")
    parser.add_argument("--seed", type=int, required=True)
    options = parser.parse_args()
    options.file.write_text(asyncio.run(fixes_to_label(Data(options.data, None), options.seed)), "utf-8")


if __name__ == "__main__":
    main()
