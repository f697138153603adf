"""What `find` puts first: the subject of a description, a whole phrase, and a call to the tool that was asked for."""

import shutil
from pathlib import Path

import pytest

from reasoning_memory import ReasoningStep, ToolCall, connect
from reasoning_memory._index.descriptions import description_of
from reasoning_memory._index.run_words import token_for
from reasoning_memory._index.tags import said_tag
from reasoning_memory.backend import RunEntry, RunWords
from tests.support.examples import made

SAMPLES = Path(__file__).parents[1] / "samples"
EVERY_INDEX = [
    "sqlite",
    "frozen",
    "indexed",
    pytest.param("bolt", marks=pytest.mark.long),
    pytest.param("postgres", marks=pytest.mark.long),
]


def calling(task, *calls, minute=0):
    return made("s", task, minute, steps=[ReasoningStep(tool_calls=[call]) for call in calls])


def call(tool, result=None, error=None, **arguments):
    return ToolCall(
        tool_name=tool, arguments=arguments, result=result, error=error, status="error" if error else "success"
    )


def tasks(hits):
    return [hit.trace.task for hit in hits]


@pytest.mark.parametrize("url", EVERY_INDEX, indirect=True)
async def test_the_subject_outweighs_rare_words_that_say_nothing(url):
    wanted = ["I need to cancel my subscription", "What about a cancellation of my subscription?"]
    filler = "As a loyal customer I hate how staff treat their guests, and nobody wants that"
    async with connect(url, embedder=None) as store:
        await store.put_traces([calling(task) for task in (*wanted, filler, "Renew my subscription", "Hello")])
        hits = await store.find("customer wants to cancel their subscription")
        assert set(tasks(hits[:2])) == set(wanted)
        assert [hit.trace.task for hit in hits if hit.score >= 0.3 and hit.trace.task == filler] == []


async def test_a_description_is_compared_by_meaning_without_its_frame():
    wanted = "Hi, I need to cancel my reservation to Oslo."
    filler = "I am a loyal customer, and their flight was late again. Who wants that?"
    async with connect(":memory:") as store:
        await store.put_traces([calling(task) for task in (wanted, filler, "Please book a flight to Rome")])
        hits = await store.find("customer wants to cancel their reservation")
        assert [hit.trace.task for hit in hits if hit.score >= 0.5] == [wanted]


async def test_in_another_language_most_of_the_words_make_a_strong_match():
    said = ["Ich möchte meinen Flug nach Wien stornieren", "Ich möchte meinen Sitz im Zug ändern"]
    async with connect(":memory:") as store:
        await store.put_traces([calling(task) for task in said])
        hits = await store.find("möchte Flug stornieren")
        assert [(hit.trace.task, hit.score >= 0.5) for hit in hits] == [(said[0], True), (said[1], False)]


async def test_any_form_of_a_word_is_found_wherever_it_stands_and_is_in_the_excerpt():
    log = f"They want their logs. {'All is well. ' * 40}Three deployments were rejected. {'Done. ' * 40}"
    async with connect(":memory:", embedder=None) as store:
        await store.put_traces(
            [calling("Check it", call("read", log)), *(calling("Say their name", minute=1) for _ in range(60))]
        )
        for query in ("someone wants to reject their deployment", "deploying"):
            hit, *_ = await store.find(query)
            assert hit.step_number == 1 and "deployments were rejected" in hit.excerpt


async def test_what_the_user_said_and_what_the_run_did_count_more_than_a_mention():
    async with connect(":memory:", embedder=None) as store:
        await store.put_traces(
            [
                calling("Sort out my order", call("refundOrder", "ok")),
                calling("Where is my order", call("lookUp", "no refund"), minute=1),
                *(calling("Hello there now", call("greet", "hi")) for _ in range(5)),
            ]
        )
        assert tasks(await store.find("refunded orders")) == ["Sort out my order", "Where is my order"]


@pytest.mark.parametrize(
    ("query", "gist", "subject"),
    [
        ("The tenant would like to renew their lease", "renew my lease", "renew lease"),
        ("git asks for a password", "git asks for a password", "git password"),
        ("delete a user from IT", "delete a user from IT", "delete user it"),
        ("what the customer wants", "what the customer wants", "customer"),
        ("to be", "to be", "to be"),
        ("Kunde möchte stornieren", "Kunde möchte stornieren", "kunde mochte stornieren"),
    ],
)
def test_only_what_reports_on_a_person_is_taken_for_a_frame(query, gist, subject):
    description = description_of(query)
    assert (description.gist, description.subject_words()) == (gist, subject.split())


@pytest.mark.parametrize("url", EVERY_INDEX, indirect=True)
async def test_runs_that_hold_the_whole_phrase_come_first_however_many_have_its_words(url):
    holder = calling(
        "Pay for it", call("look", "x " * 300), call("pay", error="Error: Gift card balance is not enough")
    )
    crowd = [calling("Is the balance of my gift card not enough?", minute=1) for _ in range(130)]
    async with connect(url, embedder=None) as store:
        await store.put_traces([holder, *crowd, calling("A gift card. Balance is not enough", minute=2)])
        for query in ("gift card balance is not enough", '"Gift card balance is not enough."'):
            first, second = await store.find(query, limit=2)
            assert (first.trace.id, first.step_number) == (holder.id, 2)
            assert first.excerpt == "Error: Gift card balance is not enough"
            assert 1 > first.score >= 0.9 > second.score


async def test_a_phrase_is_held_in_any_case_and_spacing_but_not_inside_words():
    texts = {"CAFÉ  au\nlait": True, "café-au-lait": True, "café au laitue": False, "au lait, café": False}
    async with connect(":memory:", embedder=None) as store:
        await store.put_traces([calling(text) for text in texts])
        assert {hit.trace.task: hit.score >= 0.9 for hit in await store.find("cafe au lait")} == texts


@pytest.mark.parametrize("url", EVERY_INDEX, indirect=True)
async def test_with_a_tool_the_runs_whose_call_holds_the_text_come_first(url):
    def other():
        return call("Edit", path="/src/other.py")

    runs = [
        calling("edited", call("Read", path="/src/app/main.py"), call("Edit", path="/src/app/main.py"), other()),
        calling("quoted", call("Edit", path="/README", text="Run main.py first"), minute=1),
        calling("refused", call("Edit", error="main.py is locked", path="/link"), minute=2),
        *(calling("read", call("Read", path="/src/app/main.py"), other(), minute=3) for _ in range(120)),
    ]
    async with connect(url, embedder=None) as store:
        await store.put_traces(runs)
        hits = await store.find("main.py", tool="Edit", limit=4)
        assert tasks(hits) == ["edited", "quoted", "refused", "read"]
        assert (hits[0].step_number, hits[0].excerpt) == (2, "Edit(path: /src/app/main.py)")
        assert tasks(await store.find("main.py", failed_tool="Edit")) == ["refused"]
        assert set(tasks(await store.find("main", tool="Edit", limit=3))) == {"edited", "quoted", "refused"}
        assert tasks(await store.find("src app main", tool="Edit", limit=2)) == ["edited", "read"]


async def test_an_upgraded_store_knows_where_its_words_stand():
    async with connect(shutil.copy(SAMPLES / "sqlite-2.db", "."), embedder=None) as store:
        traces = [trace async for trace in store.iter_traces()]
        assert await store.find("asking")
        index = store._engine.backend.run_index
        stored = await index.words_of([trace.id for trace in traces])
        assert [stored[trace.id].packed for trace in traces] == [RunEntry.of(trace).words.packed for trace in traces]
        for trace in traces:
            await store.delete_trace(trace.id)
        tokens = [token for words in stored.values() for token in words.tokens().split()]
        assert await index.count_runs(tokens) == (0, {})


def test_tags_add_no_length_and_are_read_back_from_the_packed_words():
    words = RunWords(RunEntry.of(calling("Cancelled twice")).words.packed)
    assert words.lengths() == (2, 0)
    assert any(words.occurrences(tag := token_for(said_tag("cancel")))) and tag in words.tokens().split()


async def test_an_excerpt_comes_from_the_task_only_if_no_step_has_more_of_the_query():
    whole_in_task = calling("Please refund my broken kettle", call("look", result="refund: kettle"))
    more_in_step = calling("A kettle", call("look", result="The refund for the broken kettle was sent"))
    async with connect(":memory:", embedder=None) as store:
        await store.put_traces([whole_in_task, more_in_step])
        hits = {hit.trace.id: (hit.step_number, hit.excerpt) for hit in await store.find("kettle refunds broken")}
    assert hits == {
        whole_in_task.id: (None, "Please refund my broken kettle"),
        more_in_step.id: (1, "The refund for the broken kettle was sent"),
    }
