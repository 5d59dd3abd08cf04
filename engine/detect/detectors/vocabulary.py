"""Values whose usual rows have gone or moved to another value, and values that are new."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np
import pyarrow.compute as pc

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.stats.arrays import Floats, Ints, median, runs, share
from driftdesk.engine.detect.stats.durations import DAY, WEEK
from driftdesk.engine.detect.stats.encode import HASHED, canonical, hash_of, label
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.significance import excess, spread
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Fix, MapValue
from driftdesk.engine.model.report import Finding

_RECENT = 28
_STREAK = 7
_SHORTEST_WORD = 4
_RELATED_NAME = 0.5


@dataclass(frozen=True)
class _Gone:
    field: Field
    usual: dict[str, float]
    """Each vanished value's usual rows in the sample, largest first."""
    moved: dict[str, str]


def vanished(context: DetectionContext) -> Iterator[Finding]:
    found = [
        gone
        for field in context.comparable("text", "code", "number")
        if not field.calendar and (gone := _gone(context, field))
    ]
    found.sort(
        key=lambda gone: (not gone.moved, -max(gone.usual.values()), gone.field.family != "text")
    )
    # An airline's missing rows take its destinations along, so only the largest loss is told.
    largest = [] if context.found("vanished_value") else found[:1]
    told = [loss for loss in found if loss.moved] or largest
    for gone in found:
        telling = gone.moved or not context.resized or _explains_size(context, gone)
        reported = context.batch.reported_values("vanished_value", gone.field.name)
        if reported or (telling and any(gone is loss for loss in told)):
            yield _finding(context, gone)


def replaced(context: DetectionContext) -> Iterator[Finding]:
    """Find a field of a snapshot whose labels are all new, and so has a new meaning."""
    for field in context.comparable("text") if context.contract.snapshot else ():
        renewed = share(field.novel[context.now]) >= thresholds.DOMINANT and not field.calendar
        gone = _gone(context, field) if renewed else None
        if gone and (finding := _finding(context, gone)).holds:
            yield finding


def relabelled(context: DetectionContext, field: Field, lost: dict[str, float]) -> Finding | None:
    """Report these values, each given with its usual rows, if new ones have taken their place."""
    moved = _moves(context, field, lost)
    return _finding(context, _Gone(field, lost, moved)) if moved else None


def _lost_rows(context: DetectionContext, gone: _Gone) -> int:
    return round(sum(gone.usual.values()) * context.batch.profile.rows / len(context.batch.sample))


def _explains_size(context: DetectionContext, gone: _Gone) -> bool:
    missing, lost = context.size.missing, _lost_rows(context, gone)
    return len(gone.usual) <= thresholds.LOST_VALUES and 0 < thresholds.EXPLAINED * missing <= lost


def _gone(context: DetectionContext, field: Field) -> _Gone | None:
    frame = context.frame
    hidden = field.name in context.sensitive
    kept = [
        index
        for index, cells in enumerate(field.parts[:-1])
        # Labels from before the field was marked sensitive, or unmarked, do not compare.
        if cells and (not cells.counts or next(iter(cells.counts)).startswith(HASHED) == hidden)
    ]
    kept = kept[-_RECENT:]
    earlier = [cells.counts for i in kept if (cells := field.parts[i])]
    if len(earlier) < thresholds.FEWEST_BATCHES:
        return None
    regulars = [value for value in earlier[-1] if value in earlier[-2] or value in earlier[-3]]
    if all(value in field.now.counts for value in regulars):
        return None
    totals = np.array([frame.sampled[i] for i in kept], float)
    weights = np.array([frame.batches[i].profile.rows for i in kept]) / totals
    now, size = _tally(context, field), len(context.batch.sample)
    weight = context.batch.profile.rows / size
    limit = context.budget.limit(len(earlier), max(len(regulars) // 10, 1))
    usual = {}
    for value in regulars:
        if now[value] > thresholds.UNCOMMON * earlier[-1][value]:
            continue
        counts = np.array([tally.get(value, 0) for tally in earlier], float)
        if not len(had := _steady(counts)):
            continue
        if context.contract.snapshot and counts[-1] < thresholds.SEGMENT_ROWS:
            continue  # Its rows are followed by their keys.
        expected = median((counts / totals)[had][-thresholds.LEARNING_BATCHES :]) * size
        by_share = excess(
            np.append((totals - counts)[had], size - now[value]),
            np.append(totals[had], size),
            [np.flatnonzero(np.isin(np.take(kept, had), group)) for group in frame.peers],
        )
        # A timetable or a snapshot has steadier counts than chance would give.
        rows = (counts * weights)[had][-thresholds.ENOUGH_BATCHES :] / weight
        quiet_hour = not context.resized and expected < median(rows) / 2
        by_count = (median(rows) - now[value]) / max(spread(rows), 0.7 * float(rows.std()), 1.2)
        if len(had) < _STREAK or quiet_hour:
            by_count = 0
        # That it has never been missing is evidence too.
        never_missing = len(had) == len(earlier) >= thresholds.ENOUGH_BATCHES and not now[value]
        sure = never_missing and (
            by_share.deviations >= min(limit, context.budget.batch_limit(len(had)))
            or (not field.measure and (counts / totals).min() * size >= thresholds.SEGMENT_ROWS)
        )
        if sure or max(by_share.deviations, by_count) >= limit:
            usual[value] = median(rows) if context.resized else expected
    if not context.resized and not context.contract.snapshot:
        usual = (
            _missing_together(context, earlier, {*now, *absent_on_this_weekday(context, field)})
            | usual
        )
    for value in context.batch.reported_values("vanished_value", field.name):
        if value in regulars and now[value] <= thresholds.UNCOMMON * earlier[-1][value]:
            usual.setdefault(value, earlier[-1][value])
    usual = dict(sorted(usual.items(), key=lambda item: -item[1]))
    return _Gone(field, usual, _moves(context, field, usual)) if usual else None


def _steady(counts: Floats) -> Ints:
    """Return the batches that had a value, if that is nearly all of them or a long run."""
    had = counts > 0
    if np.count_nonzero(~had) <= len(had) // thresholds.ODD_BATCH:
        return np.flatnonzero(had)
    run = int(had[::-1].argmin())
    scheduled = run >= _STREAK and np.median(counts[-run:]) >= thresholds.TIMETABLE * max(
        spread(counts[-run:]), 1
    )
    return np.arange(len(had) - run if run >= 2 * _STREAK or scheduled else len(had), len(had))


def absent_on_this_weekday(context: DetectionContext, field: Field) -> set[str]:
    """Return the values that were missing a week ago too, and have been back since."""
    batches, timeline = context.frame.batches, context.rhythm.timeline
    for index, past in enumerate(batches):
        if past.batch and abs(timeline.now - timeline.of(past) - WEEK) < DAY / 2:
            then, last = field.delivered(index), field.delivered(len(batches) - 1)
            return last.counts.keys() - then.counts.keys() if then and last else set()
    return set()


def _missing_together(
    context: DetectionContext, earlier: list[dict[str, int]], now: set[str]
) -> dict[str, float]:
    """Return rare values that went missing together, in a field where few ever do."""
    series: list[Collection[str]] = [*earlier, now]
    if len(series) <= _STREAK + thresholds.LEARNING_BATCHES:
        return {}
    absent = sorted((earlier[-1].keys() - now).intersection(*earlier[-_STREAK:-1]))
    if len(absent) < thresholds.FEWEST_ROWS:
        return {}
    calls = [
        (set(series[i - 1]).intersection(*series[i - _STREAK : i - 1]), series[i])
        for i in range(_STREAK, len(series))
    ]
    found = excess(*np.array([(len(due.difference(came)), len(due)) for due, came in calls]).T)
    limit = context.budget.limit(found.batches)
    if found.usual > thresholds.STEADY_ROSTER or found.deviations < limit:
        return {}
    return {value: earlier[-1][value] for value in absent}


def _tally(context: DetectionContext, field: Field) -> Counter[str]:
    text = canonical(context.batch.sample.columns[field.name], field.family)
    counts, hidden = pc.value_counts(text.drop_null()), field.name in context.sensitive
    pairs = zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True)
    return Counter({label(value, hidden): rows for value, rows in pairs})


def _unseen(context: DetectionContext, field: Field) -> dict[str, int]:
    """Return the frequent values of this batch that no earlier one had."""
    known = {value for cells in field.parts[:-1] if cells for value in cells.counts}
    text = canonical(context.batch.sample.columns[field.name], field.family)
    novel = set(text.filter(field.novel[context.now]).unique().to_pylist())
    return {v: rows for v, rows in field.now.counts.items() if v in novel and v not in known}


def _moves(context: DetectionContext, field: Field, usual: dict[str, float]) -> dict[str, str]:
    """Return for each vanished value, the new one that has about its rows, if there is just one."""
    unseen, moved = _unseen(context, field), {}
    for old, rows in usual.items():
        fits = [
            new
            for new, n in unseen.items()
            if abs(n - rows) <= thresholds.SAME_ROW_COUNT * rows + 2 * rows**0.5
        ]
        if len(fits) > 1 or rows < thresholds.LEVEL_ROWS or context.resized:
            placed = [new for new in fits if _in_its_place(field, old, new)]
            fits = placed or [new for new in fits if _alike(old, new)]
        if len(fits) == 1:
            moved[old] = fits[0]
            del unseen[fits[0]]
    return moved


def _in_its_place(field: Field, old: str, new: str) -> bool:
    """Tell whether a label has some of another's words, and stands where that one stood."""
    if not (last := field.parts[-2]) or SequenceMatcher(None, old, new).ratio() < _RELATED_NAME:
        return False

    def neighbours(values: Floats, text: str) -> list[float]:
        stayed = np.isin(values, field.current) & np.isin(values, last.values)
        order = values[stayed | (values == hash_of(text))]
        return [float(order[row - 1]) for row in np.flatnonzero(order == hash_of(text))]

    return neighbours(last.values, old) == neighbours(field.now.values, new)


def _alike(old: str, new: str) -> bool:
    old, new = old.casefold(), new.casefold()
    contained = min(len(old), len(new)) >= _SHORTEST_WORD and (old in new or new in old)
    return contained or SequenceMatcher(None, old, new).ratio() >= thresholds.SIMILAR_NAME


def _finding(context: DetectionContext, gone: _Gone) -> Finding:
    name, values, rows = gone.field.name, list(gone.usual), _lost_rows(context, gone)
    # Only hashes were kept of a sensitive field's values.
    hashed = values[0].startswith(HASHED)
    lost, successors = (len(values), {}) if hashed else (values, gone.moved)
    unmapped = (
        not context.resized
        and len(values) >= thresholds.FEWEST_ROWS
        and len(gone.moved) < len(values)
    )
    if unmapped and rows >= thresholds.DOMINANT * context.batch.profile.rows:
        now = list(dict.fromkeys(context.texts(name, gone.field.filled[context.now])))
        cause = catalogue.values.all_replaced(name, lost, now)
        novel = gone.field.novel[context.now]
        return context.finding(cause, "vanished_value", "critical", [name], rows=novel)
    maps = [MapValue(field=name, value=new, to=old) for old, new in successors.items()]
    return catalogue.finding(
        catalogue.values.vanished(name, lost, rows, successors),
        "vanished_value",
        "warn",
        fields=[name],
        values=None if hashed else values,
        rows=rows,
        fix=Fix(edits=list(maps)) if maps else None,
    )


def new_values(context: DetectionContext) -> Iterator[Finding]:
    """Note new values in a small, open vocabulary. A closed one quarantines them."""
    for field in context.comparable("text"):
        if context.contract.fields[field.name].values or field.calendar:
            continue
        rows = field.novel[context.now]
        if not rows.any() or len(runs(field.usual)[0]) > min(
            thresholds.SMALL_VOCABULARY, len(field.usual) / 10
        ):
            continue
        if values := list(_unseen(context, field)):
            # Rare values that the kept rows lack look new too, but were counted.
            rows = context.rows_with(field.name, values)
            cause = catalogue.values.not_seen_lately(field.name, values, rows.mean())
            yield context.finding(
                cause, "new_value", "info", [field.name], rows=rows, values=values
            )
