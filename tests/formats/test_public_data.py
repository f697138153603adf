"""Real logs from public projects. These tests skip where the data is absent."""

import pytest

from reasoning_memory import connect, migrate
from reasoning_memory._model.records import calls_of
from reasoning_memory._model.turns import TurnData
from reasoning_memory.formats import export_traces, import_files
from tests.support.examples import everything

from .support import tokens


async def load(url, path):
    async with connect(url, embedder=None) as store:
        report = await import_files(store, path)
        assert report.problems == []
        return report, await store.get_tool_stats()


@pytest.mark.long
async def test_tau_bench_survives_every_store(sample_data, bolt_url, ledger_url):
    file = sample_data / "tau-bench/gpt-4o-airline.json"
    report, stats = await load("first.db", file)
    assert (report.imported, report.successful, report.tool_calls, len(stats)) == (200, 84, 1164, 14)
    assert sum(tool.failed_calls for tool in stats) == 73
    assert (await load("first.db", file))[0].imported == 0
    await migrate("first.db", bolt_url, embedder=None)
    again, bolt_stats = await load(bolt_url, file)
    assert (again.imported, bolt_stats) == (0, stats)
    await export_traces(await everything(bolt_url), "export.jsonl")
    assert (await load("second.db", "export.jsonl"))[1] == stats
    await migrate("second.db", ledger_url, embedder=None)
    await migrate(ledger_url, "third.db", embedder=None)
    assert await everything("first.db") == await everything("second.db") == await everything("third.db")


@pytest.mark.parametrize(
    ("pattern", "task", "steps", "tools"),
    [
        ("atif/openhands*", "Create a file called hello.txt", 2, ["str_replace_editor", "finish"]),
        ("atif/terminus*", "You are an AI assistant", 3, []),
        ("otlp/rag*", "what was meta's revenue in Q4 2023", 2, ["VectorStoreRetriever"]),
        ("otlp/smol*", "what are the AI trends in 2025", 6, ["web_search", "final_answer"]),
        ("spans/pydantic*", "What's the weather like in Seattle", 2, ["get_weather"]),
        ("spans/smolagents*", "What is the population of Tokyo?", 2, ["web_search", "final_answer"]),
        (
            "spans/openai*",
            "Look up the stock price for AMZN",
            8,
            [
                "ask_research_specialist",
                "lookup_stock_price",
                "ask_math_specialist",
                "multiply_numbers",
                "multiply_numbers",
            ],
        ),
    ],
)
async def test_trajectories_and_spans(sample_data, pattern, task, steps, tools):
    await load("runs.db", next(sample_data.glob(pattern)))
    (trace,) = await everything("runs.db")
    assert trace.task.startswith(task)
    assert (len(trace.steps), [call.tool_name for call in calls_of(trace)]) == (steps, tools)


@pytest.mark.parametrize(
    ("name", "user_turns", "model_calls", "tool_calls", "failed", "token_counts"),
    [
        ("anthropic.json", 2, 2, 2, 0, (0, 0)),
        ("openai-responses.json", 2, 2, 2, 0, (0, 0)),
        ("gemini.json", 2, 2, 2, 0, (0, 0)),
        ("langchain.json", 1, 3, 3, 1, (3145, 409)),
        ("pydantic-ai.json", 1, 2, 1, 1, (240, 84)),
        ("claude-code.jsonl", 2, 7, 9, 2, (224375, 3281)),
        ("codex.jsonl", 1, 5, 8, 1, (71213, 1627)),
    ],
)
async def test_logs_have_their_true_counts(
    sample_data, name, user_turns, model_calls, tool_calls, failed, token_counts
):
    report, stats = await load("runs.db", sample_data / "logs" / name)
    traces = await everything("runs.db")
    later = [message for trace in traces for message in trace.metadata.get("closing_messages", [])]
    later += [message for trace in traces for step in trace.steps for message in TurnData(step).messages_before]
    assert len(traces) + sum(message["role"] == "user" for message in later) == user_turns
    assert (sum(len(trace.steps) for trace in traces), tokens(*traces)) == (model_calls, token_counts)
    assert (report.tool_calls, sum(tool.failed_calls for tool in stats), report.warnings) == (tool_calls, failed, [])
    assert sum(tool.successful_calls for tool in stats) == tool_calls - failed
    assert (await load("runs.db", sample_data / "logs" / name))[0].skipped == len(traces)
