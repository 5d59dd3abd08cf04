"""Sparklines, bars and the chart of one measure with its band."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from rich.text import Text

from driftdesk.engine.types import Range, Trend
from driftdesk.tui.drawing.words import BAD, DIM, KEY, line

# Without the tallest blocks, which would run into the sparkline in the row above.
_LEVELS = "▁▂▃▄▅▆"
_RISING = " ▁▂▃▄▅▆▇█"
_GAP = "·"
_WIDEST_STEP = 2

Cell = tuple[str, str]


def timeline(cells: Sequence[Cell], width: int, *, stretch: bool = True) -> Text:
    """Draw one cell for each batch, with the latest at the right edge."""
    shown = cells[-width:]
    step = max(min(width // max(len(shown), 1), _WIDEST_STEP), 1)
    drawn = Text(" " * (width - step * len(shown)))
    for glyph, style in shown:
        drawn.append(glyph * step if stretch else glyph.rjust(step), style)
    return drawn


def sparkline(
    values: Sequence[float | None],
    width: int,
    *,
    least_top: float = 1,
    flagged: Sequence[bool] = (),
    style: str = "blue",
) -> Text:
    """Draw values on a scale that takes in zero and `least_top`, so that noise looks flat."""
    ends = [0, least_top, *(value for value in values[-width:] if value)]
    bottom, top = min(ends), max(ends)

    def cell(index: int, value: float | None) -> Cell:
        marked = index < len(flagged) and flagged[index]
        if value is None:
            return _GAP, DIM
        height = max(value - bottom, 0) / (top - bottom)
        level = max(round(height * (len(_LEVELS) - 1)), 1) if height else 0
        return _LEVELS[min(level, len(_LEVELS) - 1)], "red" if marked else style if value else DIM

    return timeline([cell(index, value) for index, value in enumerate(values)], width)


def bar(share: float, width: int) -> str:
    """Draw a share as a horizontal bar, in which anything above zero shows."""
    if cells := round(share * width):
        return "▆" * cells
    return "▖" if share > 0 else ""


def columns(shares: Sequence[float], top: float, height: int, step: int) -> list[str]:
    """Draw shares as upright bars, and return the lines from the top down."""
    heights = [max(round(share / top * height * 8), share > 0) for share in shares]
    return [
        "".join(_RISING[min(max(eighths - 8 * row, 0), 8)] * step for eighths in heights)
        for row in reversed(range(height))
    ]


@dataclass(frozen=True)
class Axis:
    """A chart's horizontal axis, with one step for each batch."""

    times: Sequence[datetime]
    marks: Sequence[Cell]
    selected: int


def band_chart(
    trend: Trend,
    bands: Sequence[Range | None],
    axis: Axis,
    spell: Callable[[float], str],
    size: tuple[int, int],
) -> list[Text]:
    """Draw a dot for each batch over the shaded band that was expected of it."""
    width, height, selected = size[0], max(size[1] - 3, 3), axis.selected
    known = [value for value in trend.values if value is not None]
    # The wide band of a short history must not flatten the values.
    reach = 2 * max(map(abs, known), default=0)
    known += [end for band in bands if band for end in band if abs(end) <= reach]
    low, high = min([0, *known]), max([0, min(33 * trend.least_spread, 1), *known])
    high = high if high > low else low + 1
    ticks = {row: spell(low + (high - low) * row / (height - 1)) for row in _tick_rows(height)}
    margin = max(map(len, ticks.values()))
    room = max(width - margin - 2, 1)
    step = max(min(room // max(len(bands), 1), 9), 1)
    first = max(min(len(bands) - room // step, selected), 0)
    shown = range(first, min(first + room // step, len(bands)))

    def row_of(value: float) -> int:
        return round((min(max(value, low), high) - low) / (high - low) * (height - 1))

    def slot(glyph: str, style: str, fill: str = " ") -> Text:
        before = (step - 1) // 2
        return line((fill * before, DIM), (glyph, style), (fill * (step - 1 - before), DIM))

    def cell(index: int, row: int) -> Text:
        value, band = trend.values[index], bands[index]
        fill = "░" if band and row_of(band[0]) <= row <= row_of(band[1]) else " "
        if value is None or row_of(value) != row:
            return Text(fill * step, DIM)
        return slot("■", BAD, fill) if trend.flagged[index] else slot("●", KEY, fill)

    plot = [
        line(
            (f"{ticks.get(row, ''):>{margin}} {'┤' if row in ticks else '│'}", DIM),
            *(cell(index, row) for index in shown),
        )
        for row in reversed(range(height))
    ]
    ticked = [slot("▲", KEY, "─") if index == selected else slot("─", DIM, "─") for index in shown]
    return [
        *plot,
        line((f"{'':{margin}} └", DIM), *ticked),
        line(" " * (margin + 2), *(slot(*axis.marks[index]) for index in shown)),
        line(" " * (margin + 2), (_dates([axis.times[i] for i in shown], step, room), DIM)),
    ]


def _dates(times: Sequence[datetime], step: int, width: int) -> str:
    """Write the dates along an axis, each starting under its own batch."""
    hourly = bool(times) and times[-1] - times[0] < timedelta(hours=12) * (len(times) - 1)
    drawn = ""
    for index, time in enumerate(times):
        label, start = f"{time:%m-%d %H:%M}" if hourly else f"{time:%m-%d}", index * step
        start += (step - 1) // 2
        if (not drawn or start > len(drawn) + 2) and start + len(label) <= width:
            drawn = drawn.ljust(start) + label
    return drawn


def _tick_rows(height: int) -> list[int]:
    return [0, (height - 1) // 2, height - 1]
