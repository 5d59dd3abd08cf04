"""Finding a source's tables, and taking rows out of them on the record."""

from driftdesk.engine.ledger import left_quarantine, monitors, moves, parquet_files
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.system import sql
from driftdesk.engine.tables.monitored import MonitoredTables
from driftdesk.engine.tables.parquet import ParquetTables
from driftdesk.engine.tables.protocol import Tables
from driftdesk.engine.tables.warehouse import WarehouseTables, of_batch

EXAMPLES = 3
"""How many rows a diff shows of each kind."""


def tables_of(db: sql.Connection, source: str) -> Tables:
    if monitors.exists(db, source):
        return MonitoredTables(db, source)
    return (ParquetTables if parquet_files.find(db, source) else WarehouseTables)(db, source)


def landing(db: sql.Connection, source: str) -> str:
    return tables_of(db, source).relation("landing")


def quarantine(db: sql.Connection, source: str) -> str:
    return tables_of(db, source).relation("quarantine")


def remove_landed(
    commit: Commit, batch: str, rows: moves.RowNumbers | None = None, *, compare: bool = True
) -> None:
    """Without `rows`, all of the batch's. The diff gets a few, or to `compare`, every one."""
    if rows is not None and not len(rows):
        return
    db, tables = commit.db, tables_of(commit.db, commit.source)
    leaving = f"FROM {tables.relation('landing')} WHERE {of_batch(db, batch, rows)}"
    leaving += "" if compare else f" LIMIT {EXAMPLES}"
    if commit.left_landing:
        db.execute(f"INSERT INTO {commit.left_landing} BY NAME {leaving}")
    else:
        commit.left_landing = sql.unique_name("left_landing")
        db.execute(f"CREATE TEMP TABLE {commit.left_landing} AS {leaving}")
    tables.delete("landing", batch, rows)


def remove_quarantined(commit: Commit, batch: str, rows: moves.RowNumbers) -> None:
    if len(rows):
        tables, these = tables_of(commit.db, commit.source), of_batch(commit.db, batch, rows)
        left_quarantine.keep(commit, f"FROM {tables.relation('quarantine')} WHERE {these}")
        tables.delete("quarantine", batch, rows)
