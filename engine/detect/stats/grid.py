"""What a number's last digits say about its unit: whole numbers times 12 are all dozens."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.stats import factors
from driftdesk.engine.detect.stats.arrays import Floats, Ints, Mask, present, share
from driftdesk.engine.detect.stats.encode import STEPS, millionths, roundness
from driftdesk.engine.detect.stats.factors import Factor, Interval
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.significance import largest_gap, surprise

_FINER_ROWS = 0.5
"""A grid is finer if this share of the values is off the usual one."""
_GAPS = 0.9
"""Digits show a factor only if at most this share of all numbers could be its multiples."""
_MOST_VALUES, _MOST_CANDIDATES = 300, 20_000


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


def dividing_conversion(field: Field, numbers: Floats, measured: Interval) -> Factor | None:
    """Return a common conversion in the interval that these few numbers are all multiples of."""
    whole, grid = millionths(numbers), float(STEPS[_finest(field)])
    inside = (known for known in factors.LARGE_AND_COMMON if known.value in measured)
    return next((factor for factor in inside if not np.any(whole % (factor.value * grid))), None)


def comes_back_round(field: Field, numbers: Floats, factor: float, rows: Mask | None) -> bool:
    """Tell whether undoing a factor brings back the round values that the field usually has.

    Any other factor near it would scatter the last digits.
    """
    whole = np.unique(np.abs(millionths(numbers / factor)))
    if len(whole := whole[whole > 0]) < thresholds.LEVEL_ROWS:
        return False
    past, unit = field.frame.past, _last_digit(whole)
    among = (np.abs(field.values[past]) > 0) & (True if rows is None else rows[past])
    usual = STEPS[field.sizes[past][among]]
    shares = {n: share(whole % (n * unit) == 0) for n in (5, 10, 100)}
    return any(
        surprise(found, 1 / n, len(whole)) >= thresholds.BEYOND_CHANCE
        and share(usual >= n * unit) >= found / 2
        for n, found in shares.items()
    )


def _last_digit(whole: Ints) -> int:
    """Return the largest power of ten that divides all of these."""
    return int(STEPS[::2][np.gcd.reduce(whole) % STEPS[::2] == 0][-1])


def is_rounding(field: Field, texts: pa.Array, step: float) -> bool:
    """Tell whether a grid of `step` times the usual one is just the last digit that is written."""
    fractions = pc.replace_substring_regex(texts.drop_null(), r"^[^.]*(\.0$|\.)?", "")
    decimals = pc.max(pc.utf8_length(fractions)).as_py() or 0
    return math.isclose(step * STEPS[_finest(field)], 10 ** (6 - decimals))


def factor_in_digits(
    field: Field, numbers: Floats, measured: Interval, chance: float, rows: Mask | None = None
) -> Factor | None:
    """Find the factor in the interval whose reversal puts every number back on the usual grid.

    Hundredths times 35.31 lie 0.3531 apart, but for rounding. Each number rules out some factors,
    and a few dozen leave only the true one. The `chance` of any other must be below this.
    """
    whole = np.unique(np.abs(millionths(numbers)))
    whole, finest = whole[whole > 0], _finest(field, rows)
    if len(whole) < thresholds.SEGMENT_ROWS or not finest:
        return None
    grid, written = STEPS[finest], _last_digit(whole)
    slack = 0.5001 * written
    lows, highs = np.array([[max(measured.low * grid, written / _GAPS)], [measured.high * grid]])
    values = whole[:: len(whole) // _MOST_VALUES + 1]
    for value in values.tolist():
        first = np.maximum(np.ceil((value - slack) / highs), 1)
        counts = np.maximum(np.floor((value + slack) / lows) - first + 1, 0).astype(int)
        if not 0 < counts.sum() <= _MOST_CANDIDATES:
            return None
        steps = np.repeat(first - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        lows = np.maximum(lows.repeat(counts), (value - slack) / steps)
        highs = np.minimum(highs.repeat(counts), (value + slack) / steps)
    # Whatever fits a factor also fits its half, so the largest is the one.
    low, high = float(lows.max()), float(highs[lows.argmax()])
    candidates = values[-1] / written * math.log(measured.high / measured.low)
    # Every whole number is within a half of a multiple of 1.25, so the chance is counted.
    others, step = values[:, None] + written * np.arange(1, 9), (low + high) / 2
    passing = share((np.abs(others - np.rint(others / step) * step) <= 1.001 * slack).ravel())
    by_chance = candidates * max(passing, written / low) ** len(values)
    sure = low <= high and by_chance <= chance
    return Interval(low / grid, high / grid).simplest if sure else None


def off_grid(field: Field, among: Mask) -> Iterator[tuple[Factor, Mask]]:
    """Yield the rows with finer digits than usual, or the coarser ones that a factor would give."""
    finest, levels = _finest(field), field.now.sizes[among[field.frame.now]]
    finer = np.flatnonzero(np.bincount(levels, minlength=1)[:finest] >= thresholds.LEVEL_ROWS)
    if len(finer) and (
        factor := factors.nearest(STEPS[finer[0]] / STEPS[finest], thresholds.SAME_FACTOR)
    ):
        yield factor, (field.sizes < finest)
    if np.count_nonzero(levels >= finest + 2) < thresholds.LEVEL_ROWS:
        return
    grid = STEPS[finest] / 1e6
    current = np.rint(field.current / grid)
    for factor in factors.LARGE_AND_COMMON:
        multiples = np.count_nonzero((current % factor.value == 0) & (current != 0))
        beyond_chance = surprise(multiples / len(current), 1 / factor.value, len(current))
        if multiples >= thresholds.LEVEL_ROWS and beyond_chance >= thresholds.BEYOND_CHANCE:
            yield factor, np.rint(field.values / grid) % factor.value == 0


def _finest(field: Field, rows: Mask | None = None) -> int:
    """Return the step that all usual values but a few are multiples of, as an index of STEPS."""
    past, levels = field.frame.past, field.usual_steps
    if rows is not None:
        among = (np.abs(field.values[past]) > 0) & rows[past]
        levels = np.bincount(field.sizes[past][among], minlength=1)
    return int(np.searchsorted(np.cumsum(levels), thresholds.STRAY * levels.sum()))
