"""Sorts the driver's errors into those that pass and those that stay."""

import psycopg
from psycopg import errors
from psycopg_pool import PoolClosed

from reasoning_memory import UnavailableError
from reasoning_memory.backend import one_line

# libpq gives no code for a failure to connect, so its words are all there is.
_REFUSED_LOGIN = ("authentication failed", "no password supplied", "pg_hba.conf", "no such user")
_MISNAMED = ("does not exist", "no such database", "permission denied", "not permitted", "invalid ", "not found")
# Failed connections, too many connections, and a server that is stopping or starting.
_OUTAGE_CODES = ("08", "53300", "57P")


class LostRaceError(UnavailableError):
    """Another client's write came between two of this one's statements. A second attempt sees what it did."""


def reason_of(error: psycopg.Error) -> str:
    """The message without its detail, which can quote a row."""
    return one_line(error.diag.message_primary or str(error), 400)


def is_refused_login(error: psycopg.Error) -> bool:
    return error.sqlstate is None and any(words in str(error) for words in _REFUSED_LOGIN)


def is_outage(error: Exception) -> bool:
    if isinstance(error, errors.IdleInTransactionSessionTimeout):
        return True
    if not isinstance(error, psycopg.OperationalError) or isinstance(error, PoolClosed):
        return False
    if error.sqlstate:
        return error.sqlstate.startswith(_OUTAGE_CODES)
    return not any(words in str(error) for words in _REFUSED_LOGIN + _MISNAMED)


def is_conflict(error: Exception) -> bool:
    if isinstance(error, errors.UniqueViolation):
        return error.diag.constraint_name == "traces_pkey"  # Two clients put the same new trace at once.
    # A lock is "not available" when the wait for it has outlasted the role's lock_timeout.
    return isinstance(
        error, LostRaceError | errors.DeadlockDetected | errors.SerializationFailure | errors.LockNotAvailable
    )
