"""Learning which field predicts which, and what each row's entity usually has."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.stats.arrays import (
    Floats,
    Ints,
    Mask,
    changes,
    commonest,
    grouped,
    median,
    medians,
    quantiles,
    share,
    spaced,
    thinned,
)
from driftdesk.engine.detect.stats.frame import Field, Frame

CORRELATED_ROWS = 1500
_WINDOW = 5000
_PAIRS = 240
_MOST_PREDICTORS = 40


@dataclass(frozen=True)
class Relation:
    target: Field
    predictor: Field
    expected: Floats
    """For each row, the median of what its entity had in its last three batches before."""
    latest: Floats
    """What it had in the last of them."""
    proportional: bool = False
    """Whether it is expected from another amount in its own row instead."""

    @cached_property
    def known(self) -> Mask:
        return self.target.filled & ~np.isnan(self.expected)

    @cached_property
    def _gaps(self) -> Floats:
        past = self.target.frame.past
        return spaced(np.abs(self.target.values[past] - self.expected[past]))

    @cached_property
    def usual_gaps(self) -> Floats:
        """Return how far earlier rows were from their entity's usual value, in ascending order."""
        return np.sort(self._gaps)

    @cached_property
    def agreement(self) -> float:
        """Return the share of earlier rows that had that very value, but for rounding."""
        if not self.proportional:
            return share(self._gaps == 0)
        past = self.target.frame.past
        close = np.abs(self.target.values[past] / self.expected[past] - 1) <= 0.01
        return share(close, self.known[past])


class Relations:
    def __init__(self, frame: Frame, entities: list[Field]) -> None:
        self._frame = frame
        self._fields = frame.fields | {entity.name: entity for entity in entities}
        self.predictors = _learn(frame, list(self._fields.values()), entities)
        self._visits: dict[str, _Visits | None] = {}
        self._relations: dict[tuple[str, str], Relation] = {}

    def of(self, target: Field, without: Collection[str] = ()) -> Relation | None:
        """Return a field's best relation to one that still has its usual values."""
        for name in self.predictors.get(target.name, ()):
            predictor = self._fields[name]
            if any(member in without for member in predictor.members):
                continue
            if relation := self.between(target, predictor):
                return relation
        return None

    def between(self, target: Field, predictor: Field) -> Relation | None:
        if predictor.name not in self._visits:
            self._visits[predictor.name] = _visits(predictor)
        if (visits := self._visits[predictor.name]) is None:
            return None
        if (pair := (target.name, predictor.name)) not in self._relations:
            self._relations[pair] = Relation(target, predictor, *visits.expected(target))
        return self._relations[pair]

    def tells_a_label(self, name: str) -> bool:
        fields = self._fields
        return any(name in own and fields[t].family == "text" for t, own in self.predictors.items())

    def linked(self, name: str, others: Collection[str]) -> bool:
        def sources(target: str) -> set[str]:
            own = self.predictors.get(target, ())
            return {member for predictor in own for member in self._fields[predictor].members}

        return any(other in sources(name) or name in sources(other) for other in others)

    @cached_property
    def amounts(self) -> list[Field]:
        return [field for field in self._frame.fields.values() if field.measure][:_MOST_PREDICTORS]

    @cached_property
    def usual_correlations(self) -> Floats:
        past = self._frame.past
        return correlations(self.amounts, slice(max(past.stop - CORRELATED_ROWS, 0), past.stop))

    def rise_together(self, one: Field, other: Field) -> bool:
        if one not in self.amounts or other not in self.amounts:
            return False
        strength = self.usual_correlations[self.amounts.index(one), self.amounts.index(other)]
        return bool(strength >= thresholds.CORRELATED)

    def in_row(self, target: Field, without: Collection[str] = ()) -> Relation | None:
        """Return a field's relation to the amount that it follows best, as a fare its distance."""
        if target not in self.amounts:
            return None
        strengths = self.usual_correlations[self.amounts.index(target)]
        for index in np.argsort(-strengths).tolist():
            other = self.amounts[index]
            if strengths[index] < thresholds.PROPORTIONAL:
                break
            if other is not target and other.name not in without:
                if (pair := (target.name, f"*{other.name}")) not in self._relations:
                    expected = _power_law(target, other)
                    self._relations[pair] = Relation(target, other, expected, expected, True)
                return self._relations[pair]
        return None


def _power_law(target: Field, other: Field) -> Floats:
    """Fit the target as a power of the other, by quantiles so that outliers do not count."""
    past = target.frame.past
    both = (target.values[past] > 0) & (other.values[past] > 0)
    expected = np.full(len(target.values), np.nan, np.float32)
    if np.count_nonzero(both) < thresholds.USUAL_VALUES:
        return expected
    own, its = (
        np.log(quantiles(thinned(f.values[past][both]), [0.25, 0.5, 0.75])) for f in (target, other)
    )
    if its[2] > its[0]:
        power = (own[2] - own[0]) / (its[2] - its[0])
        logs = np.log(np.where(other.values > 0, other.values, expected))
        expected = np.exp(own[1] + power * (logs - its[1]))
    return expected


def correlations(fields: list[Field], rows: slice) -> Floats:
    """Correlate the fields' ranks among their usual values, so that outliers do not count."""
    ranks = np.zeros((len(fields), len(fields[0].values[rows])), np.float32)
    for index, field in enumerate(fields):
        if (filled := field.filled[rows]).any():
            edges = field.usual[:: len(field.usual) // 32 + 1]
            found = (edges[:, None] < field.values[rows][filled]).sum(0, dtype=np.uint8)
            ranks[index, filled] = found - found.mean()
    ranks /= np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-9)
    return np.asarray(ranks @ ranks.T)


@dataclass(frozen=True)
class _Visits:
    """A visit is the rows that one entity has in one batch."""

    predictor: Field
    of_row: Ints
    first_rows: Ints
    """For each visit. The last stands for the rows with no entity, and is past the last row."""
    earlier: list[Ints]
    """For each visit, each of the entity's last three before it, else -1."""

    def _medians(self, target: Field) -> Floats:
        """Return the median of each earlier row's visit. A batch's are kept for later ones."""
        frame, name = target.frame, self.predictor.name
        if self.predictor.at_any_time is not self.predictor:
            # Its hashes change with every batch, and so do the few that collide.
            return self._medians_from(target, 0)
        pairs = zip(target.parts[:-1], self.predictor.parts, strict=False)
        parts = [cells if by else None for cells, by in pairs]
        if new := [n for n, cells in enumerate(parts) if cells and name not in cells.visit_medians]:
            found = self._medians_from(target, int(frame.starts[new[0]]))
            for cells, length in zip(parts[new[0] :], frame.lengths[new[0] :], strict=False):
                if cells:
                    cells.visit_medians.setdefault(name, found[:length].copy())
                found = found[length:]
        return np.concatenate(
            [
                cells.visit_medians[name] if cells else np.full(length, np.nan, np.float32)
                for cells, length in zip(parts, frame.lengths, strict=False)
            ]
        )

    def _medians_from(self, target: Field, start: int) -> Floats:
        rows = slice(start, target.frame.past.stop)
        # A visit is numbered by its first row, so that the work is in proportion to the rows.
        visits = self.first_rows.take(self.of_row[rows]) - start
        return medians(target.values[rows], visits, len(self.of_row) - start + 1).take(visits)

    def expected(self, target: Field) -> tuple[Floats, Floats]:
        """Return for each row the median of its entity's last three visits, and of the last."""
        # The NaN at the end stands for rows with no entity, for no visit, and for this batch's.
        values = np.append(self._medians(target), np.float32("nan")).take(
            self.first_rows, mode="clip"
        )
        last, second, third = (values.take(visits) for visits in self.earlier)
        of_three = np.maximum(np.minimum(last, second), np.minimum(np.maximum(last, second), third))
        usual = np.where(np.isnan(of_three), np.where(np.isnan(last), second, last), of_three)
        return usual.take(self.of_row), last.take(self.of_row)


def _visits(predictor: Field) -> _Visits | None:
    """Return the visits, or None if so few entities are known that the predictor changed."""
    frame = predictor.frame
    rows, entity_starts = predictor.groups
    starts = entity_starts | changes(frame.batch.take(rows))
    begins = np.flatnonzero(starts)
    of_row = np.full(len(frame.batch), len(begins))
    of_row[rows] = starts.cumsum() - 1
    last = np.arange(-1, len(begins))
    last[np.flatnonzero(entity_starts.take(begins))] = last[-1] = -1
    known = frame.count((last >= 0).take(of_row)) / frame.lengths
    if known[-1] < thresholds.EXPLAINED * median(known[-6:-1]):
        return None
    second = last.take(last)
    first_rows = np.append(rows.take(begins), len(frame.batch))
    return _Visits(predictor, of_row, first_rows, [last, second, last.take(second)])


def _learn(frame: Frame, every: list[Field], entities: list[Field]) -> dict[str, list[str]]:
    """Choose up to three predictors for each field, best first."""
    fields = [f for f in every if not f.per_batch and f.family != "time"]
    if len(frame.batches) < 2 or len(fields) < 2:
        return {}
    window = slice(min(max(frame.past.stop - _WINDOW, 0), frame.starts[-3]), frame.past.stop)
    table, batch = np.array([f.values[window] for f in fields]), frame.batch[window]
    numbers = np.array([field.family == "number" for field in fields])
    # One row for each row: its values, then the logarithms of those that are numbers.
    wide = np.vstack([table, np.arcsinh(table[numbers] * np.float32(10))]).T.copy()
    candidates = sorted(
        range(len(fields)), key=lambda i: (fields[i].measure, fields[i] not in entities)
    )
    scores = np.zeros((len(fields), len(fields)))
    for index in candidates[:_MOST_PREDICTORS]:
        # An amount that mostly has one value names nothing. It only seems to foretell the others
        # because a batch's first row follows on from the last batch's last.
        usual = fields[index].usual
        if not fields[index].varied or (
            fields[index].measure and commonest(usual)[1] > len(usual) / 2
        ):
            continue
        rows, starts = grouped(table[index])
        batches = batch.take(rows)
        again = np.flatnonzero(~starts & changes(batches))
        if len(again) < 12:
            continue
        seen = batches.compress(starts).take(starts.cumsum() - 1) < batch[-1]
        coverage = np.count_nonzero(seen & (batches == batch[-1])) / frame.lengths[-2]
        if coverage < thresholds.UNCOMMON:
            continue
        # Each visit of an entity is paired with its last, and with a stranger's for comparison.
        again = again[:: len(again) // _PAIRS + 1]
        own, before = rows[again], rows[again - 1]
        stranger = before.take(_shuffle(len(before)))
        strength, closeness = _gains(wide, len(fields), own, (before, stranger))
        strength[numbers] = np.maximum(strength[numbers], closeness)
        # A name makes a steadier key than an amount, which a fault of its own may change.
        weight = coverage**0.25 * (0.85 if fields[index].family == "number" else 1)
        scores[:, index] = np.where(strength >= thresholds.PREDICTIVE, strength * weight, 0)
    np.fill_diagonal(scores, 0)
    for index, entity in enumerate(fields):
        if entity.name not in frame.fields:  # It is no target, and tells its own members trivially.
            scores[index] = scores[[field.name in entity.members for field in fields], index] = 0
    return {
        field.name: [fields[i].name for i in np.argsort(-row)[:3] if row[i]]
        for field, row in zip(fields, scores, strict=True)
        if row.any()
    }


@cache
def _shuffle(length: int) -> Ints:
    return np.argsort(np.sin(np.arange(length) * 1e3))


def _gains(wide: Floats, exact: int, own: Ints, others: tuple[Ints, Ints]) -> list[Floats]:
    """Return for each column how much of the error goes when guessing from the same entity.

    In the first `exact` columns a guess is right or wrong. In the rest it is more or less off.
    """
    gaps = np.abs(wide.take(np.array(others), axis=0) - wide.take(own, axis=0))
    missing = np.isnan(gaps)
    gaps[missing] = 0
    pairs = len(own) - missing.sum(1)
    gaps[:, :, :exact] = gaps[:, :, :exact] > 0
    same, stranger = np.minimum(gaps, 1).sum(1) / np.maximum(pairs, 1)
    varied = stranger > np.where(np.arange(len(stranger)) < exact, 0.12, 0.01)
    gains = np.where(varied & (pairs.min(0) >= 12), 1 - same / np.maximum(stranger, 1e-9), 0)
    return [gains[:exact], gains[exact:]]
