"""Records what a tool-using LLM agent thought and did, and finds it again.
This file only gathers the public names. `docs/contributing.md` shows the layers behind them.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

# A coding agent runs `reasoning-memory hook` on every event, and most need none of these. So that process loads them on
# first use. Any other loads them now, since its first use may be in an exit handler, where it is too late.
if TYPE_CHECKING or sys.argv[1:2] != ["hook"]:
    from ._embedding.embedders import Embedder
    from ._model.effect import Comparison, Effect
    from ._model.errors import (
        AuthenticationError,
        EmbedderError,
        EmbedderMismatchError,
        InvalidInputError,
        NotFoundError,
        NotSupportedError,
        ReasoningMemoryError,
        StorageError,
        StorageFormatError,
        UnavailableError,
    )
    from ._model.failure_groups import FailureGroup, FailureGroups
    from ._model.lessons import Lesson
    from ._model.protocol import HookContext, ReasoningStore
    from ._model.records import (
        Capability,
        EntityRef,
        Hit,
        Pitfall,
        ReasoningStep,
        ReasoningStepWithContext,
        ReasoningTrace,
        Recall,
        Summary,
        Tool,
        ToolCall,
        ToolCallStatus,
        ToolStats,
        ToolSuggestion,
        TraceOutcome,
    )
    from ._store.connect import connect
    from ._store.migration import MigrationReport, migrate
    from ._store.store import Store
    from ._store.streaming_recorder import StreamingTraceRecorder
    from ._store.sync import SyncReasoningStore, connect_sync

__all__ = [
    "AuthenticationError",
    "Capability",
    "Comparison",
    "Effect",
    "Embedder",
    "EmbedderError",
    "EmbedderMismatchError",
    "EntityRef",
    "FailureGroup",
    "FailureGroups",
    "Hit",
    "HookContext",
    "InvalidInputError",
    "Lesson",
    "MigrationReport",
    "NotFoundError",
    "NotSupportedError",
    "Pitfall",
    "ReasoningMemoryError",
    "ReasoningStep",
    "ReasoningStepWithContext",
    "ReasoningStore",
    "ReasoningTrace",
    "Recall",
    "StorageError",
    "StorageFormatError",
    "Store",
    "StreamingTraceRecorder",
    "Summary",
    "SyncReasoningStore",
    "Tool",
    "ToolCall",
    "ToolCallStatus",
    "ToolStats",
    "ToolSuggestion",
    "TraceOutcome",
    "UnavailableError",
    "connect",
    "connect_sync",
    "migrate",
]

# The modules above, for a hook to load on first use.
_MODULES = (
    "._embedding.embedders",
    "._model.effect",
    "._model.errors",
    "._model.lessons",
    "._model.failure_groups",
    "._model.protocol",
    "._model.records",
    "._store.connect",
    "._store.migration",
    "._store.store",
    "._store.streaming_recorder",
    "._store.sync",
)

if not TYPE_CHECKING:  # A type checker would take this to mean that any name exists.

    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in _MODULES:
                if name in (found := vars(import_module(module, __name__))):
                    return globals().setdefault(name, found[name])
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
