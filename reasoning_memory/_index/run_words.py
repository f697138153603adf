"""A run's words, in the form that an index keeps."""

import struct
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import compress, repeat

#: Stands among the words of a run that was too long for all of them to be indexed. No text gives this word.
SHORTENED = "<shortened>"

_BYTES_FOR_A_WORD = 6
_MOST_COUNTED = 255


def word_code(word: str) -> int:
    """The number that an index holds in place of a word. Two words may share one, so exact matches are rechecked."""
    return zlib.crc32(word.encode())


def token_of(code: int) -> str:
    """A word's code as the text that a full-text engine is given."""
    return f"{code:08x}"


def code_of(token: str) -> int:
    """The reverse of `token_of`."""
    return int(token, 16)


def token_for(word: str) -> str:
    """The token of a word, or of a tag."""
    return token_of(word_code(word))


class RunWords:
    """How often each word occurs in what the user said, and in the rest of the run.

    It also has tags, which say where in the run a word stands. They are words that no text gives, and add no length.

    Args:
        packed: The `packed` of one that was stored.
    """

    def __init__(self, packed: bytes) -> None:
        #: All of it, as bytes to store: the sorted codes, and then each of the two counts for every code.
        self.packed = packed
        size = len(packed) // _BYTES_FOR_A_WORD
        self._codes: tuple[int, ...] = struct.unpack_from(f"<{size}I", packed)
        self._in_request, self._in_rest = packed[4 * size : 5 * size], packed[5 * size :]
        self._lengths = sum(self._in_request), sum(self._in_rest)

    def tokens(self) -> str:
        """The text for a full-text engine: a token of eight hexadecimal digits for each word, with spaces between.

        A word that the user said, or that occurs often, is repeated, so that the engine's own ranking favours it.
        """
        tokens = struct.pack(f">{len(self._codes)}I", *self._codes).hex(" ", 4).split()
        repeats = map(_times_repeated, self._in_request, self._in_rest)
        return "".join([f"{token} " * times for token, times in zip(tokens, repeats, strict=True)]).rstrip()

    def occurrences(self, token: str) -> tuple[int, int]:
        """How often the token's word occurs in what the user said, and in the rest. A tag is once in the rest."""
        code = code_of(token)
        at = bisect_left(self._codes, code)
        if at == len(self._codes) or self._codes[at] != code:
            return 0, 0
        counts = self._in_request[at], self._in_rest[at]
        return counts if any(counts) else (0, 1)

    def lengths(self) -> tuple[int, int]:
        """The number of words in what the user said, and in the rest."""
        return self._lengths


@cache
def _times_repeated(in_request: int, in_rest: int) -> int:
    """How often `RunWords.tokens` has the token of a word with these occurrences."""
    return 2 * min(in_request, 2) + min(in_rest, 2) or 1


def request_codes(words: RunWords) -> frozenset[int]:
    """The codes of the words that the user said."""
    return frozenset(compress(words._codes, words._in_request))


def counts_among(words: RunWords, codes: frozenset[int]) -> list[tuple[int, int, int]]:
    """Each of the codes that the run has, in order, with how often it is in what the user said and in the rest.

    A tag has 0 for both.
    """
    held, in_request, in_rest = words._codes, words._in_request, words._in_rest
    counts = []
    for code in sorted(codes.intersection(held)):
        at = bisect_left(held, code)
        counts.append((code, in_request[at], in_rest[at]))
    return counts


def count_held(words: RunWords, codes: frozenset[int]) -> int:
    """How many of the codes the run has."""
    return len(codes.intersection(words._codes))


def pack_words(in_request: Mapping[str, int], in_rest: Mapping[str, int], tags: Iterable[str] = ()) -> RunWords:
    """Builds a `RunWords` from the count of each word in what the user said, and in the rest of the run."""
    request, rest = (dict(zip(map(word_code, part), part.values(), strict=True)) for part in (in_request, in_rest))
    codes = sorted({*request, *rest, *map(word_code, tags)})
    counts = [*map(request.get, codes, repeat(0)), *map(rest.get, codes, repeat(0))]
    capped = [count if count < _MOST_COUNTED else _MOST_COUNTED for count in counts]
    return RunWords(struct.pack(f"<{len(codes)}I", *codes) + bytes(capped))
