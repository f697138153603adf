"""Recording and recall for LangChain's `create_agent`. Needs the `langchain` extra.
It may import LangChain, `_ingest` and the layers below it.
"""

from ..._ingest.frameworks import needing_extra

with needing_extra("langchain"):
    from ._middleware import ReasoningMiddleware

__all__ = ["ReasoningMiddleware"]
