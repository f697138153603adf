"""Marks each test with what it needs, so that a new test lands in the right `make` target by itself."""

import inspect

import pytest

_CURRENT_NEO4J = {"bolt_current", "bolt_current_url", "neo4j_current"}
# A test needs the thing if it has one of these as a fixture or as a parameter, or names it in its body.
_SIGNS = {
    "neo4j": {"bolt", "bolt_url", "neo4j_lts", "own_lts_server", "own_server", *_CURRENT_NEO4J},
    "postgres": {"postgres", "postgres_url", "pgbouncer", "pgbouncer_url", "own_postgres"},
    "browser": {"browser", "chromium"},
}


def sort_tests(items):
    """Adds the markers that pyproject.toml describes, and shares out the Neo4j tests among xdist's workers."""
    for item in items:
        names = _names_used_by(item)
        for marker, signs in _SIGNS.items():
            if signs.intersection(names):
                item.add_marker(marker)
        if _repeats_more_in_a_long_run(item):
            item.add_marker("repeated")
        if "sample_data" in names or item.path.parent.name == "faults":
            item.add_marker("slow")
        # One worker gets the tests of each release, so that few servers are started. A test that copies from one
        # Neo4j to another needs both.
        if _CURRENT_NEO4J.intersection(names) or names.count("bolt") > 1:
            item.add_marker("long")
            item.add_marker(pytest.mark.xdist_group("neo4j-current"))
        elif item.get_closest_marker("neo4j"):
            item.add_marker(pytest.mark.xdist_group("neo4j"))
    # A test that kills the server comes last, since a new server is slow until it has warmed up.
    items.sort(key=lambda item: "own_lts_server" in item.fixturenames)


def _names_used_by(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    in_body = inspect.unwrap(item.function).__code__.co_names
    return [*item.fixturenames, *(value for value in parameters if isinstance(value, str)), *in_body]


def _repeats_more_in_a_long_run(item):
    return hasattr(item.module, "LONG") or getattr(item.function, "is_hypothesis_test", False)
