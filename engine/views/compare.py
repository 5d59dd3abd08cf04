"""Two batches side by side, or a batch and the file that would replace it."""

import math
from collections.abc import Iterator, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from driftdesk.engine.contract.model import NUMERIC, Contract
from driftdesk.engine.detect.stats.significance import largest_gap
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.profile import FieldProfile, Profile
from driftdesk.engine.gate.run import Gate, Part, validate
from driftdesk.engine.inputs.files import files_in
from driftdesk.engine.ledger import batches, contracts, profiles, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.diff import LandedDiff
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.system import sql
from driftdesk.engine.tables.diff import diff_rows
from driftdesk.engine.views.distributions import mean_hour, rows_with
from driftdesk.engine.views.drift import Comparison, compare_field
from driftdesk.engine.views.masking import is_sensitive, mask_diff, sensitive_fields
from driftdesk.engine.views.row_filter import gate_of

_VALUES_PER_FIELD = 10
_MOST_MOVERS = 80


@dataclass(frozen=True)
class Mover:
    """One measure that differs between two batches."""

    field: str | None
    """None for the number of rows."""
    measure: Literal["rows", "present", "null", "value", "median", "hour"]
    before: float
    after: float
    size: float
    """The share of rows that moved, less what chance would move."""
    value: str | None = None


@dataclass(frozen=True)
class Compared:
    """The differences between two batches, in their measures and in their rows."""

    movers: list[Mover]
    """Biggest first."""
    fields: dict[str, Comparison]
    rows: LandedDiff | None
    """None where a batch has no file to read again."""


@dataclass(frozen=True)
class _Side:
    contract: Contract
    rows: int
    fields: dict[str, FieldProfile]
    table: str | None = None


def compare_batches(store: Store, before: str, after: str) -> Compared:
    """Compare two batches of a source, reading their archived files again."""
    with store.session() as db:
        with store.reading(db):
            pair = [batches.get(db, name) for name in (before, after)]
            sensitive = sensitive_fields(store, pair[0].source, db)
            found = [_to_read(store, db, batch) for batch in pair]
        old, new = (side if isinstance(side, _Side) else _read(db, *side) for side in found)
        return _compare(db, old, new, sensitive)


def compare_with_file(store: Store, name: str, path: Path) -> Compared:
    """Compare a batch with a file that would replace it."""
    with store.session() as db:
        with store.reading(db):
            batch = batches.get(db, name)
            sensitive, found = sensitive_fields(store, batch.source, db), _to_read(store, db, batch)
        gate = Gate(store.contracts.load(batch.source).contract, limits=store.settings.limits)
        new = _read(db, gate, [Part(file, file.name) for _, file in files_in(path)])
        old = found if isinstance(found, _Side) else _read(db, *found)
        # No finding has yet said where this file keeps its sensitive values.
        hidden = sensitive.union(new.fields) if sensitive else sensitive
        return _compare(db, old, new, hidden)


def _to_read(store: Store, db: sql.Connection, batch: Batch) -> tuple[Gate, list[Part]] | _Side:
    """Say how to read a batch again or, if its file is gone, fall back on its stored profile."""
    try:
        if batch.files:
            return gate_of(store, db, batch)
    except DriftdeskError:
        pass
    profile = profiles.of(db, [batch]).get(batch.batch, Profile())
    contract = contracts.by_hash(db, reports.record(db, batch).contract)
    return _Side(contract, batch.rows.read, profile.undeclared | profile.fields)


def _read(db: sql.Connection, gate: Gate, parts: list[Part]) -> _Side:
    result = validate(db, gate, parts)
    assert result.measured
    profile, sample = result.measured.profile, result.measured.sample
    fields, scale = profile.undeclared | profile.fields, profile.rows / max(len(sample), 1)
    for name in fields.keys() & sample.columns.keys():
        counts = sample.columns[name].text.drop_null().value_counts()
        pairs = zip(
            counts.field("values").to_pylist(), counts.field("counts").to_pylist(), strict=True
        )
        fields[name] = fields[name].but(top={text: round(rows * scale) for text, rows in pairs})
    return _Side(gate.contract, profile.size, fields, result.table)


def _compare(db: sql.Connection, old: _Side, new: _Side, sensitive: Set[str]) -> Compared:
    grown = 1 - min(old.rows, new.rows) / max(old.rows, new.rows, 1)
    movers, fields = [Mover(None, "rows", old.rows, new.rows, grown)], {}
    specs = old.contract.fields | new.contract.fields
    for name in new.fields | old.fields:
        before, after = old.fields.get(name), new.fields.get(name)
        there = [bool(profile and profile.absent < profile.rows) for profile in (before, after)]
        if not (before and after and all(there)):
            if any(there):
                movers.append(Mover(name, "present", there[0], there[1], 1))
            continue
        spec = specs.get(name)
        hidden = is_sensitive(name, sensitive) or bool(sensitive and not spec)
        numeric = bool(spec and spec.type in NUMERIC)
        fields[name] = compare_field(name, [before], after, numeric=numeric, masked=hidden)
        nulls = before.null_rate or 0, after.null_rate or 0
        if nulls[0] != nulls[1]:
            movers.append(Mover(name, "null", *nulls, _beyond_chance(*nulls, before, after)))
        if not hidden:
            movers += _of_values(name, before, after, numeric, name in new.contract.key)
    diff = mask_diff(_diff(db, old, new), sensitive) if old.table and new.table else None
    movers.sort(key=lambda mover: -mover.size)
    return Compared(movers[:_MOST_MOVERS], fields, diff)


def _diff(db: sql.Connection, old: _Side, new: _Side) -> LandedDiff:
    """Compare the rows of two batches, in the fields that both of their contracts have."""
    names = [name for name in new.contract.fields if name in old.contract.fields]
    if not names:
        return LandedDiff()

    def rows_of(side: _Side) -> str:
        columns = value_columns(side.contract)
        named = ", ".join(f"{columns[name]} AS {sql.ident(name)}" for name in names)
        return f"(SELECT '' AS _batch, _row, {named} FROM {side.table} WHERE _parsed)"

    key = [name for name in new.contract.key if name in names]
    return diff_rows(db, rows_of(old), rows_of(new), names, key, same_row="values", shown=names)


def _of_values(
    name: str, before: FieldProfile, after: FieldProfile, numeric: bool, keyed: bool
) -> Iterator[Mover]:
    noise = math.sqrt(1 / max(before.distinct, 1) + 1 / max(after.distinct, 1))
    if any(before.hours) and any(after.hours):
        shares = [np.array(profile.hours) / sum(profile.hours) for profile in (before, after)]
        moved = float(np.abs(shares[0] - shares[1]).sum()) / 2
        hours = mean_hour(before) or 0, mean_hour(after) or 0
        if moved > 2 * noise and 1 <= abs(hours[0] - hours[1]) <= 23:
            yield Mover(name, "hour", *hours, moved - 2 * noise)
    elif numeric and before.quantiles and after.quantiles and after.distinct > _VALUES_PER_FIELD:
        low, high = before.quantiles, after.quantiles
        serial = after.distinct >= after.typed and high[-1] - high[0] < 2 * after.typed
        if not (keyed or serial) and before.median != after.median:
            size = largest_gap(np.array(low), np.array(high)) - 1.4 * noise
            yield Mover(name, "median", before.median or 0, after.median or 0, size)
    elif numeric or not after.quantiles:
        movers = sorted(_of_shares(name, before, after), key=lambda mover: -mover.size)
        yield from movers[:_VALUES_PER_FIELD]


def _of_shares(name: str, before: FieldProfile, after: FieldProfile) -> Iterator[Mover]:
    recurring = len(before.top.keys() & after.top.keys()) > len(after.top) / 5
    for value in after.top | before.top:
        rows = rows_with(before, value), rows_with(after, value)
        # An identifier is new in every batch, which is no change.
        if rows[0] is None or rows[1] is None or not (recurring or max(rows[0], rows[1]) > 2):
            continue
        old, new = rows[0] / before.rows, rows[1] / after.rows
        if abs(old - new) >= 0.005 or (old != new and not (old and new)):
            yield Mover(name, "value", old, new, _beyond_chance(old, new, before, after), value)


def _beyond_chance(old: float, new: float, before: FieldProfile, after: FieldProfile) -> float:
    mean = (old + new) / 2
    noise = math.sqrt(mean * (1 - mean) * (1 / before.rows + 1 / after.rows))
    return abs(new - old) - 2 * noise
