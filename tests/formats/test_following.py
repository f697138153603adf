"""Reading a log as it grows gives what reading it whole does."""

import io
import json

import pytest

from reasoning_memory import formats
from reasoning_memory.formats._claude_code import ClaudeCodeSession
from reasoning_memory.formats._codex import CodexSession
from reasoning_memory.formats._following import read_on
from reasoning_memory.formats._session import Bookmark

from . import test_claude_code as claude
from . import test_codex as codex
from . import test_codex_scripts as scripts
from .support import as_lines

LATER = claude.session(claude.user("Next."), claude.reply("n", claude.says("Done.")), first=100)
LOGS = {
    "claude": (ClaudeCodeSession, [*claude.SESSION, *LATER]),
    "claude, compacted": (ClaudeCodeSession, [*claude.SESSION, LATER[0], *claude.SESSION, LATER[1]]),
    "codex": (
        CodexSession,
        [*codex.ROLLOUT, *scripts.turn(8, codex.counted(90, 9)), *scripts.turn(9, codex.counted(90, 9))],
    ),
    "codex, with scripts": (CodexSession, [*scripts.ROLLOUT, *scripts.turn(3), *scripts.turn(4)]),
}


def followed(kind, data, ends):
    """The latest view of each run when the log is read at each of those sizes, and the last bookmark."""
    traces, bookmark = {}, None
    for end in ends:
        session = kind()
        traces |= {run.trace.id: run.trace for run in read_on(io.BytesIO(data[:end]), session, bookmark)}
        saved = json.loads(json.dumps(session.bookmark()))
        bookmark = saved and Bookmark(*saved)
    return list(traces.values()), bookmark


@pytest.mark.parametrize(("kind", "records"), LOGS.values(), ids=LOGS)
def test_wherever_each_reading_ends(kind, records):
    data = as_lines(records).encode()
    traces, bookmark = followed(kind, data, [*range(0, len(data), 150), len(data)])
    assert traces == formats.read(data)
    assert len(list(read_on(io.BytesIO(data), kind(), bookmark))) == 1


@pytest.mark.parametrize(("kind", "name"), [(ClaudeCodeSession, "claude-code"), (CodexSession, "codex")])
def test_real_logs(kind, name, sample_data):
    data = (sample_data / f"logs/{name}.jsonl").read_bytes()
    assert followed(kind, data, [*range(0, len(data), len(data) // 20), len(data)])[0] == formats.read(data)
