"""Sorts a run's failed calls into kinds and finds what got past each, by rules that know no project and no data set.

`statements` finds the lines that state an error, and `patterns` makes kinds of them. `shell` and `actions` tell what a
call does, `retries` whether it repeats a failed one, and `fixes` what made the difference.

Indexes hold what these rules give, so they are part of the stored format: a change needs a migration that indexes
every run again.
"""

from .entries import Failure, failures_of, fix_keys_of, last_fixes_of

__all__ = ["Failure", "failures_of", "fix_keys_of", "last_fixes_of"]
