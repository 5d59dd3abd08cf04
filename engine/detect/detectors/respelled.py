"""Known values in another case, or with spaces around them."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.stats.arrays import Mask, changes, share
from driftdesk.engine.detect.stats.encode import HASHES, spelling_of
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Fix, MapValue, Repair
from driftdesk.engine.model.report import Finding
from driftdesk.engine.system import sql

_MOST_MAPPED = 20
_IN_SQL: dict[str, Callable[[str], str]] = {
    "trim({})": str.strip,
    "upper({})": str.upper,
    "lower({})": str.lower,
}


def detect(context: DetectionContext) -> Iterator[Finding]:
    for field in context.comparable("text"):
        rows = None if field.name in context.batch.repaired else _more_than_chance(context, field)
        reported = context.batch.reported_values("respelled_value", field.name)
        if rows is None and reported:
            rows = context.rows_with(field.name, reported) & _new_spellings(field)[context.now]
        if rows is not None and rows.any():
            yield _finding(context, field, rows)


def _more_than_chance(context: DetectionContext, field: Field) -> Mask | None:
    now = context.now
    respelled = field.spellings[now] != field.spellings[field.first_rows[now]]
    if np.count_nonzero(respelled) < thresholds.FEWEST_ROWS:
        return None
    hit = _new_spellings(field)
    rise = context.scanner.rise(hit, field.filled & ~field.novel, thresholds.RESPELLED)
    # Among thousands of values that are all new, a few share a hash with an earlier one.
    collisions = field.novel[now].sum() * field.novel[context.past].sum() / HASHES
    needed = thresholds.HASH_CLASHES * collisions
    if collisions > thresholds.RARE:
        needed += thresholds.LEVEL_ROWS
    return rise.rows if rise and rise.rows.sum() >= needed else None


def _new_spellings(field: Field) -> Mask:
    """Mark the rows whose value is in an earlier batch, but never spelled this way."""
    rows = np.flatnonzero(field.filled)
    keys = np.sort((field.values[rows].astype(np.int64) << 8 | field.spellings[rows]) << 24 | rows)
    rows, starts = keys & 0xFFFFFF, changes(keys >> 24)
    batch = field.frame.batch
    hit = np.zeros(len(batch), bool)
    hit[rows] = batch[rows[starts]][np.cumsum(starts) - 1] == batch[rows]
    return hit & ~field.novel


def _finding(context: DetectionContext, field: Field, rows: Mask) -> Finding:
    name, texts = field.name, context.texts(field.name, rows)
    firsts = field.spellings[field.first_rows[context.now][rows]].tolist()
    labels = [text for cells in field.parts if cells for text in cells.counts]
    labelled = {text.strip().lower(): text for text in reversed(labels)}
    usual = {}
    for text, spelling in dict(zip(texts, firsts, strict=True)).items():
        bare = text.strip()
        guesses = (bare, text.upper(), text.lower(), bare.upper(), bare.lower(), bare.title())
        options = (labelled.get(bare.lower(), bare), *guesses, text.swapcase(), bare.capitalize())
        if match := next((option for option in options if spelling_of(option) == spelling), None):
            usual[text] = match
    values = [text for text, _ in Counter(texts).most_common()]
    shown = [text for text in values if text in usual][:3] or values[:3]
    before = [usual[text] for text in shown if text in usual]
    return context.finding(
        catalogue.spelling.respelled(name, share(rows), shown, before),
        "respelled_value",
        "warn",
        [name],
        rows=rows,
        values=values[:50],
        fix=_fix(context, name, usual, len(values), rows),
    )


def _fix(
    context: DetectionContext, name: str, usual: dict[str, str], count: int, rows: Mask
) -> Fix | None:
    if len(usual) == count <= _MOST_MAPPED and name not in context.sensitive:
        return Fix(edits=[MapValue(field=name, value=text, to=to) for text, to in usual.items()])
    untouched = context.texts(name, ~rows & ~context.frame.fields[name].novel[context.now])
    for expression, change in _IN_SQL.items():
        mends = (
            share(np.array([change(text) == to for text, to in usual.items()]))
            >= 1 - thresholds.RARE
        )
        harms = share(np.array([change(text) != text for text in untouched])) > thresholds.STRAY
        if mends and not harms:
            argument = expression.format(sql.ident(name))
            return Fix(repairs=[Repair(op="sql", field=name, argument=argument)])
    return None
