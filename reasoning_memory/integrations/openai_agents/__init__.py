"""Recording and recall for the OpenAI Agents SDK. Needs the `openai-agents` extra.
It may import that SDK, `_ingest` and the layers below it.
"""

from ..._ingest.frameworks import needing_extra

with needing_extra("openai-agents"):
    from ._runner import ReasoningRunner

__all__ = ["ReasoningRunner"]
