"""How many rows a batch should have, from whichever rhythm has best predicted the earlier ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.stats.arrays import Floats, Ints, median, present, quantiles
from driftdesk.engine.detect.stats.calendar import Occasion
from driftdesk.engine.detect.stats.durations import DAY, HOUR, WEEK

_FRACTION = 1 / 3
"""In its first week, a batch is cut short below this share of the smallest one so far."""
_TESTED = 48
"""A rhythm's error is measured on this many of the latest batches."""


@dataclass(frozen=True)
class Forecast:
    rows: float
    error: float
    """The standard deviation of the logarithm."""
    slot: str
    """What the batches that it rests on have in common: `weekday`, `hour`, `week_hour` or `any`."""
    batches: int
    ever_empty: bool
    fewest: float = 0
    """Fewer rows than this are too few, however uncertain the forecast is."""

    def deviations(self, rows: float) -> float:
        return math.log((rows + 1) / (self.rows + 1)) / self.error


@dataclass(frozen=True)
class _Fit:
    levels: Floats
    """For each batch, the logarithm of the size that the ones before it predict."""
    error: float
    slot: str
    tested: int
    """How many misses the error was measured on."""


def forecast(
    rows: Sequence[float],
    times: Floats,
    occasions: Sequence[Occasion | None],
    snapshot: bool,
    accepted: Sequence[int] = (),
) -> Forecast | None:
    """Forecast the size of the batch under test, which is last in each argument.

    `times` are on the local clock, and NaN for a sample. `accepted` has the positions of the latest
    batches that a person accepted.
    """
    if (batches := len(rows) - 1) < 1:
        return None
    sizes = np.log(np.array(rows) + 1.0)
    ordinary = np.where([day == "holiday" for day in occasions], np.nan, sizes)
    ordinary[-1] = np.nan
    if fits := sorted(_fits(ordinary, times), key=lambda fit: fit.error):
        # Of rhythms that have predicted about as well, the batch need only fit one.
        rivals = [fit for fit in fits if fit.error <= thresholds.RIVAL_RHYTHM * fits[0].error]
        best = min(rivals, key=lambda fit: abs(fit.levels[-1] - sizes[-1]))
        level = float(best.levels[-1])
        error, slot = best.error * float(_noise(best.levels[-1:])[0]), best.slot
        low, high = _plausible(sizes, times, occasions, best.levels)
        misses = np.nan_to_num(sizes - best.levels)
        for miss in misses[list(accepted)].tolist():  # It is usual for as far as it has lasted.
            lasting = level + float(np.clip(misses[-2], min(miss, 0), max(miss, 0)))
            low, high = min(low, lasting), max(high, lasting)
        level, tested = min(max(float(sizes[-1]), low), high), best.tested
    else:
        level, error, slot, tested = median(sizes[:-1]), float(np.ptp(sizes[:-1])), "any", batches
    landed = present(times[:-1])
    if len(landed) < thresholds.ENOUGH_BATCHES:
        # A short history can look steady by luck, but hardly five times over and to the percent.
        steady = batches >= thresholds.RHYTHM_BATCHES and np.ptp(sizes[:-1]) < thresholds.STRAY
        error = max(error, (0.6 if not steady else 0.05 if snapshot else 0.25) / batches)
    if len(landed) and _weekday(times[-1:])[0] in (0, 5, 6) and not snapshot:
        first_weekend = DAY < times[-1] - landed[0] < WEEK
        error = max(
            error, first_weekend * (0.4 if len(landed) > thresholds.ENOUGH_BATCHES else 0.2)
        )
    usual = math.exp(level) - 1
    fewest = 0 if occasions[-1] == "holiday" else _fewest(rows[:-1], times)
    # Events come by chance, with at least some of Poisson's noise. The rows of a table do not.
    floor = max(0.003, 0.5 / (usual + 1)) if snapshot else max(0.015, 0.5 / math.sqrt(usual + 1))
    return Forecast(usual, max(error, floor), slot, tested, not all(rows[:-1]), fewest)


def _fewest(rows: Sequence[float], times: Floats) -> float:
    """Return a limit from a history that only grows, or that is too short to show its noise."""
    steps = np.diff(rows)
    if len(rows) >= thresholds.LEARNING_BATCHES:
        grows = steps.min() >= 0 and np.count_nonzero(steps) >= thresholds.RHYTHM_BATCHES
        return rows[-1] * (1 - thresholds.SNAPSHOT_ROWS) if grows else 0
    # A first night or a first weekend can be that small, and be right.
    daily = len(rows) > 1 and np.all(~(np.diff(times) < DAY / 2))
    return min(rows) * _FRACTION if daily and _weekday(times[-1:])[0] < 5 else 0


def _plausible(
    sizes: Floats, times: Floats, occasions: Sequence[Occasion | None], levels: Floats
) -> tuple[float, float]:
    """Return the range of the forecast, widened by what the rhythm cannot know of this day."""
    level, today = float(levels[-1]), occasions[-1]
    options = [level]
    if today:
        alike = present((sizes - levels)[:-1][np.array([day == today for day in occasions[:-1]])])
        options += (level + alike).tolist()
        if len(alike) >= thresholds.FEWEST_BATCHES and today != "holiday":
            options.remove(level)
    ago = times[-1] - times[:-1]
    same_time = np.abs((ago + DAY / 2) % DAY - DAY / 2) < HOUR * 2 / 3
    # A peak on a day of the month, such as a billing run, shows the first time.
    daily = np.count_nonzero(ago < WEEK) <= thresholds.ENOUGH_BATCHES
    days = np.nan_to_num(times // DAY).astype("datetime64[D]")
    of_month = days - days.astype("datetime64[M]")
    peaks = present(
        (sizes - levels)[:-1][(of_month[:-1] == of_month[-1]) & (ago > WEEK) & (same_time | daily)]
    )
    options += (level + peaks[peaks > math.log(2)]).tolist()
    if today == "holiday":
        quietest = min([level, *sizes[:-1][same_time & (ago < 2 * WEEK)].tolist()])
        options.append(quietest + math.log(thresholds.HOLIDAY_SIZE))
    if not daily and not np.any(ago > 3 * WEEK):
        # A frequent feed needs weeks to show its week. Until then, one example has to do.
        weeks_ago = same_time & (np.rint(ago / DAY) % 7 == 0) & (ago > DAY)
        options += sizes[:-1][weeks_ago].tolist()
    return min(options), max(options)


def _fits(sizes: Floats, times: Floats) -> Iterator[_Fit]:
    everything = np.zeros(len(sizes), int)
    yield from _fit(sizes, everything, 14, "any")
    # A sample has no arrival time, so it can only show the general level.
    sizes = np.where(np.isnan(times), np.nan, sizes)
    times = np.where(np.isnan(times), times[-1], times)
    yield from _fit(sizes, everything, 3, "any")
    step = median(np.diff(times)[-_TESTED:])
    if step > DAY / 2 + HOUR:
        # A weekend's data may be delivered the morning after.
        for delay in (0, DAY):
            yield from _fit(sizes, (_weekday(times - delay) > 4).astype(int), 5, "any")
        yield from _fit(sizes, _weekday(times), 3, "weekday")
        return
    # Slots are counted back from this arrival, so that one at 05:59 is like one at 06:01.
    unit = 900 if step < HOUR / 2 else HOUR
    back = np.rint((times[-1] - times) / unit).astype(int)
    hour = back % (DAY // unit)
    rhythms = [(hour, "hour"), (back % (WEEK // unit), "week_hour")]
    for delay in (-8, 0, 8):  # Where no zone is declared, the weekend starts at an unknown hour.
        rhythms.append((2 * hour + (_weekday(times - delay * HOUR) > 4), "week_hour"))
    for slots, name in rhythms:
        yield from _fit(sizes, slots, 3, name, carried=(0, 0.5, 1))


def _fit(
    sizes: Floats, slots: Ints, memory: int, slot: str, carried: Sequence[float] = (0,)
) -> Iterator[_Fit]:
    """Predict each size as its slot's recent median, plus a `carried` part of the last miss."""
    rows = np.append(np.flatnonzero(~np.isnan(sizes)), len(sizes) - 1)
    rows = rows[np.argsort(slots[rows], kind="stable")]
    back = np.arange(len(rows))[:, None] - np.arange(1, memory + 1)
    same = (back >= 0) & (slots[rows][np.maximum(back, 0)] == slots[rows][:, None])
    earlier, count = np.sort(np.where(same, sizes[rows][np.maximum(back, 0)], np.nan)), same.sum(1)
    positions = np.arange(len(rows))
    usual = (earlier[positions, (count - 1) // 2] + earlier[positions, count // 2]) / 2
    base = np.full(len(sizes), np.nan)
    base[rows] = usual
    if np.isnan(base[-1]):
        return
    last_miss = np.append(0, np.where(np.isnan(sizes - base), 0, sizes - base)[:-1])
    for part in carried:
        levels = base + part * last_miss
        misses = present(np.abs(sizes - levels) / _noise(levels))[-_TESTED:]
        if len(misses) >= thresholds.RHYTHM_BATCHES:
            typical, high = quantiles(np.sort(misses), [0.68, 0.89]).tolist()
            yield _Fit(levels, max(typical, high / 1.6), slot, len(misses))


def _noise(levels: Floats) -> Floats:
    """Return how much noisier a batch of each size is than a large one."""
    return np.asarray(np.sqrt(1 + 30 * np.exp(-levels)))


def _weekday(times: Floats) -> Ints:
    return np.asarray((times // DAY + 3) % 7, int)
