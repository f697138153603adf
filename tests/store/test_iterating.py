"""`iter_traces` across pages, and the progress of long work."""

import pytest

from reasoning_memory import InvalidInputError, connect_sync
from reasoning_memory.testing._support import AngleEmbedder, made


@pytest.mark.parametrize("order_dir", ["asc", "desc"])
@pytest.mark.parametrize("runs_per_minute", [1, 7, 450])
@pytest.mark.parametrize("change", ["nothing", "grade", "delete"])
@pytest.mark.slow
def test_each_run_comes_once_whatever_is_done_to_it(order_dir, runs_per_minute, change):
    traces = [made("s", str(n), n // runs_per_minute, success=False, steps=[]) for n in range(450)]
    with connect_sync(":memory:", embedder=None) as store:
        store.put_traces(traces)
        met = []
        for trace in store.iter_traces(status="failed", order_dir=order_dir):
            met.append((trace.started_at, trace.id))
            if change == "grade":
                store.grade(trace.id, True)
            elif change == "delete":
                store.delete_trace(trace.id)
    assert met == sorted(((trace.started_at, trace.id) for trace in traces), reverse=order_dir == "desc")


def test_bad_input_is_named():
    with connect_sync(":memory:", embedder=None) as store:
        with pytest.raises(InvalidInputError, match="no filter 'user'"):
            next(store.iter_traces(user="ann"))
        with pytest.raises(InvalidInputError, match="list of ids"):
            store.delete_traces("3f2a9c1e")


def test_long_work_reports_its_progress():
    with connect_sync(":memory:", embedder=AngleEmbedder()) as store:
        store.put_traces(traces := [made("s", str(n), steps=[]) for n in range(600)])
        embedded, deleted = [], []
        store.reindex(progress=lambda *counts: embedded.append(counts))
        assert (
            store.delete_traces((trace.id for trace in traces), progress=lambda *counts: deleted.append(counts)) == 600
        )
    assert embedded[-1] == (600, 600) and deleted == [(0, 600), (500, 600)]
