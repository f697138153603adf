"""`summary` leaves out what runs did not record, and gives each difference its interval."""

import json

import pytest

from reasoning_memory import connect_sync
from tests.support.examples import command, made

WEEK = 7 * 24 * 60


@pytest.fixture(autouse=True)
def two_prompts():
    def one(prompt, minute, success, has_tokens):
        metrics = {"prompt_tokens": 900, "completion_tokens": 100} if has_tokens else {}
        return made("s", "task", minute, success=success, metadata={"prompt": prompt}, metrics=metrics)

    with connect_sync(embedder=None) as store:
        store.put_traces([one("v1", number, number < 4, True) for number in range(20)])
        store.put_traces([one("v2", WEEK + number, number < 18, number < 4) for number in range(20)])


def test_groups_are_compared_with_the_first():
    printed = command("summary", "--by", "metadata.prompt")
    lines = [" ".join(line.split()) for line in printed.stdout.splitlines()]
    assert "18,000/2,000 1,000" in lines[1] and "3,600/400 1,000" in lines[2]
    assert "leave out the 16 of 40 runs" in printed.stderr
    assert "v2 success 20/20 +70.0% +46.4% to +93.6% higher" in lines
    assert "v2 tokens 4/20 +0 - too few runs" in lines
    assert "does not say what the reason is" in " ".join(lines)


@pytest.mark.long
def test_any_week_can_be_the_one_to_compare_with():
    earlier, later = json.loads(command("summary", "--by", "week", "--against", "2026-01-05", "--json").stdout)
    assert (earlier["key"], later["differences"]) == ("2025-12-29", {})
    success = earlier["differences"]["success"]
    assert (round(success["low"], 3), round(success["high"], 3), success["finding"]) == (-0.936, -0.464, "lower")
