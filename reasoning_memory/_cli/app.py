"""The `reasoning-memory` command."""

from collections.abc import Callable, Coroutine
from typing import Any

import typer

from . import (
    edits,
    effect,
    failures,
    find_summary,
    grade_delete,
    hooks,
    import_export,
    lessons,
    list_show,
    mcp_serve,
    migrate,
    recall_pitfalls,
    search,
    stats_suggest,
    tokens,
    ui,
)
from .common import blocking, epilog, new_app, run_app

# Each command's function, and the arguments of the example in its --help.
_COMMANDS: dict[str, tuple[Callable[..., Coroutine[Any, Any, None]], str]] = {
    "list": (list_show.list_traces, "--failed --since 2026-01-01"),
    "show": (list_show.show, "3f2a9c1e --full"),
    "find": (find_summary.find, "K1NW8N --failed"),
    "edits": (edits.edits, "src/main.py --since 2026-01-01"),
    "summary": (find_summary.summary, "--by metadata.prompt"),
    "failures": (failures.failures, "--since 2026-01-01"),
    "recall": (recall_pitfalls.recall, '"Cancel my flight" --user ann'),
    "pitfalls": (recall_pitfalls.pitfalls, "book_flight"),
    "search": (search.search, '"get my money back" --all'),
    "stats": (stats_suggest.stats, "book_flight"),
    "suggest": (stats_suggest.suggest, '"Cancel my flight" --limit 3'),
    "effect": (effect.effect, "--since 2026-01-01"),
    "teach": (lessons.teach, '"Refund to the original card." --when "I want my money back"'),
    "grade": (grade_delete.grade, '3f2a9c1e --failed --lesson "Ask for the date."'),
    "delete": (grade_delete.delete, "--user ann --dry-run"),
    "import": (import_export.import_files, "logs/ --redact"),
    "export": (import_export.export, "--success --output good.jsonl"),
    "migrate": (migrate.migrate, "reasoning.db copy.db --verify"),
    "backup": (migrate.backup, "monday.db"),
    "flush": (search.flush, "--store runs.db"),
    "reindex": (search.reindex, "--embedder local"),
    "ui": (ui.ui, "--store runs.db"),
    "mcp": (mcp_serve.mcp, "--store ~/runs.db --read-only"),
    "serve": (mcp_serve.serve, "--store runs.db --redact"),
    "hook": (hooks.hook, "claude --store ~/runs.db"),
}


def build_app() -> typer.Typer:
    app = new_app("Find, grade and learn from what agents have done.", 'reasoning-memory find "refund" --failed')
    for name, (command, example) in _COMMANDS.items():
        app.command(name, epilog=epilog(f"reasoning-memory {name} {example}"))(blocking(command))
    app.add_typer(lessons.build_app(), name="lessons")
    app.add_typer(hooks.build_app(), name="hooks")
    app.add_typer(tokens.build_app(), name="tokens")
    return app


def main() -> None:
    run_app(build_app())
