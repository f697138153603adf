"""Requests to NAMS: the URL, the key, retries, and statuses as typed errors."""

import ipaddress
import math
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx

from reasoning_memory import AuthenticationError, InvalidInputError, NotFoundError, StorageError, UnavailableError
from reasoning_memory.backend import describe, one_line, retrying

Json = dict[str, Any]

_LONGEST_PAUSE = 60


@dataclass(frozen=True)
class Address:
    base_url: str
    workspace: str | None
    ledger: str | None

    @classmethod
    def parse(cls, url: str) -> "Address":
        try:
            parts = urlsplit(url)
            host, _ = parts.hostname, parts.port
        except ValueError:
            host = None
        if not host or "@" in parts.netloc:
            raise InvalidInputError("A NAMS URL is nams://host/v1, with the key in MEMORY_API_KEY or api_key=.")
        options = dict(parse_qsl(parts.query.replace("+", "%2B"), keep_blank_values=True))
        if options.keys() - {"workspace", "ledger"} or not all(options.values()):
            raise InvalidInputError("A NAMS URL takes only ?workspace=ID and ?ledger=FILE, each with a value.")
        plain = parts.scheme == "nams+http"
        if plain and not _is_loopback(host):
            raise InvalidInputError(
                f"nams+http:// is for loopback: the key would reach {host} unencrypted. Use nams://."
            )
        return cls(
            f"{'http' if plain else 'https'}://{parts.netloc.lower()}{parts.path.rstrip('/') or '/v1'}",
            options.get("workspace") or os.environ.get("MEMORY_WORKSPACE_ID") or None,
            options.get("ledger"),
        )


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class _Retryable(Exception):
    def __init__(self, reason: str, *, may_have_applied: bool, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.may_have_applied = may_have_applied
        self.retry_after = retry_after


class Http:
    def __init__(self, address: Address, api_key: str | None, timeout: float, retries: int, backoff: float) -> None:
        self._key = (api_key or os.environ.get("MEMORY_API_KEY", "")).strip()
        if not self._key:
            raise AuthenticationError("NAMS needs an API key: set MEMORY_API_KEY or pass api_key=.")
        headers = {"Authorization": f"Bearer {self._key}"}
        if address.workspace:
            headers["X-Workspace-Id"] = address.workspace
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise InvalidInputError("The NAMS key or workspace has characters that a header cannot carry.")
        self._base_url = address.base_url
        self._retries = retries
        self._backoff = backoff
        # A proxy from the environment would see a plain-HTTP key. Redirects are never followed.
        encrypted = address.base_url.startswith("https")
        self._client = httpx.AsyncClient(
            base_url=address.base_url, headers=headers, timeout=timeout, trust_env=encrypted
        )

    async def get(self, path: str, **query: str | int) -> Json:
        return await self._retrying(lambda: self._send("GET", path, params=query), None)

    async def delete(self, path: str) -> None:
        await self._retrying(lambda: self._send("DELETE", path), None)

    async def create(self, path: str, body: Json, look_for_it: Callable[[], Awaitable[Json | None]]) -> Json:
        """No POST is idempotent, so one of unknown fate is looked for before it is sent again."""
        return await self._retrying(lambda: self._send("POST", path, json=body), look_for_it)

    async def close(self) -> None:
        await self._client.aclose()

    async def _retrying(
        self, send: Callable[[], Awaitable[Json]], look_for_it: Callable[[], Awaitable[Json | None]] | None
    ) -> Json:
        failures: list[_Retryable] = []

        async def applied_after_all() -> Json | None:
            return await look_for_it() if look_for_it and failures and failures[-1].may_have_applied else None

        async def attempt() -> Json:
            return await applied_after_all() or await send()

        def patience(error: Exception) -> float:
            if not isinstance(error, _Retryable):
                return 0
            if (error.retry_after or 0) > _LONGEST_PAUSE:
                raise UnavailableError(f"NAMS asks to wait {error.retry_after:g} seconds: {error}") from None
            failures.append(error)
            return math.inf if len(failures) <= self._retries else 0

        try:
            return await retrying(attempt, patience, pauses=(self._backoff, 20 * self._backoff))
        except _Retryable as failure:
            if found := await applied_after_all():
                return found
            raise UnavailableError(f"NAMS at {self._base_url} is unavailable: {failure}") from None

    async def _send(self, method: str, path: str, **content: Any) -> Json:
        try:
            response = await self._client.request(method, path, **content)
        except httpx.HTTPError as error:
            never_sent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout)
            raise _Retryable(self._without_key(describe(error)), may_have_applied=not never_sent) from None
        if not response.is_success:
            raise self._error(response, f"{method} {path}")
        with suppress(ValueError):
            if isinstance(body := response.json(), dict) and (method != "POST" or body.get("id")):
                return body
        raise StorageError(f"{self._base_url} did not answer {method} {path} as NAMS does. Is the URL right?")

    def _error(self, response: httpx.Response, request: str) -> Exception:
        status = response.status_code
        reason = f"{request} gave {status} {one_line(self._without_key(response.text), 200)}"
        if status in (408, 429) or status >= 500:
            wait = None
            with suppress(ValueError):
                wait = max(0.0, float(response.headers.get("Retry-After", "")))
            return _Retryable(reason, may_have_applied=status != 429, retry_after=wait)
        if status in (401, 403):
            return AuthenticationError(f"NAMS refused the API key or the workspace: {reason}")
        if status == 404:
            return NotFoundError(f"NAMS has no such conversation or workspace: {reason}")
        if status in (400, 413):
            why = " as too large" if status == 413 else ""
            return InvalidInputError(f"NAMS refused the request{why}: {reason}")
        if status in (409, 424):
            return UnavailableError(f"The NAMS workspace's database is unavailable: {reason}")
        if response.is_redirect:
            return StorageError(f"NAMS answered {request} with a redirect, which is not followed. Correct the URL.")
        return StorageError(f"NAMS failed: {reason}")

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "***")
