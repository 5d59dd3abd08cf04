"""What has happened to incidents and to their batches, for timelines and write-ups."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from driftdesk.engine.ledger import commits
from driftdesk.engine.ledger.commits import UNDONE, LogEntry
from driftdesk.engine.ledger.incidents import Event
from driftdesk.engine.ledger.outbox import Entry
from driftdesk.engine.model.actions import UNDOABLE
from driftdesk.engine.model.report import Report
from driftdesk.engine.model.values import STORED
from driftdesk.engine.system import sql


class PastReport(NamedTuple):
    commit: int
    report: Report


def events(db: sql.Connection, incident: str) -> list[tuple[int, Event]]:
    """List an incident's events, oldest first, each after the number of its commit."""
    query = "SELECT commit, event FROM ledger.incident_events WHERE incident = ? ORDER BY 1, rowid"
    return sql.rows(db, query, [incident])


def events_since(db: sql.Connection, moment: datetime) -> list[tuple[str, Event]]:
    """List the events of all incidents since a moment, each after its incident's name."""
    query = "SELECT incident, event FROM ledger.incident_events WHERE commit > ? ORDER BY commit"
    return sql.rows(db, query, [commits.last_commit(db, moment)])


def resolutions_since(db: sql.Connection, moment: datetime) -> list[tuple[int, str]]:
    """List the commits that have resolved an incident since a moment, each with that incident."""
    query = """SELECT commit, incident FROM ledger.incident_events
        WHERE event = 'resolved' AND commit > ? ORDER BY ALL"""
    return sql.rows(db, query, [commits.last_commit(db, moment)])


def ever_affected(db: sql.Connection, incident: str) -> dict[str, int | None]:
    """Map each batch that an incident has affected to the commit that cleared it, if any has."""
    query = "SELECT batch, ended_in FROM ledger.incident_batches WHERE incident = ?"
    return dict(sql.rows(db, query, [incident]))


def alerts(db: sql.Connection, incident: str) -> list[Entry]:
    """List the outbox entries about an incident, oldest first."""
    found = sql.records(db, "FROM ledger.outbox WHERE incident = ? ORDER BY id", [incident])
    return [Entry.from_ledger(row | {"done": row["done"] or []}, "alert") for row in found]


def past_reports(db: sql.Connection, batches: list[str]) -> dict[str, list[PastReport]]:
    """Return each batch's report as every commit left it, oldest first."""
    found = defaultdict(list)
    query = f"SELECT batch, commit, report FROM ledger.reports WHERE {sql.one_of('batch', batches)}"
    for batch, commit, text in sql.rows(db, f"{query} ORDER BY commit"):
        found[batch].append(PastReport(commit, Report.model_validate_json(text, context=STORED)))
    return found


def entries(db: sql.Connection, numbers: list[int]) -> dict[int, LogEntry]:
    """Return the log entries of these commits, by number."""
    found = commits.select(db, sql.among("commit", numbers), limit=len(numbers)) if numbers else []
    return {entry.commit: entry for entry in found}


def open_notes(db: sql.Connection, source: str) -> list[tuple[str, LogEntry]]:
    """List what people have said about the source's unresolved incidents, newest first."""
    query = f"""SELECT incident, commit
        FROM ledger.incident_events JOIN ledger.incidents USING (incident)
        WHERE source = ? AND state <> 'resolved' AND event IN ('noted', 'acknowledged', 'snoozed')
            AND NOT {UNDONE}
        ORDER BY commit DESC"""
    found = sql.rows(db, query, [source])
    logged = entries(db, [commit for _, commit in found])
    return [(incident, logged[commit]) for incident, commit in found if commit in logged]


def last_action_by(db: sql.Connection, actor: str) -> LogEntry | None:
    """Find the last thing that a person did and has not undone, even if it cannot be undone."""
    actions = sql.one_of("action", [*UNDOABLE, "sql", "stop-repair"])
    where = f"actor = ? AND {actions} AND NOT {UNDONE}"
    return next(iter(commits.select(db, where, actor, limit=1)), None)
