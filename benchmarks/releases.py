"""Runs the same script on this checkout and on a release, each in a process of its own."""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

FIRST_RELEASE, LAST_RELEASE = "4bfb9a9", "dc75be0"
THIS = Path(__file__).parents[1]


def source_of(release, scratch):
    """Its source, from git's history."""
    archive = subprocess.run(["git", "archive", release], cwd=THIS, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(scratch / release, filter="data")
    return scratch / release


def first_release(scratch):
    return source_of(FIRST_RELEASE, scratch)


def environment_for(source):
    """That of a process which imports the library from the folder `source`."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(str(source / folder) for folder in ("", "backends", "agent"))}


def answer_of(source, script, *arguments):
    """The JSON that `script` prints when it imports the library from the folder `source`."""
    return json.loads(output_of(source, script, *arguments))


def output_of(source, script, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)],
        cwd=source,
        env=environment_for(source),
        stdout=subprocess.PIPE,
        check=True,
    )
    return done.stdout
