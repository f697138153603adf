import enum
import json
from collections import namedtuple

import numpy as np
import pytest
from hypothesis import given

from reasoning_memory import ReasoningTrace, connect
from reasoning_memory._model.values import MAX_DEPTH, storable
from reasoning_memory.formats import export_traces, import_files
from tests.support.strategies import json_values


@given(json_values)
def test_json_values_are_unchanged(value):
    assert json.dumps(storable(value)) == json.dumps(value)


class Unprintable:
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (enum.Enum("Colour", {"RED": "red"}).RED, "red"),
        (namedtuple("Pair", "a b")(1, 2), [1, 2]),
        (ValueError("bad"), "ValueError: bad"),
        (Unprintable(), "<unprintable Unprintable: RuntimeError>"),
        (np.datetime64("2026-01-01T00:00:00.000000001"), "2026-01-01T00:00:00.000000001"),
        (np.array([np.inf]), ["Infinity"]),
        ({(1, 2): None, None: 1}, {"[1,2]": None, "null": 1}),
        pytest.param(1 << 20_000, "0x1" + "0" * 5000, id="huge integer"),
    ],
)
def test_odd_values_become_readable(value, stored):
    assert storable(value) == stored


async def test_a_value_at_the_nesting_limit_can_be_printed_and_exported():
    value = 1
    for _ in range(MAX_DEPTH):
        value = [value]
    async with connect(":memory:", embedder=None) as store, connect(":memory:", embedder=None) as copy:
        step = await store.add_step((await store.start_trace("s", "task")).id)
        await store.record_tool_call(step.id, "tool", {}, result=value)
        await export_traces(store.iter_traces(), "out.jsonl")
        await import_files(copy, "out.jsonl")
        (trace,) = await copy.get_session_traces("s")
        assert ReasoningTrace.model_validate(json.loads(trace.model_dump_json())).steps[0].tool_calls[0].result == value
