"""`reflect --teach`: one proposed lesson for each group of similar failures."""

from contextlib import suppress

from reasoning_memory import Lesson, NotFoundError, Store
from reasoning_memory._cli import common as cli
from reasoning_memory._cli.failures import describe, heading_of, note_what_is_left_out
from reasoning_memory._cli.output import print_json
from reasoning_memory._model.filters import Filters
from reasoning_memory._recall.lessons.source import when_from
from reasoning_memory._runtime.terminal import inert

from .._llm.session import Model
from .._memory import proposals, reflection
from .._memory.proposals import Subject
from .asking import TeachingReport, ask_for_lesson, reporting


async def propose_lessons(store: Store, filters: Filters, limit: int, model: Model | None, as_json: bool) -> None:
    """With no model, it only lists the groups."""
    user = filters.get("user_identifier")
    subjects = await proposals.subjects_of(store, filters)
    waiting = await proposals.untaught(store, subjects, user)
    for found in {subject.scope: subject.among for subject in subjects}.values():
        note_what_is_left_out(found)
    if not subjects:
        cli.note(
            "No two failed runs that match are on one subject. Without --teach, each run gets a lesson of its own."
        )
    elif len(waiting) < len(subjects):
        cli.note(f"Groups that have a lesson already: {len(subjects) - len(waiting):,} of {len(subjects):,}.")
    if model is None:
        _print_plan(waiting[:limit], as_json)
    else:
        await _propose(store, waiting[:limit], user, model, as_json)
    if len(waiting) > limit:
        cli.note(f"More groups have no lesson than these {limit:,}; --limit takes more.")


def _print_plan(subjects: list[Subject], as_json: bool) -> None:
    if as_json:
        print_json({"groups": [subject.group for subject in subjects]})
    elif subjects:
        for subject in subjects:
            print(describe(subject.group, subject.among.estimated), end="\n\n")
        print(f"Would ask the model about these groups. Requests: {len(subjects):,}. Nothing was spent or changed.")


async def _propose(store: Store, subjects: list[Subject], user: str | None, model: Model, as_json: bool) -> None:
    report = TeachingReport(model.endpoint.model)
    with reporting(report, len(subjects), "groups", as_json):
        for subject in subjects:
            if not (lesson := await _propose_one(store, subject, user, model, report)):
                continue
            report.lessons[str(lesson.source)] = lesson.text
            report.lesson_ids[str(lesson.source)] = str(lesson.id)
            if not as_json:
                whose = f" for {lesson.user_identifier}" if lesson.user_identifier else ""
                heading = heading_of(subject.group, subject.among.estimated)
                print(inert(f"{heading}\n  {lesson.id.hex[:8]}{whose}: {lesson.text}"), flush=True)
        if report.lessons:
            cli.note(
                "These are proposals. Read each, and accept it on the viewer's Lessons page or with "
                "`reasoning-memory lessons accept ID`. `lessons edit ID --every-user` gives it to every user."
            )


async def _propose_one(
    store: Store, subject: Subject, user: str | None, model: Model, report: TeachingReport
) -> Lesson | None:
    """The lesson is for the one user whose runs the model saw, since it may repeat their data."""
    group = subject.group
    if runs := await proposals.runs_to_show(store, group):
        success = await store.get_trace_with_steps(group.success_id) if group.success_id else None
        question = await reflection.question_about_group(store, runs, success)
        if not (text := await ask_for_lesson(model, question, runs[0], report)):
            return None
        if await proposals.untaught(store, [subject], user):
            with suppress(NotFoundError):
                return await store.teach(
                    text,
                    when=when_from(runs[0], group.request),
                    scope=subject.scope,
                    user_identifier=runs[0].user_identifier,
                    source=runs[0].id,
                    accepted=False,
                )
    cli.note(
        f"The group of {group.trace_ids[0].hex[:8]} was given a lesson or lost that run meanwhile, and is skipped."
    )
    return None
