"""The overview, pitfalls and the recall preview, over HTTP; and every page on every backend."""

import pytest

from tests.support.examples import rich_trace

from .support import call, listed, run, text, texts

DAY = 24 * 60
NONE = "\N{EN DASH}"


@pytest.fixture
def site(serve):
    tokens = {"prompt_tokens": 900, "completion_tokens": 100}
    return serve(
        run("a", call("book", error="Seat 1A is taken", seat="1A"), call("book", seat="2B"), metadata={"prompt": "v1"}),
        run(
            "b", call("book", error="Seat 9C is taken"), success=False, error_kind="timeout", metadata={"prompt": "v1"}
        ),
        run("c", call("pay", error="Declined"), minute=3 * DAY, metadata={"prompt": "v2"}, metrics=tokens),
        run("d", call("book", error="Closed"), minute=3 * DAY + 1, success=False),
    )


def test_the_overview_has_its_charts_figures_as_text(site):
    page = site.get("/overview")
    assert texts(page, ".headline") == ["4", "50%", "1k", "2.0 s"]
    assert [texts(row, "th, td") for row in page.select("#figures tbody tr")] == [
        ["Jan 01, 2026", "2", "50%", "1", "1", "1.5", NONE, NONE, "2.0 s"],
        ["Jan 04, 2026", "2", "50%", "1", "1", "1.0", "1,000", "1,000", "2.0 s"],
    ]
    assert [bar["height"] for bar in page.select("#chart-tokens .prompt[y], #chart-rate .success")] == ["50.0%"] * 2 + [
        "90.0%"
    ]
    assert not page.select("#effect")


def test_every_bar_and_number_leads_to_its_runs(site):
    def behind(page, selector):
        return ["".join(sorted(listed(site.follow(link)))) for link in page.select(selector)]

    page = site.get("/overview")
    assert behind(page, "#chart-runs svg a:not(.part)") == behind(page, "#chart-duration svg a") == ["ab", "cd"]
    assert texts(page, "#breakdown tbody th") == ["v1", "v2", "(none)"]
    assert behind(page, "#breakdown tbody th a") == ["ab", "c", "d"]
    assert behind(page, "#breakdown tbody tr:first-child td a") == ["ab", "ab", "a", "b", "ab", "ab"]
    assert dict(zip(texts(page, "#error-kinds span"), behind(page, "#error-kinds a"), strict=True)) == {
        "timeout": "b",
        "(no kind was given)": "d",
    }
    narrowed = site.get("/overview", tool="book", group="session")
    assert (behind(narrowed, "#chart-runs svg a:not(.part)"), behind(narrowed, "#breakdown tbody th a")) == (
        ["ab", "d"],
        ["abd"],
    )


def test_groups_of_any_value_lead_to_just_their_runs(serve):
    values = [2, "2", "", "two\nlines", {"a": "x&y=z"}, True, "null"]
    site = serve(*(run(str(number), metadata={"k=v": value}) for number, value in enumerate(values)))
    links = site.get("/overview", group="k=v").select("#breakdown tbody th a")
    assert sorted(listed(site.follow(link)) for link in links) == [[str(number)] for number in range(len(values))]
    assert len({link.get_text() for link in links}) == len(values)


def test_a_holdout_shows_the_effect_with_its_interval(serve):
    site = serve(
        *(run("shown", success=number < 18, metadata={"recall": "shown", "holdout": 0.5}) for number in range(20)),
        *(run("held", success=number < 4, metadata={"recall": "withheld", "holdout": 0.5}) for number in range(20)),
    )
    page = site.get(site.get("/overview").select_one("#effect [data-load]")["data-load"])
    success, _, _, tokens = (texts(row, "th, td") for row in page.select("tbody tr"))
    assert success == ["Success", "90.0%", "20.0%", "+70.0%", "+46.4% to +93.6%", "higher"]
    assert tokens[-1] == "too few runs"
    assert listed(site.follow(page.select("tbody a")[1])) == ["held"] * 20
    assert "no fair test" in text(site.get("/overview/effect?outcome=failed"), ".notice")


def test_pitfalls_say_how_often_what_fixed_them_and_in_which_runs(site):
    page = site.get("/pitfalls")
    assert texts(page, ".pitfall h2") == ["Seat value is taken", "Closed", "Declined"]
    commonest = page.select_one(".pitfall")
    assert text(commonest, ".tally") == "2 times 1 recovered (50%)"
    assert text(commonest, ".fix") == 'Changed seat from "1A" to "2B". Confirmed by 1 run, on 2026-01-01.'
    assert sorted(texts(site.follow(commonest.select_one(".tally")), ".error .text")) == [
        "Seat 1A is taken",
        "Seat 9C is taken",
    ]
    assert texts(site.get("/pitfalls", tool="pay"), ".pitfall h2") == ["Declined"]
    assert "has failed in this scope" in text(site.get("/pitfalls", scope="other"), ".blank")
    assert len(site.get("/failures", tool="book").select(".call.failed")) == 3


def test_the_recall_preview_is_the_text_that_the_user_s_agent_would_get(serve):
    task = "Book the night train to Bergen"
    site = serve(run(task, call("book", to="<Bergen>"), user_identifier="ann", lesson="Sleepers sell out."))
    page = site.get("/recall", task=task, user="ann")
    expected = site.store.recall(task, user_identifier="ann").text
    assert "Sleepers" in expected and page.select_one("#recalled-text").get_text() == expected
    assert texts(page, "aside a") == [task]
    for nothing in ({}, {"user": "bob"}, {"user": "ann", "max_chars": 10}):
        assert "given nothing" in text(site.get("/recall", task=task, **nothing), ".blank")


@pytest.mark.parametrize("url", ["sqlite", "postgres", "bolt", "frozen"], indirect=True)
def test_every_page_works_on_each_backend_that_lists(serve, url):
    first, second, *_ = traces = [rich_trace(number) for number in range(6)]
    site = serve(*traces, url=url)
    shows = {
        "/?tool=book&outcome=failed&metadata.model=m": "2 runs",
        "/?error_kind=kind&outcome=failed": "2 runs",
        "/?q=broke+it": "it broke",
        "/overview?group=model": "50%",
        "/tools": "100%",
        "/pitfalls": "6 times",
        "/failures?tool=book&pattern=it+broke": "@5 task",
        "/recall?task=task+think&user=user": "Task: @",
        "/ungraded": "@5 task",
        f"/runs/{first.id.hex[:8]}": "@0 think",
        f"/runs/{second.id}/similar": "The nearest success",
        f"/compare?run={first.id}&run={second.id}": "are the same",
    }
    for path, expected in shows.items():
        assert expected in text(site.get(path), "main"), path
    graded = site.post(f"/runs/{second.id}/grade", verdict="success", lesson="Again.")
    assert site.store.get_trace(second.id).lesson == "Again."
    site.post(f"/runs/{second.id}/undo", notice=graded.select_one(".notice button")["value"])
    assert site.store.get_trace_with_steps(second.id) == second
    assert len(listed(site.post(f"/runs/{first.id}/delete"))) == 5


@pytest.mark.parametrize("url", ["nams", "ledger"], indirect=True)
def test_nams_opens_a_session_and_says_what_it_cannot_show(serve, url):
    serve(run("a task", call("lookup"), session="my session", success=None), url=url)
    site = serve(url=url)  # A new client, which has only what was stored.
    for path, status in {"/": 200, "/tools": 200, "/overview": 400, "/pitfalls": 400, "/recall": 400}.items():
        assert "no search, listing, statistics" in text(site.get(path, status), ".notice"), path
    page = site.follow(site.get("/", session="my session").select_one(".task > a"))
    assert text(page, ".call .tool") == "lookup" and not page.select("#delete, #similar")
    assert bool(page.select("#grade")) == ("ledger" in url)
    for form in page.select("#grade"):
        assert "Marked as failed" in text(site.submit(form, verdict="failed", then="next"), ".done")
