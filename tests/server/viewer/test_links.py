"""In a browser: a run opens where it was asked for and leads back there, and what it shows says when it is from."""

import pytest
from playwright.sync_api import expect

from reasoning_memory import ReasoningStep

from .support import call, listed, run, text

pytestmark = pytest.mark.xdist_group("browser")


def test_a_pitfall_opens_at_its_error_and_each_page_is_come_back_to(serve, visit):
    looks = [call("look") for _ in range(30)]
    trace = run("Book a seat to Bergen", call("book", error="Closed"), *looks, call("book", error="Seat is taken"))
    others = [run("other", call(f"tool{n}", error="No"), call(f"tool{n}", error="No"), success=False) for n in range(9)]
    page = visit(serve(trace, *others), "/pitfalls")
    pitfall = page.locator(".pitfall", has_text="Seat is taken")
    pitfall.get_by_role("link", name="Book a seat").click()
    expect(page.locator("#step-32-call-1:target")).to_be_in_viewport()
    page.get_by_role("link", name="← Pitfalls").click()
    expect(pitfall).to_be_in_viewport()

    pitfall.get_by_role("link", name="Every such call").click()
    page.get_by_role("link", name="Step 32").click()
    page.get_by_role("button", name="Success").click()
    expect(page.get_by_role("status")).to_contain_text("Marked as a success")
    page.get_by_role("link", name="← Failing calls").click()
    expect(page.locator(".failing:target .error")).to_contain_text("Seat is taken")
    page.get_by_role("link", name="← Pitfalls").click()
    expect(pitfall).to_be_in_viewport()

    page.goto("/recall?task=Book+a+seat+to+Bergen")
    page.locator("aside a").click()
    page.get_by_role("link", name="← Recall").click()
    expect(page.locator("#task")).to_have_value("Book a seat to Bergen")


def test_the_way_back_leads_only_to_the_viewer_s_own_pages(serve):
    site = serve(trace := run("task", call("book", error="No")), doomed := run("doomed", call("book", error="No")))
    for back in ("//other.example/pitfalls", "javascript:alert(1)", "/pitfalls/../runs"):
        assert text(site.get(f"/runs/{trace.id}", list=f"back={back}"), ".back") == "← Runs"
    assert listed(site.post(f"/runs/{doomed.id}/delete?list=back%3D//other.example")) == ["task"]
    page = site.post(f"/runs/{trace.id}/delete?list=back%3D/pitfalls")
    assert text(page, "h1") == "Pitfalls" and "is deleted" in text(page, ".notice")


def test_a_lesson_that_was_written_after_a_recall_is_said_to_be_today_s(serve, visit):
    site = serve(earlier := run("earlier"), later := run("later", minute=1, metadata={"recalled": [str(earlier.id)]}))
    site.store.grade(earlier.id, False, lesson="Written afterwards.")
    recalled = visit(site, f"/runs/{later.id}").locator("#recalled")
    expect(recalled).to_contain_text("Its lesson today: Written afterwards.")
    expect(recalled).to_contain_text("graded after this run began")


def test_comparing_shows_results_where_arguments_differ_and_replies_where_no_call_does(serve, visit):
    def chat(*replies):
        return run("chat", steps=[ReasoningStep(metadata={"content": reply}) for reply in replies])

    one, other = (run("book", call("fare", f"{price} EUR", day=day)) for day, price in ((3, 120), (4, 95)))
    one.steps[0].metadata = {"content": "Let me look."}
    site = serve(one, other, short := chat("No."), long := chat("Which day?", "Booked."))
    page = visit(site, f"/compare?run={one.id}&run={other.id}")
    expect(page.locator("#first-difference .result .text")).to_have_text(["120 EUR", "95 EUR"])
    expect(page.locator(".talk .text")).to_have_text(["Let me look."])
    page.goto(f"/compare?run={short.id}&run={long.id}")
    expect(page.locator("#last-words.differs .text")).to_have_text(["No.", "Which day?", "Booked."])
