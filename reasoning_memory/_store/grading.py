"""The store's methods that judge a run and annotate it."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from .._model import checks as check
from .._model.errors import InvalidInputError, NotFoundError
from .._model.records import (
    LESSON_MODEL_KEY,
    ReasoningTrace,
    now,
)
from .._model.values import clip
from .._redaction.intake import without_steps
from .engine import Engine
from .recording import require_found, verdict_fields


class GradingMethods:
    """What they set outlasts the run's own ending, and any later view of it."""

    _engine: Engine

    async def grade(
        self,
        trace_id: UUID | str,
        success: bool | None,
        *,
        lesson: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> ReasoningTrace:
        """Judges a run, and gives its trace without steps. It leaves the outcome alone, and does not end a running one.

        Args:
            trace_id: The run to judge.
            success: The verdict, which outlasts the run's own ending. A success has no `error_kind`. None makes the
                verdict unknown, and lets a run that is still going give its own.
            lesson: What the next run should know. None keeps the lesson that there is, and "" removes it.
            metadata: Keys to add to the trace's, such as who judged it.

        Raises:
            NotFoundError: The store has no such trace.
            InvalidInputError: `success` is not True, False or None, or `lesson` is not text.
        """
        intake, verdict = self._engine.intake, check.flag(success, "success")
        changes: dict[str, Any] = {"graded_at": None if verdict is None else now()}
        if lesson is not None:
            changes["lesson"] = intake.text(lesson, "lesson") if check.text(lesson, "lesson").strip() else None
        added = intake.mapping(metadata, "metadata")

        def change(trace: ReasoningTrace) -> ReasoningTrace:
            kept = dict(trace.metadata)
            if changes.get("lesson", trace.lesson) != trace.lesson:
                kept.pop(LESSON_MODEL_KEY, None)
            return trace.model_copy(
                update=changes | {"metadata": kept | added} | verdict_fields(verdict, trace.error_kind)
            )

        stored = await self._engine.require().update_trace(check.parent_id(trace_id, "trace"), change, None)
        return without_steps(require_found(stored, "trace", trace_id))

    async def update_metadata(self, trace_id: UUID | str, metadata: Mapping[str, Any]) -> ReasoningTrace:
        """Sets these keys in a trace's metadata, and gives the trace without steps. Other keys and the verdict stay.

        Raises:
            NotFoundError: The store has no such trace.
            InvalidInputError: `metadata` is not a mapping, or a value is past the size limit.
        """
        added = self._engine.intake.mapping(metadata, "metadata")

        def change(trace: ReasoningTrace) -> ReasoningTrace:
            return trace.model_copy(update={"metadata": trace.metadata | added})

        stored = await self._engine.require().update_trace(check.parent_id(trace_id, "trace"), change, None)
        return without_steps(require_found(stored, "trace", trace_id))

    async def explain_failure(
        self, trace_id: UUID | str, lesson: str, *, metadata: Mapping[str, Any] | None = None
    ) -> bool:
        """Gives a failed run a lesson, unless it has one. The check and the write are one step, and the verdict stays.

        It is for a slow reviewer, such as a model, that must not overrule what a person did meanwhile. It gives False,
        and changes nothing, if the run has another lesson, has not failed or is gone. `metadata` is that of `grade`.

        Raises:
            InvalidInputError: `lesson` is empty or not text.
        """
        if not check.text(lesson, "lesson").strip():
            raise InvalidInputError("The lesson is empty.")
        text, added = self._engine.intake.text(lesson, "lesson"), self._engine.intake.mapping(metadata, "metadata")

        def change(trace: ReasoningTrace) -> ReasoningTrace:
            if trace.success is not False or trace.lesson:
                return trace
            return trace.model_copy(update={"lesson": text, "metadata": trace.metadata | added})

        stored = await self._engine.require().update_trace(check.parent_id(trace_id, "trace"), change, None)
        return stored is not None and stored.lesson == text and added.keys() <= stored.metadata.keys()

    async def grade_session(
        self, session_id: str, success: bool | None, *, lesson: str | None = None, user_identifier: str | None = None
    ) -> list[ReasoningTrace]:
        """Gives every run of a conversation the same verdict, and gives their traces without steps, oldest first.

        Each run is graded in a write of its own. If one of those fails, call it again.

        Args:
            session_id: The conversation to judge.
            success: The verdict, as for `grade`.
            lesson: What the next run should know. It goes on the first run, whose task opened the conversation.
            user_identifier: Only this user's runs, or with "" those that have no user.

        Raises:
            NotFoundError: The session has no such run.
            InvalidInputError: A name is empty, `success` is not True, False or None, or `lesson` is not text.
        """
        session, user = check.name(session_id, "session_id"), check.user_filter(user_identifier)
        runs = self._engine.require().scan_traces(session)
        ids = [trace.id async for trace in runs if user in (None, trace.user_identifier or "")]
        if not ids:
            whose = "" if user is None else " of that user's"
            raise NotFoundError(f"There is no run{whose} in the session {clip(session, 80)!r}.")
        first = await self.grade(ids[0], success, lesson=lesson)
        return [first, *[await self.grade(id, success) for id in ids[1:]]]
