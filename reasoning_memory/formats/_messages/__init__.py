"""One common form of a message, and a reader for each dialect that providers and frameworks write.
It may import `formats._fields`, `_util` and the layers below them.
"""

from .dialects import OPENAI_CHAT, dialect_of, is_message, read_messages
from .envelopes import finish_reason_in, usage_in
from .form import Call, Message, Result, suggests_call
from .usage import token_usage

__all__ = [
    "OPENAI_CHAT",
    "Call",
    "Message",
    "Result",
    "dialect_of",
    "finish_reason_in",
    "is_message",
    "read_messages",
    "suggests_call",
    "token_usage",
    "usage_in",
]
