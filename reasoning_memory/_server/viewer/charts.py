"""The geometry of a bar chart, in percent of its plot, so that it fits any width with no script."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

_WIDEST_BAR = 7.0
_SHARE_OF_SLOT = 0.72
# So that one run beside thousands still shows.
_LOWEST_BAR = 1.0


class Column(NamedTuple):
    """What one bar stands for. `values` are stacked from the bottom, by their series' names."""

    description: str
    href: str
    values: dict[str, float]
    #: For the series whose part of the bar stands for runs of its own.
    links: Mapping[str, str] = {}


class Segment(NamedTuple):
    """One series' part of a bar."""

    series: str
    y: float
    height: float


class Bar(NamedTuple):
    """A column, placed."""

    column: Column
    x: float
    width: float
    segments: list[Segment]


class Chart(NamedTuple):
    """`axis` has the labels of the top, the middle and the bottom."""

    bars: list[Bar]
    axis: list[str]


def bar_chart(columns: Sequence[Column], written: Callable[[float], str], top: float | None = None) -> Chart:
    """`written` spells a value for the axis. With no `top`, the axis ends at a round number."""
    top = top or _round_top(max(sum(column.values.values()) for column in columns))
    slot = 100 / len(columns)
    width = min(_SHARE_OF_SLOT * slot, _WIDEST_BAR)
    bars = [
        Bar(column, round((index + 0.5) * slot - width / 2, 2), round(width, 2), _segments(column, top))
        for index, column in enumerate(columns)
    ]
    return Chart(bars, [written(top), written(top / 2), "0"])


def _segments(column: Column, top: float) -> list[Segment]:
    segments, y = [], 100.0
    for series, value in column.values.items():
        height = max(100 * value / top, _LOWEST_BAR if y == 100 else 0)
        if value > 0:
            y -= height
            segments.append(Segment(series, round(y, 2), round(height, 2)))
    return segments


def _round_top(highest: float) -> float:
    """Its half is a whole number too."""
    power = 10.0 ** math.floor(math.log10(max(highest, 1)))
    return next(top for factor in (1, 2, 3, 4, 6, 8, 10) if (top := factor * power) >= highest and top % 2 == 0)
