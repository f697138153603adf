"""Asks the model for one turn after another, in either dialect, and adapts to what its server refuses."""

import logging
import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from reasoning_memory._model.errors import describe
from reasoning_memory._model.values import one_line

from ..events import Event
from .chat import NEEDS_REASONING, Chat
from .chat_reader import ChatReader
from .dialect import Body, Dialect
from .providers import OPENAI, Endpoint, ProviderError
from .responses import Responses, needs_chat
from .signatures import unsigned
from .sse import EventDecoder
from .turn import Message, Turn, TurnReader

if TYPE_CHECKING:
    from openai import AsyncAPIResponse, AsyncOpenAI

logger = logging.getLogger("reasoning_agent")

Api = Literal["responses", "chat"]

# The quirk of a model, or a restricted key, that works only with chat completions.
_RESPONSES_API = "the Responses API"
_NO_RESPONSES_API = re.compile(r"not supported with the Responses API|api\.responses\.write")
_BAD_SIGNATURE = re.compile(r"(?i)signature|invalid_encrypted|could not be (verified|decrypted)|\bitem .*(rs|msg|fc)_")
# These are refused for one prompt's length alone, so that is not remembered.
_TOKEN_LIMIT_FIELDS = {"max_tokens", "max_completion_tokens", "max_output_tokens"}


@contextmanager
def provider_errors(endpoint: Endpoint) -> Iterator[None]:
    """The cause is not chained, because providers quote a key that they refuse."""
    try:
        yield
    except Exception as error:
        reason = one_line(endpoint.without_secrets(describe(error)), 600)
        message = reason if isinstance(error, ProviderError) else f"The model at {endpoint.host} failed: {reason}"
        failure = ProviderError(message, getattr(error, "status_code", None))
        try:
            raise failure from None
        finally:
            failure.__context__ = None


@dataclass(frozen=True)
class Model:
    """An agent's model: where it is, how to ask it, and what earlier runs have learned of its server."""

    endpoint: Endpoint
    #: None leaves the choice to the host.
    api: Api | None
    extra_body: Body
    quirks: set[str] = field(default_factory=set)

    @property
    def issuer(self) -> str:
        """Whose signatures it takes back."""
        return f"{self.extra_body.get('model') or self.endpoint.model} at {self.endpoint.host}"


class ModelSession:
    """One run's requests."""

    def __init__(self, model: Model, client: "AsyncOpenAI", budget: int | None, low_effort: bool) -> None:
        self.model = model
        self._client = client
        self._chat = Chat(model.endpoint, model.extra_body, budget, low_effort)
        self._responses = Responses(model.endpoint, model.extra_body)
        self._quirks = set(model.quirks)
        self._reader: TurnReader = ChatReader()
        #: How many of the first messages go without their signatures, since the server refused one.
        self._unsigned_count = 0
        #: The tools and the messages of the latest request.
        self.sent: tuple[list[dict[str, Any]], list[Message]] = [], []

    @property
    def extra_fields(self) -> Body:
        """The non-standard fields as they are sent."""
        return self._dialect().extra_fields(self._quirks)

    async def stream(self, messages: list[Message], tools: list[dict[str, Any]]) -> AsyncGenerator[Event, None]:
        """Asks for the next turn, and yields its deltas. Raises `ProviderError` if the server fails or refuses."""
        self._reader = ChatReader()  # An empty turn, until the server answers.
        with provider_errors(self.model.endpoint):
            async with AsyncExitStack() as stack:
                response, self._reader = await self._request(stack, messages, tools)
                async for chunk in _chunks(response, self._reader):
                    for event in self._reader.feed(chunk):
                        yield event
            for event in self._reader.flush():
                yield event

    def turn(self) -> Turn:
        """The turn that `stream` last read, as far as it got."""
        self._reader.flush()
        return self._reader.turn()

    def _dialect(self) -> Dialect:
        model = self.model
        if model.api is not None:
            return self._responses if model.api == "responses" else self._chat
        if model.endpoint.profile is not OPENAI or needs_chat(model.extra_body) or _RESPONSES_API in self._quirks:
            return self._chat
        return self._responses

    async def _request(
        self, stack: AsyncExitStack, messages: list[Message], tools: list[dict[str, Any]]
    ) -> tuple["AsyncAPIResponse[Any]", TurnReader]:
        """Repeats a refused request for as long as the refusal suggests something new."""
        import openai

        endpoint = self.model.endpoint
        known_quirks, known_unsigned = set(self._quirks), self._unsigned_count
        while True:
            dialect = self._dialect()
            sent = [*map(unsigned, messages[: self._unsigned_count]), *messages[self._unsigned_count :]]
            body, self.sent = dialect.body(sent, tools, self._quirks), (tools, sent)
            try:
                response = await stack.enter_async_context(dialect.send(self._client, endpoint.model, body))
                break
            except openai.APIStatusError as error:
                if not self._adapt(str(error), error.status_code, sent, body):
                    raise
        refused = sorted(self._quirks - known_quirks - {NEEDS_REASONING})
        if self._unsigned_count != known_unsigned:
            refused.append("the signed reasoning of earlier turns")
        if refused:
            logger.warning("%s refuses %s; going on without.", endpoint.host, ", ".join(refused))
        # Only what worked is kept for later runs.
        self.model.quirks.update(self._quirks - _TOKEN_LIMIT_FIELDS)
        return response, dialect.reader(body)

    def _adapt(self, complaint: str, status: int, sent: list[Message], body: Body) -> bool:
        """Changes the next request as a refusal suggests. False if there is nothing new to try."""
        if status in (400, 404, 422) and _BAD_SIGNATURE.search(complaint) and sent != list(map(unsigned, sent)):
            self._unsigned_count = len(sent)
            return True
        guesses: set[str] = set()
        if self.model.api is None and _NO_RESPONSES_API.search(complaint):
            guesses = {_RESPONSES_API}
        elif status in (400, 422):
            guesses = self._dialect().quirks_behind(complaint, status, body)
        is_new = not guesses <= self._quirks
        self._quirks |= guesses
        return is_new


async def _chunks(response: "AsyncAPIResponse[Any]", reader: TurnReader) -> AsyncGenerator[Any, None]:
    decoder = EventDecoder()
    content_type = response.headers.get("Content-Type", "")
    if "html" in content_type:
        raise ProviderError("The model's base URL gave a web page, not a model's reply. Does it end in /v1?")
    # A server that does not stream sends its reply as one JSON body, which is read as one event.
    whole = content_type.startswith("application/json")
    if whole:
        list(decoder.feed(b"data:"))
    async for data in response.iter_bytes():
        for chunk in decoder.feed(data.translate(None, b"\r\n") if whole else data):
            yield chunk
        if decoder.done:
            break
    for chunk in decoder.finish():
        yield chunk
    reader.saw_end_marker = decoder.done
