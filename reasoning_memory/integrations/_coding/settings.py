"""Adds our hooks to a program's settings file, and takes them out. Everything else in the file stays as it is."""

import json
import math
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from ..._model.errors import InvalidInputError
from ..._runtime.files import replacing
from ..._runtime.repository import repository_of
from .options import Options
from .programs import ENDINGS, PROMPT, SHELL, START, Program

COMMAND = "reasoning-memory"
# The hook keeps to its own time. The program's limit is only for a machine that is too busy to start Python.
_SPARE_SECONDS = 2
_BYTE_ORDER_MARK = "\ufeff"
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|\\.""", re.DOTALL)
# What joins commands in a shell, or sends their output elsewhere.
_MORE_THAN_WORDS = re.compile(r"[;&|<>()`\n]")


class OurHook(NamedTuple):
    """One of our hooks in a settings file."""

    event: str
    #: The place of its group among the event's, and its own place in that group.
    group: int
    position: int
    #: The words of its command.
    words: list[str]


def settings_path(program: Program, of_project: bool) -> str:
    """The user's settings, or those of the repository that the working folder is in."""
    if not of_project:
        return program.path(program.settings_file)
    repository = repository_of(os.getcwd())
    return os.path.join(
        repository.root if repository else os.getcwd(), f".{program.name}", program.project_settings_file
    )


def events_of(program: Program) -> list[str]:
    """Those that we hook."""
    return [START, PROMPT, program.failure_event, *ENDINGS]


class Settings:
    """A settings file, which need not exist. Raises `InvalidInputError` if writing it back could lose anything.

    Attributes:
        values: Its JSON object.
    """

    def __init__(self, program: Program, path: str) -> None:
        self.program, self.path = program, path
        try:
            self._text = Path(path).read_bytes().decode() if os.path.exists(path) else ""
            self.values: dict[str, Any] = self._parsed()
        except (ValueError, RecursionError) as error:
            cause = "It is not UTF-8" if isinstance(error, UnicodeDecodeError) else str(error)
            raise InvalidInputError(f"{path} cannot be read as settings, and was left as it is. {cause}.") from None

    def ours(self) -> Iterator[OurHook]:
        for event, groups in self.values.get("hooks", {}).items():
            for number, group in enumerate(groups if isinstance(groups, list) else []):
                hooks = group.get("hooks") if isinstance(group, dict) else None
                for position, hook in enumerate(hooks if isinstance(hooks, list) else []):
                    if words := self._words_if_ours(hook):
                        yield OurHook(event, number, position, words)

    def add_ours(self, executable: str, options: Options) -> None:
        """One that is there already keeps its place, by which Codex remembers that it and later ones are trusted."""
        command = shlex.join([executable, "hook", *options.arguments()])
        first = {hook.event: hook for hook in reversed(list(self.ours())) if hook.event in events_of(self.program)}
        self._remove([hook for hook in self.ours() if hook not in first.values()])
        places = {hook.event: hook for hook in self.ours()}
        for event in events_of(self.program):
            seconds = (1 if event in ENDINGS else math.ceil(options.timeout)) + _SPARE_SECONDS
            hook = {"type": "command", "command": command, "timeout": seconds}
            groups = self.values.setdefault("hooks", {}).setdefault(event, [])
            if place := places.get(event):
                groups[place.group]["hooks"][place.position] |= hook
            else:
                groups.append(({"matcher": SHELL} if event == self.program.failure_event else {}) | {"hooks": [hook]})

    def remove_ours(self) -> None:
        self._remove(list(self.ours()))

    def save(self) -> bool:
        """Writes the file in its own layout, through any link and with its mode. False if nothing has changed."""
        if self.values == self._parsed():
            return False
        if os.path.exists(self.path) and not (os.access(self.path, os.W_OK) and os.stat(self.path).st_mode & 0o222):
            raise InvalidInputError(f"{self.path} is read-only, and was left as it is.")
        with replacing(self.path, private=not os.path.exists(self.path)) as file:
            file.write(self._laid_out())
        return True

    def _parsed(self) -> dict[str, Any]:
        text = self._text.removeprefix(_BYTE_ORDER_MARK)
        values = json.loads(text, object_pairs_hook=_without_twins) if text.strip() else {}
        if not isinstance(values, dict) or not isinstance(values.get("hooks", {}), dict):
            raise ValueError("It must be a JSON object, and so must its `hooks`")
        for event in events_of(self.program):
            if not isinstance(values.get("hooks", {}).get(event, []), list):
                raise ValueError(f"`hooks.{event}` must be a list")
        return values

    def _laid_out(self) -> str:
        old = self._text
        indent = found[1] if (found := re.search(r'^([ \t]+)"', old, re.MULTILINE)) else "  "
        text = json.dumps(self.values, indent=indent, ensure_ascii=old.isascii() and "\\u" in old)
        text += "\n" if old.endswith("\n") or not old.strip() else ""
        # Half of a surrogate pair can only be written as the escape that it was.
        text = text.replace("\n", "\r\n" if "\r\n" in old else "\n").encode(errors="backslashreplace").decode()
        return _BYTE_ORDER_MARK * old.startswith(_BYTE_ORDER_MARK) + text

    def _remove(self, hooks: list[OurHook]) -> None:
        """Also removes the groups, events and `hooks` that this leaves empty."""
        for event, group, position, _ in reversed(hooks):
            groups = self.values["hooks"][event]
            del groups[group]["hooks"][position]
            if not groups[group]["hooks"]:
                del groups[group]
            if not groups:
                del self.values["hooks"][event]
            if not self.values["hooks"]:
                del self.values["hooks"]

    def _words_if_ours(self, hook: Any) -> list[str] | None:
        """A command of the user's that does more than run ours is theirs."""
        command = hook.get("command") if isinstance(hook, dict) else None
        if not isinstance(command, str) or _MORE_THAN_WORDS.search(_QUOTED.sub("", command.strip())):
            return None
        try:
            words = shlex.split(command)
        except ValueError:
            return None
        runs_hook = words[1:3] == ["hook", self.program.name]
        return words if runs_hook and PurePath(words[0]).name.lower() in (COMMAND, f"{COMMAND}.exe") else None


def _without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise ValueError(f"It has the key {key!r} twice, and one of them would be lost")
        values[key] = value
    return values
