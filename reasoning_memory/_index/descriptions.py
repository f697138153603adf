"""Tells the subject of an English query from the words around it.

People describe a run from outside ("customer wants to cancel their booking"), while its user spoke for themselves ("I
need to cancel my booking"). So the words of a description are rare in a store, though they say nothing of the subject.
The lists hold grammar, and general words for people and for reported speech. They name no line of business.
"""

import re
from typing import NamedTuple

from .words import count_words

#: The worth of a word that says nothing of the subject, where one that does has 1. It only breaks ties.
FILLER = 0.05
# "User" may stand for whoever asked, or be the subject, as in "delete a user".
_DOUBTFUL = 0.3
# Only a query's first words count.
MOST_WORDS = 300

_FILLER_TEXT = """a an the this that these those some any each every either neither both all another other others
    such i me my mine myself we us our ours ourselves you your yours yourself he him his himself she her hers
    herself it its itself they them their theirs themselves someone somebody anyone anybody something anything one
    ones who whom whose which what whatever when where why how whether there here am is are was were be been being
    do does did done doing have has had having get gets got getting can could may might must shall should will would
    s t m d ll re ve don doesn didn isn aren wasn weren about after as at before by during for from in into of on
    onto over than through to up upon via with within and or but if so because while although though then also just
    very too really quite please want wants wanted wanting wish wishes wished need needs needed like ask asks asked
    asking try tries tried trying say says said saying tell tells told wonder wonders wondered wondering know look
    looks looking"""
#: English words that say nothing of a subject.
FILLERS = frozenset(_FILLER_TEXT.split())
_PERSON = "(?:(?:customer|user|client|caller|person|agent|assistant)s?|people)"
_ANYONE = f"(?:{_PERSON}|someone|somebody|they|he|she)"
_OPENING = r"\W*(?:(?:the|an?|some) )?"
_WISHES = r"(?:wants?|wanted|wanting|would like|wish(?:es|ed)?|wonders?|wondered)\b"
_ASKS = r"(?:needs?|needed|asks?|asked|tr(?:y|ies|ied)|says?|said|(?:(?:is|are|was|were) )?(?:asking|trying|looking))\b"
# Only a person wishes, whatever they are called. A program can need or ask, and is then part of the subject.
_REPORT = re.compile(
    rf"{_OPENING}(?:{_ANYONE}(?: who)? (?:{_WISHES}|{_ASKS})|(?!(?:i|we|you|just|really|also)\b)[a-z]+ (?:who )?"
    r"(?:wants|would like|wishes|wonders)\b)(?: (?:to|for|about)\b)?\s*",
    re.IGNORECASE,
)
_FIRST_PERSON = {"their": "my", "his": "my", "they": "I", "themselves": "myself"}
_THIRD_PERSON = re.compile(rf"\b(?:{'|'.join(_FIRST_PERSON)})\b")
_ACRONYM = re.compile(r"\b[A-Z]{2,}\b")


class Description(NamedTuple):
    """A query, read for its subject."""

    #: What to compare by meaning: the query without "customer wants to", and as its user would have put it.
    gist: str
    #: For each of its folded words, how much it can say of the subject, from `FILLER` to 1.
    worth: dict[str, float]

    def is_in_first_person(self) -> bool:
        """Whether it is put as a user would put it, and does not describe a run from outside."""
        return not self.worth.keys().isdisjoint(("i", "me", "my", "we", "our"))

    def subject_words(self) -> list[str]:
        """Its words without the fillers. A query of nothing but fillers is taken at its word."""
        return [word for word, worth in self.worth.items() if worth > FILLER]


def description_of(query: str) -> Description:
    """Reads a query. One in another language is left as it is, but for words that are also fillers in English."""
    gist = rest = query
    if (report := _REPORT.match(query)) and count_words(query[report.end() :]).keys() - FILLERS:
        rest = query[report.end() :]
        gist = _THIRD_PERSON.sub(lambda pronoun: _FIRST_PERSON[pronoun[0]], rest)
    in_rest = count_words(rest)
    # "IT" and "US" are no pronouns.
    acronyms = set() if query.isupper() else {word.lower() for word in _ACRONYM.findall(query)}

    def worth_of(word: str) -> float:
        if word not in in_rest or (word in FILLERS and word not in acronyms):
            return FILLER
        return _DOUBTFUL if re.fullmatch(_PERSON, word) else 1

    worth = {word: worth_of(word) for word in list(count_words(query))[:MOST_WORDS]}
    has_subject = any(each > FILLER for each in worth.values())
    return Description(gist, worth if has_subject else dict.fromkeys(worth, 1))
