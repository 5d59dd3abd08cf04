"""A whole table against the one before, by key: rows added, removed and changed."""

from collections.abc import Iterator

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.detectors.clock import Shift, shift_finding
from driftdesk.engine.detect.stats.arrays import Ints, Mask, median, share
from driftdesk.engine.detect.stats.durations import HOUR
from driftdesk.engine.detect.stats.frame import UNKNOWN, Field
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding

_SAME_TIME = 0.1
"""In quarters of an hour. Kept times have only seven digits."""


def _pairing(context: DetectionContext) -> tuple[Field, Ints, Mask] | None:
    """Return the key, each row's previous one, and the rows that have one in the batch before."""
    key = context.entity
    if not context.contract.snapshot or not key or not context.explained.isdisjoint(key.members):
        return None
    rows, starts = key.groups
    before = np.full(len(key.values), -1)
    before[rows[1:]] = np.where(starts[1:], -1, rows[:-1])
    return key, before, (before >= 0) & (context.frame.batch[before] == context.frame.batch - 1)


def shifted(context: DetectionContext) -> Iterator[Finding]:
    """Find a time that mostly stays as it was, and has now moved by the same hours in most rows."""
    times = context.timestamps()
    if not times or not (pairing := _pairing(context)):
        return
    _, before, paired = pairing
    moved: dict[float, list[Field]] = {}
    for field in times:
        quarters = (field.values - field.values[before]) / HOUR * 4
        known = paired & ~np.isnan(quarters)
        earlier, now = (quarters[part][known[part]] for part in (context.past, context.now))
        if min(len(earlier), len(now)) < thresholds.HOLD_ROWS:
            continue
        shift = round(median(now))
        stayed, kept, behind = (
            share(np.abs(gaps) < _SAME_TIME) for gaps in (earlier, now - shift, now)
        )
        together = min(stayed, kept) >= thresholds.SUBSTANTIAL and behind <= thresholds.STRAY
        if together and len(np.unique(field.current)) >= thresholds.HOLD_ROWS:
            moved.setdefault(shift / 4, []).append(field)
    for hours, fields in moved.items():
        if abs(hours) <= thresholds.WIDEST_ZONE:
            yield shift_finding(context, fields, Shift(hours, certain=True))


def detect(context: DetectionContext) -> Iterator[Finding]:
    if not (pairing := _pairing(context)):
        return
    key, before, paired = pairing
    changed = {
        name: _changes(field, before, paired)
        for name, field in context.frame.fields.items()
        if name not in key.members and not field.per_batch
    }
    rises = [
        (name, rise)
        for name, (hit, among) in changed.items()
        if name not in context.explained
        and (rise := context.scanner.rise(hit, among, thresholds.REWRITTEN))
    ]
    if rises:
        names, rise = [name for name, _ in rises], rises[0][1]
        cause = catalogue.rows.snapshot_rewritten(names, context.extent(rise))
        yield context.finding(cause, "changed_rows", "warn", names, rise=rise)
    else:
        yield from _summary(context, key, paired, {n: hit for n, (hit, _) in changed.items()})


def _changes(field: Field, before: Ints, paired: Mask) -> tuple[Mask, Mask]:
    """Mark the rows that differ from their key's previous row, and those that have one."""
    values, old = field.values, field.values[before]
    kept = np.repeat([cells is not None for cells in field.parts], field.frame.lengths)
    kept &= field.kinds != UNKNOWN
    # A kept time is exact to seven digits of its distance from the batch's middle.
    slack = 2e-7 * np.abs(values - field.now.origin) if field.family == "time" else 0
    differs = (np.abs(values - old) > slack) | (field.filled != field.filled[before])
    among = paired & kept & kept[before]
    return (differs | (field.spellings != field.spellings[before])) & among, among


def _summary(
    context: DetectionContext, key: Field, paired: Mask, changed: dict[str, Mask]
) -> Iterator[Finding]:
    frame, now = context.frame, context.now
    last = frame.batches[-1]
    if not key.filled[frame.starts[-2] : now.start].any():
        return
    # The kept rows of a large table are a sample by key, so each stands for several.
    weight = last.profile.rows / frame.lengths[-2]
    removed = round(max(frame.lengths[-2] - int(paired[now].sum()), 0) * weight)
    added = max(context.batch.profile.rows - last.profile.rows + removed, 0)
    rows = np.any([hit[now] for hit in changed.values()] or [np.zeros(1, bool)], axis=0)
    by_field = {name: round(np.count_nonzero(hit[now]) * weight) for name, hit in changed.items()}
    fields = sorted((name for name in by_field if by_field[name]), key=lambda n: -by_field[n])
    if not (added or removed or fields):
        return
    total = round(np.count_nonzero(rows) * weight)
    # New keys for most of the same rows are no turnover: the key itself is written another way.
    replaced = min(added, removed) >= thresholds.REPLACED * last.profile.rows and _keys_last(
        context, paired
    )
    cause = catalogue.rows.snapshot_turnover(
        last.batch,
        added=added,
        removed=removed,
        changed=total,
        by_field={name: by_field[name] for name in fields},
        estimated=weight > 1,
        keys_replaced=replaced,
    )
    yield context.finding(
        cause, "changed_rows", "warn" if replaced else "info", key.members if replaced else []
    ).but(rows=added + removed + total)


def _keys_last(context: DetectionContext, paired: Mask) -> bool:
    """Tell whether the keys of earlier snapshots mostly stayed."""
    frame = context.frame
    return share(paired[frame.starts[1] : context.now.start]) > 1 - thresholds.REPLACED / 3
