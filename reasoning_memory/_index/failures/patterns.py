"""Turns the statement of an error into its kind: the same words, with what differs each time set aside."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .statements import Form, Statement, output_text, says_missing, statements_in

#: Stands in a pattern for whatever differs between errors of one kind.
VALUE = "<value>"

_MOST_KINDS = 8
_KEPT_AT_EACH_END = 200
_MOST_ECHOES = 200
_SHORTEST_ECHO = 3
_FEWEST_FIXED_WORDS = 2
_LONGEST_LOOSE_VALUE = 4

# Thai, Lao, Myanmar, Khmer, Japanese, Chinese and Korean: a word may stand against the next with no space.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTER = rf"[^\W{_UNSPACED}]"
_SPACED_LETTER = re.compile(_LETTER)
# In a script without spaces, two characters count as a word.
_WORD = re.compile(rf"{_LETTER}+|[{_UNSPACED}]{{1,2}}")

_PREFIX = re.compile(r"^(?:error\s*:\s*)+|^(?:[a-z]\w*\.)+(?=[A-Z]\w+: )", re.IGNORECASE)
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
# The name of one of these is the cause itself: two missing modules want two remedies, and two missing orders one.
_NAMED_THING = (
    "module|package|crate|gem|library|libraries|import|dependency|requirement|distribution[ ]found[ ]for"
    "|command[ ]not[ ]found"
    "|command|executable|program|script|target|tool|skill|image|service|flag|option|argument|parameter|variable"
    "|table|relation|column|view|schema|database|role|function|attribute|property|field|symbol|undefined"
    "|modul|tabelle|spalte|colonne|tabla|columna|módulo|модуль|таблица|столбец|отношение"
)
_NAME = r"(?:\.{1,2}/|@)?[A-Za-z_][A-Za-z0-9_./@:+-]*(?<![.:])"
_NAMES = re.compile(
    rf"""(?:\b(?i:{_NAMED_THING})(?:\ named)?|模块|命令|表|列|字段)
            (?: :?\ ?["'`\u2018“«„]\ ?(?P<quoted>{_NAME}) | [:\uff1a]\ ?(?P<labelled>{_NAME}) | \ (?P<bare>{_NAME}) )
      | (?<![^\s'"])(?P<command>{_NAME})(?=['"]?:\ (?:command\ not|executable\ file\ not)
            |'?\ is\ not\ (?:recognized|defined))
      | (?P<types>expected\ `[^`]{{1,80}}`,\ found\ `[^`]{{1,80}}`)
      | (?<![\w/])(?P<header>[\w/]+\.h(?:pp)?)(?=:\ No\ such)""",
    re.VERBOSE,
)
_COMMAND_FIRST = re.compile(r"[A-Za-z][\w.+-]*(?=[:\uff1a])")
# Compiling it takes 40 ms, which a process that reads no error is spared. `re` keeps it once it is used.
_VARYING = rf"""(?x)
    # A short number that is named as a code is the cause itself: 404 is not 500.
    (?P<code>(?<![A-Za-z])(?:(?i:status|code|http(?:/[\d.]+)?|errno|error)[\s:='"]{{0,4}}-?[0-9]{{1,3}}
        | ^[45][0-9]{{2}}(?=$|\ [A-Z]) | (?<=:\ )[45][0-9]{{2}}(?=\ [A-Z])
        | (?i:error)[\ \[][A-Z]{{0,3}}[0-9]{{4}} | (?:ORA-|SQLSTATE[\ \[])[0-9A-Z]{{5}})(?![0-9A-Za-z]|[-.:][0-9]))
    | (?<![a-z])[a-z]+://[^\s'"<>{_UNSPACED}\uff0c。]*(?:{_LETTER}|/)                    # a URL
    | (?<!{_LETTER})(?<![.+-])(?:{_LETTER}|[.+-])+@(?:{_LETTER}|[.-])*{_LETTER}    # an address
    | (?<!{_LETTER})(?<![/\\.~-])(?:
        (?:[A-Z]:|[.~]{{0,2}})[/\\](?:[\w.-]*[/\\])*(?:{_LETTER}|[.-])*(?:{_LETTER}|/)  # a path from a root
        | (?:(?:{_LETTER}|[.-])+/)+(?:(?:{_LETTER}|[.-])*\.[A-Za-z]+|(?![\w.-]))        # or to a file or folder
        | (?:(?:{_LETTER}|[.-])+/){{2,}}(?:{_LETTER}|[.-])*{_LETTER}
        | (?:{_LETTER}|[.-])+\.[a-z]{{1,4}}(?='?:\ No\ such\ file))
    | \b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{{0,6}},?\s)?(?:\d{{1,2}}\s{_MONTH}\b|{_MONTH}\s(?=\d))  # a day
    | (?<![A-Za-z\d_])[-$€£\#]?(?=[A-Za-z_-]*\d)[A-Za-z\d_]+(?:[-.,:/+][A-Za-z\d_]+)*  # anything with a digit
    """
# In a compiler's finding: what is in backticks, and what is spelled as only code is.
_IDENTIFIER = re.compile(r"`[\w.:()]+`|(?<![\w.<])[A-Za-z]\w*?(?:[a-z][A-Z]|[._][A-Za-z])[\w.]*(?<!\.)")
_SEVERAL_VALUES = re.compile(rf"""{VALUE}(?:[\s,'"]*{VALUE})+""")


class Kind(NamedTuple):
    """One of the errors in an output."""

    pattern: str
    #: True if the pattern sets aside plain words that the call was given, so that other words may stand there too.
    echoes_words: bool
    statement: Statement


def kinds_in(error: Any, arguments: dict[str, Any] | None = None) -> list[Kind]:
    """The first few different errors of an output. `arguments` are those of the call that gave it, if known."""
    kinds: dict[str, Kind] = {}
    given = sorted(set(_texts(arguments)), key=lambda text: (-len(text), text))
    for statement in statements_in(output_text(error)):
        plain = pattern = _pattern(statement, [])
        if echoes := [text for text in given if text in statement.text][:_MOST_ECHOES]:
            pattern = _pattern(statement, echoes)
            # With too little left, it would be the pattern of every error.
            if len(_WORD.findall(pattern.replace(VALUE, " "))) < _FEWEST_FIXED_WORDS:
                pattern = plain
        if pattern:
            kinds.setdefault(pattern, Kind(pattern, pattern != plain, statement))
        if len(kinds) == _MOST_KINDS:
            break
    return list(kinds.values())


def fits_loosely(pattern: str, other: str) -> bool:
    """Whether `other` is `pattern` with a short text in place of each value."""
    first, *later = pattern.split(VALUE)
    if not later or not other.startswith(first):
        return False
    position = len(first)
    for number, fixed in enumerate(later, 1):
        start = len(other) - len(fixed) if number == len(later) else other.find(fixed, position + 1)
        if not (position < start and other.startswith(fixed, start)):
            return False
        if len(_WORD.findall(other[position:start])) > _LONGEST_LOOSE_VALUE:
            return False
        position = start + len(fixed)
    return True


def _pattern(statement: Statement, echoes: list[str]) -> str:
    text = " ".join(statement.text.split())
    text = _PREFIX.sub("", _PREFIX.sub("", text))  # Twice, for "Error: sqlite3.OperationalError: …".
    about_code = statement.form is Form.DIAGNOSTIC and not says_missing(text)
    parts, position = [], 0
    for start, end in _names_in(text, statement):
        parts += [_masked(text[position:start], echoes, about_code), text[start:end]]
        position = end
    pattern = _SEVERAL_VALUES.sub(VALUE, "".join([*parts, _masked(text[position:], echoes, about_code)]))
    if len(pattern) > 2 * _KEPT_AT_EACH_END:
        return f"{pattern[:_KEPT_AT_EACH_END]} … {pattern[-_KEPT_AT_EACH_END:]}"
    return pattern


def _names_in(text: str, statement: Statement) -> Iterator[tuple[int, int]]:
    """Where the names stand that a pattern keeps, even if they have a digit or a slash, or the call gave them."""
    if statement.form is Form.FAILED_TEST:
        yield 0, len(text)
        return
    command = _COMMAND_FIRST.match(text) if statement.from_shell else None
    if command:
        yield command.span()
    for found in _NAMES.finditer(text, command.end() if command else 0):
        group = found.lastgroup or ""
        # "Package PK123" and "table T4" are ids all the same.
        is_id = re.search(r"\d{3}|^[^a-z]*\d[^a-z]*$" if group == "bare" else r"\d{5}", found[group])
        if not is_id:
            yield found.span(group)


def _masked(text: str, echoes: list[str], about_code: bool) -> str:
    """`echoes` are what the error only repeats of the call, such as the city that was not found."""
    for echo in echoes:
        before = rf"(?<!{_LETTER})(?<![<./@-])" if _SPACED_LETTER.match(echo[0]) else ""
        after = rf"(?!{_LETTER}|>|[./@-]\w)" if _SPACED_LETTER.match(echo[-1]) else ""
        text = re.sub(before + re.escape(echo) + after, VALUE, text)
    text = re.sub(_VARYING, lambda found: found["code"] or VALUE, text)
    return _IDENTIFIER.sub(VALUE, text) if about_code else text


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from _texts(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, str) and len(value) <= _KEPT_AT_EACH_END and _WORD.search(value):
        text = value.strip()
        if len(text) >= (_SHORTEST_ECHO if _SPACED_LETTER.search(text) else _SHORTEST_ECHO - 1):
            yield text
