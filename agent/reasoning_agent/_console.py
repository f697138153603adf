"""Coloured text on standard output, with nothing in the text taken as markup or an escape."""

import os
import sys

from reasoning_memory._runtime.terminal import inert


class Printer:
    def __init__(self) -> None:
        from rich.console import Console

        self._console = Console(color_system=None if os.environ.get("NO_COLOR") else "auto")
        self._open_line = False

    def write(self, text: str, style: str | None = None) -> None:
        if text:
            encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
            printable = inert(text).encode(encoding, "backslashreplace").decode(encoding)
            self._console.out(printable, style=style, end="", highlight=False)
            self._open_line = not text.endswith("\n")

    def end_line(self) -> None:
        if self._open_line:
            self.write("\n")

    def line(self, text: str, style: str | None = None) -> None:
        self.end_line()
        self.write(text, style)
        self.end_line()
