"""Taught lessons reach the model through our agent and each integration, and never the stored run."""

import json

import pytest

from reasoning_memory._model.marker import TAUGHT_OPENING
from tests.frameworks.test_harmless import ATLANTIS, TIDE, on_all, runs_of

pytestmark = pytest.mark.xdist_group("frameworks")


@on_all
async def test_lessons_open_the_task_and_follow_their_tools_error(kind, open_chat, strict, store):
    store.teach("Give heights in metres.", pinned=True)
    store.teach("Sunken ports have no tables.", tool="tide")
    chat = open_chat(kind)
    strict.will_say(ATLANTIS, "Sorry.", "Welcome.")
    await chat.say(TIDE)
    await chat.say("Thanks")
    sent = [json.dumps(request) for request in strict.requests]
    assert [(text.count("in metres"), text.count("Sunken ports")) for text in sent] == [(1, 0), (1, 1), (1, 1)]
    assert TAUGHT_OPENING not in "".join(run.model_dump_json() for run in runs_of(store))
