"""Finds the secrets that show by the name beside them, in JSON values and in text with no escapes.

In text, a name and its value may stand as `name=value`, `name: value`, `--name value`, `<name>value</name>`, `["name",
"value"]` or `{"name": …, "value": …}`.
"""

import re
from collections.abc import Iterator
from typing import Any

from .escapes import Span

_NAME = (
    r"(?:password|passwd|passphrase|secret|token|authorization|cookies?|api[ _-]?key"
    r"|(?:access|account|encryption|private|secret|signing|subscription)[_-]?key)"
)
# Each of those holds one of these. Looking for them is many times quicker than the pattern.
_SIGNS_OF_A_NAME = ("passw", "passph", "secret", "token", "author", "cook", "key")
_LONGEST_NAME = 100
_ENDS_IN_NAME = re.compile(rf"{_NAME}\Z", re.IGNORECASE)
# Such as time_to_first_token or costPerOutputToken, but not admin_token.
_MEASURE = re.compile(
    r"(?:(?<![A-Za-z])|(?<![A-Z])(?=[A-Z]))"
    r"(?i:(?:first|last|next|per|to|inter|max|min|num|total|avg|input|output|prompt|completion)[ _-]?token)\Z"
)
# A cookie may be a biscuit. It is a secret in a header, in a jar of texts, or where it has the form name=value.
_ENDS_IN_COOKIE = re.compile(r"(?P<in_header>headers?[._-]|set[_-]?|http[_-])?cookie(?P<is_jar>s)?\Z", re.IGNORECASE)
_COOKIE_LINE = re.compile(r"""[\w.%$-]{1,200}=(?:(?<==)"[^\s";]*+"(?=;)|[^\r\n"'\\])*+""")
_QUANTITY = re.compile(r"-?\d{1,12}(?:\.\d+)?(?:e[+-]?\d+)? ?(?:[nuµm]?s|sec|seconds)?\.?", re.IGNORECASE)
# The two fields of a pair such as {"name": "DB_PASSWORD", "value": "…"} or {"ParameterKey": …, "ParameterValue": …}.
_LABEL_FIELD = r"(?:name|key|header|field)"
_VALUE_FIELD = r"values?"
_IS_LABEL_FIELD = re.compile(rf"\w{{0,20}}{_LABEL_FIELD}", re.IGNORECASE)
_IS_VALUE_FIELD = re.compile(rf"\w{{0,20}}{_VALUE_FIELD}", re.IGNORECASE)
_LABEL = rf"[\w./-]{{0,{_LONGEST_NAME}}}?{_NAME}"
_IS_LABEL = re.compile(_LABEL, re.IGNORECASE)


def secret_fields(fields: dict[str, Any]) -> set[str]:
    """The keys whose values are secret."""
    short_texts = (value for value in fields.values() if isinstance(value, str) and len(value) < 2 * _LONGEST_NAME)
    if "loc" not in fields and not _may_hold_a_name(" ".join([*fields, *short_texts])):
        return set()
    label = next((value for key, value in fields.items() if _IS_LABEL_FIELD.fullmatch(key) and _is_label(value)), None)
    secret = {
        key
        for key, value in fields.items()
        if _is_secret(label if label and _IS_VALUE_FIELD.fullmatch(key) else key, value)
    }
    # One of pydantic's validation errors, which quotes the input and has the field's name in its path.
    path = fields["loc"] if isinstance(fields.get("loc"), list) else []
    if any(_is_label(name) and _is_secret(name, fields.get("input")) for name in path):
        secret.add("input")
    return secret


def secret_items(items: list[Any]) -> set[int]:
    """The places of the secret in a pair such as ["X-Api-Key", "…"], and of any that follows a flag like --password."""
    return {
        place
        for place, label in enumerate(items[:-1], 1)
        if _is_label(label) and (len(items) == 2 or label.startswith("--")) and _is_secret(label, items[place])
    }


def _may_hold_a_name(text: str) -> bool:
    folded = text.casefold()
    return any(sign in folded for sign in _SIGNS_OF_A_NAME)


def _is_label(value: Any) -> bool:
    return isinstance(value, str) and _IS_LABEL.fullmatch(value) is not None


def _is_secret(name: str, value: Any) -> bool:
    name = name[-_LONGEST_NAME:].rstrip(": ")
    if not value or value is True or not _ENDS_IN_NAME.search(name):
        return False
    if cookie := _ENDS_IN_COOKIE.search(name):
        return bool(cookie["in_header"]) or _holds_cookies(value, is_jar=bool(cookie["is_jar"]))
    return not (_MEASURE.search(name) and _is_quantity(value))


def _holds_cookies(value: Any, *, is_jar: bool) -> bool:
    if isinstance(value, list):
        return any(_holds_cookies(item, is_jar=False) for item in value)
    if isinstance(value, dict):  # One cookie as a browser lists it, or a jar of values by name.
        return {"name", "value"} <= value.keys() or (is_jar and all(isinstance(item, str) for item in value.values()))
    return isinstance(value, str) and _COOKIE_LINE.match(value) is not None


def _is_quantity(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return all(map(_is_quantity, value))
    return not isinstance(value, str) or _QUANTITY.fullmatch(value.strip("[]")) is not None


# The patterns for text. Repeats are bounded or cannot overlap, so a long text takes linear time.
_GAP = r"[\s+]{0,40}+"  # In a URL's query a space is a plus.
_ASSIGN = r"""["']?\]?\*{0,2}[ \t+]{0,40}+(?:=>|:=|[:=])(?:\*\*)?(?:[ \t]{4,40}+|[\s+]{0,3}+)"""
# Up to the other half of a pair: more fields, but neither the end of the record nor the start of the next.
_SAME_RECORD = rf"(?:(?!\n\s{{0,40}}-|\b{_LABEL_FIELD}\W{{0,2}}[:=])[^{{}}<>()]){{1,120}}?"
_QUOTED = r"""(?:"(?:\\.|[^\\"\n]|(?<=\w)"(?=\w))*+"|'(?:\\.|[^\\'\n]|(?<=\w)'(?=\w))*+')"""

_ANY_NAME = re.compile(_NAME, re.IGNORECASE)
# Each of these leads from a secret's name to its value, given what must stand before the name.
_LEADS = [
    (re.compile(rf"{before}\Z", re.IGNORECASE), re.compile(after, re.IGNORECASE))
    for before, after in (
        ("", _ASSIGN),
        (rf"""[\[(]{_GAP}b?["'][\w./-]*""", rf"""["'],{_GAP}(?=\[?b?{_QUOTED}\]?,?{_GAP}[\])])"""),  # ("name", "…")
        (r"(?<![\w-])--[\w-]*", rf"""(?:[ +]|["'],{_GAP})(?!["']?-|(?:flag|option|argument)\b)"""),  # --name …
        # pydantic's validation errors, as they are printed and as JSON.
        ("", r"(?:\.[^\n]{1,100})?\n +[^\n]{1,400}?\[type=\w+, input_value="),
        (
            rf"""\bloc["']:{_GAP}[\[(][^\])]*""",
            r"""["'][^\])]{0,200}[\])],(?:(?!["']loc["']:)[\s\S]){1,400}?["']input["']:\s?""",
        ),
        (r"<[\w:.-]*", r">(?=(?P<element>[^<\n]+)</)"),  # <name>…</name>
        (
            rf"""{_LABEL_FIELD}{_ASSIGN}["']?[\w./-]*""",
            rf"""(?=["'\s,]){_SAME_RECORD}{_VALUE_FIELD}{_ASSIGN}(?:\{{{_GAP}["']\w+["']:{_GAP})?""",
        ),
    )
]
_VALUE_THEN_LABEL = re.compile(
    rf"""{_VALUE_FIELD}{_ASSIGN}(?P<value>{_QUOTED}){_SAME_RECORD}{_LABEL_FIELD}{_ASSIGN}["'](?P<label>{_LABEL})["']""",
    re.IGNORECASE,
)
# A quote that a comma or a bracket follows closes the text that the name stood in, as in input("Password: ").
_QUOTED_VALUE = re.compile(
    rf"""(?:\[{_GAP}(?P<list>{_QUOTED}(?:,{_GAP}{_QUOTED})*+)"""
    rf"""|(?:SecretStr\(|[bur])?(?!["'][,)\]}}](?:[\s"']|\Z))(?P<one>{_QUOTED}))"""
)
# A value whose closing quote was cut off.
_CUT_VALUE = re.compile(r"""["'](\w[^"'\n]*+)(?:\n|\Z)""")
_BARE_VALUE = re.compile(
    r"""(?:(?:basic|bearer|token)[\s+]{1,3})?+([^\s"'&,;\\\x00-\x1f\u200b\u2060]{4,})""", re.IGNORECASE
)
_NO_VALUE = re.compile(r"(?:null|none|true|false)[\]})]*", re.IGNORECASE)
# Such as "Here is the secret: always measure twice".
_PROSE = re.compile(r"(?<![\w-])(?:[Ss]ecret|[Tt]oken|[Aa]uthorization): [A-Za-z][a-z]{1,14},? [a-z]+\b")


def named_secrets(text: str) -> Iterator[Span]:
    """The values of secret names, in assignments, headers, pairs, flags and elements."""
    if not _may_hold_a_name(text) or not _ANY_NAME.search(text):
        return
    for pair in _VALUE_THEN_LABEL.finditer(text):
        if _is_secret(pair["label"], pair["value"][1:-1]):
            yield pair.start("value") + 1, pair.end("value") - 1
    read_up_to = 0
    for name in _ANY_NAME.finditer(text):
        if name.start() < read_up_to or _PROSE.match(text, name.start()):
            continue
        if value := _value_of(text, name):
            start, read_up_to = value
            whole_name = text[max(0, name.end() - _LONGEST_NAME) : name.end()]
            if _is_secret(whole_name, text[start:read_up_to]):
                yield value


def _value_of(text: str, name: re.Match[str]) -> Span | None:
    for before, after in _LEADS:
        lead = after.match(text, name.end())
        if lead and before.search(text, max(0, name.start() - _LONGEST_NAME), name.start()):
            if (
                not lead.lastgroup
                and _ENDS_IN_COOKIE.search(name[0])
                and (line := _COOKIE_LINE.match(text, lead.end()))
            ):
                return line.span()  # A header holds many cookies, up to the end of its line.
            return lead.span("element") if lead.lastgroup else _value_at(text, lead.end())
    return None


def _value_at(text: str, start: int) -> Span | None:
    if quoted := _QUOTED_VALUE.match(text, start):
        start, end = quoted.span("list" if quoted["list"] else "one")
        return start + 1, end - 1
    if cut := _CUT_VALUE.match(text, start):
        return cut.span(1)
    bare = _BARE_VALUE.match(text, start)
    if bare is None or _NO_VALUE.fullmatch(bare[1]):
        return None
    return bare.start(1), bare.start(1) + len(bare[1].rstrip("})") or bare[1])
