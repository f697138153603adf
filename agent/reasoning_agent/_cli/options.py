"""The options of the commands that ask a model."""

from typing import Annotated

import typer

from .._llm.session import Api

ModelOption = Annotated[str | None, typer.Option(help="Default: NVIDIA_MODEL or OPENAI_MODEL, else Nemotron.")]
BaseUrlOption = Annotated[str | None, typer.Option(help="Any OpenAI-compatible endpoint.")]
ScopeOption = Annotated[str | None, typer.Option(help="Record in this agent's or project's scope, and read only it.")]
ApiOption = Annotated[
    Api | None, typer.Option(help="The wire dialect. Default: responses at OpenAI's host, chat elsewhere.")
]
