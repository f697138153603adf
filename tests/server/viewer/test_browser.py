"""What only a browser can show. The tests share one Chromium."""

import httpx
import pytest
from playwright.sync_api import expect

from reasoning_memory import ReasoningStep, ToolCall

from .support import PNG, call, run

pytestmark = pytest.mark.xdist_group("browser")

HOSTILE = """"'></div></title></textarea><script>window.owned=1</script><img src=x onerror="window.owned=1">{{ 7*7 }}"""
PHONE = {"width": 375, "height": 667}
LONG_RESULT = "\n".join(f"line {number}" for number in range(200))


def test_a_hit_opens_at_its_match_and_back_returns_to_the_same_place(serve, visit):
    def holding(number):
        return run(
            f"Task {number}", *(call("look") for _ in range(20)), call("read", f"{LONG_RESULT} K1NW8N"), minute=number
        )

    page = visit(site := serve(*map(holding, range(26))), "/")
    page.keyboard.press("/")
    page.keyboard.type("k1nw8n\n")
    expect(page.locator(".count")).to_contain_text("26 runs hold it")
    assert page.url == f"{site.address}/?q=k1nw8n"
    (last := page.locator(".task > a").last).scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    last.click()
    expect(page.locator("#step-21 mark")).to_be_in_viewport()
    page.go_back()
    page.wait_for_function("place => place > 0 && scrollY === place", arg=place)


def test_values_look_as_they_are_stored(serve, visit):
    picture = [{"type": "image", "data": PNG}, {"type": "image_url", "image_url": "http://127.0.0.1:1/a.png"}]
    results = ['{"price": 10.10, "a": 1, "a": 2}', ["$ ls\na.txt"], "", None, picture]
    trace = run("one\ntwo", *(call("tool", result) for result in results))
    page = visit(serve(trace), f"/runs/{trace.id}")
    assert page.locator("#task .text").inner_text() == "one\ntwo"
    as_text, terminal, empty = page.locator(".result .text").all_inner_texts()[:3]
    assert (as_text, empty) == (results[0], '""') and "$ ls\n  a.txt" in terminal
    expect(page.locator("#step-4")).to_contain_text("None was recorded")
    assert page.locator("main img").evaluate_all("images => images.map(image => image.naturalWidth)") == [1]


def test_errors_are_a_key_away_and_all_unfolds_and_stays_so(serve, visit):
    calls = [call("look", LONG_RESULT) for _ in range(14)] + [call("book", error="no")]
    steps = [*(ReasoningStep(thought="…") for _ in range(130)), ReasoningStep(tool_calls=calls)]
    trace = run("long", steps=[*steps, ReasoningStep(tool_calls=[call("pay", error="no")])])
    page = visit(serve(trace), f"/runs/{trace.id}")
    for anchor in ("step-131-call-15", "step-132-call-1"):
        page.keyboard.press("e")
        expect(page.locator(f"#{anchor}:target")).to_be_in_viewport(ratio=1)
    page.keyboard.press("o")
    expect(page.locator(".fold[open]")).to_have_count(14)
    page.wait_for_function("() => history.state?.open.length === 14")
    page.reload()
    expect(page.locator(".fold[open]")).to_have_count(14)


def test_following_a_run_keeps_the_reader_s_place_and_tells_of_a_dead_server(serve, visit):
    site = serve(trace := run("going", call("read", LONG_RESULT), success=None, completed_at=None))
    page = visit(site, f"/runs/{trace.id}")
    page.locator("#step-1 summary").click()
    page.locator(".fold .text").evaluate(
        "text => { text.scrollTop = 300; getSelection().setBaseAndExtent(text.firstChild, 7, text.firstChild, 13) }"
    )
    # The very step that is being read changes, before the result and after it.
    site.store.update_step(trace.steps[0].id, thought="an afterthought", observation="something else")
    site.store.add_step(trace.id, thought="a new step")
    expect(page.locator("#steps")).to_contain_text("a new step")
    expect(page.locator("#step-1")).to_contain_text("an afterthought")
    place = (
        "[document.querySelector('.fold[open] .text').scrollTop, `${getSelection()}`, document.activeElement.tagName]"
    )
    assert page.evaluate(place) == [300, "line 1", "SUMMARY"]

    site.stop()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.locator("#facts").get_by_text("in progress")).to_be_hidden()
    site.store.complete_trace(trace.id, outcome="All done", success=True)
    site.start()
    expect(page.locator("#ending")).to_contain_text("All done")
    expect(page.locator("#contact")).to_be_hidden()


def test_comparing_puts_calls_level_under_labels_that_stay_in_view(serve, visit):
    def start():
        return [call("look", n=number) for number in range(15)]

    won = run("won", *start(), call("book", day=3, seat="1A"), call("check"), call("pay"), minute=1)
    lost = run("lost", *start(), call("book", day=4, seat="1A"), call("pay"), success=False)
    page = visit(serve(won, lost), "/", viewport=PHONE)
    for box in page.get_by_role("checkbox").all():
        expect(page.get_by_role("button", name="Compare")).to_be_disabled()
        box.check()
    page.get_by_role("button", name="Compare").click()
    page.get_by_role("link", name="First difference, at row 16").click()
    expect(page.locator("#first-difference")).to_be_in_viewport(ratio=1)
    expect(page.locator("#first-difference :is(dt, dd)")).to_have_text(["day", "3", "day", "4"])
    for label in ("won", "lost"):
        expect(page.locator("thead").get_by_role("link", name=label)).to_be_in_viewport()
    left, right = (tool.bounding_box() for tool in page.locator(".tool", has_text="pay").all())
    assert left["y"] == right["y"] and left["x"] < right["x"]


def test_grading_by_keyboard_takes_a_lesson_goes_on_and_can_be_undone(serve, visit):
    site = serve(first := run("first", minute=1, success=None), run("second", success=None))
    page = visit(site, "/ungraded")
    page.keyboard.press("l")
    page.keyboard.type("Ask for the fare first.")  # These letters are keys too, outside a field.
    page.keyboard.press("Escape")
    with page.expect_navigation():
        page.keyboard.press("f")
    expect(page.locator("h1")).to_have_text("second")
    stored = site.store.get_trace(first.id)
    assert (stored.success, stored.lesson) == (False, "Ask for the fare first.")
    page.keyboard.press("u")
    expect(page.locator("h1")).to_have_text("first")
    stored = site.store.get_trace(first.id)
    assert (stored.success, stored.lesson) == (None, None)


def test_deleting_asks_first_and_returns_to_the_same_list(serve, visit):
    site = serve(doomed := run("doomed", success=False, minute=1), run("kept", success=False), run("filtered out"))
    page = visit(site, "/?outcome=failed")
    page.get_by_role("link", name="doomed").click()
    ask, dialog = page.get_by_role("button", name="Delete this run"), page.get_by_role("dialog")
    for back_out in (lambda: page.keyboard.press("Escape"), page.get_by_role("button", name="Cancel").click):
        ask.dblclick()
        expect(dialog.get_by_role("button", name="Cancel")).to_be_visible()
        back_out()
        expect(dialog).to_be_hidden()
    assert site.store.get_trace(doomed.id)
    ask.click()
    dialog.get_by_role("button", name="Delete").dblclick()
    expect(page.get_by_role("status")).to_contain_text("is deleted")
    expect(page.locator(".task > a")).to_have_text(["kept"])


def test_on_a_phone_the_focus_is_never_hidden_and_the_next_page_is_near(serve, visit):
    page = visit(serve(*(run(f"Task {number}", minute=number) for number in range(51))), "/", viewport=PHONE)
    is_on_top = """() => {
        const box = document.activeElement.getBoundingClientRect();
        const corners = [box.top + 2, box.bottom - 2].map(y => document.elementFromPoint(box.left + box.width / 2, y));
        return corners.every(element => document.activeElement.contains(element));
    }"""
    for key in ("Tab", "Enter", "Tab"):  # Through "Skip to the content".
        page.keyboard.press(key)
    expect(page.get_by_role("link", name="Next").first).to_be_focused()
    page.get_by_role("checkbox").first.press("Space")  # A tick makes the bar with "Compare" stick to the top.
    for key in ["Tab"] * 24 + ["Shift+Tab"] * 24:
        page.keyboard.press(key)
        assert page.evaluate(is_on_top)
    page.keyboard.press("n")
    expect(page.locator(".task > a")).to_have_text(["Task 0"])


def test_stored_markup_stays_text_on_every_page_and_fits_a_dark_phone(serve, visit):
    def hostile(success, **arguments):
        failing = ToolCall(tool_name=HOSTILE, arguments=arguments, result=HOSTILE * 30, error=HOSTILE, status="error")
        keys = "content user_message usage duration_ms model recalled closing_messages attachments agent called_by"
        odd = dict.fromkeys([HOSTILE, "steps_before_task", "observations", *keys.split()], HOSTILE)
        named = dict.fromkeys(("session", "outcome", "lesson", "user_identifier", "error_kind"), HOSTILE)
        steps = [ReasoningStep(thought=HOSTILE, tool_calls=[failing], metadata=odd)]
        return run(HOSTILE, steps=steps, success=success, metadata=odd, metrics=odd, **named)

    site = serve(trace := hostile(False), other := hostile(True, **{HOSTILE: HOSTILE}))
    pages = {
        "/": {"q": HOSTILE, "user": HOSTILE, f"metadata.{HOSTILE}": HOSTILE},
        f"/runs/{trace.id}": {"list": "q=script", "step": 1},
        "/compare": {"run": [str(trace.id), str(other.id)]},
        "/overview": {"group": HOSTILE},
        "/tools": {},
        "/pitfalls": {"tool": HOSTILE},
        "/failures": {"tool": HOSTILE},
        "/recall": {"task": HOSTILE, "user": HOSTILE},
    }
    # The content security policy is off, so that escaping alone has to hold.
    page = visit(site, "/", bypass_csp=True, viewport=PHONE, color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 19, 25)"
    for path, parameters in pages.items():
        assert page.goto(str(httpx.URL(path, params=parameters))).status == 200, path
        expect(page.locator("[aria-busy]")).to_have_count(0)
        expect(page.locator("main")).to_contain_text("</textarea><script>window.owned")
        assert page.evaluate("[window.owned, document.querySelectorAll('main img, main script').length]") == [None, 0]
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path
