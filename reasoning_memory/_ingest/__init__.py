"""The one way in: the recorder, the outbox, import, and the keywords of the loop.
It may import `formats`, `_store` and the layers below them, but never the engine behind a store.
"""
