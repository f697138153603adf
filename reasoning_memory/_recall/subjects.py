"""Tells a turn that has a subject of its own from one that only carries a conversation on."""

import re
from collections.abc import Sequence

from .._index.words import UNSPACED, count_words, fold

# Words that say nothing of what is wanted: grammar, assent, and the names of what a user is asked to identify.
_SMALL_TALK = frozenset(
    fold(
        """a an the i me my mine we us our you your it its that this these those them they he she his her one ones
        is are was were be been am m s re ll d ve t do does did don have has had can could would will should may might
        to of in on at for with by from as and or but if so then than not no nope yes yeah yep yup ok okay sure fine
        good great perfect right correct exactly please thanks thank go ahead proceed continue confirm confirmed just
        sounds looks works let lets try again all both first second last here there now hi hello hey oh well sorry
        what how about also too like want need think know id number code name email address user account phone
        ja nein bitte danke gerne genau gut weiter mach machen sie das ist mein meine nummer lautet
        oui non merci accord vas y allez continuez mon ma est le numéro c ça vous plaît il
        sí vale gracias por favor adelante claro mi es el número sim não obrigado obrigada pode meu é grazie vai
        да нет хорошо спасибо пожалуйста давай давайте продолжай продолжайте мой номер это نعم لا شكرا حسنا تابع"""
    ).split()
)
_UNSPACED_SMALL_TALK = re.compile(
    "好的|是的|可以|继续|谢谢|确认|我的|号码|编号|[请是好对吧]|はい|いいえ|お願いします|続けて|ください|です"
    "|네|예|아니요|계속|진행|해 ?주세요|감사합니다|입니다|ใช่|ครับ|ค่ะ|ตกลง|ขอบคุณ"
)
_UNSPACED_LETTER = re.compile(f"[{UNSPACED}]")
# Ids, numbers, dates and addresses.
_VALUE = re.compile(rf"(?<![^\s{UNSPACED}])[^\s{UNSPACED}]*[\d@][^\s{UNSPACED}]*")
_REFERS_BACK = re.compile(r"^\W*(yes|no|ok|okay|sure|and|but)\b|\b(it|that|those|them|instead|same|too)\b", re.I)
_FEWEST_SUBJECT_WORDS = 2
# Only the start of a turn is matched.
_LOOKED_AT = 2000


def subject_words(turn: str) -> list[str]:
    """The turn's words, without its values and its small talk."""
    text = _UNSPACED_SMALL_TALK.sub(" ", _VALUE.sub(" ", turn[:_LOOKED_AT]))
    return [word for word in count_words(text) if word not in _SMALL_TALK and not _UNSPACED_LETTER.fullmatch(word)]


def from_latest_subject(turns: Sequence[str]) -> list[str]:
    """The turns, newest first, without the latest ones that have no subject, such as "yes" or "my id is 123"."""
    newest_first = [turn for turn in reversed(turns) if turn.strip()]
    for position, turn in enumerate(newest_first):
        if len(subject_words(turn)) >= _FEWEST_SUBJECT_WORDS:
            return newest_first[position:]
    return ["\n".join(newest_first)]


def refers_back(turn: str) -> bool:
    """True if an English turn leans on what was said before it, as "make it Tuesday instead" does."""
    return bool(_REFERS_BACK.search(turn))
