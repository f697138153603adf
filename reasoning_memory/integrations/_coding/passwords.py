"""Keeps the password or token in a store's URL out of settings files and off the screen."""

import re
from urllib.parse import unquote

from ..._model.errors import InvalidInputError

_SECRET_OPTION = re.compile(r"[?&;#][^=&]*(?:pass|pwd|token|key|secret|auth)[^=&]*=", re.IGNORECASE)
_NAMES_A_FILE = re.compile(r"([?&])(?:passfile|sslkey)=")


def refuse_secrets(url: str) -> None:
    """Raises `InvalidInputError` if the URL holds one."""
    scheme, _, rest = url.partition("://")
    user, _, _ = rest.rpartition("@")
    # Databases have user names. Anywhere else, what stands before the host is a token.
    in_front = ":" in user or (user and not scheme.startswith(("postgres", "bolt", "neo4j")))
    if scheme != "sqlite" and (in_front or _SECRET_OPTION.search(_NAMES_A_FILE.sub(r"\1file=", unquote(rest)))):
        raise InvalidInputError(
            "The store's URL holds a password or token, which does not belong in a settings file. Leave it out, and "
            "set REASONING_MEMORY_TOKEN, PGPASSWORD, NEO4J_PASSWORD or MEMORY_API_KEY where you start the coding agent."
        )


def shown_url(url: str) -> str:
    """A file's path, or the URL without its user and options if it holds a secret. Someone may have typed one in."""
    try:
        refuse_secrets(url)
    except InvalidInputError:
        scheme, _, rest = url.partition("://")
        place, _, _ = rest.partition("?")
        # With an @ after the ?, either may be part of a password.
        return (
            f"{scheme}://…"
            if "@" in rest[len(place) :]
            else f"{scheme}://{re.split('[;#]', place.rpartition('@')[2])[0]}"
        )
    return url.removeprefix("sqlite:///")
