"""Records what a tool-using LLM agent thought and did, and finds it again.
This file only gathers the public names. `docs/architecture.md` shows the layers behind them.
"""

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
    "Hit",
    "HookContext",
    "InvalidInputError",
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
