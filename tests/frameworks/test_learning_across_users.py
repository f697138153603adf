"""Every agent can be told what other users' runs have learned."""

import json

import pytest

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
