"""The store's methods that judge a run and annotate it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from .._model import checks as check
from .._model.errors import InvalidInputError, NotFoundError
from .._model.own_ending import (
    OWN_ENDING_KEY,
    grade_of,
    is_graded,
    noting_own_ending,
    own_ending_of,
    with_own_ending,
    without_grade,
)
from .._model.records import (
    LESSON_MODEL_KEY,
    ReasoningTrace,
    now,
)
from .._model.values import clip
from .._redaction.intake import without_steps
from ..backend._merging import TraceChange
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
        removable: bool = False,
    ) -> ReasoningTrace:
        """Judges a run, and gives its trace without steps. It leaves the outcome alone, and does not end a running one.

        To give a lesson and no verdict, use `set_lesson`.

        Args:
            trace_id: The run to judge.
            success: The verdict, which outlasts the run's own ending. A success has no `error_kind`. None makes the
                verdict unknown, and lets a run that is still going give its own.
            lesson: What the next run should know. None keeps the lesson that there is, and "" removes it.
            metadata: Keys to add to the trace's, such as who judged it.
            removable: True keeps the run's own verdict and error kind as `metadata["own_ending"]`, for `remove_grade`.

        Raises:
            NotFoundError: The store has no such trace.
            InvalidInputError: `success` is not True, False or None, or `lesson` is not text.
        """
        verdict, added = check.flag(success, "success"), self._engine.intake.mapping(metadata, "metadata")
        text = None if lesson is None else self._lesson_to_store(lesson)
        graded_at = None if verdict is None else now()

        def change(trace: ReasoningTrace) -> ReasoningTrace:
            if removable:
                trace = noting_own_ending(trace, own_ending_of(trace))
            graded = _with_grade(trace if lesson is None else _with_lesson(trace, text), verdict, graded_at)
            return graded.model_copy(update={"metadata": graded.metadata | added})

        return await self._change(trace_id, change)

    async def set_lesson(self, trace_id: UUID | str, lesson: str) -> ReasoningTrace:
        """Replaces a run's lesson, or with "" removes it, and gives its trace without steps. It is no grade.

        Raises:
            NotFoundError: The store has no such trace.
            InvalidInputError: `lesson` is not text.
        """
        text = self._lesson_to_store(lesson)
        return await self._change(trace_id, lambda trace: _with_lesson(trace, text))

    async def remove_grade(self, trace_id: UUID | str) -> ReasoningTrace:
        """Gives a run back the verdict and the error kind that it ended with, and gives its trace without steps.

        Those are known if its first grade was `removable`, as the viewer's are. Otherwise it gets its log's verdict, or
        none. Its lesson stays. A run that is still going will give its own verdict when it ends.

        Raises:
            NotFoundError: The store has no such trace.
        """
        return await self._change(trace_id, without_grade)

    async def undo_grade(self, before: ReasoningTrace, after: ReasoningTrace) -> ReasoningTrace:
        """Takes back what one `grade`, `set_lesson` or `remove_grade` did to a run's verdict and lesson.

        All else that has happened since stays, so a run that has ended under a `removable` grade gets its own verdict.
        It gives the trace without steps.

        Args:
            before: The trace as it was read before that call.
            after: The trace that the call gave.

        Raises:
            NotFoundError: The run has been deleted.
            InvalidInputError: The two are not the same run, or what is to be taken back has been changed again.
        """
        if not (isinstance(before, ReasoningTrace) and isinstance(after, ReasoningTrace) and before.id == after.id):
            raise InvalidInputError("before and after must be two traces of the same run.")
        before = before.model_copy(update={"error_kind": self._engine.intake.label(before.error_kind, "error_kind")})
        lesson = self._lesson_to_store(before.lesson or "")
        author = self._engine.intake.mapping(
            {key: value for key, value in before.metadata.items() if key == LESSON_MODEL_KEY}, "metadata"
        )

        def change(trace: ReasoningTrace) -> ReasoningTrace:
            # What is as it was before passes too, since a write may be tried twice.
            if grade_of(before) not in (grade_of(after), grade_of(trace)):
                if grade_of(trace) != grade_of(after):
                    raise InvalidInputError("The run has been graded again since, so nothing was undone.")
                trace = _with_grade_of(before, trace)
            if before.lesson != after.lesson:
                if trace.lesson not in (after.lesson, lesson):
                    raise InvalidInputError("The run's lesson has been changed again since, so nothing was undone.")
                trace = _with_lesson(trace, lesson)
                trace = trace.model_copy(update={"metadata": trace.metadata | author})
            return trace

        return await self._change(before.id, change)

    async def update_metadata(self, trace_id: UUID | str, metadata: Mapping[str, Any]) -> ReasoningTrace:
        """Sets these keys in a trace's metadata, and gives the trace without steps. Other keys and the verdict stay.

        Raises:
            NotFoundError: The store has no such trace.
            InvalidInputError: `metadata` is not a mapping, or a value is past the size limit.
        """
        added = self._engine.intake.mapping(metadata, "metadata")

        return await self._change(trace_id, lambda trace: trace.model_copy(update={"metadata": trace.metadata | added}))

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
            InvalidInputError: A name is empty, `success` is not True, False or None, or `lesson` is not text. Or the
                session is "imported", where unrelated runs would lose their verdicts.
        """
        session, user = check.name(session_id, "session_id"), check.user_filter(user_identifier)
        success, lesson = check.flag(success, "success"), None if lesson is None else check.text(lesson, "lesson")
        runs = self._engine.require().scan_traces(session)
        traces = [without_steps(trace) async for trace in runs if user in (None, trace.user_identifier or "")]
        if not traces:
            whose = "" if user is None else " of that user's"
            raise NotFoundError(f"There is no run{whose} in the session {clip(session, 80)!r}.")
        check.one_verdict_for(traces, success)
        first = await self.grade(traces[0].id, success, lesson=lesson)
        return [first, *[await self.grade(trace.id, success) for trace in traces[1:]]]

    def _lesson_to_store(self, lesson: str) -> str | None:
        return self._engine.intake.text(lesson, "lesson") if check.text(lesson, "lesson").strip() else None

    async def _change(self, trace_id: UUID | str, change: TraceChange) -> ReasoningTrace:
        stored = await self._engine.require().update_trace(check.parent_id(trace_id, "trace"), change, None)
        return without_steps(require_found(stored, "trace", trace_id))


def _with_grade(trace: ReasoningTrace, verdict: bool | None, graded_at: datetime | None) -> ReasoningTrace:
    """If it was noted, the error kind that a success took away comes back with any other verdict."""
    own = own_ending_of(trace)
    fields = verdict_fields(verdict, trace.error_kind or own.error_kind)
    return with_own_ending(trace.model_copy(update={**fields, "graded_at": graded_at}), own)


def _with_grade_of(earlier: ReasoningTrace, trace: ReasoningTrace) -> ReasoningTrace:
    """The trace with the grade, or the lack of one, that it had earlier."""
    if OWN_ENDING_KEY in earlier.metadata and OWN_ENDING_KEY not in trace.metadata:
        trace = noting_own_ending(trace, own_ending_of(trace))
    if OWN_ENDING_KEY in trace.metadata and not is_graded(earlier):
        return without_grade(trace)
    with_error_kind = trace.model_copy(update={"error_kind": earlier.error_kind or trace.error_kind})
    return _with_grade(with_error_kind, earlier.success, earlier.graded_at)


def _with_lesson(trace: ReasoningTrace, lesson: str | None) -> ReasoningTrace:
    """A changed lesson is no longer the work of the model that wrote the old one."""
    if lesson == trace.lesson:
        return trace
    metadata = {key: value for key, value in trace.metadata.items() if key != LESSON_MODEL_KEY}
    return trace.model_copy(update={"lesson": lesson, "metadata": metadata})
