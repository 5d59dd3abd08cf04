"""Looking for a rise in some kind of row, in the whole batch and inside each of its segments."""

from collections.abc import Set
from dataclasses import dataclass

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.baseline import fields_of
from driftdesk.engine.detect.inputs import EarlierBatch
from driftdesk.engine.detect.stats.arrays import Mask, share
from driftdesk.engine.detect.stats.frame import Field, Frame
from driftdesk.engine.detect.stats.significance import Budget, Excess, excess, surprise

_MOST_VALUES = 60
_MOST_SEGMENTS = 96


@dataclass(frozen=True)
class Slice:
    """The rows of the frame in which each of `fields` has one value."""

    fields: tuple[str, ...]
    rows: Mask
    steady: bool
    """Whether every batch has about as many, so that they are not just a few large orders."""


@dataclass(frozen=True)
class Rise:
    excess: Excess
    where: Slice | None
    rows: Mask
    """The rows of the batch under test that are of this kind, and in the segment."""
    since: EarlierBatch | None = None
    """The first of several batches that show it only when taken together."""


class Scanner:
    def __init__(
        self,
        frame: Frame,
        budget: Budget,
        hidden: Set[str],
        changed: Set[str],
        entity: Field | None,
    ) -> None:
        """`changed` may grow: a field that has changed itself cannot say where a change is."""
        self.frame, self.budget, self._changed = frame, budget, changed
        self._entity = entity if entity and hidden.isdisjoint(entity.members) else None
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
        if inside is None or not self.slices:
            past, now_rows = self.frame.past, self.frame.now
            gain = share(hit[now_rows], among[now_rows]) - share(hit[past], among[past])
            if gain < 0.7 * self.budget.effect(least):
                return None  # The usual outcome, and far quicker to find this way.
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
                where and (not self.usable(where, of) or rows[index] < thresholds.SEGMENT_ROWS)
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

    def lasting_rise(self, hit: Mask, among: Mask, least: float, of: str) -> Rise | None:
        """A rise that this batch is too small to show, but shows with the ones just before it."""
        frame, least = self.frame, self.budget.effect(least)
        if not (rows := hit[frame.now] & among[frame.now]).any():
            return None
        hits, totals = frame.count(hit & among), frame.count(among)
        best: Rise | None = None
        for length in range(2, min(thresholds.POOLED_BATCHES, len(hits) // 3) + 1):
            first, usual = frame.batches[-length + 1], hits[:-length].sum() / totals[:-length].sum()
            reported = any(of in fields_of(f) for f in first.findings if f.severity != "info")
            if reported or not first.batch or not hits[-1] >= (usual + least / 2) * totals[-1]:
                break
            size, now = totals[-length:].sum(), hits[-length:].sum() / totals[-length:].sum()
            limit = self.budget.limit(len(hits) - length, thresholds.POOLED_BATCHES)
            if now - usual < least or surprise(now, max(usual, 1e-6), size) < limit:
                continue
            pooled = (np.append(n[:-length], n[-length:].sum()) for n in (hits, totals))
            peers = [group[group < len(hits) - length] for group in frame.peers]
            found = excess(next(pooled), next(pooled), peers)
            # Real feeds have spells, so no earlier run of as many batches may have come close.
            runs = (np.convolve(n[:-length], np.ones(length), "valid") for n in (hits, totals))
            highest = float((next(runs) / np.maximum(next(runs), size / 2)).max())
            if found.deviations < limit or now - highest < max(least, highest - usual) / 2:
                continue
            if not best or found.deviations > best.excess.deviations:
                best = Rise(found, None, rows, first)
        return best

    def locate(self, rows: Mask, among: Mask, of: str) -> Slice | None:
        """The segment that these rows of the batch under test make up, if there is one."""
        best, fit = None, 0.93
        for each in self.slices:
            own = each.rows[self.frame.now] & among
            overlap = share(own & rows, own | rows)
            if self.usable(each, of) and overlap > fit:
                best, fit = each, overlap
        if best or not self._entity or not rows.any():
            return best
        values = self._entity.values
        one = Slice(self._entity.members, values == values[self.frame.now][rows][0], True)
        whole = np.array_equal(one.rows[self.frame.now] & among, rows)
        return one if whole and self.usable(one, of) else None

    def home(self, rows: Mask, of: str) -> Slice | None:
        """The smallest segment that has nearly all these rows of the batch under test."""
        now = self.frame.now
        homes = [s for s in self.slices if self.usable(s, of) and share(s.rows[now], rows) >= 0.9]
        return min(homes, key=lambda each: np.count_nonzero(each.rows[now]), default=None)

    def usable(self, where: Slice, of: str) -> bool:
        return of not in where.fields and self._changed.isdisjoint(where.fields)

    def _counts(self, mask: Mask, searched: int) -> list[np.ndarray]:
        return [
            np.bitwise_count(bits[:searched] & _packed(mask[part])).sum(1, dtype=np.int64)
            for bits, part in zip(self._bits, (self.frame.past, self.frame.now), strict=True)
        ]

    def _confirm(self, hit: Mask, among: Mask, where: Slice | None, least: float) -> Rise | None:
        if where:
            hit, among = hit & where.rows, among & where.rows
        found = excess(self.frame.count(hit), self.frame.count(among), self.frame.peers)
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
    for value in values[(counts >= thresholds.SEGMENT_ROWS) & (counts < frame.lengths[-1])]:
        rows = field.values == value
        sizes = np.sort(frame.count(rows)[:-1] / frame.lengths[:-1])
        if np.mean(frame.count(rows)[:-1] >= 3) >= 0.7:
            steady = len(sizes) >= 7 and sizes[len(sizes) // 10] >= 0.4 * sizes[len(sizes) // 2]
            slices.append(Slice(field.members, rows, bool(steady)))
    return slices
