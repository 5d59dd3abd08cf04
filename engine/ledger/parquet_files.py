"""The Parquet files that hold the rows of batches loaded through Spark."""

from pathlib import Path

from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.values import Value
from driftdesk.engine.system import sql


class Folder(Value):
    """One batch's files."""

    commit: int
    source: str
    batch: str
    folder: Path
    contract: str
    landing: bool
    """Whether its good rows are landed."""


def find(db: sql.Connection, source: str | None = None) -> list[Folder]:
    query = "FROM ledger.parquet WHERE source = coalesce(?, source) ORDER BY commit"
    return [Folder(**row) for row in sql.records(db, query, [source])]


def exist(db: sql.Connection, source: str) -> bool:
    """Say whether any of the source's batches is kept in Parquet files."""
    return sql.exists(db, f"ledger.parquet WHERE source = {sql.literal(source)}")


def add(commit: Commit, batch: str, folder: Path, contract: str, landed: bool) -> None:
    row = [commit.number, commit.source, batch, str(folder), contract, landed]
    commit.db.execute("INSERT INTO ledger.parquet VALUES (?, ?, ?, ?, ?, ?)", row)


def update(db: sql.Connection, entry: Folder) -> None:
    query = "UPDATE ledger.parquet SET folder = ?, landing = ? WHERE batch = ?"
    db.execute(query, [str(entry.folder), entry.landing, entry.batch])


def withdraw(db: sql.Connection, rows: str) -> None:
    """Record that these rows, a query with `_batch` and `_row`, have moved on from their files."""
    db.execute(f"INSERT INTO ledger.withdrawn SELECT _batch, _row FROM ({rows})")


def withdrawn(batch: str) -> str:
    """Return a query for the numbers of the batch's rows that were withdrawn from its files."""
    return f"SELECT _row FROM ledger.withdrawn WHERE _batch = {sql.literal(batch)}"
