"""The store's methods that keep taught lessons."""

from collections.abc import Iterable, Mapping
from typing import TypeVar, Unpack
from uuid import UUID

from .._index.run_text import requests_of
from .._model import checks as check
from .._model.errors import InvalidInputError, NotFoundError
from .._model.lessons import Lesson, LessonChanges
from .._model.records import now
from .._model.values import valid_text
from .._recall.lessons.searching import matching, twins
from .._recall.lessons.source import is_mostly_from, when_from
from .._recall.lessons.stored import change_lessons, delete_lesson
from .._redaction.lessons import checked_fields, whole_lesson
from .engine import Engine
from .recording import require_found
from .repeats import new_id

T = TypeVar("T")


class LessonMethods:
    """A taught lesson outlasts the runs. Each method raises `NotSupportedError` if the backend cannot keep any."""

    _engine: Engine

    async def teach(
        self,
        text: str,
        *,
        when: str | None = None,
        tool: str | None = None,
        scope: str | None = None,
        user_identifier: str | None = None,
        pinned: bool = False,
        replaces: UUID | str | None = None,
        source: UUID | str | None = None,
        accepted: bool = True,
    ) -> Lesson:
        """Stores a lesson for `recall` to show, and gives it.

        Args:
            text: What later runs should know, in at most 1,000 characters.
            when: A task like those that it is for. Tasks are compared with this and with the text.
            tool: The tool that it is about. It is then also shown beside that tool's errors.
            scope: The one scope that it is for. With none, it is for every scope.
            user_identifier: The one user that it is for. With none, every user's runs may be shown it.
            pinned: True shows it whatever the task is.
            replaces: A lesson to retire in the same write.
            source: The run that it came from, whose task is the default for `when`, unless the run is kept from the
                embedder.
            accepted: Pass False if a model wrote it. Until `update_lesson` accepts it, it is shown as untrusted, does
                not count as pinned, and retires no accepted lesson. If it has no user, or no scope, a run that has
                one is not shown it.

        Raises:
            InvalidInputError: The text is empty or too long, or another argument cannot be used.
            NotFoundError: `replaces` or `source` names nothing in the store.
        """
        backend = self._engine.require_lessons("teach")
        replaced_id = None if replaces is None else check.parent_id(replaces, "lesson")
        source_id = None if source is None else check.parent_id(source, "trace")
        audience = {"scope": scope, "user_identifier": user_identifier}
        given = {"text": text, "when": when, "tool": tool, "pinned": pinned, "accepted": accepted, **audience}
        fields = checked_fields(self._engine.intake, given)
        if source_id:
            found = await backend.get_traces([source_id], with_steps=True)
            run = require_found(found[0] if found else None, "trace", source_id)
            if when is None:
                fields |= checked_fields(self._engine.intake, {"when": when_from(run)})
            # Noted now, since the run may be gone when its user is deleted. A model has no words but the user's.
            if fields["when"] and (when is None or not accepted or is_mostly_from(fields["when"], *requests_of(run))):
                fields["quoted_user"] = run.user_identifier
        time = now()
        lesson = Lesson(**fields, id=new_id(), source=source_id, replaces=replaced_id, created_at=time, updated_at=time)

        def add(held: Mapping[UUID, Lesson]) -> list[Lesson]:
            if replaced_id and _may_retire(lesson, replaced := _found(held, replaced_id)):
                return [lesson, _changed(replaced, {"retired": True})]
            return [lesson]

        await change_lessons(backend, [replaced_id] if replaced_id else [], add)
        return lesson

    async def list_lessons(
        self,
        *,
        query: str | None = None,
        scope: str | None = None,
        user_identifier: str | None = None,
        retired: bool | None = False,
        twins_of: UUID | str | None = None,
    ) -> list[Lesson]:
        """Gives taught lessons, newest first.

        Args:
            query: Only those that match this text, by words or by meaning, best first.
            scope: Only those taught for this scope, or with "" those taught for every scope.
            user_identifier: Only those taught for this user, or with "" those taught for every user.
            retired: True gives the retired ones instead, and None gives both.
            twins_of: Only those that are much like this lesson, closest first. They may restate it or contradict it.

        Raises:
            InvalidInputError: A filter is invalid, or both `query` and `twins_of` are given.
            NotFoundError: `twins_of` names no lesson.
            EmbedderError: The embedder, which only `query` and `twins_of` use, is down.
        """
        engine = self._engine
        engine.require_lessons("list_lessons")
        scope, user = check.scope_filter(scope), check.user_filter(user_identifier)
        retired = check.flag(retired, "retired")
        query = "" if query is None else valid_text(check.text(query, "query")).strip()
        if query and twins_of is not None:
            raise InvalidInputError("Give either query or twins_of.")
        twin_id = None if twins_of is None else check.parent_id(twins_of, "lesson")
        entries = {entry.lesson.id: entry for entry in await engine.lessons.entries()}
        found = [
            entry
            for entry in sorted(entries.values(), key=lambda entry: entry.lesson.created_at, reverse=True)
            if scope in (None, entry.lesson.scope or "")
            and user in (None, entry.lesson.user_identifier or "")
            and retired in (None, entry.lesson.retired)
        ]
        if twin_id:
            found = await twins(engine.lessons, engine.matcher, found, _found(entries, twin_id))
        elif query:
            found = await matching(engine.lessons, engine.matcher, found, query)
        return [entry.lesson.model_copy() for entry in found]

    async def update_lesson(self, lesson_id: UUID | str, **changes: Unpack[LessonChanges]) -> Lesson:
        """Sets these fields of a lesson, and gives it. None clears `when`, `tool`, `scope` or `user_identifier`.

        `retired=True` keeps it on record, and out of recall. `accepted=True` makes a model's lesson the team's own, and
        retires the one that it was taught to replace.

        Raises:
            InvalidInputError: A field cannot be changed, or its value is one that `teach` would refuse.
            NotFoundError: The store has no such lesson.
        """
        backend, id = self._engine.require_lessons("update_lesson"), check.parent_id(lesson_id, "lesson")
        fields = checked_fields(self._engine.intake, changes)
        ids = [id]
        if fields.get("accepted"):
            # What a lesson replaces is set once, so it can be read ahead of the write.
            (before,) = await change_lessons(backend, ids, lambda held: [_found(held, id)])
            ids += [before.replaces] if before.replaces else []

        def update(held: Mapping[UUID, Lesson]) -> list[Lesson]:
            lesson = _changed(old := _found(held, id), fields)
            takes_over = lesson.accepted and not old.accepted and not lesson.retired
            if takes_over and lesson.replaces and lesson.replaces in held.keys() - {id}:
                return [lesson, _changed(held[lesson.replaces], {"retired": True})]
            return [lesson]

        return (await change_lessons(backend, ids, update))[0]

    async def delete_lesson(self, lesson_id: UUID | str) -> bool:
        """Deletes a lesson for good. Gives False if there was none."""
        backend, id = self._engine.require_lessons("delete_lesson"), check.known_id(lesson_id)
        return id is not None and await delete_lesson(backend, id)

    async def put_lessons(self, lessons: Iterable[Lesson]) -> int:
        """Stores lessons with their own ids and times, and gives how many. One with a stored id replaces it.

        Raises:
            InvalidInputError: One of them is not a lesson that `teach` would take. Nothing is stored.
        """
        backend = self._engine.require_lessons("put_lessons")
        if isinstance(lessons, Lesson) or not isinstance(lessons, Iterable):
            raise InvalidInputError(f"put_lessons takes a list of lessons, not {type(lessons).__name__}.")
        by_id = {lesson.id: lesson for lesson in (whole_lesson(self._engine.intake, lesson) for lesson in lessons)}
        return len(await change_lessons(backend, by_id, lambda _: list(by_id.values())))


def _found(held: Mapping[UUID, T], id: UUID) -> T:
    if id not in held:
        raise NotFoundError(f"There is no lesson {id}.")
    return held[id]


def _changed(lesson: Lesson, fields: Mapping[str, object]) -> Lesson:
    """A change that changes nothing leaves the date as it is."""
    changed = lesson.model_copy(update=fields)
    if changed.when != lesson.when and not is_mostly_from(changed.when or "", lesson.when or ""):
        changed.quoted_user = None
    return lesson if changed == lesson else changed.model_copy(update={"updated_at": now()})


def _may_retire(new: Lesson, old: Lesson) -> bool:
    """By itself, a model may only replace what a model wrote for the same runs."""
    has_same_audience = (new.scope, new.user_identifier) == (old.scope, old.user_identifier)
    return new.accepted or (not old.accepted and has_same_audience)
