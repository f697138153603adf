"""`hooks install`, `uninstall` and `status`."""

import json
import os
import select
import shlex
import socket
import stat
import sys
from pathlib import Path

import pytest

from reasoning_memory._cli import common
from reasoning_memory._cli.app import build_app
from reasoning_memory.integrations._coding import stores
from reasoning_memory.integrations._coding.options import default_store, parse
from reasoning_memory.integrations._coding.passwords import shown_url
from reasoning_memory.integrations._coding.status import installed_store

from .support import SCOPE, Claude, Codex, clone, runs

APP = build_app()
THEIRS = {"type": "command", "command": "say done && reasoning-memory hook claude"}
SETTINGS = {"model": "é 日本", "hooks": {"Stop": [{"hooks": [THEIRS]}], "Other": []}, "cleanupPeriodDays": 1.5}
SAVED = {
    "plain": json.dumps(SETTINGS, indent=2, ensure_ascii=False) + "\n",
    "Notepad's": "\ufeff" + json.dumps(SETTINGS, indent=4, ensure_ascii=False).replace("\n", "\r\n"),
    "tabs and escapes": json.dumps(SETTINGS, indent="\t"),
}


@pytest.fixture
def hooks(monkeypatch, capsys):
    """Runs the command in this process, and gives all that it printed."""
    monkeypatch.setattr(common, "_take_over_process", lambda: None)

    def run(*arguments, status=None):
        monkeypatch.setattr(sys, "argv", ["reasoning-memory", "hooks", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            common.run_app(APP)
        printed = "".join(capsys.readouterr())
        assert ending.value.code == status, printed
        return printed

    return run


@pytest.fixture
def file(home):
    (home / ".claude").mkdir()
    return home / ".claude/settings.json"


def commands_in(file):
    events = json.loads(file.read_text("utf-8-sig"))["hooks"]
    return {event: [hook["command"] for group in groups for hook in group["hooks"]] for event, groups in events.items()}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_installing_twice_and_uninstalling_leaves_the_file_as_it_was(text, hooks, file):
    file.write_bytes(text.encode())
    assert default_store() in hooks("install", "claude")
    once = file.read_bytes()
    assert "already" in hooks("install", "claude") and file.read_bytes() == once
    hooks("install", "claude", "--holdout", "0.2", "--store", "my runs.db")
    theirs, ours = commands_in(file)["Stop"]
    options = parse(shlex.split(ours)[2:])
    assert (theirs, options.holdout, options.store_file) == (THEIRS["command"], 0.2, str(Path("my runs.db").resolve()))
    hooks("uninstall", "claude")
    assert file.read_bytes() == text.encode()


def test_a_linked_file_stays_linked_with_its_mode_and_the_store_is_private(hooks, file):
    (real := Path("dotfiles.json").resolve()).write_text("")
    real.chmod(0o640)
    file.symlink_to(real)
    hooks("install", "claude")
    assert file.is_symlink() and "SessionStart" in commands_in(real)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (real, Path(default_store()), Path(default_store()).parent)]
    assert modes == [0o640, 0o600, 0o700]
    real.chmod(0o444)
    assert "read-only" in hooks("uninstall", "claude", status=1)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{\n  // mine\n  "model": "opus"\n}', "line 2"),
        (b'{"hooks": {}, "hooks": {}}', "twice"),
        (b'{"hooks": {"Stop": {}}}', "must be a list"),
        (b"[]", "JSON object"),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_and_kept(data, cause, hooks, file):
    file.write_bytes(data)
    for action, status in (("install", 1), ("uninstall", 1), ("status", None)):
        printed = hooks(action, "claude", status=status)
        assert cause in printed and str(file) in printed
    assert file.read_bytes() == data and not Path(default_store()).exists()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:hunter2@HOST/runs",
        "postgresql://HOST/runs?sslmode=disable&password=hunter2",
        "memory+http://hunter2@HOST",
        "memory+http://HOST?token=hunter2",
    ],
)
def test_a_password_is_neither_written_nor_shown(url, hooks, file):
    refusal = hooks("install", "claude", "--store", url, status=1)
    assert "PGPASSWORD" in refusal and "hunter2" not in refusal and not file.exists()
    assert "HOST" in shown_url(url) and "hunter2" not in shown_url(url)


def test_status_hides_a_password_that_was_typed_into_the_settings(hooks, file):
    by_hand = {"type": "command", "command": "reasoning-memory hook claude --store unknown://ann:hunter2@db/runs"}
    file.write_text(json.dumps({"hooks": {"Stop": [{"hooks": [by_hand]}]}}))
    status = hooks("status", "claude")
    assert "unknown://db/runs" in status and "no hook for SessionStart" in status and "hunter2" not in status


def test_a_project_gets_hooks_at_its_top_that_are_not_for_sharing(hooks, file, monkeypatch):
    (deep := clone("shop") / "src").mkdir()
    monkeypatch.chdir(deep)
    hooks("install", "claude", "--project")
    assert "Stop" in commands_in(deep.parent / ".claude/settings.local.json") and not file.exists()
    assert "add --project" in hooks("uninstall", "claude")


def test_earlier_sessions_are_offered_and_status_counts_them(hooks, file, monkeypatch):
    session = Claude(shop := clone("shop"))
    session.transcript = file.with_name("projects") / "shop/session.jsonl"
    session.transcript.parent.mkdir(parents=True)
    session.write(session.line("user", "Use the key sk-proj-abcdefghijklmnopqrstuvwxyz123456"))
    assert "not installed" in hooks("status")
    assert "reasoning-memory import" in hooks("install", "claude") and runs() == []
    hooks("install", "claude", "--import", "--embedder", "none")
    assert ["sk-proj" in trace.task for trace in runs(scope=SCOPE)] == [False]
    session.send("Stop")
    monkeypatch.chdir(shop)
    status = hooks("status", "claude")
    assert "1, of which 1 in this scope" in status and f"Stop in {shop}" in status and "problem" not in status


def test_codex_has_to_trust_the_hooks_and_its_other_settings_are_only_read(hooks, home, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(folder := home / "codex"))
    assert "trust them" in hooks("install", "codex") and "does not trust" in hooks("status", "codex")
    events = ("session_start", "user_prompt_submit", "post_tool_use", "stop", "subagent_stop", "session_end")
    entries = [f'[hooks.state."{folder}/hooks.json:{event}:0:0"]  # mine\r\ntrusted_hash = "x"\r\n' for event in events]
    (folder / "config.toml").write_bytes(config := "".join(entries).encode())
    status = hooks("status", "codex")
    assert "problem" not in status and "not downloaded" in status
    hooks("uninstall", "codex")
    assert (folder / "config.toml").read_bytes() == config and (folder / "hooks.json").read_text() == "{}\n"


def test_a_command_that_does_more_than_run_ours_is_the_users(hooks, file):
    ours = "reasoning-memory hook claude --store my.db"
    theirs = [f"{ours}{more}" for more in ("; say done", "&&say done", "|tee log", " >> log", "\nsay done", " &")]
    theirs.append("~/bin/reasoning-memory.sh hook claude")
    file.write_text(json.dumps({"hooks": {"Stop": [{"hooks": [{"command": command} for command in theirs]}]}}))
    hooks("install", "claude", "--store", "Ann's runs; old & (new).db")
    assert len(commands_in(file)["Stop"]) == len(theirs) + 1
    hooks("uninstall", "claude")
    assert commands_in(file) == {"Stop": theirs}


def test_what_is_saved_while_the_store_opens_is_kept(hooks, file, monkeypatch):
    open_store = stores.open_for_hooks

    async def open_slowly(*arguments):
        file.write_text('{"model": "opus"}')
        return await open_store(*arguments)

    monkeypatch.setattr(stores, "open_for_hooks", open_slowly)
    hooks("install", "claude")
    assert json.loads(file.read_text()).keys() == {"model", "hooks"}


def test_the_file_keeps_its_owner_and_group(hooks, file):
    file.write_text("{}")
    owner = (1234, 5678) if os.getuid() == 0 else (os.getuid(), max(os.getgroups(), default=os.getgid()))
    os.chown(file, *owner)
    hooks("install", "claude")
    assert (file.stat().st_uid, file.stat().st_gid) == owner


def test_a_server_that_came_with_a_clone_is_not_contacted(hooks, monkeypatch):
    monkeypatch.chdir(clone("shop"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"memory+http://127.0.0.1:{server.getsockname()[1]}"
        theirs = {"command": f"reasoning-memory hook codex --store {url} --holdout 0.2"}
        Path(".codex").mkdir()
        Path(".codex/hooks.json").write_text(json.dumps({"hooks": {"Stop": [{"hooks": [theirs]}]}}))
        status = hooks("status", "codex")
        assert "not opened" in status and installed_store() is None
        assert select.select([server], [], [], 0)[0] == []
    assert f"install codex --store {url} --holdout 0.2 --project`" in status
    Codex(Path.cwd(), "--store", url).send("Stop")
    assert installed_store() == url


def test_uninstalling_warns_that_codex_may_no_longer_trust_the_users_hooks(hooks, home):
    hooks("install", "codex")
    settings = json.loads((file := home / ".codex/hooks.json").read_text())
    settings["hooks"]["Stop"].append({"hooks": [THEIRS]})
    file.write_text(json.dumps(settings))
    assert "trust your own again" in hooks("uninstall", "codex")
