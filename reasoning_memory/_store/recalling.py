"""The store's methods that tell the next run what earlier ones learned."""

from typing import Unpack

from .._model import checks as check
from .._model.effect import Effect
from .._model.filters import Filters
from .._model.records import Capability, Pitfall, Recall
from .._model.values import valid_text
from .._recall.pitfalls import pitfalls
from .._recall.recalling import recall
from .._search.catalogue import advising
from .._search.filters import query_of
from .engine import Engine


class RecallingMethods:
    """None of them needs a model, and all work with no embedder."""

    _engine: Engine

    async def recall(
        self,
        task: str,
        *,
        examples: int = 3,
        max_chars: int = 4000,
        user_identifier: str | None = None,
        wait: bool = True,
    ) -> Recall:
        """Gives text for a prompt: similar successful runs with their calls, lessons, and their tools' pitfalls.

        The text is marked as untrusted, and is "" if nothing is close enough or nothing fits.

        Args:
            task: The task at hand, or all that the user has said so far.
            examples: The most successful runs to show.
            max_chars: The longest that the text may be.
            user_identifier: Learn only from this user's traces, or with "" from those that have no user. None learns
                from everyone's, so pass it whenever users must not see each other's runs.
            wait: False does not wait for the steps of a large import to be embedded, as in `find`.

        Raises:
            InvalidInputError: The task is not text, or a count is negative.
            EmbedderError: The embedder is down, or is not the one that made the store's vectors.
            NotSupportedError: The store lacks the `list` capability.
        """
        engine = self._engine
        engine.require(Capability.LIST, "recall")
        with advising():
            return await recall(
                engine.matcher,
                engine.catalogue,
                engine.duplicates,
                valid_text(check.text(task, "The task")),
                check.count(examples, "examples"),
                check.count(max_chars, "max_chars"),
                check.user_filter(user_identifier),
                wait,
            )

    async def get_pitfalls(
        self,
        tool_name: str | None = None,
        *,
        error: str | None = None,
        limit: int = 10,
        user_identifier: str | None = None,
    ) -> list[Pitfall]:
        """Gives the kinds of error that tools have given, commonest first, each with what got past it.

        Args:
            tool_name: Only this tool's.
            error: Only those of this text's kind. An error that was never seen matches nothing.
            limit: The most kinds to give.
            user_identifier: Learn only from this user's traces, or with "" from those that have no user.

        Raises:
            InvalidInputError: A name is empty, `error` is not text, or `limit` is negative.
            NotSupportedError: The store lacks the `list` capability.
        """
        engine = self._engine
        engine.require(Capability.LIST, "get_pitfalls")
        with advising():
            return await pitfalls(
                engine.catalogue,
                None if tool_name is None else [check.name(tool_name, "tool_name")],
                # Redacted as the stored errors were, so that it is of their kind.
                None if error is None else engine.intake.text(check.text(error, "error"), "error"),
                check.count(limit, "limit"),
                check.user_filter(user_identifier),
            )

    async def effect(self, **filters: Unpack[Filters]) -> Effect:
        """Compares the runs that were shown recall with those from which a holdout withheld it.

        It takes the filters of `find`. Those on how a run went (`status`, `tool`, `failed_tool`) bias the comparison.

        Raises:
            InvalidInputError: A filter is invalid.
            NotSupportedError: The store lacks the `list` capability.
        """
        from .._recall.effect import measure_effect  # Few programs ask, so the others do not load it.

        self._engine.require(Capability.LIST, "effect")
        return await measure_effect(self._engine.catalogue, query_of(filters))
