"""A run's scope is its repository."""

import shutil
from pathlib import Path

import pytest

from reasoning_memory import connect, formats
from reasoning_memory._runtime.repository import name_in_url, scope_of_folder
from tests.formats.support import import_lines, stored
from tests.formats.test_claude_code import reply, says, session, user
from tests.formats.test_codex import ROLLOUT, id_at, line

from .support import SCOPE, clone, git


@pytest.mark.parametrize(
    "url",
    [
        "git@example.com:team/shop.git",
        "example.com:/team/shop",
        "ssh://git@example.com:2222/team/shop.git",
        "https://example.com/Team/Shop/",
        "https://ann:p@ss/word@example.com/team/shop.git?token=secret",
        "gcrypt::https://ann:secret@example.com/team/shop",
        "persistent-https://ann:secret@example.com/team/shop",
    ],
)
def test_every_spelling_of_a_remote_gives_one_name_with_no_secret(url):
    assert name_in_url(url) == SCOPE


@pytest.mark.parametrize("remote", ["git@example.com:team/shop.git", None])
def test_clones_worktrees_and_subfolders_have_one_scope(remote):
    first = clone("first clone", remote)
    git(first, "commit", "--allow-empty", "--message", "Begin")
    git(first, "worktree", "add", "../beside")
    git(first, "worktree", "add", ".worktrees/inside")
    git(".", "clone", "first clone", "second")
    git(".", "clone", Path("second").resolve().as_uri(), "third")
    folders = ["first clone", "first clone/src/gone", "first clone/.worktrees/inside", "beside", "second", "third"]
    assert {scope_of_folder(str(Path(folder).resolve())) for folder in folders} == {SCOPE if remote else str(first)}


def test_a_home_folder_in_git_does_not_make_its_projects_one(home):
    git(home, "init")
    assert scope_of_folder(str(home / "notes")) == str(home / "notes")


async def test_an_import_sets_the_scope_and_keeps_it_when_the_clone_is_gone():
    shop = clone("shop")
    (shop / "src").mkdir()
    lines = session(user("Fix it.", cwd=str(shop / "src")), reply("a", says("One.")), reply("b", says("Two.")))
    remote = {"repository_url": "https://ann:hunter2@example.com/team/shop.git"}
    async with connect(":memory:", embedder=None) as store:
        await import_lines(store, lines[:2])
        shutil.rmtree(shop)
        assert (await import_lines(store, lines)).updated == 1
        await import_lines(store, [line("session_meta", id=id_at(1), cwd="/elsewhere", git=remote), *ROLLOUT[1:]])
        traces = await stored(store)
    assert {trace.metadata["scope"] for trace in traces} == {SCOPE}
    assert "hunter2" not in str(traces)


async def test_importing_again_gives_a_scope_to_a_run_that_an_earlier_release_stored():
    lines = session(user("Fix it.", cwd=str(clone("shop"))), reply("a", says("Done.")))
    async with connect(":memory:", embedder=None) as store:
        await store.put_traces(formats.read(lines))
        await import_lines(store, lines)
        assert [trace.metadata["scope"] for trace in await stored(store)] == [SCOPE]


def test_a_remote_with_no_path_is_not_taken_for_a_folder():
    assert scope_of_folder(str(clone("shop", "https://ann:secret@git.example.com"))) == "git.example.com/"
