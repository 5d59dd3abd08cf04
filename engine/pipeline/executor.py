"""Where a batch's heavy work runs: in this process, or on a Spark cluster."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np

from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.measure import index_of
from driftdesk.engine.gate.run import Gate, GateResult, Part, raw_records, validate
from driftdesk.engine.inputs.archive import Archive
from driftdesk.engine.inputs.files import keep_file
from driftdesk.engine.ledger import moves
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.report import State
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import tables_of


@dataclass(frozen=True)
class Routing:
    """Where each validated row goes."""

    places: dict[State, moves.RowNumbers]
    failing: str
    """A relation of the rows bound for quarantine, with `_row` and `_reasons`."""
    amended: bool
    """Whether key or reference checks changed the gate's result."""
    superseded: dict[str, moves.RowNumbers]
    """By batch, the landed rows whose keys these rows take over."""


class Output(Protocol):
    """The gate's result for a batch, wherever it lies."""

    @property
    def result(self) -> GateResult: ...

    def repeated_hashes(self, db: sql.Connection, landed: str) -> str | None:
        """A relation of the key hashes that repeat among the valid rows, or are in `landed`."""

    def write(
        self, commit: Commit, batch: str, routing: Routing, failing: moves.RowNumbers
    ) -> None:
        """Put the rows that land, and these of the failing ones, in the source's tables."""


class Executor(Protocol):
    def archive(self, paths: Sequence[Path], archive: Archive | None) -> list[tuple[str, Path]]:
        """Each file's hash, and where to read it from."""

    def validate(
        self, store: Store, db: sql.Connection, gate: Gate, parts: list[Part]
    ) -> AbstractContextManager[Output]:
        """Run the gate. What is not committed by the end of the block is cleared away."""


class LocalExecutor:
    def archive(self, paths: Sequence[Path], archive: Archive | None) -> list[tuple[str, Path]]:
        return [keep_file(path, archive) for path in paths]

    def validate(
        self, store: Store, db: sql.Connection, gate: Gate, parts: list[Part]
    ) -> AbstractContextManager[Output]:
        return nullcontext(LocalOutput(gate, parts, validate(db, gate, parts)))


@dataclass(frozen=True)
class LocalOutput:
    """In a temporary table of this process."""

    gate: Gate
    parts: list[Part]
    result: GateResult

    def repeated_hashes(self, db: sql.Connection, landed: str) -> str | None:
        hashes = (self.result.index or index_of(sql.scanner(db, self.result.table))).key_hashes
        found = repeating(db, hashes, landed)
        return moves.as_table(db, found) if len(found) else None

    def write(
        self, commit: Commit, batch: str, routing: Routing, failing: moves.RowNumbers
    ) -> None:
        self.quarantine(commit, batch, routing, failing)
        if not len(landing := routing.places.get("landed", moves.NO_ROWS)):
            return
        db, values = commit.db, value_columns(self.gate.contract)
        columns = ", ".join(f"{column} AS {sql.ident(name)}" for name, column in values.items())
        chosen = "_reasons IS NULL"
        if routing.amended:
            chosen = f"_row IN (FROM {moves.as_table(db, landing)}) ORDER BY _row"
        with sql.in_any_order(db, large=len(landing) > sql.ROW_GROUP):
            tables_of(db, commit.source).insert(
                "landing",
                f"""SELECT {columns}, {_own(commit, batch)}, _key_hash
                FROM (FROM {self.result.table} WHERE {chosen})""",
            )

    def quarantine(
        self, commit: Commit, batch: str, routing: Routing, rows: moves.RowNumbers
    ) -> None:
        if not len(rows):
            return
        db, table = commit.db, self.result.table
        payloads = f"SELECT _row, _raw, _payload FROM {table} WHERE _reasons IS NOT NULL"
        # The gate keeps the bytes only of the rows that it fails itself.
        index = self.result.index
        kept = index.failing if index else moves.numbers(db, f"SELECT _row FROM ({payloads})")
        if len(late := np.setdiff1d(rows, kept, assume_unique=True)):
            layouts = zip(self.parts, self.result.layouts, strict=True)
            parts = [replace(part, layout=layout) for part, layout in layouts]
            payloads += f" UNION ALL FROM {raw_records(db, self.gate, parts, late)}"
        if routing.amended or len(late):
            table = f"({payloads}) JOIN {routing.failing} USING (_row)"
        some = len(rows) < len(routing.places["quarantined"])
        with sql.in_any_order(db, large=len(rows) > sql.ROW_GROUP):
            tables_of(db, commit.source).insert(
                "quarantine",
                f"""SELECT {_own(commit, batch)}, _raw AS raw, _payload AS payload,
                    _reasons AS reasons FROM {table} WHERE _reasons IS NOT NULL
                {f"AND _row IN (FROM {moves.as_table(db, rows)})" if some else ""}""",
            )


def repeating(db: sql.Connection, hashes: moves.RowNumbers, landed: str) -> moves.RowNumbers:
    """Those of the sorted key hashes that repeat, or are in `landed`: a table and its WHERE."""
    repeated: moves.RowNumbers = hashes[1:][hashes[1:] == hashes[:-1]]
    if not len(hashes):
        return repeated
    near = f"{landed} AND _key_hash BETWEEN {hashes[0]} AND {hashes[-1]}"
    if not sql.exists(db, near):
        return repeated
    known = f"SELECT _key_hash FROM {near} AND _key_hash IN (FROM {moves.as_table(db, hashes)})"
    return moves.union([repeated, moves.numbers(db, known)])


def _own(commit: Commit, batch: str) -> str:
    return f"{sql.literal(batch)} AS _batch, _row, {commit.number} AS _commit"
