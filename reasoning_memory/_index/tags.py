"""Tags tell an index where in a run a word stands: in what the user said, in a tool's name, or in a call to a tool.

They are part of the stored format. An entry that an earlier release made has none, so a search must not depend on them
to find a run at all.
"""

import re
from collections.abc import Iterable, Sequence

from .._model.records import ToolCall
from .run_text import plain_text
from .word_forms import stem_of
from .words import count_words, plain_words

# Paths, ids and commands are short. A file's whole content would double the index.
_START_OF_A_VALUE = 300
_MOST_CHARACTERS_OF_A_TOOL = 200_000
_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")


def said_tag(word: str) -> str:
    """The user said some form of the word."""
    return f"<said>{stem_of(word)}"


def tool_name_tag(word: str) -> str:
    """The run called a tool whose name has some form of the word."""
    return f"<tool>{stem_of(word)}"


def call_tag(tool_name: str, word: str) -> str:
    """The word is near the start of an argument, or of the error, of a call to this tool."""
    return f"<call>{tool_name} {word}"


def tags_of(said: Iterable[str], calls: Sequence[ToolCall]) -> set[str]:
    """The tags of a run whose user said these words, and that made these calls."""
    starts: dict[str, list[str]] = {}
    for call in calls:
        values = (*call.arguments.values(), call.error)
        starts.setdefault(call.tool_name, []).extend(plain_text(value)[:_START_OF_A_VALUE] for value in values)
    tags = set(map(said_tag, said))
    for name, texts in starts.items():
        tags.update(map(tool_name_tag, plain_words(_HUMP.sub(" ", name))))
        text = "\n".join(dict.fromkeys(texts))[:_MOST_CHARACTERS_OF_A_TOOL]
        tags.update(call_tag(name, word) for word in count_words(text))
    return tags
