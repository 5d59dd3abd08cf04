"""A change with no diagnosis: values that lie elsewhere than usual, or in other shares."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext, datum, since
from driftdesk.engine.detect.stats.arrays import Floats, at_shares, middle
from driftdesk.engine.detect.stats.bursts import has_precedent
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.segments import Rise
from driftdesk.engine.detect.stats.significance import jensen_shannon, spread
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.model.wording import listed, percent

_EDGES = np.arange(1, 10) / 10
_RARE_BATCH = 20
"""One earlier batch in this many is left out of the largest usual distance."""
_SKETCH_ERROR = 0.05
"""Of a count of distinct values."""
_MOST_CATEGORIES = 200


@dataclass(frozen=True)
class _Moved:
    field: Field
    change: str
    expected: str
    observed: str
    strength: float
    rise: Rise | None = None


def detect(context: DetectionContext) -> Iterator[Finding]:
    if context.resized or context.found("vanished_value", "duplicates"):
        return  # With other rows in the batch, every field's mix moves.
    moved = []
    for field in context.comparable("number", "text", "code"):
        if field.calendar or context.relations.linked(field.name, context.explained):
            continue
        if field.measure and context.contract.drift.of(field.name).median is None:
            moved.append(_location(context, field) or _range(context, field))
        elif field.family != "number":
            moved.append(_shares(context, field) or _distinct(context, field))
    found = sorted(filter(None, moved), key=lambda each: -each.strength)
    # Traffic and weather come in spells, so a level that takes several batches to show is a note.
    sudden = [each for each in found if not (each.rise and each.rise.since)]
    if not (found := sudden or found):
        return
    first, names = found[0], [each.field.name for each in found]
    where = first.rise.where if first.rise else None
    others = f" {listed(names[1:])} moved too." if names[1:] else ""
    usual = f", against {first.expected} as a rule.{others}"
    yield context.finding(
        "distribution",
        "warn" if sudden else "info",
        names,
        sentence(f"{names[0]} {first.change}", context.place(where), ": ", first.observed, usual),
        rows=first.rise.rows if first.rise else first.field.filled[context.now],
        where=where,
        expected=first.expected,
        observed=first.observed,
        action="Check whether this is real. If so accept the batch, as the new normal if it lasts.",
    )


def _location(context: DetectionContext, field: Field) -> _Moved | None:
    edges = np.unique(at_shares(field.usual, _EDGES))
    before, now = (
        np.searchsorted(each, edges, "right") / len(each) for each in (field.usual, field.current)
    )
    index = int((np.abs(now - before) / np.sqrt(before * (1 - before) + 0.02)).argmax())
    above = field.values > edges[index]
    grew = now[index] < before[index]
    # A number that tells a label, as a flight's tells its airline, is given out anew by segment.
    inside = None if context.relations.tells_a_label(field.name) else thresholds.MAJORITY
    side = above if grew else ~above
    rise = context.scanner.rise(
        side, field.filled, thresholds.MOVED_VALUES, inside=inside, of=field.name
    )
    if rise is None:
        lasting = context.scanner.lasting_rise(
            side, field.filled, thresholds.MOVED_VALUES, field.name
        )
        steady = lasting and not field.wanders
        return (
            _located(field, lasting, edges[index], grew, since(lasting))
            if lasting and steady
            else None
        )
    if rise.where and not rise.where.steady:
        return None
    *earlier, last = (
        np.bincount(np.searchsorted(edges, part), minlength=len(edges) + 1)
        for part in context.frame.split(field.values, rise.where.rows if rise.where else None)
    )
    pooled = np.sum(earlier, axis=0)
    distance = jensen_shannon(last, pooled)
    usual = [jensen_shannon(each, pooled) for each in earlier if each.sum() >= last.sum() / 3]
    highest = sorted(usual)[-1 - len(usual) // thresholds.ODD_BATCH] if usual else 0
    if distance < max(
        context.budget.effect(thresholds.MOVED_VALUES), thresholds.LOCATION_MARGIN * highest
    ):
        return None
    return _located(field, rise, edges[index], grew, f" (Jensen-Shannon distance {distance:.2f})")


def _located(field: Field, rise: Rise, edge: float, grew: bool, detail: str) -> _Moved:
    beyond = f"{percent(rise.excess.share)} of values {'above' if grew else 'at or below'} "
    return _Moved(
        field,
        f"is {'higher' if grew else 'lower'} than usual{detail}",
        percent(rise.excess.usual),
        sentence(beyond, datum(field.name, edge)),
        rise.excess.deviations,
        rise,
    )


def _range(context: DetectionContext, field: Field) -> _Moved | None:
    """Values beyond a limit that every earlier batch came close to, and none passed."""
    pairs = zip(context.frame.batches, field.parts, strict=False)
    profiles = [past.profile.fields.get(field.name) for past, cells in pairs if cells]
    ranges = np.array([(p.quantiles[0], p.quantiles[-1]) for p in profiles if p and p.quantiles])
    for sign, side in ((1, "above"), (-1, "below")) if ranges.size else ():
        extremes = (sign * ranges).max(1).astype(np.float32)
        values, bound = sign * field.values, float(extremes.max())
        if np.count_nonzero(values[context.now] > bound) < thresholds.FEWEST_ROWS:
            continue
        width = float(field.usual[-1] - field.usual[0])
        firm = (
            bound - middle(extremes) <= thresholds.STRAY * width
            and len(extremes) >= thresholds.FEWEST_BATCHES
        )
        far = bound if firm else bound + thresholds.FAR_OUT * width
        if not firm and sign < 0 <= -bound:
            far = min(far, 0)  # The first negative amounts.
        if rise := context.scanner.rise(
            values > far, field.filled, thresholds.OUT_OF_RANGE, of=field.name
        ):
            limit = datum(field.name, sign * far + 0)
            observed = sentence(f"{percent(rise.excess.share)} of values {side} ", limit)
            return _Moved(
                field, "has left its range", "none", observed, rise.excess.deviations, rise
            )
    return None


def _shares(context: DetectionContext, field: Field) -> _Moved | None:
    """The value whose share moved most, which is the L-infinity distance."""
    values = np.unique(np.concatenate([field.usual, field.current]))
    if len(values) > _MOST_CATEGORIES:
        return None
    before, now = _mix(field.usual, values), _mix(field.current, values)
    index = np.abs(now - before).argmax()
    hit, grew = field.values == values[index], now[index] > before[index]
    if not (
        rise := context.scanner.rise(
            hit if grew else ~hit, field.filled, thresholds.MOVED_LABEL, of=field.name
        )
    ):
        return None
    distance = float(np.abs(now - before).max())
    if grew and has_precedent(field, distance):
        return None
    *earlier, _ = context.frame.split(field.values)
    usual = [np.abs(_mix(np.sort(part), values) - before).max() for part in earlier if len(part)]
    if distance < thresholds.LABEL_MARGIN * sorted(usual)[-1 - len(usual) // _RARE_BATCH]:
        return None
    named = context.texts(field.name, hit[context.now])[:1]
    shown = datum(field.name, named) if named else "a usual value"
    return _Moved(
        field,
        f"has another mix of values (L-infinity distance {distance:.2f})",
        percent(before[index]),
        sentence(shown, f" in {percent(now[index])} of rows"),
        rise.excess.deviations,
        rise,
    )


def _mix(ordered: Floats, values: Floats) -> Floats:
    counts = np.searchsorted(ordered, values, "right") - np.searchsorted(ordered, values)
    return np.asarray(counts / len(ordered))


def _distinct(context: DetectionContext, field: Field) -> _Moved | None:
    earlier = [
        past.profile.fields.get(field.name)
        for past in context.baseline.about(("values", field.name))
    ]
    now = context.batch.profile.fields[field.name]
    if all(
        each and abs(each.distinct - now.distinct) < thresholds.DISTINCT_GAP
        for each in earlier[-2:]
    ):
        return None
    counts = np.array([(each.distinct, each.typed) for each in earlier if each and each.distinct])
    if len(counts) < thresholds.RHYTHM_BATCHES or not now.distinct or not now.typed:
        return None
    logs = np.log(np.maximum(counts, 1))
    # A bigger batch has more distinct values, in proportion only where nearly all are unique.
    growth = min(float(np.exp(middle(logs[:, 0] - logs[:, 1]))) + 0.3, 1)
    levels = logs[:, 0] + growth * (np.log(now.typed) - logs[:, 1])
    gap = min(
        (
            np.log(now.distinct) - middle(each)
            for each in (levels, levels[-thresholds.LATEST_BATCHES :])
        ),
        key=abs,
    )
    deviations = abs(gap) / max(spread(levels), _SKETCH_ERROR)
    usual = float(np.exp(middle(levels)))
    if (
        abs(gap) < context.budget.effect(thresholds.DISTINCT_CHANGE)
        or abs(now.distinct - usual) < thresholds.DISTINCT_GAP
    ):
        return None
    widest = np.sort(np.abs(levels - middle(levels)))[-1 - len(levels) // _RARE_BATCH]
    if (
        deviations < context.budget.limit(len(counts))
        or abs(gap) < thresholds.DISTINCT_MARGIN * widest
    ):
        return None
    change = f"has far {'more' if gap > 0 else 'fewer'} distinct values"
    return _Moved(field, change, f"about {usual:,.0f}", f"{now.distinct:,}", deviations)
