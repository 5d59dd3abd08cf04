"""Learning which field predicts which, and what each row's entity usually has."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftdesk.engine.detect.stats.arrays import (
    Floats,
    Ints,
    Mask,
    changes,
    grouped,
    middle,
    share,
    thinned,
)
from driftdesk.engine.detect.stats.frame import Field, Frame

_WINDOW = 5000
_PAIRS = 300
_MOST_PREDICTORS = 40
_WEAKEST = 0.35


@dataclass(frozen=True)
class Relation:
    target: Field
    predictor: Field
    expected: Floats
    """For each row, the middle of what its entity had in its last three batches before."""

    @cached_property
    def known(self) -> Mask:
        return self.target.filled & ~np.isnan(self.expected)

    @cached_property
    def usual_gaps(self) -> Floats:
        """How far earlier rows were from their entity's usual value, in ascending order."""
        past = self.target.frame.past
        return thinned(np.abs(self.target.values[past] - self.expected[past]))

    @cached_property
    def agreement(self) -> float:
        """The share of earlier rows that had exactly that value."""
        return share(self.usual_gaps == 0)


class Relations:
    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self.predictors = _learn(frame)
        self._visits: dict[str, _Visits | None] = {}
        self._relations: dict[tuple[str, str], Relation] = {}

    def of(self, target: Field, without: Collection[str] = ()) -> Relation | None:
        """Its best relation to a field that still has its usual values."""
        for name in self.predictors.get(target.name, ()):
            if name in without:
                continue
            predictor = self._frame.fields[name]
            if name not in self._visits:
                self._visits[name] = _visits(predictor)
            if (visits := self._visits[name]) is None:
                continue
            if (pair := (target.name, name)) not in self._relations:
                self._relations[pair] = Relation(target, predictor, visits.expected(target))
            return self._relations[pair]
        return None

    def tells_a_label(self, name: str) -> bool:
        fields = self._frame.fields
        return any(name in own and fields[t].family == "text" for t, own in self.predictors.items())

    def linked(self, name: str, others: Collection[str]) -> bool:
        own = self.predictors.get(name, ())
        return any(other in own or name in self.predictors.get(other, ()) for other in others)


@dataclass(frozen=True)
class _Visits:
    """A visit is the rows that one entity has in one batch."""

    of_row: Ints
    earlier: list[Ints]
    """For each visit, a row of each of the entity's last three before it, else -1."""

    def expected(self, target: Field) -> Floats:
        values = np.append(target.values, np.float32("nan"))
        last, second, third = (values.take(rows) for rows in self.earlier)
        median = np.maximum(np.minimum(last, second), np.minimum(np.maximum(last, second), third))
        usual = np.where(np.isnan(median), np.where(np.isnan(last), second, last), median)
        return usual.take(self.of_row)


def _visits(predictor: Field) -> _Visits | None:
    """None where far fewer entities are known than usual: then the predictor itself has changed."""
    frame = predictor.frame
    known = frame.count(predictor.filled & ~predictor.novel) / frame.lengths
    if known[-1] < 0.6 * middle(known[-6:-1]):
        return None
    rows, entity_starts = predictor.groups
    starts = entity_starts | changes(frame.batch.take(rows))
    first_rows, entity = rows[starts], np.cumsum(entity_starts[starts])
    of_row = np.full(len(frame.batch), len(first_rows))
    of_row[rows] = np.cumsum(starts) - 1
    earlier: list[Ints] = []
    for back in (1, 2, 3):
        before = np.full(len(first_rows) + 1, -1)
        before[back:-1] = np.where(entity[back:] == entity[:-back], first_rows[:-back], -1)
        earlier.append(before)
    return _Visits(of_row, earlier)


def _learn(frame: Frame) -> dict[str, list[str]]:
    """For each field, up to three that predict it, best first."""
    fields = [f for f in frame.fields.values() if not f.per_batch and f.family != "time"]
    if len(frame.batches) < 2 or len(fields) < 2:
        return {}
    window = slice(min(max(frame.past.stop - _WINDOW, 0), frame.starts[-3]), frame.past.stop)
    table, batch = np.array([f.values[window] for f in fields]), frame.batch[window]
    numbers = np.array([field.family == "number" for field in fields])
    # One row for each row: its values, then the logarithms of those that are numbers.
    wide = np.vstack([table, np.arcsinh(table[numbers] * np.float32(10))]).T.copy()
    candidates = sorted(range(len(fields)), key=lambda index: fields[index].measure)
    scores = np.zeros((len(fields), len(fields)))
    for index in candidates[:_MOST_PREDICTORS]:
        rows, starts = grouped(table[index])
        again = np.flatnonzero(~starts & changes(batch[rows]))
        if len(again) < 12:
            continue
        # Each visit of an entity is paired with its last, and with a stranger's for comparison.
        again = again[:: len(again) // _PAIRS + 1]
        own, before = rows[again], rows[again - 1]
        stranger = before[np.argsort(np.sin(np.arange(len(before)) * 1e3))]
        strength, closeness = _gains(wide, len(fields), own, (before, stranger))
        strength[numbers] = np.maximum(strength[numbers], closeness)
        seen = batch[rows] > batch[rows[starts]][np.cumsum(starts) - 1]
        latest = batch[rows] == batch[-1]
        coverage = np.count_nonzero(seen & latest) / frame.lengths[-2]
        # A name makes a steadier key than an amount, which a fault of its own may change.
        weight = coverage**0.25 * (0.85 if fields[index].family == "number" else 1)
        scores[:, index] = np.where(
            (strength >= _WEAKEST) & (coverage >= 0.1), strength * weight, 0
        )
    np.fill_diagonal(scores, 0)
    return {
        field.name: [fields[i].name for i in np.argsort(-row)[:3] if row[i]]
        for field, row in zip(fields, scores, strict=True)
        if row.any()
    }


def _gains(wide: Floats, exact: int, own: Ints, others: tuple[Ints, Ints]) -> list[Floats]:
    """How much of a stranger's error goes when guessing from the same entity, for each column.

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
    return np.split(gains, [exact])
