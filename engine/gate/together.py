"""Running the gate over many small files at once.

DuckDB takes longer to plan the gate's query than to run it over thousands of rows. So files that
compile to the same query share one run of it, and each result is a slice of one table.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftdesk.engine.gate.compile import compile_gate
from driftdesk.engine.gate.run import (
    Gate,
    GateResult,
    Measured,
    Part,
    chunks_of,
    combine,
    measure_part,
    validate,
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
class _Slice:
    table: str
    layout: Layout
    undeclared: list[str]
    lines: int


@dataclass
class Together:
    """Its tables are in the process's own database, so that every connection sees them."""

    _slices: dict[int, _Slice] = field(default_factory=dict)
    _tables: list[str] = field(default_factory=list)
    _jobs: list[Job] = field(default_factory=list)

    def run(self, db: sql.Connection, jobs: Sequence[Job]) -> None:
        """Validate those that can share. Any other, or any that fails, is left for `result`."""
        waiting: dict[tuple[str, pa.Schema], list[tuple[Job, _Slice, pa.Table]]] = defaultdict(list)
        self._jobs += jobs  # So that their ids stay their own.
        size = 0
        for job in jobs if jobs[1:] else ():
            with suppress(DriftdeskError):
                if read := _read(job):
                    query, own, rows = read
                    waiting[query, rows.schema].append((job, own, rows))
                    size += rows.nbytes
            if size > _MOST_AT_ONCE or job is jobs[-1]:
                for (query, _), alike in waiting.items():
                    self._run_alike(db, query, alike)
                waiting, size = defaultdict(list), 0

    def _run_alike(
        self, db: sql.Connection, query: str, alike: list[tuple[Job, _Slice, pa.Table]]
    ) -> None:
        table = f"memory.main.{sql.unique_name('together')}"
        numbered = [
            rows.append_column("_job", pa.array(np.full(len(rows), number, np.int32)))
            for number, (_, _, rows) in enumerate(alike)
        ]
        db.register("records", pa.concat_tables(numbered).combine_chunks())
        db.execute(f"CREATE TABLE {table} AS {query}")
        db.unregister("records")
        self._tables.append(table)
        for number, (job, own, _) in enumerate(alike):
            relation = f"(SELECT * EXCLUDE (_job) FROM {table} WHERE _job = {number})"
            self._slices[id(job)] = _Slice(relation, own.layout, own.undeclared, own.lines)

    def result(self, db: sql.Connection, job: Job) -> GateResult:
        """Just what `validate` gives."""
        if not (own := self._slices.get(id(job))):
            return validate(db, job.gate, job.parts, only=job.only, profiled=job.profiled)
        measured, contract = None, job.gate.contract
        if job.profiled:
            part = measure_part(db, own.table, contract, own.undeclared, own.lines)
            profile = combine(db, own.table, contract, [part.profile], part.profile.duplicates)
            measured = Measured(profile, part.sample)
        return GateResult(own.table, [own.layout], measured)

    def drop(self, db: sql.Connection) -> None:
        for table in self._tables:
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


def _read(job: Job) -> tuple[str, _Slice, pa.Table] | None:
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
    return compiled.query, _Slice("", records.layout(), compiled.undeclared, lines), rows
