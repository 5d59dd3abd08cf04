"""Two amounts of a row that no longer keep their order, or rise and fall together."""

from collections.abc import Iterator

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.stats.arrays import share
from driftdesk.engine.detect.stats.relations import CORRELATED_ROWS, correlations
from driftdesk.engine.detect.stats.significance import departure
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding

_MOST_ORDERED = 16
_USUALLY_LARGER = 0.5
"""A total is larger than its part in at least this share of the earlier rows."""


def out_of_order(context: DetectionContext) -> Iterator[Finding]:
    """Find an amount that now exceeds one that it never did, as a part exceeds its total."""
    fields = [f for f in context.comparable("number") if f in context.relations.amounts][
        :_MOST_ORDERED
    ]
    if len(fields) < 2 or len(context.frame.batches) < thresholds.LEARNING_BATCHES:
        return
    last = slice(max(context.past.stop - CORRELATED_ROWS, 0), context.past.stop)
    before, now = (np.abs([f.values[part] for f in fields]) for part in (last, context.now))
    now = now[:, :: now.shape[1] // CORRELATED_ROWS + 1]
    usual, passed = ((sizes[:, None] > sizes).mean(2) for sizes in (before, now))
    broken = (
        (usual <= thresholds.FIRM)
        & (usual.T >= _USUALLY_LARGER)
        & (passed >= thresholds.BROKEN_RELATION)
    )
    for part, total in np.argwhere(broken).tolist():
        pair = [fields[part], fields[total]]
        hit, among = (
            np.abs(pair[0].values) > np.abs(pair[1].values),
            pair[0].filled & pair[1].filled,
        )
        amounts = [context.relations.amounts.index(field) for field in pair]
        # Two unrelated levels can keep their order for weeks. A limit is one that gets reached.
        reached = share(before[part] == before[total], before[total] > 0) >= thresholds.TAILS[0]
        correlation = context.relations.usual_correlations[amounts[0], amounts[1]]
        several = np.count_nonzero(hit[context.now]) >= thresholds.HOLD_ROWS
        related = (several and correlation >= thresholds.PROPORTIONAL) or (
            reached and correlation >= thresholds.CORRELATED
        )
        related = related and not any(field.wanders for field in pair)
        related |= (
            usual[part, total] == 0
            and passed[part, total] >= thresholds.DOMINANT
            and correlation > 0
        )
        if not related:
            continue
        if rise := context.scanner.rise(hit, among, thresholds.BROKEN_RELATION):
            names = [field.name for field in pair]
            cause = catalogue.relations.part_exceeds_total(names[0], names[1], context.extent(rise))
            yield context.finding(cause, "broken_relation", "warn", names, rise=rise)


def uncorrelated(context: DetectionContext) -> Iterator[Finding]:
    """Find two amounts that used to rise and fall together, and no longer do."""
    frame = context.frame
    fields = [field for field in context.comparable("number") if field in context.relations.amounts]
    if (
        len(fields) < 2
        or len(frame.batches) < thresholds.FEWEST_BATCHES
        or frame.lengths[-1] < thresholds.USUAL_VALUES
    ):
        return
    own = [context.relations.amounts.index(field) for field in fields]
    before = context.relations.usual_correlations[np.ix_(own, own)]
    now = correlations(
        fields, slice(frame.now.start, None, frame.lengths[-1] // CORRELATED_ROWS + 1)
    )
    lost = (np.abs(before) >= thresholds.CORRELATED) & (
        now * np.sign(before) < thresholds.SUBSTANTIAL * np.abs(before)
    )
    np.fill_diagonal(lost, False)
    for one in np.argsort(-lost.sum(1), kind="stable")[:3].tolist():
        other = int((lost[one] * np.abs(before[one])).argmax())
        pair = [fields[one], fields[other]]
        if not lost[one, other]:
            continue
        if any(
            np.ptp(field.current) == 0 or len(field.current) < thresholds.USUAL_VALUES
            for field in pair
        ):
            continue
        both = frame.count(pair[0].filled & pair[1].filled)
        spans = zip(frame.starts, frame.lengths, both, strict=True)
        parts = [
            slice(start, start + length)
            for start, length, rows in spans
            if rows >= thresholds.SHAPE_ROWS
        ]
        if len(parts) < thresholds.FEWEST_BATCHES + 1 or both[-1] < thresholds.USUAL_VALUES:
            continue
        series = np.arctanh(0.99 * np.array([correlations(pair, part)[0, 1] for part in parts]))
        sampling = 1.2 / np.sqrt(min(len(field.current) for field in pair))
        if departure(series[:-1], series[-1], sampling)[1] >= context.budget.limit(len(parts)):
            lost[one] = lost[:, one] = False
            names, rows = [field.name for field in pair], pair[0].filled[frame.now]
            cause = catalogue.relations.uncorrelated(
                names[0], names[1], now[one, other], before[one, other]
            )
            yield context.finding(cause, "broken_relation", "warn", names, rows=rows)
