"""Measuring by how much some or all of a field's values have been multiplied."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.stats.arrays import (
    Floats,
    Mask,
    median,
    present,
    quantiles,
    share,
    thinned,
)
from driftdesk.engine.detect.stats.factors import Interval
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.relations import Relation
from driftdesk.engine.detect.stats.significance import spread, surprise

EXACT = 0.012
"""Ratios this close are the same but for rounding."""
_SHARES = (0.15, 0.3, 0.5, 0.7, 0.85)
_OTHERS_KEPT = 0.5
"""Beside scaled rows, the others must be in range at least this often, relative to usual."""
_SEEN_BEFORE = 0.5
"""Rows are ordinary if this share of them is in their entity's earlier range."""


@dataclass(frozen=True)
class Shift:
    """Logarithms: how far the values moved, and the standard error of that."""

    size: float
    error: float
    exact: bool
    batches: int
    partly: bool = False
    """Whether some of the rows seem not to have moved."""
    precision: float | None = None
    """A smaller error that holds once the shift is known to be real, as that of an exact one."""

    @property
    def interval(self) -> Interval:
        return Interval.around(self.size, self.precision or self.error)


def _precision(logs: Floats, independent: int) -> float:
    """Return the standard error of the median of ratios that differ only by rounding."""
    return max(2 * spread(logs) / math.sqrt(independent), 1e-5)


class Ratios:
    """The logarithm of each value over its entity's usual one, or with no relation over 1."""

    def __init__(self, field: Field, relation: Relation | None, rows: Mask | None = None) -> None:
        self.frame, self._field, self.relation = field.frame, field, relation
        with np.errstate(all="ignore"):
            logs = np.log(np.abs(field.values / relation.expected if relation else field.values))
        self.known: Mask = np.isfinite(logs) & (True if rows is None else rows)
        self.logs: Floats = np.where(self.known, logs, np.float32("nan"))
        self.usual = thinned(self.logs[self.frame.past])
        self._now = self.logs[self.frame.now]
        self.related = relation is not None
        self.exact = bool(relation) and share(np.abs(self.usual) <= EXACT) >= thresholds.SUBSTANTIAL

    @cached_property
    def centre(self) -> float:
        return median(self.usual)

    @cached_property
    def width(self) -> float:
        """Return how far from the centre most of the usual ratios are."""
        usual = max(2 * spread(self.usual), 2 * EXACT)
        return usual if not self.exact or usual <= 8 * EXACT else 2 * EXACT

    @cached_property
    def _usually_kept(self) -> float:
        return share(np.abs(self.usual) <= self.width)

    def within(self, rows: Mask) -> "Ratios":
        """Return the ratios of one segment, which may have a level of its own."""
        return Ratios(self._field, self.relation, rows)

    def median_shift(self, rows: Mask) -> float:
        """Return the median shift of these rows, or 0 if they are too few."""
        before, now = (present(self.logs[p][rows[p]]) for p in (self.frame.past, self.frame.now))
        enough = min(len(before), len(now)) >= thresholds.LEVEL_ROWS
        return median(now) - median(before) if enough else 0

    def whole_shift(self, rows: Mask | None = None) -> Shift | None:
        """Return the shift of all these rows, if they have kept the shape of their distribution."""
        known = self.known if rows is None else self.known & rows
        now = self._now[known[self.frame.now]]
        counts = self.frame.count(known)[:-1]
        shapes = self.frame.quantiles(self.logs, rows, _SHARES)[:-1][
            counts >= thresholds.FEWEST_ROWS
        ]
        if len(now) < thresholds.LEVEL_ROWS or not len(shapes):
            return None
        usual = np.median(shapes, axis=0)
        gaps = np.vstack([shapes, quantiles(np.sort(now), _SHARES)]) - usual
        sizes = (
            gaps[:, 2] if self.exact else gaps[:, 1:-1].mean(1) if self.related else gaps.mean(1)
        )
        misfits = np.abs(gaps - sizes[:, None]).mean(1)
        noise = 1.2 * float(usual[-1] - usual[0]) / 2 / math.sqrt(len(now))
        # Much smaller batches are noisier than this one, and would hide its shift.
        alike = sizes[:-1][
            counts[counts >= thresholds.FEWEST_ROWS] >= min(len(now), median(counts)) / 2
        ]
        size, error = (
            float(sizes[-1]),
            max(spread(alike if len(alike) else sizes[:-1]), 0.002, 0.6 / len(shapes) ** 2),
        )
        if (
            min(abs(size - median(sizes[:-1][-last:])) for last in (1, thresholds.LATEST_BATCHES))
            < abs(size) / 2
        ):
            return None  # A trend, or a change that has been accepted already.
        if (
            self.related
            and abs(self.centre) * self.frame.steps_since_last > abs(size) * thresholds.GROWTH_SHARE
        ):
            return None  # Running totals go on growing while no batch lands.
        partly = abs(size) >= 1 and self._left_behind(now, median(now) - self.centre)
        if self.exact:
            kept = np.abs(now - median(now)) <= self.width
            if share(kept) / self._usually_kept >= thresholds.EXPLAINED:
                # A rate or an age that goes from 1 to 2 has an exact ratio too, but just one value.
                values = np.unique(self._field.now.values[known[self.frame.now]][kept])
                shown = (
                    len(values) >= thresholds.LEVEL_ROWS or abs(size) >= thresholds.UNIT_SCATTERED
                )
                precision = math.hypot(_precision(now[kept], len(values)), spread(sizes[:-1]))
                return Shift(size, error, True, len(shapes), partly, precision) if shown else None
        if misfits[-1] > min(max(1.5 * misfits[:-1].max(), 2 * noise, 0.05), abs(size) / 3):
            return None
        # Growth that changes slowly, as a running total's does, is best told by the last batch's.
        steps = np.abs(np.diff(sizes[:-1]))[-thresholds.LEARNING_BATCHES :]
        smooth = len(steps) == thresholds.LEARNING_BATCHES and 2 * steps.max() < error
        if smooth and self.frame.steps_since_last < 1.5:
            precision = max(float(steps.max()), noise / 2, EXACT)
            size -= float(sizes[-2])
            return Shift(size, max(error, noise), False, len(shapes), partly, precision)
        return Shift(size, max(error, noise), False, len(shapes), partly)

    def _left_behind(self, now: Floats, size: float) -> bool:
        """Tell whether some rows kept the old unit, so that scaling all would spoil them."""
        by_chance = share((self.usual - self.centre) * np.sign(size) < -abs(size) / 2)
        behind = share((now - self.centre) * np.sign(size) < abs(size) / 2)
        return behind > 2 * by_chance + thresholds.STRAY + thresholds.SUGGESTIVE * math.sqrt(
            by_chance / len(now)
        )

    def partial_shift(self, strays: Mask) -> Shift | None:
        """Return the shift that best turns usual ratios into those of this batch's stray rows."""
        now = self._now
        moved = np.sort(now[strays])
        # Every batch has some strays, close by. Those of a unit change are many, or far out.
        ends = np.searchsorted(moved, moved + 2 * self.width)
        others = ends - np.arange(len(moved)) - 1
        start = int((others * np.abs(moved - self.centre)).argmax())
        cluster = moved[start : ends[start]]
        expected = np.ptp(np.searchsorted(self.usual, [cluster[0], cluster[-1]])) + 0.5
        if (
            surprise(len(cluster) / len(now), expected / (len(self.usual) + 1), len(now))
            < thresholds.SUGGESTIVE
        ):
            return None
        if self.exact:
            far = int(np.count_nonzero(np.abs(moved) >= thresholds.TYPICAL * abs(median(cluster))))
            dense = len(cluster) >= (
                max(thresholds.FEWEST_ROWS, 0.3 * far)
                if abs(median(cluster)) >= 2
                else max(thresholds.HOLD_ROWS, thresholds.EXPLAINED * len(moved))
            )
            others_kept = share(np.abs(present(now[~strays])) <= self.width) / self._usually_kept
            sound = dense and others_kept >= _OTHERS_KEPT
            # These rows may be one entity's, and share its usual move.
            usual = spread(self.usual[np.abs(self.usual) <= self.width])
            precision = math.hypot(_precision(cluster, len(np.unique(cluster))), usual)
            return Shift(median(cluster), EXACT / 2, True, 0, False, precision) if sound else None
        size = self._best_mixture(thinned(now, 1500), median(cluster) - self.centre)
        near = now[np.abs(now - self.centre - size) <= self.width]
        if abs(size) < thresholds.SEPARATION * self.width or len(near) < thresholds.FEWEST_ROWS:
            return None
        if len(near) >= thresholds.USUAL_VALUES and spread(near) < 0.3 * spread(self.usual):
            return None  # A factor keeps the values as varied as they were.
        rest = present(now[~strays])
        between = spread(np.array([median(p) for p in self.frame.split(self.logs) if len(p)][:-1]))
        stayed = abs(median(rest) - self.centre) <= self.width if len(rest) else True
        error = math.hypot(between, 0.75 * self.width / math.sqrt(len(near)), 0.01)
        return Shift(size, error, False, 0) if stayed else None

    def restored(self, rows: Mask, size: float, slack: float) -> bool:
        """Tell whether scaling these rows back makes the batch usual. A shuffle stays odd."""
        low, high = quantiles(self.usual, thresholds.TAILS) + np.array([-EXACT, EXACT])
        before, after = (
            share((logs < low) | (logs > high), ~np.isnan(logs))
            for logs in (self._now, self._now - size * rows)
        )
        return after <= thresholds.LEFT_AFTER_REPAIR * before + slack

    def seen_before(self, rows: Mask) -> bool:
        """Tell whether most of these rows are in the range that their own entity has had."""
        if self.relation is None or self.relation.predictor.measure:
            return False
        past, now, values = self.frame.past, self.frame.now, self._field.values
        entities = self.relation.predictor.at_any_time.first_rows
        low, high = np.full((2, len(values)), np.nan, np.float32)
        np.fmin.at(low, entities[past], values[past])
        np.fmax.at(high, entities[past], values[past])
        inside = (values[now] >= low[entities[now]]) & (values[now] <= high[entities[now]])
        return share(inside, rows) >= _SEEN_BEFORE

    def has_moved(self, size: float, rows: Mask | None) -> bool:
        """Tell whether these rows of any earlier batch were this far that way from the usual."""
        levels = present(self.frame.quantiles(self.logs, rows, [0.5])[:-1, 0])
        return bool(np.any((levels - median(levels)) / size >= 1))

    def added_values(self, rows: Mask) -> bool:
        """Tell whether such values are more common now, which a shuffle cannot cause."""
        now, usual = np.abs(self._field.now.values), np.abs(self._field.usual)
        low, high = quantiles(np.sort(now[rows]), [0.1, 0.9])
        had, has = (share((v >= low) & (v <= high), ~np.isnan(v)) for v in (usual, now))
        return has - had >= thresholds.SUBSTANTIAL * share(rows, ~np.isnan(now))

    def bridged(self, size: float) -> bool:
        """Tell whether rows fill the gap that two units would leave, as a gradual change does."""
        now, usual = ((present(logs) - self.centre) / size for logs in (self._now, self.usual))
        moved = share(now > 0.75)
        between, stayers, movers = (share(np.abs(t - 0.5) <= 0.25) for t in (now, usual, usual + 1))
        return between > 2 * (stayers * (1 - moved) + movers * moved) + moved / 2

    def _best_mixture(self, now: Floats, guess: float) -> float:
        step = self.width / 8
        bins = np.clip(np.rint((self.usual - self.centre) / step), -40, 40).astype(int) + 50
        density = np.convolve(np.bincount(bins, minlength=101), [1, 2, 3, 2, 1], "same")
        density = density / density.sum() + 1e-5
        shifts = guess + step * np.arange(-24, 25) / 2

        def likelihood(logs: Floats) -> Floats:
            return np.asarray(np.interp((logs - self.centre) / step + 50, np.arange(101), density))

        stays, moves = likelihood(now), likelihood(now - shifts[:, None])
        part = np.full((len(shifts), 1), 0.3)
        for _ in range(6):
            mixed = part * moves + (1 - part) * stays
            part = (part * moves / mixed).mean(1, keepdims=True)
        return float(shifts[np.log(mixed).sum(1).argmax()])
