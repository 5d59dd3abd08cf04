"""Finding the rows that are in another unit: all of them, a segment, or some here and there."""

import math
from dataclasses import dataclass

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.detectors.unit_factor import (
    NEAR_STEP,
    digits_factor,
    grid_proves,
    grid_step,
    named_factor,
)
from driftdesk.engine.detect.stats import factors
from driftdesk.engine.detect.stats.arrays import (
    Mask,
    commonest,
    median,
    present,
    quantiles,
    share,
)
from driftdesk.engine.detect.stats.factors import Factor, Interval
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.grid import (
    is_rounding,
    off_grid,
)
from driftdesk.engine.detect.stats.scaling import Ratios, Shift
from driftdesk.engine.detect.stats.segments import Slice
from driftdesk.engine.detect.stats.significance import largest_gap

_LARGE = 3
"""A step of this size holds the batch even if its factor is unknown, or is no known conversion."""
_FEW_RATES = 10
"""A field with no more values than this is a tariff."""
_RELATED_ROWS = 0.5
"""A relation can clear a field if it covers this share of the rows."""
_FAMILIAR_ROWS = 0.5
"""Changed rows are only at another usual rate if this share of them has one."""
_SHIFT_MISMATCH = 0.5
"""A field's own shift may differ by this share from its shift against a predictor."""
_USUALLY_ONE_VALUE = 0.5
"""Rows with one value are not stuck if one value always had this share of them."""


@dataclass(frozen=True)
class UnitChange:
    field: Field
    factor: Factor
    rows: Mask
    where: Slice | None = None
    scattered: bool = False
    rough: Interval | None = None
    """Where the factor is only known to lie in here, and so is nothing to repair with."""
    against: str = ""
    """The amount that it has moved against, where the factor is too rough even to name."""


def change_of_unit(context: DetectionContext, field: Field, changed: set[str]) -> UnitChange | None:
    relation = context.relations.of(field, changed) or context.relations.in_row(field, changed)
    for basis in (relation, None) if relation else (None,):
        ratios = Ratios(field, basis)
        if (
            len(ratios.usual) < thresholds.USUAL_VALUES
            or np.count_nonzero(ratios.known[context.now]) < thresholds.LEVEL_ROWS
        ):
            continue
        # In a batch of another size the rows may be other things: counties where states were.
        if context.resized and not basis and not grid_step(context, field, None):
            continue
        if change := _in_all(context, field, ratios, None) or _in_some(context, field, ratios):
            plain = change.against and _in_all(context, field, Ratios(field, None), None)
            return plain or change
        if (
            basis
            and share(ratios.known[context.now]) >= _RELATED_ROWS
            and _unmoved(context, ratios)
        ):
            return None
    return _by_grid(context, field)


def is_familiar(change: UnitChange) -> bool:
    """Tell whether the rows only moved to another of a few usual values, such as a rate."""
    field = change.field
    values, rows = np.unique(field.usual, return_counts=True)
    common = values[rows >= thresholds.RARE * len(field.usual)]
    few = (
        share(np.isin(field.usual, common)) >= thresholds.MOST or rows.max() >= len(field.usual) / 2
    )
    return (
        bool(few)
        and share(
            np.isin(field.now.values, values if len(values) <= _FEW_RATES else common), change.rows
        )
        >= _FAMILIAR_ROWS
    )


def has_more_zeros(context: DetectionContext, change: UnitChange) -> bool:
    """Tell whether values that are said to have grown include new zeros, as only rounding makes."""
    field = change.field
    rows = field.filled & change.where.rows if change.where else field.filled
    zeros = context.frame.excess(rows & (field.values == 0), rows)
    more = zeros.matters(thresholds.MINOR) and zeros.deviations >= thresholds.BEYOND_CHANCE
    return change.factor.value > 1 and more


def _by_grid(context: DetectionContext, field: Field) -> UnitChange | None:
    """Find a change of unit from the digits, such as 12.34 among whole cents.

    This works where values range too widely to show a shift.
    """
    past, now = context.past, context.now
    among = field.filled & (field.values != 0)
    for factor, hit in off_grid(field, among):
        rare = share(hit[past], among[past]) <= thresholds.RARE
        if not rare or not (rise := context.scanner.rise(hit, among, thresholds.SCALED_ROWS)):
            continue
        usual = np.sort(np.abs(field.usual[field.usual != 0]))
        sizes = np.sort(np.abs(field.values[now][rise.rows]))
        rounded = is_rounding(field, context.batch.sample.columns[field.name].text, factor.value)
        rival = NEAR_STEP if rounded else 10
        gaps = [
            largest_gap(sizes / divisor, usual)
            for divisor in (factor.value, 1, factor.value * rival, factor.value / rival)
        ]
        if gaps[0] <= min(
            1.6 / math.sqrt(len(sizes)) + thresholds.RARE, thresholds.EXPLAINED * min(gaps[1:])
        ):
            where = context.scanner.locate(rise.rows, among[now], field.name)
            rows = (where.rows & field.filled)[now] if where else rise.rows
            return UnitChange(
                field,
                factor,
                rows,
                where,
                scattered=not where and share(rows, among[now]) < 1 - thresholds.RARE,
            )
    return None


def _unmoved(context: DetectionContext, ratios: Ratios) -> bool:
    now = present(ratios.logs[context.now]) - ratios.centre
    far, usual = (share(np.abs(logs) >= thresholds.UNIT_SCATTERED) for logs in (now, ratios.usual))
    return abs(median(now)) <= thresholds.UNIT_PLAIN and far <= 2 * usual + thresholds.RARE


def _in_all(
    context: DetectionContext, field: Field, ratios: Ratios, where: Slice | None
) -> UnitChange | None:
    # No mix of rows can move a level far if all values lie close to it.
    narrow = ratios.usual[-1] - ratios.usual[0] <= thresholds.UNIT_RELATED
    rough = thresholds.UNIT_RELATED if ratios.related or narrow else thresholds.UNIT_PLAIN
    least = thresholds.UNIT_EXACT if ratios.exact else rough
    if not where and abs(median(present(ratios.logs[context.now])) - ratios.centre) < least:
        return None
    shift = ratios.whole_shift(where.rows if where else None)
    if shift is None or abs(shift.size) < (least if shift.exact else rough):
        return None
    if where and abs(ratios.median_shift(~where.rows)) > abs(shift.size) / 2:
        return None  # The other rows have moved too, as when a column is sorted on its own.
    rows = (field.filled & where.rows if where else field.filled)[context.now]
    step = grid_step(context, field, where)
    tolerance = min(thresholds.DIGITS_ERRORS * shift.error + thresholds.RARE, abs(shift.size) / 2)
    if (
        step
        and abs(math.log(step) - shift.size) <= tolerance
        and grid_proves(context, field, step, shift)
    ):
        return UnitChange(field, factors.exactly(step), rows, where)
    if abs(shift.size) >= thresholds.SUGGESTIVE * shift.error and (
        in_digits := digits_factor(context, field, shift, rows, where)
    ):
        return UnitChange(field, in_digits, rows, where)
    known = share(ratios.known[context.now], rows & (field.now.values != 0))
    if known < thresholds.SUBSTANTIAL * share(ratios.known, field.filled):
        return None  # Most of these rows are of entities that never came before.
    if shift.partly or abs(shift.size) < context.budget.limit(shift.batches) * shift.error:
        return None
    if step and not narrow and abs(shift.size) < min(math.log(step) / 2, thresholds.UNIT_PLAIN):
        return None  # Rounding down also makes everything a little smaller.
    visible = not shift.exact or abs(shift.size) >= 2 * thresholds.UNIT_PLAIN
    relation = ratios.relation
    amount = relation.predictor if relation and relation.predictor.measure else None
    unlike = abs(_plain_shift(field, where) / shift.size - 1) > _SHIFT_MISMATCH
    if visible and unlike and (amount or not is_large(shift.interval)):
        return None  # It is the predictor or the mix that has changed, and not these values.
    # Of two amounts in proportion, a small step does not show which one has taken it.
    either = amount and (
        not visible or -_plain_shift(amount, where) / shift.size > thresholds.SPILL
    )
    if factor := named_factor(context, field, shift, rows, where, measured=not either):
        return UnitChange(field, factor, rows, where)
    unheard_of = not ratios.has_moved(shift.size / 2, where.rows if where else None)
    new_step = unheard_of and is_large(shift.interval)
    if not new_step and ratios.seen_before(rows):
        return None  # A holiday takes every station to a level that it has at weekends.
    estimate = Factor(shift.interval.middle)
    certain = new_step or ((relation or unheard_of) and not where and shift.interval.estimate)
    if certain and not either:
        return UnitChange(field, estimate, rows, where, rough=shift.interval)
    # Where a level wanders, so does its proportion to another.
    loose = field.wanders and (context.resized or abs(shift.size) < thresholds.UNIT_PLAIN)
    if (
        relation
        and not where
        and not loose
        and (either or context.relations.rise_together(field, relation.predictor))
    ):
        return UnitChange(field, estimate, rows, against=relation.predictor.name)
    return None


def is_large(factor: Interval) -> bool:
    return factor.low >= _LARGE or factor.high <= 1 / _LARGE


def _plain_shift(field: Field, where: Slice | None) -> float:
    rows = field.filled & (field.values != 0) & (where.rows if where else True)
    before, now = (field.values[part][rows[part]] for part in (field.frame.past, field.frame.now))
    return math.log(median(np.abs(now)) / median(np.abs(before))) if len(now) * len(before) else 0


def _in_some(context: DetectionContext, field: Field, ratios: Ratios) -> UnitChange | None:
    logs = ratios.logs
    lowest, low, high, highest = quantiles(
        ratios.usual, sorted([*thresholds.TAILS, 0.25, 0.75])
    ).tolist()
    far = (logs > highest + thresholds.UNIT_EXACT, logs < lowest - thresholds.UNIT_EXACT)
    # A segment that has always had the largest values shows only beyond the far limits.
    for side in (logs > high + thresholds.UNIT_EXACT, logs < low - thresholds.UNIT_EXACT, *far):
        rise = context.scanner.rise(
            side, ratios.known, 1, inside=thresholds.IN_SEGMENT, of=field.name
        )
        if rise and rise.where and (change := _in_all(context, field, ratios, rise.where)):
            return change
    strays = (side[context.now] for side in far)
    changes = (
        _of_strays(context, field, ratios, s)
        for s in strays
        if np.count_nonzero(s) >= thresholds.FEWEST_ROWS
    )
    return next(filter(None, changes), None)


def _of_strays(
    context: DetectionContext, field: Field, ratios: Ratios, strays: Mask
) -> UnitChange | None:
    now, among, everywhere = context.now, ratios.known[context.now], ratios
    if not ratios.exact and (home := context.scanner.home(strays, field.name)):
        ratios = ratios.within(home.rows)  # Rupees are measured against rupees, not dollars.
        strays = strays & ratios.known[now]
    if len(ratios.usual) < thresholds.USUAL_VALUES or not (shift := ratios.partial_shift(strays)):
        return None
    if everywhere.bridged(shift.size):
        return None
    moved = np.abs(ratios.logs - ratios.centre - shift.size) <= ratios.width
    if not context.scanner.rise(moved, ratios.known, thresholds.SCALED_ROWS, of=field.name):
        return None
    # Past the halfway mark a row is nearer to the new unit than to the old.
    rows = (ratios.logs[now] - ratios.centre) / shift.size > 0.5
    where = context.scanner.locate(rows, among, field.name)
    if _one_value(context, field, rows, where):
        return None
    # Rows that make up a whole segment need no perfect day around them.
    slack = thresholds.UNCOMMON if where else thresholds.ODD_ANYWAY
    if not everywhere.restored(rows, shift.size, slack) or everywhere.seen_before(rows):
        return None
    if np.count_nonzero(rows) < thresholds.HOLD_ROWS and not _a_step(ratios, where, shift):
        return None
    if where and (own := everywhere.whole_shift(where.rows)) and own.interval.estimate:
        shift = own  # Against the segment's own past, which is closer.
    own_rows = rows & moved[now]
    factor = digits_factor(context, field, shift, own_rows, where)
    factor = factor or named_factor(context, field, shift, own_rows, where)
    if factor and not everywhere.restored(rows, math.log(factor.value), slack):
        factor = None
    rough = None if factor else shift.interval
    if rough and np.count_nonzero(rows) < thresholds.HOLD_ROWS:
        return None
    factor = factor or Factor(shift.interval.middle)
    if where and (shift.exact or not rough or is_large(rough)):
        return UnitChange(field, factor, (where.rows & field.filled)[now], where, rough=rough)
    steady = ratios.related and share(np.abs(ratios.usual) <= ratios.width) >= thresholds.DOMINANT
    plain = abs(shift.size) >= thresholds.UNIT_SCATTERED and ratios.added_values(rows)
    # Wild values that have no one factor among them are no unit.
    if (plain and (not rough or rough.estimate)) or (factor.units and steady and shift.exact):
        return UnitChange(field, factor, rows, scattered=True, rough=rough)
    return None


def _one_value(context: DetectionContext, field: Field, rows: Mask, where: Slice | None) -> bool:
    """Tell whether the rows are stuck. A factor keeps them as varied as they were."""
    if len(np.unique(field.now.values[rows])) > 1:
        return False
    before = present(field.values[context.past][where.rows[context.past]]) if where else field.usual
    return not len(before) or commonest(before)[1] < _USUALLY_ONE_VALUE * len(before)


def _a_step(ratios: Ratios, where: Slice | None, shift: Shift) -> bool:
    """Tell whether these rows moved far more than any ever did, and so are no mere spike."""
    own = ratios.within(where.rows) if where else ratios
    if len(own.usual) < thresholds.USUAL_VALUES:
        return False
    furthest = float(np.abs(own.usual - own.centre).max())
    return abs(shift.size) >= thresholds.GROWTH_MARGIN * furthest
