"""Spells out the URL that names a store."""

import os
import re

from .._model.errors import InvalidInputError

Url = str | os.PathLike[str]

URL_VARIABLE = "REASONING_MEMORY_URL"
TOKEN_VARIABLE = "REASONING_MEMORY_TOKEN"
#: The schemes of a store that `serve` offers.
SERVER_SCHEMES = ("memory+http", "memory+https")
DEFAULT_FILE = "reasoning.db"
IN_MEMORY = "sqlite:///:memory:"


def full_url(url: object) -> str:
    """Fills in the default, and spells a bare path as a URL."""
    if url is None:
        url = os.environ.get(URL_VARIABLE) or f"sqlite:///{DEFAULT_FILE}"
    if not isinstance(url, str | os.PathLike):
        raise InvalidInputError(f"A store is named by a URL or a path, not {type(url).__name__}.")
    text = os.fsdecode(url)
    if scheme := re.match(r"\s*([A-Za-z][\w+.-]+)://", text):
        return f"{scheme[1].lower()}://{text[scheme.end() :]}"
    if isinstance(url, str) and text.startswith("jdbc:"):
        raise InvalidInputError("Leave 'jdbc:' out of the store URL.")
    # A mistyped URL must not become a file, perhaps with a password in its name.
    if isinstance(url, str) and re.match(r"[A-Za-z][\w+.-]+:", text):
        raise InvalidInputError("The store URL has no '://' after its scheme. For a file, write sqlite:///PATH.")
    if isinstance(url, str) and re.search(r"(^|[\s;])(host|dbname|service|password)\s*=", text, re.IGNORECASE):
        raise InvalidInputError("A store is named by a URL, not by key=value pairs. For a file, write sqlite:///PATH.")
    return f"sqlite:///{text}"


def sqlite_path(url: str) -> str | None:
    """The file that a `sqlite:///` URL names, or ":memory:"; None for any other scheme.

    Raises:
        InvalidInputError: The URL has no path, or has options.
    """
    if not url.startswith("sqlite://"):
        return None
    if not url.startswith("sqlite:///") or url == "sqlite:///":
        raise InvalidInputError("A SQLite URL is sqlite:///relative.db, sqlite:////absolute.db or sqlite:///:memory:.")
    if re.search(r"\?\w+=", url):
        raise InvalidInputError("A SQLite URL takes no ?options. Pass them to connect, such as timeout=5.")
    return os.path.expanduser(url.removeprefix("sqlite:///"))


def missing_file(url: object) -> str | None:
    """The path, if the URL names a SQLite file that does not exist."""
    path = sqlite_path(full_url(url))
    return path if path and path != ":memory:" and not os.path.exists(path) else None
