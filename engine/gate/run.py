"""Running the gate over a file: a pure function of a contract, its repairs and the bytes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate import measure, repeated_hour
from driftdesk.engine.gate.compile import Compiled, compile_gate
from driftdesk.engine.gate.metrics import with_metrics
from driftdesk.engine.gate.profile import Profile, merge_profiles
from driftdesk.engine.gate.sample import Sample, merge_samples, sample_size, take_sample
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.model.fixes import Repair
from driftdesk.engine.model.report import Violation
from driftdesk.engine.model.settings import Limits
from driftdesk.engine.model.wording import shorten
from driftdesk.engine.read.formats import open_records, open_table
from driftdesk.engine.read.records import Layout, Records
from driftdesk.engine.read.stream import Stream
from driftdesk.engine.system import sql

ROWS_PER_PART = 10**10
"""In a batch of several files, `_row` is the file's position times this, plus the line."""
_MANY_CELLS = 2_000_000


@dataclass(frozen=True)
class Part:
    """One file of a batch. `layout` is set once it has been read."""

    path: Path
    name: str
    layout: Layout | None = None
    rows: pa.Table | None = None
    """Stands in for the file, for a frame that is only validated."""


@dataclass(frozen=True)
class Gate:
    contract: Contract
    repairs: Sequence[Repair] = ()
    limits: Limits = field(default_factory=Limits)
    on_progress: Callable[[float], None] | None = None
    unread: tuple[str, ...] = ()
    """Fields that stay null, whatever the file has."""

    def open(self, part: Part) -> Records:
        if part.rows is not None:
            return open_table(part.rows, part.name, self.contract)
        stream = Stream(part.path, part.name, self.limits, self.on_progress)
        return open_records(stream, self.contract, part.layout)


@dataclass(frozen=True)
class Measured:
    profile: Profile
    sample: Sample


@dataclass(frozen=True)
class GateResult:
    table: str
    """A temporary table or view with the columns that `compile` lists."""
    layouts: list[Layout]
    measured: Measured | None
    index: measure.RowIndex | None = None
    """The numbers of its rows, if they were collected on the way."""
    shared_table: str | None = None
    """Where the gate ran on several batches at once, the table of them all, with a `_batch`."""
    rows: pa.Table | None = None
    """What `table` names, where that is in Arrow's memory."""
    violations: list[Violation] | None = None
    """Its violations, if they have been counted already."""


def validate(
    db: sql.Connection,
    gate: Gate,
    parts: Sequence[Part],
    *,
    only: NDArray[np.int64] | None = None,
    profiled: bool = True,
) -> GateResult:
    """Validate a batch, or just the rows in `only`, which are in order."""
    each = [
        validate_part(db, gate, part, index, only, profiled) for index, part in enumerate(parts)
    ]
    table = each[0].table
    if len(each) > 1:
        table = sql.unique_name("validated")
        union = " UNION ALL ".join(f"FROM {result.table}" for result in each)
        db.execute(f"CREATE TEMP VIEW {table} AS {union}")
    measured = None
    if profiled:
        measures = [result.measured for result in each if result.measured]
        across = f"SELECT count(*) - count(DISTINCT _hash) FROM {table} WHERE _parsed"
        duplicates = sql.scalar(db, across) if len(each) > 1 else measures[0].profile.duplicates
        measured = Measured(
            combine(db, table, gate.contract, [m.profile for m in measures], duplicates),
            merge_samples([m.sample for m in measures], sample_size(gate.contract)),
        )
    if len(each) == 1:
        return replace(each[0], measured=measured)
    return GateResult(table, [result.layouts[0] for result in each], measured)


def violations_of(db: sql.Connection, result: GateResult) -> list[Violation]:
    if result.violations is not None:
        return result.violations
    clean = result.index and not len(result.index.failing)
    return [] if clean else measure.violations_in(db, result.table)


def combine(
    db: sql.Connection, table: str, contract: Contract, parts: list[Profile], duplicates: int
) -> Profile:
    """A batch's profile: its parts', and what only shows across them."""
    return with_metrics(db, table, contract, merge_profiles(parts).but(duplicates=duplicates))


def validate_part(
    db: sql.Connection,
    gate: Gate,
    part: Part,
    position: int,
    only: NDArray[np.int64] | None,
    profiled: bool,
) -> GateResult:
    contract, first_row = gate.contract, position * ROWS_PER_PART
    table, size = sql.unique_name("validated"), sample_size(contract) if profiled else 0

    def run(records: Records) -> Compiled:
        with scanning(db, records, None if only is None else only - first_row) as source:
            compiled = compile_gate(
                contract,
                gate.repairs,
                records,
                source,
                unread=gate.unread,
                first_row=first_row,
                sample_size=size,
                fewest_lines=records.fewest_lines,
            )
            rows = records.fewest_lines if only is None else len(only)
            with sql.in_any_order(db, large=rows * len(contract.fields) > _MANY_CELLS):
                db.execute(f"CREATE OR REPLACE TEMP TABLE {table} AS {compiled.query}")
        return compiled

    compiled = run(records := gate.open(part))
    if names := repeated_hour.fields_to_place(db, contract, gate.repairs, records.layout(), table):
        with scanning(db, whole := gate.open(part)) as source:
            placed = repeated_hour.place(db, contract, gate.repairs, names, whole, source)
        if placed:
            run(repeated_hour.with_places(gate.open(part), contract, placed))
    if not profiled:
        return GateResult(table, [records.layout()], None)
    scan = sql.scanner(db, table)
    if not len((index := measure.index_of(scan)).rows):
        _refuse_foreign_line(part, records.layout(), compiled.undeclared)
    lines = max(int(index.rows.max(initial=first_row)) - first_row, records.fewest_lines)
    result = GateResult(table, [records.layout()], None, index)
    return with_measures(db, result, scan, contract, compiled.undeclared, lines)


def with_measures(
    db: sql.Connection,
    result: GateResult,
    scan: sql.Scan,
    contract: Contract,
    undeclared: list[str],
    lines: int,
) -> GateResult:
    assert result.index is not None
    sample, unseen = take_sample(scan, contract, undeclared, lines), {}
    if result.index.unusual:
        unseen = measure.unseen_paths(db, result.table, measure.declared_paths(contract))
    profile = measure.profile_of(scan, contract, sample, result.index.malformed, unseen)
    profile = profile.but(deletes=len(result.index.rows) - profile.size)
    return replace(result, measured=Measured(profile, sample))


def _refuse_foreign_line(part: Part, layout: Layout, undeclared: list[str]) -> None:
    """An error message saved in place of the data would pass for a header with no rows."""
    if layout.untyped and layout.columns and set(layout.columns) <= set(undeclared):
        line = shorten((layout.delimiter or ",").join(layout.columns))
        raise InputError(
            f"{part.name} has only the line {line!r}, which names none of the contract's fields."
            " Ask for it again, or if it has no header, set csv.header_row and csv.columns."
        )


def raw_records(
    db: sql.Connection, gate: Gate, parts: Sequence[Part], only: NDArray[np.int64]
) -> str:
    """A table of these rows' `_row`, `_raw` and `_payload`, read again from their files."""
    table = sql.unique_name("raw")
    db.execute(f"CREATE TEMP TABLE {table} (_row BIGINT, _raw BLOB, _payload VARCHAR)")
    for position in np.unique(only // ROWS_PER_PART).tolist():
        part, first_row = parts[position], position * ROWS_PER_PART
        records = replace(gate, on_progress=None).open(part)
        with scanning(db, records, only - first_row) as source:
            db.execute(
                f"INSERT INTO {table} SELECT _row + {first_row}, {records.raw}, {records.payload}"
                f" FROM {source}"
            )
    return table


def chunks_of(records: Records, only: NDArray[np.int64] | None) -> Iterator[pa.RecordBatch]:
    for chunk in records.chunks:
        if only is None:
            yield chunk
        elif len(numbers := chunk["_row"].to_numpy()):
            if not len(only) or numbers[0] > only[-1]:
                return
            nearest = only[np.minimum(np.searchsorted(only, numbers), len(only) - 1)]
            yield chunk.filter(pa.array(nearest == numbers))


@contextmanager
def scanning(
    db: sql.Connection, records: Records, only: NDArray[np.int64] | None = None
) -> Iterator[str]:
    """The records under a name that one query can read."""
    failures: list[BaseException] = []

    def chunks() -> Iterator[pa.RecordBatch]:
        try:
            yield from chunks_of(records, only)
        except BaseException as error:
            failures.append(error)  # DuckDB would wrap it in an error of its own.
            raise

    name = sql.unique_name("records")
    db.register(name, pa.RecordBatchReader.from_batches(records.schema, chunks()))
    try:
        yield name
    except duckdb.Error:
        if failures:
            raise failures[0] from None
        raise
    finally:
        db.unregister(name)
