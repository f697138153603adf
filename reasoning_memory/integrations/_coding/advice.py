"""What the model is told at the start of a session, on a prompt, and beside a failed command."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..._embedding.local import is_downloaded
from ..._index.failures.actions import Action
from ..._ingest.loop import Loop, RunMemory
from ..._ingest.trouble import Trouble
from ..._model.effect import ARM_KEY, SHOWN
from ..._model.errors import UnavailableError
from ..._model.marker import WARNING, joined, marked
from ..._model.records import Pitfall
from ..._model.turns import without_empty
from ..._recall.fix_wording import confirming_runs
from ..._recall.pitfall_wording import pitfall_line
from ..._recall.repeats import without_repeats
from ..._runtime.repository import scope_of_folder
from ..._store import local
from ..._store.store import Store
from . import state
from .events import Event
from .options import Options
from .programs import PROMPT, SHELL
from .state import SessionState
from .stores import memory_of, open_for_hooks

_EXAMPLES = 2
_USUAL_ERRORS = "Errors that keep coming up in this repository:"
_MOST_USUAL_ERRORS = 3
_KINDS_LOOKED_AT = 20
# How many runs must confirm a fix. Most edits mend a slip in one task's code, and two runs make the same by chance.
_RUNS_FOR_A_COMMAND, _RUNS_FOR_AN_EDIT = 2, 3
_MOST_TO_INDEX_OR_EMBED = 100


def advise(options: Options, event: Event, session: SessionState, error: str, is_in_time: Callable[[], bool]) -> str:
    """The text that the session has not been shown yet. `error` is the output of a failed command, if that is why.

    `is_in_time` is asked once the store has answered. What comes too late to be said does not count as shown.
    """
    memory, text = asyncio.run(_look_up(options, event, session, error))
    if not is_in_time():
        return ""
    # A sub-agent sees nothing of what the main agent was shown. A fix has other words at the start than beside its
    # error, so a model that did not heed it there is told again.
    reader = f"{event.text('agent_id')} "
    text = without_repeats(text, lambda entry: session.add(state.SHOWN, reader + entry))
    # A withheld session notes the lessons that it would have been shown, so that their effect can be measured.
    if facts := memory.lessons | without_empty(recalled=memory.recalled if text else None):
        about = (event.text("tool_use_id") or error) if error else event.prompt
        session.add(state.ADVISED, about, facts)
    return text


async def _look_up(options: Options, event: Event, session: SessionState, error: str) -> tuple[RunMemory, str]:
    # With no model, a prompt is matched by its words. The worker downloads it.
    has_embedder = event.name == PROMPT and (options.embedder != "local" or is_downloaded())
    async with await open_for_hooks(options, options.embedder if has_embedder else None, waits=False) as store:
        local.embed_only_on_demand(store)
        local.show_progress(store, _refusing_long_work)
        loop = Loop[None](
            lambda work: work(store),
            recall=_EXAMPLES,
            holdout=options.holdout,
            trouble=_Raising(),
            store_timeout=options.timeout,
        )
        scope = scope_of_folder(event.folder)
        memory = memory_of(loop, session, scope)
        memory.session = event.session_id
        if error:
            # The two programs name their shell tools differently, and learn from each other.
            return memory, await memory.pitfall(SHELL, error, of_any_tool=True)
        if event.name == PROMPT:
            return memory, await memory.recall([event.prompt], event.session_id, strict=True)
        pinned = await memory.recall([""], event.session_id)
        usual = await _usual_errors(store, scope, memory) if memory.draw[ARM_KEY] == SHOWN else ""
        return memory, joined(usual, pinned)


async def _usual_errors(store: Store, scope: str, memory: RunMemory) -> str:
    """The commonest errors that several runs got past in the same way."""
    found = await store.get_pitfalls(limit=_KINDS_LOOKED_AT, user_identifier="", scope=scope)
    by_fix: dict[str | None, Pitfall] = {}
    for pitfall in found:
        needed = _RUNS_FOR_AN_EDIT if any(Action(call).edits for call in pitfall.fix_calls) else _RUNS_FOR_A_COMMAND
        if pitfall.worth_showing and confirming_runs(pitfall.fix or "") >= needed:
            by_fix.setdefault(pitfall.fix, pitfall)
    usual = list(by_fix.values())[:_MOST_USUAL_ERRORS]
    memory.recalled += [str(pitfall.trace_ids[0]) for pitfall in usual]
    lines = [f"- {pitfall_line(pitfall)}" for pitfall in usual]
    return marked("\n".join([f"{WARNING}\n", _USUAL_ERRORS, *lines])) if usual else ""


class _Raising(Trouble):
    """The hook has its own way to go on without the store, and to tell of it."""

    def lookup_failed(self, what: str, error: Exception) -> None:
        raise error


@contextmanager
def _refusing_long_work(label: str) -> Iterator[Callable[[int, int], None]]:
    def check(done: int, total: int) -> None:
        if total > _MOST_TO_INDEX_OR_EMBED:
            raise UnavailableError(f"{label} ({total:,}) takes too long for a hook, so it goes on in the background.")

    yield check
