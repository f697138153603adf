"""The hosted NAMS service, over its flat HTTP routes."""

from ._backend import open_backend

__all__ = ["open_backend"]
