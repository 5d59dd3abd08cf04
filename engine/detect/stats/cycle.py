"""The daily cycle of a timestamp, and the shift that would put a batch back on it."""

from dataclasses import dataclass

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.stats.arrays import (
    Floats,
    Ints,
    Mask,
    changes,
    grouped,
    median,
    middle,
)
from driftdesk.engine.detect.stats.durations import DAY
from driftdesk.engine.detect.stats.frame import Field

_BINS = 48
_ROLLS = (np.arange(_BINS) - np.arange(_BINS)[:, None]) % _BINS
_HOURS = (np.arange(_BINS) / 2 + 11.5) % 24 - 11.5
_DAYLIGHT_SAVING = np.abs(_HOURS) <= 1
_HALF_HOUR_ODDS = np.where(
    _HOURS % 1 == 0, 0, np.where(np.isin(np.abs(_HOURS), (3.5, 4.5, 5.5, 9.5, 10.5)), -5, -50)
)
_FEWEST_EVENTS = 8
_MOST_EVENTS = 400


@dataclass(frozen=True)
class Fit:
    hours: float
    gain: float
    """The log odds of this shift against none. Zero where there is no reason to shift."""
    certain: bool
    """Whether the hours are singled out from their neighbours."""
    pinned: bool
    """Whether the cycle is sharp enough that a shift would have shown."""


class Cycle:
    def __init__(self, field: Field) -> None:
        self._frame = frame = field.frame
        self._filled = field.filled
        seconds = np.where(field.filled, field.values, 0).astype(np.int64)
        self._cells: Ints = frame.batch * _BINS + seconds // 1800 % _BINS
        # The lines of one order share their time, and are one event. Coarse times are not so.
        self.events: Mask = field.filled
        if np.any(seconds % 900):
            rows, starts = grouped(np.where(field.filled, seconds % DAY, np.nan))
            self.events = np.zeros(len(seconds), bool)
            self.events[rows] = starts | changes(frame.batch.take(rows))
        weekdays = np.array([middle(p) // DAY % 7 if len(p) else -1 for p in field.ordered])
        age = np.arange(len(frame.batches))[::-1]
        # The last few days know about daylight saving; the same weekday knows its opening hours.
        self._weights = np.array([age < 5, 1 + 8 * (weekdays[:-1] == weekdays[-1])], float)

    def odd_hours(self) -> Mask:
        """Mark the rows at a time of day that hardly any earlier row came within an hour of."""
        bins, past = self._cells % _BINS, self._frame.past
        counts = np.bincount(bins[past][self.events[past]], minlength=_BINS)
        near = counts[_ROLLS[_DAYLIGHT_SAVING]].sum(0)
        daily = (
            np.count_nonzero(near) >= 12
            and counts.sum() >= thresholds.CYCLE_EVENTS
            and self._whole_days()
        )
        return np.asarray((near <= 0.002 * counts.sum())[bins] & self._filled & daily)

    def _whole_days(self) -> bool:
        times = [past.at for past in self._frame.batches if past.batch]
        return bool(times) and (times[-1] - times[0]).days >= 7

    def fit(self, rows: Mask | None = None) -> Fit | None:
        events = self.events if rows is None else self.events & rows
        size = len(self._frame.lengths) * _BINS
        counts = (
            np.bincount(self._cells.compress(events), minlength=size)
            .reshape(-1, _BINS)
            .astype(float)
        )
        totals = counts.sum(1)
        if (
            totals[-1] < _FEWEST_EVENTS
            or np.count_nonzero(totals[:-1]) < thresholds.FEWEST_BATCHES
            or np.count_nonzero(counts[-1]) < 3
        ):
            return None
        templates = _template(self._weights @ counts[:-1])
        scores = [np.log(template)[_ROLLS] @ counts[-1] for template in templates]
        chosen = int(scores[1].max() > scores[0].max())
        score = scores[chosen] * min(1, _MOST_EVENTS / totals[-1]) + _HALF_HOUR_ODDS
        best = int(score.argmax())
        gain = float(score[best] - score[_DAYLIGHT_SAVING].max())
        pinned = bool(
            score[0] - score[~_DAYLIGHT_SAVING].max() >= thresholds.SHIFT_ODDS and best == 0
        )
        if gain < thresholds.SHIFT_ODDS or not (
            _has_cycle(counts, best) and _fits(counts, templates[chosen], best)
        ):
            return Fit(0, 0, False, pinned)
        certain = score[best] - np.sort(score)[-2] >= 2
        return Fit(float(_HOURS[best]), gain, bool(certain), False)


def _template(counts: Floats) -> Floats:
    smooth = 0.9 * counts + 0.05 * (counts.take(_ROLLS[1], -1) + counts.take(_ROLLS[-1], -1))
    smooth = smooth + 0.02 * smooth.mean(-1, keepdims=True) + 0.2
    return np.asarray(smooth / smooth.sum(-1, keepdims=True))


def _has_cycle(counts: Floats, roll: int) -> bool:
    """Tell whether this shift would have been plain in every batch, and is so in this one."""
    counts = counts[counts.sum(1) >= min(_FEWEST_EVENTS, counts[-1].sum())]
    if len(counts) < 4:
        return False
    counts = _in_one_season(counts)
    # Each earlier batch is held against the others, or any burst would look like a cycle.
    others = counts[:-1].sum(0) - np.vstack([counts[:-1], np.zeros(_BINS)])
    logs = np.log(_template(others))
    gains = (counts * (logs[:, _ROLLS[roll]] - logs)).sum(1) / counts.sum(1)
    usual, error = median(gains[:-1]), max(float(gains[:-1].std()), 0.01)
    return bool(
        np.mean(gains[:-1] < 0) >= 0.95
        and -usual >= 2.5 * error
        and gains[-1] >= -0.2 * usual
        and gains[-1] - usual >= (4.5 + 20 / len(counts)) * error
    )


def _in_one_season(counts: Floats) -> Floats:
    """Move the batches from before a change of daylight saving by that hour."""
    rolls = np.array([0, 2, _BINS - 2])
    scores = counts @ np.log(_template(counts[-4:-1].sum(0)))[_ROLLS[rolls]].T - [0, 20, 20]
    scores[-1, 1:] = -np.inf
    return np.take_along_axis(counts, _ROLLS[-rolls[scores.argmax(1)]], axis=1)


def _fits(counts: Floats, template: Floats, roll: int) -> bool:
    """Tell whether the batch, shifted back, is as close to the cycle as earlier ones were."""
    overall = _template(counts[:-1].sum(0))
    gaps = [_gap(batch, overall) for batch in counts[:-1] if batch.sum() >= _FEWEST_EVENTS]
    noise = 1 / np.sqrt(counts[-1].sum())
    return bool(_gap(np.roll(counts[-1], -roll), template) <= max(gaps, default=0) + noise)


def _gap(counts: Floats, template: Floats) -> float:
    """Return Kuiper's distance, which does not depend on where the day starts."""
    ahead = np.cumsum(counts / counts.sum() - template)
    return float(ahead.max() - ahead.min())
