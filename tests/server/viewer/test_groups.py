"""The overview's groups: their figures, their links, their order and their differences."""

import pytest
from playwright.sync_api import expect

from .support import call, listed, run, text, texts

pytestmark = pytest.mark.xdist_group("browser")

WEEK = 7 * 24 * 60


def two_prompts():
    """In two weeks. They take as many tokens, but only one in five of v2's runs recorded them."""

    def one(prompt, number, success, minute, has_tokens):
        metrics = {"prompt_tokens": 900, "completion_tokens": 100} if has_tokens else {}
        return run(prompt, minute=minute + number, success=success, metadata={"prompt": prompt}, metrics=metrics)

    yield from (one("v1", number, number < 4, 0, True) for number in range(20))
    yield from (one("v2", number, number < 18, WEEK, number < 4) for number in range(20))


def test_two_groups_differ_by_an_interval_and_runs_with_no_usage_are_left_out(serve, visit):
    page = visit(serve(*two_prompts()), "/overview")
    expect(page.locator("#groups td:nth-child(8)")).to_have_text(["1,000", "1,000"])
    expect(page.locator("#breakdown")).to_contain_text("leave out the 16 runs that recorded none")
    rows = page.locator("#differences tbody tr")
    # The very interval that the effect of recall gives for these verdicts.
    success = ["90.0%", "20.0%", "20 and 20", "+70.0%", "+46.4% to +93.6%", "higher"]
    expect(rows.first.locator("td")).to_have_text(success)
    expect(rows.locator(".badge")).to_have_text(["higher", "cannot tell", "too few runs", "cannot tell"])
    page.locator("#compare-group").select_option(label="v1")
    page.locator("#against-group").select_option(label="v2")
    page.get_by_role("button", name="Compare").click()
    expect(rows.first).to_contain_text("-93.6% to -46.4%")
    expect(rows.first).to_be_in_viewport()


def test_the_latest_week_is_compared_with_the_one_before_and_each_leads_to_its_runs(serve):
    site = serve(*two_prompts())
    page = site.get("/overview", group="week", since="2026-01-01T00:05:00")
    assert texts(page, "#differences thead th")[1:3] == ["week 2026-01-05", "week 2025-12-29"]
    assert [listed(site.follow(link)) for link in page.select("#groups tbody th a")] == [["v1"] * 15, ["v2"] * 20]


@pytest.mark.long
def test_every_group_can_be_reached_in_any_order(serve, visit):
    runs = [run("task", *[call("look")] * (number == 7), metadata={"task_id": number}) for number in range(120)]
    page = visit(serve(*runs), "/overview?group=task_id")
    names = page.locator("#groups tbody th")
    page.locator("#groups").get_by_role("link", name="task_id").click()
    expect(names).to_have_text(list(map(str, range(100))))
    page.get_by_role("link", name="Next").click()
    expect(names).to_have_text(list(map(str, range(100, 120))))
    page.locator("#groups").get_by_role("link", name="Calls per run").click()
    expect(names.first).to_have_text("7")
    page.locator("#groups").get_by_role("link", name="Calls per run").click()
    expect(page.locator("#groups [aria-sort=ascending]")).to_have_text("Calls per run")
    expect(names.first).not_to_have_text("7")


def mixed_runs():
    drawn = {"recall": "shown", "holdout": 0.5}
    return [
        *(run("won", metadata=drawn) for _ in range(4)),
        *(run("lost", success=False, metadata={"recall": "withheld", "holdout": 0.5}) for _ in range(3)),
        run("not drawn", success=None, metadata={"recall": "shown"}),
        run("going", success=None, completed_at=None, metadata=drawn),
    ]


def test_a_bar_s_red_part_leads_to_the_failed_runs(serve, visit):
    page = visit(serve(*mixed_runs()), "/overview")
    page.locator("#chart-runs rect.failed").click()
    expect(page.locator(".task > a")).to_have_text(["lost"] * 3)


@pytest.mark.parametrize("outcome", ["", "failed", "unknown", "running"])
def test_each_count_leads_to_as_many_runs(serve, outcome):
    site = serve(*mixed_runs(), graded := run("graded early", success=None, completed_at=None))
    site.store.grade(graded.id, False)
    page = site.get("/overview", group="recall", outcome=outcome)
    links = page.select("#groups td:is(:nth-child(2), :nth-child(4), :nth-child(5)) a, #chart-runs a.part")
    links += site.get("/overview/effect", outcome=outcome).select("[data-fragment] p a")
    assert len(links) >= 2
    for link in links:
        number = next(word for word in link.get_text().split() if word.isdecimal())
        runs = site.follow(link)
        assert len(listed(runs)) == int(number) == int(text(runs, ".count").split()[0]), link


def test_a_typed_metadata_value_replaces_the_one_that_is_set(serve, visit):
    page = visit(serve(*(run(f"trial {n}", metadata={"trial": n}) for n in (1, 2))), "/?metadata=trial%3D1")
    page.get_by_text("More filters").click()
    page.get_by_label("Metadata").fill("trial=2")
    page.keyboard.press("Enter")
    expect(page.locator(".task > a")).to_have_text(["trial 2"])
