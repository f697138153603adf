"""The loop keywords `recall`, `holdout` and `judge`, for our agent and for any framework's.
It may import `_store` and the layers below it, and knows nothing of a framework or of its messages.
"""

from .judging import Judge
from .loop import Loop, RunMemory

__all__ = ["Judge", "Loop", "RunMemory"]
