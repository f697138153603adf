"""Reads a store's URL. No error repeats a value in it, since a password that is badly escaped can end up anywhere."""

import os
import re
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Conninfo

from reasoning_memory import InvalidInputError

CONNECT_SECONDS = 4
_DEFAULT_SCHEMA = "reasoning_memory"
_LONGEST_NAME_BYTES = 63
_PASSWORDS = ("password", "sslpassword")
# With these the system finds out within a minute that a connection has died in silence.
_DEFAULTS = {
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
    "fallback_application_name": "reasoning-memory",
}
# Hosts and other drivers put these in URLs. They tune that driver's pool and prepared statements, or are mere labels.
_IGNORED = {
    *("pgbouncer", "connection_limit", "pool_timeout", "socket_timeout", "statement_cache_size"),
    *("max_connection_lifetime", "max_idle_connection_lifetime", "prepared_statement_cache_size"),
    *("prepareThreshold", "pool", "pool_max_conns", "pool_min_conns", "uselibpqcompat", "supa", "workaround"),
}
# Other drivers' options that would change the store, its safety or its limits, with what to write in their place.
_REPLACEMENTS = {
    "currentSchema": "schema=NAME",
    "search_path": "schema=NAME",
    "sslaccept": "sslmode=verify-full or sslmode=require",
    "sslidentity": "sslcert=FILE&sslkey=FILE",
    "statement_timeout": "options=-cstatement_timeout=VALUE",
}
_SSL_MODES = {"true": "require", "1": "require", "false": "disable", "0": "disable"}
_FORM = (
    "A PostgreSQL URL has the form postgresql://user:password@host:port/database?option=value, where an option is "
    "schema or one of libpq's."
)
_BADLY_ESCAPED = f"{_FORM} Inside a part, write @ / ? & = % and a space as %40 %2F %3F %26 %3D %25 and %20."


def read_url(url: str, password: str | None) -> tuple[dict[str, Any], str]:
    """Gives libpq's options, and the name of the schema."""
    # SQLAlchemy names a driver in the scheme, as in postgresql+psycopg.
    place, _, query = f"postgresql://{url.partition('://')[2].rstrip()}".partition("?")
    if not _has_at_most_one_at(f"{place}?{query}") or _libpq_options(place) is None:
        raise InvalidInputError(_BADLY_ESCAPED)
    for_libpq, schema = _read_query(query)
    given = _libpq_options(f"{place}?{for_libpq}")
    if given is None:
        raise InvalidInputError(_BADLY_ESCAPED)
    if not re.fullmatch(r"[\w-]+", schema) or len(schema.encode()) > _LONGEST_NAME_BYTES:
        raise InvalidInputError(
            f"schema must be made of letters, digits, _ and -, in 1 to {_LONGEST_NAME_BYTES} bytes."
        )
    options = _DEFAULTS | {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", CONNECT_SECONDS)} | given
    return options | {"client_encoding": "UTF8"} | ({"password": password} if password else {}), schema


def _read_query(query: str) -> tuple[str, str]:
    """Gives the query as libpq takes it, and the name of the schema."""
    known = {option.keyword.decode() for option in Conninfo.parse(b"")} | {"requiressl"}
    for_libpq, schema, follows_password = [], _DEFAULT_SCHEMA, False
    for pair in filter(None, query.split("&")):
        name, equals, value = pair.partition("=")
        name = unquote(name)
        if not equals:
            raise InvalidInputError(_BADLY_ESCAPED)
        if name == "schema":
            schema = unquote(value)
        elif name == "ssl":
            for_libpq.append(f"sslmode={_SSL_MODES.get(value.lower(), value)}")
        elif name == "options":  # Other drivers take a bare = in it, and a + for the space before or after -c.
            for_libpq.append("options=" + re.sub(r"(?<=-c)\+|\+(?=-)", "%20", value).replace("=", "%3D"))
        elif name in known:
            for_libpq.append(pair)
        elif name not in _IGNORED:
            raise InvalidInputError(_unknown_option(name, follows_password))
        follows_password = follows_password or "password" in pair.lower()
    return "&".join(for_libpq), schema


def _unknown_option(name: str, follows_password: bool) -> str:
    if name in _REPLACEMENTS:
        return f"The URL's option {name} belongs to another driver. In its place, write {_REPLACEMENTS[name]}."
    if follows_password or not re.fullmatch(r"[\w.-]+", name):  # It may be the rest of a password that has a &.
        return f"The URL has an unknown option, which is not shown as it may be part of a password. {_BADLY_ESCAPED}"
    return f"The URL's option {name} is unknown, so leave it out. {_FORM}"


def _has_at_most_one_at(url: str) -> bool:
    """Any @ but the one before the host means that libpq would take part of the password for something else."""
    return "@" not in re.sub(r"^\w+://[^@/?]*@", "", url)


def _libpq_options(url: str) -> dict[str, Any] | None:
    """None if libpq cannot read the URL, or would find a password in the wrong part."""
    try:
        options = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):  # Its message quotes the URL.
        return None
    return None if _has_stray_password(options) else options


def _has_stray_password(options: dict[str, Any]) -> bool:
    """As in `user:password` with no host, or `/database&password=…`."""
    in_port = not re.fullmatch(r"[0-9,]*", options.get("port", ""))
    return in_port or any("password=" in value.lower() for name, value in options.items() if name not in _PASSWORDS)
