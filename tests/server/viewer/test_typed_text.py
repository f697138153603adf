"""In a browser: what is typed is never lost without a word, and typing and grading leave the page where it is."""

import pytest
from playwright.sync_api import expect

from reasoning_memory import connect_sync
from tests.server.support import TOKEN, serve_command

from .support import call, run

pytestmark = pytest.mark.xdist_group("browser")

LESSON = "Ask for the fare first."


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).click()
    page.wait_for_load_state()


def test_a_lesson_outlasts_skip_undo_and_its_tab(serve, visit):
    site = serve(first := run("first", minute=1, success=None), run("second", success=None))
    page = visit(site, "/ungraded")
    page.locator("#lesson").fill(LESSON)
    page.locator("#grade a", has_text="Skip").click()
    expect(page.locator("h1")).to_have_text("second")
    expect(page.locator("#lesson")).to_have_value("")
    expect(page.locator(".unsaved-elsewhere")).to_contain_text(LESSON)
    page.locator(".unsaved-elsewhere a").click()
    expect(page.locator("#lesson")).to_have_value(LESSON)

    page.get_by_label("Then open the next").uncheck()
    press(page, "Failed")
    expect(page.get_by_role("status")).to_contain_text("Marked as failed")
    expect(page.locator(".unsaved")).to_have_count(0)
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".unsaved")).to_contain_text("not saved yet")
    assert site.store.get_trace(first.id).lesson is None

    other = page.context.new_page()
    page.close()
    other.goto(f"/runs/{first.id}")
    expect(other.locator("#lesson")).to_have_value(LESSON)
    other.get_by_role("button", name="Discard").click()
    other.reload()
    expect(other.locator("#lesson")).to_have_value("")


def test_two_tabs_do_not_overwrite_each_other_s_lesson_without_a_word(serve, visit):
    site = serve(trace := run("task"))
    page = visit(site, f"/runs/{trace.id}")
    (other := page.context.new_page()).goto(page.url)
    page.locator("#lesson").fill("Mine.")
    other.locator("#lesson").fill("Theirs.")
    other.get_by_role("button", name="Save lesson").click()
    expect(other.get_by_role("status")).to_contain_text("Saved the lesson")

    page.get_by_role("button", name="Failed").click()
    expect(page.get_by_role("status")).to_contain_text("It now reads “Theirs.”")
    expect(page.locator("#lesson")).to_have_value("Mine.")
    stored = site.store.get_trace(trace.id)
    assert (stored.success, stored.lesson) == (True, "Theirs.")
    page.get_by_role("button", name="Save lesson").click()
    expect(page.get_by_role("status")).to_contain_text("Saved the lesson")
    assert site.store.get_trace(trace.id).lesson == "Mine."


def test_a_form_that_fails_says_why_and_keeps_its_text(serve, visit):
    site = serve(trace := run("task"))
    page = visit(site, f"/runs/{trace.id}")
    page.locator("#lesson").fill(LESSON)
    site.stop()
    page.get_by_role("button", name="Failed").click()
    expect(page.locator("#grade [role=alert]")).to_contain_text("does not answer")
    site.start()
    site.store.delete_trace(trace.id)
    page.get_by_role("button", name="Failed").click()
    expect(page.locator("#grade [role=alert]")).to_contain_text("There is no trace")
    expect(page.locator("#lesson")).to_have_value(LESSON)
    page.reload()
    expect(page.locator(".unsaved-elsewhere")).to_contain_text(LESSON)


@pytest.mark.long
def test_signing_in_keeps_a_link_s_step_and_a_sign_in_that_ends_keeps_the_lesson(browser):
    def sign_in(token=TOKEN):
        page.get_by_label("token").fill(token)
        page.keyboard.press("Enter")

    with connect_sync("runs.db", embedder=None) as store:
        store.put_traces([trace := run("long", *(call("look") for _ in range(40)))])
        with serve_command(token=TOKEN) as (_, address), browser.new_context(base_url=address) as context:
            (page := context.new_page()).goto(f"/runs/{trace.id}#step-30")
            sign_in("a guess")
            expect(page.get_by_role("alert")).to_contain_text("token")
            sign_in()
            expect(page.locator("#step-30:target")).to_be_in_viewport()
            page.wait_for_load_state()

            page.locator("#lesson").fill(LESSON)
            context.clear_cookies()
            with_no_script = context.request.post(f"/runs/{trace.id}/grade", headers={"Accept": "text/html"})
            assert with_no_script.status == 401 and "nothing was saved" in with_no_script.text()
            page.get_by_role("button", name="Save lesson").click()
            page.get_by_role("link", name="Sign in again").click()
            sign_in()
            expect(page.locator("#lesson")).to_have_value(LESSON)

            page.once("dialog", lambda question: question.accept())
            page.get_by_role("button", name="Sign out").click()
            expect(page.get_by_label("token")).to_be_visible()
            assert page.evaluate("localStorage.length + sessionStorage.length") == 0


def test_typing_saving_and_undoing_keep_the_place_and_leave_no_stale_notice(serve, visit):
    site = serve(trace := run("long", *(call("look") for _ in range(40))))
    page = visit(site, "/")
    page.get_by_role("link", name="long").click()
    expect(page.locator("#similar")).to_contain_text("No other run")
    page.evaluate("scrollTo(0, 2000)")
    page.keyboard.press("l")
    page.keyboard.type(LESSON)
    assert page.evaluate("scrollY") == 2000
    for button, told in (("Save lesson", "Saved the lesson"), ("Failed", "Marked as failed"), ("Undo", "is undone")):
        graded_url = page.url
        page.get_by_role("button", name=button).click()
        expect(page.get_by_role("status").filter(has_text=told)).to_be_in_viewport(ratio=1)
        page.wait_for_function("() => document.readyState === 'complete' && scrollY === 2000")
    assert site.store.get_trace(trace.id) == trace.model_copy(update={"lesson": LESSON, "steps": []})
    page.go_back()
    expect(page.locator(".runs")).to_be_visible()
    page.goto(graded_url)
    expect(page.get_by_role("status")).to_have_count(0)


def test_a_click_that_dismisses_the_delete_dialog_reaches_nothing_beneath(serve, visit):
    site = serve(trace := run("task"))
    page = visit(site, f"/runs/{trace.id}")
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    for clicks in (1, 2):
        page.get_by_role("button", name="Delete this run").click()
        expect(page.locator("dialog:modal")).to_be_visible()
        page.keyboard.press("f")
        beneath = page.locator("[value=failed]").bounding_box()
        page.mouse.click(beneath["x"] + 9, beneath["y"] + 9, click_count=clicks)
        expect(page.get_by_role("dialog")).to_be_hidden()
    page.reload()
    assert sent == [] and site.store.get_trace(trace.id).graded_at is None


def test_a_run_s_own_ending_is_shown_and_can_be_had_back(serve, visit):
    site = serve(trace := run("slow", success=False, error_kind="timeout"))
    site.store.grade(trace.id, True, removable=True)
    page = visit(site, f"/runs/{trace.id}")
    expect(page.locator("#own-ending")).to_contain_text("Its own verdict: failed, timeout")
    page.get_by_role("button", name="Remove grade").click()
    expect(page.locator(".facts dd").first).to_have_text("failed timeout")
    assert site.store.get_trace(trace.id) == trace
