"""Every agent can be told what other users' runs have learned."""

import json

import pytest

from tests.frameworks.strict_model import prompt_of
from tests.frameworks.test_harmless import ATLANTIS, TIDE, additions, experience, on_all, runs_of

pytestmark = pytest.mark.xdist_group("frameworks")


@on_all
async def test_a_run_is_told_of_shared_pitfalls_without_their_values(kind, open_chat, strict, store):
    store.put_traces([run for user in ("ann", "bob", "cy") for run in experience(user_identifier=user)])
    strict.will_say(ATLANTIS, "No.")
    await open_chat(kind, keywords={"shared": True}).say(TIDE)
    sent = json.dumps(strict.requests[-1])
    assert "Changed port. Confirmed by 3 users." in sent and "Mallaig" not in sent
    assert "user" in additions(strict.requests[-1]) and "recalled" not in runs_of(store)[0].metadata


@on_all
async def test_a_withheld_run_notes_the_lessons_that_a_shown_one_sees(kind, open_chat, strict, store):
    first, later = store.teach("Give heights in metres.", pinned=True), store.teach("Ask for a map.", tool="tide")
    store.put_traces(experience())
    sent = {}
    for session, keywords in {"off": {"recall": 0}, "withheld": {"holdout": 1}, "shown": {}}.items():
        strict.will_say(ATLANTIS, "No.")
        await open_chat(kind, session, keywords).say(TIDE)
        sent[session] = json.dumps(prompt_of(strict.requests[0])), json.dumps(strict.requests[-1])
    (off,), (withheld,), (shown,) = (runs_of(store, session) for session in sent)
    assert sent["withheld"][0] == sent["off"][0] and "recalled" not in withheld.metadata
    for lesson in (first, later):
        assert lesson.text in sent["shown"][1] and lesson.text not in sent["withheld"][1]
        assert [run.id for run in store.list_traces(lesson_id=lesson.id)] == [shown.id, withheld.id]
    noted = shown.metadata["taught_lessons"]
    assert noted == withheld.metadata["taught_lessons"] and "taught_lessons" not in off.metadata
    assert noted["start"] == [str(first.id)] and noted["errors"] == [str(later.id)]


@on_all
async def test_a_users_own_value_keeps_the_key(kind, open_chat, strict, store):
    store.teach("Give heights in metres.", pinned=True)
    strict.will_say("High.")
    await open_chat(kind, keywords={"metadata": {"taught_lessons": 3}}).say(TIDE)
    assert runs_of(store)[0].metadata["taught_lessons"] == 3
