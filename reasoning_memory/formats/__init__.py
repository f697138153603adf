"""Files in and out. `read` takes a record of any format; a format's own module has `read`, and perhaps `write`.
It may import `_store` and the layers below it.
"""

from typing import TYPE_CHECKING, Any

from . import agent_run, atif, chat, jsonl, otlp
from ._export import export_traces
from ._reading import read

if TYPE_CHECKING:
    from .._ingest.importing import ImportReport, import_files

__all__ = ["ImportReport", "agent_run", "atif", "chat", "export_traces", "import_files", "jsonl", "otlp", "read"]


def __getattr__(name: str) -> Any:
    """Importing was released under this package's name. It lives a layer above, so it is loaded on first use."""
    if name not in ("ImportReport", "import_files"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .._ingest import importing

    return getattr(importing, name)
