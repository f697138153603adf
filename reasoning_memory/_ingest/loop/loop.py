"""What an agent does about memory at each point of a run.

An agent makes one `Loop` from its keywords. Then, for each run:

1. `memory = loop.begin(user, scope)` makes the draw.
2. `await memory.recall(said, session)` gives the text that goes before the task, in the same message.
3. `await memory.pitfall(tool_name, error, trace_id)` gives the note that follows a failed call's error.
4. `await loop.outcome(run)` grades the run, if it gave an answer.
5. The trace's metadata gets `memory.draw`, and `memory.recalled` under "recalled". It gets `memory.lessons` too, unless
   the user's own metadata has that key.

The texts are for the model alone: keep them out of the conversation. `shown` has how later requests repeat them.
"""

import random
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from numbers import Real
from typing import Any, Generic, TypeVar
from uuid import UUID

from ..._model import checks as check
from ..._model.effect import ARM_KEY, HOLDOUT_KEY, SHOWN, WITHHELD
from ..._model.errors import EmbedderError, InvalidInputError
from ..._model.labels import AT_ERRORS, AT_START, TAUGHT_LESSONS_KEY, lesson_ids_in
from ..._model.marker import joined
from ..._model.records import Capability, Pitfall, Recall, TraceOutcome
from ..._recall.pitfall_wording import pitfall_text
from ..._store.handle import Work
from ..._store.store import Store
from ..trouble import Trouble
from .judging import Judge, RunT, judged
from .lookups import STORE_TIMEOUT, Lookups, UseStore

T = TypeVar("T")

_MOST_FIXES_IN_A_NOTE = 2
# The system's source has no state for `random.seed` to set, or for a forked child to inherit.
_chance = random.SystemRandom()


class Loop(Generic[RunT]):
    """One agent's loop keywords. Its runs may go on at once, on any threads and event loops.

    Args:
        use_store: The way to the agent's store.
        recall: How many similar runs to show. With 0 a run is shown nothing, pitfalls included.
        holdout: The share of runs, drawn at random, from which recall is withheld.
        shared: Whether a run is also told of the pitfalls that other users of its scope share.
        judge: Grades a run that gave an answer.
        redact: What the agent does to a text before it hands it to the store.
        trouble: Hears how each lookup went, and has the logger for warnings.
        store_timeout: How many seconds a run waits for a lookup.

    Raises:
        InvalidInputError: A keyword cannot be used.
    """

    def __init__(
        self,
        use_store: UseStore,
        *,
        recall: int,
        holdout: float = 0.0,
        shared: bool = False,
        judge: Judge[RunT] | None = None,
        redact: Callable[[str], str] = str,
        trouble: Trouble | None = None,
        store_timeout: float = STORE_TIMEOUT,
    ) -> None:
        self._examples = check.count(int(recall) if isinstance(recall, bool) else recall, "recall")
        self._holdout = _share(holdout)
        if self._holdout and not self._examples:
            raise InvalidInputError("holdout withholds recall, which is off. Set recall to 1 or more.")
        self._shared = bool(check.flag(shared, "shared"))
        if self._shared and not self._examples:
            raise InvalidInputError("shared adds to recall, which is off. Set recall to 1 or more.")
        if judge and not callable(judge):
            raise InvalidInputError(f"judge must be a function, not {type(judge).__name__}.")
        self._use_store = use_store
        self._judge = judge
        self._redact = redact
        self._trouble = trouble or Trouble()
        self._store_timeout = store_timeout

    @property
    def has_judge(self) -> bool:
        return self._judge is not None

    def begin(self, user: str | None, scope: str = "") -> "RunMemory":
        """Draws whether a new run is shown anything. The store has no part in that, so the two groups are alike."""
        draw: dict[str, Any] = {}
        if self._examples:
            draw[ARM_KEY] = WITHHELD if _chance.random() < self._holdout else SHOWN
        if 0 < self._holdout < 1:
            draw[HOLDOUT_KEY] = self._holdout
        lookups = Lookups(self._use_store, self._trouble, self._store_timeout)
        return RunMemory(lookups, user, scope, self._examples, draw, self._redact, self._shared)

    async def outcome(self, run: RunT) -> tuple[TraceOutcome | None, bool]:
        """How a run that gave an answer ended, or None if the judge failed, and whether that is a judge's verdict."""
        return await judged(run, self._judge, self._trouble.logger)


class RunMemory:
    """What one run is told. It reads only its user's and its scope's traces, and with none only those that have none.

    Attributes:
        draw: For the trace's metadata: whether recall is shown or withheld, and the holdout if chance decided that.
        recalled: The ids of the runs that it has been shown so far, as examples or behind a pitfall.
        lessons: For the trace's metadata: the taught lessons that it has been shown so far, or would have been if it is
            withheld. A withheld run makes the same lookups to learn that, and is given no text.
        session: The run's own session, which is left out of what it is told, since the model has its turns already.
        lookups: For any other question of the run's, so that its waits are bounded together.
    """

    def __init__(
        self,
        lookups: Lookups,
        user: str | None,
        scope: str,
        examples: int,
        draw: dict[str, Any],
        redact: Callable[[str], str],
        shared: bool,
    ) -> None:
        self.draw = draw
        self.recalled: list[str] = []
        self.lessons: dict[str, dict[str, list[str]]] = {}
        self.lookups = lookups
        self._user = user or ""  # To the store, None would mean every user.
        self._scope = scope
        self._examples = examples
        self._redact = redact
        self._shared = shared
        self._arm = draw.get(ARM_KEY)
        self.session: str | None = None
        self._kinds_told: set[tuple[str, str]] = set()
        self._lessons_told: set[UUID] = set()

    def continue_from(self, metadata: dict[str, Any]) -> None:
        """Takes over the draw of a run that had paused, given its metadata, so that it stays in one group."""
        self.draw = {key: metadata[key] for key in (ARM_KEY, HOLDOUT_KEY) if key in metadata}
        self._arm = self.draw.get(ARM_KEY) if self._examples else None
        self._note_shown(metadata.get("recalled", []))
        for place in (AT_START, AT_ERRORS):
            self._note_lessons(place, lesson_ids_in(metadata, place))

    async def recall(self, said: Sequence[str], session: str | None = None, *, strict: bool = False) -> str:
        """The text to show before the task, or "". `said` is all that the user has said so far, ending in the task.

        The `session` holds for later notes too. `strict` is that of `Store.recall`.
        """
        self.session = session
        found = Recall()

        async def look_up(store: Store) -> None:
            nonlocal found
            ask = partial(store.recall, user_identifier=self._user, scope=self._scope)
            try:
                found = await ask(
                    [self._redact(turn) for turn in said],
                    examples=self._examples,
                    wait=False,
                    exclude_session=session,
                    shared=self._shared,
                    strict=strict,
                )
            except EmbedderError:
                found = await ask("")  # The pinned lessons need no embedder.
                raise

        await self._ask("recall", look_up)
        self._note_lessons(AT_START, found.lesson_ids)
        if self._arm != SHOWN:
            return ""
        self._note_shown(found.trace_ids)
        return found.text

    async def pitfall(
        self, tool_name: str, error: str, trace_id: UUID | None = None, *, of_any_tool: bool = False
    ) -> str:
        """The note to follow a failed call's error, or "" if other runs and the tool's lessons add nothing to it.

        `error` is the call's whole output. A run is told of each kind, and of its tool's lessons, once. If its earlier
        calls are stored already, give its `trace_id`, so that it is not told of its own fix.
        With `of_any_tool`, the same error counts from any tool.
        """

        async def look_up(store: Store) -> tuple[list[Pitfall], Recall]:
            text = self._redact(error)
            lessons = await store.recall_tool_lessons(
                tool_name, error=text, user_identifier=self._user, scope=self._scope
            )
            if self._arm != SHOWN or Capability.LIST not in store.capabilities:
                return [], lessons
            pitfalls = await store.get_pitfalls(
                None if of_any_tool else tool_name,
                error=text,
                user_identifier=self._user,
                scope=self._scope,
                exclude_session=self.session,
                shared=self._shared,
            )
            return pitfalls, lessons

        pitfalls, lessons = await self._ask("pitfalls", look_up) or ([], Recall())
        self._note_lessons(AT_ERRORS, lessons.lesson_ids)
        if self._arm != SHOWN:
            return ""
        return joined(self._pitfall_note(tool_name, pitfalls, trace_id), self._lesson_note(lessons))

    async def _ask(self, what: str, work: Work[T]) -> T | None:
        if self._arm == WITHHELD:
            return await self.lookups.ask_aside(what, work)
        return await self.lookups.ask(what, work) if self._arm == SHOWN else None

    def _lesson_note(self, lessons: Recall) -> str:
        if self._lessons_told.issuperset(lessons.lesson_ids):
            return ""
        self._lessons_told.update(lessons.lesson_ids)
        return lessons.text

    def _pitfall_note(self, tool_name: str, pitfalls: Sequence[Pitfall], trace_id: UUID | None) -> str:
        by_fix: dict[str | None, Pitfall] = {}  # One fix may mend several errors of an output.
        for pitfall in pitfalls:
            kind = (tool_name, pitfall.pattern)
            is_news = pitfall.worth_showing and trace_id not in _source_of(pitfall) and kind not in self._kinds_told
            if is_news and (len(by_fix) < _MOST_FIXES_IN_A_NOTE or pitfall.fix in by_fix):
                self._kinds_told.add(kind)
                by_fix.setdefault(pitfall.fix, pitfall)
        self._note_shown(id for pitfall in by_fix.values() for id in _source_of(pitfall))
        return pitfall_text(*by_fix.values()) if by_fix else ""

    def _note_lessons(self, place: str, lesson_ids: Iterable[UUID | str]) -> None:
        if ids := list(dict.fromkeys([*lesson_ids_in(self.lessons, place), *map(str, lesson_ids)])):
            self.lessons = {TAUGHT_LESSONS_KEY: self.lessons.get(TAUGHT_LESSONS_KEY, {}) | {place: ids}}

    def _note_shown(self, trace_ids: Iterable[UUID | str]) -> None:
        self.recalled[:] = dict.fromkeys([*self.recalled, *map(str, trace_ids)])


def _source_of(pitfall: Pitfall) -> list[UUID]:
    """The run whose fix it gives. A shared fix names none."""
    return pitfall.trace_ids[:1] if pitfall.fix_calls else []


def _share(holdout: Any) -> float:
    if isinstance(holdout, bool) or not isinstance(holdout, Real) or not 0 <= float(holdout) <= 1:
        raise InvalidInputError(f"holdout must be a share from 0 to 1, such as 0.2, not {holdout!r}.")
    return float(holdout)
