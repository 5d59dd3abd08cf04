"""Looking for a rise in some kind of row, in the whole batch and inside each of its segments."""

from collections.abc import Set
from copy import copy
from dataclasses import dataclass

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.inputs import EarlierBatch
from driftdesk.engine.detect.stats.arrays import Ints, Mask, changes, runs, share
from driftdesk.engine.detect.stats.bursts import is_burst
from driftdesk.engine.detect.stats.frame import Field, Frame
from driftdesk.engine.detect.stats.significance import (
    Budget,
    Excess,
    excess,
    lasting_excess,
    surprise,
)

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

    @property
    def extra(self) -> float:
        """Return how many of the rows are more than usual."""
        return int(self.rows.sum()) * (1 - self.excess.usual / self.excess.share)


class Scanner:
    def __init__(
        self,
        frame: Frame,
        budget: Budget,
        hidden: Set[str],
        entity: Field | None,
    ) -> None:
        self.frame, self.budget = frame, budget
        self._changed: Set[str] = frozenset()
        self._entity = entity if entity and hidden.isdisjoint(entity.members) else None
        found = [_slices(field) for name, field in frame.fields.items() if name not in hidden]
        self.slices = [segment for own in sorted(found, key=len) for segment in own][
            :_MOST_SEGMENTS
        ]
        masks = np.array(
            [np.ones(len(frame.batch), bool), *(segment.rows for segment in self.slices)]
        )
        self._past, self._now = (_packed(masks[:, part]) for part in (frame.past, frame.now))

    def avoiding(self, changed: Set[str]) -> "Scanner":
        """Return a scanner without these fields. A changed field cannot locate another change."""
        other = copy(self)
        other._changed = changed
        return other

    def rise(
        self,
        hit: Mask,
        among: Mask,
        least: float,
        *,
        inside: float | None = None,
        of: str = "",
        reaching: float = 0,
    ) -> Rise | None:
        """Find where `hit` is unusually common `among` these rows, by a share of `least` or more.

        It must also be `reaching` this share of them.

        Segments are searched where `inside` gives the least rise in one, but not those `of` the
        field under test. A rise in that field is none if another field's burst explains it.
        """
        now_rows, past = self.frame.now, self.frame.past
        if np.count_nonzero(hit[now_rows] & among[now_rows]) < thresholds.FEWEST_ROWS:
            return None
        if inside is None and share(hit[now_rows], among[now_rows]) < self.budget.effect(least):
            return None
        searched = 1 if inside is None else len(self.slices) + 1
        needed = np.full(searched, self.budget.effect(inside or 0))
        needed[0] = self.budget.effect(least)
        hits, rows = _counts(self._now[:searched], hit[now_rows], among[now_rows])
        now = hits / np.maximum(rows, 1)
        # Only the segments that have enough such rows now are looked up in the past.
        possible = np.flatnonzero(now >= np.maximum(needed, reaching))
        if not len(possible):
            return None
        past_hits, past_rows = np.zeros((2, searched), int)
        past_hits[possible], past_rows[possible] = _counts(
            self._past[possible], hit[past], among[past]
        )
        usual = (past_hits + 0.5) / (past_rows + 1)
        found: dict[int, tuple[float, Rise]] = {}
        for index in np.flatnonzero(
            (now - usual >= thresholds.TYPICAL * needed) & (past_rows > 0)
        ).tolist():
            where = self.slices[index - 1] if index else None
            strength = surprise(now[index], usual[index], rows[index])
            if strength < thresholds.BEYOND_CHANCE or (
                where and (not self.usable(where, of) or rows[index] < thresholds.SEGMENT_ROWS)
            ):
                continue
            if rise := self._confirm(hit, among, where, needed[index], of):
                found[index] = (strength, rise)
        whole = found.pop(0, None)
        if found and not past_rows[0]:
            usual[0] = share(hit[past], among[past])
        extra, others = hits - usual * rows, rows[0] - rows
        # A segment is where a change is only if the other rows have had little of it.
        confined = (others >= thresholds.LEVEL_ROWS) & (
            (extra[0] - extra) * rows <= thresholds.SPILL * extra * others
        )
        apart = [
            index
            for index in found
            if confined[index] or (others[index] < thresholds.LEVEL_ROWS and not whole)
        ]
        if apart:
            best = max(apart, key=lambda index: found[index][0])
            if not whole or extra[best] >= thresholds.MOST * extra[0]:
                return found[best][1]
        return whole[1] if whole else None

    def lasting_rise(self, hit: Mask, among: Mask, least: float, of: str) -> Rise | None:
        """Find a rise that shows only when this batch is pooled with those just before it."""
        frame, least = self.frame, self.budget.effect(least)
        rows = hit[frame.now] & among[frame.now]
        if len(rows) > thresholds.SMALL_BATCH or not rows.any():
            return None
        hits, totals = frame.count(hit & among), frame.count(among)
        lengths = np.arange(2, min(thresholds.POOLED_BATCHES, len(hits) // 3) + 1)
        found, size = (np.cumsum(counts[::-1])[lengths - 1] for counts in (hits, totals))
        usual = (hits.sum() - found + 0.5) / (totals.sum() - size + 1)
        risen = (found >= (usual + least) * size) & (hits[-1] >= (usual + least / 2) * totals[-1])
        accepted = excess(hits, totals, frame.accepted).usual if frame.accepted else 0
        risen &= found >= (accepted + least) * size
        best: Rise | None = None
        for length in lengths[risen].tolist():
            first, *_ = spell = frame.batches[1 - length :]
            reported = any(
                of in f.named for past in spell for f in past.findings if f.severity != "info"
            )
            # The earlier batches must have shown every hour of the day.
            if reported or not first.batch or not (first.at - frame.batches[0].at).days:
                break
            if (pooled := lasting_excess(hits, totals, length)).matters(least):
                limit = self.budget.limit(pooled.batches, thresholds.POOLED_BATCHES)
                if pooled.deviations >= max(limit, best.excess.deviations if best else 0):
                    best = Rise(pooled, None, rows, first)
        return best

    def locate(self, rows: Mask, among: Mask, of: str) -> Slice | None:
        """Return the segment that these rows of the batch under test make up, if there is one."""
        best, fit = None, thresholds.SAME_ROWS
        for segment in self.slices:
            own = segment.rows[self.frame.now] & among
            overlap = share(own & rows, own | rows)
            if self.usable(segment, of) and overlap > fit:
                best, fit = segment, overlap
        if best or not self._entity or not rows.any():
            return best
        values = self._entity.values
        one = Slice(self._entity.members, values == values[self.frame.now][rows][0], True)
        whole = np.array_equal(one.rows[self.frame.now] & among, rows)
        return one if whole and self.usable(one, of) else None

    def home(self, rows: Mask, of: str) -> Slice | None:
        """Return the smallest segment that has nearly all these rows of the batch under test."""
        now = self.frame.now
        homes = [
            s
            for s in self.slices
            if self.usable(s, of) and share(s.rows[now], rows) >= thresholds.DOMINANT
        ]
        return min(homes, key=lambda home: np.count_nonzero(home.rows[now]), default=None)

    def usable(self, where: Slice, of: str) -> bool:
        return of not in where.fields and self._changed.isdisjoint(where.fields)

    def _confirm(
        self, hit: Mask, among: Mask, where: Slice | None, least: float, of: str
    ) -> Rise | None:
        past = self.frame.past
        # What was accepted of the whole batch is usual in a segment too small to show it.
        whole = self.frame.excess(hit & among, among) if where and self.frame.accepted else None
        accepted = whole.usual if whole and whole.usual > 2 * share(hit[past], among[past]) else 0
        among = among & where.rows if where else among
        hit = hit & among
        found = excess(self.frame.count(hit), self.frame.count(among), self.frame.peers, accepted)
        limit = self.budget.limit(found.batches, len(self.slices) if where else 1)
        if found.deviations < limit or not found.matters(least):
            return None
        now = self.frame.now
        burst = of and is_burst(self.frame, hit[now], among[now], found.usual, of)
        return None if burst else Rise(found, where, hit[now])


def _counts(segments: Ints, hit: Mask, among: Mask) -> Ints:
    """Count in each segment the hits among these rows, and the rows themselves."""
    masks = _packed(np.array([hit & among, among]))
    return np.asarray(np.bitwise_count(segments & masks[:, None]).sum(2, dtype=np.int64))


def _packed(mask: Mask) -> np.ndarray:
    """Pack rows as bits, so that every segment is counted in one pass."""
    bits = np.packbits(mask, axis=-1)
    words = np.zeros((*bits.shape[:-1], bits.shape[-1] // 8 + 1), np.uint64)
    words.view(np.uint8)[..., : bits.shape[-1]] = bits
    return words


def _slices(field: Field) -> list[Slice]:
    """Return the values of a low-cardinality field that most batches have several rows of."""
    frame = field.frame
    if field.family not in ("text", "code") or field.calendar or not len(field.usual):
        return []
    if np.count_nonzero(changes(field.usual)) > _MOST_VALUES:
        return []
    values, counts = runs(field.current)
    slices = []
    for value in values[(counts >= thresholds.SEGMENT_ROWS) & (counts < frame.lengths[-1])]:
        rows = field.values == value
        earlier = frame.count(rows)[:-1]
        sizes = np.sort(earlier / frame.lengths[:-1])
        if share(earlier >= thresholds.FEWEST_ROWS) >= thresholds.TYPICAL:
            steady = (
                len(sizes) >= thresholds.LEARNING_BATCHES
                and sizes[len(sizes) // 10] >= thresholds.SUBSTANTIAL * sizes[len(sizes) // 2]
            )
            slices.append(Slice(field.members, rows, bool(steady)))
    return slices
