"""A column with the hour or the weekday of a row, which no longer agrees with its timestamp."""

from collections.abc import Iterator

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.stats.arrays import Mask, medians, share
from driftdesk.engine.detect.stats.durations import HOUR
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding

_CYCLES = {"hour": 24, "hr": 24, "weekday": 168, "dow": 168, "week": 168, "day": 168}
"""For a word in a field's name, the hours after which its values may come round again."""


def detect(context: DetectionContext) -> Iterator[Finding]:
    for part in context.comparable("number", "text", "code"):
        cycles = [_CYCLES[word] for word in context.name_words(part) if word in _CYCLES]
        for time in context.comparable("time") if cycles else ():
            wrong, known = _mismatches(context, part, time, min(cycles))
            if share(wrong[context.past], known[context.past]) > thresholds.RARE:
                continue
            if rise := context.scanner.rise(wrong, known, thresholds.BROKEN_RELATION):
                cause = catalogue.relations.not_its_time(part.name, time.name, context.extent(rise))
                names = [part.name, time.name]
                yield context.finding(cause, "broken_relation", "warn", names, rise=rise)
                break


def _mismatches(
    context: DetectionContext, part: Field, time: Field, cycle: int
) -> tuple[Mask, Mask]:
    """Mark the rows that differ from those at the same hour of earlier cycles, and those with any.

    Learning each hour's value needs neither the zone nor the language of the weekdays.
    """
    hours = np.where(time.filled, time.values // HOUR, 0).astype(np.int64)
    past, slot = context.past, hours % cycle
    values = np.where(time.filled, part.values, np.float32("nan"))
    usual = medians(values[past], slot[past], cycle)
    # A slot that only one cycle has filled agrees with itself, whatever the column means.
    seen = np.unique(hours[past][~np.isnan(values[past])])
    usual[np.bincount(seen % cycle, minlength=cycle) < 2] = np.nan
    known = ~np.isnan(values) & ~np.isnan(usual[slot])
    wrong = values != usual[slot]
    if cycle == 24:  # Daylight saving moves a local hour by one.
        wrong &= (values != usual[(slot + 1) % cycle]) & (values != usual[slot - 1])
    return wrong & known, known
