import json

import pytest

from reasoning_memory import ReasoningStep, ToolCall, connect_sync
from tests.support.examples import START, command, made


def drawn(arm, count, holdout=0.5, failed_calls=0, tokens=100, **fields):
    metadata = {"recall": arm} | ({"holdout": holdout} if holdout else {})

    def step():
        calls = [ToolCall(tool_name="pay", status=status) for status in ["error"] * failed_calls + ["success"]]
        return ReasoningStep(tool_calls=calls, metadata={"usage": {"prompt_tokens": tokens}})

    fields = {"completed_at": START} | fields
    return [made("s", "task", steps=[step()], metadata=metadata, **fields) for _ in range(count)]


def fill(url, *groups):
    with connect_sync(url, embedder=None) as store:
        store.put_traces([trace for group in groups for trace in group])


@pytest.mark.parametrize("url", ["sqlite", "postgres", "bolt"], indirect=True)
def test_only_ended_runs_of_a_draw_are_compared(url):
    fill(
        url,
        drawn("shown", 12, tokens=150),
        drawn("shown", 1, success=None, tokens=0),
        drawn("withheld", 10, failed_calls=2, success=False),
        drawn("shown", 3, holdout=None, success=False),
        drawn("shown", 2, holdout=0.1, success=False),
        drawn("withheld", 1, success=None, completed_at=None),
        [made("s", "recall was off")],
    )
    found = json.loads(command("effect", "--json", "--store", url, "--embedder", "none").stdout)
    measures = found.pop("measures")
    assert found == {
        "shown": {"runs": 15, "ungraded": 1},
        "withheld": {"runs": 10, "ungraded": 0},
        "not_drawn": 3,
        "unfinished": 1,
        "unmatched": 2,
        "beside_errors": 0,
    }
    assert {name: (measure["shown_runs"], measure["difference"]) for name, measure in measures.items()} == {
        "success": (12, 1),
        "calls": (13, -2),
        "failed_calls": (13, -2),
        "tokens": (12, 50),
    }
    assert all(measure["low"] < measure["difference"] < measure["high"] for measure in measures.values())


def test_it_says_what_it_found_and_what_it_cannot_tell():
    fill(
        None,
        drawn("shown", 10, user_identifier="ann"),
        drawn("withheld", 7, failed_calls=1, user_identifier="ann"),
        drawn("withheld", 3, failed_calls=1, user_identifier="ann", success=None),
        drawn("shown", 1, holdout=None, user_identifier="bob"),
    )
    shown = command("effect", "--user", "ann").stdout
    rows = {line.split("  ")[0]: line for line in shown.splitlines()}
    assert rows["success"].endswith("too few runs") and rows["tokens"].endswith("cannot tell")
    assert "-1.00" in rows["failed calls"] and rows["failed calls"].endswith("lower")
    assert "0 shown, 3 withheld" in shown and "too few runs to tell for success:" in shown and "Left out" not in shown
    done = command("effect", "--user", "bob", "--success")
    assert "No ended run took part in a draw" in done.stdout and "Left out: 1 with no draw" in done.stdout
    assert "no fair test" in done.stderr
