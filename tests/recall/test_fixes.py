"""What counts as a fix, how it is worded, and when a note follows an error."""

from datetime import UTC, datetime

import pytest

from reasoning_memory import ReasoningStep, ReasoningTrace, ToolCall, connect
from reasoning_memory._ingest.loop import Loop
from reasoning_memory._model.records import UNTIMED_KEY
from tests.support.examples import command

REFUSED = "Exit code 2\npsql: error: connection to server failed: Connection refused\nmake: *** [migrate] Error 2"
UNDEFINED = "Exit code 1\nsrc/a.go:3:2: undefined: errors"
FAILED_TEST = "FAILED tests/test_cart.py::test_total - assert 3 == 4\n1 failed, 2 passed"


def call(tool, error=None, result=None, **arguments):
    return ToolCall(
        tool_name=tool, arguments=arguments, error=error, result=result, status="error" if error else "success"
    )


def sh(command, error=None, result=""):
    return call("Bash", error, result, command=command)


def sql(query, error=None):
    return call("run_sql", error, query=query)


def edit(file, old, new, error=None):
    return call("Edit", error, file_path=file, old_string=old, new_string=new)


def run(*steps, day=1, **fields):
    """A step is one call, or a list of those that were made together."""
    steps = [ReasoningStep(tool_calls=step if isinstance(step, list) else [step]) for step in steps]
    return ReasoningTrace(
        session_id="s", task="task", steps=steps, started_at=datetime(2026, 3, day, tzinfo=UTC), **fields
    )


async def pitfalls_of(*runs, **options):
    async with connect(":memory:", embedder=None) as store:
        await store.put_traces(runs)
        return await store.get_pitfalls(**options)


async def note_after(error, tool, *runs):
    async with connect(":memory:", embedder=None) as store:
        await store.put_traces(runs)
        return await Loop(lambda work: work(store), recall=1).begin(None).pitfall(tool, error)


async def test_the_fix_is_what_was_done_before_the_same_command_worked():
    calls = [sh("make migrate", REFUSED), sh("ls"), sh("systemctl start postgresql"), sh("make migrate")]
    (pitfall,) = await pitfalls_of(run(*calls))
    assert pitfall.fix == "Ran `systemctl start postgresql`, then tried again. Confirmed by 1 run, on 2026-03-01."
    assert [each.id for each in pitfall.fix_calls] == [each.id for each in calls[2:]] and pitfall.recovered == 1


async def test_a_fix_from_a_log_with_no_times_does_not_pass_for_a_recent_one():
    calls = [sh("make migrate", REFUSED), sh("systemctl start postgresql"), sh("make migrate")]
    (pitfall,) = await pitfalls_of(run(*calls, metadata={UNTIMED_KEY: True}))
    assert pitfall.fix.endswith("Confirmed by 1 run, imported on 2026-03-01.")


COLUMNS = ", ".join(f"o.column_{letter}" for letter in "abcdefghijklmnop")
FOLDER = "/srv/" + "a_long_folder/" * 12
FIXED = {
    "ran `pip install PyYAML`": [
        sh("python app.py", "ModuleNotFoundError: No module named 'yaml'"),
        sh("pip list | grep -i yaml"),
        sh("pip install PyYAML"),
        sh("python app.py"),
    ],
    'to "python3 app.py"': [sh("python app.py", "bash: python: command not found"), sh("python3 app.py")],
    'to "uv run pytest"': [sh("pytest", "bash: pytest: command not found"), sh("uv run pytest")],
    'to "cd web && npm test"': [sh("npm test", "npm error Missing script: test"), sh("ls"), sh("cd web && npm test")],
    "--legacy-peer-deps": [
        sh("npm install", "npm ERR! ERESOLVE unable to resolve dependency tree"),
        sh("npm install --legacy-peer-deps"),
    ],
    "8081:80": [
        sh("docker run -p 8080:80 web", "docker: Bind for 0.0.0.0:8080 failed: port is already allocated."),
        sh("docker ps"),
        sh("docker run -p 8081:80 web"),
    ],
    "ran `git pull --rebase`": [
        sh("git push", " ! [rejected] main -> main (fetch first)"),
        sh("git status"),
        sh("git pull --rebase"),
        sh("git push"),
    ],
    "ran `cargo add serde`": [
        sh("cargo build", "error[E0432]: unresolved import `serde`"),
        sh("cargo add serde"),
        sh("cargo build 2>&1 | tail -5", result="Finished dev profile"),
    ],
    "ran `docker compose up -d db`": [
        sh("pytest", "E   ConnectionRefusedError: [Errno 111] Connection refused"),
        sh("docker compose up -d db"),
        sh("pytest -q"),
    ],
    'edited src/a.go (+`"errors"`)': [
        sh("go build ./...", UNDEFINED),
        call("Read", file_path="src/a.go"),
        edit("README.md", "a", "b"),
        edit("src/a.go", '"fmt"', '"errors"\n"fmt"'),
        sh("go build ./..."),
    ],
    "edited cart.py (-`return a - b` +`return a + b`)": [
        sh("pytest", FAILED_TEST),
        edit("cart.py", "def total():\n    return a - b", "def total():\n    return a + b"),
        sh("ruff check ."),
        sh("pytest -v"),
    ],
    "edited cart.py (-`x = 1` +`x = 2`)": [
        call("shell", FAILED_TEST, command=["bash", "-lc", "pytest"]),
        call("apply_patch", input="*** Begin Patch\n*** Update File: cart.py\n@@\n-x = 1\n+x = 2\n*** End Patch"),
        call("shell", command=["bash", "-lc", "pytest"]),
    ],
    'from "… ORDER BY o.created" to "… ORDER BY o.created_at"': [
        sql(f"SELECT {COLUMNS} FROM orders o ORDER BY o.created", "no such column: o.created"),
        sql("PRAGMA table_info(orders)"),
        sql("SELECT * FROM orders LIMIT 3"),
        sql(f"SELECT {COLUMNS} FROM orders o ORDER BY o.created_at"),
    ],
    "ran `create table logs (a)`": [
        sql("INSERT INTO logs VALUES (1)", "no such table: logs"),
        sql("CREATE TABLE logs (a)"),
        sql("INSERT INTO logs VALUES (1)"),
    ],
    'settings.yml" to "…': [
        call("read_file", "No such file", path=f"{FOLDER}settings.yml"),
        call("read_file", path=f"{FOLDER}settings.yaml"),
    ],
    "called refresh_token, then tried again": [
        call("http", "HTTP 401: token expired", method="POST", url="https://a.example/x"),
        call("http", method="GET", url="https://a.example/health"),
        call("refresh_token"),
        call("http", method="POST", url="https://a.example/x"),
    ],
    'to "wget https://a.example/f"': [
        sh("curl -O https://a.example/f", "bash: curl: command not found"),
        sh("wget https://a.example/f"),
    ],
    'tool from "send_sms" to "send_email"': [call("send_sms", "No credit", to="ann"), call("send_email", to="ann")],
    "a plain retry worked": [call("pay", "HTTP 503", sum=1), call("get_status"), call("pay", sum=1)],
}


@pytest.mark.parametrize("expected", FIXED)
async def test_a_fix_shows_what_changed(expected):
    (pitfall,) = await pitfalls_of(run(*FIXED[expected]))
    assert expected.lower() in pitfall.fix.lower() and len(pitfall.fix) < 220
    assert pitfall.recovered == 1 and pitfall.fix_calls[-1].id == FIXED[expected][-1].id


MENDED = edit("cart.py", "a - b", "a + b")
NOT_FIXED = {
    "a look follows": [sh("make migrate", REFUSED), sh("git status"), sh("cat Makefile")],
    "another target": [sh("make migrate", REFUSED), sh("make clean")],
    "a dry run": [sh("make migrate", REFUSED), sh("make migrate --dry-run")],
    "a dry run in short": [sh("make migrate", REFUSED), sh("make -n migrate")],
    "asking for help": [sh("tool sync -x", "unknown flag: -x"), sh("tool sync --help")],
    "the same step": [[call("cancel", "No such order", id="A1"), call("cancel", id="B2")]],
    "a remedy in the same step": [[sh("make", "cc: cannot find x"), sh("apt install x")], sh("ls"), sh("make")],
    "another lookup": [call("get_order", "Order A1 not found", id="A1"), call("get_order", id="B2")],
    "another order": [
        call("cancel_order", "It has been shipped", order_id="A1"),
        call("cancel_order", order_id="B2"),
    ],
    "another tool's work": [call("cancel_order", "Shipped", id="A1"), call("refund_order", id="A1")],
    "another file": [call("Read", "File does not exist.", file_path="/a/x.py"), call("Read", file_path="/a/main.py")],
    "another listing": [sh("ls src/app", "ls: src/app: No such file or directory"), sh("ls src/api")],
    "a look at the schema": [sql("SELECT nme FROM users", "no such column: nme"), sql("SELECT * FROM users")],
    "another query": [sql("SELECT nme FROM users", "no such column: nme"), sql("SELECT sum(total) FROM orders")],
    "a pipe hides the failure": [sh("pytest", FAILED_TEST), MENDED, sh("pytest | tail -3", result=FAILED_TEST)],
    "a pipe hides another": [sh("pytest", FAILED_TEST), MENDED, sh("pytest | tail -1", result="2 failed in 1s")],
    "a pipe cuts the end off": [sh("pytest", FAILED_TEST), MENDED, sh("pytest | head -2", result="starting\n3 items")],
    "a pipe keeps only good news": [sh("pytest", FAILED_TEST), MENDED, sh("pytest | grep PASS", result="a PASSED")],
    "the exit code is dropped": [sh("pytest", FAILED_TEST), MENDED, sh("pytest || true", result=FAILED_TEST)],
    "the exit code is in the result": [
        sh("pytest", FAILED_TEST),
        MENDED,
        sh("pytest", result={"output": "", "exit_code": 1}),
    ],
    "other tests": [sh("pytest tests/a.py", FAILED_TEST), MENDED, sh("pytest tests/b.py")],
    "the test is left out": [sh("pytest", FAILED_TEST), sh("pytest -k 'not total'")],
    "only the other half": [
        sh("make test && make lint", "--- FAIL: TestA (0s)\nmake: test failed"),
        MENDED,
        sh("make lint"),
    ],
    "something unseen": [sh("go build", UNDEFINED), call("Task", prompt="mend it"), sh("go build")],
    "too much at once": [sh("pytest", FAILED_TEST), *(edit(f"{n}.py", "a", "b") for n in range(5)), sh("pytest")],
    "an error in a result": [call("pay", "Declined", card="a"), call("pay", result={"error": "Declined"}, card="b")],
}


@pytest.mark.parametrize("case", NOT_FIXED)
async def test_what_is_no_fix(case):
    (pitfall,) = await pitfalls_of(run(*NOT_FIXED[case]))
    assert (pitfall.recovered, pitfall.fix, pitfall.fix_calls, pitfall.worth_showing) == (0, None, [], False)


async def test_a_run_that_was_judged_a_failure_has_no_fix():
    calls = call("refund", "Too large", amount=5000), call("refund", amount=499)
    (pitfall,) = await pitfalls_of(run(*calls, success=False))
    assert (pitfall.count, pitfall.recovered, pitfall.fix) == (1, 0, None)


async def test_each_error_of_an_output_gets_its_own_edit():
    both = f"{UNDEFINED}\nsrc/a.go:9:2: undefined: os"
    edits = [edit("/repo/src/a.go", ")", f'"{name}"\n)') for name in ("errors", "os")]
    found = await pitfalls_of(run(sh("go vet", both), *edits, sh("go vet")), error=both)
    assert [(each.pattern, each.fix_calls[0].id) for each in found] == [
        ("undefined: errors", edits[0].id),
        ("undefined: os", edits[1].id),
    ]


async def test_most_runs_outvote_a_newer_one_and_newer_wins_a_tie():
    def mended_by(remedy, day):
        return run(sh("make migrate", REFUSED), sh(remedy), sh("make migrate"), day=day)

    runs = [mended_by("db up", 1), mended_by("db up", 2), mended_by("vpn on", 3)]
    assert (await pitfalls_of(*runs))[0].fix.endswith(
        "`db up`, then tried again. Confirmed by 2 runs, last on 2026-03-02."
    )
    assert "vpn on" in (await pitfalls_of(*runs, mended_by("vpn on", 1)))[0].fix
    assert "200 or more runs" in (await pitfalls_of(*(mended_by("db up", 1) for _ in range(201))))[0].fix


@pytest.mark.parametrize(
    "calls",
    [
        [sh("make migrate", REFUSED)],
        [sh("go test", "go: updates needed; to update it:\n\tgo mod tidy"), sh("go mod tidy"), sh("go test")],
        [sh("git stats", "git: 'stats' is not a command. Did you mean status?"), sh("git status")],
        [call("book", "Busy, try again", seat=1), call("book", seat=1)],
        [call("book", "Flight HAT030 is full", flight="HAT030"), call("book", flight="HAT271")],
        [call("pay", "The price is 375, but 299 was paid", amount=299), call("pay", amount=375)],
        [call("open", "Too large. Use limit.", name="a"), call("open", name="a", limit=10)],
        [sh("pytest", FAILED_TEST), edit("cart.py", "\n".join("abcdef"), "\n".join("uvwxyz")), sh("pytest")],
        [sh("./check.sh", "Exit code 1"), sh("touch x"), sh("./check.sh")],
    ],
)
async def test_no_note_follows_if_it_adds_nothing_to_the_error(calls):
    assert await note_after(calls[0].error, calls[0].tool_name, run(*calls)) == ""


async def test_a_note_follows_the_same_error_under_another_banner():
    earlier = run(*FIXED["ran `pip install PyYAML`"])
    output = "starting worker\n" * 300 + "ModuleNotFoundError: No module named '{}'\nmake: *** [run] Error 1"
    note = await note_after(output.format("yaml"), "Bash", earlier)
    assert "`pip install PyYAML`" in note and "Confirmed by 1 run" in note
    assert await note_after(output.format("boto3"), "Bash", earlier) == ""


async def test_a_note_on_one_missing_file_does_not_follow_another():
    missing = "cat: {}: No such file or directory"
    earlier = run(sh("cat conf/app.yml", missing.format("conf/app.yml")), sh("cat conf/app.yaml"))
    assert "app.yaml" in await note_after(missing.format("conf/app.yml"), "Bash", earlier)
    assert await note_after(missing.format("docs/notes.md"), "Bash", earlier) == ""


async def test_a_note_shows_the_form_of_an_id_and_not_the_id():
    earlier = run(call("pay", "Vouchers are not allowed", by="voucher_9380982"), call("pay", by="card_5634230"))
    assert 'to "card_<value>"' in await note_after("Vouchers are not allowed", "pay", earlier)


async def test_the_command_takes_a_scope():
    async with connect(embedder=None) as store:
        await store.put_traces([run(sh("make", f"{name} broke"), metadata={"scope": name}) for name in ("web", "api")])
    shown = command("pitfalls", "--scope", "web").stdout
    assert "web broke" in shown and "api broke" not in shown
