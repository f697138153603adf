"""Runs each program in `examples/`, against a model that writes a date rightly only once it has seen how."""

import json
import os
import subprocess
import sys

import pytest

from tests.frameworks.model_server import Reply, calling
from tests.support.examples import ROOT

pytestmark = pytest.mark.xdist_group("frameworks")


def reply(request):
    prompt = json.dumps(request.get("messages") or request["input"])
    city, in_words, in_digits = ("Oslo", "9 June", "20270609") if "Oslo" in prompt else ("Bergen", "3 May", "20270503")
    if f"Booked to {city}" in prompt:
        return Reply("It is booked.")
    return calling("book", city=city, date=in_digits if "YYYYMMDD" in prompt or "20270503" in prompt else in_words)


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["langchain", "openai_agents", "pydantic_ai"])
def test_the_second_run_is_told_what_the_first_learned(framework, model_server):
    model_server.will_say(*[reply] * 6)
    settings = os.environ | {"OPENAI_BASE_URL": model_server.url, "OPENAI_API_KEY": "none"}
    program = [sys.executable, ROOT / "examples" / f"with_{framework}.py"]
    done = subprocess.run(program, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    first, rest = done.stdout.split("\n\nThe second run is told:\n")
    told, second = rest.rsplit("\n\n", 1)
    assert first.splitlines() == [
        "Book the night train to Bergen on 3 May 2027 (earlier runs shown: 0)",
        "  book {'city': 'Bergen', 'date': '3 May'}: error",
        "  book {'city': 'Bergen', 'date': '20270503'}: success",
    ]
    assert json.dumps(f"{told}\n\nBook the night train to Oslo on 9 June 2027") in json.dumps(model_server.requests[3])
    assert second.splitlines() == [
        "Book the night train to Oslo on 9 June 2027 (earlier runs shown: 1)",
        "  book {'city': 'Oslo', 'date': '20270609'}: success",
    ]
