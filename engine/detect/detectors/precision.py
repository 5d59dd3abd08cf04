"""Numbers and times that are suddenly round."""

from collections.abc import Iterator

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.stats.arrays import Mask, share
from driftdesk.engine.detect.stats.encode import STEPS
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.segments import Rise
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding

_CLOCK_STEPS = (60, 3600, 86400)
_MOSTLY_ROUND = 0.6
"""Where more of the usual values are multiples of a step, that step is their own."""


def detect(context: DetectionContext) -> Iterator[Finding]:
    for field in context.comparable("number", "time"):
        if field.name in context.batch.repaired or field.per_batch:
            continue
        among = field.filled & (field.values != 0)
        rises = [
            (rise, step)
            for step, hit in _steps(context, field, among)
            if (
                rise := context.scanner.rise(
                    hit, among, thresholds.ROUNDED, inside=thresholds.IN_SEGMENT, of=field.name
                )
            )
            and _widespread(context, field, rise)
        ]
        if rises:
            strongest = max(rise.excess.share - rise.excess.usual for rise, _ in rises)
            rise, step = next(
                (rise, step)
                for rise, step in reversed(rises)
                if rise.excess.share - rise.excess.usual >= thresholds.MOST * strongest
            )
            cause = catalogue.units.rounded(
                field.name, step, field.family == "time", context.extent(rise)
            )
            yield context.finding(cause, "precision_loss", "warn", [field.name], rise=rise)


def _steps(context: DetectionContext, field: Field, among: Mask) -> Iterator[tuple[float, Mask]]:
    """Yield the steps that values are not usually multiples of, finest first."""
    if field.family == "time":
        seconds = np.where(among, field.values, 1).astype(np.int64)
        last = field.ordered[-2].astype(np.int64)
        for length in _CLOCK_STEPS:
            if len(np.unique(last)) > 1 == len(np.unique(last % length)):
                continue  # Times that are whole steps apart all fall on the step now and then.
            if (
                share((whole := seconds % length == 0)[context.past], among[context.past])
                <= _MOSTLY_ROUND
            ):
                yield length, whole
        return
    if field.calendar:
        return
    past, now = (steps[::-1].cumsum()[::-1] for steps in (field.usual_steps, field.now.steps))
    for level in np.flatnonzero(
        (past <= _MOSTLY_ROUND * past[0]) & (now >= thresholds.FEWEST_ROWS)
    ).tolist():
        usual = past[level] / max(past[0], 1) * now[0]
        if now[level] - usual >= 1.5 * np.sqrt(usual):
            yield STEPS[level] / 1e6, field.sizes >= level


def _widespread(context: DetectionContext, field: Field, rise: Rise) -> bool:
    """Tell whether many values are rounded. One popular round price is a change of mix."""
    counts = np.unique(field.values[context.now][rise.rows], return_counts=True)[1]
    if rise.excess.share >= thresholds.NEARLY_ALL and not rise.where:
        return len(counts) >= 2 or field.family == "time"
    if field.family == "time" and rise.excess.share < thresholds.MINOR:
        return False  # The rows of one large order can all fall on the hour.
    added = rise.extra
    return len(counts) >= thresholds.FEWEST_ROWS and counts.max() <= thresholds.TYPICAL * added
