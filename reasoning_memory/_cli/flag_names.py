"""The library's messages name its keywords and methods. Someone at a terminal needs the flags and commands."""

import re

_FLAGS = {
    "descriptions": "--descriptions",
    "exclude_session": "--exclude-session",
    "holdout": "--holdout",
    "scope": "--scope",
    "session_id": "--session",
    "threshold": "--threshold",
    "user_identifier": "--user",
}
_COMMANDS = {
    "delete_trace": "delete",
    "get_pitfalls": "pitfalls",
    "get_similar_traces": "search",
    "get_tool_stats": "stats",
    "list_traces": "list",
    "migrate_tool_stats": "stats --recount",
    "search_steps": "search --steps",
    "suggest_tools": "suggest",
    "summarize": "summary",
}
# Whole phrases, so that a user's own text inside a message stays as it is.
_PHRASES = {
    " (allow_loss=True)": "",
    " seconds (embedder_timeout)": " seconds",
    " or pass api_key=": "",
    "MEMORY_API_KEY or api_key=": "MEMORY_API_KEY",
    "Runs are grouped by ": "--by takes ",
    "holdout withholds recall, which is off. Set recall": "--holdout withholds recall, which is off. Set --recall",
    "shared adds to recall, which is off. Set recall": "--shared adds to recall, which is off. Set --recall",
    "Give base_url=": "Give --base-url",
    "provider's base_url=": "provider's --base-url",
    "or pass model=": "or give --model",
    'Open it with embedder="local"': "Give --embedder local",
    "store.reindex() or `reasoning-memory reindex`": "`reasoning-memory reindex`",
    "Read one session with get_session_traces": "Read one session with `reasoning-memory export --session ID`",
    " Pass them to connect, such as timeout=5.": "",
}


def for_terminal(message: str) -> str:
    """The message as a command should print it."""
    message = re.sub(r"^\w+(?= (must|is longer) )", lambda found: _FLAGS.get(found[0], found[0]), message)
    message = re.sub(r"(?<=backend does not support )\w+", lambda found: _COMMANDS.get(found[0], found[0]), message)
    for phrase, replacement in _PHRASES.items():
        message = message.replace(phrase, replacement)
    return message
