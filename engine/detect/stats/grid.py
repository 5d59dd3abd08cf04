"""What a number's last digits say about its unit: whole numbers times 12 are all dozens."""

from collections.abc import Iterator

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.stats import factors
from driftdesk.engine.detect.stats.arrays import Floats, Mask, present, share
from driftdesk.engine.detect.stats.encode import STEPS, millionths, roundness
from driftdesk.engine.detect.stats.factors import Factor
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.significance import largest_gap

_FINER_ROWS = 0.5
"""A grid is finer if this share of the values is off the usual one."""


def common_step(
    field: Field, numbers: Floats, chance: float, rows: Mask | None = None
) -> float | None:
    """Return how much coarser or finer these numbers' grid is than usual, if it is.

    Usual values must have had less than this `chance` to fall on it.
    """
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
    # Values that were converted and then rounded have a grid too. Scaled back, they are less round.
    restored = present(numbers[numbers != 0]) / step
    digits = (np.sort(roundness(values)) for values in (restored, usual * (STEPS[finest] / 1e6)))
    if largest_gap(*digits) > thresholds.LIKE_IF_ONLY:
        return None
    if step < 1:
        return step if share(whole % STEPS[finest] != 0) >= _FINER_ROWS else None
    by_chance = share(usual % step == 0) ** np.count_nonzero(whole)
    return step if by_chance <= chance else None


def off_grid(field: Field, among: Mask) -> Iterator[tuple[Factor, Mask]]:
    """Yield the rows with finer digits than usual, or the coarser ones that a factor would give."""
    finest, levels = _finest(field), field.now.sizes[among[field.frame.now]]
    finer = np.flatnonzero(np.bincount(levels, minlength=1)[:finest] >= thresholds.LEVEL_ROWS)
    if len(finer) and (
        factor := factors.nearest(STEPS[finer[0]] / STEPS[finest], thresholds.SAME_FACTOR)
    ):
        yield factor, (field.sizes < finest)
    round_ones = int(np.count_nonzero(levels >= finest + 2))
    if round_ones < max(thresholds.LEVEL_ROWS, thresholds.UNCOMMON * len(levels)):
        return
    steps, current = (np.rint(v / (STEPS[finest] / 1e6)) for v in (field.values, field.current))
    for factor in (known for known in factors.KNOWN if known.value >= 60 and known.odds >= 0.2):
        multiples = np.count_nonzero((current % factor.value == 0) & (current != 0))
        if multiples >= max(
            thresholds.LEVEL_ROWS, len(current) * (thresholds.TELLTALE + 1 / factor.value)
        ):
            yield factor, steps % factor.value == 0


def _finest(field: Field, rows: Mask | None = None) -> int:
    """Return the step that all usual values but a few are multiples of, as an index of STEPS."""
    past, levels = field.frame.past, field.usual_steps
    if rows is not None:
        among = (np.abs(field.values[past]) > 0) & rows[past]
        levels = np.bincount(field.sizes[past][among], minlength=1)
    return int(np.searchsorted(np.cumsum(levels), thresholds.STRAY * levels.sum()))
