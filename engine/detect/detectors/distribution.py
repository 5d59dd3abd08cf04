"""A change with no diagnosis: values that lie elsewhere than usual, or in other shares."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.stats.arrays import Floats, median, quantiles, runs
from driftdesk.engine.detect.stats.bursts import has_precedent
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.segments import Rise
from driftdesk.engine.detect.stats.significance import departure, jensen_shannon
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Explanation, Finding

_EDGES = np.arange(1, 10) / 10
_RARE_BATCH = 20
"""One earlier batch in this many is left out of the largest usual distance."""
_SKETCH_ERROR = 0.05
"""Of a count of distinct values."""
_MOST_CATEGORIES = 200
_PRECEDENT = 1 / 3
"""A burst of one label, as in a swarm of earthquakes, is usual after one of this share of it."""
_MOVED_IN_SEGMENT = 0.5
"""The share of one segment's values that must have crossed a decile."""


@dataclass(frozen=True)
class _Moved:
    field: Field
    cause: Explanation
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
    found = sorted(filter(None, moved), key=lambda move: -move.strength)
    # Traffic and weather come in spells, so a level that takes several batches to show is a note.
    sudden = [move for move in found if not (move.rise and move.rise.since)]
    if not (found := sudden or found):
        return
    first, names = found[0], [move.field.name for move in found]
    finding = context.finding(
        first.cause,
        "distribution",
        "warn" if sudden else "info",
        names,
        rows=first.field.filled[context.now],
        rise=first.rise,
    )
    yield catalogue.levels.others_moved_too(finding, names[1:]) if names[1:] else finding


def _location(context: DetectionContext, field: Field) -> _Moved | None:
    edges = np.unique(quantiles(field.usual, _EDGES))
    before, now = (
        np.searchsorted(values, edges, "right") / len(values)
        for values in (field.usual, field.current)
    )
    index = int((np.abs(now - before) / np.sqrt(before * (1 - before) + 0.02)).argmax())
    above = field.values > edges[index]
    grew = now[index] < before[index]
    # A number that tells a label, as a flight's tells its airline, is given out anew by segment.
    inside = None if context.relations.tells_a_label(field.name) else _MOVED_IN_SEGMENT
    side = above if grew else ~above
    rise = context.scanner.rise(
        side, field.filled, thresholds.MOVED_VALUES, inside=inside, of=field.name
    )
    if rise is None:
        lasting = context.scanner.lasting_rise(
            side, field.filled, thresholds.MOVED_VALUES, field.name
        )
        if not lasting or field.wanders:
            return None
        cause = catalogue.levels.moved(
            field.name, edges[index], grew, None, context.extent(lasting)
        )
        return _Moved(field, cause, lasting.excess.deviations, lasting)
    if rise.where and not rise.where.steady:
        return None
    *earlier, last = (
        np.bincount(np.searchsorted(edges, part), minlength=len(edges) + 1)
        for part in context.frame.split(field.values, rise.where.rows if rise.where else None)
    )
    pooled = np.sum(earlier, axis=0)
    distance = jensen_shannon(last, pooled)
    usual = [jensen_shannon(counts, pooled) for counts in earlier if counts.sum() >= last.sum() / 3]
    highest = sorted(usual)[-1 - len(usual) // thresholds.ODD_BATCH] if usual else 0
    if distance < max(
        context.budget.effect(thresholds.MOVED_VALUES), thresholds.LOCATION_MARGIN * highest
    ):
        return None
    cause = catalogue.levels.moved(field.name, edges[index], grew, distance, context.extent(rise))
    return _Moved(field, cause, rise.excess.deviations, rise)


def _range(context: DetectionContext, field: Field) -> _Moved | None:
    """Find values beyond a limit that every earlier batch came close to, and none passed."""
    pairs = zip(context.frame.batches, field.parts, strict=False)
    profiles = [past.profile.fields.get(field.name) for past, cells in pairs if cells]
    ranges = np.array([(p.quantiles[0], p.quantiles[-1]) for p in profiles if p and p.quantiles])
    for sign in (1, -1) if ranges.size else ():
        extremes = (sign * ranges).max(1).astype(np.float32)
        values, bound = sign * field.values, float(extremes.max())
        if np.count_nonzero(values[context.now] > bound) < thresholds.FEWEST_ROWS:
            continue
        width = float(field.usual[-1] - field.usual[0])
        firm = (
            bound - median(extremes) <= thresholds.STRAY * width
            and len(extremes) >= thresholds.FEWEST_BATCHES
        )
        # A level that creeps passes its old extremes too, but only by about as much as they vary.
        far = bound + 2 * (bound - median(extremes)) if firm else bound + thresholds.FAR_OUT * width
        if not firm and sign < 0 <= -bound:
            far = min(far, 0)  # The first negative amounts.
        if rise := context.scanner.rise(
            values > far, field.filled, thresholds.OUT_OF_RANGE, of=field.name
        ):
            limit = sign * far + 0  # Adding zero turns -0.0 into 0.0.
            cause = catalogue.levels.out_of_range(field.name, limit, sign > 0, context.extent(rise))
            return _Moved(field, cause, rise.excess.deviations, rise)
    return None


def _shares(context: DetectionContext, field: Field) -> _Moved | None:
    """Find the value whose share moved most. Its move is the L-infinity distance."""
    usual_values, _ = runs(field.usual)
    if len(usual_values) > _MOST_CATEGORIES:
        return None
    values = np.unique(np.concatenate([usual_values, runs(field.current)[0]]))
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
    if grew and has_precedent(field, _PRECEDENT * distance):
        return None
    *earlier, _ = context.frame.split(field.values)
    usual = [np.abs(_mix(np.sort(part), values) - before).max() for part in earlier if len(part)]
    if distance < thresholds.LABEL_MARGIN * sorted(usual)[-1 - len(usual) // _RARE_BATCH]:
        return None
    value = next(iter(context.texts(field.name, hit[context.now])), None)
    extent = catalogue.parts.Extent(now[index], before[index], context.place(rise.where))
    cause = catalogue.levels.other_mix(field.name, value, distance, extent)
    return _Moved(field, cause, rise.excess.deviations, rise)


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
        profile and abs(profile.distinct - now.distinct) < thresholds.DISTINCT_GAP
        for profile in earlier[-2:]
    ):
        return None
    counts = np.array(
        [(profile.distinct, profile.typed) for profile in earlier if profile and profile.distinct]
    )
    if len(counts) < thresholds.RHYTHM_BATCHES or not now.distinct or not now.typed:
        return None
    logs = np.log(np.maximum(counts, 1))
    # A bigger batch has more distinct values, in proportion only where nearly all are unique.
    growth = min(float(np.exp(median(logs[:, 0] - logs[:, 1]))) + 0.3, 1)
    levels = logs[:, 0] + growth * (np.log(now.typed) - logs[:, 1])
    gap, deviations = departure(levels, float(np.log(now.distinct)), _SKETCH_ERROR)
    usual = float(np.exp(median(levels)))
    if (
        abs(gap) < context.budget.effect(thresholds.DISTINCT_CHANGE)
        or abs(now.distinct - usual) < thresholds.DISTINCT_GAP
    ):
        return None
    widest = np.sort(np.abs(levels - median(levels)))[-1 - len(levels) // _RARE_BATCH]
    if (
        deviations < context.budget.limit(len(counts))
        or abs(gap) < thresholds.DISTINCT_MARGIN * widest
    ):
        return None
    cause = catalogue.levels.distinct_count(field.name, gap > 0, now.distinct, usual)
    return _Moved(field, cause, deviations)
