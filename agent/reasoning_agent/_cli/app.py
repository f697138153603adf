"""The `reasoning-agent` command."""

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from reasoning_memory import ReasoningMemoryError, ReasoningTrace
from reasoning_memory._cli import common as cli
from reasoning_memory._cli.filters import key_values
from reasoning_memory._cli.output import print_json, print_table
from reasoning_memory._model.turns import TurnData, own_action, result_text
from reasoning_memory._model.values import to_json
from reasoning_memory._runtime.terminal import inert_json
from reasoning_memory._runtime.threads import block
from reasoning_memory._runtime.urls import full_url

from .._console import Printer
from .._display import ERROR, print_step
from .._llm.call_pieces import Call
from .._memory.metadata import OWN_KEYS
from .._reasoning import reasoning_of
from .._records import AgentRun, AgentStep, write_json
from .._tools.defaults import DEFAULT_TOOLS
from .._visible import VisibleReasoningAgent
from ..events import RunStarted
from .options import ApiOption, BaseUrlOption, ModelOption, ScopeOption
from .reflect import reflect

app = cli.new_app("Run an agent whose reasoning you can watch, and replay its runs.", "reasoning-agent demo")


@app.command(epilog=cli.epilog('reasoning-agent run "What is 17 * 23?" --recall 3'))
def run(
    task: Annotated[str, typer.Argument(help="What the agent is to do.")],
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    api: ApiOption = None,
    budget: Annotated[int, typer.Option(help="Reasoning tokens for each turn (Nemotron).")] = 4096,
    low_effort: Annotated[bool, typer.Option("--low-effort", help="Think less (Nemotron).")] = False,
    max_steps: Annotated[int, typer.Option(min=1, help="Model turns to allow.")] = 6,
    session: Annotated[str | None, typer.Option(help="Continue this session.")] = None,
    user: Annotated[str | None, typer.Option(help="Whose run it is.")] = None,
    scope: ScopeOption = None,
    recall: Annotated[int, typer.Option(min=0, help="Similar earlier runs to show the model.")] = 0,
    holdout: Annotated[
        float, typer.Option(help="The chance, from 0 to 1, that recall is withheld. See: reasoning-memory effect.")
    ] = 0.0,
    shared: cli.SharedOption = False,
    metadata: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Store this text with the trace. Can be repeated.")
    ] = None,
    save_trace: Annotated[Path | None, typer.Option(help="Also save the run as JSON.")] = None,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Run one task with the default tools."""
    with VisibleReasoningAgent(
        model=model,
        base_url=base_url,
        store=full_url(store),
        embedder=cli.embedder_spec(embedder),
        recall=recall,
        holdout=holdout,
        shared=shared,
        api=api,
        scope=scope,
        metadata=key_values(metadata),
        show_reasoning=not as_json,
    ) as agent:
        stream = agent.astream(task, budget, low_effort, max_steps, session_id=session, user_identifier=user)
        started: list[AgentRun] = []

        async def follow() -> None:
            async for event in stream:
                if isinstance(event, RunStarted):
                    started.append(event.run)

        try:
            block(follow())
        finally:  # A run that ends in an error or Ctrl-C is worth keeping too.
            if started:
                done = started[0]
                if as_json:
                    print(inert_json(done.to_json()))
                if save_trace:
                    write_json(asdict(done), save_trace)
    if not done.success:
        raise ReasoningMemoryError(f"{done.error} (trace {done.trace_id})")
    cli.note(f"Trace {done.trace_id}" + (f", saved to {save_trace}" if save_trace else ""))


@app.command(epilog=cli.epilog("reasoning-agent replay 3f2a9c1e --no-reasoning"))
@cli.blocking
async def replay(
    source: Annotated[str, typer.Argument(metavar="FILE_OR_ID", help="A saved run, or a stored trace's id.")],
    reasoning: Annotated[bool, typer.Option(help="Show the reasoning.")] = True,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Print an earlier run, step by step."""
    if os.path.exists(source) or source.endswith(".json"):
        done = AgentRun.load(source)
    else:
        async with cli.open_existing(store, embedder) as opened:
            done = _run_of(await opened.get_trace_by_prefix(source))
    if as_json:
        return print(inert_json(done.to_json()))
    printer = Printer()
    printer.line(f"Task: {done.task}", "bold")
    for step in done.steps:
        print_step(replace(step, user_message=None) if step.user_message == done.task else step, reasoning)
    if done.success is False:
        printer.line(f"Failed: {done.error or done.error_kind or 'graded as a failure'}", ERROR)
    elif done.final_answer:
        printer.line(f"Answer: {done.final_answer}", "bold")


app.command(epilog=cli.epilog("reasoning-agent reflect --limit 5 --dry-run"))(cli.blocking(reflect))


@app.command(epilog=cli.epilog("reasoning-agent tools --json"))
def tools(
    as_json: cli.JsonOption = False, store: cli.StoreOption = None, embedder: cli.EmbedderOption = "local"
) -> None:
    """List the default tools."""
    if as_json:
        return print_json([tool.to_openai_spec() for tool in DEFAULT_TOOLS])
    print_table(("tool", "description"), [(tool.name, tool.description) for tool in DEFAULT_TOOLS], wide="description")


@app.command(epilog=cli.epilog("reasoning-agent demo --store demo.db"))
def demo(scope: ScopeOption = None, store: cli.StoreOption = None, embedder: cli.EmbedderOption = "local") -> None:
    """Show the loop: a call fails, the run recovers, and later runs are told."""
    from .demo import run_demo

    run_demo(store, cli.embedder_spec(embedder), scope)


def _run_of(trace: ReasoningTrace) -> AgentRun:
    steps = [
        AgentStep(
            step.step_number,
            TurnData(step).user_message or None,
            step.thought or "",
            TurnData(step).reply or own_action(step) or "",
            [Call(str(call.id), call.tool_name, to_json(call.arguments)).spec() for call in step.tool_calls],
            [{"role": "tool", "tool_call_id": str(call.id), "content": result_text(call)} for call in step.tool_calls],
            timestamp=step.created_at.isoformat(),
        )
        for step in trace.steps
    ]
    failed = trace.success is False
    return AgentRun(
        trace.task,
        str(trace.metadata.get("model", "")),
        steps,
        reasoning_of(trace).final_response or ("" if failed else trace.outcome or ""),
        sum(len(step.tool_calls) for step in steps),
        created_at=trace.started_at.isoformat(),
        trace_id=trace.id,
        session_id=trace.session_id,
        user_identifier=trace.user_identifier,
        success=trace.success,
        error_kind=trace.error_kind,
        error=trace.outcome if failed else None,
        metadata={key: value for key, value in trace.metadata.items() if key not in OWN_KEYS},
    )


def main() -> None:
    cli.run_app(app)
