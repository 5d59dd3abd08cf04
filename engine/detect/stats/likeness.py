"""How far a column's content is from what a field usually holds."""

import math

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.stats.arrays import Floats, Ints, median, share, thinned
from driftdesk.engine.detect.stats.encode import Cells
from driftdesk.engine.detect.stats.frame import Field
from driftdesk.engine.detect.stats.significance import largest_gap
from driftdesk.engine.read.records import Kind

_ROWS = 4000


def _shares(classes: Ints) -> Floats:
    return np.bincount(classes, minlength=256) / len(classes)


def unlike(cells: Cells, field: Field) -> float | None:
    """Score content from 0, like the field's, to 1. Return None with nothing to compare."""
    written = cells.kinds >= Kind.TEXT.value
    if not len(field.usual) or not written.any():
        return None
    frame = field.frame
    earlier = slice(max(frame.past.stop - _ROWS, 0), frame.past.stop)
    if not field.filled[earlier].any():
        earlier = frame.past
    known_rows = field.filled[earlier]
    sizes = _shares(cells.sizes[written]) - _shares(field.sizes[earlier][known_rows])
    gap = float(np.abs(np.cumsum(sizes)).max())
    if field.family == "number":
        unreadable = share(np.isnan(cells.values[written]))
        return max(gap, largest_gap(thinned(cells.values), field.usual), unreadable)
    traits = _shares(cells.traits[written]) - _shares(field.traits[earlier][known_rows])
    gap = max(gap, float(np.abs(traits).sum()) / 2)
    if field.family == "time":
        return gap
    rows = np.maximum(frame.count(field.filled), 1)
    usually_known = 1 - median((frame.count(field.novel) / rows)[:-1][-thresholds.LATEST_BATCHES :])
    if usually_known < 0.3:
        return gap
    if cells is field.now:
        known = 1 - share(field.novel[frame.now][written])
    else:
        known = share(np.isin(cells.values[written], field.values[frame.past]))
    gap = max(gap, 1 - known / usually_known)
    return max(gap, largest_gap(thinned(cells.values), field.usual))


def by_chance(cells: Cells) -> float:
    """Return how unlike its own field a column of this size can be."""
    return 1.5 / math.sqrt(max(int(np.count_nonzero(cells.kinds >= Kind.TEXT.value)), 1))
