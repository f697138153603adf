"""Reads the sampled runs, groups them, and describes each group that has a failure."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from uuid import UUID

from ..._model.failure_groups import FailureGroup, FailureGroups
from ..._model.records import Capability, ReasoningTrace
from ..._model.values import one_line
from ..._runtime.threads import in_thread
from ..._search.catalogue import Catalogue
from ...backend import TraceQuery, Vector
from .clustering import SAME_SUBJECT, Matrix, clusters_of, likeness_of
from .sampling import Limits, Sample, sample_of
from .topics import Topic, in_context, stems_in

_RUNS_AT_ONCE = 50
_MOST_WORDS = 4
# A word that scores less than this share of the best one's is not worth naming.
_WEAKEST_WORD = 0.35
_MOST_SENTENCES = 2
_REQUEST_LENGTH = 300


async def group_failures(catalogue: Catalogue, query: TraceQuery, limit: int, limits: Limits) -> FailureGroups:
    """Successes are grouped together with the failures, so that each has the same chance to be in a group."""
    sample = await sample_of(catalogue, query, limits)
    ids = [*sample.failures, *sample.successes]
    topics: list[Topic] = []
    vectors: dict[UUID, Vector | None] = {}
    for start in range(0, len(ids), _RUNS_AT_ONCE):
        batch = ids[start : start + _RUNS_AT_ONCE]
        topics += await in_thread(partial(_topics_of, await catalogue.whole(batch)))
        if Capability.SEARCH in catalogue.backend.capabilities:
            # Only those that are stored: nothing waits for an embedder, and no text is sent to one.
            vectors |= await catalogue.backend.get_vectors(batch, with_steps=False)
    return await in_thread(partial(_grouped, topics, vectors, sample, limit))


def _topics_of(traces: Sequence[ReasoningTrace]) -> list[Topic]:
    """Without a run whose verdict was cleared after it was listed."""
    return [Topic.of(trace) for trace in traces if trace.success is not None]


def _grouped(
    every_topic: Sequence[Topic], vectors: Mapping[UUID, Vector | None], sample: Sample, limit: int
) -> FailureGroups:
    newest_first = in_context(every_topic)[::-1]
    topics = [topic for topic in newest_first if topic.wording.weights]
    likeness = likeness_of([topic.wording for topic in topics], [vectors.get(topic.id) for topic in topics])
    failures_in = {tuple(sorted(rows)): sum(topics[row].failed for row in rows) for rows in clusters_of(likeness)}
    # Of two with as many failures, the one with fewer successes comes first, and then the one with the newer run.
    clusters = sorted(filter(failures_in.get, failures_in), key=lambda rows: (-failures_in[rows], len(rows), rows))
    describer = _Describer(topics, likeness, sample.success_weight)
    return FailureGroups(
        groups=[describer.group_of(rows) for rows in clusters[:limit]],
        more_groups=len(clusters[limit:]),
        failed=sum(topic.failed for topic in newest_first),
        without_subject=[topic.id for topic in newest_first if topic.failed and not topic.wording.weights],
        since=sample.since,
        estimated=sample.success_weight > 1,
    )


class _Describer:
    """Turns a cluster's rows into a `FailureGroup`."""

    def __init__(self, topics: Sequence[Topic], likeness: Matrix, success_weight: float) -> None:
        self._topics = topics
        self._likeness = likeness
        self._success_weight = success_weight
        self._totals = _total_weights(topics)
        self._successes = [row for row, topic in enumerate(topics) if not topic.failed]

    def group_of(self, rows: Sequence[int]) -> FailureGroup:
        topics = self._topics
        failures = [row for row in rows if topics[row].failed]
        successes = [row for row in rows if not topics[row].failed]
        typical = {row: round(float(self._likeness[row, failures].mean()), 4) for row in failures}
        failures.sort(key=lambda row: -typical[row])
        scores = self._telling_stems([topics[row] for row in rows])
        succeeded = round(len(successes) * self._success_weight)
        return FailureGroup(
            words=_words_for(scores, [topics[row] for row in rows]),
            request=_request_of(topics[failures[0]], scores),
            failed=len(failures),
            succeeded=succeeded,
            failure_rate=len(failures) / (len(failures) + succeeded),
            trace_ids=[topics[row].id for row in failures],
            success_id=self._success_like(failures[0], successes),
        )

    def _telling_stems(self, members: Sequence[Topic]) -> dict[str, float]:
        """Scores each stem by how much the group uses it, and by how much of its use is the group's."""
        others = max(len(self._topics) - len(members), 1)
        scores = {}
        for stem, total in _total_weights(members).items():
            inside, outside = total / len(members), (self._totals[stem] - total) / others
            scores[stem] = inside * inside / (inside + outside)
        return scores

    def _success_like(self, failure: int, on_subject: Sequence[int]) -> UUID | None:
        likeness = self._likeness[failure]
        candidates = on_subject or [row for row in self._successes if likeness[row] >= SAME_SUBJECT]
        return self._topics[max(candidates, key=lambda row: float(likeness[row]))].id if candidates else None


def _total_weights(topics: Sequence[Topic]) -> dict[str, float]:
    """A word that one user repeats counts no more than one that they say once, at the start."""
    totals: dict[str, float] = {}
    for topic in topics:
        for stem, weight in topic.wording.weights.items():
            totals[stem] = totals.get(stem, 0) + min(weight, 1)
    return totals


def _words_for(scores: Mapping[str, float], members: Sequence[Topic]) -> list[str]:
    """The best stems, each in the spelling that most of the group use."""
    best = sorted(scores, key=lambda stem: -scores[stem])[:_MOST_WORDS]
    strong = [
        Counter(topic.wording.spellings[stem] for topic in members if stem in topic.wording.spellings)
        for stem in best
        if scores[stem] >= _WEAKEST_WORD * scores[best[0]]
    ]
    # A word of one run alone is named only if the runs share none, as when their vectors joined them.
    shared = [spellings for spellings in strong if spellings.total() > 1]
    return [spellings.most_common(1)[0][0] for spellings in shared or strong]


def _request_of(topic: Topic, scores: Mapping[str, float]) -> str:
    """The run's sentences that say most of the group's subject, in their order."""
    unsaid, chosen = dict(scores), set[int]()
    stems = [stems_in(sentence) for sentence in topic.sentences]
    for _ in range(min(_MOST_SENTENCES, len(stems))):
        gains = [sum(unsaid.get(stem, 0) for stem in sorted(each)) for each in stems]
        if max(gains) < _WEAKEST_WORD * max(scores.values()) and chosen:
            break
        chosen.add(best := gains.index(max(gains)))
        unsaid = {stem: score for stem, score in unsaid.items() if stem not in stems[best]}
    return one_line(" ".join(topic.sentences[position] for position in sorted(chosen)), _REQUEST_LENGTH)
