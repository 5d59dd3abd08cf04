"""Text that has been cut short, lost its leading zeros, or is written in a new style."""

from collections.abc import Iterator

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.stats.arrays import Ints, Mask, commonest, share
from driftdesk.engine.detect.stats.encode import Trait
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.segments import Rise
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Fix, Repair
from driftdesk.engine.model.report import Finding
from driftdesk.engine.system import sql

_RESPELLED_ROWS = 0.5
"""A harmless spelling is noted once it has taken this share of the rows."""
_NEW_AT_ONE_LENGTH = 0.5
"""Known values were cut if this share of the new ones has one length."""
_SERIAL = 0.5
"""A field is a serial number if more than this share of its last batch was new."""


def detect(context: DetectionContext) -> Iterator[Finding]:
    for field in context.comparable("text"):
        if context.contract.fields[field.name].type != "string" or field.per_batch:
            continue
        if not field.novel[context.now].any() or field.name in context.batch.repaired:
            continue
        if (
            finding := _lost_zeros(context, field)
            or _cut_short(context, field)
            or _restyled(context, field)
        ):
            yield finding


def harmless(context: DetectionContext) -> Iterator[Finding]:
    """Note another spelling of numbers or times that land as they always did."""
    for field in context.comparable("number", "time"):
        spec = context.contract.fields[field.name]
        if field.name in context.batch.repaired or spec.type not in (
            "integer",
            "date",
            "timestamp",
        ):
            continue
        hit = (
            field.traits == Trait.POINT.value
            if spec.type == "integer"
            else _fastest_growing(field, field.traits)
        )
        if (
            rise := context.scanner.rise(hit, field.filled, _RESPELLED_ROWS)
        ) and rise.excess.usual < thresholds.RARE:
            cause = catalogue.spelling.harmless(
                field.name,
                spec.type == "integer",
                _examples(context, field, rise),
                context.extent(rise),
            )
            yield context.finding(cause, "format_change", "info", [field.name], rise=rise)


def _fastest_growing(field: Field, classes: Ints) -> Mask:
    """Mark the rows in the class whose share has grown most, against its usual noise."""
    before, now = (
        np.bincount(classes[part][field.filled[part]], minlength=256)
        for part in (field.frame.past, field.frame.now)
    )
    usual = before * now.sum() / before.sum()
    return np.asarray(classes == ((now - usual) / np.sqrt(usual + 1)).argmax())


def _new_values(context: DetectionContext, field: Field, hit: Mask, least: float) -> Rise | None:
    """Return a rise that comes from many new values, and so is no mere change of mix."""
    rise = context.scanner.rise(
        hit, field.filled, least, inside=thresholds.IN_SEGMENT, of=field.name
    )
    if rise is None:
        return None
    novel = field.novel[context.now] & rise.rows
    distinct = len(np.unique(field.now.values[novel]))
    return (
        rise
        if novel.sum() >= thresholds.EXPLAINED * rise.extra and distinct >= thresholds.NEW_TEXTS
        else None
    )


def _lost_zeros(context: DetectionContext, field: Field) -> Finding | None:
    past = context.past
    padded = field.traits[past] & Trait.ZERO_LED.value > 0
    if not padded.any():
        return None
    width, count = commonest(field.sizes[past][padded].astype(float))
    short = (field.traits & Trait.DIGITS.value > 0) & (field.sizes < width)
    if count < thresholds.DOMINANT * padded.sum() or not (
        rise := context.scanner.rise(short, field.filled, thresholds.LOST_ZEROS)
    ):
        return None
    name = sql.ident(field.name)
    repair = Repair(
        op="sql",
        field=field.name,
        argument=f"lpad({name}, {width:.0f}, '0')",
        where=f"regexp_full_match({name}, '[0-9]{{1,{width - 1:.0f}}}')",
    )
    examples, fix = _examples(context, field, rise), Fix(repairs=[repair])
    cause = catalogue.spelling.lost_zeros(field.name, width, examples, context.extent(rise))
    return context.finding(cause, "format_change", "warn", [field.name], rise=rise, fix=fix)


def _cut_short(context: DetectionContext, field: Field) -> Finding | None:
    hit = _fastest_growing(field, field.sizes)
    length, past = int(field.sizes[hit.argmax()]), context.past
    longer = share(field.sizes[past][field.filled[past]] > length)
    if longer < thresholds.RARE or not (
        rise := _new_values(context, field, hit, thresholds.TELLTALE)
    ):
        return None
    # Either nothing is longer any more, or values now stop at a length that they never had.
    among = field.filled & rise.where.rows if rise.where else field.filled
    before, now = (share(field.sizes[part] > length, among[part]) for part in (past, context.now))
    gained = rise.excess.share - rise.excess.usual
    capped = not now and before >= thresholds.TYPICAL * gained
    unheard_of = rise.excess.usual <= thresholds.UNHEARD_OF and longer >= thresholds.DOMINANT
    if not (capped or unheard_of or _known_values_cut(context, field, hit)):
        return None
    examples = _examples(context, field, rise)
    cause = catalogue.spelling.cut_short(field.name, length, examples, context.extent(rise))
    return context.finding(cause, "format_change", "warn", [field.name], rise=rise)


def _known_values_cut(context: DetectionContext, field: Field, hit: Mask) -> bool:
    """Tell whether a field whose values recur has many new ones, all of one length."""
    recent = slice(context.frame.starts[-2], context.past.stop)
    if share(field.novel[recent], field.filled[recent]) > thresholds.MINOR:
        return False
    new = field.novel[context.now]
    return (
        share(hit[context.now], new) >= _NEW_AT_ONE_LENGTH
        and len(np.unique(field.now.values[new])) >= thresholds.CUT_TEXTS
    )


def _restyled(context: DetectionContext, field: Field) -> Finding | None:
    for classes in (field.traits, field.sizes):
        rise = _new_values(context, field, _fastest_growing(field, classes), thresholds.RESTYLED)
        counter = classes is field.sizes and _grew_a_digit(context, field, rise)
        if (
            rise
            and rise.excess.usual <= rise.excess.share / thresholds.STYLE_GROWTH
            and not counter
        ):
            examples = _examples(context, field, rise)
            cause = catalogue.spelling.new_style(field.name, examples, context.extent(rise))
            return context.finding(cause, "format_change", "warn", [field.name], rise=rise)
    return None


def _grew_a_digit(context: DetectionContext, field: Field, rise: Rise | None) -> bool:
    longest = int(field.sizes[context.past].max())
    serial = share(field.novel[context.past][context.frame.starts[-2] :]) > _SERIAL
    return rise is not None and serial and int(field.now.sizes[rise.rows][0]) <= longest + 1


def _examples(context: DetectionContext, field: Field, rise: Rise) -> list[str]:
    """Return two of the changed values, and prefer those that no earlier batch had."""
    novel = rise.rows & field.novel[context.now] if field.family == "text" else rise.rows
    texts = context.texts(field.name, novel if novel.any() else rise.rows)
    return list(dict.fromkeys(texts))[:2]
