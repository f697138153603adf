"""The commands `tokens add`, `tokens list` and `tokens revoke`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .._model.errors import ReasoningMemoryError
from .._runtime.urls import full_url, missing_file
from .._server.roles import Role
from .._server.store_urls import anchored, may_hold_password, shown, variable_in
from .._store.connect import require_known_scheme
from . import common as cli
from .output import print_json, print_table

if TYPE_CHECKING:
    from .._server.tokens import TokenFile

FileOption = Annotated[Path, typer.Option("--file", metavar="FILE", help="The file that `serve --tokens` reads.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="Says whose token it is.")]


def add(
    name: Name,
    file: FileOption,
    store: Annotated[
        str, typer.Option(metavar="URL", help="Its store. env:NAME reads the URL from that variable of the server's.")
    ],
    role: Annotated[Role, typer.Option(help="read finds and recalls, write also records and grades, admin deletes.")],
) -> None:
    """Print a new token. It cannot be shown again, since the file keeps only its hash."""
    is_url = not variable_in(store)
    if is_url:
        require_known_scheme(full_url(store))
    print(_token_file(file).add(name, role, store))
    if is_url and (path := missing_file(anchored(store, Path.cwd()))):
        cli.note(f"{path} does not exist yet, so the server will create it.")
    if is_url and may_hold_password(full_url(store)):
        cli.note(f"The store's password is now in {file}. To keep it out, give --store env:NAME, or use ~/.pgpass.")


def list_tokens(file: FileOption, as_json: cli.JsonOption = False) -> None:
    """List the tokens' names, roles and stores. No password is shown."""
    grants = _token_file(file).read().all
    if as_json:
        fields = {"name", "role", "created_at"}
        print_json([grant.model_dump(mode="json", include=fields) | {"store": shown(grant.store)} for grant in grants])
    elif grants:
        rows = [(grant.name, grant.role, f"{grant.created_at:%Y-%m-%d}", shown(grant.store)) for grant in grants]
        print_table(("name", "role", "added", "store"), rows, wide="store", fold=True)
    else:
        cli.note(f"{file} has no tokens.")


def revoke(name: Name, file: FileOption) -> None:
    """Stop a token from working, at once, also on a running server. Its store is kept."""
    _token_file(file).revoke(name)
    print(f"Revoked {name}.")


def build_app() -> typer.Typer:
    """The group of the three commands."""
    examples: dict[str, tuple[Callable[..., None], str]] = {
        "add": (add, "add support --file tokens.json --store support.db --role write"),
        "list": (list_tokens, "list --file tokens.json"),
        "revoke": (revoke, "revoke support --file tokens.json"),
    }
    app = cli.new_app("Give out tokens for `serve --tokens`.", "reasoning-memory tokens list --file tokens.json")
    for name, (command, example) in examples.items():
        app.command(name, epilog=cli.epilog(f"reasoning-memory tokens {example}"))(command)
    return app


def _token_file(path: Path) -> "TokenFile":
    try:
        from .._server.tokens import TokenFile
    except ImportError as error:
        raise ReasoningMemoryError(f"This command needs the extra reasoning-memory[server] ({error}).") from error
    return TokenFile(path)
