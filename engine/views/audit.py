"""Searching the audit log."""

from driftdesk.engine.ledger import commits
from driftdesk.engine.ledger.commits import LogEntry
from driftdesk.engine.system import sql
from driftdesk.engine.triage.undo import UNDOABLE


def search_log(
    db: sql.Connection, source: str | None, text: str, *, loads: bool, limit: int
) -> list[LogEntry]:
    """Newest first. Without `loads`, ingests are left out."""
    where = """($1::VARCHAR IS NULL OR source = $1) AND ($2 OR action <> 'ingest')
        AND contains(lower(concat_ws(' ', actor, action, source, summary, why)), lower($3))"""
    return commits.entries(db, where, source, loads, text, limit=limit)


def last_undoable(db: sql.Connection, source: str) -> LogEntry | None:
    where = f"""source = ? AND action IN ({sql.literals(UNDOABLE)})
        AND commit NOT IN (SELECT undoes FROM ledger.commits WHERE undoes IS NOT NULL)"""
    return next(iter(commits.entries(db, where, source, limit=1)), None)
