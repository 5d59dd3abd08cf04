"""Single values far beyond all others. They are a note, unless several come for the first time."""

from collections.abc import Iterator

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.detectors.entities import leaps
from driftdesk.engine.detect.stats.arrays import quantiles
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Example, Finding, Severity


def detect(context: DetectionContext) -> Iterator[Finding]:
    for field in context.comparable("number"):
        if not field.measure or len(field.usual) < thresholds.HOLD_HISTORY_ROWS:
            continue
        low, high = quantiles(field.usual, thresholds.TAILS).tolist()
        reach = thresholds.WILD * max(high - low, abs(high), abs(low))
        if not reach:
            continue
        values = field.now.values
        wild = (values < low - reach) | (values > high + reach)
        several = np.count_nonzero(wild) >= max(
            thresholds.FEWEST_ROWS, thresholds.STRAY * len(wild)
        )
        unheard_of = several and _always_within(context, field, low - reach, high + reach)
        if (logs := leaps(context, field)) is not None:
            wild |= logs != 0
        if not wild.any() and not context.batch.profile.fields[field.name].extreme_rows:
            continue
        examples = context.examples([field.name], wild)
        examples = examples or _unsampled(context, field, low - reach, high + reach)
        if examples:
            rows = context.rows_in_batch(wild) or 1
            seen = [(example.row, example.values[field.name] or "") for example in examples]
            cause = catalogue.levels.outliers(field.name, rows, seen, low, high)
            severity: Severity = "warn" if unheard_of else "info"
            yield catalogue.finding(
                cause, "outlier", severity, fields=[field.name], rows=rows, examples=examples
            )


def _always_within(context: DetectionContext, field: Field, low: float, high: float) -> bool:
    """Tell whether there are enough earlier batches, and no row of them passed these limits."""
    profiles = (
        p.profile.fields.get(field.name) for p in context.baseline.about(("values", field.name))
    )
    ranges = [profile.quantiles for profile in profiles if profile and profile.quantiles]
    inside = all(low <= values[0] and values[-1] <= high for values in ranges)
    return inside and len(ranges) >= thresholds.ENOUGH_BATCHES


def _unsampled(context: DetectionContext, field: Field, low: float, high: float) -> list[Example]:
    """Return the profile's extreme rows, which a large batch's sample may have missed."""
    profile = context.batch.profile.fields[field.name]
    extremes = zip(
        profile.extreme_rows, profile.quantiles[:1] + profile.quantiles[-1:], strict=False
    )
    return [
        Example(row=row, values={field.name: f"{value:.15g}"})
        for row, value in extremes
        if not low <= value <= high
    ]
