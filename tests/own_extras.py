"""Prints an `--extra` flag for each extra that is not a framework's, and does not bring torch. The Makefile runs it."""

import tomllib
from pathlib import Path

extras = tomllib.loads(Path("pyproject.toml").read_text())["project"]["optional-dependencies"]
others = ("langchain", "openai-agents", "pydantic-ai", "sentence-transformers")
print(*(f"--extra={name}" for name in extras if name not in others))
