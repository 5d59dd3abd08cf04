"""Learning which field predicts which, and what each row's entity usually has."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftdesk.engine.detect.arrays import (
    Floats,
    Ints,
    Mask,
    changes,
    grouped,
    middle,
    share,
    thinned,
)
from driftdesk.engine.detect.frame import Field, Frame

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
        self._earlier: dict[str, list[Ints] | None] = {}
        self._relations: dict[tuple[str, str], Relation] = {}

    def of(self, target: Field, without: Collection[str] = ()) -> Relation | None:
        """Its best relation to a field that still has its usual values."""
        for name in self.predictors.get(target.name, ()):
            if name in without:
                continue
            predictor = self._frame.fields[name]
            if name not in self._earlier:
                self._earlier[name] = _earlier_rows(predictor)
            if (rows := self._earlier[name]) is None:
                continue
            if (pair := (target.name, name)) not in self._relations:
                self._relations[pair] = Relation(target, predictor, _expected(target, rows))
            return self._relations[pair]
        return None

    def tells_a_label(self, name: str) -> bool:
        fields = self._frame.fields
        return any(name in own and fields[t].family == "text" for t, own in self.predictors.items())

    def linked(self, name: str, others: Collection[str]) -> bool:
        own = self.predictors.get(name, ())
        return any(other in own or name in self.predictors.get(other, ()) for other in others)


def _expected(target: Field, earlier: list[Ints]) -> Floats:
    values = np.append(target.values, np.float32("nan"))
    last, second, third = (values[rows] for rows in earlier)
    median = np.maximum(np.minimum(last, second), np.minimum(np.maximum(last, second), third))
    return np.where(np.isnan(median), np.where(np.isnan(last), second, last), median)


def _earlier_rows(predictor: Field) -> list[Ints] | None:
    """For each row, one row of the same entity from each of its last three batches, else -1.

    None where far fewer entities are known than usual: then the predictor itself has changed.
    """
    frame = predictor.frame
    rows, entity_starts = predictor.groups
    starts = entity_starts | changes(frame.batch[rows])
    visit, first_rows = np.cumsum(starts) - 1, rows[starts]
    entity = np.cumsum(entity_starts[starts])
    earlier: list[Ints] = []
    for back in (1, 2, 3):
        before = np.full(len(first_rows), -1)
        before[back:] = np.where(entity[back:] == entity[:-back], first_rows[:-back], -1)
        earlier.append(np.full(len(frame.batch), -1))
        earlier[-1][rows] = before[visit]
    known = frame.count(earlier[0] >= 0) / frame.lengths
    return earlier if known[-1] >= 0.6 * middle(known[-6:-1]) else None


def _learn(frame: Frame) -> dict[str, list[str]]:
    """For each field, up to three that predict it, best first."""
    fields = [f for f in frame.fields.values() if not f.per_batch and f.family != "time"]
    if len(frame.batches) < 2 or len(fields) < 2:
        return {}
    window = slice(min(max(frame.past.stop - _WINDOW, 0), frame.starts[-3]), frame.past.stop)
    table, batch = np.array([f.values[window] for f in fields]), frame.batch[window]
    numbers = np.array([field.family == "number" for field in fields])
    logs = np.arcsinh(table[numbers] * np.float32(10))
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
        strength = _gain(table, own, before, stranger, cap=None)
        closeness = _gain(logs, own, before, stranger, cap=1.0)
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


def _gain(table: Floats, own: Ints, before: Ints, stranger: Ints, cap: float | None) -> Floats:
    """How much of a stranger's error goes when guessing from the same entity, for each field."""
    errors = []
    for other in (before, stranger):
        gaps = np.abs(table[:, own] - table[:, other])
        pairs = np.count_nonzero(~np.isnan(gaps), axis=1)
        wrong = gaps > 0 if cap is None else np.fmin(gaps, cap) * ~np.isnan(gaps)
        errors.append(np.where(pairs >= 12, wrong.sum(1) / np.maximum(pairs, 1), np.nan))
    varied = errors[1] > (0.12 if cap is None else 0.01)
    return np.nan_to_num(np.where(varied, 1 - errors[0] / np.maximum(errors[1], 1e-9), 0))
