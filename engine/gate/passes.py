"""Telling from the order of local times on which pass through the repeated hour each one was."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Numbers: TypeAlias = NDArray[np.int64]

# A file that is in order still starts again now and then, as with each meter in turn.
_MOST_RESTARTS = 0.1
_SHORTEST_SERIES = 3


def passes_of(clock: Numbers, gap: Numbers, series: Numbers) -> Numbers:
    """Return 1 or 2 for each time that the order places on the first or second pass, or else 0.

    `clock` has the local times in the file's order. `gap` is how far the clock goes back, for a
    time that comes twice, and 0 for any other. Rows of one `series` are taken by themselves.
    """
    order = np.argsort(series, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(series[order])) + 1)
    if len(groups) * _SHORTEST_SERIES > len(clock):  # The rest of the key names rows, not series.
        groups = [np.arange(len(clock))]
    passes = np.zeros(len(clock), np.int64)
    for group in groups:
        if gap[group].any():
            for rows in (group, group[::-1]):
                passes[rows] = np.maximum(passes[rows], _ascending(clock[rows], gap[rows]))
    return passes


def _ascending(clock: Numbers, gap: Numbers) -> Numbers:
    """Place the times of a series that is in ascending order, and none of any other."""
    passes, twice, hour = np.zeros(len(clock), np.int64), gap > 0, int(gap.max())
    steps = np.diff(clock)[~(twice[1:] | twice[:-1])]
    restarts = steps <= -hour
    if restarts.sum() > _MOST_RESTARTS * len(steps):
        return passes
    disorder, ties = -int(steps[~restarts].min(initial=0)), bool((steps == 0).any())
    edges = np.flatnonzero(np.diff(twice, prepend=False, append=False))
    for start, end in edges.reshape(-1, 2):
        before, run, after = (
            clock[max(start - 1, 0) : start],
            clock[start:end],
            clock[end : end + 1],
        )
        if first := _first_pass(before, run, after, hour, disorder, ties):
            passes[start:end] = 2
            passes[start : start + first] = 1
    return passes


def _first_pass(
    before: Numbers, run: Numbers, after: Numbers, hour: int, disorder: int, ties: bool
) -> int:
    """Count the times of a run that come before the clock goes back, or return 0 if it is unclear.

    `before` and `after` hold its neighbours, if it has them. Elsewhere the series steps back by up
    to `disorder`, and has `ties` if two rows in turn have one time.
    """
    between = (before < run.min()).all() and (after > run.max()).all()
    if not (between and len(before) + len(after) and np.ptp(run) < hour):
        return 0
    all_steps = np.diff(np.concatenate([before, run, after]))
    if len(run) == 2 and run[0] == run[1]:
        hourly = not ties and set(all_steps.tolist()) == {0, hour}
        return int(hourly)
    steps = np.diff(run)
    if len(back := np.flatnonzero(steps < -2 * disorder)) != 1:
        return 0
    # A row that is a little late would otherwise stand for most of an hour without any.
    silence = hour + steps[back[0]]
    return int(back[0]) + 1 if silence <= max(hour // 2, all_steps.max()) else 0
