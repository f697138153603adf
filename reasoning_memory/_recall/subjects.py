"""Tells a turn that has a subject of its own from one that only carries a conversation on."""

import re
from collections.abc import Sequence
from itertools import filterfalse

from .._index.words import UNSPACED, count_words, fold, plain_words
from .small_talk import SMALL_TALK

_SMALL_TALK = frozenset(fold(SMALL_TALK).split())
# What a user is asked to identify themselves by.
_IDENTIFIERS = frozenset({"id", "ids", "number", "code", "name", "email", "address", "user", "account", "phone"})
_UNSPACED_SMALL_TALK = re.compile(
    "好的|是的|可以|继续|谢谢|确认|我的|号码|编号|[请是好对吧]|はい|いいえ|お願いします|続けて|ください|です"
    r"|\b[네예]\b|아니요|계속|진행|해 ?주세요|감사합니다|입니다|ใช่|ครับ|ค่ะ|ตกลง|ขอบคุณ"
    "|我想|我要|帮我|싶습니다|싶어요|주세요|กรุณา|ต้องการ|อยาก|ช่วย|ของฉัน|ฉัน"
)
_UNSPACED_LETTER = re.compile(f"[{UNSPACED}]")
# Ids, numbers, dates and addresses.
_VALUE = re.compile(rf"(?<![^\s{UNSPACED}])[^\s{UNSPACED}]*[\d@][^\s{UNSPACED}]*")
_SIGN_OF_A_VALUE = re.compile(r"[\d@]")
# "My booking number", "it's Ann Lee" and "look it up" answer the agent's question of who is asking.
_IDENTIFYING = re.compile(
    r"\b(?i:(my|our|the) \w+ (ids?|numbers?)|look (it|that|them|those) up)\b"
    r"|\b(?i:it['\u2019]s|i['\u2019]m|i am|name is|this is)( [A-Z][a-z]+)+"
)
_REFERS_BACK = re.compile(
    r"^\W*(yes|no|ok|okay|sure|certainly|of course|well|and|but|unfortunately)\b"
    r"|^\W*i (see|understand|do ?n['\u2019o]t)\b|\b(it|that|those|them|instead|same|too)\b",
    re.IGNORECASE,
)
_FEWEST_SUBJECT_WORDS = 2
# Only the start of a turn is matched.
_LOOKED_AT = 2000


def subject_words(turn: str) -> list[str]:
    """The turn's words, without its values and its small talk."""
    words = _without_small_talk(_VALUE.sub(" ", _IDENTIFYING.sub(" ", turn[:_LOOKED_AT])))
    return [word for word in words if word not in _IDENTIFIERS and not _UNSPACED_LETTER.fullmatch(word)]


def single_subject_words(turn: str) -> set[str]:
    """`subject_words` without the pairs that joined words give. Text in ASCII takes a much quicker way."""
    if not turn.isascii():
        return {word for word in subject_words(turn) if " " not in word}
    text = _IDENTIFYING.sub(" ", turn[:_LOOKED_AT])
    if _SIGN_OF_A_VALUE.search(text):
        text = " ".join(filterfalse(_SIGN_OF_A_VALUE.search, text.split()))
    return set(plain_words(text)) - _SMALL_TALK - _IDENTIFIERS


def has_subject(turn: str) -> bool:
    """True if the turn says enough to be matched by itself."""
    return len(subject_words(turn)) >= _FEWEST_SUBJECT_WORDS


def is_only_small_talk(turn: str) -> bool:
    """True for "yes, go ahead", which means something else in each conversation. "What is 17 * 23?" has values."""
    text = turn[:_LOOKED_AT]
    # Most turns show by their first few words that they are not.
    if text.isascii() and any(word.isalpha() and word not in _SMALL_TALK for word in text.lower().split()):
        return False
    return not _without_small_talk(text)


def _without_small_talk(text: str) -> list[str]:
    words = count_words(text if text.isascii() else _UNSPACED_SMALL_TALK.sub(" ", text))
    return [word for word in words if word not in _SMALL_TALK]


def from_latest_subject(turns: Sequence[str]) -> list[str]:
    """The turns, newest first, from the latest one that has a subject, and without such as "yes" or "my id is 123"."""
    newest_first = [turn for turn in reversed(turns) if turn.strip()]
    for position, turn in enumerate(newest_first):
        if has_subject(turn):
            return [earlier for earlier in newest_first[position:] if subject_words(earlier)]
    return ["\n".join(newest_first)]


def refers_back(turn: str) -> bool:
    """True if an English turn leans on what was said before it, as "make it Tuesday instead" does."""
    return bool(_REFERS_BACK.search(turn))
