import pytest

from reasoning_memory._model.marker import OPENING
from tests.support.examples import command


@pytest.mark.slow
def test_a_call_fails_the_run_recovers_and_later_runs_are_told():
    shown = command("demo", "--embedder", "none", name="reasoning-agent").stdout
    notice, first, _ = shown.split("Task: ", 2)
    later = shown.partition("Task: Find the area")[2]
    assert "scripted" in notice
    assert "Error: " in first and "$3882.42" in first and OPENING not in first
    assert 'to "round(2500 * 1.045 ** 10, 2)"' in later.partition("19.63")[0].partition(OPENING)[2]
