"""The ledger's memory of inbox files, and the incident for those that could not be loaded."""

from dataclasses import dataclass

from driftdesk.engine.ledger import commits, incidents
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.wording import counted
from driftdesk.engine.system import sql

KIND = "unloaded_file"


@dataclass(frozen=True)
class Taken:
    """A file as it was when it became a batch, or failed to."""

    stamp: str
    batch: str | None = None
    problem: str | None = None


def recall(store: Store) -> dict[tuple[str, str], Taken]:
    """By source and file."""
    with store.query() as db:
        found = sql.rows(db, "SELECT source, file, stamp, batch, problem FROM ledger.inbox")
    return {(source, file): Taken(*rest) for source, file, *rest in found}


def remember(store: Store, source: str, file: str, taken: Taken | None) -> None:
    """None forgets the file."""
    with store.session() as db, store.writing(db):
        db.execute("DELETE FROM ledger.inbox WHERE source = ? AND file = ?", [source, file])
        if taken:
            row = [source, file, taken.stamp, taken.batch, taken.problem]
            db.execute("INSERT INTO ledger.inbox VALUES (?, ?, ?, ?, ?)", row)
        _update_incident(db, source)


def _update_incident(db: sql.Connection, source: str) -> None:
    commit = commits.begin(db, source, Author())
    standing = incidents.standing(commit, KIND)
    query = "SELECT file, problem FROM ledger.inbox WHERE source = ? AND problem IS NOT NULL"
    if failed := sql.rows(db, f"{query} ORDER BY file", [source]):
        file, problem = failed[0]
        others = f" and {counted(len(failed) - 1, 'more file')}" if failed[1:] else ""
        finding = Finding(
            kind=KIND,
            severity="critical",
            message=f"{file}{others} could not be loaded: {problem}",
            action="Put that right, or take the file out of the inbox. Either resolves this.",
        )
        if not standing or standing[1] != finding:
            incident = incidents.report(commit, finding, commit.at)
            commit.finish("inbox", f"{incident}: {counted(len(failed), 'file')} not loaded")
    elif standing:
        incidents.resolve(commit, standing[0])
        commit.finish("inbox", f"{standing[0]} resolved: no failed file is left")
