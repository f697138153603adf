"""The embedded store: one SQLite file that several processes can share."""

from ._backend import open_backend

__all__ = ["open_backend"]
