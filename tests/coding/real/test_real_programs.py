"""Claude Code and Codex themselves, with our hooks, against a scripted model."""

import json
import os

import pytest

from reasoning_memory._model.marker import OPENING
from tests.coding.support import SCOPE, clone, runs
from tests.support.examples import command

from .model import THOUGHT
from .programs import installed, run_session

pytestmark = pytest.mark.slow
LONG_ONLY = pytest.mark.long

ERROR, FIX = "error: the database has no schema", "sh setup-schema.sh"
FILES = {"migrate.sh": f"test -f schema || {{ echo '{ERROR}'; exit 1; }}", "setup-schema.sh": "touch schema"}
# With the first, Codex has the model write scripts that call its tools.
CODE_MODEL, PLAIN_MODEL = "gpt-6.1-sol", "unknown"


@pytest.fixture(scope="session")
def executable(request):
    """Before the environment is emptied, since npm needs its own."""
    return installed(request.param)


def with_programs(*cases):
    """Each case is a program, a model and its marks."""
    cases = [
        pytest.param(program, program, model, marks=marks, id=f"{program}-{model}") for program, model, marks in cases
    ]
    return pytest.mark.parametrize(("executable", "program", "model"), cases, indirect=["executable"])


@pytest.fixture
def work(executable, program, model, home):
    """Installs the hooks. Gives a function that runs a session in a new clone."""
    # A busy machine may take longer than a second.
    command("hooks", "install", program, "--timeout", "60", "--embedder", "none")

    def run(name, script):
        folder = clone(home / name)
        for file, text in FILES.items():
            (folder / file).write_text(text)
        return run_session(program, executable, dict(os.environ), folder, script, model)

    return run


@with_programs(("codex", CODE_MODEL, []), ("codex", PLAIN_MODEL, LONG_ONLY), ("claude", "default", LONG_ONLY))
def test_what_got_past_an_error_reaches_the_model_beside_that_error_in_the_next_session(work, program, home):
    first = work("one clone", {"Migrate the database": ["sh migrate.sh", FIX, "sh migrate.sh"]})
    assert OPENING not in json.dumps(first)

    before, after = work("another clone", {"Add a column for gift notes": ["sh migrate.sh"]})[-2:]
    assert FIX not in json.dumps(before)
    assert ERROR in (news := json.dumps(after[len(before) :])) and f"Ran `{FIX}`" in news

    recorded = runs(scope=SCOPE)
    assert [trace.task for trace in recorded] == ["Migrate the database", "Add a column for gift notes"]
    assert recorded[0].steps[0].thought == THOUGHT
    assert recorded[1].metadata["recalled"] == [str(recorded[0].id)] and FIX not in recorded[1].model_dump_json()
    status = command("hooks", "status", program).stdout
    assert "problem" not in status and "last error     none" in status
    assert "Imported 0 traces" in command("hooks", "install", program, "--import", "--embedder", "none").stdout


@with_programs(("codex", CODE_MODEL, LONG_ONLY), ("claude", "default", LONG_ONLY))
def test_a_sub_agents_work_is_recorded_and_its_edit_is_found(work, program, home):
    job = "Write the release notes"
    if program == "claude":
        handing_on = [["Agent", {"description": "Notes", "prompt": job, "run_in_background": False}]]
        edit = ["Write", {"file_path": str(home / "shop/NOTES.md"), "content": "Gift notes are new.\n"}]
    else:
        spawn = ["collaboration.spawn_agent", {"task_name": "notes", "message": job, "fork_turns": "none"}]
        handing_on = [spawn, ["collaboration.wait_agent", {}]]
        edit = "apply_patch <<END\n*** Begin Patch\n*** Add File: NOTES.md\n+Gift notes are new.\n*** End Patch\nEND"
    work("shop", {"Prepare the release": handing_on, job: [edit]})
    assert len(runs(scope=SCOPE)) == 2
    assert "+ Gift notes are new." in command("edits", "./NOTES.md", cwd=clone(home / "other")).stdout
    assert "Imported 0 traces" in command("hooks", "install", program, "--import", "--embedder", "none").stdout
