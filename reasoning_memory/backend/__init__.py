"""The seam between the core and a storage backend, with all that one needs. `docs/writing-a-backend.md` is the guide.
It may import `_index`, `_runtime` and `_model`.
"""

from .._index.facets import Facet
from .._index.failures import Failure, fix_keys_of
from .._index.run_entry import Passage, RunEntry
from .._index.run_words import RunWords
from .._model.checks import known_id
from .._model.errors import describe
from .._model.labels import scope_of
from .._model.records import FAILED_STATUSES, calls_of, from_micros, to_micros
from .._model.values import from_json, one_line, storable, to_json
from .._runtime.retry import check_timeout, retrying
from .._runtime.urls import sqlite_path
from ._backend import Backend
from ._documents import Document, DocumentKey
from ._failure_index import CallInRun, FailureIndex, FailureQuery
from ._merging import Merge, MergePlan
from ._paging import scan_pages
from ._queries import SimilarRun, ToolCounts, TraceQuery, VectorQuery
from ._rows import (
    CHANGING_CALL_FIELDS,
    CHANGING_STEP_FIELDS,
    Row,
    attach_calls,
    attach_steps,
    call_row,
    read_call,
    read_step,
    read_trace,
    same_trace,
    step_row,
    trace_row,
)
from ._run_index import Closeness, GroupSums, GroupTotals, RunIndex, metadata_group_key
from ._vectors import PASSAGE_MARK, Backlog, EmbedderId, Lease, Pending, Vector, VectorPlan, needs_new_vector

__all__ = [
    "CHANGING_CALL_FIELDS",
    "CHANGING_STEP_FIELDS",
    "FAILED_STATUSES",
    "PASSAGE_MARK",
    "Backend",
    "Backlog",
    "CallInRun",
    "Closeness",
    "Document",
    "DocumentKey",
    "EmbedderId",
    "Facet",
    "Failure",
    "FailureIndex",
    "FailureQuery",
    "GroupSums",
    "GroupTotals",
    "Lease",
    "Merge",
    "MergePlan",
    "Passage",
    "Pending",
    "Row",
    "RunEntry",
    "RunIndex",
    "RunWords",
    "SimilarRun",
    "ToolCounts",
    "TraceQuery",
    "Vector",
    "VectorPlan",
    "VectorQuery",
    "attach_calls",
    "attach_steps",
    "call_row",
    "calls_of",
    "check_timeout",
    "describe",
    "fix_keys_of",
    "from_json",
    "from_micros",
    "known_id",
    "metadata_group_key",
    "needs_new_vector",
    "one_line",
    "read_call",
    "read_step",
    "read_trace",
    "retrying",
    "same_trace",
    "scan_pages",
    "scope_of",
    "sqlite_path",
    "step_row",
    "storable",
    "to_json",
    "to_micros",
    "trace_row",
]
