"""Which runs edited this file?"""

import asyncio
import json
import shlex

import pytest
from mcp import Client

from reasoning_memory import connect
from reasoning_memory._server.mcp.server import build_server
from reasoning_memory.integrations._coding.edits import runs_that_edited
from reasoning_memory.integrations._coding.options import default_store
from tests.support.examples import command

from .support import Claude, Codex, clone

PATCH = "*** Begin Patch\n*** Update File: cart.py\n@@\n-tax = 4\n+tax = 5\n*** End Patch"


@pytest.fixture
def shop():
    """A clone, and a store with runs from others."""
    first, second = clone("first"), clone("second clone")
    (first / "src").mkdir()

    def turn(session, task, work):
        session.start()
        session.prompt(task)
        work(session)
        session.stop()

    def claude(task, tool, file, folder=first, failed=False, **arguments):
        turn(Claude(folder), task, lambda s: s.call(tool, {"file_path": str(file), **arguments}, failed=failed))

    change = {"old_string": "tax = 1", "new_string": "tax = 2"}
    claude("Write it", "Write", first / "src/cart.py", content="tax = 1\n")
    claude("From a subfolder", "Edit", first / "src/cart.py", first / "src", **change)
    claude("In a worktree", "MultiEdit", first / ".worktrees/fix/src/cart.py", edits=[change])
    claude("Only read", "Read", first / "src/cart.py")
    claude("Failed", "Edit", first / "src/cart.py", failed=True, **change)
    claude("Named in the text", "Write", first / "README.md", content="See src/cart.py")
    claude("A longer name", "Edit", first / "src/old_cart.py", **change)
    claude("A namesake", "Edit", first / "docs/src/cart.py", **change)
    claude("Another repository", "Edit", "src/cart.py", clone("blog", "git@example.com:team/blog.git"), **change)
    changes = {str(second / "src/cart.py"): {"type": "update", "unified_diff": "@@ -1 +1 @@\n-tax = 2\n+tax = 3\n"}}
    turn(Codex(second), "From a script", lambda s: s.script(type="FileChange", changes=changes))
    turn(Codex(first / "src"), "With a patch", lambda s: s.call("apply_patch", PATCH))
    return second


def test_one_command_and_one_call_give_the_task_and_the_edit(shop):
    (shop / "src").mkdir()
    (shop / "src/cart.py").touch()
    found = json.loads(command("edits", "cart.py", "--json", cwd=shop / "src").stdout)
    assert [(run["task"], edit["removed"], edit["added"]) for run in found for edit in run["edits"]] == [
        ("With a patch", ["tax = 4"], ["tax = 5"]),
        ("From a script", ["tax = 2"], ["tax = 3"]),
        ("In a worktree", ["tax = 1"], ["tax = 2"]),
        ("From a subfolder", ["tax = 1"], ["tax = 2"]),
        ("Write it", [], ["tax = 1"]),
    ]

    async def ask(**arguments):
        async with connect(default_store(), embedder=None) as store, Client(build_server(store)) as client:
            return (await client.call_tool("find_runs", arguments)).content[0].text

    newest = asyncio.run(ask(edited_file="cart.py", limit=1))
    assert "Task: With a patch\nEdit in step 1: apply_patch src/cart.py\nLine: - tax = 4\nLine: + tax = 5" in newest
    assert asyncio.run(ask(edited_file="cart.py", limit=20)).count("Task: ") == 7
    assert asyncio.run(ask(edited_file="C:\\work\\shop\\README.md")).count("Task: ") == 1
    assert "not both" in asyncio.run(ask(edited_file="cart.py", query="tax"))


def test_a_command_that_misses_the_hooks_store_names_it(shop):
    flag = f"--store {shlex.quote(default_store())}"
    assert flag in command("list", cwd=shop).stderr
    taught = command("teach", "Use pnpm.", "--embedder", "none", cwd=shop).stderr
    assert "reasoning.db, a new store" in taught and flag in taught
    assert flag in command("edits", "cart.py", cwd=shop).stderr
    assert not command("teach", "Use pnpm.", "--embedder", "none", "--store", default_store(), cwd=shop).stderr


def test_a_file_at_the_top_is_told_from_its_namesakes(home):
    shop, other, blog = clone("shop"), clone("other"), clone("blog", "git@example.com:team/blog.git")
    files = {
        "Top": (shop, shop / "CLAUDE.md"),
        "In a worktree beside": (shop, shop.with_name("shop-fix") / "CLAUDE.md"),
        "Docs": (other, other / "docs/CLAUDE.md"),
        "The user's own": (shop, home / ".claude/CLAUDE.md"),
        "Another repository": (blog, blog / "CLAUDE.md"),
    }
    for task, (folder, file) in files.items():
        session = Claude(folder)
        session.write(session.line("user", task))
        session.call("Write", {"file_path": str(file), "content": "Be brief."})
        session.stop()

    async def tasks(path):
        async with connect(default_store(), embedder=None) as store:
            return {run.trace.task for run in await runs_that_edited(store, str(path), 10)}

    assert asyncio.run(tasks(other / "CLAUDE.md")) == {"Top", "In a worktree beside"}
    assert asyncio.run(tasks(shop / "docs/CLAUDE.md")) == {"Docs"}
    assert asyncio.run(tasks("CLAUDE.md")) == files.keys()
