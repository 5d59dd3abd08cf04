"""Rows that come in a burst, such as one group's bookings, and so count as one event."""

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.stats.arrays import Mask, changes, commonest, present, share
from driftdesk.engine.detect.stats.frame import Field, Frame


def is_burst(frame: Frame, hit: Mask, among: Mask, usual: float, of: str) -> bool:
    """Tell whether the rise in `hit` among these rows of the batch is only a change of mix.

    It is if one value of another field has far more rows than usual, the rest are about as `usual`,
    and that field has had such bursts before.
    """
    gain = share(hit, among) - usual
    needed = thresholds.EXPLAINED * gain * np.count_nonzero(among)
    for field in frame.fields.values():
        if field.name == of or not len(own := present(field.now.values[hit])):
            continue
        value, count = commonest(own)
        burst = field.now.values == value
        rest = among & ~burst
        if count < needed or not rest.any() or share(hit, rest) - usual > gain / 2:
            continue
        has = field.values[frame.past] == field.values[frame.now][burst][0]
        before, now = share(has, field.filled[frame.past]), share(burst)
        grown = (now - before) * len(hit) >= needed and now >= 2 * before
        if grown and has_precedent(field, thresholds.BURST_PRECEDENT * (now - before)):
            return True
    return False


def has_precedent(field: Field, gain: float) -> bool:
    """Tell whether one of its values has had a burst of this `gain` in share, beyond chance."""
    frame = field.frame
    rows, starts = field.groups
    earlier = rows < frame.past.stop
    rows, starts = rows[earlier], starts[earlier]
    if not len(rows):
        return False
    value, batch = np.cumsum(starts) - 1, frame.batch[rows]
    begins = np.flatnonzero(starts | changes(batch))
    counts, sizes = np.diff(begins, append=len(rows)), np.take(frame.lengths, batch[begins])
    elsewhere = np.bincount(value)[value[begins]] - counts
    expected = sizes * elsewhere / np.maximum(len(rows) - sizes, 1)
    beyond_chance = counts - expected >= thresholds.BEYOND_CHANCE * np.sqrt(expected + 1)
    return bool(np.any(beyond_chance & (counts - expected >= gain * sizes)))
