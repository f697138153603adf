"""The commands `teach` and `lessons`."""

from typing import Annotated, cast

import typer

from .._model import checks as check
from .._model.errors import InvalidInputError, NotFoundError
from .._model.lessons import Lesson, LessonChanges, lesson_by_prefix
from .._model.values import one_line
from .._runtime.terminal import inert
from .._runtime.urls import missing_file
from .._store.connect import open_store
from .._store.store import Store
from . import common as cli
from .filters import Command
from .output import print_json

LessonId = Annotated[str, typer.Argument(metavar="ID", help="A lesson's id, or a prefix that only it has.")]
WhenOption = Annotated[str | None, typer.Option(metavar="TASK", help="A task like those that it is for.")]
ToolOption = Annotated[str | None, typer.Option(help="The tool that it is about. It is shown beside its errors too.")]
ForScope = Annotated[str | None, typer.Option("--scope", help="The one agent or project that it is for.")]
ForUser = Annotated[str | None, typer.Option("--user", help="The one user that it is for.")]


async def teach(
    text: Annotated[str, typer.Argument(help="What later runs should know, in at most 1,000 characters.")],
    when: WhenOption = None,
    tool: ToolOption = None,
    scope: ForScope = None,
    user: ForUser = None,
    pinned: Annotated[bool, typer.Option("--pinned", help="Show it whatever the task is.")] = False,
    replaces: Annotated[str | None, typer.Option(metavar="ID", help="A lesson to retire.")] = None,
    source: Annotated[str | None, typer.Option(metavar="ID", help="The run that it came from; gives --when.")] = None,
    redact: cli.RedactOption = False,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Store a lesson for later runs. Without --user or --scope it is for all of them."""
    _refuse_empty(user, scope)
    new_file = missing_file(store)
    async with await open_store(store, cli.embedder_spec(embedder), "secrets" if redact else None) as opened:
        lesson = await opened.teach(
            text,
            when=when,
            tool=tool,
            scope=scope,
            user_identifier=user,
            pinned=pinned,
            replaces=None if replaces is None else (await find_lesson(opened, replaces)).id,
            source=None if source is None else (await opened.get_trace_by_prefix(source)).id,
        )
    _print_lesson(lesson, as_json)
    if new_file:
        cli.note(f"It is in {new_file}, a new store. Only an agent that reads this store is shown the lesson.")
    cli.point_to_hooks_store(store)


async def list_lessons(
    query: Annotated[str | None, typer.Argument(help="Only those that match this, best first.")] = None,
    scope: Annotated[str | None, typer.Option(help='Only this scope\'s own; "" is those for every scope.')] = None,
    user: Annotated[str | None, typer.Option(help='Only this user\'s own; "" is those for every user.')] = None,
    retired: Annotated[bool, typer.Option("--retired", help="The retired ones instead.")] = False,
    unaccepted: Annotated[bool, typer.Option("--unaccepted", help="Only a model's, not yet accepted.")] = False,
    limit: cli.LimitOption = 50,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Print the taught lessons, newest first."""
    async with cli.open_existing(store, embedder) as opened:
        found = await opened.list_lessons(query=query, scope=scope, user_identifier=user, retired=retired)
    found = [lesson for lesson in found if not (unaccepted and lesson.accepted)]
    if len(found) > limit:
        cli.note(f"These are the first {limit:,} of {len(found):,} lessons. --limit shows more.")
    if as_json:
        return print_json(found[:limit])
    if not found:
        return cli.note("No such lesson is stored. `reasoning-memory teach` adds one.")
    print("\n\n".join(map(_lesson_text, found[:limit])))


async def edit(
    id: LessonId,
    text: Annotated[str | None, typer.Option(help="Its new text.")] = None,
    when: WhenOption = None,
    tool: ToolOption = None,
    scope: ForScope = None,
    user: ForUser = None,
    every_scope: Annotated[bool, typer.Option("--every-scope", help="Make it for every scope.")] = False,
    every_user: Annotated[bool, typer.Option("--every-user", help="Make it for every user.")] = False,
    pinned: Annotated[bool | None, typer.Option("--pinned/--unpinned", help="Show it whatever the task is.")] = None,
    restore: Annotated[bool, typer.Option("--restore", help="Bring a retired lesson back into recall.")] = False,
    redact: cli.RedactOption = False,
    as_json: cli.JsonOption = False,
    store: cli.StoreOption = None,
    embedder: cli.EmbedderOption = "local",
) -> None:
    """Change a lesson. "" clears --when or --tool."""
    _refuse_empty(user, scope)
    if (every_user and user) or (every_scope and scope):
        raise InvalidInputError("--every-user contradicts --user, as --every-scope does --scope.")
    given = {
        "text": text,
        "when": when,
        "tool": tool,
        "scope": "" if every_scope else scope,
        "user_identifier": "" if every_user else user,
        "pinned": pinned,
        "retired": False if restore else None,
    }
    changes = cast(LessonChanges, {name: value for name, value in given.items() if value is not None})
    if not changes:
        raise InvalidInputError("Say what to change, such as --text or --pinned.")
    async with cli.open_existing(store, embedder, redact) as opened:
        _print_lesson(await opened.update_lesson((await find_lesson(opened, id)).id, **changes), as_json)


async def accept(
    id: LessonId, as_json: cli.JsonOption = False, store: cli.StoreOption = None, embedder: cli.EmbedderOption = "local"
) -> None:
    """Make a lesson that a model wrote the team's own. Read it first: runs are then told to follow it."""
    async with cli.open_existing(store, embedder) as opened:
        _print_lesson(await opened.update_lesson((await find_lesson(opened, id)).id, accepted=True), as_json)


async def retire(
    id: LessonId, as_json: cli.JsonOption = False, store: cli.StoreOption = None, embedder: cli.EmbedderOption = "local"
) -> None:
    """Keep a lesson on record, and out of recall. `edit --restore` undoes it."""
    async with cli.open_existing(store, embedder) as opened:
        _print_lesson(await opened.update_lesson((await find_lesson(opened, id)).id, retired=True), as_json)


async def delete(
    id: LessonId, as_json: cli.JsonOption = False, store: cli.StoreOption = None, embedder: cli.EmbedderOption = "local"
) -> None:
    """Delete a lesson for good."""
    async with cli.open_existing(store, embedder) as opened:
        lesson = await find_lesson(opened, id)
        deleted = await opened.delete_lesson(lesson.id)
    if as_json:
        return print_json({"deleted": int(deleted)})
    print(f"Deleted this lesson:\n{_lesson_text(lesson)}")


async def find_lesson(store: Store, prefix: str) -> Lesson:
    """The one lesson, retired or not, whose id starts so."""
    if found := lesson_by_prefix(await store.list_lessons(retired=None), prefix):
        return found
    raise NotFoundError(f"There is no lesson with the id {prefix!r}. `reasoning-memory lessons list` gives them.")


def build_app() -> typer.Typer:
    app = cli.new_app("List and change the taught lessons.", "reasoning-memory lessons list")
    commands: tuple[tuple[str, Command, str], ...] = (
        ("list", list_lessons, "refund --scope support"),
        ("edit", edit, '7c1e04b2 --text "Refund to the original card." --pinned'),
        ("accept", accept, "7c1e04b2"),
        ("retire", retire, "7c1e04b2"),
        ("delete", delete, "7c1e04b2"),
    )
    for name, command, example in commands:
        app.command(name, epilog=cli.epilog(f"reasoning-memory lessons {name} {example}"))(cli.blocking(command))
    return app


def _refuse_empty(user: str | None, scope: str | None) -> None:
    """An unset shell variable must not give one user's lesson to everyone."""
    check.optional_name(user, "--user")
    check.optional_name(scope, "--scope")


def _print_lesson(lesson: Lesson, as_json: bool) -> None:
    if as_json:
        return print_json(lesson)
    print(_lesson_text(lesson))


def _lesson_text(lesson: Lesson) -> str:
    """Its text is whole, since a person accepts a lesson by what is printed here."""
    facts = [
        f"for user {lesson.user_identifier}" if lesson.user_identifier else "for every user",
        f"in scope {lesson.scope}" if lesson.scope else "in every scope",
        *([f"about {lesson.tool}"] if lesson.tool else []),
        *(["pinned"] if lesson.pinned else []),
        *(["retired"] if lesson.retired else []),
        *([] if lesson.accepted else ["written by a model and not accepted"]),
        *([f"replaces {str(lesson.replaces)[:8]}"] if lesson.replaces else []),
    ]
    heading = f"{str(lesson.id)[:8]}  {lesson.updated_at.date()}  {', '.join(facts)}".replace("\n", " ")
    when = [f"when: {one_line(lesson.when, 200)}"] if lesson.when else []
    return inert("\n  ".join([heading, *lesson.text.splitlines(), *when]))
