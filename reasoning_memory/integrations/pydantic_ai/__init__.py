"""Recording and recall for pydantic-ai. Needs the `pydantic-ai` extra."""

from ..._ingest.frameworks import needing_extra

with needing_extra("pydantic-ai"):
    from ._capability import ReasoningCapability

__all__ = ["ReasoningCapability"]
