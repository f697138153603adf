"""Reads a `memory+http` URL, and the options that say how to reach its server."""

import os
import re
import ssl
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

import httpx

from ..._model.errors import InvalidInputError
from ..._runtime.retry import check_timeout
from ..._runtime.urls import TOKEN_VARIABLE, Url
from .description import API_PATH

_DEFAULT_TIMEOUT = 30


@dataclass(frozen=True)
class Address:
    """Where a server is, and how to talk to it."""

    #: As `http://host:port/prefix`, without the API's own path.
    server: str
    token: str | None = field(repr=False)
    ca_file: str | None
    timeout: float

    @classmethod
    def parse(cls, url: str, token: str | None, ca_file: Url | None, timeout: float | None) -> "Address":
        """A keyword that is given counts over the URL's option. No error quotes the URL, which may hold a secret."""
        try:
            parts = urlsplit(url.removeprefix("memory+"))
            server = f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/').removesuffix(API_PATH)}"
            is_valid = bool(parts.hostname and httpx.URL(server).host) and parts.port != 0 and "@" not in parts.netloc
        except (ValueError, httpx.InvalidURL):
            is_valid = False
        if not is_valid:
            raise InvalidInputError(
                f"A server's URL is memory+https://host:port, with the token in {TOKEN_VARIABLE} or token=."
            )
        options = dict(parse_qsl(parts.query.replace("+", "%2B"), keep_blank_values=True))
        if options.keys() - {"ca_file", "timeout"} or not all(options.values()):
            raise InvalidInputError(
                f"A server's URL takes only ?ca_file=FILE and ?timeout=SECONDS. The token goes in {TOKEN_VARIABLE}."
            )
        if not isinstance(ca_file, str | os.PathLike | None):
            raise InvalidInputError(f"ca_file must be a path, not {type(ca_file).__name__}.")
        ca_file = os.fspath(ca_file) if ca_file else options.get("ca_file")
        if ca_file and parts.scheme != "https":
            raise InvalidInputError("ca_file is for memory+https://. With memory+http:// nothing is encrypted.")
        seconds = _seconds(options.get("timeout")) if timeout is None else timeout
        return cls(server, _checked(token), ca_file, check_timeout(seconds))

    @property
    def is_encrypted(self) -> bool:
        return self.server.startswith("https:")

    def tls(self) -> ssl.SSLContext:
        """What verifies the server: `ca_file`, else SSL_CERT_FILE, else the usual authorities."""
        if not self.is_encrypted:
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # It is never used, and loading the authorities is slow.
        if self.ca_file is None:
            return httpx.create_ssl_context()
        try:
            return ssl.create_default_context(cafile=os.path.expanduser(self.ca_file))
        except (OSError, ValueError) as error:
            raise InvalidInputError(f"ca_file {self.ca_file} cannot be read as PEM certificates: {error}") from error


def _seconds(text: str | None) -> object:
    try:
        return _DEFAULT_TIMEOUT if text is None else float(text)
    except ValueError:
        return text


def _checked(token: object) -> str | None:
    token = os.environ.get(TOKEN_VARIABLE, "") if token is None else token
    if not isinstance(token, str) or not re.fullmatch("[!-~]*", token.strip()):
        raise InvalidInputError("The token must be ASCII text with no spaces.")
    return token.strip() or None
