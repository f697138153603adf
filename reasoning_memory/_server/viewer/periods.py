"""Cuts the time between a first and a last run into the periods that a chart has bars for."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import NamedTuple

from dateutil.relativedelta import MO, relativedelta

MOST_PERIODS = 48

_END_OF_TIME = datetime.max.replace(tzinfo=UTC)
_MIDNIGHT = relativedelta(hour=0, minute=0, second=0, microsecond=0)
_NEW_YEAR = _MIDNIGHT + relativedelta(month=1, day=1)


class _Unit(NamedTuple):
    name: str
    length: relativedelta
    #: Added to a time, it gives a round time at or before it.
    rounding: relativedelta
    label: str


_UNITS = (
    _Unit("minute", relativedelta(minutes=1), relativedelta(second=0, microsecond=0), "%b %d, %H:%M"),
    _Unit("10 minutes", relativedelta(minutes=10), relativedelta(minute=0, second=0, microsecond=0), "%b %d, %H:%M"),
    _Unit("hour", relativedelta(hours=1), relativedelta(minute=0, second=0, microsecond=0), "%b %d, %H:%M"),
    _Unit("day", relativedelta(days=1), _MIDNIGHT, "%b %d, %Y"),
    _Unit("week", relativedelta(weeks=1), _MIDNIGHT + relativedelta(weekday=MO(-1)), "%b %d, %Y"),
    _Unit("month", relativedelta(months=1), _MIDNIGHT + relativedelta(day=1), "%b %Y"),
    _Unit("year", relativedelta(years=1), _NEW_YEAR, "%Y"),
    _Unit("10 years", relativedelta(years=10), _NEW_YEAR, "%Y"),
    _Unit("250 years", relativedelta(years=250), _NEW_YEAR, "%Y"),
)


class Period(NamedTuple):
    """Both bounds are included, as they are in the store's filters."""

    label: str
    since: datetime
    until: datetime


def periods_between(first: datetime, last: datetime) -> tuple[str, list[Period]]:
    """The name of the shortest unit of which `MOST_PERIODS` cover both times, and its periods."""
    for unit in _UNITS:
        periods = list(islice(_periods(unit, first, last), MOST_PERIODS + 1))
        if len(periods) <= MOST_PERIODS:
            break
    return unit.name, periods


def end_of_period(since: datetime, length: relativedelta | timedelta) -> datetime:
    """Its last microsecond."""
    try:
        return since + length - timedelta(microseconds=1)
    except (OverflowError, ValueError):  # A stored time may be in the year 9999.
        return _END_OF_TIME


def _periods(unit: _Unit, first: datetime, last: datetime) -> Iterator[Period]:
    since = first + unit.rounding
    while True:
        until = end_of_period(since, unit.length)
        if until >= first:
            yield Period(since.strftime(unit.label), since, until)
        if until >= last:
            return
        since = until + timedelta(microseconds=1)
