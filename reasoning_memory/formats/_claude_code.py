"""Claude Code's sessions: one line for each block of each message, among lines of bookkeeping."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._model.checks import known_id
from .._model.errors import InvalidInputError
from .._model.records import ToolCallStatus
from .._model.turns import without_empty
from ._fields import content_id, parse_time, split_content
from ._messages import Message, anthropic, read_messages
from ._session import Bookmark, Session, Turn

# Claude Code writes these as the user.
_LOCAL_OUTPUT = ("<local-command-stdout>", "<local-command-stderr>")
_NOTES = (*_LOCAL_OUTPUT, "<local-command-caveat>", "<bash-", "<task-notification>", "<user-memory-input>")
# Early versions have no flag on the summary that follows a compaction.
_SUMMARY = "This session is being continued from a previous conversation"
_INTERRUPTION = "[Request interrupted"
# How the result of a call that was never run opens, for the lines that have no field to say so.
_NOT_RUN = re.compile(
    r"""(<tool_use_error>)? (
      The\ user\ doesn't\ want\ to | \[Request\ interrupted
    | Sibling\ tool\ call\ errored | Cancelled:\ (parallel\ tool\ call|Claude\ ended) | Error:\ Streaming\ fallback
    | Claude\ requested\ permissions\ to | Permission\ to\ use\ .{1,2000}\ has\ been\ denied
    | This\ command\ requires\ approval
    )""",
    re.VERBOSE | re.DOTALL,
)
_ADDED_CONTEXT = re.compile(r"<(system-reminder|ide_opened_file|ide_selection)>.*?(</\1>|\Z)", re.DOTALL)


def is_side_file(path: Path) -> bool:
    """True for the JSON files that Claude Code keeps among its sessions, and that hold no runs."""
    of_subagent = "subagents" in path.parts and path.name.endswith((".meta.json", "journal.jsonl"))
    return of_subagent or path.name == "sessions-index.json" or path.parent.name == "tool-results"


@dataclass
class _Agent:
    """Where the main agent, or one sub-agent, has got to."""

    turn: Turn | None = None
    #: The turn's replies by their ids.
    replies: dict[str, Message] = field(default_factory=dict)
    #: A slash command, which starts a turn only if the model answers it.
    command: Turn | None = None
    #: What Claude Code has told the model since its last reply. It joins the turn if the model goes on.
    notes: list[Message] = field(default_factory=list)


class ClaudeCodeSession(Session):
    name = "Claude Code"

    def __init__(self) -> None:
        super().__init__()
        self._agents: dict[str | None, _Agent] = {}
        self._subagent_of_line: dict[str, str] = {}
        #: The line at which each UUID was first seen.
        self._seen: dict[str, int] = {}
        #: The line that starts the latest turn of the log's own agent.
        self._latest_start: int | None = None

    def recognises(self, record: dict[str, Any]) -> bool:
        match record:
            case {"type": "summary", "leafUuid": _} | {"type": "file-history-snapshot"}:
                return True
            case {"type": "user" | "assistant", "message": {"content": _}}:
                return bool(record.keys() & {"uuid", "sessionId", "session_id"})
            case {"type": str(), "parentUuid": _} | {"type": "queue-operation"}:
                return True
            case {"type": "system", "subtype": "init", "session_id": _}:  # As `claude --print` streams it.
                return True
        return False

    def add(self, line: int, record: dict[str, Any]) -> None:
        if uuid := record.get("uuid"):
            if uuid in self._seen:  # Resuming and compacting write earlier lines again.
                return
            self._seen[uuid] = line
        agent = self._agents.setdefault(self._subagent(record), _Agent())
        match record:
            case {"type": "assistant", "message": dict()}:
                self._add_reply(agent, line, record)
            case {"type": "user", "message": dict()}:
                self._add_user_line(agent, line, record)
            case {"attachment": {"type": "queued_command", "prompt": prompt} as queued}:  # Sent in mid-turn.
                (message,) = read_messages([{"role": "user", "content": prompt}])
                message.role = "system" if _is_note(queued, message.text) else "user"
                agent.notes.append(message)
            case {"type": "system", "subtype": "local_command"}:
                agent.command = None
            case {"type": "result", "subtype": str(ending)} if ending.startswith("error") and agent.turn:
                kind = "step_limit" if ending == "error_max_turns" else ending  # Only `claude --print` tells of these.
                agent.turn.failure = (kind, record.get("result") or f"The run ended with {ending}.")

    def close(self) -> None:
        self.ended += [agent.turn for agent in self._agents.values() if agent.turn]
        self._agents.clear()

    def bookmark(self) -> Bookmark | None:
        if (start := self._latest_start) is None:
            return None
        return Bookmark(start, {"seen": [uuid for uuid, line in self._seen.items() if line < start]})

    def go_on_from(self, bookmark: Bookmark, first_record: dict[str, Any]) -> None:
        self._seen, self._latest_start = dict.fromkeys(bookmark.known["seen"], -1), bookmark.line

    def _subagent(self, record: dict[str, Any]) -> str | None:
        """Old versions keep sub-agents in the parent's file, where only their parent lines tell them apart."""
        if not record.get("isSidechain"):
            return record.get("parent_tool_use_id")
        uuid = str(record.get("uuid"))
        name = record.get("agentId") or self._subagent_of_line.get(str(record.get("parentUuid")), uuid)
        self._subagent_of_line[uuid] = name
        return name

    def _add_reply(self, agent: _Agent, line: int, record: dict[str, Any]) -> None:
        message = _message(record)
        if message.model == "<synthetic>":  # Claude Code's own words, and not a model call.
            if record.get("isApiErrorMessage"):
                self._working_turn(agent, line, record).failure = ("provider_error", message.text)
            return
        turn = self._working_turn(agent, line, record)
        turn.failure = None
        turn.metadata = without_empty(model=message.model) | turn.metadata
        if message.id in agent.replies:
            agent.replies[message.id].extend(message)
            return
        turn.messages += [*agent.notes, message]
        agent.notes = []
        if message.id:
            agent.replies[message.id] = message

    def _add_user_line(self, agent: _Agent, line: int, record: dict[str, Any]) -> None:
        message = _message(record)
        text = _ADDED_CONTEXT.sub("", message.text).strip()
        if message.results:
            _set_statuses(message, _was_denied(record))
            self._working_turn(agent, line, record).messages.append(message)
        elif text.startswith(_INTERRUPTION):
            if agent.turn or agent.command:
                self._working_turn(agent, line, record).failure = ("interrupted", text)
        elif text.startswith(("<command-name>", "<command-message>")) and not record.get("isMeta"):
            message.text = " ".join(filter(None, (_tagged(text, tag) for tag in ("command-name", "command-args"))))
            agent.command, agent.notes = _turn(line, record, [message]), []
        elif _is_note(record, text) or not (text or message.attachments):
            if text.startswith(_LOCAL_OUTPUT):
                agent.command = None
            message.role = "system"
            agent.notes.append(message)
        else:
            message.text, agent.notes = text, []
            self._start(agent, _turn(line, record, [message]))

    def _working_turn(self, agent: _Agent, line: int, record: dict[str, Any]) -> Turn:
        """The turn that this line of work belongs to."""
        turn = agent.command or agent.turn or _turn(line, record, [])
        if turn is not agent.turn:
            self._start(agent, turn)
        turn.ended_at = parse_time(record.get("timestamp")) or turn.ended_at
        return turn

    def _start(self, agent: _Agent, turn: Turn) -> None:
        if agent.turn:
            self.ended.append(agent.turn)
        agent.turn, agent.command, agent.replies = turn, None, {}
        # A sub-agent's own file has no main agent.
        if agent is self._agents.get(None) or not any(
            other.turn for other in self._agents.values() if other is not agent
        ):
            self._latest_start = turn.line


def _message(record: dict[str, Any]) -> Message:
    if "content" not in record["message"]:
        raise InvalidInputError("The line is like Claude Code's, but its message has no `content`.")
    (message,) = anthropic.read(record["message"] | {"role": record["type"]})
    message.at = parse_time(record.get("timestamp"))
    return message


def _turn(line: int, record: dict[str, Any], messages: list[Message]) -> Turn:
    """A resumed session copies its earlier lines under a new session id, but their UUIDs stay."""
    session = record.get("sessionId") or record.get("session_id")
    id = known_id(str(record.get("uuid"))) or content_id([session, record.get("uuid") or record])
    metadata = without_empty(
        source="claude-code",
        cwd=record.get("cwd"),
        git_branch=record.get("gitBranch"),
        is_subagent=bool(record.get("isSidechain") or record.get("parent_tool_use_id")) or None,
        agent_id=record.get("agentId"),
    )
    return Turn(id, line, session, messages, metadata)


def _is_note(fields: dict[str, Any], text: str) -> bool:
    return bool(fields.get("isMeta") or fields.get("isCompactSummary") or text.startswith((*_NOTES, _SUMMARY)))


def _was_denied(record: dict[str, Any]) -> bool:
    """True if the user, a rule or a hook stopped the call whose result is on this line."""
    match record:
        case {"permissionDecision": {"decision": "reject"}}:
            return True
    return bool(record.get("toolDenialKind"))


def _set_statuses(message: Message, was_denied: bool) -> None:
    """Claude Code flags every failure, so a result that only reads like one is a success."""
    for result in message.results:
        if result.status is None:
            result.status = ToolCallStatus.SUCCESS
        elif was_denied or _NOT_RUN.match(split_content(result.content)[0]):
            result.status = ToolCallStatus.CANCELLED


def _tagged(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0].strip()
