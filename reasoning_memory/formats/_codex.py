"""Codex's rollouts: the Responses items that the model saw and wrote, among the events that its screen showed."""

import re
from collections import Counter
from datetime import datetime
from typing import Any

from .._model.checks import known_id
from .._model.errors import InvalidInputError
from .._model.turns import without_empty
from ._codex_calls import set_ending
from ._codex_scripts import Scripts, is_made_by_script
from ._fields import content_id, parse_time, quoted, split_content
from ._messages import Message, is_message, read_messages, suggests_call
from ._messages.usage import added_up, read_usage
from ._session import Bookmark, Session, Turn

_LINE_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
# Codex sends the model its context as the user, in tags such as <environment_context>.
_CONTEXT = re.compile(r"\s*(<([a-z]+_[a-z_]+|skill)[ >]|# AGENTS\.md instructions)")


class CodexSession(Session):
    name = "Codex"

    def __init__(self) -> None:
        super().__init__()
        self._turn: Turn | None = None
        self._begin_session({})

    def _begin_session(self, meta: dict[str, Any]) -> None:
        self._meta = meta
        #: The session whose prompts these are. In a fork that is the parent, since its lines come again.
        self._origin = meta.get("id")
        self._replaying = False
        self._line = 1
        self._model: str | None = None
        self._turn_id: str | None = None
        self._in_task = False
        self._task_has_run = False
        self._prompt_counts: Counter[str] = Counter()
        # What the user has said since the model's last output. Most prompts come twice: as an item and as an event.
        self._items: list[Message] = []
        self._events: list[Message] = []
        self._has_prompt_events = False
        self._endings: dict[str, dict[str, Any]] = {}
        self._scripts = Scripts()
        self._spare_usage: dict[str, Any] = {}
        self._last_usage: tuple[str, Any] | None = None
        #: Where the task in progress began, and where the latest one that started a run did.
        self._task_start: Bookmark | None = None
        self._latest_start: Bookmark | None = None

    def recognises(self, record: dict[str, Any]) -> bool:
        is_line = record.get("type") in _LINE_TYPES and isinstance(record.get("payload"), dict)
        return is_line or _is_old_header(record) or record == {"record_type": "state"}

    def add(self, line: int, record: dict[str, Any]) -> None:
        self._line = line
        match record:
            case {"type": "session_meta", "payload": dict(meta)}:
                self._add_meta(meta)
            case {"type": "turn_context", "payload": dict(context)}:
                self._model = context.get("model") or self._model
                self._note_turn_id(context.get("turn_id"))
            case {"type": "event_msg", "payload": {"type": "task_started" | "turn_started"} as event}:
                if self._in_task:
                    self._finish_turn()
                self._in_task, self._turn_id, self._task_start = True, None, self._place_here()
                self._note_turn_id(event.get("turn_id"))
            case _ if self._replaying:
                pass
            case {"type": "event_msg", "payload": dict(event)}:
                self._add_event(event, record.get("timestamp"))
            case {"type": "response_item", "payload": dict(item)}:
                self._add_item(item, parse_time(record.get("timestamp")))
            case {"type": "token_usage_record", "payload": {"usage": dict(counts)} as payload}:
                self._add_usage("record", payload.get("response_id") or line, counts)
            case _ if _is_old_header(record):
                self._add_meta(record)
            case _ if is_message(record):  # The first versions wrote bare items, with no times.
                self._add_item(record, None)

    def close(self) -> None:
        self._finish_turn()
        self._hand_over()

    def bookmark(self) -> Bookmark | None:
        return self._latest_start

    def go_on_from(self, bookmark: Bookmark, first_record: dict[str, Any]) -> None:
        self.add(0, first_record)
        known, self._latest_start = bookmark.known, bookmark
        self._model, self._has_prompt_events = known["model"], known["has_prompt_events"]
        self._last_usage = tuple(known["last_usage"]) if known["last_usage"] else None

    def _place_here(self) -> Bookmark | None:
        """None if a prompt is waiting, which a reader that began here would lack."""
        known = {"model": self._model, "has_prompt_events": self._has_prompt_events, "last_usage": self._last_usage}
        return None if self._items or self._events else Bookmark(self._line, known)

    def _add_meta(self, meta: dict[str, Any]) -> None:
        # Ids begin with their time, so an ancestor's is the lower.
        if _parent(self._meta) and str(meta.get("id")) < str(self._meta.get("id")):
            self._origin = meta.get("id")
        elif not self._meta or meta.get("id") != self._meta.get("id"):
            self.close()
            self._begin_session(meta)

    def _note_turn_id(self, turn_id: str | None) -> None:
        """A fork opens with a copy of its parent's turns, whose ids are older than the fork's own."""
        self._turn_id = turn_id or self._turn_id
        turn, session = known_id(str(self._turn_id)), known_id(str(self._meta.get("id")))
        if turn and session and turn.version == session.version == 7:
            self._replaying = bool(_parent(self._meta)) and turn.bytes[:6] < session.bytes[:6]
            if self._replaying:
                self._items, self._events = [], []

    def _add_event(self, event: dict[str, Any], time: Any) -> None:
        match event:
            case {"type": "user_message"}:
                self._add_prompt_event(event.get("message"), time)
            case {"type": "item_completed", "item": {"type": "UserMessage"} as item}:
                self._add_prompt_event(item.get("content"), time)
            case {"type": "token_count", "info": {"last_token_usage": dict(counts)} as info}:
                self._add_usage("event", info.get("total_token_usage") or self._line, counts)
            case {"type": "turn_aborted"}:
                self._finish_turn(("interrupted", f"The turn was aborted: {event.get('reason')}."), parse_time(time))
            case {"type": "error", "message": str(error)}:
                self._finish_turn(("provider_error", error), parse_time(time))
            case {"type": "task_complete" | "turn_complete", "error": {"message": str(error)}}:
                self._finish_turn(("provider_error", error), parse_time(time))
            case {"type": "task_complete" | "turn_complete"}:
                self._finish_turn(None, parse_time(time))
            case {"type": "item_completed", "item": {"id": str(call_id)} as ending}:
                self._endings[call_id] = ending
                if is_made_by_script(ending):
                    self._scripts.add_event(event, self._meta.get("cwd"))
            case {"type": str(kind), "call_id": str(call_id)} if kind.endswith("_end"):
                self._endings[call_id] = event

    def _add_prompt_event(self, content: Any, time: Any) -> None:
        self._has_prompt_events = True
        text = split_content(content)[0]
        if all(waiting.text != text for waiting in self._events):  # Some versions write both kinds of event.
            self._events.append(Message("user", text, at=parse_time(time)))

    def _add_item(self, item: dict[str, Any], at: datetime | None) -> None:
        if item.get("type") == "agent_message":  # From another agent.
            item = {"role": "user", "content": item.get("content")}
        if not is_message(item):
            if suggests_call(str(item.get("type"))):
                raise InvalidInputError(f"The item is a {quoted(item['type'])}, a kind of call that we cannot read.")
            return
        for message in read_messages([item]):
            message.at = at
            if message.role == "user" and not _CONTEXT.match(message.text):
                self._items.append(message)
            elif message.role in ("assistant", "tool"):
                self._add_work(message)

    def _add_work(self, message: Message) -> None:
        self._take_prompts()
        turn = self._turn or self._start_turn([])
        self._task_has_run = self._in_task
        turn.failure, turn.ended_at = None, message.at
        turn.metadata = without_empty(model=self._model) | turn.metadata
        if message.role != "assistant":
            turn.messages.append(message)
            self._scripts.add_output(message)
            return
        if turn.messages and turn.messages[-1].role == "assistant":
            turn.messages[-1].extend(message)
        else:
            message.model, message.usage, self._spare_usage = self._model, self._spare_usage, {}
            turn.messages.append(message)
        self._scripts.add_calls(message.calls, turn.messages[-1], self._turn_id, message.at)

    def _take_prompts(self) -> None:
        """Starts a run for each waiting prompt, except one that steers a task in progress."""
        # Where prompts have events, an item with none is Codex's own, unless it is all that a task opens with.
        opens_task = self._in_task and not self._task_has_run
        prompts = self._events or (self._items if opens_task or not self._has_prompt_events else [])
        if self._events and self._items:
            self._events[-1].attachments = self._items[-1].attachments
        for prompt in prompts:
            if self._turn and self._task_has_run:
                self._turn.messages.append(prompt)
            else:
                self._start_turn([prompt])
                self._task_has_run = self._in_task
        self._items, self._events = [], []

    def _start_turn(self, messages: list[Message]) -> Turn:
        self._hand_over()
        task = messages[0].text if messages else ""
        key = str(content_id([self._origin, task]))
        self._prompt_counts[key] += 1
        turn_id = known_id(str(self._turn_id)) if self._in_task else None
        instructions = self._meta.get("base_instructions") or self._meta.get("instructions")
        git = found if isinstance(found := self._meta.get("git"), dict) else {}
        metadata = without_empty(
            source="codex",
            cwd=self._meta.get("cwd"),
            git_branch=git.get("branch"),
            parent_session_id=_parent(self._meta),
            system_prompt=split_content([instructions])[0],
        )
        id = turn_id or content_id([key, self._prompt_counts[key]])
        self._turn = Turn(id, self._line, self._meta.get("id"), messages, metadata)
        self._turn.remote = url if isinstance(url := git.get("repository_url"), str) else None
        if turn_id:  # Any other id depends on the prompts before it.
            self._latest_start = self._task_start or self._latest_start
        if messages and messages[0].at is None:
            messages[0].at = parse_time(self._meta.get("timestamp"))
        return self._turn

    def _add_usage(self, kind: str, key: Any, counts: dict[str, Any]) -> None:
        """A model call's tokens are reported again and again, in two kinds of line, before or after its items."""
        usage = read_usage(counts)
        last_kind, last_key = self._last_usage or (kind, None)
        if kind != last_kind or key == last_key or not any(usage.values()):
            return
        self._last_usage = (kind, key)
        self._take_prompts()
        reply = self._last_reply()
        if reply and not reply.usage:
            reply.usage = usage
        else:
            self._spare_usage = added_up(self._spare_usage, usage)

    def _last_reply(self) -> Message | None:
        messages = self._turn.messages if self._turn else []
        return next((message for message in reversed(messages) if message.role == "assistant"), None)

    def _finish_turn(self, failure: tuple[str, str] | None = None, at: datetime | None = None) -> None:
        """The run stays open, since a task that has no prompt of its own carries it on."""
        self._take_prompts()
        if self._turn and (self._task_has_run or (failure and not self._in_task)):
            self._turn.failure, self._turn.ended_at = failure or self._turn.failure, at or self._turn.ended_at
        self._in_task = self._task_has_run = False

    def _hand_over(self) -> None:
        if self._turn is None:
            return
        if self._spare_usage and (reply := self._last_reply()):  # Such as the tokens of a compaction.
            reply.usage = added_up(reply.usage, self._spare_usage)
        for message in self._turn.messages:
            for result in message.results:
                set_ending(result, self._endings.get(str(result.call_id), {}))
        self._scripts.unfold()
        self.ended.append(self._turn)
        self._turn, self._endings, self._spare_usage, self._scripts = None, {}, {}, Scripts()


def _is_old_header(record: dict[str, Any]) -> bool:
    return {"id", "timestamp"} <= record.keys() <= {"id", "timestamp", "instructions", "git"}


def _parent(meta: dict[str, Any]) -> Any:
    """The session that this one was forked or spawned from."""
    match meta.get("source"):
        case {"subagent": {"thread_spawn": {"parent_thread_id": parent}}}:
            return parent
    return meta.get("forked_from_id") or meta.get("parent_thread_id")
