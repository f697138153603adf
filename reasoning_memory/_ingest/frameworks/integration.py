"""The keywords that every integration takes, and the start of each of its runs."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from ..._embedding.embedders import Embedder
from ..._model import checks as check
from ..._model.errors import InvalidInputError, describe
from ..._model.labels import OTEL_TRACE_KEY, SCOPE_KEY
from ..._model.records import ReasoningTrace
from ..._model.turns import without_empty
from ..._model.values import fields_within_limit
from ..._redaction.redactor import Redact
from ..._runtime.retry import check_timeout
from ..._store.handle import StoreHandle
from ..._store.sync import StoreOrUrl
from ..loop import Judge, Loop
from ..loop.lookups import STORE_TIMEOUT
from ..loop.metadata import SHARED_KEYS, users_metadata, with_scope
from ..outbox import SECONDS_TO_WAIT, Outbox
from ..trouble import logger
from .replies import RecentReplies
from .run import PAUSED_AT, Owner, Run, active_run
from .steps import Steps

#: What a framework tells its hooks about a run.
ContextT = TypeVar("ContextT")

_OWN_KEYS = SHARED_KEYS | {"agent", "parent_trace_id", PAUSED_AT}


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Names the extra if an import inside fails."""
    try:
        yield
    except ImportError as error:
        raise ImportError(f"This integration needs the extra reasoning-memory[{extra}] ({error}).") from error


class Integration(Generic[ContextT]):
    """The base of each framework's public class. One serves any number of agents and runs at once."""

    def __init__(
        self,
        store: StoreOrUrl | None = None,
        *,
        embedder: Embedder | str | None = "local",
        redact: Redact = None,
        recall: int = 3,
        holdout: float = 0.0,
        judge: Judge[ReasoningTrace] | None = None,
        metadata: Mapping[str, Any] | None = None,
        user_identifier: str | Callable[[ContextT], object] | None = None,
        on_trace: Callable[[ReasoningTrace], object] | None = None,
        store_timeout: float = STORE_TIMEOUT,
        scope: str | None = None,
        shared: bool = False,
    ) -> None:
        """Checks the keywords. The store is opened by the first run.

        If you name no session and pass the earlier messages yourself, a turn joins the session of the reply before it,
        found by that reply's id. A history of plain text has no ids, so name a session there; it also loses earlier
        shown text, so a prompt cache misses from there on. If the `user_identifier` function raises, the run is neither
        stored nor shown anything, and a warning says so. A sub-agent with no user has its caller's.

        A trace's metadata gains `message_ids` (of the user's message and the replies), `otel_trace_id`, `judged`
        (whether a judge gave the verdict) and `earlier_turns` (how many user turns came before the task). A value of
        your own under one of those keys stays. The keyword `metadata` goes before the framework's, except for `scope`.

        Args:
            store: An open store, or what `connect` takes. Give a URL if the process forks.
            embedder: As for `connect`, for a store given by URL.
            redact: As for `connect`. An open store applies its own setting too.
            recall: How many similar runs to show the model. With 0 it is shown nothing, pitfalls included.
            holdout: The share of runs, drawn at random, from which recall is withheld.
            judge: A plain or async function that gets the trace of a run that answered, before it is stored, and gives
                a bool or a `TraceOutcome`. Without one, every answer is a success.
            metadata: Values to keep with each trace.
            user_identifier: Whose runs these are, or a function that tells it from the framework's context. A run
                reads only its own user's traces.
            on_trace: A plain or async function that gets each trace as it was stored. Its errors are logged.
            store_timeout: How many seconds a run waits for a lookup before it goes on without. At its end it waits as
                long for its write, but 5 seconds at most.
            scope: Names the agent or project. Its runs are recorded in that scope, and read only it. By default the
                "scope" in the run's config or in `metadata`; with none, they read only runs that have none.
            shared: Also show the pitfalls that three or more users of the scope have met, without their values.

        Raises:
            InvalidInputError: A keyword cannot be used.
        """
        if inspect.iscoroutinefunction(user_identifier):
            raise InvalidInputError("user_identifier must be text or a plain function, not an async one.")
        if not callable(user_identifier):
            check.optional_name(user_identifier, "user_identifier")
        self._user = user_identifier
        self._replies = RecentReplies()
        self._metadata = users_metadata(metadata, _OWN_KEYS)
        self._scope = check.scope_filter(scope)
        handle = StoreHandle(store, embedder, redact)
        seconds = check_timeout(store_timeout, "store_timeout")
        self._outbox = Outbox(handle, on_trace, seconds_to_wait=min(seconds, SECONDS_TO_WAIT))
        self._loop = Loop(
            self._outbox.ask,
            recall=recall,
            holdout=holdout,
            shared=shared,
            judge=judge,
            redact=handle.for_lookup,
            trouble=self._outbox.trouble,
            store_timeout=seconds,
        )

    def close(self) -> None:
        """Waits up to 5 seconds for runs that are not stored yet, and closes the store if it was given as a URL.

        Runs are stored whether or not this is called.
        """
        self._outbox.close()

    def _begin_run(
        self,
        context: ContextT,
        opening: Iterable[dict[str, Any]],
        *,
        agent: str | None,
        session: object,
        frameworks_user: object = None,
        config_metadata: Mapping[str, Any] | None = None,
    ) -> Run:
        """`opening` is as for `Steps`. The framework's own idea of the user counts if the keyword names none."""
        outer = active_run()
        try:
            user = self._user(context) if callable(self._user) else self._user
            owner = _owner(session, frameworks_user if user is None else user, outer)
        except Exception as error:
            logger.warning("A run is neither stored nor shown anything, as its user is unknown. %s", describe(error))
            owner = Owner(None, None, is_known=False)
        given = {key: value for key, value in (config_metadata or {}).items() if key not in _OWN_KEYS}
        given = fields_within_limit(given)
        # The keyword's values stand, apart from a scope that the run names for itself.
        users = with_scope(given | self._metadata | without_empty(**{SCOPE_KEY: given.get(SCOPE_KEY)}), self._scope)
        metadata = without_empty(**{OTEL_TRACE_KEY: _otel_trace_id()}, parent_trace_id=outer and str(outer.id)) | users
        return Run(self._outbox, self._loop, self._replies, owner, Steps(opening, agent), metadata)


def _otel_trace_id() -> str | None:
    """That of the active span. An application that has not imported OpenTelemetry has none."""
    api = sys.modules.get("opentelemetry.trace")
    context = api.get_current_span().get_span_context() if api else None
    return f"{context.trace_id:032x}" if context and context.is_valid else None


def _owner(session: object, user: object, outer: Run | None) -> Owner:
    """A sub-agent with no user of its own works for its caller's, whose data it handles."""
    name = check.optional_name(str(user) if isinstance(user, int) else user, "user_identifier")
    session_id = None if session in (None, "") else str(session)
    if name is None and outer:
        return Owner(session_id, outer.owner.user, outer.owner.is_known)
    return Owner(session_id, name, is_known=True)
