"""python -m benchmarks --data FOLDER [SUITE ...]"""

import argparse
import asyncio
import importlib
import json
import tempfile
from dataclasses import asdict
from pathlib import Path

from .data import Data
from .report import table

SUITES = (
    "first_minute",
    "bolt_recording",
    "bolt_search",
    "bolt_scale",
    "sqlite_recording",
    "sqlite_search",
    "sqlite_scale",
    "postgres_recording",
    "postgres_loading",
    "postgres_search",
    "postgres_scale",
    "postgres_sizes",
    "finding_quality",
    "finding_subjects",
    "sqlite_finding",
    "bolt_finding",
    "failure_groups",
    "pitfalls",
    "recall_quality",
    "recall_speed",
    "recall_scale",
    "postgres_recall",
    "bolt_recall",
    "lessons",
    "viewer",
    "overview",
    "agent",
    "frameworks",
    "ways_in",
    "startup",
    "hooks",
    "suggestions",
    "suggestion_speed",
    "precision",
    "memory",
    "receiver",
    "receiver_growth",
    "http_speed",
    "http_kills",
)
# These take about an hour each, so they run only when named.
LONG_SUITES = ("sqlite_million", "postgres_million")


def main():
    parser = argparse.ArgumentParser(description="Runs the benchmarks and prints their tables.")
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"default: all of {', '.join(SUITES)}; also {', '.join(LONG_SUITES)}"
    )
    parser.add_argument("--data", type=Path, required=True, help="holds tau-bench/ and metatool/")
    parser.add_argument("--output", type=Path, default=Path(".benchmarks"))
    options = parser.parse_args()
    if unknown := set(options.suites) - {*SUITES, *LONG_SUITES}:
        parser.error(f"unknown suite: {', '.join(unknown)}")
    options.output.mkdir(exist_ok=True)
    data = Data(options.data, options.output)
    for suite in options.suites or SUITES:
        with tempfile.TemporaryDirectory() as scratch:
            figures = asyncio.run(importlib.import_module(f"benchmarks.{suite}").run(data, Path(scratch)))
        (options.output / f"{suite}.json").write_text(json.dumps(list(map(asdict, figures))))
        print(f"\n{suite}\n\n{table(figures)}", flush=True)


main()
