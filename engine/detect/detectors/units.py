"""Reporting numbers in another unit: one finding for each cause, with the repair that undoes it."""

import math
from collections.abc import Iterator

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.detectors.unit_change import (
    UnitChange,
    change_of_unit,
    has_more_zeros,
    is_familiar,
    is_large,
)
from driftdesk.engine.detect.detectors.unit_factor import is_percentage
from driftdesk.engine.detect.stats.arrays import (
    median,
    present,
    share,
)
from driftdesk.engine.detect.stats.factors import Interval
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Fix, Repair
from driftdesk.engine.model.report import Finding
from driftdesk.engine.system import sql

_MONEY = set(
    """amount amt balance cents charge cost discount dollars eur fare fee gbp gross income minor net
    paid payment price revenue salary sales spend subtotal tax tip total usd value wage""".split()
)


def detect(context: DetectionContext) -> Iterator[Finding]:
    causes: list[list[UnitChange]] = []
    changed = set(context.explained)
    for field in context.comparable("number"):
        if (
            field.measure
            and (change := change_of_unit(context, field, changed))
            and not is_familiar(change)
            and not has_more_zeros(context, change)
        ):
            changed.add(field.name)
            if same := next((own for own in causes if _alike(context, own[0], change)), None):
                same.append(change)
            else:
                causes.append([change])
    for same in causes:
        yield _out_of_proportion(context, same[0]) if same[0].against else _finding(context, same)


def _alike(context: DetectionContext, one: UnitChange, other: UnitChange) -> bool:
    """Tell whether two fields have one cause, which one fix covers or none does."""
    if context.place(one.where) != context.place(other.where) or one.against or other.against:
        return False
    if one.rough and other.rough:
        return one.rough.low <= other.rough.high and other.rough.low <= one.rough.high
    return not (one.rough or other.rough) and one.factor == other.factor


def _finding(context: DetectionContext, same: list[UnitChange]) -> Finding:
    first, names = same[0], [change.field.name for change in same]
    field, factor = first.field, first.factor
    repairs = [_repair(context, change) for change in same]
    proven = len(field.usual) >= thresholds.HOLD_HISTORY_ROWS
    fix = Fix(repairs=list(filter(None, repairs))) if all(repairs) and proven else None
    bounds = [
        end for change in same if change.rough for end in (change.rough.low, change.rough.high)
    ]
    rough = Interval(min(bounds), max(bounds)) if bounds else None
    large = is_large(first.rough or Interval(factor.value, factor.value)) and not (
        rough and first.scattered
    )
    cause = catalogue.units.scaled(
        names,
        factor.value,
        between=(rough.low, rough.high) if rough else None,
        units=_units(context, first),
        typical=median(present(field.values[context.now][first.rows])),
        place=context.place(first.where),
        scattered_share=share(first.rows) if first.scattered else None,
        repairable=fix is not None,
    )
    return context.finding(
        cause,
        "unit_change",
        "critical" if (factor.units or large) and proven else "warn",
        names,
        rows=first.rows,
        where=first.where,
        factor=rough.estimate if rough else float(f"{factor.value:.7g}"),
        fix=fix,
    )


def _out_of_proportion(context: DetectionContext, change: UnitChange) -> Finding:
    name, against = change.field.name, change.against
    cause = catalogue.units.out_of_proportion(name, against, float(f"{change.factor.value:.2g}"))
    return context.finding(cause, "broken_relation", "warn", [name, against], rows=change.rows)


def _units(context: DetectionContext, change: UnitChange) -> tuple[str, str] | None:
    """Name the old unit and the new. A factor of 100 is cents only in money."""
    field, units = change.field, change.factor.units
    fraction = change.factor.value < 1 and is_percentage(context, field, change.where)
    money = context.name_words(field) & _MONEY and not fraction
    if not units or "cents" not in units or money:
        return units
    top = float(np.nanmax(np.abs(field.now.values[change.rows]))) / max(change.factor.value, 1)
    large, small = ("fractions", "percent") if top <= 1 else ("units", "hundredths")
    return (large, small) if change.factor.value > 1 else (small, large)


def _repair(context: DetectionContext, change: UnitChange) -> Repair | None:
    field, where = change.field, context.predicate(change.where)
    if change.rough or (change.scattered and not (where := _threshold(context, change))):
        return None
    return Repair(
        op="scale",
        field=field.name,
        argument=change.factor.undo,
        where=where,
        round=context.contract.fields[field.name].type != "number",
    )


def _threshold(context: DetectionContext, change: UnitChange) -> str | None:
    """Return SQL that picks the changed rows by size, if no other row is of that size."""
    field = change.field
    sizes = np.abs(field.values[context.now])
    moved, rest = sizes[change.rows], sizes[~change.rows & (sizes > 0)]
    if not len(rest) or field.name in context.sensitive:
        return None
    grew = change.factor.value > 1
    below, above = (rest.max(), moved.min()) if grew else (moved.max(), rest.min())
    if above < thresholds.SEPARATION * below:
        return None
    limit = float(f"{math.sqrt(float(below) * float(above)):.2g}")
    return f"abs({sql.ident(field.name)}) {'>' if grew else '<'} {limit:.12g}"
