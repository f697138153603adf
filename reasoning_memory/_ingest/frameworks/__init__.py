"""All that the frameworks' adapters share: their keywords, a run under way, and its way into the store.
It may import `_loop`, `formats` and the layers below them, and no framework.
"""

from .guard import harmless
from .integration import Integration, needing_extra
from .run import Run, active_run

__all__ = ["Integration", "Run", "active_run", "harmless", "needing_extra"]
