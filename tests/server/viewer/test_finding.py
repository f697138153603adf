"""The list, the search, the tools and the empty store, over HTTP."""

import subprocess

import httpx
import pytest

from reasoning_memory import connect_sync
from tests.support.browser import viewer
from tests.support.examples import AngleEmbedder, output_of

from .support import call, listed, parsed, run, text, texts


def test_one_box_finds_a_code_wherever_it_stands_and_shows_the_match(serve):
    site = serve(
        run("Change flight HAT039", minute=2),
        run("Where is my bag?", call("who"), call("lookup", {"flight": "hat039"}), minute=1),
        run("Another flight, HAT0391"),
    )
    for query in ("HAT039", "hat039"):
        page = site.get("/", q=query)
        assert (text(page, ".count"), texts(page, "mark")) == ("2 runs hold it", ["HAT039", "hat039"])
    assert text(page, ".excerpt") == "Step 2 flight: hat039"
    assert page.select(".task > a")[1]["href"].endswith("#step-2")


def test_every_run_that_holds_a_code_is_counted_and_can_be_reached(serve):
    site = serve(*(run(f"Task {number}", call("look", "K1NW8N"), minute=number) for number in range(30)))
    page = site.get("/", q="K1NW8N")
    assert text(site.get(page.select_one(".count [data-load]")["data-load"]), "[data-fragment]") == "30 runs hold it"
    longer = site.follow(page.find("a", string="Show more"))
    assert (len(listed(page)), len(set(listed(longer))), text(longer, ".count")) == (25, 30, "30 runs hold it")


def test_a_run_appears_once_and_weak_matches_are_set_apart(serve):
    again = [call("note", "cancel my flight @0") for _ in range(5)]
    site = serve(
        run("cancel my flight @0", *again, success=False),
        run("water the plants @65", success=False),
        run("cancel my flight @1"),
        embedder=AngleEmbedder(),
    )
    page = site.get("/", q="cancel my flight @0", outcome="failed")
    assert texts(page, ".strong .task > a") == ["cancel my flight @0"]
    assert texts(page, ".weak .task > a") == ["water the plants @65"]
    assert text(page, ".count") == "2 runs 1 strong, 1 weak"


def test_a_run_is_found_by_its_id_or_by_exact_characters(serve):
    site = serve(trace := run("Book it", metadata={"system_prompt": "Be unfailingly kind"}))
    assert text(site.get("/", q=trace.id.hex[:8]), ".notice a") == "Book it"
    assert listed(site.follow(site.get("/", q="failing").select_one(".blank a"))) == ["Book it"]


def test_each_filter_narrows_the_list_and_its_total(serve):
    site = serve(
        run("won", call("book"), minute=3, user_identifier="ann", metadata={"v": 2}),
        run("lost", call("book", error="no"), minute=2, success=False, error_kind="timeout", metadata={"v": "2"}),
        run("unjudged", call("look"), minute=1, success=None, session="other", metadata={"n": "7"}),
        run("going", minute=-1, success=None, completed_at=None),
    )
    expected = {
        "": "won lost unjudged going",
        "outcome=success": "won",
        "outcome=unknown": "unjudged",
        "outcome=running": "going",
        "tool=book": "won lost",
        "failed_tool=book": "lost",
        "user=ann": "won",
        "session=other": "unjudged",
        "until=2025-12-31": "going",
        "since=2026-01-01T00:02": "won lost",
        "metadata=v%3D2": "won",
        'metadata.v="2"': "lost",
        "metadata.n=7": "unjudged",
        "error_kind=timeout": "lost",
        "lacks=metadata.v&tool=look": "unjudged",
        "q=ok&lacks=user": "unjudged",
        "q=judge&by=text&in=steps": "unjudged",
    }
    for query, tasks in expected.items():
        page = site.get(f"/?{query}")
        assert listed(page) == tasks.split(), query
        assert text(page, ".count").startswith(f"{len(tasks.split())} run"), query
    assert listed(site.follow(site.get("/?tool=book&user=ann").select_one(".chip"))) == ["won", "lost"]


def test_tools_can_be_sorted_and_each_leads_to_its_runs(serve):
    flaky = [call("flaky", error="down") for _ in range(299)] + [call("flaky")]
    site = serve(run("first", *flaky), run("second", call("always", error="no"), call("fine"), call("fine")))
    orders = {"calls": "flaky fine always", "name": "always fine flaky", "rate": "always flaky fine"}
    for sort, names in orders.items():
        assert texts(page := site.get("/tools", sort=sort), "tbody th") == names.split()
    assert texts(page, "[data-label='Failure rate']") == ["100%", ">99%", "0%"]
    assert [listed(site.follow(link)) for link in page.select("tbody th a")] == [["second"], ["first"], ["second"]]


def test_messages_are_true(serve):
    site = serve(*(run(f"try {number}", call("book", error="no"), minute=number) for number in range(30)))
    for path in ("/?page=2", "/failures?tool=book&page=2", "/pitfalls?page=2"):
        assert text(site.get(path), ".blank").startswith("Page 2 is past the end"), path
    assert text(site.get("/failures?tool=other"), ".blank").startswith("No call to this tool has failed")
    problems = {
        "/?since=2026-02-01&until=2026-01-01": "From (2026-02-01) is after To (2026-01-01)",
        "/overview?since=2026-02-01&until=2026-01-01": "is after To",
        "/?since=soon": "From must be a time",
        "/?page=0": "The page must be a number",
        "/?outcome=fine": "The outcome must be",
        "/?metadata=v2": "KEY=VALUE",
        "/tools?sort=luck": "sort must be",
        "/compare": "exactly two runs",
        "/recall?task=x&examples=many": "Examples must be a number",
    }
    for path, problem in problems.items():
        assert problem in text(site.get(path, 400), "main [role=alert]"), path
    assert "no trace with the id" in text(site.get("/runs/zzz", 404), "[role=alert]")
    by_words = site.get("/", q="try again")
    assert listed(by_words) and "start the viewer with --embedder local" in text(by_words, "main")


def test_an_embedder_s_trouble_is_told_in_the_viewer_s_terms(serve, sqlite_url):
    with connect_sync(sqlite_url, embedder=AngleEmbedder("another")) as store:
        store.put_traces([run("a task")])
        store.flush()
    problem = text(serve(url=sqlite_url, embedder=AngleEmbedder()).get("/?q=some+task", 503), "[role=alert]")
    assert "--embedder none" in problem and "store.reindex()" not in problem


@pytest.mark.slow
def test_the_empty_store_s_commands_write_to_that_store_from_any_folder(tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    with viewer("ann's runs.db", "--embedder", "none") as address:
        page = parsed(httpx.get(address), 200)
        for command in page.select("pre.shell"):
            subprocess.run(["sh", "-ec", command.get_text()], cwd=elsewhere, check=True, capture_output=True)
        span = "attributes={'gen_ai.operation.name': 'execute_tool', 'gen_ai.tool.name': 'look'}"
        use = f"provider.get_tracer('test').start_span('a span', {span}).end(); provider.shutdown()"
        output_of(f"{page.select_one('pre.python').get_text()}\n{use}", cwd=elsewhere)
        tasks = listed(parsed(httpx.get(address), 200))
    assert {"Hello", "a span", "Add up all the prime numbers below 100."} <= set(tasks)
    assert not list(elsewhere.glob("*.db"))


@pytest.mark.parametrize("rest", ["?password=hunter2", "-ann:hunter2@host"])
def test_the_empty_store_s_commands_hold_no_password(serve, frozen_url, rest):
    shown = text(serve(url=frozen_url + rest).get("/"), "main")
    assert "hunter2" not in shown and '--store "${STORE_URL:?}"' in shown


def test_foreign_hosts_and_cross_site_writes_are_refused(serve):
    site = serve(trace := run("task"))
    assert site.http.get("/", headers={"Host": "rebound.test"}).status_code == 400
    for action in ("delete", "grade", "undo"):
        path = f"/runs/{trace.id}/{action}"
        for headers in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}):
            assert site.http.post(path, data={"verdict": "failed"}, headers=headers).status_code == 403
        assert site.http.get(path).status_code == 405
    assert site.store.get_trace(trace.id).success
