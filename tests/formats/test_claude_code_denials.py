import pytest

from reasoning_memory import connect, formats
from reasoning_memory._model.records import calls_of

from .support import import_lines, stored
from .test_claude_code import reply, result, says, session, user, uses


def log(text, **fields):
    failed = result("a", text, is_error=True) | fields
    return session(user("Clean up."), reply("1", uses("a")), failed, reply("2", says("I could not.")))


@pytest.mark.parametrize(
    ("text", "fields", "status"),
    [
        ("A hook said no.", {"toolDenialKind": "permission-rule"}, "cancelled"),
        ("Not now.", {"toolDenialKind": "a-future-kind"}, "cancelled"),
        ("That folder is denied.", {"permissionDecision": {"decision": "reject"}}, "cancelled"),
        ("Sibling tool call errored", {}, "cancelled"),
        ([says("<tool_use_error>Sibling tool call errored</tool_use_error>")], {}, "cancelled"),
        ("<tool_use_error>Cancelled: parallel tool call Bash(ls) errored</tool_use_error>", {}, "cancelled"),
        ("Permission to use Bash with command rm a has been denied.", {}, "cancelled"),
        ("Exit code 3", {"permissionDecision": {"decision": "accept"}, "toolDenialKind": None}, "error"),
        ("Exit code 1\nSibling tool call errored", {}, "error"),
        ("<tool_use_error>File does not exist.</tool_use_error>", {}, "error"),
    ],
)
def test_a_call_that_was_never_run_is_cancelled(text, fields, status):
    (trace,) = formats.read(log(text, **fields))
    assert [call.status for call in calls_of(trace)] == [status]


async def test_a_denial_that_was_stored_as_an_error_is_corrected_and_is_no_pitfall():
    async with connect("runs.db", embedder=None) as store:
        await import_lines(store, log("A hook said no."))
        assert len(await store.get_pitfalls()) == 1
        report = await import_lines(store, log("A hook said no.", toolDenialKind="permission-rule"))
        assert (report.imported, report.updated, len(await stored(store))) == (0, 1, 1)
        assert await store.get_pitfalls() == []


async def test_a_correction_does_not_put_secrets_back():
    secret = "sk-" + "a1B2" * 8
    async with connect("runs.db", embedder=None, redact="secrets") as store:
        await import_lines(store, log(f"No: {secret}"))
    async with connect("runs.db", embedder=None) as store:
        await import_lines(store, log(f"No: {secret}", toolDenialKind="permission-rule"))
        assert secret not in (await stored(store))[0].model_dump_json()
