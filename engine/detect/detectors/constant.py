"""A field that has collapsed to one value, as when a default replaces the real ones."""

from collections.abc import Iterator

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.stats.arrays import commonest, median
from driftdesk.engine.detect.stats.durations import DAY
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.segments import Rise
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding

_DEFAULTS = set(
    """0 -1 999 -999 9999 -9999 99999 999999 unknown default undefined none null n/a na nan - ?
    1970-01-01 1900-01-01 9999-12-31 0001-01-01""".split()
)
_FILLS_SEGMENT = 0.5
"""The smallest rise in a value's share of one segment."""
_LASTING_SHARE = 0.5
"""A default that took several batches to show must fill this share of the rows."""


def collapsed(context: DetectionContext) -> Iterator[Finding]:
    """Find a field that has one value in all rows, or in all of a segment."""
    yield from _detect(context, whole=True)


def defaulted(context: DetectionContext) -> Iterator[Finding]:
    """Find a default in some rows. Rounding makes zeros too, so that is tested first."""
    if not context.resized:
        yield from _detect(context, whole=False)


def _detect(context: DetectionContext, whole: bool) -> Iterator[Finding]:
    for field in context.comparable():
        if not field.per_batch:
            findings = (_examine(context, field, value, whole) for value in field.fastest_growing)
            if finding := next(filter(None, findings), None):
                yield finding


def _examine(context: DetectionContext, field: Field, value: float, whole: bool) -> Finding | None:
    hit = field.values == value
    text = context.text_at(field.name, int(hit[context.now].argmax()))
    plain = f"{value:g}" if field.family == "number" else text.strip().casefold()
    default = (plain[:10] if field.family == "time" else plain) in _DEFAULTS
    midnight = field.family == "time" and not value % DAY  # That is lost precision.
    if (
        not (default or (whole and not midnight))
        or np.count_nonzero(hit[context.now]) < thresholds.LEVEL_ROWS
    ):
        return None
    inside = _FILLS_SEGMENT if default or field.family == "number" else None
    sentinel = default and value != 0 and field.family == "number" and value not in field.usual
    least = thresholds.TELLTALE if sentinel else thresholds.DEFAULTED
    rise = context.scanner.rise(
        hit,
        field.filled,
        least,
        inside=inside,
        of=field.name,
        reaching=thresholds.NEARLY_ALL if whole else 0,
    )
    if not rise and not whole:
        rise = context.scanner.lasting_rise(hit, field.filled, least, field.name)
        rise = rise if rise and rise.excess.share >= _LASTING_SHARE else None
    if rise is None or rise.excess.usual > thresholds.DOMINANT:
        return None
    if not default and not _usually_varied(context, field, rise):
        return None
    if not default and rise.where and _all_rounder(field):
        return None  # Rounding can leave a narrow segment with one value.
    nulls = context.batch.profile.fields[field.name].null_rate
    earlier = context.frame.batches[-1].profile.fields.get(field.name)
    filled_in = earlier and (earlier.null_rate or 0) - (nulls or 0) >= rise.excess.share / 2
    replaces_null = bool(filled_in) and not whole
    return context.finding(
        catalogue.values.constant(field.name, text, replaces_null, context.extent(rise)),
        "constant",
        "critical" if whole and not rise.where else "warn",
        [field.name],
        rise=rise,
    )


def _all_rounder(field: Field) -> bool:
    sizes, now = field.sizes[field.filled], len(field.current)
    return field.family == "number" and median(sizes[-now:]) > median(sizes[:-now]) + 1


def _usually_varied(context: DetectionContext, field: Field, rise: Rise) -> bool:
    """Tell whether these rows had varied values in the earlier batches.

    One customer's big order fills a segment with one value too, and a new one each time.
    """
    *earlier, _ = context.frame.split(field.values, rise.where.rows if rise.where else None)
    tops = [(*commonest(part), len(part)) for part in earlier if len(part) >= thresholds.LEVEL_ROWS]
    shares = [count / rows for _, count, rows in tops]
    # A value that has always led may fill most of a batch. Another one may not fill all of it.
    one_leader = len({value for value, _, _ in tops}) == 1
    replaced = (
        one_leader
        and not rise.where
        and rise.excess.share == 1
        and rise.excess.usual < thresholds.MINOR
    )
    return bool(shares) and (
        median(shares) < thresholds.NEARLY_ALL if replaced else max(shares) < thresholds.DOMINANT
    )
