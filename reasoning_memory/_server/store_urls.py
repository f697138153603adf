"""The URLs of tenants' stores, which may hold passwords: how they are kept, shown and told apart."""

import os
import re
from pathlib import Path

from .._model.errors import InvalidInputError
from .._runtime.urls import full_url, sqlite_path

#: `env:NAME` stands for the URL in that variable of the server's, which keeps a password out of the file of tokens.
_FROM_VARIABLE = re.compile(r"env:([A-Za-z_]\w*)")
_HOSTS_AND_PATH = re.compile(r"(?:(?:[\w.%-]*|\[[0-9A-Fa-f:]+\])(?::\d+)?)(?:,[\w.-]+(?::\d+)?)*(?:/[\w.%/-]*)?")
_OPTIONS_THAT_NAME_A_SERVER = ("host=", "hostaddr=", "port=", "service=")


def variable_in(store: str) -> str | None:
    """The name in `env:NAME`; None for a URL."""
    found = _FROM_VARIABLE.fullmatch(store)
    return found[1] if found else None


def anchored(store: str, folder: Path) -> str:
    """The store's URL, with a SQLite file's whole path. A relative one starts at `folder`. `env:NAME` stays as it is.

    Raises:
        InvalidInputError: It is no store's URL, or it names a folder or memory.
    """
    if variable_in(store):
        return store
    url = full_url(store)
    path = sqlite_path(url)
    if path == ":memory:":
        raise InvalidInputError("A token's store cannot be in memory. Name a file or a database.")
    if "\0" in url:
        raise InvalidInputError("The store's URL holds a null character.")
    if path and os.path.isdir(folder / path):
        raise InvalidInputError(f"The store {folder / path} is a folder. Name a file in it.")
    return f"sqlite:///{folder / path}" if path else url


def url_to_open(store: str, folder: Path) -> str:
    """Like `anchored`, but it reads the variable that `env:NAME` names."""
    if name := variable_in(store):
        store = os.environ.get(name, "").strip()
        if not store or variable_in(store):
            raise InvalidInputError(f"The server was started with no store's URL in the variable {name}.")
    return anchored(store, folder)


def may_hold_password(url: str) -> bool:
    """It errs towards True."""
    return not url.startswith("sqlite:") and bool(re.search(r"://.*:.*@|password=", url, re.IGNORECASE))


def shown(store: str) -> str:
    """The store without its user, password and options, but for a schema. What is in doubt is left out too."""
    if variable_in(store) or store.startswith("sqlite:"):
        return store
    scheme, credentials, place, options = _parts(store)
    # After `?password=`, an @ that was not escaped would make the rest of the password look like the host.
    if "=" in credentials or not _HOSTS_AND_PATH.fullmatch(place):
        return f"{scheme}://..."
    schemas = [option for option in options if re.fullmatch(r"schema=[\w-]+", option)]
    return f"{scheme}://{place}" + (f"?{schemas[-1]}" if schemas else "")


def server_of(url: str) -> str:
    """The database server's address, in one spelling. No name is looked up, so two names are two servers."""
    if url.startswith("sqlite:"):
        return ""
    _, _, place, options = _parts(url)
    host = place.partition("/")[0].lower()
    host = re.sub(r"^(127\.0\.0\.1|\[::1\])(?=:|$)", "localhost", re.sub(r":(5432|7687)$", "", host))
    return " ".join([host, *sorted(option for option in options if option.startswith(_OPTIONS_THAT_NAME_A_SERVER))])


def user_of(url: str) -> str:
    """The database user that the URL names, or ""."""
    if url.startswith("sqlite:"):
        return ""
    _, credentials, _, options = _parts(url)
    named = [option.removeprefix("user=") for option in options if option.startswith("user=")]
    return named[-1] if named else credentials.partition(":")[0]


def _parts(url: str) -> tuple[str, str, str, list[str]]:
    """The scheme, the credentials, the host with its path, and the options."""
    scheme, _, rest = url.partition("://")
    credentials, _, rest = rest.rpartition("@")
    place, _, query = rest.partition("?")
    return scheme, credentials, place, query.split("&")
