"""Follows the tutorial: saves its program, types each of its commands, and compares what they print."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.examples import ROOT

PAGE = (ROOT / "docs/tutorial.md").read_text("utf-8")
ID_ON_THE_PAGE = "26b06e9d"


def without_figures(text):
    """Times differ from one machine to the next."""
    return re.sub(r"\d+ ms", "N", text)


@pytest.mark.slow
def test_the_tutorial_goes_as_written():
    [(name, program)] = re.findall(r'^```python title="(.*?)"\n(.*?)^```', PAGE, re.S | re.M)
    Path(name).write_text(program)
    session = "".join(re.findall(r"^```console\n(.*?)^```", PAGE, re.S | re.M))
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.M)
    assert len(steps) == 7
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    real_id = ID_ON_THE_PAGE
    for command, expected in steps:
        line = command.replace(ID_ON_THE_PAGE, real_id)
        done = subprocess.run(line, shell=True, env=environment, capture_output=True, text=True, check=True)
        if command.endswith(" failures"):
            real_id = re.search(r"^  failed +(\w+)", done.stdout, re.M)[1]
        printed = without_figures(done.stdout.replace(real_id, ID_ON_THE_PAGE))
        assert doctest.OutputChecker().check_output(without_figures(expected), printed, doctest.ELLIPSIS), printed
