"""The store's methods that tell the next run what earlier ones learned."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, Unpack

from .._model import checks as check
from .._model.effect import Effect
from .._model.errors import NotFoundError
from .._model.filters import Filters
from .._model.records import Capability, Pitfall, Recall
from .._model.values import valid_text
from .._recall.lessons.showing import lessons_for_error
from .._recall.pitfalls import pitfalls
from .._recall.recalling import recall
from .._recall.sharing import own_and_shared_pitfalls
from .._search.catalogue import advising
from .._search.filters import query_of
from ..backend import TraceQuery
from .engine import Engine


class RecallingMethods:
    """None of them needs a model, and all work with no embedder."""

    _engine: Engine

    async def recall(
        self,
        task: str | Sequence[str],
        *,
        examples: int = 3,
        max_chars: int = 4000,
        user_identifier: str | None = None,
        wait: bool = True,
        scope: str | None = None,
        exclude_session: str | None = None,
        since: datetime | None = None,
        metadata: Mapping[str, Any] | None = None,
        shared: bool = False,
        strict: bool = False,
    ) -> Recall:
        """Gives text for a prompt: similar runs with their calls, lessons, and their tools' pitfalls.

        Each run says its date, and whether it was judged a success, merely answered, or has no verdict. Those that
        failed or have not ended give only their lessons. The text is marked as untrusted, and is "" if nothing
        is close enough or nothing fits.

        Taught lessons follow in tags of their own: the pinned ones, and up to five that fit the task. They get their
        room first, and none is cut. With an empty task, the text is the pinned lessons alone, and no run is read. Of
        the filters, only the user and the scope apply to them. A user's own lessons are shown only with that user's
        `user_identifier`, and never with None.

        Args:
            task: The task at hand, or a list of the user's turns so far, oldest first. The newest turn that has a
                subject then leads, and one such as "yes, go ahead" gets the subject of those before it.
            examples: The most runs to show.
            max_chars: The longest that the text may be.
            user_identifier: Learn only from this user's traces, or with "" from those that have no user. None learns
                from everyone's, so pass it whenever users must not see each other's runs.
            wait: False does not wait for the steps of a large import to be embedded, as in `find`.
            scope: Learn only from this scope's runs, or with "" from those that have none. None is every run.
            exclude_session: Leave out this session's runs. Pass the current one, whose turns the model has already.
            since: Learn only from runs started at or after this time.
            metadata: Learn only from runs whose metadata has each of these keys, with an equal value.
            shared: Also show the pitfalls that `get_pitfalls` shares, of the tools that similar tasks needed. Other
                users' runs and their lessons are never shown.
            strict: Only runs whose task says much the same as this one, and none of their tools' pitfalls. It is for
                a scope whose tasks are all somewhat alike and use the same tools, as one repository's do.

        Raises:
            InvalidInputError: The task is not text, a count is negative, or a filter is invalid.
            EmbedderError: The embedder is down, or is not the one that made the store's vectors.
            NotSupportedError: The store lacks the `list` capability, and has no taught lessons to give instead.
        """
        engine = self._engine
        if Capability.LIST not in engine.require().capabilities and not await engine.lessons.entries():
            raise engine.backend.unsupported("recall")
        turns = task if isinstance(task, Sequence) and not isinstance(task, str | bytes) else [task]
        among = query_of(Filters(user_identifier=user_identifier, scope=scope, since=since, metadata=metadata))
        with advising():
            return await recall(
                engine.matcher,
                engine.catalogue,
                engine.duplicates,
                engine.lessons,
                [valid_text(check.text(turn, "The task")) for turn in turns],
                check.count(examples, "examples"),
                check.count(max_chars, "max_chars"),
                replace(among, exclude_session=check.optional_name(exclude_session, "exclude_session")),
                wait,
                _is_shared(shared, among),
                bool(check.flag(strict, "strict")),
            )

    async def recall_tool_lessons(
        self,
        tool_name: str,
        *,
        error: str = "",
        max_chars: int = 2000,
        user_identifier: str | None = None,
        scope: str | None = None,
    ) -> Recall:
        """Gives text to follow an error of this tool: up to three of the lessons that were taught about it.

        It needs no embedder. The text is "" if there are none, as on a backend that cannot keep lessons.

        Args:
            tool_name: The tool that failed.
            error: Its output. If the tool has more lessons than are shown, those that share its words go first.
            max_chars: The longest that the text may be.
            user_identifier: Also show this user's own lessons.
            scope: As for `recall`.

        Raises:
            InvalidInputError: A name is empty, `error` is not text, or `max_chars` is negative.
        """
        self._engine.require()
        return await lessons_for_error(
            self._engine.lessons,
            check.name(tool_name, "tool_name"),
            valid_text(check.text(error, "error")),
            check.user_filter(user_identifier),
            check.scope_filter(scope),
            check.count(max_chars, "max_chars"),
        )

    async def get_pitfalls(
        self,
        tool_name: str | None = None,
        *,
        error: str | None = None,
        limit: int = 10,
        user_identifier: str | None = None,
        scope: str | None = None,
        exclude_session: str | None = None,
        shared: bool = False,
    ) -> list[Pitfall]:
        """Gives the kinds of error that tools have given, commonest first, each with what got past it.

        Args:
            tool_name: Only this tool's.
            error: Only those of the kinds that this text states. Give the whole output.
                An error that was never seen matches nothing.
            limit: The most kinds to give.
            user_identifier: Learn only from this user's traces, or with "" from those that have no user.
            scope: Learn only from this scope's traces, or with "" from those that have no scope.
            exclude_session: Take no fix from this session's runs, and cite none of them. They are still counted.
            shared: Also give the kinds that three or more users of the scope have met, with the whole scope's counts.
                A `fix` from others names only tools and arguments, and none of their runs or calls is given. It adds
                nothing without a `user_identifier`, since everyone's runs are then read anyway.

        Raises:
            InvalidInputError: A name is empty, `error` is not text, or `limit` is negative.
            NotSupportedError: The store lacks the `list` capability.
        """
        engine = self._engine
        engine.require(Capability.LIST, "get_pitfalls")
        among = replace(
            query_of(Filters(user_identifier=user_identifier, scope=scope)),
            exclude_session=check.optional_name(exclude_session, "exclude_session"),
        )
        tool, limit = check.optional_name(tool_name, "tool_name"), check.count(limit, "limit")
        # Redacted as the stored errors were, so that it is of their kind.
        redacted = None if error is None else engine.intake.text(check.text(error, "error"), "error")
        look_up = own_and_shared_pitfalls if _is_shared(shared, among) else pitfalls
        with advising():
            return await look_up(engine.catalogue, among, tool, redacted, limit)

    async def effect(self, **filters: Unpack[Filters]) -> Effect:
        """Compares the runs that were shown recall with those from which a holdout withheld it.

        It takes the filters of `find`. Those on how a run went (`status`, `tool`, `failed_tool`) bias the comparison.

        With `lesson_id` it compares the runs that were shown that lesson with the withheld runs that would have been,
        so a lesson for hard tasks does not look harmful. A withheld run is shown nothing at all, so the difference is
        that of the lesson together with whatever else those runs were shown.

        Raises:
            InvalidInputError: A filter is invalid.
            NotFoundError: `lesson_id` names no lesson, and none that a run was once shown.
            NotSupportedError: The store lacks the `list` capability.
        """
        from .._recall.effect import measure_effect  # Few programs ask, so the others do not load it.

        self._engine.require(Capability.LIST, "effect")
        query = query_of(filters)
        if query.lesson_id and not await self._knows_lesson(query.lesson_id):
            raise NotFoundError(f"There is no lesson {query.lesson_id}, and no run has noted one.")
        return await measure_effect(self._engine.catalogue, query)

    async def _knows_lesson(self, lesson_id: str) -> bool:
        if any(str(entry.lesson.id) == lesson_id for entry in await self._engine.lessons.entries()):
            return True
        return bool(await self._engine.catalogue.page(TraceQuery(lesson_id=lesson_id, limit=1), with_steps=False))


def _is_shared(shared: Any, among: TraceQuery) -> bool:
    """Whether there are other users to share with. Text such as "false" is refused, and not taken as true."""
    return bool(check.flag(shared, "shared")) and among.user_identifier is not None
