"""The tools. Their docstrings and descriptions are what a model reads."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from ..._model import checks as check
from ..._model.errors import InvalidInputError, NotFoundError
from ..._model.filters import Filters, Status
from ..._model.records import ReasoningStep, ReasoningTrace, ToolCall, ToolCallStatus, now
from ..._model.turns import action_text, observation_text, without_empty
from ..._model.values import clip
from ..._store import local
from ..._store.store import Store
from ...integrations._coding.edits import runs_that_edited
from . import texts

_NotBlank = Field(pattern=r"\S")
RunId = Annotated[str, Field(min_length=1, description="A run's id as another tool gave it, or the start of one.")]
Lesson = Annotated[
    str | None, Field(description="One or two sentences that the next run should know, true beyond this one case.")
]


class Call(BaseModel):
    """One use of a tool."""

    model_config = ConfigDict(extra="forbid")

    tool: str = Field(min_length=1, description="The tool's name.")
    arguments: dict[str, Any] = Field(default={}, description="The arguments, exactly as they were given.")
    result: Any = Field(default=None, description="What it gave. The gist is enough.")
    error: str | None = Field(default=None, description="If it failed, the error's own words.")
    thought: str | None = Field(default=None, description="Why it was called.")


class Tools:
    """With a `user` or a `scope`, each tool reads and writes only the runs that have it."""

    def __init__(self, store: Store, user: str | None, scope: str | None = None, shared: bool = False) -> None:
        self._store, self._user, self._scope, self._shared = store, user, scope, shared

    async def recall(
        self, task: Annotated[str, _NotBlank, Field(description="The task, in the user's own words.")]
    ) -> str:
        """Call this once before you start a task that needs tools.

        It gives the calls that were made for similar tasks, the lessons of earlier runs, and the errors to expect.
        """
        recalled = await self._store.recall(
            task, user_identifier=self._user, scope=self._scope, wait=False, shared=self._shared
        )
        if not recalled.text:
            return self._with_what_was_left_out("No earlier run is close to this task.")
        ids = ", ".join(map(str, recalled.trace_ids))
        sources = f"\nFrom these runs, which get_run shows: {ids}" if ids else ""
        return self._with_what_was_left_out(recalled.text + sources)

    async def find_runs(
        self,
        query: Annotated[str, Field(description="Words, or an identifier such as a path or an order's code.")] = "",
        status: Annotated[Status | None, Field(description='"unknown" is a run that ended with no verdict.')] = None,
        tool: Annotated[str | None, Field(description="Only runs that called this tool.")] = None,
        failed_tool: Annotated[str | None, Field(description="Only runs in which this tool failed.")] = None,
        edited_file: Annotated[
            str | None, Field(description="In place of a query: a file's name, or its path in the repository.")
        ] = None,
        since: Annotated[str | None, Field(description="Only runs from this time on, such as 2026-01-31.")] = None,
        until: Annotated[str | None, Field(description="Only runs up to this time. Times are UTC.")] = None,
        limit: Annotated[int, Field(ge=1, le=20)] = 5,
    ) -> str:
        """Call this to answer a question about the past, such as "when did we last change this file?".

        It searches all of each run, by words and by meaning, and gives the best matches with their ids. With no query
        it lists the newest runs. With edited_file it gives the newest runs that edited that file, and their edits.
        To prepare for a task, call recall instead.
        """
        # Models often send "" for an argument that they mean to leave out.
        filters = Filters(
            user_identifier=self._user,
            scope=self._scope,
            status=status,
            tool=tool or None,
            failed_tool=failed_tool or None,
            since=check.moment(since or None, "since"),
            until=check.end_of(until or None, "until"),
        )
        if edited_file:
            if query.strip() and query.strip() not in edited_file:
                raise InvalidInputError("Give either a query or edited_file, and not both.")
            editing = await runs_that_edited(self._store, edited_file, limit, **filters)
            return _runs_text([texts.edit_lines(run) for run in editing])
        if not query.strip():
            newest = await self._store.list_traces(limit=limit, **filters)
            return _runs_text([texts.run_lines(trace) for trace in newest])
        hits = await self._store.find(query, limit=limit, wait=False, **filters)
        return self._with_what_was_left_out(_runs_text([texts.hit_lines(hit) for hit in hits]))

    async def get_run(
        self,
        run_id: RunId,
        page: Annotated[int, Field(ge=1)] = 1,
        step: Annotated[
            int | None, Field(ge=0, description="Show only this step, with nothing cut. 0 is the task and outcome.")
        ] = None,
    ) -> str:
        """Call this to read a run that recall, find_runs or get_pitfalls named: its task, thoughts, calls and outcome.

        A long run comes in pages, and long values are cut. The last line says how to get more.
        """
        return texts.run_page(await self._trace(run_id), page, step)

    async def get_pitfalls(
        self,
        tool: Annotated[str | None, Field(description="Only this tool's errors.")] = None,
        error: Annotated[str | None, Field(description="The error that you got, whole and word for word.")] = None,
        limit: Annotated[int, Field(ge=1, le=20)] = 5,
    ) -> str:
        """Call this when a tool has failed, before you try again, or before you first use a risky tool.

        It gives the errors that tools gave in earlier runs, commonest first, each with what got past it.
        """
        found = await self._store.get_pitfalls(
            tool or None,
            error=error or None,
            limit=limit,
            user_identifier=self._user,
            scope=self._scope,
            shared=self._shared,
        )
        if found:
            return texts.listing([texts.pitfall_lines(pitfall) for pitfall in found], "kinds of error")
        return "No earlier run had this error. Leave out `error` to see others." if error else "No error is recorded."

    async def record_run(
        self,
        task: Annotated[str, _NotBlank, Field(description="What was asked, in the user's own words.")],
        calls: Annotated[list[Call], Field(description="The calls that mattered, in order, with those that failed.")],
        success: Annotated[bool | None, Field(description="Whether the task was done; null if that is not known.")],
        outcome: Annotated[str | None, Field(description="The answer, or why there was none.")] = None,
        lesson: Lesson = None,
        session_id: Annotated[str, Field(description="Groups the runs of one conversation or job.")] = "mcp",
    ) -> str:
        """Call this once when a task that needed tools is over, even if it failed, so that later runs learn from it.

        Leave out passwords and keys. It gives the new run's id.
        """
        trace = ReasoningTrace(
            session_id=session_id or "mcp",
            task=task,
            user_identifier=self._user,
            started_at=now(),
            steps=[_step(call, number) for number, call in enumerate(calls, 1)],
            completed_at=now(),
            success=success,
            outcome=outcome or None,
            lesson=(lesson or "").strip() or None,
            metadata=without_empty(source="mcp", scope=self._scope),
        )
        await self._store.put_traces([trace])
        return f"Recorded run {trace.id}."

    async def grade_run(
        self,
        run_id: RunId,
        success: Annotated[
            bool | Literal["keep"] | None,
            Field(description="Whether the task was done; null if not known. Leave it out to change only the lesson."),
        ] = "keep",
        lesson: Lesson = None,
    ) -> str:
        """Call this when you learn how a recorded run really went, as when the user says that its answer was wrong.

        A failed run is not recalled as an example, but any run's lesson is. With no lesson
        the run keeps the one that it has, and "" removes it.
        """
        trace = await self._trace(run_id)
        if success != "keep":
            graded = await self._store.grade(trace.id, success, lesson=lesson)
        elif lesson is not None:
            graded = await self._store.set_lesson(trace.id, lesson)
        else:
            raise InvalidInputError("Give success, or a lesson, or both.")
        return f"Run {graded.id} is now: {texts.status_of(graded)}, with {'a' if graded.lesson else 'no'} lesson."

    async def teach(
        self,
        text: Annotated[str, _NotBlank, Field(description="One or two sentences that hold beyond this one case.")],
        when: Annotated[str | None, Field(description="A task like those that it is for, in a user's words.")] = None,
        tool: Annotated[str | None, Field(description="The tool that it is about, if any.")] = None,
        source: Annotated[str | None, Field(description="The id of the run that it came from, if any.")] = None,
    ) -> str:
        """Call this when you have learned a rule that later runs should know, as when the user corrects you.

        Leave out names, ids and secrets. Later runs are shown it as untrusted, until a person accepts it.
        """
        lesson = await self._store.teach(
            text,
            when=when or None,
            tool=tool or None,
            scope=self._scope,
            user_identifier=self._user,
            source=(await self._trace(source)).id if source else None,
            accepted=False,
        )
        return f"Stored lesson {lesson.id}. A person can accept it with: reasoning-memory lessons accept {lesson.id}"

    def _with_what_was_left_out(self, answer: str) -> str:
        """It gives no number, which would count other users' steps."""
        if missing := local.missing_model(self._store):
            return f"{answer}\n{missing}"
        if local.texts_left_out(self._store):
            return f"{answer}\nSome steps have no vector yet, so they were matched by their words only."
        return answer

    async def _trace(self, run_id: str) -> ReasoningTrace:
        """Another user's or scope's run gives the same error as a missing one, and makes no prefix ambiguous."""
        try:
            return await self._store.get_trace_by_prefix(
                run_id.strip() or run_id, user_identifier=self._user, scope=self._scope
            )
        except NotFoundError:
            raise NotFoundError(f"There is no run {clip(run_id, 80)!r}. find_runs gives the ids of runs.") from None


def _runs_text(runs: list[str]) -> str:
    return texts.listing(runs, "runs") if runs else "No run matches. Try other words, or fewer filters."


def _step(given: Call, number: int) -> ReasoningStep:
    call = ToolCall(
        tool_name=given.tool,
        arguments=given.arguments,
        result=given.result,
        error=given.error or None,
        status=ToolCallStatus.ERROR if given.error else ToolCallStatus.SUCCESS,
    )
    return ReasoningStep(
        step_number=number,
        thought=given.thought or None,
        action=action_text(None, [call]),
        observation=observation_text([call]),
        tool_calls=[call],
    )
