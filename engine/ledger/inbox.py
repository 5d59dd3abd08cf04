"""The inbox files that `watch` has taken."""

from dataclasses import dataclass

from driftdesk.engine.system import sql


@dataclass(frozen=True)
class Taken:
    """A file as it was when it became a batch, or failed to."""

    stamp: str
    batch: str | None = None
    problem: str | None = None


def taken(db: sql.Connection) -> dict[tuple[str, str], Taken]:
    """By source and file."""
    found = sql.rows(db, "SELECT source, file, stamp, batch, problem FROM ledger.inbox")
    return {(source, file): Taken(*rest) for source, file, *rest in found}


def record(db: sql.Connection, source: str, file: str, taken: Taken | None) -> None:
    """None forgets the file."""
    db.execute("DELETE FROM ledger.inbox WHERE source = ? AND file = ?", [source, file])
    if taken:
        row = [source, file, taken.stamp, taken.batch, taken.problem]
        db.execute("INSERT INTO ledger.inbox VALUES (?, ?, ?, ?, ?)", row)


def failed(db: sql.Connection, source: str) -> list[tuple[str, str]]:
    """Each file that could not be loaded, with the reason."""
    query = "SELECT file, problem FROM ledger.inbox WHERE source = ? AND problem IS NOT NULL"
    return sql.rows(db, f"{query} ORDER BY file", [source])
