"""Runs whose notes misled a reader: other work taken for a fix, the wrong part of a fix shown, and causes merged."""

import pytest

from tests.recall.test_fixes import (
    FAILED_TEST,
    MENDED,
    UNDEFINED,
    call,
    edit,
    note_after,
    pitfalls_of,
    run,
    sh,
    sql,
)

FAILS, PASSES = sh("pytest", FAILED_TEST), sh("pytest")
NO_MODULE = "ModuleNotFoundError: No module named 'foo'"
BUSY = "HTTP 429 Too Many Requests"


def python(script, error=None):
    return sh(f"python - <<EOF\n{script}\nEOF", error)


def http(method, path, error=None):
    return call("http_request", error, method=method, url=f"https://a.example/{path}")


NOT_FIXED = {
    "the test is skipped": [FAILS, edit("tests/test_cart.py", "def t():", "@pytest.mark.skip\ndef t():"), PASSES],
    "the test is deleted": [FAILS, sh("rm tests/test_cart.py"), PASSES],
    "the output is dropped": [FAILS, MENDED, sh("pytest >/dev/null; echo done", result="done")],
    "another script": [
        sh('python -c "import foo; print(foo.x)"', NO_MODULE),
        sh('python -c "import sys; print(sys.path)"'),
    ],
    "another here document": [python("import foo", NO_MODULE), sh("mkdir out"), python("print(2 + 2)")],
    "another sum": [sql("select sum(price) from orders", "no such column: price"), sql("select count(*) from orders")],
    "another row": [
        sql("insert into users (name) values ('ann')", "UNIQUE constraint failed: users.name"),
        sql("insert into users (name) values ('bob')"),
    ],
    "another city": [call("get_weather", "503 Service Unavailable", city="Oslo"), call("get_weather", city="Paris")],
    "another city in Chinese": [call("get_weather", "请求超时", city="北京"), call("get_weather", city="上海")],
    "another request": [http("GET", "items", "HTTP 404"), http("POST", "notes")],
    "other work while it was busy": [http("GET", "items", BUSY), http("POST", "notes"), http("GET", "items")],
}


@pytest.mark.parametrize("case", NOT_FIXED)
async def test_other_work_is_no_fix(case):
    (pitfall,) = await pitfalls_of(run(*NOT_FIXED[case]))
    assert (pitfall.recovered, pitfall.fix) == (0, None)


FILES = " ".join(f"src/package/file_{number}.go" for number in range(12))
FIXED = {
    "Edited cart.py (-`a - b` +`a + b`), then": [FAILS, MENDED, edit("README.md", "a", "b"), PASSES],
    "Edited README.md (": [
        sh("make docs", "error: README.md has no title"),
        edit("README.md", "a", "# a"),
        sh("make docs"),
    ],
    "Edited src/a.go (+`import errors`), then": [
        sh("go build", UNDEFINED),
        call("apply_patch", input="*** Update File: src/a.go\n-func f() {\n+import errors\n+func f() {"),
        sh("go build"),
    ],
    "(-`<4 spaces>cc a.c` +`<1 tab>cc a.c`)": [
        sh("make", "Makefile:2: *** missing separator.  Stop."),
        edit("Makefile", "    cc a.c", "\tcc a.c"),
        sh("make"),
    ],
    "sed -i 1d $f": [
        sh("go build", UNDEFINED),
        sh(f"for f in {FILES}; do sed -i 1d $f; done"),
        sh("go build"),
    ],
    "(-`a - b` +`a + b`)": [
        FAILS,
        edit("cart.py", "a - b", "a + b)"),
        sh("pytest", "E   SyntaxError: unmatched ')'"),
        edit("cart.py", "a + b)", "a + b"),
        PASSES,
    ],
    "(-`a - b` +`a + b`), then": [
        FAILS,
        edit("cart.py", "a - b", "a * b"),
        sh("pytest | tail -1", result="1 failed in 1s"),
        edit("cart.py", "a * b", "a + b"),
        PASSES,
    ],
    "json.dumps": [
        python("import json\njson.dump(1)", "TypeError: dump() missing 1 required positional argument: 'fp'"),
        python("import json\njson.dumps(1)"),
    ],
    "timeout from 5 to 60": [call("export", "Timed out", timeout=5), call("export", timeout=60)],
    'model from "large" to "small"': [
        call("chat", "The model is overloaded", model="large"),
        call("chat", model="small"),
    ],
    "Called wait": [http("GET", "items", BUSY), call("wait", seconds=5), http("GET", "items")],
}


@pytest.mark.parametrize("expected", FIXED)
async def test_a_note_shows_what_mended_it(expected):
    failed = FIXED[expected][0]
    assert expected in await note_after(failed.error, failed.tool_name, run(*FIXED[expected]))


@pytest.mark.parametrize(("middle", "is_shown"), [("pip install bar", True), ("[…]", False)])
async def test_a_command_that_was_recorded_with_a_cut_has_no_note(middle, is_shown):
    remedy = sh(f"pip install wheel\n{middle}\npip install foo")
    (pitfall,) = await pitfalls_of(run(sh("pytest", NO_MODULE), remedy, PASSES), error=NO_MODULE)
    assert pitfall.fix and pitfall.worth_showing == is_shown


@pytest.mark.parametrize("cut", ["[…]", "... 40 lines truncated ..."])
async def test_an_edit_that_was_recorded_with_a_cut_has_no_diff_and_no_note(cut):
    edited = edit("cart.py", f"# Sums\nif a != No\n{cut}\nreturn c", f"# Adds up\nif a\n{cut}\nreturn c")
    (pitfall,) = await pitfalls_of(run(FAILS, edited, PASSES), error=FAILED_TEST)
    assert pitfall.fix.startswith("Edited cart.py, then tried again.") and not pitfall.worth_showing


@pytest.mark.parametrize(
    ("error", "before", "after", "is_shown"),
    [
        ("Payment method not found", "credit_card_56", "gift_card_56", False),
        ("Payment method not found", "credit_card_56", "voucher_81", False),
        ("Payment method not found", "W56", "#W56", True),
        ("Payment method not found", "card-56", "0056", True),
        ("This cannot pay for a cabin", "credit_card_56", "gift_card_81", True),
    ],
)
async def test_an_id_that_was_not_found_has_a_note_only_if_it_was_spelled_anew(error, before, after, is_shown):
    calls = call("pay", error, order="A1", payment_id=before), call("pay", order="A1", payment_id=after)
    (pitfall,) = await pitfalls_of(run(*calls))
    assert pitfall.fix and pitfall.worth_showing == is_shown


JAVAC = "A.java:{}: error: cannot find symbol\n  x;\n  ^\n  symbol:   {}\n  location: class A\n"
RUSTC = "error[E0308]: mismatched types\n --> src/main.rs:{}:9\n  |\n2 | let s: T = x;\n  |        -   ^ {}\n  |\n"
MAVEN = """[ERROR] COMPILATION ERROR :
[ERROR] Failed to execute goal org.apache.maven.plugins:maven-compiler-plugin:3.13.0:compile: Compilation failure
[ERROR] /w/src/A.java:[2,3] cannot find symbol
[ERROR]   symbol:   class List
[ERROR]   location: class A
[ERROR] -> [Help 1]
"""
KINDS = {
    JAVAC.format(2, "class List") + JAVAC.format(3, "method size()"): {
        "cannot find symbol: class List",
        "cannot find symbol: method size()",
    },
    RUSTC.format(2, "expected `String`, found `&str`") + RUSTC.format(3, "expected `u8`, found `i32`"): {
        "error[E0308]: mismatched types: expected `String`, found `&str`",
        "error[E0308]: mismatched types: expected `u8`, found `i32`",
    },
    MAVEN: {"cannot find symbol: class List"},
    "[ERROR] There is no POM here. -> [Help 1]\n[ERROR] [Help 1] http://a.example/MissingProjectException": {
        "[ERROR] There is no POM here."
    },
    "a.c:(.text+0x2a): undefined reference to `sqrt'\nb.c:(.text+0x9): undefined reference to `sqrt'": {
        "undefined reference to `sqrt'"
    },
}


@pytest.mark.parametrize("output", KINDS, ids=["javac", "rustc", "maven", "maven's help", "linker"])
async def test_a_kind_is_one_cause(output):
    assert {pitfall.pattern for pitfall in await pitfalls_of(run(sh("make", output)))} == KINDS[output]
