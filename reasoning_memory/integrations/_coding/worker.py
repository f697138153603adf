"""The process that a hook leaves behind it, to record, index and embed. It ends as soon as that is done.

Its arguments are a session's folder, or "" for every session, and then those of `hook`.
"""

import faulthandler
import os
import sys

from ..._model.errors import describe
from . import state
from .options import parse

# A store or a download that never answers must not leave processes behind.
_LONGEST_LIFE_SECONDS = 900


def main(session_folder: str, *arguments: str) -> None:
    options = parse(list(arguments))
    faulthandler.dump_traceback_later(_LONGEST_LIFE_SECONDS, exit=True)
    os.chdir(os.path.abspath(os.sep))  # The user may want to remove the worktree that it was started in.
    try:
        from .recording import catch_up

        catch_up(options, session_folder or None)
    except Exception as error:
        state.note(options.program, state.ERROR, f"Recording: {describe(error)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
