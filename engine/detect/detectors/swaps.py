"""Two fields that hold each other's values."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.stats.arrays import Ints, Mask, median, quantiles, runs, share, thinned
from driftdesk.engine.detect.stats.encode import encode
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.likeness import by_chance, unlike
from driftdesk.engine.detect.stats.relations import Relation
from driftdesk.engine.detect.stats.significance import largest_gap, spread
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Fix, Repair
from driftdesk.engine.model.report import Finding
from driftdesk.engine.read.records import Kind

_MOST_SUSPECTS = 12
_MOST_LABELS = 24
_ORDER_ROWS = 200
_NEAR = 0.6
"""The quantile of a relation's usual gaps within which a value keeps to it."""
_ROW_ODDS = 3
"""The most that one row can add to the log odds of a swap."""
_NEW_IN_LABEL = 0.5
"""A field with this share of new values is no label with usual shares."""


def detect(context: DetectionContext) -> Iterator[Finding]:
    gaps = {
        field: unlike(field.now, field) or 0
        for field in context.unexplained()
        if not field.per_batch
        and np.count_nonzero(field.now.kinds >= Kind.TEXT.value) >= thresholds.SEGMENT_ROWS
    }
    for pairs in (
        _by_content(context, gaps),
        _by_declared_values(context),
        _by_relation(context, gaps),
        _by_order(context),
        _by_shares(context),
        _by_date(context),
    ):
        for one, other in pairs:
            first, second = sorted([one.name, other.name], key=[*context.contract.fields].index)
            yield context.finding(
                catalogue.fields.swapped(first, second),
                "swapped_fields",
                "critical",
                [first, second],
                rows=np.ones(len(context.batch.sample), bool),
                fix=Fix(repairs=[Repair(op="swap", field=first, argument=second)]),
            )


def _gap(context: DetectionContext, source: Field, target: Field) -> float:
    """Return how unlike the target's history the source's content is."""
    cells = source.now
    if source.family != target.family:
        cells = encode(context.batch.sample.columns[source.name], target.family)
    gap = unlike(cells, target)
    return 1 if gap is None else gap


def _by_content(
    context: DetectionContext, gaps: dict[Field, float]
) -> Iterator[tuple[Field, Field]]:
    suspects = [
        field for field, gap in gaps.items() if gap >= thresholds.LIKE + by_chance(field.now)
    ]
    for one, other in combinations(sorted(suspects, key=lambda f: -gaps[f])[:_MOST_SUSPECTS], 2):
        if all(_belongs(context, a, b, gaps[a]) for a, b in ((one, other), (other, one))):
            yield one, other


def _by_declared_values(context: DetectionContext) -> Iterator[tuple[Field, Field]]:
    """Yield a field with none of its declared values, and the one that now has only those."""
    labels = list(context.comparable("text"))
    for field in labels:
        allowed = context.contract.fields[field.name].values
        if not allowed or context.rows_with(field.name, allowed).any():
            continue
        for other in labels:
            has_them = context.rows_with(other.name, allowed)[other.filled[context.now]].all()
            if has_them and not np.isin(other.current, other.usual).any():
                yield field, other


def _belongs(context: DetectionContext, source: Field, target: Field, own_gap: float) -> bool:
    """Tell whether the source's content is the target's."""
    if source.family == target.family == "number" and (source.wanders or target.wanders):
        level = median(source.current) if len(source.current) else np.nan
        return (
            _off_level(target, level) <= thresholds.ON_LEVEL
            and _off_level(source, level) >= thresholds.OFF_LEVEL
        )
    return _gap(context, source, target) <= min(
        own_gap / 2, thresholds.LIKE + thresholds.RARE + by_chance(source.now)
    )


def _off_level(field: Field, level: float) -> float:
    """Return how many deviations a batch's median is from those of the earlier batches."""
    levels = field.levels
    return abs(level - median(levels)) / max(spread(levels), 0.25 * spread(field.usual), 1e-9)


def _by_relation(
    context: DetectionContext, gaps: dict[Field, float]
) -> Iterator[tuple[Field, Field]]:
    """Yield pairs in which each field now has, row by row, what is expected of the other."""
    for field, gap in gaps.items():
        tried = set(context.explained)
        while relation := context.relations.of(field, tried):
            yield from ((field, other) for other in _now_related(context, relation, list(gaps)))
            if gap < thresholds.RARE + by_chance(field.now):
                break
            tried.update(
                relation.predictor.members
            )  # Its best predictor may be the other of the two.


def _now_related(
    context: DetectionContext, relation: Relation, fields: list[Field]
) -> Iterator[Field]:
    """Yield the fields that now keep to this relation in place of its target."""
    field, past, now = relation.target, context.past, context.now
    rows, off = ~np.isnan(relation.expected[now]), np.abs(field.now.values - relation.expected[now])
    if share(off > 0, rows) < 0.5 - thresholds.RARE:
        return  # Too few rows are off, whatever the tolerance.
    if len(gaps := relation.usual_gaps) < thresholds.USUAL_VALUES:
        return
    tolerance = quantiles(gaps, _NEAR) if field.family == "number" else 0
    usual = share(gaps <= tolerance)
    if (
        usual < thresholds.SUBSTANTIAL
        or rows.sum() < thresholds.USUAL_VALUES
        or share(off > tolerance, rows) < 1 - usual / 2 - thresholds.RARE
    ):
        return
    if field.family == "number" and field.wanders:
        return  # On any day another field may pass through the level that this one had.
    for other in fields:
        if other is field or other.family != field.family:
            continue
        matches = np.abs(other.values - relation.expected) <= tolerance
        moved = share(matches[now], rows) >= thresholds.TYPICAL * usual
        was_apart = share(matches[past], relation.known[past]) <= usual / 2
        if moved and was_apart and _gap(context, field, other) <= thresholds.LIKE_IF_ONLY:
            back = context.relations.between(other, relation.predictor)
            if back and _keeps_to(back, field, rows):
                yield other


def _keeps_to(relation: Relation, field: Field, rows: Mask) -> bool:
    """Tell whether the field has what is expected of the target. A shuffled one does not."""
    if not len(relation.usual_gaps):
        return True
    tolerance = quantiles(relation.usual_gaps, _NEAR) if field.family == "number" else 0
    near = np.abs(field.now.values - relation.expected[field.frame.now]) <= tolerance
    return share(near, rows) >= share(relation.usual_gaps <= tolerance) / 2


def _by_order(context: DetectionContext) -> Iterator[tuple[Field, Field]]:
    """Yield pairs whose order has flipped, and which are as far apart as ever once swapped back."""
    past, now = context.past, context.now
    latest = slice(max(past.stop - _ORDER_ROWS, 0), past.stop)
    amounts = [field for field in context.comparable("number") if field.measure]
    times = [field for field in context.comparable("time") if not field.per_batch]
    for fields in (group[:_MOST_LABELS] for group in (amounts, times) if len(group) > 1):
        before, after = (
            np.array([field.values[rows][:_ORDER_ROWS] for field in fields])
            for rows in (latest, now)
        )
        was, above = ((values[:, None] > values).sum(2) for values in (before, after))
        for one, other in np.argwhere(_flipped(was, above)).tolist():
            back = np.arange(len(fields))
            back[[one, other]] = other, one
            if _flipped(was, above[np.ix_(back, back)]).any():
                continue  # Another pair's swap may restore every order.
            gaps = fields[one].values - fields[other].values
            usual, mirrored = thinned(gaps[past]), thinned(-gaps[now])
            pair = fields[one], fields[other]
            kept = [_keeps_its_own(context, *pair), _keeps_its_own(context, *pair[::-1])]
            if any(part >= thresholds.TYPICAL for part in kept):
                continue  # One has stayed, and the other has grown past it.
            # At a fixed distance, one of the two might as well have moved by twice that.
            varies = spread(usual) > thresholds.UNCOMMON * abs(median(usual))
            both_moved = all(part <= thresholds.UNCOMMON for part in kept)
            alike = largest_gap(mirrored, usual) <= thresholds.LIKE + by_chance(pair[0].now)
            if (varies or both_moved) and alike:
                yield pair


def _keeps_its_own(context: DetectionContext, field: Field, other: Field) -> float:
    """Return the share of rows in which a field is nearer than the other to what its entity had.

    That is a half where no entity tells.
    """
    relation = context.entity and context.relations.between(field, context.entity)
    if not relation or (field.family == "time" and not context.contract.snapshot):
        return 0.5
    own, its = (np.abs(f.values - relation.latest)[context.now] for f in (field, other))
    differ = (own < its) | (own > its)
    return share(own < its, differ) if differ.sum() >= thresholds.LEVEL_ROWS else 0.5


def _flipped(was: Ints, above: Ints) -> Mask:
    """Mark the pairs whose order has turned, given in how many rows each field is above each."""
    turned = (was * thresholds.STRAY > was.T) & (above < above.T * thresholds.STRAY)
    return np.asarray(turned & (above.T >= thresholds.SEGMENT_ROWS))


def _by_shares(context: DetectionContext) -> Iterator[tuple[Field, Field]]:
    """Yield pairs of labels that have exchanged their shares, as a trip's start and end can."""
    labels = [
        field
        for field in context.comparable("text", "code")
        if not field.per_batch and share(field.novel[context.now]) < _NEW_IN_LABEL
    ]
    labels = labels if len(labels) > 1 else []
    known = {field: _counts(field) for field in labels[:_MOST_LABELS]}
    for one, other in combinations(known, 2):
        shared = len(known[one].keys() & known[other].keys())
        if shared < max(2, min(len(known[one]), len(known[other])) / 2):
            continue
        values = np.array(sorted(known[one].keys() | known[other].keys()), np.float32)
        counts = np.array([[known[f].get(v, 0) + 1 for v in values.tolist()] for f in (one, other)])
        odds = np.log(counts[1] / counts[1].sum()) - np.log(counts[0] / counts[0].sum())
        now = np.interp(one.now.values, values, odds) - np.interp(other.now.values, values, odds)
        if np.nansum(now) <= 0:
            continue
        own = [np.interp(f.values, values, odds) for f in (one, other)]
        halfway = np.nanmean(own[0][context.past] + own[1][context.past]) / 2
        if not np.nanmean(own[0][context.now]) > halfway > np.nanmean(own[1][context.now]):
            continue  # Only one of the two has changed.
        # For each row, the log odds that its two values have changed places.
        *earlier, now = context.frame.split(np.clip(own[0] - own[1], -_ROW_ODDS, _ROW_ODDS))
        usual = [
            part.mean() for part in earlier if len(part) >= min(len(now), thresholds.USUAL_VALUES)
        ]
        if len(usual) < thresholds.LEARNING_BATCHES or max(usual) >= 0:
            continue  # Commuters do go the other way in the evening.
        if (
            now.sum() >= context.budget.odds(thresholds.SWAP_ODDS)
            and now.mean() >= -median(usual) / 3
        ):
            yield one, other


def _counts(field: Field) -> dict[float, int]:
    values, rows = runs(field.usual)
    return dict(zip(values.tolist(), rows.tolist(), strict=True))


def _by_date(context: DetectionContext) -> Iterator[tuple[Field, Field]]:
    """Yield pairs, such as a day and a month, that each carry on from the other's last value."""
    steps = {
        field: (float(field.parts[-2].values[0]), float(field.current[0]))
        for field in context.comparable("number")
        if field.per_batch and field.parts[-2] and context.frame.batches[-1].batch
    }
    jumped = [field for field, (last, now) in steps.items() if abs(now - last) > 2]
    for one, other in combinations(jumped[:_MOST_SUSPECTS], 2):
        if all(0 <= steps[a][1] - steps[b][0] <= 1 for a, b in ((one, other), (other, one))):
            yield one, other
