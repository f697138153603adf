"""Hooks for Claude Code and Codex, which start a new process for each event.

`hook` answers an event. It, `events`, `options`, `programs` and `state` load nothing of the store, because most events
need none of it. `advice` asks the store, and `recording` writes to it, from the process that `worker` runs behind the
hook. `settings` installs the hooks, `status` checks them, and `edits` finds the runs that edited a file.
"""
