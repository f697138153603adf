"""The contract that every store keeps, as a pytest class. Needs the `testing` extra.
It may import every layer that a user of the store could, and no other layer imports it.
"""

import pytest

_PARTS = ("recording", "reading", "searching", "embedding", "finding", "counting", "recalling", "scoping", "lessons")
pytest.register_assert_rewrite(*(f"{__name__}._{part}" for part in _PARTS))

from ._counting import CountingContract  # noqa: E402
from ._embedding import EmbeddingContract  # noqa: E402
from ._finding import FindingContract  # noqa: E402
from ._lessons import LessonsContract  # noqa: E402
from ._reading import ReadingContract  # noqa: E402
from ._recalling import RecallingContract  # noqa: E402
from ._recording import RecordingContract  # noqa: E402
from ._scoping import ScopingContract  # noqa: E402
from ._searching import SearchingContract  # noqa: E402

__all__ = ["StoreContract"]


@pytest.mark.asyncio
class StoreContract(
    RecordingContract,
    ReadingContract,
    SearchingContract,
    EmbeddingContract,
    FindingContract,
    CountingContract,
    RecallingContract,
    ScopingContract,
    LessonsContract,
):
    """Subclass it and supply one async fixture, `store`, that yields an empty store from `connect`.

    The suite brings its own embedders. Where a capability is lacking it asserts the refusal, and skips nothing.

    A `memory+http` store needs an admin's token. Its server declines those embedders, which is asserted likewise, and
    search by meaning is then checked with the server's own.
    """
