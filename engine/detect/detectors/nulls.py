"""More or fewer values missing than usual, with null, absent and empty kept apart."""

from collections.abc import Iterator

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.loosen import null_tokens
from driftdesk.engine.detect.stats.arrays import Mask, share
from driftdesk.engine.detect.stats.frame import UNKNOWN, Field
from driftdesk.engine.detect.stats.segments import Rise
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Fix
from driftdesk.engine.model.report import Finding
from driftdesk.engine.read.records import Kind

_STATES: "dict[Kind, catalogue.values.Blank]" = {
    Kind.EMPTY: "empty",
    Kind.NULL: "null",
    Kind.ABSENT: "absent",
}
_MOST_COMPANIONS = 30
_EMPTIED = 0.999
"""A large sample of an emptied field can still have a stray value."""
_MAIN_STATE = 0.5
"""An emptied field is reported as null, absent or empty if this share of it is so."""


def detect(context: DetectionContext) -> Iterator[Finding]:
    nullable = _fields_with_nulls(context)
    rises: list[tuple[Field, Kind, Rise]] = []
    for field in nullable:
        for state in _STATES:
            if rise := _emptied(context, field, state) or _rise(context, field, state, nullable):
                rises.append((field, state, rise))
                break
    rises.sort(key=lambda found: -int(found[2].rows.sum()))
    while rises:
        # Fields that are missing from the same rows have one cause.
        rows = rises[0][2].rows
        same = [found for found in rises if share(rows[found[2].rows]) >= thresholds.MOST]
        rises = [found for found in rises if share(rows[found[2].rows]) < thresholds.MOST]
        yield _finding(context, [field for field, _, _ in same], *same[0][1:])


def _fields_with_nulls(context: DetectionContext) -> list[Field]:
    fields = [
        f for f in context.unexplained() if context.contract.drift.of(f.name).null_rate is None
    ]
    return [field for field in fields if field.kinds.min() <= Kind.EMPTY.value]


def _emptied(context: DetectionContext, field: Field, state: Kind) -> Rise | None:
    """Test for a field with no value at all, which is odd however its null rate varies."""
    if (
        not (field.now.kinds <= Kind.EMPTY.value).all()
        or share(field.now.kinds == state.value) < _MAIN_STATE
    ):
        return None
    found = context.frame.excess(field.kinds <= Kind.EMPTY.value, field.kinds != UNKNOWN)
    by_chance = max(found.highest, found.usual) ** len(field.now.kinds)
    apart = found.deviations >= thresholds.SUGGESTIVE or (
        found.batches >= thresholds.LEARNING_BATCHES and found.highest <= thresholds.MOST
    )
    sure = apart and found.highest <= thresholds.DOMINANT and by_chance < context.budget.chance()
    return Rise(found, None, field.now.kinds <= Kind.EMPTY.value) if sure else None


def _rise(context: DetectionContext, field: Field, state: Kind, others: list[Field]) -> Rise | None:
    if not (field.now.kinds == state.value).any():
        return None
    hit, known = field.kinds == state.value, field.kinds != UNKNOWN
    joint = _jointly_null_rows(context, field, hit, others)
    if joint is None:
        return _plain_rise(context, field, hit)
    # A cancelled flight lacks several fields at once, and a storm cancels many. That takes a larger
    # rise to matter than a field that goes missing on its own.
    alone = _plain_rise(context, field, hit & ~joint)
    if alone and alone.since:
        return alone
    if alone and alone.where:
        return Rise(alone.excess, alone.where, (hit & alone.where.rows)[context.now])
    if alone:
        found = context.frame.excess(hit, known)
        return Rise(found, None, hit[context.now]) if found.share > found.usual else None
    return context.scanner.rise(hit, known, thresholds.JOINT_NULLS, of=field.name)


def _plain_rise(context: DetectionContext, field: Field, hit: Mask) -> Rise | None:
    rise = context.scanner.rise(
        hit,
        field.kinds != UNKNOWN,
        thresholds.MORE_NULLS,
        inside=thresholds.IN_SEGMENT,
        of=field.name,
    )
    rise = rise or context.scanner.lasting_rise(
        hit, field.kinds != UNKNOWN, thresholds.MORE_NULLS, field.name
    )
    # A segment that always had some gaps has more whenever its own mix of rows changes.
    partly = (
        rise
        and rise.where
        and rise.excess.share < thresholds.DOMINANT
        and rise.excess.usual > thresholds.MORE_NULLS
    )
    return None if partly else rise


def _jointly_null_rows(
    context: DetectionContext, field: Field, hit: Mask, others: list[Field]
) -> Mask | None:
    """Return the rows that lack the fields which are usually missing together with this one."""
    earlier = np.flatnonzero(hit[context.past])
    if len(earlier) < thresholds.SHAPE_ROWS:
        return None
    together = [
        other.kinds <= Kind.EMPTY.value
        for other in others[:_MOST_COMPANIONS]
        if other is not field
        and share(other.kinds[earlier] <= Kind.EMPTY.value) >= thresholds.TYPICAL
    ]
    rare = [mask for mask in together if share(mask[context.past]) <= thresholds.EXPLAINED]
    return min(rare, key=np.count_nonzero, default=None)


def _finding(context: DetectionContext, fields: list[Field], state: Kind, rise: Rise) -> Finding:
    field, names, found = fields[0], [field.name for field in fields], rise.excess
    earlier = field.kinds[context.past]
    was = [
        word
        for other, word in _STATES.items()
        if other != state
        and share(earlier[earlier != UNKNOWN] == other) - share(field.now.kinds == other.value)
        >= thresholds.TYPICAL * (found.share - found.usual)
    ]
    emptied = found.share >= _EMPTIED and not rise.where and not was
    tokens = [edit for name in names for edit in null_tokens(context.contract, name, [""])]
    fixable = state == Kind.EMPTY.value and bool(was) and field.family == "text" and bool(tokens)
    replaces = was[0] if was else None
    return context.finding(
        catalogue.values.more_blanks(
            names, _STATES[state], replaces, context.extent(rise), fixable
        ),
        "null_rate",
        "critical" if emptied else "warn",
        names,
        rise=rise,
        fix=Fix(edits=list(tokens)) if fixable else None,
    )


def fewer(context: DetectionContext) -> Iterator[Finding]:
    """Find fields with far fewer nulls than usual, where a placeholder may stand in."""
    rises = [
        (field.name, rise)
        for field in ([] if context.resized else _fields_with_nulls(context))
        if (
            rise := context.scanner.rise(
                field.kinds > Kind.EMPTY.value, field.kinds != UNKNOWN, thresholds.FEWER_NULLS
            )
        )
        and 1 - rise.excess.share <= (1 - rise.excess.usual) / 4
    ]
    if rises:
        names, rise = [name for name, _ in rises], rises[0][1]
        cause = catalogue.values.fewer_blanks(names, context.extent(rise))
        yield context.finding(cause, "null_rate", "warn", names, rise=rise)
