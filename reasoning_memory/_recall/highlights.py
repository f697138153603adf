"""What is worth telling of one run, and in which order of need: what it changed, then why, then how it ended.

A change comes with its cause: the later user turn that asked for it, and the lookup of the thing that it changed. A
coding run shows the files changed, its last commands that worked and its closing words.
"""

import posixpath
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple
from uuid import UUID

from .._index.facets import canonical
from .._index.failures.actions import actions_of
from .._index.failures.retries import took_effect
from .._model.records import ReasoningTrace, ToolCall, calls_of
from .._model.turns import TurnData
from .call_kinds import Kind, kind_of
from .dialogue import latest_requests
from .lines import call_line, line, result_piece, values_in

# Up to this many calls are all shown as they were made, with their values whole.
_FEW_CALLS = 3
_WHOLE_VALUE_LENGTH = 1500
_WHOLE_COMMAND_LENGTH = 300
_ANSWER_LENGTH = 300
_FILES_LENGTH = 400
_MOST_CHANGES = 30
_MOST_COMMANDS = 6
_MOST_LOOKUPS = 4
_MOST_LOOKUPS_READ = 30


class Need(IntEnum):
    """The room goes to every example's lines of one need before any of the next."""

    GIST = 1
    CHANGE = 2
    REASON = 3
    EXTRA = 4


class Highlight(NamedTuple):
    """One line of an example, or a call and its result."""

    #: Its place among the run's calls. What was said between two calls has a half.
    position: float
    need: Need
    #: Ways to say it, the fullest first.
    wordings: Sequence[str]
    #: How many of the run's calls it stands for.
    calls: int = 1


class Deed(NamedTuple):
    """A call that worked, with its place among the run's calls."""

    position: int
    call: ToolCall
    kind: Kind
    files_edited: list[str]


def deeds_of(trace: ReasoningTrace) -> list[Deed]:
    """A call that succeeded only in name is left out, such as a failing test whose output was piped on."""
    return [
        Deed(position, action.call, kind_of(action), [edit.file for edit in action.edits])
        for position, action in enumerate(actions_of(trace))
        if took_effect(action)
    ]


def main_deeds(deeds: Sequence[Deed]) -> list[Deed]:
    """The changes. If there is none, the last lookup, which gave the answer."""
    return [deed for deed in deeds if deed.kind is not Kind.LOOKUP] or list(deeds[-1:])


def highlights_of(trace: ReasoningTrace, outdated: Collection[UUID], request: str) -> list[Highlight]:
    """At least one has the need `GIST`. The calls whose ids are `outdated` are left out.

    `request` is what the example already shows of the user's words.
    """
    deeds = [deed for deed in deeds_of(trace) if deed.call.id not in outdated]
    end = len(calls_of(trace))
    if not deeds:
        return [Highlight(end, Need.GIST, [_answer(trace, 0)[1] or "Answer: done without a tool"], calls=0)]
    main = main_deeds(deeds)
    is_short = len(deeds) <= _FEW_CALLS
    is_coding = any(deed.kind in (Kind.FILE_EDIT, Kind.COMMAND) for deed in main)
    changed = main[0].kind is not Kind.LOOKUP
    if is_coding and not is_short:
        found = _of_coding(main)
    else:
        found = _with_requests(_of_main_calls(main, whole=is_short or not changed), trace, request)
        found += _of_lookups(deeds, main, changed, is_short)
    # A small model copies the values that it sees, so a short example gets no answer that its calls make plain.
    is_plain = is_short and not is_coding and not any(TurnData(step).user_message for step in trace.steps)
    position, answer = _answer(trace, main[-1].position + 1)
    if answer and not is_plain:
        # Words that came before the last change tell why it was made.
        need = Need.REASON if position < main[-1].position else Need.EXTRA
        found.append(Highlight(position, Need.GIST if is_coding or not changed else need, [answer], calls=0))
    return found


def _with_requests(calls: Sequence[Highlight], trace: ReasoningTrace, request: str) -> list[Highlight]:
    """Puts before each call the later turn that asked for it, or it would read as the way to do the opening task."""
    requests, shown = latest_requests(trace), {request}
    found = []
    for highlight in calls:
        asked = requests[int(highlight.position)]
        is_new = not any(asked in text for text in shown)
        shown.add(asked)
        opening = f"User: {asked}\n" if is_new else ""
        found.append(highlight._replace(wordings=[opening + wording for wording in highlight.wordings]))
    return found


def _of_main_calls(main: Sequence[Deed], whole: bool) -> list[Highlight]:
    """Each tool's first call comes before any tool's second."""
    found: list[Highlight] = []
    seen = Counter[str]()
    for position, call, *_ in _distinct(main):
        if not seen[call.tool_name] or len(found) < _MOST_CHANGES:
            need = Need.CHANGE if seen[call.tool_name] else Need.GIST
            found.append(Highlight(position, need, _wordings(call, _WHOLE_VALUE_LENGTH if whole else 0)))
        seen[call.tool_name] += 1
    return found


def _of_lookups(deeds: Sequence[Deed], main: Sequence[Deed], changed: bool, is_short: bool) -> list[Highlight]:
    """Of each tool's lookups, the one that gave the later changes most of their values, with a piece of its result.

    A look at the very thing that was then changed is part of the gist, or the example would teach to act unchecked.
    """
    lookups = [deed for deed in _distinct([main[-1], *deeds])[1:] if deed.kind is Kind.LOOKUP]
    values = {deed.position: values_in(deed.call.arguments) for deed in main[-_MOST_CHANGES:] if changed}
    best: dict[object, tuple[int, Highlight]] = {}
    told: dict[int, Highlight] = {}
    # Results take time to read. Those of the things that were changed come first, and then the latest.
    subjects = {value for given in values.values() for value in given}
    lookups = sorted(lookups, key=lambda deed: bool(subjects & values_in(deed.call.arguments)))
    for position, call, *_ in lookups[-_MOST_LOOKUPS_READ:]:
        used = {value for later, given in values.items() if later > position for value in given}
        piece = result_piece(call, used) if changed and position < main[-1].position else ""
        if not (piece or is_short or not changed):
            continue
        worth = sum(value in piece for value in used) + len(used & values_in(call.arguments))
        wordings = _wordings(call, _WHOLE_VALUE_LENGTH if is_short else 0)
        if piece:
            # In a long run, a lookup without its result says too little to be worth its room.
            wordings = [f"{wordings[0]}\nResult: {piece}", *(wordings if is_short else [])]
        told[position] = highlight = Highlight(position, Need.REASON if worth or is_short else Need.EXTRA, wordings)
        group = position if is_short else call.tool_name
        if group not in best or worth >= best[group][0]:
            best[group] = worth, highlight
    ranked = [highlight for _, highlight in sorted(best.values(), key=lambda pair: -pair[0])[:_MOST_LOOKUPS]]
    if not changed:
        return ranked
    gist = {highlight.position: highlight for highlight in _checks(lookups, main, told)}
    rest = [highlight for highlight in ranked if highlight.position not in gist]
    return [*(highlight._replace(need=Need.GIST) for highlight in gist.values()), *rest]


def _checks(lookups: Sequence[Deed], main: Sequence[Deed], told: Mapping[int, Highlight]) -> list[Highlight]:
    """For each tool's first change, the last lookup before it that was given only values of that change."""
    given = {deed.position: values_in(deed.call.arguments) for deed in lookups if deed.position in told}
    found = []
    for change in {deed.call.tool_name: deed for deed in reversed(main)}.values():
        values = values_in(change.call.arguments)
        if checks := [at for at in given if at < change.position and given[at] and given[at] <= values]:
            found.append(told[max(checks)])
    return found


def _of_coding(main: Sequence[Deed]) -> list[Highlight]:
    """The files that were changed, the last commands that worked, and one call of each other tool that changes."""
    found = []
    if edits := [deed for deed in main if deed.kind is Kind.FILE_EDIT]:
        paths = list(dict.fromkeys(path for edit in edits for path in edit.files_edited))
        found.append(Highlight(edits[0].position, Need.GIST, [_files_line(paths)], calls=len(edits)))
    # The last come first, since they are the ones that checked or delivered the finished work.
    commands = _distinct([deed for deed in reversed(main) if deed.kind is Kind.COMMAND])[:_MOST_COMMANDS]
    for number, (position, call, *_) in enumerate(commands):
        found.append(Highlight(position, Need.CHANGE if number else Need.GIST, _wordings(call, _WHOLE_COMMAND_LENGTH)))
    others = {deed.call.tool_name: deed for deed in main if deed.kind is Kind.OTHER_CHANGE}
    return found + [Highlight(position, Need.EXTRA, _wordings(call, 0)) for position, call, *_ in others.values()]


def _files_line(paths: Sequence[str]) -> str:
    folder = posixpath.dirname(posixpath.commonprefix(list(paths))) if len(paths) > 1 else ""
    if len(folder) <= 1:
        return line(f"Files changed: {', '.join(paths)}", _FILES_LENGTH)
    return line(f"Files changed in {folder}: {', '.join(path[len(folder) + 1 :] for path in paths)}", _FILES_LENGTH)


def _answer(trace: ReasoningTrace, calls_before: int) -> tuple[float, str]:
    """The place and the line of what the run said once it had made that many calls, or else of its last words."""
    said = trace.outcome
    replies: list[tuple[int, str, bool]] = []
    made = 0
    for step in trace.steps:
        replies.append((made, TurnData(step).reply, bool(step.tool_calls)))
        made += len(step.tool_calls)
    texts = [text for _, text, _ in replies]
    if calls_before and (not said or said in texts):
        # In a conversation, the last words are only a goodbye.
        said = next((text for at, text, has_calls in replies if text and at >= calls_before and not has_calls), said)
    said = said or "".join(texts[-1:])
    at = max((at for at, text, _ in replies if text == said), default=made)
    text = line(said, _ANSWER_LENGTH)
    return at - 0.5 if at < calls_before else made, f"Answer: {text}" if text else ""


def _wordings(call: ToolCall, whole_length: int) -> list[str]:
    return [call_line(call, whole_length), call_line(call)] if whole_length else [call_line(call)]


def _distinct(deeds: Sequence[Deed]) -> list[Deed]:
    """The first of each set of equal calls."""
    first: dict[tuple[str, str], Deed] = {}
    for deed in deeds:
        first.setdefault((deed.call.tool_name, canonical(deed.call.arguments)), deed)
    return list(first.values())
