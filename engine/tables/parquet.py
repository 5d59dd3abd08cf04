"""Rows in the Parquet files that Spark wrote, behind views with the usual names.

The files never change. A row that leaves one is listed in the ledger as withdrawn, and a row that
a replay or an undo places goes into an ordinary table beside the view, named `<source>.local`.
"""

import glob
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.keys import key_hash
from driftdesk.engine.ledger import contracts, moves, parquet_files
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.parquet_files import Folder
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.system import sql
from driftdesk.engine.system.sql import ident, literal
from driftdesk.engine.tables.columns import columns_after, key_types
from driftdesk.engine.tables.protocol import Chosen, Place
from driftdesk.engine.tables.warehouse import WarehouseTables, rows_among

_PLACES: tuple[Place, ...] = ("landing", "quarantine")
_LOCAL = ".local"


@dataclass(frozen=True)
class NewFiles:
    """The files that Spark wrote for one batch."""

    batch: str
    folder: Path
    landed: bool
    """Whether its good rows land."""
    withdrawn: moves.RowNumbers
    """The rows that are not to be read from the files."""


@dataclass(frozen=True)
class ParquetTables(WarehouseTables):
    def table(self, place: Place) -> str:
        return f"{place}.{ident(self.source + _LOCAL)}"

    def delete(self, place: Place, chosen: Chosen) -> None:
        super().delete(place, chosen)
        # A whole batch leaves landing without each row being listed.
        whole = {batch for batch, rows in chosen.items() if rows is None and place == "landing"}
        if whole:
            for entry in parquet_files.find(self.db, self.source):
                if entry.batch in whole:
                    parquet_files.update(self.db, entry.but(landing=False))
            self.define_views()
        if these := rows_among(self.db, {b: rows for b, rows in chosen.items() if b not in whole}):
            parquet_files.withdraw(self.db, f"FROM {self.relation(place)} WHERE {these}")

    def follow(self, earlier: list[Contract], contract: Contract) -> None:
        self._follow_fields(earlier, contract)
        self.define_views()

    def add_files(self, commit: Commit, files: NewFiles) -> None:
        """Make a batch's files part of the views. The first ones turn the tables into views."""
        db = self.db
        if not parquet_files.exist(db, self.source):
            for place in _PLACES:
                local = ident(self.source + _LOCAL)
                db.execute(f"ALTER TABLE {self.relation(place)} RENAME TO {local}")
        contract = contracts.head_hash(db, self.source) or ""
        parquet_files.add(commit, files.batch, files.folder, contract, files.landed)
        parquet_files.withdraw(db, f"FROM {moves.as_pairs(db, {files.batch: files.withdrawn})}")
        self.define_views()

    def define_views(self) -> None:
        versions = list(contracts.models(self.db, self.source).values())
        contract_of = cache(lambda digest: contracts.by_hash(self.db, digest))
        arms = {place: [f"FROM {self.table(place)}"] for place in _PLACES}
        for each in parquet_files.find(self.db, self.source):
            own = f"{literal(each.batch)} AS _batch, _row, {each.commit}::BIGINT AS _commit"
            current = f"WHERE _row NOT IN ({parquet_files.withdrawn(each.batch)})"
            arms["quarantine"].append(
                f"SELECT {own}, _raw AS raw, _payload AS payload, _reasons AS reasons"
                f" FROM {scan(each.folder, 'quarantine')} {current}"
            )
            if each.landing:
                columns = _landed_columns(contract_of(each.contract), versions, own)
                arms["landing"].append(
                    f"SELECT {columns} FROM {scan(each.folder, 'landing')} {current}"
                )
        for place in _PLACES:
            union = " UNION ALL BY NAME ".join(arms[place])
            self.db.execute(f"CREATE OR REPLACE VIEW {self.relation(place)} AS {union}")
        self._define_current(versions[-1])


def scan(folder: Path, name: str) -> str:
    pattern = f"{glob.escape(str(folder))}/{name}-*.parquet"
    return f"read_parquet({literal(pattern)}, hive_partitioning = false)"


def _landed_columns(written_by: Contract, versions: list[Contract], own: str) -> str:
    """The columns of one batch's files, as the table has come to have them."""
    stored = {name.lower(): column for name, column in value_columns(written_by).items()}
    values = {
        name: f"try_cast({stored.get(name.lower(), 'NULL')} AS {spec.sql_type})"
        for name, spec in columns_after(versions).items()
    }
    same_key = key_types(written_by) == key_types(versions[-1])
    hashed = "_key_hash" if same_key else key_hash(versions[-1], values)
    columns = ", ".join(f"{value} AS {ident(name)}" for name, value in values.items())
    return f"{columns}, {own}, {hashed} AS _key_hash"


def elsewhere(db: sql.Connection, root: Path) -> list[Folder]:
    """The batches whose files are recorded outside this workspace, with where they should be."""
    return [
        each.but(folder=own)
        for each in parquet_files.find(db)
        if (own := root / "parquet" / each.source / each.folder.name).resolve()
        != each.folder.resolve()
    ]


def follow_move(store: Store) -> None:
    """A view names its files by absolute path, which a move or a copy of the workspace outdates."""
    if not (store.root / "parquet").is_dir() or not store.warehouse.writable:
        return
    with store.query() as db:
        moved = any(each.folder.is_dir() for each in elsewhere(db, store.root))
    if moved:
        with store.session() as db, store.writing(db):
            found = [each for each in elsewhere(db, store.root) if each.folder.is_dir()]
            for each in found:
                parquet_files.update(db, each)
            for source in {each.source for each in found}:
                ParquetTables(db, source).define_views()
