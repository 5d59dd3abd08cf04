"""A clock that has moved by whole hours, seen in the daily cycle or in the lag to arrival."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.inputs import EarlierBatch, Observed
from driftdesk.engine.detect.stats.arrays import (
    Floats,
    Mask,
    median,
    present,
    quantiles,
    share,
    thinned,
)
from driftdesk.engine.detect.stats.cycle import Cycle
from driftdesk.engine.detect.stats.durations import DAY, FREQUENT, HOUR
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.segments import Slice
from driftdesk.engine.detect.stats.significance import spread
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Fix, Repair
from driftdesk.engine.model.report import Finding

_MOST_SEGMENTS = 24
_EDGES = (0.02, 0.5, 0.98)
"""The start, the middle and the end of a batch's times, less strays."""
_WIDEST_GAP = 26
"""The hours between the two furthest zones."""


@dataclass(frozen=True)
class Shift:
    hours: float
    certain: bool
    where: Slice | None = None


def detect(context: DetectionContext) -> Iterator[Finding]:
    shifted: dict[tuple[float, catalogue.parts.Place], list[tuple[Field, Shift]]] = {}
    for field in context.timestamps():
        if not np.any(field.current % DAY):
            continue  # The time of day is gone, not moved.
        lag = _lag(context, field)
        cycle = Cycle(field) if _spans_days(context, field) else None
        shift = _by_cycle(context, field, cycle, lag) if cycle else None
        if shift and not shift.where and _fallen_behind(context, field):
            continue  # A batch that ends early has only a part of the daily cycle.
        moved = lag and lag.certain and abs(lag.hours) > 1 and not (shift and shift.certain)
        if lag and moved and not only_late(context, field, lag.hours):
            shift = lag
        if shift := shift or _lagging_segment(context, field):
            shifted.setdefault((shift.hours, context.place(shift.where)), []).append((field, shift))
        elif cycle and (finding := _odd_hours(context, field, cycle)):
            yield finding
    for same in shifted.values():
        yield shift_finding(context, [field for field, _ in same], same[0][1])


def stamps(context: DetectionContext) -> Iterator[Finding]:
    """Find a batch's one timestamp that has moved against both the last batch's and the arrival.

    The export may also have been made at another hour, so this neither holds nor repairs.
    """
    if len(context.frame.batches) < thresholds.LEARNING_BATCHES:
        return
    slack = thresholds.ON_SCHEDULE / HOUR
    for field in context.timestamps(per_batch=True):
        offsets = offset(context, field, None)
        if np.isnan(offsets).any():
            continue
        moved, steadiest = min(offsets, key=lambda measured: measured[1])
        hours = round(moved)
        agree = all(
            abs(off - hours) <= max(thresholds.SUGGESTIVE * noise, slack) < abs(hours)
            for off, noise in offsets
        )
        if agree and steadiest <= slack and 1 < abs(hours) <= thresholds.WIDEST_ZONE:
            finding = shift_finding(context, [field], Shift(hours, certain=False))
            yield finding.but(severity="warn", hours=float(hours))


def on_time(context: DetectionContext, field: Field) -> bool:
    """Tell whether the field's clock is certainly not shifted."""
    lag = _lag(context, field)
    fit = Cycle(field).fit() if _spans_days(context, field) else None
    return bool((lag and lag.certain and not lag.hours) or (fit and fit.pinned))


def _spans_days(context: DetectionContext, field: Field) -> bool:
    """Tell whether one batch can show the daily cycle, which an hour's batch cannot."""
    starts = present(field.quantiles([0.5])[:-1, 0])
    return len(starts) < thresholds.FEWEST_BATCHES or not 0 < median(np.diff(starts)) < FREQUENT


def _odd_hours(context: DetectionContext, field: Field, cycle: Cycle) -> Finding | None:
    """Report rows at hours that are usually empty, where no one shift explains them."""
    odd = cycle.odd_hours()
    if len(context.frame.batches) < thresholds.ENOUGH_BATCHES or not context.scanner.rise(
        odd, cycle.events, thresholds.ODD_HOURS
    ):
        return None
    rows = odd[context.now]
    cause = catalogue.times.odd_hours(field.name, share(rows))
    return context.finding(cause, "time_shift", "warn", [field.name], rows=rows)


def _by_cycle(
    context: DetectionContext, field: Field, cycle: Cycle, lag: Shift | None
) -> Shift | None:
    if (whole := cycle.fit()) is None:
        return None
    slices = sorted(context.scanner.slices, key=lambda s: -np.count_nonzero(s.rows[context.now]))
    fits = [
        (fit, segment)
        for segment in slices[:_MOST_SEGMENTS]
        if context.scanner.usable(segment, field.name) and (fit := cycle.fit(segment.rows))
    ]
    shifted = [
        (fit, segment)
        for fit, segment in fits
        if fit.gain >= context.budget.odds(thresholds.SEGMENT_SHIFT_ODDS)
    ]
    if shifted and not context.resized:
        fit, where = max(shifted, key=lambda pair: pair[0].gain * np.sqrt(pair[1].rows.sum()))
        if (rest := cycle.fit(~where.rows)) and rest.pinned:
            return Shift(fit.hours, fit.certain, where)
    if whole.gain < context.budget.odds(thresholds.SHIFT_ODDS):
        return None
    if context.resized and whole.gain < context.budget.odds(thresholds.RESIZED_SHIFT_ODDS):
        return None
    # The cycle cannot tell 14 hours ahead from 10 behind. The lag can.
    days = round((lag.hours - whole.hours) / 24) if lag and abs(lag.hours) <= _WIDEST_GAP else 0
    return Shift(whole.hours + 24 * days, whole.certain)


def _lagging_segment(context: DetectionContext, field: Field) -> Shift | None:
    ahead = context.ahead_of_arrival(field)
    if not context.batch.timed or len(usual := thinned(ahead[context.past])) < thresholds.LAG_ROWS:
        return None
    early, late = quantiles(usual, [0.002, 0.998]).tolist()
    outside = (ahead < early - HOUR / 2) | (ahead > late + HOUR / 2)
    rise = context.scanner.rise(outside, ~np.isnan(ahead), 1, inside=thresholds.RARE, of=field.name)
    if not rise or not rise.where:
        return None
    lag, rest = (_lag(context, field, rows) for rows in (rise.where.rows, ~rise.where.rows))
    moved = lag and lag.certain and abs(lag.hours) > 1 and rest and not rest.hours
    return Shift(lag.hours, True, rise.where) if lag and moved else None


def _lag(context: DetectionContext, field: Field, rows: Mask | None = None) -> Shift | None:
    """Return how far the batch's span of time has moved against its arrival."""
    spans = (_edges(field, rows) - context.arrivals[:, None]) / HOUR
    counts = context.frame.count(field.filled if rows is None else field.filled & rows)
    usable = (counts >= thresholds.SHAPE_ROWS) & ~np.isnan(spans[:, 0])
    if not context.batch.timed or not usable[-1] or usable[:-1].sum() < thresholds.RHYTHM_BATCHES:
        return None
    spans, counts = spans[usable], counts[usable]
    if spans[-1, 0] == spans[-1, 2]:
        return None  # One stamp for the whole file says when it was made, which may change.
    moved = spans - np.median(spans[-8:-1], axis=0)
    errors = np.array([max(spread(moved[:-1, edge]), 0.05) for edge in range(3)])
    errors[1] = max(errors[1], (spans[-1, 2] - spans[-1, 0]) / 16)  # Hourly stamps make it jump.
    errors *= max(1, np.sqrt(median(counts[:-1]) / counts[-1]))
    if errors[1] > thresholds.NO_LAG:
        return None
    hours = float(np.average(moved[-1], weights=errors**-2))
    whole = (
        round(hours) if abs(hours - round(hours)) < thresholds.WHOLE_HOUR else round(hours * 2) / 2
    )
    agree = (
        np.all(np.abs(moved[-1] - whole) <= thresholds.LAG_ERRORS * errors)
        and errors[[0, 2]].max() < thresholds.EDGE_ERROR
    )
    return Shift(whole, bool(agree and np.sum(errors**-2) ** -0.5 <= thresholds.SHIFT_ERROR))


def _edges(field: Field, rows: Mask | None) -> Floats:
    if rows is None:
        return field.quantiles(_EDGES)
    return field.frame.quantiles(field.values, rows, _EDGES)


def only_late(context: DetectionContext, field: Field, hours: float) -> bool:
    """Tell whether the events follow on from the last batch's, so only the delivery moved."""
    if hours > 0 and median(field.current) > context.batch.at.timestamp():
        return False  # No delivery comes before its events.
    if _follows_on(context, field, hours):
        return True
    steps = np.diff(present(field.quantiles(_EDGES).mean(1)))
    steps /= HOUR
    usual, tolerance = (
        median(steps[:-1]),
        min(abs(hours) / 2, max(thresholds.SUGGESTIVE * spread(steps[:-1]), thresholds.WHOLE_HOUR)),
    )
    if usual <= 0 or abs(steps[-1] - usual) <= tolerance:
        return True
    # With no day between them, a whole number of days is a gap or a backlog and no clock.
    return abs(hours) > thresholds.WIDEST_ZONE or (
        abs(hours) < usual
        and abs(steps[-1] - usual * max(round(steps[-1] / usual), 1)) <= tolerance
    )


def _follows_on(context: DetectionContext, field: Field, hours: float) -> bool:
    """Tell whether the events start where the last batch's ended, and not `hours` from there.

    A clock that moves makes them jump, and a backlog does not. The last batch counts even if it
    was flagged for being behind.
    """
    landed = context.baseline.landed
    if landed and any(f.kind == "time_shift" and f.alarming for f in landed[-1].findings):
        return False
    spans = _spans(context, field)
    if len(spans) <= thresholds.FEWEST_BATCHES:
        return False
    gaps = (spans[1:, 0] - spans[:-1, 1]) / HOUR
    noise = max(thresholds.SUGGESTIVE * spread(gaps[:-1]), thresholds.WHOLE_HOUR)
    return bool(abs(gaps[-1] - median(gaps[:-1])) <= min(abs(hours) / 2, noise))


def _fallen_behind(context: DetectionContext, field: Field) -> bool:
    """Tell whether the events follow on from the last batch's, and end hours sooner than usual."""
    spans = _spans(context, field)
    ages = present(spans[:, 2] - spans[:, 1]) / HOUR
    if not context.batch.timed or len(ages) <= thresholds.RHYTHM_BATCHES:
        return False
    hours = float(ages[-1]) - median(ages[:-1])
    return hours > 1 and _follows_on(context, field, hours)


def _spans(context: DetectionContext, field: Field) -> Floats:
    """Return the start, the end and the arrival of each landed batch, and last of this one."""
    batches: list[EarlierBatch | Observed] = [*context.baseline.landed, context.batch]
    return np.array(
        [
            (times.quantiles[1], times.quantiles[-2], one.at.timestamp() if one.timed else np.nan)
            for one in batches
            if (times := one.profile.fields.get(field.name)) and times.quantiles
        ]
    ).reshape(-1, 3)


def offset(context: DetectionContext, field: Field, rows: Mask | None) -> list[tuple[float, float]]:
    """Return the hours that the field is off, against the last batch and against the arrival.

    Each comes with the hours by which it usually varies.
    """
    edges = _edges(field, rows)
    arrivals = [past.at.timestamp() if past.timed else np.nan for past in context.frame.batches]
    arrivals.append(context.batch.at.timestamp() if context.batch.timed else np.nan)
    offsets = []
    for series in (np.diff(edges, axis=0), edges - np.array(arrivals)[:, None]):
        usual = series[:-1][~np.isnan(series[:-1, 0])][-thresholds.LEARNING_BATCHES :]
        if not len(usual):
            offsets.append((np.nan, np.nan))
            continue
        *earlier, now = np.median([*usual, series[-1]] - np.median(usual, 0), axis=1) / HOUR
        offsets.append((float(now), spread(np.array(earlier))))
    return offsets


def shift_finding(
    context: DetectionContext,
    fields: list[Field],
    shift: Shift,
    against: str | None = None,
    either_moved: bool = False,
) -> Finding:
    """Report a shift. `against` is the row's other time, if it was measured from one."""
    names = [field.name for field in fields]
    rows: Mask = (fields[0].filled & shift.where.rows if shift.where else fields[0].filled)[
        context.now
    ]
    cause = catalogue.times.shifted(
        names,
        shift.hours,
        certain=shift.certain,
        offset_dropped=bool(context.refused_rows(names[0]).any()),
        place=context.place(shift.where),
        against=against,
        either_moved=either_moved,
    )
    finding = context.finding(cause, "time_shift", "critical", names, rows=rows, where=shift.where)
    if either_moved:
        return finding.but(fields=[*names, against])
    if not shift.certain:
        return finding
    repairs = []
    for name in names:
        if context.refused_rows(name).any():
            repairs.append(Repair(op="zone", field=name, argument="UTC"))
        undo = f"{-shift.hours:g}"
        repairs.append(
            Repair(op="shift", field=name, argument=undo, where=context.predicate(shift.where))
        )
    return finding.but(hours=float(shift.hours), fix=Fix(repairs=repairs))
