"""The ranking of `find`, in which a query's subject decides."""

from typing import NamedTuple

from .._embedding.english import count_english_words
from .._index.descriptions import FILLER, description_of
from .._index.run_words import RunWords, counts_among, token_for, word_code
from .._index.tags import said_tag, tool_name_tag
from .._index.word_forms import forms_of, stem_of
from .ranking import Bm25, Ranking, WordCounts, shares_of

#: A ranked run scores less than this, which leaves room above for the runs that hold the query itself.
HIGHEST_RANKED = 0.9

# A user who comes back to a word means it, while tools' results mention everything.
_BM25 = Bm25(saturation=1.5, length_effect=0.6, weight_of_rest=0.25)
# The weight of words beside a cosine, which has 1. A few words are easily met by chance, or missed for a synonym. Many
# are not, and a long text's vector blurs. So the weight grows with the query, and is half-way at this many words.
_WEIGHT_OF_FEW_WORDS, _WEIGHT_OF_MANY_WORDS, _HALF_WAY = 0.25, 0.75, 20
# By words alone, a run is a strong match if its user said two thirds of the subject.
_WEIGHT_OF_WORDS_ALONE = 0.75
# A run with no vector, among runs that have one, scores about as they do with the same words.
_WEIGHT_OF_WORDS_ALONE_AMONG_VECTORS = 0.55
# What a run did says what it was about. This is what a word adds by being in the name of a tool that it called.
# A query in a user's own words is best matched with what other users said, whatever was then done.
_WEIGHT_OF_TOOL_NAME, _WEIGHT_OF_TOOL_NAME_IN_OWN_WORDS = 1.0, 0.3
# A word's rarity is that among requests. Holding it elsewhere counts for this much of having said it.
_SHARE_OF_OTHER_HOLDERS = 0.1
# The subject of a store is common in it, and still the subject. In other languages, only rarity tells a filler.
_LEAST_RARITY_IN_ENGLISH = 1.0
_EVEN_UP_TO = 0.6
_MOST_OTHER_FORMS = 600


class _Term(NamedTuple):
    """The query's words that have one stem."""

    #: As the query spells the first of them.
    word: str
    worth: float
    forms: tuple[str, ...]


class SubjectRanking(Ranking):
    """Fillers count for little, every form of a word counts, and so does where in a run it stands."""

    def __init__(self, query: str) -> None:
        description = description_of(query)
        self.gist = description.gist
        self._least_rarity = _LEAST_RARITY_IN_ENGLISH if count_english_words(query) else 0
        in_own_words = description.is_in_first_person()
        self._weight_of_tool_name = _WEIGHT_OF_TOOL_NAME_IN_OWN_WORDS if in_own_words else _WEIGHT_OF_TOOL_NAME
        self._terms: dict[str, _Term] = {}
        for word, worth in sorted(description.worth.items(), key=lambda item: -item[1]):
            earlier = self._terms.get(stem_of(word), _Term(word, worth, ()))
            forms = forms_of(word) if worth > FILLER else (word,)
            self._terms[stem_of(word)] = earlier._replace(forms=(*earlier.forms, *forms))
        self._subject = {stem: term for stem, term in self._terms.items() if term.worth > FILLER}
        said, named = ([tag(term.word) for term in self._subject.values()] for tag in (said_tag, tool_name_tag))
        self.tokens = list(map(token_for, [*description.worth, *said, *named]))
        self._stems = {word_code(form): stem for stem, term in self._terms.items() for form in term.forms}
        self._codes = frozenset(self._stems).union(map(word_code, named))
        length = sum(term.worth for term in self._terms.values())
        growth = (_WEIGHT_OF_MANY_WORDS - _WEIGHT_OF_FEW_WORDS) * length / (length + _HALF_WAY)
        self._weight_of_words = _WEIGHT_OF_FEW_WORDS + growth
        self._weight_of_words_alone = _WEIGHT_OF_WORDS_ALONE
        self._weights: dict[str, float] = {}
        self._tool_name_weights: dict[int, float] = {}

    def weigh(self, counts: WordCounts, has_vector: bool) -> dict[str, float]:
        if has_vector:
            self._weight_of_words_alone = _WEIGHT_OF_WORDS_ALONE_AMONG_VECTORS
        weights = {stem: term.worth * self._rarity_of(term, counts) for stem, term in self._terms.items()}
        self._weights = shares_of(weights)
        gains = {token_for(term.word): self._weights[stem] for stem, term in self._terms.items()}
        for stem, term in self._subject.items():
            if counts.of(said := token_for(said_tag(term.word))):
                gains[said] = self._weights[stem]
                gains[token_for(term.word)] *= _BM25.saturated(_BM25.weight_of_rest)
            if callers := counts.of(named := token_for(tool_name_tag(term.word))):
                gains[named] = self._weight_of_tool_name * term.worth * counts.rarity(callers) / sum(weights.values())
                self._tool_name_weights[int(named, 16)] = gains[named]
        return gains

    def by_words(self, words: RunWords, average_lengths: tuple[float, float]) -> float:
        request_worth, rest_worth = _BM25.worth_of_fields(words, average_lengths)
        frequencies: dict[str, float] = {}
        score = 0.0
        for code, in_request, in_rest in counts_among(words, self._codes):
            if (stem := self._stems.get(code)) is not None:
                frequencies[stem] = frequencies.get(stem, 0) + in_request * request_worth + in_rest * rest_worth
            else:
                score += self._tool_name_weights.get(code, 0)
        for stem, frequency in frequencies.items():
            score += self._weights[stem] * _BM25.saturated(frequency)
        return score

    def score(self, by_words: float, cosine: float | None) -> float:
        if cosine is None:
            score = self._weight_of_words_alone * by_words
        else:  # Meaning alone stays under 0.5, so a strong match has words of the subject.
            score = (self._weight_of_words * by_words + max(cosine, 0)) / 2
        if score > _EVEN_UP_TO:  # High scores are squeezed and not cut off, so that they keep their order.
            room, above = HIGHEST_RANKED - _EVEN_UP_TO, score - _EVEN_UP_TO
            score = _EVEN_UP_TO + room * above / (room + above)
        return round(score, 6)

    def other_forms(self) -> list[str]:
        forms = dict.fromkeys(form for term in self._subject.values() for form in term.forms)
        return [token for token in map(token_for, forms) if token not in self.tokens][:_MOST_OTHER_FORMS]

    def stems_in(self, words: RunWords) -> set[str]:
        """The stems of those of the query's words that the run holds, in any form."""
        return {self._stems[code] for code, _, _ in counts_among(words, self._codes) if code in self._stems}

    def weights_of_forms(self) -> dict[str, tuple[str, float]]:
        """For each form of each word, its stem and that stem's share of the query."""
        return {form: (stem, self._weights[stem]) for stem, term in self._terms.items() for form in term.forms}

    def _rarity_of(self, term: _Term, counts: WordCounts) -> float:
        holders: float = counts.of(token_for(term.word))
        if term.worth > FILLER:
            holders = max(counts.of(token_for(said_tag(term.word))), _SHARE_OF_OTHER_HOLDERS * holders)
        return self._least_rarity + counts.rarity(holders)
