"""Amounts that are as large as ever, with the other sign: credits booked as debits."""

import math
from collections.abc import Iterator

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.stats.arrays import thinned
from driftdesk.engine.detect.stats.significance import largest_gap
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Fix, Repair
from driftdesk.engine.model.report import Finding


def detect(context: DetectionContext) -> Iterator[Finding]:
    past, now = context.past, context.now
    for field in context.comparable("number"):
        side = np.sign(field.usual[len(field.usual) // 2])
        if not field.measure or not side or not np.any(field.current * side < 0):
            continue
        signed = field.filled & (field.values != 0)
        rise = context.scanner.rise(
            field.values * side < 0, signed, thresholds.MOST, inside=thresholds.MOST, of=field.name
        )
        # A balance or a temperature may cross zero. It does not come out as its own mirror image.
        if (
            rise is None
            or rise.excess.batches < thresholds.FEWEST_BATCHES
            or rise.excess.highest > thresholds.UNCOMMON
        ):
            continue
        rows = signed & rise.where.rows if rise.where else signed
        usual, mirrored = (thinned(field.values[part][rows[part]]) for part in (past, now))
        if largest_gap(-mirrored[::-1], usual) > thresholds.UNCOMMON + 1.4 / math.sqrt(
            len(mirrored)
        ):
            continue
        repair = Repair(
            op="scale", field=field.name, argument="-1", where=context.predicate(rise.where)
        )
        yield context.finding(
            catalogue.units.flipped_sign(field.name, side > 0, context.extent(rise)),
            "unit_change",
            "critical",
            [field.name],
            rows=rows[now],
            where=rise.where,
            factor=-1.0,
            fix=Fix(repairs=[repair]),
        )
