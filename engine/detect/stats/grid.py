"""What a number's last digits say about its unit: whole numbers times 12 are all dozens."""

from collections.abc import Iterator

import numpy as np

from driftdesk.engine.detect.stats import factors
from driftdesk.engine.detect.stats.arrays import Floats, Mask, present, share
from driftdesk.engine.detect.stats.encode import STEPS, millionths
from driftdesk.engine.detect.stats.factors import Factor
from driftdesk.engine.detect.stats.frame import Field


def common_step(field: Field, numbers: Floats, rows: Mask | None = None) -> float | None:
    """How much coarser or finer these numbers' grid is than usual in such `rows`, if it is."""
    whole = np.unique(millionths(numbers))
    if len(whole) < 6:
        return None
    finest, divisor = _finest(field, rows), np.gcd.reduce(whole)
    step = float(divisor / STEPS[finest])
    if finest == 0 or divisor == 1 or 0.2 < step < 2:
        return None
    # Converted readings have a grid of their own: a tenth of a degree Celsius is 0.18 Fahrenheit.
    past = field.frame.past
    usual = field.usual if rows is None else present(field.values[past][rows[past]])
    usual = np.rint(usual[usual != 0] / (STEPS[finest] / 1e6))
    return None if step > 1 and share(usual % step == 0) >= 0.9 else step


def off_grid(field: Field, among: Mask) -> Iterator[tuple[Factor, Mask]]:
    """The rows with finer digits than usual, or the coarser ones that a factor would give."""
    finest, levels = _finest(field), field.now.sizes[among[field.frame.now]]
    finer = np.flatnonzero(np.bincount(levels, minlength=1)[:finest] >= 5)
    if len(finer) and (factor := factors.nearest(STEPS[finer[0]] / STEPS[finest], 0.001)):
        yield factor, (field.sizes < finest)
    round_ones = int(np.count_nonzero(levels >= finest + 2))
    if round_ones < max(5, 0.1 * len(levels)):
        return
    steps, current = (np.rint(v / (STEPS[finest] / 1e6)) for v in (field.values, field.current))
    for factor in (each for each in factors.KNOWN if each.value >= 60 and each.odds >= 0.2):
        multiples = np.count_nonzero((current % factor.value == 0) & (current != 0))
        if multiples >= max(5, len(current) * (0.02 + 1 / factor.value)):
            yield factor, steps % factor.value == 0


def _finest(field: Field, rows: Mask | None = None) -> int:
    """The step that all usual values but a few are multiples of, as an index of STEPS."""
    past = field.frame.past
    among = (np.abs(field.values[past]) > 0) & (True if rows is None else rows[past])
    levels = np.bincount(field.sizes[past][among], minlength=1)
    return int(np.searchsorted(np.cumsum(levels), 0.02 * levels.sum()))
