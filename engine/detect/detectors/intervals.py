"""Two times of a row, such as a start and an end, that no longer keep their usual distance."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.detectors.clock import Shift, offset, only_late, shift_finding
from driftdesk.engine.detect.stats.arrays import (
    Floats,
    Mask,
    median,
    present,
    quantiles,
    share,
    thinned,
)
from driftdesk.engine.detect.stats.durations import HOUR, MINUTE
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.segments import Slice
from driftdesk.engine.detect.stats.significance import spread
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding

_BINS_AN_HOUR = 12
_REACH = 48 * _BINS_AN_HOUR
_HOURS = np.arange(-24, 25)
_MOST_TIMES = 6
_ZONE_WORDS = {"local", "utc", "gmt"}


def shifted(context: DetectionContext) -> Iterator[Finding]:
    """Find a time that has moved by whole hours against another time of its row."""
    moved = list(_moved_pairs(context))
    # Moving one time back must mend every pair, which among three or more singles it out.
    for name in {field.name for start, end, *_ in moved[1:2] for field in (start, end)}:
        own = [hours if end.name == name else -hours for _, end, hours, _ in moved]
        if len(set(own)) == 1 and all(name in (start.name, end.name) for start, end, *_ in moved):
            start, end, _, where = moved[0]
            culprit, other = (end, start) if end.name == name else (start, end)
            yield shift_finding(context, [culprit], Shift(own[0], True, where), against=other.name)
            return
    yield from (_blame(context, *pair) for pair in moved)


def _moved_pairs(context: DetectionContext) -> Iterator[tuple[Field, Field, int, Slice | None]]:
    for start, end, gaps in _pairs(context):
        if any(context.contract.fields[f.name].type != "timestamp" for f in (start, end)):
            continue
        where, hours = None, _hours(context, gaps, None)
        if not hours:
            odd, known = _odd(context, gaps), ~np.isnan(gaps)
            rise = context.scanner.rise(odd, known, 1, inside=thresholds.IN_SEGMENT)
            if not (where := rise.where if rise else None):
                continue
            hours = _hours(context, gaps, where.rows)
        if hours and not (abs(hours) == 1 and _in_two_zones(context, start, end)):
            yield start, end, hours, where


def shifted_from_arrival(context: DetectionContext) -> Iterator[Finding]:
    """Find a time that has moved by whole hours against a punctual arrival."""
    arrivals = [past.at.timestamp() for past in context.frame.batches if past.batch and past.timed]
    if not context.batch.timed or len(arrivals) < thresholds.ENOUGH_BATCHES:
        return
    if (
        np.ptp(
            np.append(arrivals[-thresholds.LEARNING_BATCHES :], context.batch.at.timestamp()) % HOUR
        )
        > thresholds.ON_SCHEDULE
    ):
        return
    for field in context.timestamps():
        gaps = context.ahead_of_arrival(field)
        if len(usual := thinned(gaps[context.past])) < thresholds.HOLD_HISTORY_ROWS:
            continue
        events = np.unique(present(gaps[context.now]))  # The lines of one order are one event.
        if (outside := _outside(events, usual)) < thresholds.FEWEST_ROWS:
            continue
        hours = _hours(context, gaps, None)
        # A late opening moves only one end of the day, and cannot be shifted back into it.
        if _outside(events - hours * HOUR, usual) > thresholds.UNCOMMON * outside:
            continue
        if abs(hours) > 1 and not only_late(context, field, hours):
            yield shift_finding(context, [field], Shift(hours, True))


def _outside(gaps: Floats, usual: Floats) -> int:
    return int(np.count_nonzero((gaps < usual[0]) | (gaps > usual[-1])))


def broken(context: DetectionContext) -> Iterator[Finding]:
    for start, end, gaps in _pairs(context):
        odd, known = _odd(context, gaps), ~np.isnan(gaps)
        if _in_two_zones(context, start, end):
            odd &= _odd(context, gaps, HOUR) & _odd(context, gaps, -HOUR)
        if rise := context.scanner.rise(odd, known, thresholds.BROKEN_RELATION):
            cause = catalogue.relations.odd_interval(start.name, end.name, context.extent(rise))
            yield context.finding(
                cause, "broken_relation", "warn", [end.name, start.name], rise=rise
            )


def _in_two_zones(context: DetectionContext, start: Field, end: Field) -> bool:
    """Tell whether one may be a local time, which daylight saving moves by an hour."""
    one, other = (context.contract.fields[field.name].timezone for field in (start, end))
    return one != other or bool(_ZONE_WORDS & (context.name_words(start) | context.name_words(end)))


def _pairs(context: DetectionContext) -> Iterator[tuple[Field, Field, Floats]]:
    times = [field for field in context.comparable("time") if not field.per_batch]
    for start, end in combinations(times[:_MOST_TIMES], 2):
        gaps = end.values - start.values
        known = ~np.isnan(gaps)
        enough = np.count_nonzero(known[context.past]) >= thresholds.HOLD_HISTORY_ROWS
        if enough and np.count_nonzero(known[context.now]) >= thresholds.FEWEST_ROWS:
            yield start, end, gaps


def _odd(context: DetectionContext, gaps: Floats, moved: float = 0) -> Mask:
    """Mark the rows far outside the usual distances, or in an order that hardly any had."""
    low, high = quantiles(thinned(gaps[context.past]), thresholds.TAILS).tolist()
    slack = max((high - low) / 2, MINUTE)
    lowest = max(low - slack, -1) if low >= 0 else low - slack
    return np.asarray((gaps < lowest + moved) | (gaps > high + slack + moved))


def _hours(context: DetectionContext, gaps: Floats, rows: Mask | None) -> int:
    """Return the one shift that makes the distances as likely as usual, or else 0."""
    *earlier, now = context.frame.split(gaps, rows)
    if len(last := earlier[-1]) >= thresholds.LEVEL_ROWS and spread(last) < HOUR / 4:
        # A distance that has moved before, as with daylight saving, is measured from where it is.
        earlier = [p for p in earlier if len(p) and abs(median(p) - median(last)) < HOUR / 2]
    if len(usual := np.concatenate(earlier)) < thresholds.USUAL_VALUES or not len(now):
        return 0
    centre = median(usual)

    def bins(values: Floats) -> np.ndarray:
        steps = np.rint((values - centre) * _BINS_AN_HOUR / HOUR)
        return np.asarray(np.clip(steps, -_REACH, _REACH).astype(int) + _REACH)

    counts = np.bincount(bins(usual), minlength=2 * _REACH + 1)
    # The floor keeps a few wild rows from deciding.
    logs = np.log(np.convolve(counts / len(usual), [0.2, 0.6, 0.2], "same") + 1e-4)
    some = now[:: len(now) // 200 + 1]
    scores = logs[bins(some - HOUR * _HOURS[:, None])].sum(1)
    second, best = np.argsort(scores)[-2:]
    typical = logs[bins(usual)]
    fits = scores[best] / len(some) >= typical.mean() - 0.3 - 3 * typical.std() / len(some) ** 0.5
    stayed = (
        share(logs[bins(some)] > logs[bins(some - HOUR * _HOURS[best])] + thresholds.SUGGESTIVE)
        > thresholds.UNCOMMON
    )
    clear = scores[best] - scores[second] >= context.budget.odds(
        thresholds.INTERVAL_ODDS
    ) + 0.1 * len(some)
    if not (_HOURS[best] and clear and fits and not stayed):
        return 0
    # At night every flight is a long one. No earlier batch may have leaned that way.
    gains = [
        (logs[bins(part - HOUR * _HOURS[best])] - logs[bins(part)]) for part in (*earlier, now)
    ]
    apart = gains[-1].sum() > 2 * max(gain.sum() for gain in gains[:-1])
    known = len(earlier) >= thresholds.ENOUGH_BATCHES or spread(usual) < HOUR / 4
    return int(_HOURS[best]) if apart and known else 0


def _blame(
    context: DetectionContext, start: Field, end: Field, hours: int, where: Slice | None
) -> Finding:
    """Report whichever of the two times has also moved against the earlier batches."""
    rows = where.rows if where else None
    readings = [
        (abs(of_start), abs(of_start + hours), min(start_noise, end_noise))
        for (of_start, start_noise), (of_end, end_noise) in zip(
            *(offset(context, field, rows) for field in (start, end)), strict=True
        )
        if abs(of_end - of_start - hours) < abs(hours) / 2
    ]
    # One steady measure must single a time out, and the other may not lean the other way.
    clear = any(
        min(errors) < abs(hours) / 3 and noise <= abs(hours) / 4 for *errors, noise in readings
    )
    votes = {if_end < if_start for if_end, if_start, _ in readings} if clear else set()
    if votes == {False}:
        return shift_finding(context, [start], Shift(-hours, True, where), against=end.name)
    shift = Shift(hours, True, where)
    return shift_finding(context, [end], shift, against=start.name, either_moved=votes != {True})
