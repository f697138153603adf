"""Keeps each request an extension of the one before, though text is added that the conversation does not hold.

Providers cache a prompt by its start, and some sign a reply together with all that came before it. So text is only ever
added to messages that no reply has followed yet. The reply then carries a record of that text, and each later request
adds it again in the same places.

A record is `{"task": text, "notes": {result's key: text}}`, with the texts in their marker. An integration's also
has a digest of its run's user, under "user".
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from ..._model.marker import CLOSING, OPENING, TAUGHT_CLOSING, TAUGHT_OPENING, bodies_of, from_bodies
from ..._model.turns import without_empty

#: The key of the record in a reply's metadata.
SHOWN_KEY = "reasoning_memory"
# How many characters one conversation is shown at most. Whatever trims a history to fit does not count them.
_MOST_SHOWN = 24_000
_ROOM_FOR_RECALL = 4000

Record = dict[str, Any]


class Entry(NamedTuple):
    """A message of a prompt, or a part of one, as far as it matters here."""

    role: Literal["user", "reply", "result", "other"]
    #: Of a result.
    call_id: str | None = None
    #: Of a reply: what its metadata has under `SHOWN_KEY`.
    record: Any = None
    #: Of a reply: its ids and its signatures, by which it is known if the application drops its metadata.
    ids: Sequence[object] = ()
    signatures: Sequence[object] = ()


class Additions:
    """What one request adds to its prompt.

    Attributes:
        texts: By an entry's position: the text that goes before a user's words, or after a result.
        record: For the reply to carry. It is empty if nothing was added since the last reply.
    """

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.texts: dict[int, str] = {}
        self.record: Record = {}
        self._entries = entries
        #: The positions of the messages that the reply being read answers, and in the end of those that none does.
        self._asked: list[int] = []
        is_in_reply = False
        for position, entry in enumerate(entries):
            if entry.role == "reply":
                is_in_reply = True
                if entry.record is not None:
                    self._add_again(entry.record)
            elif entry.role != "other":
                self._asked = [] if is_in_reply else self._asked
                self._asked.append(position)
                is_in_reply = False
        if is_in_reply:
            self._asked = []

    @property
    def last_reply_ids(self) -> Sequence[object]:
        return next((entry.ids for entry in reversed(self._entries) if entry.role == "reply"), ())

    @property
    def takes_recall(self) -> bool:
        """True if a message of the user's awaits its reply, and the conversation has room."""
        return self._task() is not None and self._room() >= _ROOM_FOR_RECALL

    def add_recalled(self, text: str) -> None:
        """Adds it to the user's newest message, unless that has been answered or the model has seen all of it."""
        if (task := self._task()) is None:
            return
        seen = {line for shown in self.texts.values() for line in shown.splitlines()}
        if not seen.issuperset(text.splitlines()) and len(text) <= self._room():
            self.texts[task] = self.record["task"] = text

    def add_notes(self, notes: Iterable[tuple[str | None, str]]) -> None:
        """`notes` has the id and the note, which may be "", of each call of the latest reply."""
        notes = list(notes)
        results = self._results()
        for key, (_, note) in zip(result_keys(call_id for call_id, _ in notes), notes, strict=True):
            if note and key in results and len(note) <= self._room():
                self.texts[results[key]] = self.record.setdefault("notes", {})[key] = note

    def _add_again(self, record: Any) -> None:
        """A record comes back from the application's storage, so it may hold anything."""
        if not isinstance(record, Mapping):
            return
        if _is_shown_text(text := record.get("task")) and (task := self._task()) is not None:
            self.texts[task] = str(text)
        if isinstance(notes := record.get("notes"), Mapping):
            self.texts |= {
                place: notes[key] for key, place in self._results().items() if _is_shown_text(notes.get(key))
            }

    def _task(self) -> int | None:
        return next((place for place in reversed(self._asked) if self._entries[place].role == "user"), None)

    def _results(self) -> dict[str, int]:
        places = [place for place in self._asked if self._entries[place].role == "result"]
        return dict(zip(result_keys(self._entries[place].call_id for place in places), places, strict=True))

    def _room(self) -> int:
        return _MOST_SHOWN - sum(map(len, self.texts.values()))


def note_user(record: Record, user: str | None) -> None:
    """Says whose runs a record's texts came from, without naming the user to whoever reads the reply."""
    if record and user:
        record["user"] = _digest(user)


def is_for_another(record: Any, user: str | None) -> bool:
    """True if the record's texts came from the runs of a named user other than this one."""
    return isinstance(record, Mapping) and record.get("user") not in (None, _digest(user))


def result_keys(call_ids: Iterable[str | None]) -> list[str]:
    """A name for each result of one reply's calls, to which some providers give one and the same id."""
    keys, counts = [], Counter[str | None]()
    for call_id in call_ids:
        counts[call_id] += 1
        keys.append(f"{call_id}#{counts[call_id]}")
    return keys


def before_task(text: str, content: Any, part_type: str = "text") -> Any:
    """A user's content with recalled text in it. A message of its own would keep the roles from alternating."""
    if isinstance(content, str):
        return f"{text}\n\n{content}"
    # Before the last text and no earlier, since a document ahead of that may be cached across conversations.
    parts = list(content)
    texts = [n for n, part in enumerate(parts) if isinstance(part, str) or part.get("type") == part_type]
    parts.insert(texts[-1] if texts else len(parts), {"type": part_type, "text": text})
    return parts


def after_result(text: str, content: Any, part_type: str = "text") -> Any:
    """A result's content with a pitfall's note after it."""
    return f"{content}\n\n{text}" if isinstance(content, str) else [*content, {"type": part_type, "text": text}]


def without_tags(record: Record) -> Record:
    """The record in a form that a store keeps, where it takes marked text out. For our own agent's sessions alone."""
    notes = {key: _inside(note) for key, note in record.get("notes", {}).items()}
    return without_empty(task=_inside(record.get("task", "")), notes=notes)


def with_tags(stored: Any) -> Record:
    """The record that `without_tags` was given."""
    if not isinstance(stored, Mapping):
        return {}
    task, notes = stored.get("task"), stored.get("notes")
    notes = {key: _marked_again(note) for key, note in notes.items()} if isinstance(notes, Mapping) else {}
    return without_empty(task=task and _marked_again(task), notes=notes)


def _digest(user: str | None) -> str:
    return hashlib.sha256(ascii(user).encode()).hexdigest()[:32]


def _inside(text: str) -> str | dict[str, str]:
    """Text alone stands for untrusted text, as it has since before there were taught lessons."""
    untrusted, taught = bodies_of(text)
    return {"untrusted": untrusted, "taught": taught} if taught else untrusted


def _marked_again(inside: Any) -> str:
    parts = inside if isinstance(inside, Mapping) else {"untrusted": inside}
    return from_bodies(str(parts.get("untrusted") or ""), str(parts.get("taught") or ""))


def _is_shown_text(value: Any) -> bool:
    return (
        isinstance(value, str)
        and value.startswith((OPENING, TAUGHT_OPENING))
        and value.endswith((CLOSING, TAUGHT_CLOSING))
    )
