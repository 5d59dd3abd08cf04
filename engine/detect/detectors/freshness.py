"""Events that are dated after their delivery, or long before it."""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.age import newest_event
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.inputs import EarlierBatch, Observed
from driftdesk.engine.detect.stats.arrays import Floats, median, present, share
from driftdesk.engine.detect.stats.durations import DAY, HOUR, MINUTE
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.significance import spread
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import FRESHNESS, Finding
from driftdesk.engine.model.sections import duration_of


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
    # Local times east of Greenwich with no zone are always somewhat ahead.
    slack += max(median(usual), 0) if len(usual := present(ahead[frame.past])) else 0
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
    """Report a batch whose newest event is older than is usual on arrival."""
    contract, own = context.contract, context.batch.profile.fields[field.name].quantiles
    earlier = [
        (past, profile.quantiles)
        for past in context.baseline.about(("values", field.name))
        if past.batch and past.timed and (profile := past.profile.fields.get(field.name))
        if profile.quantiles
    ]
    too_few = len(earlier) < thresholds.RHYTHM_BATCHES
    if too_few or not own or contract.freshness or (contract.snapshot and not field.per_batch):
        return None
    arrivals = np.array([past.at.timestamp() for past, _ in earlier])
    oldest, newest = np.array([(times[1], times[-1]) for _, times in earlier]).T
    now, ages = context.batch.at.timestamp(), arrivals - newest
    age, usual = now - own[-1], _usual_age(ages, [past for past, _ in earlier])
    # The last of a few events can be well before the end of their period.
    step = median(np.diff(newest)) * max(1, thresholds.SEGMENT_ROWS / len(field.current))
    # A slow slide widens the spread of the ages, but not that of their changes.
    noise = min(spread(ages), spread(np.diff(ages)))
    allowed = max(
        context.budget.batch_limit(len(ages)) * noise, thresholds.STALE_STEPS * step, MINUTE
    )
    if step <= 0 or age - usual <= allowed:
        return None
    if context.resized and now - own[1] - median(arrivals - oldest) <= allowed:
        return None  # A file that was cut short starts as usual.
    # A late delivery still brings new events. That it was late is the schedule's business.
    advanced = own[-1] - newest[-1] >= step / 2
    only_late = advanced and not _keeps_coming(context, median(np.diff(arrivals)))
    if only_late and age - usual < thresholds.BACKLOG_STEPS * step + DAY:
        return None
    cause = catalogue.times.old_on_arrival(
        field.name, timedelta(seconds=age), timedelta(seconds=usual)
    )
    rows = context.batch.profile.rows
    return catalogue.finding(cause, "stale", "warn", fields=[field.name], rows=rows)


def _usual_age(ages: Floats, batches: list[EarlierBatch]) -> float:
    """The latest ages count only as far as a person has accepted them, or a slide would hide."""
    accepted = [age for age, past in zip(ages, batches, strict=True) if past.baseline_policy]
    latest = median(ages[-thresholds.LATEST_BATCHES :])
    return max(median(ages), min(latest, max(accepted, default=-np.inf)))


def _keeps_coming(context: DetectionContext, interval: float) -> bool:
    """Tell whether the batch came on time after the last, or that one was already behind."""
    last = context.baseline.landed[-1]
    on_time = abs((context.batch.at - last.at).total_seconds() - interval) <= interval / 2
    return on_time or any(f.kind == "stale" and f.fields and f.alarming for f in last.findings)


def declared(context: DetectionContext) -> Iterator[Finding]:
    """Report a batch after which the source's newest event is older than `freshness` allows."""
    contract, batch = context.contract, context.batch
    if not (contract.freshness and contract.event_time and batch.timed):
        return
    name, limit = contract.event_time, duration_of(contract.freshness)
    batches: list[EarlierBatch | Observed] = [*context.baseline.landed, batch]
    seen = [(one.profile.fields.get(name), one.at) for one in batches]
    newest = newest_event(seen, contract.fields[name].type == "date", context.rhythm.calendar)
    if newest and batch.at - newest > limit:
        cause = catalogue.times.older_than_declared(name, batch.at - newest, limit)
        yield catalogue.finding(cause, "stale", "warn", fields=[name], check=FRESHNESS)
