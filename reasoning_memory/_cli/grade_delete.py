"""The commands `grade` and `delete`."""

import sys
from datetime import UTC, datetime
from typing import Annotated
from uuid import UUID

import typer

from .._model import checks as check
from .._model.errors import InvalidInputError, NotFoundError
from .._model.records import Capability, ReasoningTrace, from_micros, to_micros
from .._model.turns import without_empty
from .._store import local
from .._store.store import Store
from . import common as cli
from .filters import FilterFlags, key_values, with_filter_flags
from .output import VERDICTS, print_json, print_runs
from .users_lessons import UsersLessons

_SHOWN_IN_A_DRY_RUN = 20
_EARLIEST = to_micros(datetime.min.replace(tzinfo=UTC))


async def grade(
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="A trace id, or a prefix that only it has.")] = None,
    session: Annotated[str | None, typer.Option(help="Grade every run of this session.")] = None,
    message_id: cli.MessageOption = None,
    user: cli.UserOption = None,
    scope: cli.ScopeOption = None,
    success: Annotated[bool | None, typer.Option("--success/--failed", help="The verdict.")] = None,
    unknown: Annotated[bool, typer.Option("--unknown", help="Make the verdict unknown.")] = False,
    lesson: Annotated[str | None, typer.Option(help='What the next run should know; "" removes it.')] = None,
    metadata: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Add this; may be repeated.")] = None,
    outcome: Annotated[str | None, typer.Option(help="A new outcome text. It ends a running trace.")] = None,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Judge a run, every run of a session, or those that hold a message's id. A lesson goes on the first."""
    gives_verdict, added = success is not None or unknown, key_values(metadata)
    which = FilterFlags(session=session, message_id=message_id, user=user, scope=scope)
    if (id is None and session is None and message_id is None) or (id is not None and which != FilterFlags()):
        raise InvalidInputError("Give either a trace id, or --session or --message-id with any --user and --scope.")
    if (success is not None) + unknown > 1:
        raise InvalidInputError("Give only one of --success, --failed and --unknown.")
    if not (gives_verdict or added or lesson is not None or outcome is not None):
        raise InvalidInputError("Give --success, --failed, --unknown, --lesson, --metadata or --outcome.")
    if outcome is not None and id is None:
        raise InvalidInputError("--outcome is one run's, so it needs a trace id.")
    graded: list[ReasoningTrace] = []
    async with cli.open_existing(store, embedder) as opened:
        traces = await _to_grade(opened, id, which)
        if gives_verdict and message_id is None:
            check.one_verdict_for(traces, success)
        for trace in traces:
            if outcome is not None:
                trace = await opened.complete_trace(trace.id, outcome=outcome)
            its_lesson = None if graded else lesson
            if gives_verdict:
                trace = await opened.grade(trace.id, success, lesson=its_lesson, metadata=added)
            else:
                if its_lesson is not None:
                    trace = await opened.set_lesson(trace.id, its_lesson)
                if added:
                    trace = await opened.update_metadata(trace.id, added)
            graded.append(trace)
    if as_json:
        return print_json(graded if id is None else graded[0])
    for trace in graded:
        print(f"{trace.id}: {VERDICTS[trace.success]}" + (", with a lesson" if trace.lesson else ""))


async def _to_grade(store: Store, id: str | None, which: FilterFlags) -> list[ReasoningTrace]:
    """Oldest first."""
    if id is not None:
        return [await store.get_trace_by_prefix(id)]
    traces = [trace async for trace in store.iter_traces(with_steps=False, **await which.filters(store))]
    if not traces:
        raise NotFoundError("No run passes these flags, so nothing was graded.")
    return traces


@with_filter_flags
async def delete(
    flags: FilterFlags,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Trace ids or unique prefixes.")] = None,
    before: Annotated[str | None, typer.Option(metavar="DATE", help="Only traces started before this (UTC).")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be deleted.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Delete traces by id, or all that pass the filters. Taught lessons stay, but --user alone deletes that user's."""
    from .._server.receiver.location import link_span_file  # It loads the formats, which would slow every command.

    # An unset shell variable must not select everyone who has no user or scope, as it does for the other commands.
    check.optional_name(flags.user, "--user")
    check.optional_name(flags.scope, "--scope")
    if bool(ids) == (flags != FilterFlags() or before is not None):
        raise InvalidInputError("Give either trace ids, or filters such as --session, --user and --before.")
    async with cli.open_existing(store, embedder) as opened:
        local.require(opened, Capability.DELETE, "delete_trace")
        if ids:
            doomed = list(dict.fromkeys([(await opened.get_trace_by_prefix(id)).id for id in ids]))
        else:
            doomed = await _matching(opened, flags, check.moment(before, "--before"))
        all_of_user = flags.user if flags == FilterFlags(user=flags.user) and before is None else None
        lessons = await UsersLessons.find(opened, all_of_user)
        if dry_run:
            return await _show(opened, doomed, lessons, as_json)
        if (doomed or lessons.own or lessons.quoting) and not yes:
            _confirm(f"Delete {len(doomed):,} traces with their steps and calls{lessons.in_words}?")
        link_span_file(opened, store)
        # First, so that a server which is writing one of these runs cannot bring it back.
        await local.forget_spans(opened, doomed, all_of_user)
        await lessons.erase(opened)
        with cli.progress("Deleting") as advance:
            deleted = await opened.delete_traces(doomed, progress=advance)
        if deleted or lessons.own or lessons.quoting:
            await local.compact(opened)
    if as_json:
        return print_json({"deleted": deleted} | without_empty(deleted_lessons=[lesson.id for lesson in lessons.own]))
    print(f"Deleted {deleted:,} traces{lessons.in_words}.")


async def _matching(store: Store, flags: FilterFlags, before: datetime | None) -> list[UUID]:
    """The ids of the runs that pass the flags, newest first."""
    filters = await flags.filters(store)
    if before is not None:
        just_before = from_micros(max(to_micros(before) - 1, _EARLIEST))
        filters["until"] = min(just_before, filters["until"] or just_before)
    return [trace.id async for trace in store.iter_traces(with_steps=False, **filters)][::-1]


async def _show(store: Store, doomed: list[UUID], lessons: UsersLessons, as_json: bool) -> None:
    if as_json:
        lesson_ids = without_empty(lesson_ids=[lesson.id for lesson in lessons.own])
        return print_json({"deleted": 0, "would_delete": len(doomed), "ids": doomed} | lesson_ids)
    if shown := [trace for id in doomed[:_SHOWN_IN_A_DRY_RUN] if (trace := await store.get_trace(id))]:
        print_runs(shown)
    more = f" The first {len(shown)} are shown." if len(doomed) > len(shown) else ""
    print(f"Would delete {len(doomed):,} traces{lessons.in_words}.{more}")


def _confirm(question: str) -> None:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InvalidInputError("Nothing was deleted. Answer y, or pass --yes.")
