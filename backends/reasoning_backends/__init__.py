"""The built-in storage backends. `reasoning_memory.connect` finds them by URL scheme."""
