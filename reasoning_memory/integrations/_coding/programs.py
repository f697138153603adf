"""What differs between the coding agents."""

import os
from typing import NamedTuple


class Program(NamedTuple):
    """One coding agent."""

    #: As the commands spell it.
    name: str
    title: str
    #: What its runs have as `metadata["source"]`.
    source: str
    #: The variable that moves its folder away from `~/.NAME`.
    folder_variable: str
    #: The files that set hooks: in its own folder, and in a project's `.NAME`.
    settings_file: str
    project_settings_file: str
    #: Where in its folder it keeps its transcripts.
    history_folder: str
    #: The event that follows a failed command.
    failure_event: str

    def path(self, name: str) -> str:
        """The path of something in its folder."""
        folder = os.environ.get(self.folder_variable) or os.path.expanduser(f"~/.{self.name}")
        return os.path.abspath(os.path.join(folder, name))


CLAUDE = Program(
    name="claude",
    title="Claude Code",
    source="claude-code",
    folder_variable="CLAUDE_CONFIG_DIR",
    settings_file="settings.json",
    # A project's `settings.json` is shared through git, and our command names paths of this machine.
    project_settings_file="settings.local.json",
    history_folder="projects",
    failure_event="PostToolUseFailure",
)
CODEX = Program(
    name="codex",
    title="Codex",
    source="codex",
    folder_variable="CODEX_HOME",
    settings_file="hooks.json",
    project_settings_file="hooks.json",
    history_folder="sessions",
    failure_event="PostToolUse",
)
PROGRAMS = {program.name: program for program in (CLAUDE, CODEX)}

START, PROMPT = "SessionStart", "UserPromptSubmit"
#: The events after which there is something to record.
ENDINGS = ("Stop", "SubagentStop", "SessionEnd")
#: What both call their shell tool in an event.
SHELL = "Bash"
