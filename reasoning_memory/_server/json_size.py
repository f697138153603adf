"""Counts the values in JSON text without decoding it, which could take sixty times its size."""

from collections.abc import Iterator

_CHUNK = 1 << 18
_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b"{}[],"))


def structure_of(body: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Reads UTF-8 in chunks. For each it yields the values so far, the bytes so far at most, and its own brackets."""
    plain = body.replace(b"\\\\", b"").replace(b'\\"', b"")  # Every quote that is left opens or closes a text.
    yield plain.count(b'"') // 4, len(body), b""  # A low guess, by which the worst bodies are refused at once.
    parts, is_in_text = 0, False
    for start in range(0, len(plain), _CHUNK):
        pieces = plain[start : start + _CHUNK].split(b'"')
        structure = b"".join(pieces[is_in_text::2]).translate(None, _ALL_BUT_STRUCTURE)
        is_in_text ^= len(pieces) % 2 == 0
        brackets = structure.replace(b",", b"")
        parts += len(structure) - len(brackets) // 2  # Each comma, and each pair of brackets.
        yield parts, len(body) - len(plain) + start + _CHUNK, brackets
