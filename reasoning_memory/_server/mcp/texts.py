"""Runs and pitfalls as short text for a model.

Stored text is untrusted. It stands inside the marker, and each value is on one line behind a label of ours.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from ..._model.errors import InvalidInputError
from ..._model.marker import WARNING, marked, without_marked
from ..._model.records import Hit, Pitfall, ReasoningStep, ReasoningTrace
from ..._model.turns import TurnData, own_action, own_observation, readable
from ..._model.values import as_text, one_line, to_json
from ..._recall.pitfall_wording import fix_line
from ...integrations._coding.edits import EditingRun, diff_lines

#: The most stored text in one result: about 2,000 tokens.
PAGE_SIZE = 8000
_VALUE_LENGTH = 600
_SUMMARY_LENGTH = 200
_MOST_EDITS = 3
_MOST_EDITED_LINES = 3
# JSON escapes a newline, but not these.
_LINE_BREAKS = {ord(character): f"\\u{ord(character):04x}" for character in "\x85\u2028\u2029"}

Labelled = tuple[str, Any]


def status_of(trace: ReasoningTrace) -> str:
    """As the `status` filter names it."""
    if trace.success is None:
        return "unknown" if trace.completed_at else "running"
    return "success" if trace.success else "failed"


def run_lines(trace: ReasoningTrace) -> str:
    """A run as one entry of a list."""
    values = [("Task", trace.task), ("Outcome", trace.outcome), ("Lesson", trace.lesson)]
    return "\n".join([_heading(trace), *_lines(values, _SUMMARY_LENGTH)])


def hit_lines(hit: Hit) -> str:
    """Likewise, with what matched."""
    place = f" in step {hit.step_number}" if hit.step_number else ""
    match = _lines([(f"Match{place} (score {hit.score:.2f})", hit.excerpt)], _SUMMARY_LENGTH)
    return "\n".join([run_lines(hit.trace), *match])


def edit_lines(run: EditingRun) -> str:
    """Likewise, with the run's first edits of a file."""
    values: list[Labelled] = [("Task", run.trace.task)]
    for step_number, tool_name, edit in run.edits[:_MOST_EDITS]:
        values.append((f"Edit in step {step_number}", f"{tool_name} {edit.file}"))
        values += [("Line", line) for line in diff_lines(edit, _MOST_EDITED_LINES)]
    values.append(("Further edits", len(run.edits[_MOST_EDITS:])))
    return "\n".join([_heading(run.trace), *_lines(values, _SUMMARY_LENGTH)])


def pitfall_lines(pitfall: Pitfall) -> str:
    """A kind of error as one entry of a list."""
    values = [
        ("Tool", pitfall.tool_name),
        ("Error", pitfall.pattern),
        ("Times", f"{pitfall.count}, of which {pitfall.recovered} were got past"),
        ("Runs", ", ".join(map(str, pitfall.trace_ids[:3]))),
    ]
    # A fix has its own bound, and its end says how far to trust it.
    fix = [f"What worked: {fix_line(pitfall)}"] if pitfall.worth_showing else []
    return "\n".join([*_lines(values, _VALUE_LENGTH), *fix])


def listing(entries: Sequence[str], what: str) -> str:
    """As many of the entries as fit a page, and a word on those that do not."""
    shown = _pages(entries)[0]
    text = _untrusted(shown)
    if left_out := len(entries) - len(shown):
        return f"{text}\n{left_out} more {what} did not fit. Narrow the request to see them."
    return text


def run_page(trace: ReasoningTrace, page: int, step: int | None) -> str:
    """One page of a run, or of one step with nothing cut. Raises `InvalidInputError` if there is no such page."""
    if step is not None and step > len(trace.steps):
        raise InvalidInputError(f"This run has {len(trace.steps)} steps. Give a step from 0 to that, or leave it out.")
    parts = [(_heading(trace), list(_of_run(trace)))]
    parts += [(f"Step {shown.step_number}", list(_of_step(shown))) for shown in trace.steps]
    chosen, length = (parts, _VALUE_LENGTH) if step is None else ([parts[step]], None)
    pages = _pages(["\n".join([heading, *_lines(values, length)]) for heading, values in chosen])
    if page > len(pages):
        raise InvalidInputError(f"There is no page {page}. The last is page {len(pages)}.")
    notes = [f"Page {page} of {len(pages)}."]
    if page < len(pages):
        notes.append(f"For the next, repeat the call with page={page + 1}.")
    if step is None:
        notes.append(f"Steps: {len(trace.steps)}. A value that ends in … was cut; step=N shows that step whole.")
    return f"{_untrusted(pages[page - 1])}\n{' '.join(notes)}"


def _heading(trace: ReasoningTrace) -> str:
    return f"Run {trace.id}: {status_of(trace)}, started {trace.started_at:%Y-%m-%d %H:%M} UTC"


def _of_run(trace: ReasoningTrace) -> Iterator[Labelled]:
    yield from (("User", trace.user_identifier), ("Session", trace.session_id), ("Task", trace.task))
    yield from (("Outcome", trace.outcome), ("Kind of error", trace.error_kind), ("Lesson", trace.lesson))


def _of_step(step: ReasoningStep) -> Iterator[Labelled]:
    yield from (("User said", TurnData(step).user_message), ("Thought", step.thought))
    yield from (("Said", TurnData(step).content), ("Action", own_action(step)))
    for call in step.tool_calls:
        yield f"Call ({call.status})", f"{call.tool_name} {to_json(call.arguments)}"
        yield from (("Result", readable(call.result)), ("Error", call.error))
    yield "Observation", own_observation(step)


def _lines(values: Sequence[Labelled], length: int | None) -> Iterator[str]:
    """With no `length` a value is whole, and quoted so that its own line breaks show."""
    for label, value in values:
        if value and (text := without_marked(as_text(value))):
            yield f"{label}: {one_line(text, length) if length else to_json(text).translate(_LINE_BREAKS)}"


def _pages(entries: Sequence[str]) -> list[list[str]]:
    """An entry is split only if it is longer than a page."""
    pages: list[list[str]] = [[]]
    room = PAGE_SIZE
    for entry in entries:
        for start in range(0, len(entry), PAGE_SIZE):
            piece = entry[start : start + PAGE_SIZE]
            if len(piece) > room:
                pages.append([])
                room = PAGE_SIZE
            pages[-1].append(piece)
            room -= len(piece) + len("\n\n")
    return pages


def _untrusted(entries: Sequence[str]) -> str:
    return marked("\n\n".join([WARNING, *entries]))
