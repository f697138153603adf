"""The `reasoning-memory` command, and what `reasoning-agent` shares with it."""
