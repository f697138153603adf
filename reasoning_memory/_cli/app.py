"""The `reasoning-memory` command."""

from collections.abc import Callable, Coroutine
from typing import Any

import typer

from . import changing, looking, moving
from .common import blocking, new_app, run_app

_COMMANDS: dict[str, Callable[..., Coroutine[Any, Any, None]]] = {
    "list": looking.list_traces,
    "show": looking.show,
    "search": looking.search,
    "stats": looking.stats,
    "suggest": looking.suggest,
    "grade": changing.grade,
    "delete": changing.delete,
    "import": moving.import_files,
    "export": moving.export,
    "migrate": moving.migrate,
    "reindex": changing.reindex,
    "ui": looking.ui,
}


def build_app() -> typer.Typer:
    app = new_app("Look through, grade and move what agents have recorded.")
    for name, command in _COMMANDS.items():
        app.command(name)(blocking(command))
    return app


def main() -> None:
    run_app(build_app())
