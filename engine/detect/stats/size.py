"""Whether a batch has too few or too many rows, by their number and the time that they cover."""

import math
from dataclasses import dataclass

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.inputs import Observed
from driftdesk.engine.detect.stats.arrays import median
from driftdesk.engine.detect.stats.forecast import Forecast
from driftdesk.engine.detect.stats.frame import Frame
from driftdesk.engine.detect.stats.significance import Budget, spread


@dataclass(frozen=True)
class Size:
    rows: int
    expected: Forecast | None
    unusual: bool = False
    covered: float | None = None
    """The share of the usual span of time that its events cover, where that is too little."""

    @property
    def missing(self) -> float:
        return self.expected.rows - self.rows if self.expected else 0


def size_of(batch: Observed, expected: Forecast | None, frame: Frame, budget: Budget) -> Size:
    rows = batch.profile.size + (batch.carried or 0)
    if expected is None or batch.carried is None:
        return Size(rows, None)
    if not rows and expected.rows >= 2 * thresholds.SIZE_GAP_ROWS:
        return Size(rows, expected, not expected.ever_empty)
    if rows < expected.fewest - thresholds.SIZE_GAP_ROWS:
        return Size(rows, expected, True)
    deviations, limit = expected.deviations(rows), budget.batch_limit(expected.batches)
    fewer = deviations < 0
    least = thresholds.FEWER_ROWS if fewer else thresholds.MORE_ROWS
    if batch.contract.snapshot and fewer:
        least = thresholds.SNAPSHOT_ROWS
    if abs(rows - expected.rows) < max(
        budget.effect(least) * expected.rows, thresholds.SIZE_GAP_ROWS
    ):
        return Size(rows, expected)
    if not fewer:
        return Size(rows, expected, deviations >= limit * thresholds.BUSY_DAY_TAIL)
    # A quiet hour has few rows all through it. A file that was cut short also ends early.
    covered, short = (1, 0) if batch.carried else _coverage(batch, frame)
    early = min(short, -deviations) >= 1 and math.hypot(short, deviations) >= limit + 0.5
    return Size(rows, expected, early or -deviations >= limit, covered if early else None)


def _coverage(batch: Observed, frame: Frame) -> tuple[float, float]:
    """Return the events' span as a share of the usual, and its shortfall in deviations."""
    field = frame.fields.get(batch.contract.event_time or "")
    if not field or field.per_batch or (events := len(np.unique(field.current))) < 2:
        return 1, 0
    # The first and last of n events leave out 2 of n + 1 gaps.
    *earlier, now = (
        float(np.ptp(part)) * (len(part) + 1) / (len(part) - 1) if len(part) > 1 else 0
        for part in field.frame.split(field.values)
    )
    spans = np.log([span for span in earlier if span])
    if len(spans) < thresholds.LEARNING_BATCHES or not now:
        return 1, 0
    usual = median(spans)
    covered = float(np.ptp(field.current)) / math.exp(usual)
    if covered >= 1 - thresholds.FEWER_ROWS:
        return 1, 0
    log_chance = (events - 1) * math.log(covered) + math.log(events - (events - 1) * covered)
    between = (usual - math.log(now)) / max(spread(spans), 0.02)
    return covered, min(math.sqrt(max(-2 * log_chance, 0)), between)
