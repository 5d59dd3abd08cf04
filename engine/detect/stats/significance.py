"""How unlikely a measurement is, given sampling noise and the variation between batches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.stats.arrays import Floats, Ints, median


@dataclass(frozen=True)
class Budget:
    """One chance of a false alarm for a whole batch, shared out over all its tests."""

    sensitivity: str
    fields: int

    def limit(self, batches: int, segments: int = 1) -> float:
        """Return the deviations that a test of one field must reach, with this much history."""
        return _limit(
            self.sensitivity, self.fields * thresholds.TESTS_PER_FIELD * segments, batches
        )

    def batch_limit(self, batches: int) -> float:
        """Return the deviations that a test of the whole delivery must reach. There are few."""
        return _limit(self.sensitivity, thresholds.TESTS_PER_BATCH, batches)

    def chance(self, tests: int = 1) -> float:
        """Return the probability that a test of one field must be below, where it is exact."""
        budget = thresholds.FALSE_ALARMS[self.sensitivity]
        return budget / (self.fields * thresholds.TESTS_PER_FIELD * tests)

    def odds(self, least: float) -> float:
        """Return the log odds that a diagnosis needs.

        A batch is never held on less than `least`.
        """
        budgets = thresholds.FALSE_ALARMS
        return least + max(math.log(budgets["normal"] / budgets[self.sensitivity]), 0)

    def effect(self, least: float) -> float:
        """Return the smallest change that matters."""
        return least * thresholds.EFFECT_SCALES[self.sensitivity]


@lru_cache(maxsize=1024)
def _limit(sensitivity: str, tests: int, batches: int) -> float:
    normal = -NormalDist().inv_cdf(thresholds.FALSE_ALARMS[sensitivity] / tests)
    # The first term of Student's correction, since the spread is itself an estimate.
    return normal * (1 + (normal**2 + 1) / (4 * max(batches, 10)))


@dataclass(frozen=True)
class Excess:
    """The share of the last batch's rows that have some property, against the earlier ones'."""

    share: float
    usual: float
    highest: float
    """Of the earlier batches, outliers aside."""
    deviations: float
    batches: int

    def matters(self, least: float) -> bool:
        return self.share - self.usual >= least and self.share - self.highest >= least / 2


def excess(
    hits: Ints | Floats, totals: Ints | Floats, peers: Sequence[Ints] = (), at_least: float = 0
) -> Excess:
    """Compare the last batch's share with the earlier ones'. Both arrays are counts per batch.

    The usual share is the highest of the overall one, the latest one, and that of each group of
    `peers`: the batches from the same hour or weekday. It is `at_least` this.
    """
    size, had = float(totals[-1]), totals[:-1] > 0
    now = float(hits[-1]) / max(size, 1)
    found, rows = hits[:-1][had].astype(float), totals[:-1][had].astype(float)
    if not len(rows) or not size:
        return Excess(now, now, now, 0, 0)
    batches = len(rows)
    steadied = (found + 5 * median(found / rows)) / (rows + 5)
    recent = median(steadied[-thresholds.LATEST_BATCHES :])
    kept = np.argsort(steadied)[: batches - batches // thresholds.ODD_BATCH]
    found, rows = found[kept], rows[kept]
    pooled = float(found.sum() / rows.sum())
    # On the arcsine scale sampling noise is 1/n at any share. What is left is between batches.
    angles = 2 * np.arcsin(np.sqrt(found / rows))
    weights = np.minimum(rows, median(rows))
    squares = (angles - angles @ weights / weights.sum()) ** 2
    between = 1.3 * max(float((squares - 1 / rows) @ weights / weights.sum()), 0)
    between += (0.25 / batches) ** 2
    usual = max(pooled, recent, at_least)
    for group in peers:
        if len(group := group[had[group]]):
            shares = np.sort((hits[group] + pooled) / (totals[group] + 1))
            usual = max(usual, float(shares[(len(shares) - 1) // 2]))
    noise = surprise(now, max(usual, 0.5 / (rows.sum() + 1)), size)
    deviations = noise / math.sqrt(1 + size / rows.sum() + size * between)
    return Excess(now, usual, float(steadied[kept[-1]]), deviations, batches)


def lasting_excess(hits: Ints, totals: Ints, length: int) -> Excess:
    """Compare the last `length` batches together with every earlier run of as many.

    Real feeds have spells, such as nights, so those runs say how much more than chance one varies.
    """
    size, before = float(totals[-length:].sum()), float(totals[:-length].sum())
    now, usual = float(hits[-length:].sum()) / size, (hits[:-length].sum() + 0.5) / (before + 1)
    found, rows = (np.convolve(n[:-length], np.ones(length), "valid") for n in (hits, totals))
    found, rows = found[rows > 0], rows[rows > 0]
    if not len(rows):
        return Excess(now, now, now, 0, 0)
    dispersion = float(np.mean((found - usual * rows) ** 2 / (rows * usual * (1 - usual))))
    deviations = surprise(now, usual, size) / math.sqrt(max(dispersion, 1) * (1 + size / before))
    highest = float((found / np.maximum(rows, size / 2)).max())
    return Excess(now, float(usual), highest, deviations, len(hits) - length)


def surprise(now: float, usual: float, rows: float) -> float:
    """Return the root deviance: how many deviations of sampling a share is above the usual."""
    if now <= usual:
        return 0
    rest = (1 - now) * math.log((1 - now) / (1 - usual)) if now < 1 else 0
    return math.sqrt(max(2 * rows * (now * math.log(now / usual) + rest), 0))


def spread(values: Floats) -> float:
    """Return a standard deviation that one value in ten cannot move."""
    away = np.sort(np.abs(values - median(values)))
    return float(away[int(0.8 * (len(away) - 1) + 0.5)]) / 1.28


def departure(earlier: Floats, now: float, least_noise: float) -> tuple[float, float]:
    """Return how far a reading is from what is usual, and as how many deviations.

    Both the level of all earlier readings and that of the latest are usual.
    """
    levels = (median(earlier), median(earlier[-thresholds.LATEST_BATCHES :]))
    gap = min((now - level for level in levels), key=abs)
    return gap, abs(gap) / max(spread(earlier), least_noise)


def largest_gap(ordered: Floats | Ints, other: Floats | Ints) -> float:
    """Return the Kolmogorov-Smirnov distance of two sorted samples."""
    if not len(ordered) or not len(other):
        return 1
    points = np.concatenate([ordered[:: len(ordered) // 50 + 1], other[:: len(other) // 50 + 1]])
    below = [np.searchsorted(sample, points, "right") / len(sample) for sample in (ordered, other)]
    return float(np.abs(below[0] - below[1]).max())


def jensen_shannon(counts: Floats | Ints, other: Floats | Ints) -> float:
    """Return the distance between two histograms, from 0 to 1."""
    shares = np.array([counts / counts.sum(), other / other.sum()]) + 1e-12
    return math.sqrt(max(float((shares * np.log2(shares / shares.mean(0))).sum()) / 2, 0))
