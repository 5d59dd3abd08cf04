"""The kept rows of recent batches, followed by the rows of the batch under test, as one table.

Any property of a row can so be counted batch by batch, and the batch under test compared with
how much that count usually varies.
"""

import weakref
from collections.abc import Iterator, Sequence
from functools import cached_property
from operator import attrgetter

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.baseline import Baseline
from driftdesk.engine.detect.inputs import EarlierBatch
from driftdesk.engine.detect.stats.arrays import (
    Floats,
    Ints,
    Mask,
    grouped,
    median,
    present,
    runs,
    thinned,
)
from driftdesk.engine.detect.stats.encode import Cells
from driftdesk.engine.detect.stats.evidence import Evidence, unpack
from driftdesk.engine.detect.stats.rhythm import Rhythm
from driftdesk.engine.detect.stats.significance import Excess, excess, spread
from driftdesk.engine.draft.types import words

UNKNOWN = 255
"""In `kinds`: the batch is from before the field existed, or is left out of its baseline."""

_BATCHES = 24
_ENOUGH_ROWS = 12_000
_CALENDAR = set("year yr quarter month week weekday dow day date hour minute epoch".split())
LABEL_WORDS = set("no nr num number code seq sequence index idx version zip".split())


class Frame:
    def __init__(self, now: Evidence, baseline: Baseline, rhythm: Rhythm) -> None:
        self._timeline = rhythm.timeline
        peers = rhythm.peers(baseline.batches)
        alike = {index for group in peers for index in group}
        chosen: dict[int, Evidence] = {}
        rows = 0
        for index in sorted(range(len(baseline.batches)), key=lambda i: (i not in alike, -i)):
            if len(chosen) >= _BATCHES and rows >= _ENOUGH_ROWS:
                break
            if (evidence := unpack(baseline.batches[index].evidence)).rows:
                chosen[index], rows = evidence, rows + evidence.rows
        kept = sorted(chosen.items())
        self.peers: list[Ints] = [
            np.flatnonzero([index in group for index, _ in kept]) for group in peers
        ]
        """Groups of batches from the same point of the day, the week or the month."""
        self.batches: list[EarlierBatch] = [baseline.batches[index] for index, _ in kept]
        self.accepted: list[Ints] = [
            np.arange(position, len(kept))
            for position, past in enumerate(self.batches)
            if baseline.was_let_in(past) and len(kept) - position <= thresholds.POOLED_BATCHES
        ]
        """The batches from each one on that a person let in. What has lasted since is usual."""
        self.peers += self.accepted
        self.sampled = [evidence.sampled for _, evidence in kept] + [now.sampled]
        self.lengths = [evidence.rows for _, evidence in kept] + [now.rows]
        self.starts = np.cumsum([0, *self.lengths[:-1]])
        self.batch: Ints = np.repeat(np.arange(len(self.lengths)), self.lengths)
        self.past = slice(0, int(self.starts[-1]))
        self.now = slice(int(self.starts[-1]), len(self.batch))
        self.fields: dict[str, Field] = {}
        # In a cycle, each batch's arrays would pile up until Python next looks for garbage.
        itself = weakref.proxy(self)
        for name, cells in now.fields.items():
            parts = [evidence.fields.get(name) for _, evidence in kept]
            excluded = (baseline.excluded((aspect, name)) for aspect in ("presence", "values"))
            own = (
                [None if i in out else p for (i, _), p in zip(kept, parts, strict=True)]
                if out
                else parts
                for out in excluded
            )
            self.fields[name] = Field(name, itself, *own, now=cells)

    @cached_property
    def steps_since_last(self) -> float:
        """Return the time from the last batch to this one, in usual intervals."""
        times = [self._timeline.of(past) for past in self.batches if past.batch]
        step = median(np.diff(times)) if len(times) > 2 else 0
        return abs(self._timeline.now - times[-1]) / step if step else 1

    def count(self, hit: Mask) -> Ints:
        """Count these rows in each batch. The last is the batch under test."""
        return np.add.reduceat(hit, self.starts, dtype=np.int32)

    def excess(self, hit: Mask, among: Mask) -> Excess:
        """Compare the share of `hit` in these rows of the batch with the usual or accepted one."""
        return excess(self.count(hit), self.count(among), self.accepted)

    def quantiles(self, values: Floats, rows: Mask | None, shares: Sequence[float]) -> Floats:
        """Return a row of quantiles for each batch, with NaN for one that has no such values."""
        return _quantiles([np.sort(part) for part in self.split(values, rows)], shares)

    def split(self, values: Floats, rows: Mask | None = None) -> Iterator[Floats]:
        """Return the values that are there in these rows, batch by batch."""
        known = ~np.isnan(values) if rows is None else ~np.isnan(values) & rows
        found, ends = values[known], np.cumsum(self.count(known)).tolist()
        return (found[start:end] for start, end in zip([0, *ends], ends, strict=False))


def _quantiles(ordered: list[Floats], shares: Sequence[float]) -> Floats:
    counts = np.array([len(part) for part in ordered])[:, None]
    picks = counts.cumsum(0) - counts + (np.asarray(shares) * counts).astype(int)
    return np.asarray(np.concatenate([*ordered, [np.nan]])[np.where(counts > 0, picks, -1)])


class Field:
    """One field over all the rows of a frame. The arrays are those of `Cells`."""

    def __init__(
        self,
        name: str,
        frame: Frame,
        for_presence: list[Cells | None],
        for_values: list[Cells | None],
        *,
        now: Cells,
    ) -> None:
        self.name, self.frame, self.now, self.family = name, frame, now, now.family
        self.members: tuple[str, ...] = (name,)
        """The fields that it is made of, where it is an entity."""
        self._for_presence = [*for_presence, now]
        self.parts = [c if c and c.family == now.family else None for c in (*for_values, now)]

    @property
    def at_any_time(self) -> "Field":
        """Return this entity without its hour or weekday."""
        return self

    def _joined(self, parts: list[Cells | None], array: str, blank: float) -> np.ndarray:
        dtype, of = getattr(self.now, array).dtype, attrgetter(array)
        if all(parts):
            return np.concatenate(list(map(of, parts)))
        return np.concatenate(
            [
                of(cells) if cells else np.full(length, blank, dtype)
                for cells, length in zip(parts, self.frame.lengths, strict=True)
            ]
        )

    @cached_property
    def values(self) -> Floats:
        """Return every row's value, with times in seconds since 1970."""
        values: Floats = self._joined(self.parts, "values", np.nan)
        if self.family != "time":
            return values
        origins = [float(cells.origin) if cells else 0.0 for cells in self.parts]
        return np.asarray(values + np.repeat(origins, self.frame.lengths))

    @cached_property
    def kinds(self) -> Ints:
        return self._joined(self._for_presence, "kinds", UNKNOWN)

    @cached_property
    def sizes(self) -> Ints:
        return self._joined(self.parts, "sizes", 0)

    @cached_property
    def traits(self) -> Ints:
        return self._joined(self.parts, "traits", 0)

    @cached_property
    def spellings(self) -> Ints:
        return self._joined(self.parts, "spellings", 0)

    @cached_property
    def filled(self) -> Mask:
        return ~np.isnan(self.values)

    @cached_property
    def usual(self) -> Floats:
        """Return the earlier values, in ascending order."""
        return thinned(self.values[self.frame.past])

    @cached_property
    def current(self) -> Floats:
        """Return the values of the batch under test, in ascending order."""
        return self.ordered[-1]

    @cached_property
    def ordered(self) -> list[Floats]:
        """Return the values of each batch, in ascending order."""
        if self.family == "time":
            return [c.ordered + np.float64(c.origin) if c else np.empty(0) for c in self.parts]
        return [c.ordered if c else np.empty(0, np.float32) for c in self.parts]

    def quantiles(self, shares: Sequence[float]) -> Floats:
        """Return a row of quantiles for each batch, with NaN for one that has no values."""
        return _quantiles(self.ordered, shares)

    @cached_property
    def usual_steps(self) -> Ints:
        """Count the earlier numbers other than zero by how round they are."""
        return sum((c.steps for c in self.parts[:-1] if c), np.zeros_like(self.now.steps))

    @cached_property
    def levels(self) -> Floats:
        """Return the median of each earlier batch that has values."""
        return present(self.quantiles([0.5])[:-1, 0])

    @cached_property
    def wanders(self) -> bool:
        """Tell whether its level moves so much between batches that none is usual."""
        known = len(self.levels) >= thresholds.LEARNING_BATCHES
        return known and spread(self.levels) > thresholds.WANDERING * spread(self.usual)

    @cached_property
    def groups(self) -> tuple[Ints, Mask]:
        return grouped(self.values)

    @cached_property
    def first_rows(self) -> Ints:
        """Return for each row the first one with the same value."""
        rows, starts = self.groups
        first = np.arange(len(self.values))
        first[rows] = rows.compress(starts).take(starts.cumsum() - 1)
        return first

    @cached_property
    def novel(self) -> Mask:
        """Mark the rows whose value is in no earlier batch."""
        return np.asarray(
            self.filled & (self.frame.batch.take(self.first_rows) == self.frame.batch)
        )

    @cached_property
    def fastest_growing(self) -> list[float]:
        """Return the two values whose rows have grown most, against their usual noise."""
        values, counts = runs(self.current)
        values, counts = (
            values[counts >= thresholds.FEWEST_ROWS],
            counts[counts >= thresholds.FEWEST_ROWS],
        )
        before = np.searchsorted(self.usual, values, "right") - np.searchsorted(self.usual, values)
        usual = (before + 1) * len(self.current) / len(self.usual)
        gains = (counts - usual) / np.sqrt(usual + 2)
        return [float(values[i]) for i in np.argsort(-gains)[:2] if gains[i] >= 2]

    @cached_property
    def varied(self) -> bool:
        """Tell whether it has values, and no one of them fills nearly every row."""
        usual, few = self.usual, len(self.usual) // 25
        return len(usual) > 1 and bool(usual[few] != usual[-1 - few])

    def delivered(self, index: int) -> Cells | None:
        """Return an earlier batch's cells, even if a finding keeps them out of the baseline."""
        return self._for_presence[index]

    @cached_property
    def per_batch(self) -> bool:
        """Tell whether a batch usually has just one value, as with a date or a run's name."""
        parts = [c.ordered for c in self.parts[-8:-1] if c and len(c.values) > 1]
        single = [len(values) and values[0] == values[-1] for values in parts]
        return bool(sum(single) > len(single) / 2)

    @cached_property
    def calendar(self) -> bool:
        """Tell whether its values follow from the date, so that new ones are no news."""
        named = words(self.name)
        dated = named[-1] in _CALENDAR and not {"per", "a"} & set(named)
        dated &= self.family != "number" or bool(np.all(self.usual == np.rint(self.usual)))
        return self.family == "time" or dated or self.per_batch

    @cached_property
    def measure(self) -> bool:
        """Tell whether it is an amount, and not an identifier, a calendar part or a clock."""
        if self.family != "number" or self.calendar or len(usual := self.usual) < 2:
            return False
        if np.any(usual != np.rint(usual)):
            return True
        clock = False
        if usual[0] >= 0 and 1000 < usual[-1] <= 2400:
            minutes = np.bincount(usual.astype(int) % 100)
            clock = len(minutes) <= 60 and int(np.count_nonzero(minutes)) > 10
        return not (clock or words(self.name)[-1] in LABEL_WORDS or self._counts_rows())

    def _counts_rows(self) -> bool:
        last = next((c.values for c in reversed(self.parts[:-1]) if c), np.empty(0))
        return len(last) >= thresholds.USUAL_VALUES and bool(np.all(np.diff(last) > 0))
