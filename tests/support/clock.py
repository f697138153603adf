"""A clock that a test can move forward, in place of waiting."""

import asyncio
import sys
import time
from contextlib import asynccontextmanager

_TICK_SECONDS = 0.02


class Clock:
    """Takes the place of `time.monotonic`, which the event loop's timers follow too. It also runs by itself."""

    def __init__(self, monkeypatch):
        self._real, self._ahead = time.monotonic, 0
        # Neo4j's driver imports the function by name.
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in ("time", "neo4j") and vars(module).get("monotonic") is self._real:
                monkeypatch.setattr(module, "monotonic", self.now)

    def now(self):
        return self._real() + self._ahead

    def advance(self, seconds):
        self._ahead += seconds

    @asynccontextmanager
    async def hurried(self, times):
        """Within the block, time passes up to so many times as fast."""

        async def tick():
            while True:
                await asyncio.sleep(_TICK_SECONDS)
                self.advance(_TICK_SECONDS * (times - 1))

        ticking = asyncio.create_task(tick())
        try:
            yield
        finally:
            ticking.cancel()
            await asyncio.wait([ticking])
