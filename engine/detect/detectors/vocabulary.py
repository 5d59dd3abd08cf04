"""Values whose usual rows have gone or moved to another value, and values that are new."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np
import pyarrow.compute as pc

from driftdesk.engine.detect.arrays import Floats, middle
from driftdesk.engine.detect.case import Case
from driftdesk.engine.detect.encode import canonical, label
from driftdesk.engine.detect.frame import Field
from driftdesk.engine.detect.thresholds import excess
from driftdesk.engine.fixes import Fix, MapValue
from driftdesk.engine.report import Finding
from driftdesk.engine.wording import counted, percent

_RECENT = 28
_SMALL_VOCABULARY = 50


@dataclass(frozen=True)
class _Gone:
    field: Field
    usual: dict[str, float]
    """Each vanished value's usual rows in the sample, largest first."""
    moved: dict[str, str]


def vanished(case: Case) -> Iterator[Finding]:
    found = [
        gone
        for field in case.comparable("text", "code")
        if not field.calendar and (gone := _gone(case, field))
    ]
    found.sort(key=lambda gone: (not gone.moved, -max(gone.usual.values())))
    # An airline's missing rows take its destinations along, so only the largest loss is told.
    for gone in [each for each in found if each.moved] or found[:1]:
        lost = sum(gone.usual.values()) * case.batch.profile.rows / len(case.batch.sample)
        if gone.moved or not case.resized or _explains_size(case, gone, lost):
            yield _finding(case, gone, round(lost))


def _explains_size(case: Case, gone: _Gone, lost: float) -> bool:
    missing = case.expected_size.rows - case.batch.profile.rows if case.expected_size else 0
    return len(gone.usual) <= 5 and 0 < 0.6 * missing <= lost


def _gone(case: Case, field: Field) -> _Gone | None:
    pairs = zip(field.parts[:-1], case.frame.sampled, strict=False)
    earlier = [(cells.counts, rows) for cells, rows in pairs if cells][-_RECENT:]
    suspects = [value for value in earlier[-1][0] if value not in field.now.counts]
    # Where values come and go all the time, one more going is no news.
    needed = len(earlier) - len(earlier) // 20 if len(earlier) >= 3 else math.inf
    suspects = [v for v in suspects if v in earlier[0][0] or v in earlier[len(earlier) // 2][0]]
    suspects = [v for v in suspects if _run(earlier, v) >= min(needed, 14)]
    if not suspects or len(earlier) < 3:
        return None
    now, size = _tally(case, field), len(case.batch.sample)
    totals = np.array([rows for _, rows in earlier], float)
    limit = case.budget.limit(len(earlier), max(len(earlier[-1][0]) // 10, 1))
    usual = {}
    for value in suspects:
        run = _run(earlier, value)
        counts = np.array([each.get(value, 0) for each, _ in earlier[-run:]], float)
        expected = middle((counts / totals[-run:])[-7:]) * size
        if (
            now[value] <= 0.05 * expected
            and _deviations(counts, totals[-run:], now[value], size) >= limit
        ):
            usual[value] = expected
    if not usual:
        return None
    usual = dict(sorted(usual.items(), key=lambda item: -item[1]))
    return _Gone(field, usual, _moves(case, field, usual))


def _run(earlier: list[tuple[dict[str, int], int]], value: str) -> int:
    """How many of the latest batches have had the value, forgiving one gap in twenty."""
    had = np.array([value in counts for counts, _ in reversed(earlier)])
    steady = np.cumsum(~had) <= np.arange(1, len(had) + 1) // 20
    return len(had) if steady.all() else int(steady.argmin())


def _deviations(counts: Floats, totals: Floats, count: int, size: int) -> float:
    by_share = excess(np.append(totals - counts, size - count), np.append(totals, size)).deviations
    # A timetable or a snapshot has steadier counts than chance would give.
    scaled = counts / totals * size
    steady = (middle(scaled) - count) / max(float(np.std(scaled[scaled > 0])) * 1.2, 1.2)
    return max(by_share, steady if len(counts) >= 7 else 0)


def _tally(case: Case, field: Field) -> Counter[str]:
    text = canonical(case.batch.sample.columns[field.name], field.family)
    counts, hidden = pc.value_counts(text.drop_null()), field.name in case.sensitive
    pairs = zip(counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True)
    return Counter({label(value, hidden): rows for value, rows in pairs})


def _unseen(case: Case, field: Field) -> dict[str, int]:
    """The frequent values of this batch that no earlier one had."""
    known = {value for cells in field.parts[:-1] if cells for value in cells.counts}
    text = canonical(case.batch.sample.columns[field.name], field.family)
    novel = set(text.filter(field.novel[case.frame.now]).unique().to_pylist())
    return {v: rows for v, rows in field.now.counts.items() if v in novel and v not in known}


def _moves(case: Case, field: Field, usual: dict[str, float]) -> dict[str, str]:
    """For each vanished value, the new one that has about its rows, if there is just one."""
    unseen, moved = _unseen(case, field), {}
    for old, rows in usual.items():
        fits = [new for new, n in unseen.items() if abs(n - rows) <= 0.25 * rows + 2 * rows**0.5]
        if len(fits) > 1:
            fits = [new for new in fits if SequenceMatcher(None, old, new).ratio() >= 0.5]
        if len(fits) == 1:
            moved[old] = fits[0]
            del unseen[fits[0]]
    return moved


def _finding(case: Case, gone: _Gone, rows: int) -> Finding:
    name, values = gone.field.name, list(gone.usual)
    usual = f"about {counted(rows, 'row')}"
    message = f"{name} has lost {case.quote(name, values)}, usually {usual}"
    action, fix = "Ask the producer for the missing rows, or accept the batch.", None
    if gone.moved:
        old, new = (case.quote(name, list(side)) for side in (gone.moved, gone.moved.values()))
        message += f": {new} seems to have taken the place of {old}"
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


def new_values(case: Case) -> Iterator[Finding]:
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
