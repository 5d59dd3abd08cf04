"""Where a batch's heavy work runs: in this process, or on a Spark cluster."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.many import Job, validate_many
from driftdesk.engine.gate.run import Gate, GateResult, Part, raw_records
from driftdesk.engine.inputs.archive import Archive
from driftdesk.engine.inputs.files import keep_file
from driftdesk.engine.ledger import moves
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.moves import RowNumbers
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.report import State
from driftdesk.engine.system import sql
from driftdesk.engine.tables import standby
from driftdesk.engine.tables.parquet import NewFiles
from driftdesk.engine.tables.protocol import Place


@dataclass(frozen=True)
class Failures:
    """The rows of a batch that break a rule."""

    relation: str
    """SQL for their `_row` and `_reasons`."""
    rows: RowNumbers
    amended: bool
    """Whether key or reference checks have added to what the gate found."""


@dataclass(frozen=True)
class NewRows:
    """Rows to insert into one of a source's tables."""

    place: Place | Literal["standby"]
    query: str
    """SQL for the rows, with that table's columns."""
    count: int
    only: Mapping[str, RowNumbers] = field(default_factory=dict)
    """The rows to take, by batch, if the query gives others too."""


@dataclass(frozen=True)
class Output:
    """The gate's result for a batch, in a temporary table of this process."""

    gate: Gate
    parts: Sequence[Part]
    result: GateResult

    def repeated_hashes(self, db: sql.Connection, landed: str) -> str | None:
        """Return a relation of the key hashes that repeat among the valid rows or are in `landed`.

        `landed` is a table with a WHERE clause. None means that there are none.
        """
        assert self.result.index is not None
        if not len(hashes := self.result.index.key_hashes):
            return None
        repeated = hashes[1:][hashes[1:] == hashes[:-1]]
        near = f"{landed} AND _key_hash BETWEEN {hashes[0]} AND {hashes[-1]}"
        if len(hashes) <= sql.SHORT_LIST or sql.exists(db, near):
            known = f"SELECT _key_hash FROM {near} AND {moves.among(db, '_key_hash', hashes)}"
            repeated = moves.union([repeated, moves.numbers(db, known)])
        return moves.as_table(db, repeated) if len(repeated) else None

    def new_rows(
        self, commit: Commit, batch: str, places: Mapping[State, RowNumbers], failures: Failures
    ) -> Sequence[NewRows | NewFiles]:
        """Say how to write the rows that `places` has as landed and as quarantined."""
        found = []
        if len(failing := places.get("quarantined", moves.NO_ROWS)):
            found.append(self._for_quarantine(commit, batch, failing, failures))
        if len(passing := places.get("landed", moves.NO_ROWS)):
            found.append(self._for_landing(commit, batch, passing))
        return found

    def for_standby(self, commit: Commit, batch: str, rows: RowNumbers) -> NewRows:
        more = ", ".join(f"{value} AS {name}" for name, value in standby.FROM_GATE.items())
        columns = f"{self._landing_columns(commit)}, {sql.literal(batch)} AS _batch, {more}"
        query = f"SELECT {columns} FROM {self.result.table}"
        return NewRows("standby", query, len(rows), {batch: rows})

    def _landing_columns(self, commit: Commit) -> str:
        values = value_columns(self.gate.contract)
        named = ", ".join(f"{column} AS {sql.ident(name)}" for name, column in values.items())
        return f"{named}, _row, {commit.number} AS _commit, _key_hash"

    def _for_landing(self, commit: Commit, batch: str, rows: RowNumbers) -> NewRows:
        result, columns = self.result, self._landing_columns(commit)
        assert result.index is not None
        if result.shared_table:
            query = f"SELECT {columns}, _batch FROM {result.shared_table}"
            return NewRows("landing", query, len(rows), {batch: rows})
        query = f"""SELECT {columns}, {sql.literal(batch)} AS _batch
            FROM (FROM {result.table} WHERE _reasons IS NULL)"""
        every = len(rows) == len(result.index.rows) - len(result.index.failing)
        return NewRows("landing", query, len(rows), {} if every else {batch: rows})

    def _for_quarantine(
        self, commit: Commit, batch: str, rows: RowNumbers, failures: Failures
    ) -> NewRows:
        table = self.result.table
        assert self.result.index is not None
        if failures.amended:
            payloads = f"SELECT _row, _raw, _payload FROM {table} WHERE _reasons IS NOT NULL"
            # The gate keeps the bytes only of the rows that it fails itself.
            if len(late := np.setdiff1d(rows, self.result.index.failing, assume_unique=True)):
                layouts = zip(self.parts, self.result.layouts, strict=True)
                parts = [replace(part, layout=layout) for part, layout in layouts]
                payloads += f" UNION ALL FROM {raw_records(commit.db, self.gate, parts, late)}"
            table = f"({payloads}) JOIN {failures.relation} USING (_row)"
        query = f"""SELECT {sql.literal(batch)} AS _batch, _row, {commit.number} AS _commit,
            _raw AS raw, _payload AS payload, _reasons AS reasons
            FROM {table} WHERE _reasons IS NOT NULL"""
        every = len(rows) == len(failures.rows)
        return NewRows("quarantine", query, len(rows), {} if every else {batch: rows})


@dataclass(frozen=True)
class Judged:
    """How a batch's rows were sorted, whether or not the batch is held."""

    output: Output
    failures: Failures
    dropped: RowNumbers
    """The rows that repeat a key and add nothing."""
    filled: str | None
    """A relation of `_row` and the gate's value columns, for the rows that keep earlier values."""


class Executor(Protocol):
    """Archives files and runs the gate."""

    def archive(self, paths: Sequence[Path], archive: Archive | None) -> list[tuple[str, Path]]:
        """Put the files into the archive, if there is one. Return each hash, and where to read."""

    def validate(
        self, store: Store, db: sql.Connection, jobs: Sequence[Job]
    ) -> AbstractContextManager[Iterator[Output]]:
        """Run the gate for each job. What is not committed by the end of the block is removed."""


class LocalExecutor:
    def archive(self, paths: Sequence[Path], archive: Archive | None) -> list[tuple[str, Path]]:
        return [keep_file(path, archive) for path in paths]

    def validate(
        self, store: Store, db: sql.Connection, jobs: Sequence[Job]
    ) -> AbstractContextManager[Iterator[Output]]:
        results = zip(jobs, validate_many(db, jobs), strict=True)
        return nullcontext(Output(job.gate, job.parts, result) for job, result in results)
