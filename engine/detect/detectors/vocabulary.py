"""Values whose usual rows have gone or moved to another value, and values that are new."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import timedelta
from difflib import SequenceMatcher

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftdesk.engine.detect.arrays import Ints, Mask, middle
from driftdesk.engine.detect.case import DetectionContext
from driftdesk.engine.detect.encode import HASHED, canonical, label
from driftdesk.engine.detect.frame import Field
from driftdesk.engine.detect.thresholds import excess, spread
from driftdesk.engine.model.fixes import Fix, MapValue
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.wording import counted, percent
from driftdesk.engine.read.lines import as_mask

_RECENT = 28
_ROLL_CALL = 7
_SMALL_VOCABULARY = 50


@dataclass(frozen=True)
class _Gone:
    field: Field
    usual: dict[str, float]
    """Each vanished value's usual rows in the sample, largest first."""
    moved: dict[str, str]


def vanished(case: DetectionContext) -> Iterator[Finding]:
    found = [
        gone
        for field in case.comparable("text", "code", "number")
        if not field.calendar and (gone := _gone(case, field))
    ]
    found.sort(key=lambda gone: (not gone.moved, -max(gone.usual.values())))
    # An airline's missing rows take its destinations along, so only the largest loss is told.
    for gone in [each for each in found if each.moved] or found[:1]:
        lost = sum(gone.usual.values()) * case.batch.profile.rows / len(case.batch.sample)
        if gone.moved or not case.resized or _explains_size(case, gone, lost):
            yield _finding(case, gone, round(lost))


def _explains_size(case: DetectionContext, gone: _Gone, lost: float) -> bool:
    missing = case.expected_size.rows - case.batch.profile.rows if case.expected_size else 0
    return len(gone.usual) <= 5 and 0 < 0.6 * missing <= lost


def _gone(case: DetectionContext, field: Field) -> _Gone | None:
    frame = case.frame
    hidden = field.name in case.sensitive
    kept = [
        index
        for index, cells in enumerate(field.parts[:-1])
        # Labels from before the field was marked sensitive, or unmarked, do not compare.
        if cells and (not cells.counts or next(iter(cells.counts)).startswith(HASHED) == hidden)
    ][-_RECENT:]
    earlier = [cells.counts for i in kept if (cells := field.parts[i])]
    if len(earlier) < 3:
        return None
    regulars = [value for value in earlier[-1] if value in earlier[-2] or value in earlier[-3]]
    if all(value in field.now.counts for value in regulars):
        return None
    totals = np.array([frame.sampled[i] for i in kept], float)
    weights = np.array([frame.batches[i].profile.rows for i in kept]) / totals
    now, size = _tally(case, field), len(case.batch.sample)
    weight = case.batch.profile.rows / size
    limit = case.budget.limit(len(earlier), max(len(regulars) // 10, 1))
    usual = {}
    for value in regulars:
        if now[value] > 0.1 * earlier[-1][value]:
            continue
        counts = np.array([each.get(value, 0) for each in earlier], float)
        if not len(had := _steady(counts > 0)):
            continue
        expected = middle((counts / totals)[had][-7:]) * size
        by_share = excess(
            np.append((totals - counts)[had], size - now[value]), np.append(totals[had], size)
        )
        # A timetable or a snapshot has steadier counts than chance would give.
        rows = (counts * weights)[had][-14:] / weight
        by_count = (middle(rows) - now[value]) / max(spread(rows), 0.7 * float(rows.std()), 1.2)
        if max(by_share.deviations, by_count * (len(had) >= 7)) >= limit:
            usual[value] = middle(rows) if case.resized else expected
    if not case.resized:
        usual = _absentees(case, earlier, {*now, *_on_their_day_off(case, field)}) | usual
    usual = dict(sorted(usual.items(), key=lambda item: -item[1]))
    return _Gone(field, usual, _moves(case, field, usual)) if usual else None


def _steady(had: Mask) -> Ints:
    """The batches that had a value: all but a rare gap, or a long run, or else none at all."""
    if np.count_nonzero(~had) <= len(had) // 12:
        return np.flatnonzero(had)
    run = int(had[::-1].argmin())
    return np.arange(len(had) - run if run >= 14 else len(had), len(had))


def _on_their_day_off(case: DetectionContext, field: Field) -> set[str]:
    """The values that were missing a week ago too, and have been back since."""
    batches = case.frame.batches
    for index, past in enumerate(batches):
        if past.batch and abs(case.batch.at - past.at - timedelta(weeks=1)) < timedelta(hours=12):
            then, last = field.delivered(index), field.delivered(len(batches) - 1)
            return last.counts.keys() - then.counts.keys() if then and last else set()
    return set()


def _absentees(
    case: DetectionContext, earlier: list[dict[str, int]], now: set[str]
) -> dict[str, float]:
    """Values with too few rows to miss one by one, where several go at once and seldom any did."""
    series: list[Collection[str]] = [*earlier, now]
    calls = [
        (set(series[i - 1]).intersection(*series[i - _ROLL_CALL : i - 1]), series[i])
        for i in range(_ROLL_CALL, len(series))
    ]
    if len(calls) < 8:
        return {}
    found = excess(*np.array([(len(due.difference(came)), len(due)) for due, came in calls]).T)
    absent = sorted(calls[-1][0].difference(now))
    if len(absent) < 3 or found.usual > 0.01 or found.deviations < case.budget.limit(found.batches):
        return {}
    return {value: earlier[-1][value] for value in absent}


def _tally(case: DetectionContext, field: Field) -> Counter[str]:
    text = canonical(case.batch.sample.columns[field.name], field.family)
    counts, hidden = pc.value_counts(text.drop_null()), field.name in case.sensitive
    pairs = zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True)
    return Counter({label(value, hidden): rows for value, rows in pairs})


def _unseen(case: DetectionContext, field: Field) -> dict[str, int]:
    """The frequent values of this batch that no earlier one had."""
    known = {value for cells in field.parts[:-1] if cells for value in cells.counts}
    text = canonical(case.batch.sample.columns[field.name], field.family)
    novel = set(text.filter(field.novel[case.frame.now]).unique().to_pylist())
    return {v: rows for v, rows in field.now.counts.items() if v in novel and v not in known}


def _moves(case: DetectionContext, field: Field, usual: dict[str, float]) -> dict[str, str]:
    """For each vanished value, the new one that has about its rows, if there is just one."""
    unseen, moved = _unseen(case, field), {}
    for old, rows in usual.items():
        fits = [new for new, n in unseen.items() if abs(n - rows) <= 0.25 * rows + 2 * rows**0.5]
        if len(fits) > 1 or rows < 5:
            fits = [new for new in fits if _alike(old, new)]
        if len(fits) == 1:
            moved[old] = fits[0]
            del unseen[fits[0]]
    return moved


def _alike(old: str, new: str) -> bool:
    old, new = old.casefold(), new.casefold()
    contained = min(len(old), len(new)) >= 4 and (old in new or new in old)
    return contained or SequenceMatcher(None, old, new).ratio() >= 0.75


def _finding(case: DetectionContext, gone: _Gone, rows: int) -> Finding:
    name, values = gone.field.name, list(gone.usual)
    usual = f"about {counted(rows, 'row')}"
    message = f"{name} has lost {case.quote(name, values)}, usually {usual}"
    action, fix = "Ask the producer for the missing rows, or accept the batch.", None
    if gone.moved:
        old, new = (case.quote(name, list(side)) for side in (gone.moved, gone.moved.values()))
        message += f": {new} {'seem' if len(gone.moved) > 1 else 'seems'} to have replaced {old}"
        action = "Map the new value onto the old one if they are the same thing, and replay."
        fix = Fix(edits=[MapValue(field=name, value=v, to=to) for to, v in gone.moved.items()])
    return Finding(
        kind="vanished_value",
        severity="warn",
        fields=[name],
        message=f"{message}.",
        values=None if name in case.sensitive else values,
        expected=usual,
        observed=case.quote(name, list(gone.moved.values())) if gone.moved else "none",
        rows=rows,
        action=action,
        fix=fix,
    )


def new_values(case: DetectionContext) -> Iterator[Finding]:
    """In a small vocabulary that the contract leaves open. A closed one quarantines them."""
    for field in case.comparable("text"):
        if case.contract.fields[field.name].values or field.calendar:
            continue
        rows = field.novel[case.frame.now]
        if not rows.any() or len(np.unique(field.usual)) > min(
            _SMALL_VOCABULARY, len(field.usual) / 10
        ):
            continue
        if values := list(_unseen(case, field)):
            # Rare values that the kept rows lack look new too, but were counted.
            text = case.batch.sample.columns[field.name].text
            rows = as_mask(pc.is_in(text, pa.array(values, text.type)))
            yield case.finding(
                "new_value",
                "info",
                [field.name],
                f"{field.name} has {case.quote(field.name, values)}, not seen lately, in"
                f" {percent(rows.mean())} of rows.",
                rows=rows,
                values=values,
                observed=case.quote(field.name, values),
                action="Nothing to do, unless the contract should list the field's values.",
            )
