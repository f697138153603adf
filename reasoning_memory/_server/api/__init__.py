"""The JSON API at /api/v1, for one store. Its operations are described in `_store/remote/operations.py`."""

from ..._store.remote.description import API_PATH
from .app import build_api
from .responses import refusal

__all__ = ["API_PATH", "build_api", "refusal"]
