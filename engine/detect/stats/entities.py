"""The things that a feed reports on again and again, such as a station's parameter."""

from functools import cached_property
from itertools import islice

import numpy as np

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.stats.arrays import Floats, Ints, present, quantiles, runs, share
from driftdesk.engine.detect.stats.encode import HASHES
from driftdesk.engine.detect.stats.frame import LABEL_WORDS, Field, Frame
from driftdesk.engine.draft.types import words
from driftdesk.engine.model.wording import listed

_MOST_MEMBERS = 3
_MOST_CANDIDATES = 12


class Entity(Field):
    """Several fields as one, whose value is a hash of theirs. The most varied comes first."""

    def __init__(self, members: list[Field], slots: Floats | None = None) -> None:
        """Join fields into an entity. With `slots`, it is another one in each weekday or hour."""
        self._slots = [] if slots is None else [np.repeat(slots, members[0].frame.lengths)]
        self._members, self.frame, self.family = members, members[0].frame, "code"
        self.members = tuple(member.name for member in members)
        self.name = listed(self.members) + (" at such a time" if self._slots else "")
        every = zip(*(member.parts for member in members), strict=True)
        self.parts = [cells[0] if all(cells) else None for cells in every]
        self.per_batch = self.calendar = self.measure = False

    @property
    def at_any_time(self) -> Field:
        return Entity(self._members) if self._slots else self

    @cached_property
    def values(self) -> Floats:
        hashes = combined([*(member.values for member in self._members), *self._slots]) % (
            HASHES - 3
        )
        # A null can be part of a name. A batch that is left out of the baseline names nothing.
        left_out = [cells is None for cells in self.parts]
        unknown = np.repeat(left_out, self.frame.lengths)
        return np.where(unknown, np.float32("nan"), hashes.astype(np.float32))

    @cached_property
    def ordered(self) -> list[Floats]:
        return [np.sort(part) for part in self.frame.split(self.values)]


def find_entity(frame: Frame, contract: Contract) -> Field | None:
    """Return the fields that name a recurring thing, which has one row for each time or batch."""
    if len(frame.batches) < 2:
        return None
    keys = [frame.fields[name] for name in contract.key]
    members = [field for field in keys if not field.calendar] or _learn(frame, contract)
    # Each may report at a time of its own, or repeat its last report.
    labels = (field for field in frame.fields.values() if _is_label(field))
    members = members or list(islice((f for f in labels if _takes_turns(f) and _recurs(f)), 1))
    if not members:
        return None
    members.sort(key=lambda field: -len(runs(field.usual)[0]))
    entity = members[0] if len(members) == 1 else Entity(members)
    return entity if contract.snapshot or _recurs(entity) else None


def _learn(frame: Frame, contract: Contract) -> list[Field]:
    """Add labels, the most telling first, until no two rows of a batch are alike."""
    last = slice(frame.starts[-2], frame.past.stop)
    times = [f for f in frame.fields.values() if f.family == "time" and not f.per_batch]
    columns = [f.values[last] for f in times if f.name == contract.event_time]
    rows, distinct = frame.lengths[-2], len(np.unique(combined(columns))) if columns else 1
    labels = [field for field in frame.fields.values() if _is_label(field)]
    if distinct >= thresholds.ENTITY_UNIQUE * rows:
        return []
    every = [*columns, *(field.values[last] for field in labels)]
    if not labels or len(np.unique(combined(every))) < thresholds.ENTITY_UNIQUE * rows:
        return []
    labels = [field for field in labels if _recurs(field)][:_MOST_CANDIDATES]
    members: list[Field] = []
    while labels and distinct < rows and len(members) < _MOST_MEMBERS:
        counts = [len(np.unique(combined([*columns, f.values[last]]))) for f in labels]
        if max(counts) == distinct:
            break
        distinct = max(counts)
        members.append(labels.pop(counts.index(distinct)))
        columns.append(members[-1].values[last])
    if distinct < thresholds.ENTITY_UNIQUE * rows or not members:
        return []
    # Each thing reports about as often. A route with two flights beside one with twenty is a label.
    reports = np.unique(combined(columns[-len(members) :]), return_counts=True)[1]
    typical, busy = quantiles(np.sort(reports), [0.5, 0.9])
    return members if typical >= thresholds.ATTENDANCE * busy else []


def _takes_turns(field: Field) -> bool:
    """Tell whether, in each of the latest batches, all of several values have as many rows."""
    counts = [runs(values)[1] for values in field.ordered[-1 - thresholds.LATEST_BATCHES : -1]]
    return all(len(rows) >= thresholds.LEVEL_ROWS and not np.ptp(rows) for rows in counts)


def _is_label(field: Field) -> bool:
    named = field.family != "number" or words(field.name)[-1] in LABEL_WORDS
    return named and not field.calendar and field.parts[-2] is not None


def _recurs(field: Field) -> bool:
    """Tell whether a batch mostly has the values of the one before, or of any sample."""
    frame = field.frame
    known = [index for index, cells in enumerate(field.parts[:-1]) if cells][-2:]
    if len(known) < 2:
        return False
    before, last = (slice(frame.starts[i], frame.starts[i + 1]) for i in known)
    if frame.lengths[known[0]] < frame.batches[known[0]].profile.rows:
        before = slice(0, before.stop)
    values = present(field.values[last])
    return share(np.isin(values, field.values[before])) >= thresholds.ENTITY_RECURS


def combined(columns: list[Floats]) -> Ints:
    """Return a hash of each row's values."""
    total = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        bits = np.where(np.isnan(column), -0.5, column).astype(np.float64).view(np.uint64)
        total = (total ^ bits ^ bits >> 29) * np.uint64(0x9E3779B97F4A7C15)
        total ^= total >> 32
    return total
