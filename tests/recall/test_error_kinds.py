"""Kinds of error, on the outputs of many programs. The outputs were written for these tests."""

import pytest

from reasoning_memory import ToolCall
from reasoning_memory._index.failures.patterns import fits_loosely, kinds_in
from reasoning_memory._index.failures.statements import error_text
from reasoning_memory.formats._results import end_call


def patterns(error, **arguments):
    return [kind.pattern for kind in kinds_in(error, arguments)]


PYTEST = """Exit code 2
============================= test session starts ==============================
platform linux -- Python 3.12.1, pytest-8.0.0
collected 0 items / 1 error
==================================== ERRORS ====================================
_____________________ ERROR collecting tests/test_api.py ______________________
ImportError while importing test module '/app/tests/test_api.py'.
Hint: make sure your test modules/packages have valid Python names.
tests/test_api.py:3: in <module>
    import psycopg2
E   ModuleNotFoundError: No module named 'psycopg2'
=========================== short test summary info ============================
ERROR tests/test_api.py
!!!!!!!!!!!!!!!!!!!! Interrupted: 1 error during collection !!!!!!!!!!!!!!!!!!!!
=============================== 1 error in 0.12s ==============================="""
FAILED_ASSERTION = """    def test_total():
>       assert total([1, 2]) == 4
E       assert 3 == 4

tests/test_cart.py:8: AssertionError
FAILED tests/test_cart.py::test_total - assert 3 == 4
1 failed, 12 passed in 0.31s"""
NODE = """> shop@1.0.0 start
> node index.js

node:internal/modules/cjs/loader:1147
  throw err;
  ^
Error: Cannot find module 'express'
Require stack:
- /app/index.js
    at Module._load (node:internal/modules/cjs/loader:985:27)
npm ERR! code ELIFECYCLE
npm ERR! A complete log of this run can be found in: /root/.npm/_logs/debug-0.log"""
RUST = """   Compiling shop v0.1.0 (/work/shop)
warning: unused variable: `x`
error[E0432]: unresolved import `serde_json`
 --> src/main.rs:1:5
  |
1 | use serde_json::Value;
  |     ^^^^^^^^^^ use of undeclared crate or module `serde_json`
For more information about this error, try `rustc --explain E0432`.
error: could not compile `shop` (bin "shop") due to 1 previous error"""
DOCKER = """#7 [3/5] RUN pip install -r requirements.txt
#7 1.203 ERROR: No matching distribution found for boto3x
#7 ERROR: process "/bin/sh -c pip install -r requirements.txt" did not complete successfully: exit code: 1"""
MAKE = (
    "cc -c main.c\nmain.c:1:10: fatal error: x11/xlib.h: No such file or directory\nmake: *** [Makefile:3: all] Error 1"
)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (PYTEST, ["ModuleNotFoundError: No module named 'psycopg2'"]),
        (FAILED_ASSERTION, ["FAILED tests/test_cart.py::test_total"]),
        (NODE, ["Cannot find module 'express'"]),
        (RUST, ["error[E0432]: unresolved import `serde_json`"]),
        (DOCKER, ["No matching distribution found for boto3x"]),
        (MAKE, ["fatal error: x11/xlib.h: No such file or directory"]),
        (
            "src/a.ts(3,7): error TS2304: Cannot find name 'foo'.\nFound 1 error.",
            ["error TS2304: Cannot find name 'foo'."],
        ),
        ("# shop\n./a.go:3:2: undefined: fmt\n./b.go:9:1: undefined: os\nFAIL", ["undefined: fmt", "undefined: os"]),
        ("/bin/sh: 1: jq: not found\nmake: *** [all] Error 127", ["jq: not found"]),
        ("Switching\nfatal: not a git repository\nhint: run git init", ["fatal: not a git repository"]),
        ('ERROR:  column "x" does not exist\nLINE 1: SELECT x\n               ^', ['column "x" does not exist']),
        ({"stdout": "starting\nloading", "stderr": "Error: disk full", "exit_code": 1}, ["disk full"]),
        ('{\n "status": 429,\n "request": "req_8f3"\n}', ["status: 429, request: <value>"]),
        ("Сборка 1.2\nшаг 1\nшаг 2\nОшибка: нет места на диске\nГотово", ["Ошибка: нет места на диске"]),  # noqa: RUF001
        ("เริ่ม\nหนึ่ง\nสอง\nดิสก์เต็ม\nExit code 1", ["ดิสก์เต็ม"]),
        ("Invalid arguments:\n  seat is required\nExit code 1", ["Invalid arguments: seat is required"]),
        (
            "ValidationError: 1 validation error for Trip\nday\n  Field required [type=missing, input_value={}]",
            ["ValidationError: <value> validation error for Trip day Field required"],
        ),
        ("Command failed with exit code 1: fatal: no remote", ["fatal: no remote"]),
        ("F401 `os` is unused\n --> a.py:1:8\n  |\nFound 1 error.\n1 fixable", ["<value> is unused"]),
        ("[ERROR] /a/B.java:[3,8] not a statement\n[ERROR] -> [Help 1]", ["not a statement"]),
        ("Error: 404", ["404"]),
        ("Exit code 1", ["Exit code 1"]),
    ],
)
def test_a_kind_comes_from_the_lines_that_state_the_error(output, expected):
    assert patterns(output) == expected


@pytest.mark.parametrize(
    ("template", "names"),
    [
        ("ModuleNotFoundError: No module named '{}'", ["boto3", "psycopg2", "yaml"]),
        ("Error: Cannot find module '{}'", ["./lib/a", "./lib/b", "@aws/s3"]),
        ("a.go:3:2: no required module provides package {}; to add it:", ["github.com/a/b", "github.com/c/d"]),
        ("bash: line 1: {}: command not found", ["python3", "pip3", "jq"]),
        ("NameError: name '{}' is not defined", ["df2", "df3"]),
        ("zsh: command not found: {}", ["python3", "pip3"]),
        ("sh: 1: {}: not found", ["python3", "pip3"]),
        ("sqlite3.OperationalError: no such table: {}", ["users", "orders", "sales_2023", "sales_2024"]),
        ("no such column: {}", ["t1.name", "t1.city", "address2"]),
        ('psycopg2.errors.UndefinedTable: relation "{}" does not exist', ["users", "s3_files", "v2_orders"]),
        ("ERROR 1146 (42S02) at line 1: Table '{}' doesn't exist", ["shop.users", "shop2.orders"]),
        ("(1054, \"Unknown column '{}' in 'field list'\")", ["line1", "line2"]),
        ("make: *** No rule to make target '{}'.  Stop.", ["e2e", "i18n"]),
    ],
)
def test_missing_things_of_different_names_are_different_causes(template, names):
    # Even where the call gave the name.
    assert len({tuple(patterns(template.format(name), name=name)) for name in names}) == len(names)


@pytest.mark.parametrize(
    ("template", "values"),
    [
        ("Order {} not found", ["A1", "#W2378156", "ord_9f3"]),
        ("Package {} not found", ["PK123", "PK9"]),
        ("cat: {}: No such file or directory", ["a.txt", "src/b.py", "/etc/c"]),
        ("邮箱{}已被注册", ["a@x.com", "bob@y.cn"]),
        ("文件{}不存在", ["/tmp/a.txt", "/srv/数据/b.csv"]),
        ("Заказ {} не найден", ["17", "A-9"]),
        ("الطلب {} غير موجود", ["١٢٣", "77"]),
    ],
)
def test_errors_that_differ_in_an_id_are_one_kind(template, values):
    assert len({tuple(patterns(template.format(value))) for value in values}) == 1


def test_an_address_does_not_swallow_a_script_without_spaces():
    assert patterns("邮箱a@x.com已被注册") + patterns("余额不足请联系b@y.com充值") == [
        "邮箱<value>已被注册",
        "余额不足请联系<value>充值",
    ]


@pytest.mark.parametrize(
    ("template", "names"),
    [
        ("用户{}不存在", ["张三", "欧阳娜娜"]),
        ("ユーザー{}が見つかりません", ["田中", "さくら"]),
        ("사용자 {}를 찾을 수 없습니다", ["김철수", "이영희"]),
        ("Пользователь {} не найден", ["Иван", "Мария"]),
    ],
)
def test_a_name_that_the_call_gave_is_set_aside_in_any_script(template, names):
    (pattern,) = {patterns(template.format(name), name=name)[0] for name in names}
    assert pattern == template.format("<value>") and fits_loosely(pattern, template.format(names[1]))


def test_an_error_far_into_a_result_is_read_and_kept():
    output = "Exit code 1\n" + "compiling a file\n" * 500 + "a.c:1:2: error: disk full\n" + "cleaning up\n" * 500
    old_row = ToolCall(tool_name="sh", status="error", result=output, error=output[:999] + "…")
    end_call(imported := ToolCall(tool_name="sh"), output, old_row.status)
    assert len(imported.error) <= 1000
    exit_code_only = ToolCall(tool_name="sh", status="error", result={"stderr": output}, error="Command failed")
    for text in (imported.error, *map(error_text, (old_row, imported, exit_code_only))):
        assert patterns(text) == ["disk full"]


@pytest.mark.parametrize("unit", ["a", "a/", "a.", "1-", " ", "a@", "\\", "error ", "Error: x{}\n", "张", '{"a":'])
def test_a_huge_output_gives_a_few_short_kinds(unit):
    found = patterns("".join(unit.format(n) if "\n" in unit else unit for n in range(300_000)) + "\nfatal: no disk")
    assert 0 < len(found) <= 8 and max(map(len, found)) < 500
