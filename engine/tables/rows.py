"""Finding a source's tables, and taking rows out of them on the record."""

from driftdesk.engine.ledger import left_quarantine, monitors, parquet_files
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.system import sql
from driftdesk.engine.tables.monitored import MonitoredTables
from driftdesk.engine.tables.parquet import ParquetTables
from driftdesk.engine.tables.protocol import Chosen, Tables
from driftdesk.engine.tables.warehouse import WarehouseTables, rows_among

EXAMPLES = 3
"""How many rows a diff shows of each kind."""


def tables_of(db: sql.Connection, source: str) -> Tables:
    if monitors.exists(db, source):
        return MonitoredTables(db, source)
    return (ParquetTables if parquet_files.exist(db, source) else WarehouseTables)(db, source)


def landing(db: sql.Connection, source: str) -> str:
    return tables_of(db, source).relation("landing")


def quarantine(db: sql.Connection, source: str) -> str:
    return tables_of(db, source).relation("quarantine")


def remove_landed(commit: Commit, chosen: Chosen, *, compare: bool = True) -> None:
    """The diff gets a copy of a few, or to `compare`, of every one."""
    db, tables = commit.db, tables_of(commit.db, commit.source)
    if not (these := rows_among(db, chosen)):
        return
    leaving = f"FROM {tables.relation('landing')} WHERE {these}"
    commit.landed_briefly += sql.scalar(
        db, f"SELECT count(*) {leaving} AND _commit = {commit.number}"
    )
    leaving += f" AND _commit < {commit.number}"
    leaving += "" if compare else f" ORDER BY _row LIMIT {EXAMPLES}"
    if commit.left_landing:
        db.execute(f"INSERT INTO {commit.left_landing} BY NAME {leaving}")
    else:
        commit.left_landing = sql.unique_name("left_landing")
        db.execute(f"CREATE TEMP TABLE {commit.left_landing} AS {leaving}")
    tables.delete("landing", chosen)


def remove_quarantined(commit: Commit, chosen: Chosen) -> None:
    if these := rows_among(commit.db, chosen):
        tables = tables_of(commit.db, commit.source)
        left_quarantine.keep(commit, f"FROM {tables.relation('quarantine')} WHERE {these}")
        tables.delete("quarantine", chosen)
