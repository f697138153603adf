"""The search box, its results and their marks, in a browser."""

import pytest
from playwright.sync_api import expect

from .support import call, run

pytestmark = pytest.mark.xdist_group("browser")


def search(page, text, button=None):
    page.get_by_role("searchbox").fill(text)
    if button:
        page.get_by_role("button", name=button, exact=True).click()
    else:
        page.get_by_role("searchbox").press("Enter")


def test_a_phrase_comes_first_and_exact_search_is_at_hand_but_does_not_stick(serve, visit):
    site = serve(
        run("Pay for it", call("pay", error="Error: gift card balance is not enough")),
        run("Is my gift card's balance not enough?", minute=1),
    )
    page = visit(site, "/")
    titles = page.locator(".task > a")
    search(page, "gift card balance is not enough")
    expect(titles).to_have_text(["Pay for it", "Is my gift card's balance not enough?"])
    expect(page.locator(".task .badge")).to_have_text(["Word for word"])
    expect(page.locator(".excerpt mark")).to_have_text(["gift card balance is not enough"])

    search(page, '"gift card balance is not enough"', "Exact")
    expect(titles).to_have_text(["Pay for it"])
    expect(page.locator(".count")).to_have_text("1 run holds it")
    search(page, "balances of gift cards")
    expect(titles).to_have_count(2)
    assert "by=" not in page.url


def test_the_subject_is_marked_in_any_form_and_a_tool_s_own_call_leads(serve, visit):
    edit = call("Edit", "ok")
    edit.arguments = {"path": "/src/main.py"}
    site = serve(
        run("Their customer wants a cancellation", edit),
        run("Tidy up", call("Read", "see main.py"), call("Edit", "ok"), minute=1),
    )
    page = visit(site, "/?q=customer+wants+to+cancel+their+booking")
    expect(page.locator("mark")).to_have_text(["cancellation"])
    page.get_by_label("Used the tool").select_option("Edit")
    search(page, "main.py")
    expect(page.locator(".excerpt")).to_have_text(["Step 1 Edit(path: /src/main.py)", "Step 1 see main.py"])
