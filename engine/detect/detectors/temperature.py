"""A temperature on another scale. The scales differ in their zero, so no factor describes it."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.stats.arrays import Floats, median, present, quantiles
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.segments import Slice
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Fix, Repair
from driftdesk.engine.model.report import Finding
from driftdesk.engine.system import sql

# Each scale's size of a degree Celsius, and its reading at the freezing point.
_SCALES = {"Celsius": (1, 0), "Fahrenheit": (1.8, 32), "kelvin": (1, 273.15)}
_NAMES = set("temp temperature celsius fahrenheit kelvin degc degf dew dewp dewpoint".split())
_SHARES = (0.1, 0.3, 0.5, 0.7, 0.9)
_OUT_OF_RANGE = 0.5
"""On another scale, this share of the readings leaves the usual range."""


def detect(context: DetectionContext) -> Iterator[Finding]:
    for field in context.comparable("number"):
        if not field.measure or _NAMES.isdisjoint(context.name_words(field)):
            continue
        beyond = (field.values < field.usual[0]) | (field.values > field.usual[-1])
        rise = context.scanner.rise(
            beyond, field.filled, _OUT_OF_RANGE, inside=_OUT_OF_RANGE, of=field.name
        )
        if rise and (scales := _scales(context, field, rise.where)):
            yield _finding(context, field, rise.where, *scales)


def _scales(context: DetectionContext, field: Field, where: Slice | None) -> tuple[str, str] | None:
    """Return the old and the new scale, if converting back gives the last batch's readings."""
    *earlier, now = context.frame.split(field.values, where.rows if where else None)
    if (
        len(earlier := [part for part in earlier if len(part) >= thresholds.LEVEL_ROWS])
        < thresholds.FEWEST_BATCHES
    ):
        return None
    shapes = np.array([quantiles(np.sort(part), _SHARES) for part in (*earlier, now)])
    usual_step = np.abs(np.diff(shapes[:-1], axis=0)).mean(1).max()
    misses = {
        (old, new): np.abs(_converted(shapes[-1], new, old) - shapes[-2]).mean()
        for old, new in permutations(_SCALES, 2)
    }
    best, second = sorted(misses, key=misses.__getitem__)[:2]
    rivals = min(misses[second], np.abs(shapes[-1] - shapes[-2]).mean())
    return best if misses[best] <= min(2 * usual_step, rivals / thresholds.SCALE_MARGIN) else None


def _converted(values: Floats, given: str, wanted: str) -> Floats:
    (size, zero), (wanted_size, wanted_zero) = _SCALES[given], _SCALES[wanted]
    return np.asarray((values - zero) / size * wanted_size + wanted_zero)


def _finding(
    context: DetectionContext, field: Field, where: Slice | None, old: str, new: str
) -> Finding:
    (size, zero), (old_size, old_zero) = _SCALES[new], _SCALES[old]
    steps = [("-", zero, 0), ("/", size, 1), ("*", old_size, 1), ("+", old_zero, 0)]
    formula = sql.ident(field.name)
    for operator, amount, neutral in steps:
        formula = formula if amount == neutral else f"({formula} {operator} {amount})"
    repair = Repair(
        op="sql",
        field=field.name,
        argument=f"round({formula}, 6)",
        where=context.predicate(where),
        round=context.contract.fields[field.name].type != "number",
    )
    rows = (field.filled & where.rows if where else field.filled)[context.now]
    now = present(field.values[context.now][rows])
    cause = catalogue.units.temperature_scale(
        field.name, (old, new), median(now), median(_converted(now, new, old)), context.place(where)
    )
    return context.finding(
        cause,
        "unit_change",
        "critical",
        [field.name],
        rows=rows,
        where=where,
        fix=Fix(repairs=[repair]),
    )
