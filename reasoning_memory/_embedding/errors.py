"""The kinds of `EmbedderError` that the queue treats differently. Users see them all as `EmbedderError`."""

from .._model.errors import EmbedderError


class EmbedderDownError(EmbedderError):
    """The fault is known not to lie with any text: a refused key, a rate limit, no connection or no model."""


class ModelMissingError(EmbedderDownError):
    """A model that runs on this machine could not be downloaded or loaded. `find` and `recall` then go by words."""


class EmbedderTimeoutError(EmbedderError):
    """No answer came within the time limit."""
