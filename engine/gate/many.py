"""Running the gate over many batches, as an action does that reads their rows again.

DuckDB takes longer to plan the gate's query than to run it over thousands of rows. So small files
that compile to the same query share one run of it, and each result is a part of one table.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftdesk.engine.gate.compile import Compiled, compile_gate
from driftdesk.engine.gate.measure import index_of
from driftdesk.engine.gate.repeated_hour import fields_to_place
from driftdesk.engine.gate.run import (
    Gate,
    GateResult,
    Part,
    chunks_of,
    combine,
    validate,
    with_measures,
)
from driftdesk.engine.gate.sample import sample_size
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.read.formats import open_records
from driftdesk.engine.read.records import Layout
from driftdesk.engine.read.stream import Stream
from driftdesk.engine.system import sql

SMALL_BYTES = 2_000_000
"""A file up to this size costs more in planning than in reading."""
_MOST_BYTES_AT_ONCE = 16 * SMALL_BYTES


@dataclass(frozen=True)
class Job:
    """The arguments of one call of `validate`, for some rows of the batch that it names."""

    batch: str
    gate: Gate
    parts: Sequence[Part]
    only: NDArray[np.int64] | None = None
    profiled: bool = True


@dataclass(frozen=True)
class _SmallFile:
    """A job's records, read into memory."""

    records: pa.Table
    compiled: Compiled
    layout: Layout
    lines: int


@dataclass(frozen=True)
class _SharedTable:
    """The gate's result for several jobs, which are numbered in its column `_job`."""

    name: str
    scanned: dict[tuple[str, str], pa.Table] = field(default_factory=dict)

    def scanner(self, db: sql.Connection, job: int) -> sql.Scan:
        """Scan one job's rows. Each query runs once for all the jobs."""

        def scan(columns: str, where: str, _: int) -> pa.RecordBatchReader:
            if (columns, where) not in self.scanned:
                query = f"SELECT _job, {columns} FROM {self.name} WHERE {where}"
                self.scanned[columns, where] = db.sql(query).to_arrow_table().combine_chunks()
            found = self.scanned[columns, where]
            start, end = np.searchsorted(found["_job"].to_numpy(), [job, job + 1])
            return found.slice(start, end - start).drop_columns("_job").to_reader()

        return scan


def validate_many(db: sql.Connection, jobs: Sequence[Job]) -> Iterator[GateResult]:
    """Yield, for each job in turn, just what `validate` would give."""
    start = 0
    while start < len(jobs):
        files, size, end = {}, 0, start
        while end < len(jobs) and size < _MOST_BYTES_AT_ONCE:
            # What is wrong with a file is raised below, when it is validated alone.
            with suppress(DriftdeskError):
                if len(jobs) > 1 and (file := _read_if_small(jobs[end])):
                    files[end] = file
                    size += file.records.nbytes
            end += 1
        tables = _run_shared(db, jobs, files)
        for number, job in enumerate(jobs[start:end], start):
            if number in files and not _needs_order(db, job, number, files[number], tables[number]):
                yield _own_result(db, job, number, files[number], tables[number])
            else:
                yield validate(db, job.gate, job.parts, only=job.only, profiled=job.profiled)
        start = end


def _read_if_small(job: Job) -> _SmallFile | None:
    part, gate = job.parts[0], job.gate
    if len(job.parts) > 1 or (job.only is None and part.path.stat().st_size > SMALL_BYTES):
        return None
    records = open_records(Stream(part.path, part.name, gate.limits), gate.contract, part.layout)
    compiled = compile_gate(
        gate.contract,
        gate.repairs,
        records,
        "records",
        unread=gate.unread,
        sample_size=sample_size(gate.contract) if job.profiled else 0,
        passing_on=["_job", "_batch"],
    )
    chunks: list[pa.RecordBatch] = []
    for chunk in chunks_of(records, job.only):
        chunks.append(chunk)
        if sum(kept.nbytes for kept in chunks) > 4 * SMALL_BYTES:
            return None
    if not (rows := pa.Table.from_batches(chunks, records.schema)):
        return None
    lines = max(int(rows["_row"].to_numpy().max()), records.fewest_lines)
    return _SmallFile(rows, compiled, records.layout(), lines)


def _run_shared(
    db: sql.Connection, jobs: Sequence[Job], files: dict[int, _SmallFile]
) -> dict[int, _SharedTable]:
    """Run each distinct query once, and return the table that has each job's result."""
    alike = defaultdict(list)
    for number, file in files.items():
        alike[file.compiled.query, file.records.schema].append(number)
    tables: dict[int, _SharedTable] = {}
    for (query, _), numbers in alike.items():
        labelled = []
        for number in numbers:
            rows = files[number].records
            rows = rows.append_column("_job", pa.repeat(number, len(rows)))
            labelled.append(rows.append_column("_batch", pa.repeat(jobs[number].batch, len(rows))))
        table = _SharedTable(sql.unique_name("validated"))
        db.register("records", pa.concat_tables(labelled).combine_chunks())
        db.execute(f"CREATE TEMP TABLE {table.name} AS {query}")
        db.unregister("records")
        tables |= dict.fromkeys(numbers, table)
    return tables


def _needs_order(
    db: sql.Connection, job: Job, number: int, file: _SmallFile, shared: _SharedTable
) -> bool:
    """Tell whether a job has times in the repeated hour, which only its whole file can place."""
    rows = f"(FROM {shared.name} WHERE _job = {number})"
    return bool(fields_to_place(db, job.gate.contract, job.gate.repairs, file.layout, rows))


def _own_result(
    db: sql.Connection, job: Job, number: int, file: _SmallFile, shared: _SharedTable
) -> GateResult:
    scan, contract = shared.scanner(db, number), job.gate.contract
    table = f"(SELECT * EXCLUDE (_job, _batch) FROM {shared.name} WHERE _job = {number})"
    result = GateResult(table, [file.layout], None, index_of(scan), shared_table=shared.name)
    if not job.profiled:
        return result
    result = with_measures(db, result, scan, contract, file.compiled.undeclared, file.lines)
    measured = result.measured
    assert measured is not None
    profile = combine(db, table, contract, [measured.profile], measured.profile.duplicates)
    return replace(result, measured=replace(measured, profile=profile))
