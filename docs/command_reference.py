"""A hook for mkdocs, which fills the reference of commands from their `--help`."""

import typer
from typer.cli import get_docs_for_click

from reasoning_agent._cli.app import app as agent_app
from reasoning_memory._cli.app import build_app


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "reference/commands.md":
        return markdown
    for name, app in {"reasoning-memory": build_app(), "reasoning-agent": agent_app}.items():
        command = typer.main.get_command(app)
        markdown += "\n" + get_docs_for_click(obj=command, ctx=typer.Context(command), name=name, indent=1)
    return markdown
