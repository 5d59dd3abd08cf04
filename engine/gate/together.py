"""Running the gate over many small files at once.

DuckDB takes longer to plan the gate's query than to run it over thousands of rows. So files that
compile to the same query share one run of it, and each result is a slice of one table.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftdesk.engine.gate.compile import compile_gate
from driftdesk.engine.gate.measure import index_of
from driftdesk.engine.gate.run import (
    Gate,
    GateResult,
    Part,
    chunks_of,
    combine,
    validate,
    violations_of,
    with_measures,
)
from driftdesk.engine.gate.sample import sample_size
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.read.formats import open_records
from driftdesk.engine.read.records import Layout
from driftdesk.engine.read.stream import Stream
from driftdesk.engine.system import sql

SMALL = 2_000_000
"""In bytes: the most that a file, and the records that are wanted of it, can be and still share."""
_MOST_AT_ONCE = 16 * SMALL


@dataclass(frozen=True)
class Job:
    """The arguments of one call of `validate`."""

    gate: Gate
    parts: Sequence[Part]
    only: NDArray[np.int64] | None = None
    profiled: bool = True


@dataclass(frozen=True)
class _Read:
    """A job's records, and what it takes to measure them afterwards."""

    job: Job
    layout: Layout
    undeclared: list[str]
    lines: int


@dataclass(frozen=True)
class _Shared:
    """The gate's result for several jobs, numbered in `_job`."""

    table: str
    """In the process's own database, so that every connection sees it."""
    scanned: dict[tuple[str, str], pa.Table] = field(default_factory=dict)

    def scanner(self, db: sql.Connection, number: int) -> sql.Scan:
        """Each query runs once, for all the jobs."""

        def scan(columns: str, where: str, _: int) -> pa.RecordBatchReader:
            if (columns, where) not in self.scanned:
                query = f"SELECT _job, {columns} FROM {self.table} WHERE {where}"
                self.scanned[columns, where] = db.sql(query).to_arrow_table().combine_chunks()
            found = self.scanned[columns, where]
            start, end = np.searchsorted(found["_job"].to_numpy(), [number, number + 1])
            return found.slice(start, end - start).drop_columns("_job").to_reader()

        return scan


@dataclass
class Together:
    _done: dict[int, tuple[_Read, _Shared, int]] = field(default_factory=dict)
    """By the job's id."""

    def run(self, db: sql.Connection, jobs: Sequence[Job]) -> None:
        """Validate those that can share. Any other, or any that fails, is left for `result`."""
        waiting: dict[tuple[str, pa.Schema], list[tuple[_Read, pa.Table]]] = defaultdict(list)
        size = 0
        for job in jobs if jobs[1:] else ():
            with suppress(DriftdeskError):
                if found := _read(job):
                    query, read, rows = found
                    waiting[query, rows.schema].append((read, rows))
                    size += rows.nbytes
            if size > _MOST_AT_ONCE or job is jobs[-1]:
                for (query, _), alike in waiting.items():
                    self._run_alike(db, query, alike)
                waiting, size = defaultdict(list), 0

    def _run_alike(
        self, db: sql.Connection, query: str, alike: list[tuple[_Read, pa.Table]]
    ) -> None:
        shared = _Shared(f"memory.main.{sql.unique_name('together')}")
        numbered = [
            rows.append_column("_job", pa.array(np.full(len(rows), number, np.int32)))
            for number, (_, rows) in enumerate(alike)
        ]
        db.register("records", pa.concat_tables(numbered).combine_chunks())
        db.execute(f"CREATE TABLE {shared.table} AS {query}")
        db.unregister("records")
        self._done |= {id(read.job): (read, shared, n) for n, (read, _) in enumerate(alike)}

    def has(self, job: Job) -> bool:
        return id(job) in self._done

    def result(self, db: sql.Connection, job: Job) -> GateResult:
        """Just what `validate` gives."""
        if not self.has(job):
            return validate(db, job.gate, job.parts, only=job.only, profiled=job.profiled)
        read, shared, number = self._done[id(job)]
        scan, contract = shared.scanner(db, number), job.gate.contract
        table = f"(SELECT * EXCLUDE (_job) FROM {shared.table} WHERE _job = {number})"
        result = GateResult(
            table, [read.layout], None, index_of(scan), slice_of=(shared.table, number)
        )
        if not job.profiled:
            return result
        result = with_measures(db, result, scan, contract, read.undeclared, read.lines)
        part = result.measured
        assert part is not None
        profile = combine(db, table, contract, [part.profile], part.profile.duplicates)
        violations = violations_of(db, result)
        return replace(result, measured=replace(part, profile=profile), violations=violations)

    def drop(self, db: sql.Connection) -> None:
        for table in {shared.table for _, shared, _ in self._done.values()}:
            db.execute(f"DROP TABLE {table}")


@contextmanager
def together() -> Iterator[Together]:
    """Its results can be read until the block ends."""
    shared = Together()
    try:
        yield shared
    finally:
        with sql.scratch() as db:
            shared.drop(db)


def _read(job: Job) -> tuple[str, _Read, pa.Table] | None:
    part, gate = job.parts[0], job.gate
    if job.parts[1:] or (job.only is None and part.path.stat().st_size > SMALL):
        return None
    records = open_records(Stream(part.path, part.name, gate.limits), gate.contract, part.layout)
    size = sample_size(gate.contract) if job.profiled else 0
    compiled = compile_gate(
        gate.contract, gate.repairs, records, "records", sample_size=size, passing_on=["_job"]
    )
    chunks: list[pa.RecordBatch] = []
    for chunk in chunks_of(records, job.only):
        chunks.append(chunk)
        if sum(each.nbytes for each in chunks) > 4 * SMALL:
            return None
    if not (rows := pa.Table.from_batches(chunks, records.schema)):
        return None
    lines = max(int(rows["_row"].to_numpy().max()), records.fewest_lines)
    return compiled.query, _Read(job, records.layout(), compiled.undeclared, lines), rows
