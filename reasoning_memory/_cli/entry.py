"""Where the `reasoning-memory` command starts. A hook runs on every event, so it is spared loading the rest."""

import sys


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] == ["hook"] and arguments[1:] not in (["--help"], ["claude", "--help"], ["codex", "--help"]):
        from ..integrations._coding import hook

        hook.main(arguments[1:])

    from . import app

    app.main()
