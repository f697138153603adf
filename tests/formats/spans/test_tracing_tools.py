"""Langfuse, LangSmith and MLflow. Each fixture is the same small run, in one of the forms that its tool writes."""

import base64
import json

import pytest
from pydantic.alias_generators import to_snake

from reasoning_memory import InvalidInputError, connect, formats
from reasoning_memory._model.records import calls_of
from reasoning_memory.formats._spans.scores import grade_from
from tests.formats.spans.support import calls_by_step
from tests.support.examples import everything

QUESTION = {"role": "user", "content": "Find it."}
CALLS = [
    {"id": f"c{q}", "type": "function", "function": {"name": "find", "arguments": f'{{"q": {q}}}'}} for q in (1, 2)
]
# Each has its number, its parent's, its kind, name, input, output and error.
RUN = [
    (1, None, "chain", "desk", {"question": "Find it."}, {"answer": "Found."}, None),
    (2, 1, "model", "chat", {"messages": [QUESTION]}, {"role": "assistant", "tool_calls": CALLS}, None),
    (3, 1, "tool", "find", {"q": 2}, None, "No such row"),
    (4, 1, "tool", "find", {"q": 1}, "there", None),
    (5, 1, "model", "chat", {"messages": [QUESTION]}, {"role": "assistant", "content": "Found."}, None),
]


def times_of(number):
    return f"2026-01-31T09:00:0{number}", f"2026-01-31T09:00:0{9 if number == 1 else number}.5"


def langfuse_download(scores=(), run=RUN):
    observations = [
        {
            "id": f"o{number}",
            "traceId": "t",
            "parentObservationId": parent and f"o{parent}",
            "type": {"chain": "SPAN", "model": "GENERATION", "tool": "TOOL"}[kind],
            "name": name,
            **dict(zip(("startTime", "endTime"), times_of(number), strict=True)),
            "input": json.dumps(repr(given) if kind == "tool" else given),
            "output": gave and json.dumps(gave),
            "level": "ERROR" if error else "DEFAULT",
            "statusMessage": error,
            "usageDetails": {"input": 4, "input_cache_read": 6, "output": 1, "output_reasoning": 2, "total": 13},
        }
        for number, parent, kind, name, given, gave, error in reversed(run)
    ]
    trace = {"id": "t", "timestamp": times_of(1)[0], "sessionId": "s", "userId": "ann", "scores": list(scores)}
    return {"trace": trace, "observations": observations}


def langfuse_api():
    def decoded(fields):
        return {to_snake(k): json.loads(v) if k in ("input", "output") and v else v for k, v in fields.items()}

    download = langfuse_download()
    return decoded(download["trace"]) | {"observations": list(map(decoded, download["observations"]))}


def langsmith_runs(**root_fields):
    runs = [
        {
            "id": f"r{number}",
            "trace_id": "r1",
            "parent_run_id": parent and f"r{parent}",
            "run_type": "llm" if kind == "model" else kind,
            "name": name,
            **dict(zip(("start_time", "end_time"), times_of(number), strict=True)),
            "inputs": {"input": repr(given)} if kind == "tool" else given,
            "outputs": {"choices": [{"message": gave}]} if kind == "model" else gave and {"output": gave},
            "error": error,
            "prompt_tokens": 10 if kind == "model" else 20,
            "completion_tokens": 3 if kind == "model" else 6,
            "session_id": "the project's id",
            "extra": {"metadata": {"thread_id": "s", "user_id": "ann"}},
        }
        for number, parent, kind, name, given, gave, error in RUN
    ]
    runs[0] |= {"outputs": RUN[0][5], **root_fields}
    return runs


def langsmith_nested():
    root, *children = langsmith_runs()
    return root | {"child_runs": [{k: v for k, v in run.items() if not k.endswith("_id")} for run in children]}


def langsmith_posts_and_patches():
    late = ("end_time", "outputs", "error", "prompt_tokens", "completion_tokens")
    runs = langsmith_runs()
    posts = [{"operation": "post", **{k: v for k, v in run.items() if k not in late}} for run in runs]
    return posts + [{"operation": "patch", **{k: run[k] for k in ("id", "trace_id", *late)}} for run in runs]


def mlflow_trace(version=3, assessments=()):
    spans = []
    for number, parent, kind, name, given, gave, error in RUN:
        attributes = {"spanType": "CHAT_MODEL" if kind == "model" else kind.upper(), "spanInputs": given}
        attributes |= {"spanOutputs": gave, "chat.tokenUsage": {"input_tokens": 10, "output_tokens": 3}}
        start = 1_769_850_000 * 10**9 + number * 10**9
        end = start + (8 if number == 1 else 1) * 10**9
        span = {"name": name, "attributes": {f"mlflow.{key}": json.dumps(value) for key, value in attributes.items()}}
        if version == 3:
            ids = [n and base64.b64encode(n.to_bytes(8)).decode() for n in (number, parent)]
            span |= {"trace_id": "q80=", "span_id": ids[0], "parent_span_id": ids[1]}
            span |= {"start_time_unix_nano": start, "end_time_unix_nano": end}
            span["status"] = {"code": "STATUS_CODE_ERROR" if error else "STATUS_CODE_OK", "message": error}
        else:
            span |= {"context": {"span_id": f"0x{number:016x}", "trace_id": "0xabcd"}, "start_time": start}
            span |= {"parent_id": parent and f"0x{parent:016x}", "end_time": end}
            span |= {"status_code": "ERROR" if error else "OK", "status_message": error}
        spans.append(span)
    labels = {"mlflow.trace.session": "s", "mlflow.trace.user": "ann", "mlflow.user": "a login"}
    info = {"trace_id": "tr-abcd", "trace_metadata": labels, "assessments": list(assessments)}
    return {
        "info": info if version == 3 else {"request_id": "abcd", "request_metadata": labels},
        "data": {"spans": spans},
    }


FORMS = {
    "Langfuse's download": langfuse_download(),
    "Langfuse's API": langfuse_api(),
    "a page of Langfuse's API": {"data": [langfuse_api()], "meta": {"page": 1}},
    "LangSmith's runs": langsmith_runs(),
    "LangSmith's nested runs": langsmith_nested(),
    "LangSmith's posts and patches": langsmith_posts_and_patches(),
    "MLflow 3": mlflow_trace(),
    "MLflow 2": mlflow_trace(version=2),
}


async def imported(tmp_path, record, as_lines=False):
    text = "\n".join(map(json.dumps, record)) if as_lines else json.dumps(record, indent=1)
    (tmp_path / "log.json").write_text(text)
    async with connect("runs.db", embedder=None) as store:
        report = await formats.import_files(store, tmp_path / "log.json")
    assert report.problems == []
    return await everything("runs.db")


@pytest.mark.parametrize("form", FORMS)
async def test_each_form_gives_the_same_run(form, tmp_path):
    (trace,) = await imported(tmp_path, FORMS[form])
    assert (trace.task, trace.outcome, trace.success) == ("Find it.", "Found.", True)
    assert (trace.session_id, trace.user_identifier, trace.started_at.isoformat()) == (
        "s",
        "ann",
        f"{times_of(1)[0]}+00:00",
    )
    assert calls_by_step(trace) == [[("find", {"q": 1}, "success", "there"), ("find", {"q": 2}, "error", None)], []]
    assert calls_of(trace)[1].error == "No such row"
    details = {"cached_tokens": 6, "reasoning_tokens": 2} if "Langfuse's" in form else {}
    usage = {"prompt_tokens": 10, "completion_tokens": 3} | details
    assert [step.metadata["usage"] for step in trace.steps] == [usage] * 2
    assert [found.id for found in formats.read(FORMS[form])] == [trace.id]


async def test_a_langsmith_log_that_was_imported_in_mid_run_is_one_run_afterwards(tmp_path):
    lines = langsmith_posts_and_patches()
    assert [trace.success for trace in await imported(tmp_path, lines[:3], as_lines=True)] == [None]
    assert [(t.success, len(t.steps)) for t in await imported(tmp_path, lines, as_lines=True)] == [(True, 2)]


def test_a_root_run_that_was_exported_alone_has_the_steps_of_its_last_turn():
    earlier = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hello."}]
    turn = [QUESTION, {"role": "assistant", "tool_calls": CALLS[:1]}]
    turn += [{"role": "tool", "tool_call_id": "c1", "content": "there"}, {"role": "assistant", "content": "Found."}]
    (trace,) = formats.read(langsmith_runs(outputs={"messages": earlier + turn})[0])
    assert (trace.outcome, calls_by_step(trace)) == ("Found.", [[("find", {"q": 1}, "success", "there")], []])


def test_langchains_calls_and_tool_spans_as_earlier_langfuse_handlers_wrote_them():
    reply = {"role": "assistant", "content": "", "additional_kwargs": {"tool_calls": CALLS[:1]}}
    offered = {"role": "tool", "content": {"type": "function", "function": {"name": "find"}}}
    told = [QUESTION, reply, {"role": "tool", "content": "there"}, offered]
    run = [RUN[0], (*RUN[1][:5], reply, None), (4, 1, "chain", *RUN[3][3:]), (*RUN[4][:4], told, "Found.", None)]
    (trace,) = formats.read(langfuse_download(run=run))
    assert calls_by_step(trace) == [[("find", {"q": 1}, "success", "there")], []]


def test_a_wrapper_that_langfuse_types_as_a_generation_is_not_counted():
    (trace,) = formats.read(langfuse_download(run=[(1, None, "model", *RUN[0][3:]), *RUN[1:]]))
    assert (len(trace.steps), trace.success) == (2, True)


def test_a_langfuse_trace_whose_root_observation_failed_is_a_failure():
    (trace,) = formats.read(langfuse_download(run=[(*RUN[0][:5], None, "Gave up"), *RUN[1:3]]))
    assert (trace.success, trace.outcome) == (False, "Gave up")


@pytest.mark.parametrize(
    ("record", "success", "metrics"),
    [
        (langfuse_download([{"name": "solved", "dataType": "BOOLEAN", "value": 0}]), False, {"solved": False}),
        (langfuse_download([{"name": "toxicity", "dataType": "NUMERIC", "value": 0}]), True, {"toxicity": 0}),
        (
            langfuse_download([{"name": "review", "dataType": "CATEGORICAL", "value": 1, "stringValue": "fail"}]),
            False,
            {"review": "fail"},
        ),
        (
            langfuse_download([{"name": "apt", "dataType": "BOOLEAN", "value": 0, "observationId": "o3"}]),
            True,
            {"apt": False},
        ),
        (langsmith_runs(feedback_stats={"correctness": {"n": 1, "avg": 0}}), False, {"correctness": False}),
        (langsmith_runs(feedback_stats={"edits": {"n": 1, "avg": 0}}), True, {"edits": 0}),
        (langsmith_runs(error="Gave up", feedback_stats={"passed": {"avg": 1}}), True, {"passed": True}),
        (mlflow_trace(assessments=[{"assessment_name": "apt", "feedback": {"value": "no"}}]), False, {"apt": "no"}),
        (
            mlflow_trace(assessments=[{"assessment_name": "apt", "feedback": {"value": False}, "valid": False}]),
            True,
            {},
        ),
        (mlflow_trace(assessments=[{"assessment_name": "apt", "expectation": {"value": False}}]), True, {}),
    ],
)
def test_scores_are_metrics_and_those_that_are_yes_or_no_decide(record, success, metrics):
    (trace,) = formats.read(record)
    assert (trace.success, trace.metrics, trace.error_kind) == (success, metrics, None)


@pytest.mark.parametrize(
    ("scores", "grade"),
    [
        ({"correct": True, "polite": "yes", "stars": 1}, True),
        ({"correct": True, "polite": False}, False),
        ({"correct": True, "hallucination": True}, False),
        ({"hallucination": False}, None),
        ({"no_hallucination": True}, True),
        ({"toxicity": "pass"}, True),
    ],
)
def test_a_yes_to_a_fault_is_against_the_run(scores, grade):
    assert grade_from(scores) is grade


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (langfuse_api() | {"observations": ["o1", "o2"]}, "only the ids of its observations"),
        (langfuse_api() | {"observations": [{"id": "o1"}]}, "Langfuse trace: the field 'type' is missing"),
        (mlflow_trace() | {"data": {"spans": []}}, "has no spans"),
        (langsmith_runs(start_time="last week"), "Cannot read the time"),
    ],
)
def test_a_record_that_cannot_be_read_is_refused_with_its_cause(record, cause):
    with pytest.raises(InvalidInputError, match=cause):
        formats.read(record)


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("langfuse.json", (6, 21, 0, 5848, 798)),
        ("langsmith.jsonl", (3, 3, 1, 3145, 409)),
        ("mlflow.json", (7, 5, 0, 3310, 315)),
        ("vercel-ai-5.json", (2, 2, 1, 110, 21)),
    ],
)
async def test_real_logs_have_their_true_counts(sample_data, name, counts):
    async with connect("runs.db", embedder=None) as store:
        report = await formats.import_files(store, sample_data / "logs" / name)
    (trace,) = await everything("runs.db")
    calls = calls_of(trace)
    tokens = [
        sum(step.metadata["usage"][f"{side}_tokens"] for step in trace.steps) for side in ("prompt", "completion")
    ]
    assert (len(trace.steps), len(calls), sum(call.status != "success" for call in calls), *tokens) == counts
    assert (report.problems, report.warnings, trace.success) == ([], [], True)
