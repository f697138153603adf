"""A short tour: the real loop, tools, store and embedder, with a scripted model if none is configured."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from reasoning_memory import Capability, connect_sync
from reasoning_memory._cli.output import print_stats
from reasoning_memory._model.marker import without_marked

from .._console import Printer
from .._llm.providers import configured_url
from .._tools.defaults import DEFAULT_TOOLS
from .._visible import VisibleReasoningAgent
from ..testing import Reply, ScriptedModel
from . import demo_lesson


def _calculation(reasoning: str, expression: str) -> Reply:
    return Reply(reasoning=reasoning, tool_calls=[("get_math_answer", {"expression": expression})])


_EXAMPLES = 2
_GROWTH = "Compound growth is the principal times 1.045 to the tenth power."
_INTEREST = "round(2500 * 1.045 ** 10, 2)"
_PRIMES = "sum(n for n in range(2, 100) if all(n % d for d in range(2, n)))"
_REWORDED = "How much will $2,500 grow to in ten years with 4.5% annual compound interest?"

# For each task, the scripted model's calls and the wording of its answer. The results come from the real tools.
_SCRIPTS: dict[str, tuple[list[Reply], str]] = {
    "What is $2,500 worth after 10 years at 4.5% interest, compounded yearly?": (
        [
            _calculation(_GROWTH, _INTEREST.replace("**", "^")),
            _calculation("The calculator does not read ^ as a power. I will try **.", _INTEREST),
        ],
        "It is worth ${}.",
    ),
    "Add up all the prime numbers below 100.": (
        [
            _calculation("There may be a built-in for primes.", "sum(primes(100))"),
            Reply(
                reasoning="The calculator has no such function, so I will test each number in Python.",
                tool_calls=[("python_exec", {"code": _PRIMES})],
            ),
        ],
        "The primes below 100 add up to {}.",
    ),
    "Find the area of a circle with a radius of 2.5 metres.": (
        [
            _calculation("The area is pi times the radius squared.", "round(3.14159 * 2.5 ^ 2, 2)"),
            _calculation("An earlier run met this error, and got past it with **.", "round(3.14159 * 2.5 ** 2, 2)"),
        ],
        "The area is {} square metres.",
    ),
    _REWORDED: ([_calculation(_GROWTH, _INTEREST)], "It grows to ${}."),
}


def _scripted_reply(request: dict[str, Any]) -> Reply:
    messages = request["messages"]
    task = without_marked([message["content"] for message in messages if message["role"] == "user"][-1])
    calls, answer = demo_lesson.script_for(task, request) or _SCRIPTS[task]
    results = [message["content"] for message in messages if message["role"] == "tool"]
    reply = calls[len(results)] if len(results) < len(calls) else Reply(answer.format(results[-1]), "That settles it.")
    return replace(reply, delay=0.02 if sys.stdout.isatty() else 0)


def run_demo(url: str | None, embedder: str | None, scope: str | None = None) -> None:
    printer = Printer()
    with ExitStack() as stack:
        store = stack.enter_context(connect_sync(url, embedder=embedder))
        model: dict[str, Any] = {}
        if not configured_url():
            scripted = stack.enter_context(ScriptedModel(_scripted_reply))
            model = {"base_url": scripted.base_url, "model": "scripted", "api_key": "none"}
            printer.line(
                "No model is configured (NVIDIA_API_KEY, OPENAI_BASE_URL), so a scripted one stands in.\n"
                "Its mistakes and its recoveries are scripted too: they show the loop, and do not measure it.",
                "yellow",
            )
        offline_tools = [tool for tool in DEFAULT_TOOLS if tool.name != "web_search"]
        agent = VisibleReasoningAgent(offline_tools, store=store, recall=_EXAMPLES, scope=scope, **model)
        printer.line(
            f"Model: {agent.model}. The tools, the store and all that is recalled (in cyan) are real.", "yellow"
        )
        for task in _SCRIPTS:
            print()
            if Capability.SEARCH in store.capabilities:
                store.flush()  # A run would not wait long for an embedder that has yet to be downloaded.
            if task == _REWORDED and Capability.LIST in store.capabilities:
                printer.line("Before the next task, the model is shown what recall finds:", "bold")
                found = store.recall(task, examples=_EXAMPLES, user_identifier="", scope=scope or "")
                printer.line(found.text or "(nothing)", "cyan")
            run = agent.run(task)
        print()
        for trace in filter(None, map(store.get_trace, run.recalled)):
            printer.line(f"The reworded task recalled {str(trace.id)[:8]}: {trace.task}", "cyan")
        if not run.recalled:
            printer.line("The reworded task recalled nothing.", "yellow")
        if Capability.STATS in store.capabilities:
            printer.line("\nTool statistics", "bold")
            print_stats(store.get_tool_stats())
        if Capability.LIST in store.capabilities:
            scope = scope or demo_lesson.SCOPE
            agent = VisibleReasoningAgent(offline_tools, store=store, recall=_EXAMPLES, scope=scope, **model)
            demo_lesson.show_lesson(store, agent, scope, printer)
        printer.line(
            f"\nThe reworded run is {run.trace_id}. Next: reasoning-memory list, show ID, failures, pitfalls, or ui."
        )
