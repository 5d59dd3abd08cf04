"""How unusual the last of a series of readings is, whatever their unit and their sign."""

import math
from collections.abc import Sequence

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.inputs import EarlierBatch
from driftdesk.engine.detect.stats.arrays import Floats, median
from driftdesk.engine.detect.stats.rhythm import Rhythm
from driftdesk.engine.detect.stats.significance import spread

_LARGE = 30
"""The logarithm of a count so large that the forecaster expects no noise of counting in it."""


def forecast_of(
    values: Floats, rhythm: Rhythm, earlier: Sequence[EarlierBatch]
) -> tuple[float, float, int]:
    """Return the last value's forecast, its deviations from it, and the batches tested."""
    noise, level = spread(values[:-1]), abs(median(values[:-1]))
    # The forecaster works on the logarithms of counts. The inverse hyperbolic sine is that for a
    # series that keeps well clear of zero, and is a straight line for one that comes near it.
    bend = max(noise * (noise / max(level, noise, 1e-300)), level * 1e-3)
    bend = bend or float(np.abs(values[:-1]).mean()) or abs(float(values[-1])) * 1e-3 or 1
    sizes = np.exp(np.clip(np.arcsinh(values / bend), -_LARGE / 2, _LARGE) + _LARGE).tolist()
    expected = rhythm.size(earlier, sizes)
    assert expected is not None
    usual = bend * math.sinh(math.log(expected.rows) - _LARGE)
    return usual, expected.deviations(sizes[-1]), expected.batches


def ranges_beyond(values: Floats) -> float:
    """Measure how far the last value is outside all earlier ones, in widths of their range."""
    earlier, now = values[:-1], float(values[-1])
    if len(earlier) < thresholds.ENOUGH_BATCHES or not (width := float(np.ptp(earlier))):
        return 0
    return max(now - float(earlier.max()), float(earlier.min()) - now) / width


def within_counting_noise(values: Floats, rows: Floats, usual: float, *, adds_up: bool) -> bool:
    """A count or a share of rare rows can sit at zero for weeks, and a few are still no news."""
    now, usual = float(values[-1]), max(usual, 0)
    if adds_up and np.all(values == np.rint(values)):
        return _by_chance(math.sqrt(now) - math.sqrt(usual))
    # A share gives a whole number of rows, which a small mean does not. Where some rows are null
    # it does not either, but a rare one then shows by being zero at times.
    exact = np.allclose(values * rows, np.rint(values * rows), rtol=0, atol=1e-6)
    if values.max() <= 1 and (exact or not values[:-1].all()):
        angle = math.asin(math.sqrt(now)) - math.asin(math.sqrt(min(usual, 1)))
        return _by_chance(angle * math.sqrt(rows[-1]))
    return False


def follows_its_rows(totals: Floats, rows: Floats, usual: float) -> bool:
    """Tell whether a total is off only for a few rows more or less, each of the usual amount."""
    amounts = totals / rows
    if not (typical := median(amounts[:-1])):
        return False
    ordinary = abs(amounts[-1] - typical) <= max(
        thresholds.BEYOND_CHANCE * spread(amounts[:-1]), thresholds.MINOR * typical
    )
    return bool(ordinary) and _by_chance(math.sqrt(rows[-1]) - math.sqrt(max(usual, 0) / typical))


def _by_chance(gap: float) -> bool:
    """On the scale of square roots the noise of counting is a half, at any level."""
    return 2 * abs(gap) < thresholds.BEYOND_CHANCE
