"""Measuring a validated table: its profile and its violations."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import NUMERIC, TEMPORAL, Contract
from driftdesk.engine.gate.profile import (
    FINGERPRINT,
    QUANTILES,
    TOP_VALUES,
    FieldProfile,
    Profile,
    Sketch,
)
from driftdesk.engine.gate.sample import Column, Sample, as_numbers
from driftdesk.engine.model.report import Example, Violation
from driftdesk.engine.model.wording import shorten
from driftdesk.engine.read.nested import MOST_UNDECLARED, leaves
from driftdesk.engine.read.records import Kind
from driftdesk.engine.system import sql

MOST_VALUES = 50
EXAMPLES = 3
_KIND_NAMES = [kind.name.lower() for kind in Kind]


@dataclass
class _Tally:
    """What is counted over every row of one field."""

    kinds: NDArray[np.int64] = field(default_factory=lambda: np.zeros(len(Kind), np.int64))
    sketch: Sketch = field(default_factory=Sketch)
    typed: int = 0
    low: tuple[float, int] = (math.inf, 0)
    high: tuple[float, int] = (-math.inf, 0)
    """Each extreme with its row."""
    total: float = 0

    def add(
        self, kinds: pa.Array, hashes: pa.Array, values: pa.Array | None, rows: pa.Array
    ) -> None:
        self.kinds += np.bincount(kinds.to_numpy(), minlength=len(Kind))
        self.typed += len(hashes) - hashes.null_count
        self.sketch.add(hashes.drop_null().to_numpy())
        if values is not None and len(numbers := as_numbers(values.drop_null())):
            own = rows.filter(values.is_valid()) if values.null_count else rows
            low, high = ((numbers[i], own[i].as_py()) for i in (numbers.argmin(), numbers.argmax()))
            self.low, self.high = min(self.low, low), max(self.high, high)
            with np.errstate(over="ignore", invalid="ignore"):
                self.total += numbers.sum()


@dataclass(frozen=True)
class RowIndex:
    """The numbers of a validated table's rows, in order."""

    rows: NDArray[np.int64]
    failing: NDArray[np.int64]
    key_hashes: NDArray[np.int64]
    """Of the rows that pass. Empty where the contract has no key."""
    malformed: int
    deletes: int
    unusual: bool
    """Whether any record may hold more than was extracted."""


def index_of(scan: sql.Scan) -> RowIndex:
    flags = "_reasons IS NOT NULL AS bad, _parsed, _structure IS NOT NULL AS unusual"
    rows, failing, keys = ([np.empty(0, np.int64)] for _ in range(3))
    malformed = unparsed = unusual = 0
    for chunk in scan(f"_row, {flags}, if(bad, NULL, _key_hash) AS key", "true", sql.ROW_GROUP):
        rows.append(chunk["_row"].to_numpy().copy())
        failing.append(chunk["_row"].filter(chunk["bad"]).to_numpy())
        keys.append(chunk["key"].drop_null().to_numpy().copy())
        malformed += chunk["_parsed"].filter(chunk["bad"]).false_count
        unparsed += chunk["_parsed"].false_count
        unusual += chunk["unusual"].true_count
    numbers = _sorted(rows), _sorted(failing), _sorted(keys)
    return RowIndex(*numbers, malformed, unparsed - malformed, bool(unusual))


def _sorted(pieces: list[NDArray[Any]]) -> NDArray[Any]:
    """The list is emptied, so that a large batch's numbers are not held twice."""
    every = np.concatenate(pieces)
    pieces.clear()
    # Row numbers and most keys come in long rising runs, which a stable sort only has to merge.
    in_runs = np.count_nonzero(every[1:] < every[:-1]) * 100 < len(every)
    every.sort(kind="stable" if in_runs else None)
    return every


def profile_of(
    scan: sql.Scan, contract: Contract, sample: Sample, malformed: int, unseen: dict[str, int]
) -> Profile:
    """`unseen` has the paths that were not extracted, with their counts."""
    tallies = [_Tally() for _ in contract.fields]
    ordered = [spec.type in NUMERIC + TEMPORAL for spec in contract.fields.values()]
    columns = ", ".join(
        f"k{i}, CASE WHEN f{i} IS NOT NULL THEN hash(f{i}) END AS h{i}" + f", f{i}" * ordered[i]
        for i in range(len(tallies))
    )
    hashes = [np.empty(0, np.uint64)]
    size = min(max(4_000_000 // len(tallies), 2048), 65_536)
    for chunk in scan(f"_row, _hash, {columns}", "_parsed", size):
        hashes.append(chunk["_hash"].to_numpy().copy())
        for i, tally in enumerate(tallies):
            values = chunk[f"f{i}"] if ordered[i] else None
            tally.add(chunk[f"k{i}"], chunk[f"h{i}"], values, chunk["_row"])
    every = _sorted(hashes)
    duplicates = int(np.count_nonzero(every[1:] == every[:-1]))
    weight = len(every) / max(len(sample), 1)
    return Profile(
        rows=len(every),
        malformed=malformed,
        fields={
            name: _field(sample.columns[name], tally, weight)
            for name, tally in zip(contract.fields, tallies, strict=True)
        },
        undeclared=_undeclared(contract, sample, weight, unseen),
        duplicates=duplicates,
        fingerprint=np.unique(every[: FINGERPRINT + duplicates])[:FINGERPRINT].tolist(),
    )


def _field(column: Column, tally: _Tally, weight: float) -> FieldProfile:
    counts = pc.value_counts(column.text.drop_null())
    tallied = counts.field("counts").to_numpy()
    order = np.argsort(-tallied, kind="stable")[:TOP_VALUES]
    top = zip(counts.field("values").take(order).to_pylist(), tallied[order].tolist(), strict=True)
    numbers = column.numbers[~np.isnan(column.numbers)]
    quantiles: list[float] = []
    (low, low_row), (high, high_row) = tally.low, tally.high
    if low <= high:
        ranked = np.sort(numbers) if len(numbers) else np.array([low])
        inner = ranked[(QUANTILES[1:-1] * len(ranked)).astype(int)]
        quantiles = [float(low), *inner.tolist(), float(high)]
    hours: NDArray[Any] = np.empty(0)
    if pa.types.is_timestamp(column.value.type):
        hours = np.bincount((numbers // 3600 % 24).astype(int), minlength=24) * weight
    distinct = len(counts)
    if weight > 1:
        distinct = max(min(tally.sketch.estimate(), tally.typed), distinct)
    return FieldProfile(
        kinds={name: n for name, n in zip(_KIND_NAMES, tally.kinds.tolist(), strict=True) if n},
        invalid=max(int(tally.kinds[Kind.EMPTY :].sum()) - tally.typed, 0),
        distinct=distinct,
        sketch=tally.sketch.packed(),
        top={shorten(value, 100): round(count * weight) for value, count in top},
        quantiles=quantiles,
        extreme_rows=[low_row, high_row] if quantiles and weight > 1 else [],
        mean=tally.total / tally.typed if quantiles and math.isfinite(tally.total) else None,
        hours=hours.round().astype(int).tolist(),
    )


def _undeclared(
    contract: Contract, sample: Sample, weight: float, unseen: dict[str, int]
) -> dict[str, FieldProfile]:
    found = {}
    for name, column in sample.columns.items():
        unnamed = name.startswith("column ") and column.text.null_count == len(column.text)
        if not column.declared and not unnamed:
            kinds = (np.bincount(column.kinds, minlength=len(Kind)) * weight).round().astype(int)
            found[name] = _field(column, _Tally(kinds, typed=kinds[Kind.EMPTY :].sum()), weight)
    declared = declared_paths(contract) if unseen else set()
    known = {keys[:depth] for keys in declared for depth in range(1, len(keys) + 1)}
    for name, rows in unseen.items():
        new = name not in sample.columns and paths.split(name) not in known
        if new and len(found) < 2 * MOST_UNDECLARED:  # An object keyed by ids has no end of paths.
            absent = max(round(len(sample) * weight) - rows, 0)
            found[name] = FieldProfile(kinds={"text": rows, "absent": absent})
    return found


def declared_paths(contract: Contract) -> set[tuple[str, ...]]:
    return {paths.split(n) for name, spec in contract.fields.items() for n in (name, *spec.aliases)}


def unseen_paths(db: sql.Connection, table: str, whole: set[tuple[str, ...]]) -> dict[str, int]:
    """The paths in the records that held more than was extracted, with their counts."""
    found: dict[str, int] = {}
    for structure, rows in sql.rows(
        db,
        f"""SELECT _structure, count(*) FROM {table} WHERE _structure IS NOT NULL AND _parsed
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 1000""",
    ):
        for name in map(paths.join, leaves(json.loads(structure), whole)):
            found[name] = found.get(name, 0) + rows
    return found


def violations_in(db: sql.Connection, failing: str) -> list[Violation]:
    """Group the reasons of a relation with `_row` and `_reasons`, commonest first.

    Of values that are equally common, the one in the earliest row gives the message.
    """
    groups = sql.rows(
        db,
        f"""SELECT field, rule, arg_min(message, (-n, first, value)), sum(n) AS total, count(value),
            min_by({{value: value, n: n, first: first}}, (-n, first, value), {MOST_VALUES}),
            -- A limit can only be widened if the value furthest beyond it is known.
            arg_max({{value: value, n: n}}, (beyond, value)) FILTER (beyond IS NOT NULL)
        FROM (SELECT r.field, r.rule, r.value, min(r.message) AS message, count(*) AS n,
                min(_row) AS first,
                try_cast(r.value AS DOUBLE)
                    * CASE r.rule WHEN 'min' THEN -1 WHEN 'max' THEN 1 END AS beyond,
                CASE r.rule WHEN 'malformed' THEN regexp_replace(r.message, '\\d+$', '')
                    END AS cause
            FROM (SELECT _row, unnest(_reasons) AS r FROM {failing} WHERE _reasons IS NOT NULL)
            GROUP BY ALL)
        GROUP BY field, rule, cause ORDER BY total DESC, field, rule, cause""",
    )
    return [
        Violation(
            field=name,
            rule=rule,
            message=message,
            rows=total,
            distinct=distinct,
            values={t["value"]: t["n"] for t in [*tops, furthest] if t and t["value"] is not None},
            examples=[
                Example(row=top["first"], values={name: top["value"]} if name else {})
                for top in tops[:EXAMPLES]
            ],
        )
        for name, rule, message, total, distinct, tops, furthest in groups
    ]
