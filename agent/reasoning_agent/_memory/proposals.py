"""Finds the groups of failures that no taught lesson came from yet."""

from collections.abc import Collection, Sequence
from typing import NamedTuple
from uuid import UUID

from reasoning_memory import FailureGroup, FailureGroups, Lesson, ReasoningTrace, Store
from reasoning_memory._model.filters import Filters
from reasoning_memory._model.labels import SCOPE_KEY, scope_in
from reasoning_memory._recall.grouping.topics import stems_in

_FEWEST_FAILURES = 2
_EVERY_GROUP = 2**30
_RUNS_SHOWN = 3
_RUNS_LOOKED_AT = 30


class Subject(NamedTuple):
    """A group of one scope's failures."""

    group: FailureGroup
    scope: str
    #: All of that scope's groups, and how much they cover.
    among: FailureGroups


async def subjects_of(store: Store, filters: Filters) -> list[Subject]:
    """The largest first. Each scope is grouped by itself, since one agent's mistake is no lesson for another."""
    if filters.get("scope") is None:
        rows = await store.summarize(f"metadata.{SCOPE_KEY}", **filters)
        scopes = sorted({scope_in({SCOPE_KEY: row.key}) for row in rows if row.failed})
    else:
        scopes = [filters["scope"] or ""]
    subjects = []
    for scope in scopes:
        found = await store.group_failures(limit=_EVERY_GROUP, **filters | Filters(scope=scope))
        subjects += [Subject(group, scope, found) for group in found.groups if group.failed >= _FEWEST_FAILURES]
    return sorted(subjects, key=lambda subject: -subject.group.failed)


async def untaught(store: Store, subjects: Sequence[Subject], user: str | None) -> list[Subject]:
    """Those that have no lesson. A retired one counts, so that what a person turned down is not proposed again.

    With a `user`, the lessons that are for other users alone do not count.
    """
    lessons = await store.list_lessons(retired=None)
    lessons = [
        lesson for lesson in lessons if lesson.source and (user is None or lesson.user_identifier in (None, user))
    ]
    return [subject for subject in subjects if not _is_taught(subject, lessons)]


async def runs_to_show(store: Store, group: FailureGroup) -> list[ReasoningTrace]:
    """The group's first run, and its user's next few, whole. None of them if the first no longer counts as failed."""
    first = await store.get_trace_with_steps(group.trace_ids[0])
    if first is None or first.success is not False:
        return []
    runs = [first]
    for id in group.trace_ids[1:_RUNS_LOOKED_AT]:
        if len(runs) == _RUNS_SHOWN:
            break
        other = await store.get_trace_with_steps(id)
        if other and other.success is False and other.user_identifier == first.user_identifier:
            runs.append(other)
    return runs


def _is_taught(subject: Subject, lessons: Collection[Lesson]) -> bool:
    own = set(subject.group.trace_ids)
    grouped: set[UUID | None] = {id for group in subject.among.groups for id in group.trace_ids}
    # A lesson outlasts its run, and a filter may leave that run out. Its `when` then says what it was about.
    return any(
        lesson.source in own if lesson.source in grouped else _is_about(lesson, subject)
        for lesson in lessons
        if lesson.source in own or (lesson.scope or "") == subject.scope
    )


def _is_about(lesson: Lesson, subject: Subject) -> bool:
    """True if its `when` has at least half of the subject's words, and the most telling one among them."""
    said = stems_in(lesson.when or "")
    held = [stems_in(word) <= said for word in subject.group.words]
    return lesson.when == subject.group.request or (any(held[:1]) and 2 * sum(held) >= len(held))
