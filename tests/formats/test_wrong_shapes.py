import re

import pytest

from reasoning_memory import InvalidInputError, connect, formats

from . import test_codex as codex
from .support import import_lines
from .wrong_shapes import records, reshaped

ASK = {"role": "user", "content": "Hi"}
KEY = "sk-" + "a1B2" * 8
PYTHONS_WORDS = re.compile(r"[A-Z]\w+Error|'(int|str|list|dict|NoneType)' object|unhashable")


@pytest.mark.parametrize("name", records())
@pytest.mark.slow
def test_any_field_of_another_shape_is_read_or_is_refused_with_a_cause(name):
    causes = {}
    for path, record in reshaped(records()[name]):
        try:
            formats.read(record)
        except InvalidInputError as error:
            causes[str(error)] = path
    assert causes
    assert {
        cause: path for cause, path in causes.items() if PYTHONS_WORDS.search(cause) or "cannot take" in cause
    } == {}
    blamed = {
        cause: (found[1], path)
        for cause, path in causes.items()
        if (found := re.search(r"(\w+)` must be .*but is", cause))
    }
    assert {cause: path for cause, (field, path) in blamed.items() if field not in path} == {}


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"role": {"name": "user"}, "content": "Hi"}, "`role` must be text, but is an object."),
        (
            {"role": "assistant", "tool_calls": [{"function": "ls"}]},
            "`tool_calls[0].function` must be an object, but is text.",
        ),
        ({"kind": "request", "parts": [{"part_kind": None}]}, "`parts[0].part_kind` must be text, but is null."),
        (
            {"type": "ai", "content": "", "tool_calls": ["ls"]},
            "`tool_calls` must be a list of objects, but is a list that holds text.",
        ),
    ],
)
def test_the_error_names_the_field_and_what_it_should_be(message, cause):
    with pytest.raises(InvalidInputError, match=re.escape(cause)):
        formats.read({"messages": [ASK, message]})


def quoting(secret):
    """Records whose error or warning would quote the secret."""
    reply = {"role": "assistant", "content": "Hello"}
    return [
        {"messages": [ASK], "timestamp": secret},
        {"messages": [ASK | {"created_at": {"password": secret}}]},
        {"messages": [ASK], "reward": secret},
        {"messages": [ASK], "success": secret},
        {"messages": [ASK, {"role": secret, "content": "x"}]},
        {"messages": [ASK, reply, {"role": secret, "content": "x"}]},
        {"messages": [ASK, {"type": secret}]},
        {"messages": [ASK, {"role": "assistant", "content": [{"type": f"call {secret}"}]}]},
        {secret: 1},
        {"schema_version": secret, "steps": []},
        {"format": "reasoning-memory", "version": 2, "trace": {"id": codex.id_at(1), secret: 1}},
        {"span_id": "0a", "trace_id": "0b", "start_time": secret, "end_time": 1},
        codex.line("response_item", type=f"tool {secret}"),
    ]


@pytest.mark.parametrize("record", quoting(KEY))
def test_reading_never_quotes_a_key(record, caplog):
    try:
        formats.read(record)
        told = caplog.text
    except InvalidInputError as error:
        told = str(error)
    assert told and KEY[:8] not in told


@pytest.mark.parametrize(
    ("secret", "redact"), [(KEY, None), (KEY, "secrets"), ("ann@oban", lambda text: text.replace("ann@oban", "?"))]
)
async def test_an_import_reports_nothing_that_the_store_would_redact(secret, redact):
    async with connect("runs.db", embedder=None, redact=redact) as store:
        for record in quoting(secret):
            report = await import_lines(store, [record])
            (told,) = report.problems + report.warnings
            assert secret[:8] not in told
