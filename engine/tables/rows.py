"""Finding a source's tables, and taking rows out of them on the record."""

from driftdesk.engine.ledger import left_quarantine, moves, parquet_files
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.system import sql
from driftdesk.engine.tables.parquet import ParquetTables
from driftdesk.engine.tables.protocol import Tables
from driftdesk.engine.tables.warehouse import WarehouseTables, of_batch


def tables_of(db: sql.Connection, source: str) -> Tables:
    return (ParquetTables if parquet_files.find(db, source) else WarehouseTables)(db, source)


def landing(db: sql.Connection, source: str) -> str:
    return tables_of(db, source).relation("landing")


def quarantine(db: sql.Connection, source: str) -> str:
    return tables_of(db, source).relation("quarantine")


def remove_landed(commit: Commit, batch: str, rows: moves.RowNumbers | None = None) -> None:
    """Without `rows`, all of the batch's."""
    if rows is None or len(rows):
        tables_of(commit.db, commit.source).delete("landing", batch, rows)


def remove_quarantined(commit: Commit, batch: str, rows: moves.RowNumbers) -> None:
    if len(rows):
        tables, these = tables_of(commit.db, commit.source), of_batch(commit.db, batch, rows)
        left_quarantine.keep(commit, f"FROM {tables.relation('quarantine')} WHERE {these}")
        tables.delete("quarantine", batch, rows)
