"""Looking for a rise in some kind of row, in the whole batch and inside each of its segments."""

from collections.abc import Set
from dataclasses import dataclass

import numpy as np

from driftdesk.engine.detect.stats.arrays import Mask, share
from driftdesk.engine.detect.stats.frame import Field, Frame
from driftdesk.engine.detect.stats.significance import Budget, Excess, excess, surprise

_MOST_VALUES = 60
_MOST_SEGMENTS = 96
FEWEST_ROWS = 8


@dataclass(frozen=True)
class Slice:
    """The rows of the frame in which `field` has one value."""

    field: str
    rows: Mask
    steady: bool
    """Whether every batch has about as many, so that they are not just a few large orders."""


@dataclass(frozen=True)
class Rise:
    excess: Excess
    where: Slice | None
    rows: Mask
    """The rows of the batch under test that are of this kind, and in the segment."""


class Scanner:
    def __init__(self, frame: Frame, budget: Budget, hidden: Set[str], changed: Set[str]) -> None:
        """`changed` may grow: a field that has changed itself cannot say where a change is."""
        self.frame, self.budget, self._changed = frame, budget, changed
        found = [_slices(field) for name, field in frame.fields.items() if name not in hidden]
        self.slices = [each for own in sorted(found, key=len) for each in own][:_MOST_SEGMENTS]
        masks = np.array([np.ones(len(frame.batch), bool), *(each.rows for each in self.slices)])
        self._bits = [_packed(masks[:, part]) for part in (frame.past, frame.now)]

    def rise(
        self, hit: Mask, among: Mask, least: float, *, inside: float | None = None, of: str = ""
    ) -> Rise | None:
        """Where `hit` is unusually common `among` these rows, by a share of at least `least`.

        Segments are searched where `inside` gives the least rise in one, but not those `of` the
        field under test.
        """
        hit = hit & among
        if np.count_nonzero(hit[self.frame.now]) < 3:
            return None
        searched = 1 if inside is None else len(self.slices) + 1
        (past_hits, hits), (past_rows, rows) = (self._counts(m, searched) for m in (hit, among))
        usual, now = (past_hits + 0.5) / (past_rows + 1), hits / np.maximum(rows, 1)
        needed = np.full(searched, self.budget.effect(inside or 0))
        needed[0] = self.budget.effect(least)
        found: dict[int, tuple[float, Rise]] = {}
        for index in np.flatnonzero((now - usual >= 0.7 * needed) & (past_rows > 0)).tolist():
            where = self.slices[index - 1] if index else None
            strength = surprise(now[index], usual[index], rows[index])
            if strength < 4 or (
                where and (not self.usable(where, of) or rows[index] < FEWEST_ROWS)
            ):
                continue
            if rise := self._confirm(hit, among, where, needed[index]):
                found[index] = (strength, rise)
        whole = found.pop(0, None)
        extra, others = hits - usual * rows, rows[0] - rows
        # A segment is where a change is only if the other rows have had little of it.
        confined = (others >= 5) & ((extra[0] - extra) * rows <= 0.3 * extra * others)
        apart = [index for index in found if confined[index] or (others[index] < 5 and not whole)]
        if apart:
            best = max(apart, key=lambda index: found[index][0])
            if not whole or extra[best] >= 0.8 * extra[0]:
                return found[best][1]
        return whole[1] if whole else None

    def locate(self, rows: Mask, among: Mask, of: str) -> Slice | None:
        """The segment that these rows of the batch under test make up, if there is one."""
        best, fit = None, 0.93
        for each in self.slices:
            own = each.rows[self.frame.now] & among
            overlap = share(own & rows, own | rows)
            if self.usable(each, of) and overlap > fit:
                best, fit = each, overlap
        return best

    def home(self, rows: Mask, of: str) -> Slice | None:
        """The smallest segment that has nearly all these rows of the batch under test."""
        now = self.frame.now
        homes = [s for s in self.slices if self.usable(s, of) and share(s.rows[now], rows) >= 0.9]
        return min(homes, key=lambda each: np.count_nonzero(each.rows[now]), default=None)

    def usable(self, where: Slice, of: str) -> bool:
        return where.field != of and where.field not in self._changed

    def _counts(self, mask: Mask, searched: int) -> list[np.ndarray]:
        return [
            np.bitwise_count(bits[:searched] & _packed(mask[part])).sum(1, dtype=np.int64)
            for bits, part in zip(self._bits, (self.frame.past, self.frame.now), strict=True)
        ]

    def _confirm(self, hit: Mask, among: Mask, where: Slice | None, least: float) -> Rise | None:
        if where:
            hit, among = hit & where.rows, among & where.rows
        found = excess(self.frame.count(hit), self.frame.count(among))
        limit = self.budget.limit(found.batches, len(self.slices) if where else 1)
        if found.deviations < limit or not found.matters(least):
            return None
        return Rise(found, where, hit[self.frame.now])


def _packed(mask: Mask) -> np.ndarray:
    """Rows as bits, so that every segment is counted in one pass."""
    bits = np.packbits(mask, axis=-1)
    words = np.zeros((*bits.shape[:-1], bits.shape[-1] // 8 + 1), np.uint64)
    words.view(np.uint8)[..., : bits.shape[-1]] = bits
    return words


def _slices(field: Field) -> list[Slice]:
    """The values of a low-cardinality field that most batches have several rows of."""
    frame = field.frame
    if field.family not in ("text", "code") or field.calendar or not len(field.usual):
        return []
    if len(np.unique(field.usual)) > _MOST_VALUES:
        return []
    values, counts = np.unique(field.current, return_counts=True)
    slices = []
    for value in values[(counts >= FEWEST_ROWS) & (counts < frame.lengths[-1])]:
        rows = field.values == value
        sizes = np.sort(frame.count(rows)[:-1] / frame.lengths[:-1])
        if np.mean(frame.count(rows)[:-1] >= 3) >= 0.7:
            steady = len(sizes) >= 7 and sizes[len(sizes) // 10] >= 0.4 * sizes[len(sizes) // 2]
            slices.append(Slice(field.name, rows, bool(steady)))
    return slices
