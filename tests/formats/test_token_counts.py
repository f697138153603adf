import json
from pathlib import Path

import pytest

from reasoning_memory import connect, formats
from reasoning_memory.formats import atif, langfuse, langsmith, mlflow

from . import test_claude_code as claude
from . import test_codex as codex
from .support import import_lines, stored

ASK, REPLY = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}
ALL = {"prompt_tokens": 100, "completion_tokens": 30, "cached_tokens": 80, "reasoning_tokens": 20}


def logs(prompt=100):
    """One reply in each format, with the counts of `ALL`."""
    chat = {
        "prompt_tokens": prompt,
        "completion_tokens": 30,
        "prompt_tokens_details": {"cached_tokens": 80},
        "completion_tokens_details": {"reasoning_tokens": 20},
    }
    both = {"input_tokens": prompt, "output_tokens": 30}
    responses = both | {
        "input_tokens_details": {"cached_tokens": 80},
        "output_tokens_details": {"reasoning_tokens": 20},
    }
    chain = both | {"input_token_details": {"cache_read": 80}, "output_token_details": {"reasoning": 20}}
    anthropic = {
        "input_tokens": 15 if prompt == 100 else prompt,
        "cache_creation_input_tokens": 5,
        "cache_read_input_tokens": 80,
        "output_tokens": 30,
        "output_tokens_details": {"thinking_tokens": 20},
    }
    gemini = {"promptTokenCount": prompt, "cachedContentTokenCount": 80}
    gemini |= {"candidatesTokenCount": 10, "thoughtsTokenCount": 20}
    answer = {"kind": "response", "parts": [{"part_kind": "text", "content": "Hello"}]}
    answer["usage"] = both | {"cache_read_tokens": 80, "details": {"reasoning_tokens": 20}}
    rollout = both | {"cached_input_tokens": 80, "reasoning_output_tokens": 20}
    metrics = {"prompt_tokens": prompt, "completion_tokens": 30, "cached_tokens": 80, "extra": {"reasoning_tokens": 20}}
    steps = [{"source": "user", "message": "Hi"}, {"source": "agent", "message": "Hello", "metrics": metrics}]
    return {
        "chat message": [[ASK, REPLY | {"usage": chat}]],
        "chat response": [{"messages": [ASK], "response": {"choices": [{"message": REPLY}], "usage": chat}}],
        "Responses": [{"input": [ASK], "response": {"output": [REPLY], "usage": responses}}],
        "Anthropic": [[ASK, REPLY | {"usage": anthropic}]],
        "Gemini": [
            {
                "contents": [{"role": "user", "parts": [{"text": "Hi"}]}],
                "response": {"candidates": [{"content": {"parts": [{"text": "Hello"}]}}], "usageMetadata": gemini},
            }
        ],
        "LangChain": [[{"type": "human", "content": "Hi"}, {"type": "ai", "content": "Yo", "usage_metadata": chain}]],
        "pydantic-ai": [[{"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Hi"}]}, answer]],
        "Claude Code": claude.session(
            claude.user("Hi"), {"type": "assistant", "message": REPLY | {"usage": anthropic}}
        ),
        "Codex": [
            codex.META,
            *codex.prompt("Hi"),
            codex.said("assistant", "Hello"),
            codex.event("token_count", info={"last_token_usage": rollout}),
        ],
        "ATIF": [{"schema_version": "ATIF-v1.8", "agent": {"name": "a"}, "steps": steps}],
    }


async def usage_and_warnings(records):
    async with connect("runs.db", embedder=None) as store:
        report = await import_lines(store, records)
        assert report.problems == []
        (trace,) = await stored(store)
    usage = trace.steps[0].metadata["usage"]
    return {name: usage[name] for name in ALL if name in usage}, report.warnings


@pytest.mark.parametrize("name", logs())
async def test_cached_and_reasoning_tokens_are_kept(name):
    assert await usage_and_warnings(logs()[name]) == (ALL, [])


@pytest.mark.parametrize("count", ["N/A", [1], -1])
@pytest.mark.parametrize("name", logs())
async def test_a_count_that_is_no_number_costs_only_itself(name, count):
    usage, (warning,) = await usage_and_warnings(logs(count)[name])
    assert usage == {"completion_tokens": 30, "cached_tokens": 80, "reasoning_tokens": 20}
    assert "`prompt_tokens` cannot be read as a token count" in warning


async def test_usage_that_is_no_object_costs_only_itself():
    usage, (warning,) = await usage_and_warnings([[ASK, REPLY | {"usage": "N/A"}]])
    assert usage == {} and "`usage` cannot be read" in warning


async def test_the_counts_survive_an_export_as_atif():
    await formats.export_traces(formats.read(logs()["ATIF"]), "out.json", format="atif")
    (trace,) = atif.read(json.loads(Path("out.json").read_text()))
    assert trace.steps[0].metadata["usage"] == ALL


def test_tracing_tools_hand_the_counts_on_as_openinference_attributes():
    buckets = {"input": 20, "input_cache_read": 80, "output": 10, "output_reasoning": 20}
    counts = {"input_tokens": 100, "output_tokens": 30}
    counts |= {"input_token_details": {"cache_read": 80}, "output_token_details": {"reasoning": 20}}
    attributes = {"mlflow.spanType": "LLM", "mlflow.chat.tokenUsage": counts}
    spans = [
        *langfuse.spans_of({"id": "a", "traceId": "t", "type": "GENERATION", "startTime": 1, "usageDetails": buckets}),
        *langsmith.spans_of({"id": "a", "run_type": "llm", "start_time": 1, "outputs": {"usage_metadata": counts}}),
        *mlflow.spans_of({"spans": [{"span_id": "0a", "start_time": 1, "attributes": attributes}]}),
    ]
    names = ("prompt", "completion", "prompt_details.cache_read", "completion_details.reasoning")
    assert [[span.attributes[f"llm.token_count.{name}"] for name in names] for span in spans] == [[100, 30, 80, 20]] * 3
