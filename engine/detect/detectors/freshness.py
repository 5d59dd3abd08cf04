"""Events that are dated after their delivery, or long before it."""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.stats.arrays import median, share
from driftdesk.engine.detect.stats.durations import DAY, HOUR, MINUTE
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.significance import spread
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding


def detect(context: DetectionContext) -> Iterator[Finding]:
    for field in context.unexplained("time"):
        tested = (
            field.name == context.contract.event_time and len(field.current) and context.batch.timed
        )
        if tested and (finding := _future(context, field) or _old(context, field)):
            yield finding


def _future(context: DetectionContext, field: Field) -> Finding | None:
    frame = context.frame
    # A date has no zone, so tomorrow's may have begun somewhere.
    slack = HOUR * (
        thresholds.FUTURE_HOURS
        if context.contract.fields[field.name].type == "timestamp"
        else thresholds.WIDEST_ZONE
    )
    ahead = context.ahead_of_arrival(field)
    known, rows = ~np.isnan(ahead), (ahead > slack)[frame.now]
    if not rows.any():
        return None
    if (ahead > slack)[frame.past].any() and not context.scanner.rise(
        ahead > slack, known, thresholds.RARE
    ):
        return None
    many = share(rows) >= thresholds.FUTURE_ROWS and rows.sum() >= min(
        thresholds.FEWEST_ROWS, len(rows)
    )
    furthest = timedelta(seconds=float(ahead[frame.now][rows].max()))
    return context.finding(
        catalogue.times.in_the_future(field.name, share(rows), furthest),
        "future_time",
        "warn" if known[frame.past].any() and many else "info",
        [field.name],
        rows=rows,
    )


def _old(context: DetectionContext, field: Field) -> Finding | None:
    pairs = [
        (past.at.timestamp(), profile.quantiles[-1])
        for past in context.baseline.about(("values", field.name))
        if past.batch and past.timed and (profile := past.profile.fields.get(field.name))
        if profile.quantiles
    ]
    if (
        len(pairs) < thresholds.RHYTHM_BATCHES
        or context.resized
        or (context.contract.snapshot and not field.per_batch)
    ):
        return None
    arrivals, newest = np.array(pairs).T
    lags, step = arrivals - newest, median(np.diff(newest))
    latest = (context.batch.profile.fields[field.name].quantiles or field.current.tolist())[-1]
    lag, usual = (
        context.batch.at.timestamp() - latest,
        max(median(lags), median(lags[-thresholds.LATEST_BATCHES :])),
    )
    # The last of a few events can be well before the end of their period.
    step *= max(1, thresholds.SEGMENT_ROWS / len(field.current))
    late = lag - usual > max(
        context.budget.batch_limit(len(lags)) * spread(lags), thresholds.STALE_STEPS * step, MINUTE
    )
    # A late delivery still brings new events. That it was late is the schedule's business.
    advanced = latest - newest[-1] >= step / 2
    if not late or step <= 0 or (advanced and lag - usual < thresholds.BACKLOG_STEPS * step + DAY):
        return None
    cause = catalogue.times.old_on_arrival(
        field.name, timedelta(seconds=lag), timedelta(seconds=usual)
    )
    rows = context.batch.profile.rows
    return catalogue.finding(cause, "stale", "warn", fields=[field.name], rows=rows)
