"""Requests to a server: sending them again, reading pages, and answers as results or typed errors."""

import json
import ssl
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import unquote
from uuid import UUID, uuid4

import httpx
from pydantic import BaseModel

from ..._model.errors import (
    AuthenticationError,
    InvalidInputError,
    ReasoningMemoryError,
    StorageError,
    UnavailableError,
    describe,
)
from ..._model.values import one_line
from ..._runtime.retry import retrying
from ..._runtime.urls import TOKEN_VARIABLE
from .address import Address
from .description import API_PATH, KEY_HEADER, LEFT_OUT_HEADER, MISSING_MODEL_HEADER, Operation
from .errors import Refusal
from .internal import LARGEST_REQUEST

# A server that has never answered is more likely misnamed than away.
_SECONDS_FOR_FIRST_ANSWER = 4
_SHORTEST_WAIT = 1
# Below the time for which our server, and most proxies, keep an idle connection.
_IDLE_SECONDS = 50
_PASSING_STATUSES = (408, 429, 502, 503, 504)


def _as_json(value: object) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, UUID | datetime):
        return str(value)
    raise TypeError(f"{type(value).__name__} is not JSON")


_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_as_json)


def encoded(value: Any) -> bytes:
    """JSON values, models, ids and times as JSON. A lone surrogate becomes its escape, and so arrives as it is."""
    return _encoder.encode(value).encode("utf-8", "backslashreplace")


class Connection:
    """Belongs to one event loop. It follows no redirect, which could take the token to another host.

    Attributes:
        largest_request: The most bytes that the server takes.
        on_search: Hears, after a search, how many texts had no vector yet, and why the server's model was not used.
    """

    def __init__(self, address: Address) -> None:
        self.address = address
        self.largest_request = LARGEST_REQUEST
        self.on_search: Callable[[int, str], None] = lambda left_out, missing_model: None
        self._has_answered = False
        self._is_closed = False
        token = {"Authorization": f"Bearer {address.token}"} if address.token else {}
        self._client = httpx.AsyncClient(
            headers={"Content-Type": "application/json", "Accept": "application/json", **token},
            verify=address.tls(),
            trust_env=address.is_encrypted,  # A proxy from the environment would see a plain-HTTP token.
            limits=httpx.Limits(max_connections=32, keepalive_expiry=_IDLE_SECONDS),
        )

    async def call(self, operation: Operation, arguments: Mapping[str, Any]) -> Any:
        """The operation's result. A list is read to its end."""
        if not operation.gives_list:
            return await self.send(operation, encoded(arguments))
        items = [item async for item in self.items(operation, arguments)]
        if items and hasattr(items[0], "id"):  # One that was added between two pages moves the rest down.
            return list({item.id: item for item in items}.values())
        return items

    async def items(self, operation: Operation, arguments: Mapping[str, Any]) -> AsyncGenerator[Any, None]:
        """Yields a list's items, and asks for each page when it is needed."""
        cursor: dict[str, str] = {}
        while True:
            items, next = await self.send(operation, encoded({**arguments, **cursor}))
            for item in items:
                yield item
            if next is None:
                return
            cursor = {"cursor": next}

    async def send(self, operation: Operation, body: bytes) -> Any:
        """The result of one request, which for a list is a page's items and the cursor of the next."""
        if len(body) > self.largest_request:
            raise InvalidInputError(
                f"This {operation.name} takes {len(body):,} bytes, and the server's limit is {self.largest_request:,}."
            )
        key = {KEY_HEADER: uuid4().hex} if operation.role != "read" else {}
        # A write that adds no row needs the key only to say that it is a repeat, so a first try is judged strictly.
        headers = key if operation.find_added else {}

        async def attempt() -> httpx.Response:
            nonlocal headers
            try:
                return await self._post(operation, body, headers)
            finally:
                headers = key

        response = await retrying(attempt, self._patience, has_answered=self._has_answered, pauses=(0.02, 1))
        result = self._read(operation, response)
        self._has_answered = True
        if "wait" in operation.parameters:
            left_out = response.headers.get(LEFT_OUT_HEADER, "")
            missing_model = unquote(response.headers.get(MISSING_MODEL_HEADER, ""))
            self.on_search(int(left_out) if left_out.isdecimal() else 0, missing_model)
        return result

    async def close(self) -> None:
        self._is_closed = True
        await self._client.aclose()

    def _patience(self, error: Exception) -> float:
        if not isinstance(error, UnavailableError):
            return 0
        return self.address.timeout if self._has_answered else min(self.address.timeout, _SECONDS_FOR_FIRST_ANSWER)

    async def _post(self, operation: Operation, body: bytes, headers: Mapping[str, str]) -> httpx.Response:
        if self._is_closed:
            raise ReasoningMemoryError("The store is closed.")
        server, seconds = self.address.server, max(self.address.timeout, _SHORTEST_WAIT)
        seconds = seconds if self._has_answered else min(seconds, _SECONDS_FOR_FIRST_ANSWER)
        timeout = httpx.Timeout(seconds, read=None if operation.is_slow else seconds, pool=None)
        try:
            response = await self._client.post(
                f"{server}{API_PATH}/{operation.name}", content=body, headers=headers, timeout=timeout
            )
        except httpx.ReadTimeout as error:
            advice = " If it is embedding a large import, wait with `flush`, or raise `timeout`."
            silence = f"The server at {server} did not answer within {seconds:g} seconds."
            raise UnavailableError(silence + advice if self._has_answered else silence) from error
        except (httpx.HTTPError, ssl.SSLError) as error:
            raise self._failure(error) from None  # Its message may quote what a proxy sent back.
        if response.status_code != 200:
            raise self._refusal(operation, response)
        return response

    def _failure(self, error: BaseException) -> StorageError:
        root = error
        while (cause := root.__cause__ or root.__context__) and not isinstance(root, ssl.SSLError | OSError):
            root = cause
        reason, server = (
            self._without_token(describe(root if isinstance(root, OSError) else error)),
            self.address.server,
        )
        if isinstance(root, ssl.SSLCertVerificationError):
            advice = "If your own authority signed it, name that one's file with ca_file."
            return StorageError(f"The certificate of {server} was refused. {advice} {reason}")
        if isinstance(root, ssl.SSLError) and getattr(root, "reason", "") in (
            "WRONG_VERSION_NUMBER",
            "RECORD_LAYER_FAILURE",
        ):
            return StorageError(f"{server} does not speak TLS. `serve` by itself is memory+http://. {reason}")
        return UnavailableError(f"The server at {server} cannot be reached: {reason}")

    def _refusal(self, operation: Operation, response: httpx.Response) -> Exception:
        status, server = response.status_code, self.address.server
        if status == 401:
            what = "refused the token" if self.address.token else "needs a token"
            return AuthenticationError(f"The server at {server} {what}. Set {TOKEN_VARIABLE}, or pass token=.")
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            return Refusal.model_validate(
                json.loads(self._without_token(response.text))["error"], extra="ignore"
            ).error()
        answer = f"{server} answered {operation.name} with {status} {response.reason_phrase}"
        if "location" in response.headers:
            target = one_line(self._without_token(response.headers["location"]).partition("?")[0], 200)
            return StorageError(f"{answer} to {target}. A redirect is not followed, so correct the store's URL.")
        if status in _PASSING_STATUSES:
            return UnavailableError(f"{answer}. A proxy may be unable to reach the server behind it.")
        if status == 413:
            return InvalidInputError(f"{answer}. A proxy before the server may have a lower limit on a body's size.")
        is_page = "html" in response.headers.get("content-type", "")
        said = "" if is_page else one_line(self._without_token(response.text), 200)
        kind = AuthenticationError if status == 403 else StorageError
        return kind(f"{answer}, and not as `reasoning-memory serve` does. Is the URL right? {said}".strip())

    def _read(self, operation: Operation, response: httpx.Response) -> Any:
        """Fields that only a newer server knows are ignored."""
        read = operation.result.validate_python
        try:
            value = json.loads(response.content)
            if operation.gives_list:
                return [read(item, extra="ignore") for item in value["items"]], value["next"]
            return read(value, extra="ignore")
        except (ValueError, LookupError, TypeError, RecursionError):
            raise StorageError(
                f"{self.address.server} did not answer {operation.name} as `reasoning-memory serve` does. "
                "Is the URL right?"
            ) from None

    def _without_token(self, text: str) -> str:
        return text.replace(self.address.token, "***") if self.address.token else text
