"""Does memory pick the right tool? MetaTool, through the public API with the default embedder."""

import json
import random

from reasoning_agent import Tool
from reasoning_memory import ReasoningStep, ReasoningTrace, ToolCall, connect

from .report import Figure, at_least, duration, median_of


async def run(data, scratch):
    stored, asked, descriptions = data.metatool("store"), data.metatool("query"), data.tool_descriptions
    random.Random(1).shuffle(stored)  # The file comes in runs by tool.
    figures, done = [], 0
    async with connect(scratch / "tools.db") as store:
        for size, targets in ((0, None), (200, None), (1000, (0.67, 0.89)), (len(stored), (0.86, 0.965))):
            await store.put_traces(
                ReasoningTrace(
                    session_id="s",
                    task=task,
                    success=True,
                    steps=[ReasoningStep(tool_calls=[ToolCall(tool_name=tool)])],
                )
                for task, tool in stored[done:size]
            )
            await store.flush()
            done = size
            seconds, answers = await median_of(
                lambda row: store.suggest_tools(row[0], descriptions=descriptions), asked, []
            )
            names = [[suggestion.name for suggestion in answer] for answer in answers]
            shares = [
                sum(tool in found[:top] for (_, tool), found in zip(asked, names, strict=True)) / len(asked)
                for top in (1, 5)
            ]
            if not size:
                alone = shares
            for label, share, target in zip(("first", "in the top 5"), shares, targets or alone, strict=True):
                work = f"Right tool {label}, {size:,} stored"
                figures.append(
                    at_least(work, share, target) if size else Figure(f"{work} (descriptions alone)", f"{share:.3f}")
                )
    sizes = {name: len(json.dumps(Tool(name, text, {}, dict).to_openai_spec())) for name, text in descriptions.items()}
    offered, whole = sum(sizes[name] for found in names for name in found) / len(names), sum(sizes.values())
    return [
        *figures,
        Figure(f"One suggest_tools call, {done:,} stored", duration(seconds)),
        Figure(
            "Tool definitions in a prompt, 5 offered",
            f"{offered:,.0f} characters",
            f"all {len(sizes)}: {whole:,}",
            f"{1 - offered / whole:.1%} less",
        ),
    ]
