"""Naming the factor of a change of unit, from its digits or from a close measurement.

A factor is measured as an interval. It gets a repair if the digits show it, as hundredths times
35.31 lie 0.3531 apart; if each row has the same ratio to its entity's usual value; or if the whole
interval is within 10% of a common conversion or 2% of a rarer one. Where only the decimal point has
moved, which rounding can imitate, it may be within 40%.
"""

import math

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.stats import factors
from driftdesk.engine.detect.stats.arrays import (
    Mask,
    present,
)
from driftdesk.engine.detect.stats.encode import loose_numbers
from driftdesk.engine.detect.stats.factors import Factor, Interval
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.grid import (
    comes_back_round,
    common_step,
    dividing_conversion,
    factor_in_digits,
    is_rounding,
)
from driftdesk.engine.detect.stats.scaling import Shift
from driftdesk.engine.detect.stats.segments import Slice

NEAR_STEP = 1.4
"""Where rounding explains a new grid, factors this far from its own must be ruled out."""


def _widely(shift: Shift) -> Interval:
    """Return the factors that digits may single out, which is more than a measurement can name."""
    return Interval.around(shift.size, min(2 * shift.error, abs(shift.size) / 4))


def digits_factor(
    context: DetectionContext, field: Field, shift: Shift, rows: Mask, where: Slice | None
) -> Factor | None:
    """Return the one factor that puts all these rows back on their usual grid, which proves it."""
    numbers = loose_numbers(context.batch.sample.columns[field.name])[rows]
    segment = where.rows if where else None
    return factor_in_digits(field, numbers, _widely(shift), context.budget.chance(), segment)


def named_factor(
    context: DetectionContext,
    field: Field,
    shift: Shift,
    rows: Mask,
    where: Slice | None,
    *,
    measured: bool = True,
) -> Factor | None:
    """Return the factor that these rows' roundness suggests, or that was `measured` closely."""
    numbers = loose_numbers(context.batch.sample.columns[field.name])[rows]
    wide, segment, chance = _widely(shift), where.rows if where else None, context.budget.chance()
    power = 10.0 ** round(shift.size / math.log(10))
    if power in wide and (
        comes_back_round(field, numbers, power, segment)
        or (power == 0.01 and np.nanmax(numbers) <= 1 and is_percentage(context, field, where))
    ):
        return factors.exactly(power)
    dividing = dividing_conversion(field, numbers, wide)
    for step in (common_step(field, numbers, chance, segment), dividing and dividing.value):
        if step and step in wide and grid_proves(context, field, step, shift):
            return factors.exactly(step)
    if not measured:
        return None
    return (
        shift.interval.simplest
        if shift.exact and shift.interval.is_sharp
        else shift.interval.conversion
    )


def is_percentage(context: DetectionContext, field: Field, where: Slice | None) -> bool:
    """Tell whether it is said to be one, or fills 0 to 100. Its only other unit is a fraction."""
    said = {context.contract.fields[field.name].unit, *dict(context.place(where)).values()}
    if (said | context.name_words(field)) & {"%", "pct", "percent", "percentage"}:
        return True
    past = context.past
    usual = present(field.values[past][where.rows[past]]) if where else field.usual
    return bool(len(usual) and usual.min() >= 0 and 100 * thresholds.DOMINANT <= usual.max() <= 100)


def grid_proves(context: DetectionContext, field: Field, step: float, shift: Shift) -> bool:
    """Tell whether a grid that is `step` times the usual one shows the factor.

    Hundredths that turn into whole numbers may be a hundred times as large, or 83 times and
    rounded. So where rounding explains the grid, the measurement has to agree closely.
    """
    if not is_rounding(field, context.batch.sample.columns[field.name].text, step):
        return True
    return step in shift.interval and shift.interval.is_within(NEAR_STEP, step)


def grid_step(context: DetectionContext, field: Field, where: Slice | None) -> float | None:
    numbers = loose_numbers(context.batch.sample.columns[field.name])  # The frame has fewer digits.
    rows = where.rows if where else None
    own = numbers if rows is None else numbers[rows[context.now]]
    return common_step(field, own, context.budget.chance(), rows)
