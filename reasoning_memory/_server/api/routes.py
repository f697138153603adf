"""Every operation that the server offers."""

from ..._store.remote.description import Operation
from ..._store.remote.operations import OPERATIONS
from ..._store.store import Store
from .transcripts import record_run

ROUTES = {record_run.__name__: Operation(record_run, "write", find_added=Store.get_trace), **OPERATIONS}
