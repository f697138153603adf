"""What the manual's lines must hold for Claude Code and Codex, as those programs were seen to behave."""

import os
import re
import subprocess
import tomllib

from tests.support.examples import ROOT

PAGE = (ROOT / "docs/mcp.md").read_text("utf-8")


def test_codex_is_told_to_wait_for_the_server_and_to_go_on_if_it_fails():
    settings = [tomllib.loads(block) for block in re.findall("```toml(.*?)```", PAGE, re.S)]
    waits = [
        (each["mcp_optional_startup_grace_ms"], each["mcp_servers"]["reasoning-memory"].get("required"))
        for each in settings
    ]
    assert waits == [(10_000, None)] * 2


def test_claude_code_gets_the_server_for_every_folder_and_never_the_token_itself():
    lines = "".join(re.findall("```sh\n(claude .*?)```", PAGE, re.S))
    script = f'claude() {{ echo "$@"; }}\n{lines}'
    environment = os.environ | {"REASONING_MEMORY_TOKEN": "the-token"}
    given = subprocess.run(["sh", "-c", script], env=environment, capture_output=True, text=True, check=True).stdout
    assert given.count("--scope user") == 2
    assert "Bearer ${REASONING_MEMORY_TOKEN}" in given and "the-token" not in given
