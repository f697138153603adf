"""The numbers by which the index knows words, facets, failures, users and scopes.

They are part of the stored format.
"""

from collections import Counter

from reasoning_memory.backend import Facet, RunWords

#: Stands in `failure_totals` for all users, or all scopes, together.
EVERYONE = 0
_WEIGHTS = range(1, 8)


def word_number(token: str) -> int:
    return int(token, 16)


def terms_of_run(words: RunWords) -> list[int]:
    """Each word with its weight in one number, so that the index alone can rank."""
    repeats = Counter(words.tokens().split())
    return [8 * word_number(token) + min(count, _WEIGHTS[-1]) for token, count in repeats.items()]


def terms_of_token(token: str) -> list[int]:
    """Every term that stands for this word."""
    return [8 * word_number(token) + weight for weight in _WEIGHTS]


def facet_number(facet: Facet) -> int:
    """One number and not two, so that the planner's statistics know how common each facet is."""
    return facet.name ^ facet.value


def failure_number(tool_name: str, pattern: str) -> int:
    return Facet.of("failure", [tool_name, pattern]).value


def user_number(user_identifier: str | None) -> int:
    """None is all users, and "" is no user."""
    return EVERYONE if user_identifier is None else Facet.of("user", user_identifier).value


def scope_number(scope: str | None) -> int:
    """None is all scopes, and "" is no scope. It differs from the number of a user of the same name."""
    return EVERYONE if scope is None else Facet.of("scope", ["scope", scope]).value
