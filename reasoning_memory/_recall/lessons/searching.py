"""Searches the taught lessons for a person, who would rather see one too many than miss one."""

from __future__ import annotations

from collections.abc import Sequence

from ..._index.words import fold
from ..._search.matching import Matcher
from ...backend import Vector
from .advice import TWINS_IN_MEANING
from .book import LessonBook
from .entry import Entry
from .terms import are_much_alike, overlap, terms_of

_SHARE_OF_QUERY = 0.5
_RELATED_IN_MEANING = 0.35


async def matching(book: LessonBook, matcher: Matcher, entries: Sequence[Entry], query: str) -> list[Entry]:
    """Those that hold the query as it is, or most of its words, or are related to it in meaning. Best first."""
    terms, phrase = terms_of(query), fold(query.strip())
    vector = await _vector_to_compare(book, matcher, entries, query)
    scores = {}
    for entry in entries:
        holds_phrase = any(phrase in fold(text) for text in (*entry.texts, entry.lesson.tool or ""))
        share = len(terms & (entry.text_terms | entry.when_terms)) / (len(terms) or 1)
        cosine = max(_cosines(entry, vector))
        if holds_phrase or share >= _SHARE_OF_QUERY or cosine >= _RELATED_IN_MEANING:
            scores[entry] = holds_phrase + share + cosine
    return sorted(scores, key=scores.__getitem__, reverse=True)


async def twins(book: LessonBook, matcher: Matcher, entries: Sequence[Entry], one: Entry) -> list[Entry]:
    """The others whose text is much like this one's, in words or in meaning. Closest first."""
    others = [entry for entry in entries if entry is not one]
    vector = await _vector_to_compare(book, matcher, others, one.lesson.text)
    scores = {}
    for entry in others:
        cosine = _cosines(entry, vector)[0]
        if cosine >= TWINS_IN_MEANING or are_much_alike(one.text_terms, entry.text_terms):
            scores[entry] = cosine + overlap(one.text_terms, entry.text_terms)
    return sorted(scores, key=scores.__getitem__, reverse=True)


async def _vector_to_compare(book: LessonBook, matcher: Matcher, entries: Sequence[Entry], text: str) -> Vector | None:
    """The text's vector, once the lessons have theirs. None if only words can be compared."""
    vector = await matcher.vector_of(text, wait=False) if entries else None
    if vector is not None:
        await book.vectors.for_lookup(entries, wait=False)
    return vector


def _cosines(entry: Entry, vector: Vector | None) -> list[float]:
    """With the lesson's text, and then with any `when`."""
    return [0] if vector is None or entry.vectors is None else list((entry.vectors @ vector).tolist())
