"""Ranks tools for a task from what worked on similar tasks and from the tools' descriptions.

The nearest successful traces and the descriptions are the training set of a small kernel ridge regression,
solved for each request. Unlike a vote, it discounts examples that repeat each other, so a much-used tool
does not crowd out the one that fits.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from uuid import UUID

import numpy as np

from .._model import checks as check
from .._model.errors import InvalidInputError
from .._model.records import FAILED_STATUSES, ToolCallStatus, ToolSuggestion
from .._runtime.threads import in_thread
from ..backend import SimilarRun
from .regression import Text, regress
from .similar import SimilaritySearch

_SUCCESSFUL_NEIGHBOURS = 150
_FAILED_NEIGHBOURS = 30
# The regression's time grows with the cube of this. The closest descriptions fill what the neighbours leave.
_MOST_EXAMPLES = 250
_MIN_SIMILARITY = 0.6
_MAX_CACHED_DESCRIPTIONS = 10_000
_DESCRIPTION_WEIGHT = 1.5
_DESCRIPTION_PRIOR = 0.1
_CLOSEST_EXAMPLE_PRIOR = 0.3
_SHARPNESS = 5.0
_CITED_TRACES = 5


class Suggester:
    """Carries out `Store.suggest_tools`."""

    def __init__(self, search: SimilaritySearch) -> None:
        self._search = search
        #: Embedded descriptions by tool name and description, kept because every request brings the same ones.
        self._descriptions: dict[tuple[str, str], Text] = {}

    async def suggest(
        self, task: str, limit: int, descriptions: Mapping[str, str] | None, user: str | None
    ) -> list[ToolSuggestion]:
        """The best candidates, best first. The scores of all candidates add up to 1."""
        if descriptions is not None and not isinstance(descriptions, Mapping):
            raise InvalidInputError(f"descriptions must map tool names to texts, not be {type(descriptions).__name__}.")
        backend = self._search.backend
        query = await self._search.query(task, _SUCCESSFUL_NEIGHBOURS, True, _MIN_SIMILARITY, user)
        successful = await backend.similar_runs(query)
        failed = await backend.similar_runs(replace(query, success=False, limit=_FAILED_NEIGHBOURS))

        worked_in: defaultdict[str, list[UUID]] = defaultdict(list)
        for run in successful:
            for name in _tools_that_worked(run):
                worked_in[name].append(run.id)
        candidates = list(worked_in if descriptions is None else descriptions)
        if not candidates:
            return []
        described = await self._described(descriptions or {})
        fit = await in_thread(lambda: _fit(Text.of(task, query.vector), candidates, successful, described))

        failure = _failure_rates([*successful, *failed])
        scores = {name: math.exp(_SHARPNESS * value) * (1 - failure.get(name, 0)) ** 3 for name, value in fit.items()}
        total = sum(scores.values())
        best = sorted(scores, key=lambda name: (-round(scores[name] / total, 7), name))[:limit]
        return [
            ToolSuggestion(name=name, score=scores[name] / total, trace_ids=worked_in[name][:_CITED_TRACES])
            for name in best
        ]

    async def _described(self, descriptions: Mapping[str, str]) -> dict[str, Text]:
        keys = [(name, str(description or "")) for name, description in descriptions.items()]
        known = {key: self._descriptions[key] for key in keys if key in self._descriptions}
        if new := {key: self._text_of(*key) for key in keys if key not in known}:
            vectors = await self._search.vectors.require_embedder().embed(list(new.values()))
            known |= {key: Text.of(text, vector) for (key, text), vector in zip(new.items(), vectors, strict=True)}
            if len(self._descriptions) > _MAX_CACHED_DESCRIPTIONS:
                self._descriptions.clear()
            self._descriptions |= known
        return {name: known[name, description] for name, description in keys}

    def _text_of(self, name: str, description: str) -> str:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", check.name(name, "A tool's name"))
        return str(self._search.clean(f"{words}: {description}", "A description"))


def _tools_that_worked(run: SimilarRun) -> set[str]:
    return {name for name, status in run.calls if status == ToolCallStatus.SUCCESS}


def _fit(
    request: Text, candidates: Sequence[str], successful: Sequence[SimilarRun], described: Mapping[str, Text]
) -> dict[str, float]:
    """How well each candidate fits the request."""
    fit = dict.fromkeys(candidates, 0.0)
    # Each example has the tools that it speaks for, and how strongly.
    examples = [(Text.of(run.task, run.vector), _tools_that_worked(run), 1.0) for run in successful]
    if described:
        cosines = (np.array([text.vector for text in described.values()]) @ request.vector).tolist()
        fit = {name: _DESCRIPTION_PRIOR * cosine for name, cosine in zip(described, cosines, strict=True)}
        nearest = sorted(described, key=lambda name: -fit[name])[: _MOST_EXAMPLES - len(examples)]
        examples += [(described[name], {name}, _DESCRIPTION_WEIGHT) for name in nearest]

    weights, likenesses = regress(request, [text for text, _, _ in examples])
    closest: defaultdict[str, float] = defaultdict(float)
    for (_, tools, strength), weight, likeness in zip(examples, weights, likenesses, strict=True):
        for name in tools:
            if name in fit:
                fit[name] += weight * strength
                closest[name] = max(closest[name], likeness)
    # The regression scores all but the best tool near zero, so plain closeness is added to order the others.
    return {name: value + _CLOSEST_EXAMPLE_PRIOR * closest[name] for name, value in fit.items()}


def _failure_rates(neighbours: Sequence[SimilarRun]) -> dict[str, float]:
    """Each tool's share of failed calls, the closest tasks counting most. Each starts with half a good call."""
    best = max((run.similarity for run in neighbours), default=0)
    failed: defaultdict[str, float] = defaultdict(float)
    ended: defaultdict[str, float] = defaultdict(lambda: 0.5)
    for run in neighbours:
        weight = (2 * run.similarity - 1) * math.exp((run.similarity - best) / 0.05)
        for name, status in run.calls:
            if status in FAILED_STATUSES:
                failed[name] += weight
            if status in FAILED_STATUSES or status == ToolCallStatus.SUCCESS:
                ended[name] += weight
    return {name: failed[name] / ended[name] for name in failed}
