import pytest

from reasoning_memory import connect_sync
from reasoning_memory._model.marker import OPENING
from tests.support.examples import command


@pytest.mark.slow
def test_later_runs_are_told_of_a_fix_and_another_customer_of_a_lesson():
    shown = command("demo", "--embedder", "none", name="reasoning-agent").stdout
    notice, first, _ = shown.split("Task: ", 2)
    later = shown.partition("Task: Find the area")[2]
    assert "scripted" in notice
    assert "Error: " in first and "$3882.42" in first and OPENING not in first
    assert 'to "round(2500 * 1.045 ** 10, 2)"' in later.partition("19.63")[0].partition(OPENING)[2]
    ann, bob = shown.partition("First Ann")[2].split("Now Bob")
    assert "The VAT is $20" in ann and "Wrong" in ann
    assert "price / (1 + rate)" in bob and "The VAT is $25" in bob and "4471" not in bob


@pytest.mark.long
def test_a_second_demo_teaches_nothing_twice():
    for _ in range(2):
        shown = command("demo", "--embedder", "none", name="reasoning-agent").stdout
    with connect_sync(embedder=None) as store:
        assert [lesson.scope for lesson in store.list_lessons()] == ["demo"] and "already" in shown
