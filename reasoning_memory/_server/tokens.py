"""Tokens, and the file that says what each is good for. The file holds hashes of them, and never a token."""

import hashlib
import hmac
import json
import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from .._model.errors import InvalidInputError, NotFoundError, ReasoningMemoryError
from .._model.records import now
from .._runtime.files import replacing
from .roles import Role
from .store_urls import anchored

_NAME = r"\w[\w.@+-]{0,63}"
_LOCK_SECONDS = 30

_Hash = Annotated[str, StringConstraints(pattern="^[0-9a-fA-F]{64}$", to_lower=True)]


def hash_of(secret: str) -> str:
    """A fast hash will do, since a token is random."""
    return hashlib.sha256(secret.encode()).hexdigest()


def session_secret(token: str) -> str:
    """What a browser's cookie holds in place of the token. Neither the token nor this follows from the file."""
    return hmac.new(token.encode(), b"browser session", "sha256").hexdigest()


class Grant(BaseModel):
    """What one token is good for."""

    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)

    name: str = Field(pattern=f"^{_NAME}$")
    role: Role
    #: A URL, or `env:NAME`.
    store: str = Field(min_length=1, repr=False)
    created_at: datetime
    token_hash: _Hash = Field(repr=False)
    session_hash: _Hash = Field(repr=False)

    @classmethod
    def of(cls, token: str, name: str, role: Role, store: str) -> Self:
        """The grant for a token, made now."""
        return cls(
            name=name,
            role=role,
            store=store,
            created_at=now().replace(microsecond=0),
            token_hash=hash_of(token),
            session_hash=hash_of(session_secret(token)),
        )


class Grants:
    """The tokens in force at one moment. They are looked up by hash, so the time taken tells nothing about them."""

    def __init__(self, grants: Sequence[Grant]) -> None:
        self.all = grants
        self._by_token = {grant.token_hash: grant for grant in grants}
        self._by_session = {grant.session_hash: grant for grant in grants}

    def for_token(self, token: str) -> Grant | None:
        """None if the token is not one of these."""
        return self._by_token.get(hash_of(token))

    def for_session(self, secret: str) -> Grant | None:
        """The grant of the token that has this `session_secret`."""
        return self._by_session.get(hash_of(secret))


class TokenFileError(ReasoningMemoryError):
    """The file of tokens cannot be used. The message quotes nothing from it, since it may hold passwords."""


class _Contents(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal[1]
    tokens: list[Grant]


class TokenFile:
    """A JSON file that only its owner can read. Each change replaces it whole, so a reader needs no lock."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._last_read: tuple[bytes, Grants] | None = None

    @property
    def folder(self) -> Path:
        """Where a relative path in the file starts."""
        return self.path.resolve().parent

    def read(self) -> Grants:
        """The tokens that it has now. Its bytes are compared, since a quick edit can leave its size and time alike.

        Raises:
            TokenFileError: The file is missing, or any part of it cannot be read.
        """
        try:
            content = self.path.read_bytes()
        except FileNotFoundError:
            raise TokenFileError(f"There is no file {self.path}. `reasoning-memory tokens add` makes it.") from None
        except OSError as error:
            raise TokenFileError(f"The tokens in {self.path} cannot be read: {error.strerror}.") from None
        if self._last_read is None or self._last_read[0] != content:
            self._last_read = content, Grants(self._parse(content))
        return self._last_read[1]

    def add(self, name: str, role: Role, store: str) -> str:
        """Gives the new token. A relative path in `store` starts at the current folder."""
        if not re.fullmatch(_NAME, name):
            raise InvalidInputError("A token's name is up to 64 letters, digits and . @ + - _, such as support-agent.")
        # The prefix tells people and secret scanners what it is, and keeps it from starting like a flag.
        token = f"rmem_{secrets.token_urlsafe(32)}"
        grant = Grant.of(token, name, role, anchored(store, Path.cwd()))
        with self._locked():
            grants = self.read().all if self.path.exists() else []
            if any(other.name == name for other in grants):
                raise InvalidInputError(f"There is already a token named {name}. Revoke it, or choose another name.")
            self._write([*grants, grant])
        return token

    def revoke(self, name: str) -> None:
        """Takes the token out of the file. Its store is left as it is."""
        self.read()  # So that a mistyped path gets no folder and lock.
        with self._locked():
            grants = self.read().all
            if not any(grant.name == name for grant in grants):
                # The name is not repeated, since people give the token itself by mistake.
                raise NotFoundError(f"No token in {self.path} has that name. `tokens list` gives the names.")
            self._write([grant for grant in grants if grant.name != name])

    def _parse(self, content: bytes) -> list[Grant]:
        try:
            text = content.decode(json.detect_encoding(content))  # Editors add a byte order mark, or save as UTF-16.
            grants = _Contents.model_validate(json.loads(text)).tokens if text.strip() else []
        except ValidationError as error:
            raise self._damaged(_first_problem(error)) from None
        except json.JSONDecodeError as error:
            raise self._damaged(f"it is not valid JSON at line {error.lineno}, column {error.colno}") from None
        except (ValueError, RecursionError):
            raise self._damaged("it is not JSON in UTF-8 or UTF-16") from None
        for field in ("name", "token_hash", "session_hash"):
            if len({getattr(grant, field) for grant in grants}) < len(grants):
                raise self._damaged(f"two tokens have the same {field}")
        return grants

    def _damaged(self, problem: str) -> TokenFileError:
        return TokenFileError(f"The tokens in {self.path} cannot be read: {problem}.")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if self.path.is_dir():
            raise self._damaged("it is a folder")
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = FileLock(f"{self.path.resolve()}.lock", timeout=_LOCK_SECONDS, mode=0o600)
        try:
            with lock:
                self._give_to_owner(lock.lock_file)
                yield
        except Timeout:
            raise TokenFileError(f"Another command has held {lock.lock_file} for {_LOCK_SECONDS} seconds.") from None

    def _write(self, grants: list[Grant]) -> None:
        with replacing(self.path, private=True) as file:
            self._give_to_owner(file.name)
            print(json.dumps(_Contents(format=1, tokens=grants).model_dump(mode="json"), indent=2), file=file)

    def _give_to_owner(self, new_file: str) -> None:
        """A change that is made with sudo must leave the tokens readable by the server's account."""
        if hasattr(os, "chown"):
            with suppress(FileNotFoundError, PermissionError):
                status = self.path.stat()
                os.chown(new_file, status.st_uid, status.st_gid)


def _first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    match problem["loc"]:
        case ("tokens", int(index), *_) if problem["type"] == "extra_forbidden":
            return f"token {index + 1} has a field other than {', '.join(Grant.model_fields)}"
        case ("tokens", int(index), str(field)):
            return f"token {index + 1}, {field}: {problem['msg']}"
        case ("format",) if problem["type"] == "literal_error":
            return "its format is not 1, so a later release may have written it"
        case _:
            return "it is not a file that `reasoning-memory tokens add` wrote"
