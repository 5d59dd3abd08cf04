"""Single values far beyond all others. They are told with their rows, and never raise an alarm."""

from collections.abc import Iterator

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext, datum
from driftdesk.engine.detect.detectors.entities import leaps
from driftdesk.engine.detect.stats.arrays import at_shares
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.model.report import Example, Finding
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.model.wording import counted, listed


def detect(context: DetectionContext) -> Iterator[Finding]:
    for field in context.comparable("number"):
        if not field.measure or len(field.usual) < thresholds.HOLD_HISTORY_ROWS:
            continue
        low, high = at_shares(field.usual, thresholds.TAILS).tolist()
        reach = thresholds.WILD * max(high - low, abs(high), abs(low))
        if not reach:
            continue
        values = field.now.values
        wild = (values < low - reach) | (values > high + reach)
        if (logs := leaps(context, field)) is not None:
            wild |= logs != 0
        if not wild.any() and not context.batch.profile.fields[field.name].extreme_rows:
            continue
        found = context.finding("outlier", "info", [field.name], "", rows=wild)
        examples = found.examples or _unsampled(context, field, low - reach, high + reach)
        if examples:
            yield _finding(found.but(examples=examples, rows=found.rows or 1), low, high)


def _unsampled(context: DetectionContext, field: Field, low: float, high: float) -> list[Example]:
    """In a large batch, the profile still has the rows of the two extremes."""
    profile = context.batch.profile.fields[field.name]
    extremes = zip(
        profile.extreme_rows, profile.quantiles[:1] + profile.quantiles[-1:], strict=False
    )
    return [
        Example(row=row, values={field.name: f"{value:.15g}"})
        for row, value in extremes
        if not low <= value <= high
    ]


def _finding(found: Finding, low: float, high: float) -> Finding:
    name, count = found.fields[0], found.rows or 1
    seen = sentence(datum(name, [each.values[name] or "" for each in found.examples]))
    rows = listed([str(each.row) for each in found.examples])
    place = f"row {rows}" if count == 1 else f"{counted(count, 'row')}, such as {rows}"
    return found.but(
        message=sentence(f"{name} is far from its usual values in {place}: ", seen, "."),
        expected=sentence("from ", datum(name, low), " to ", datum(name, high)),
        observed=seen,
        action="Give the field a min or a max if such rows should be quarantined.",
    )
