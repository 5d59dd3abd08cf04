"""Incidents: the findings that share a cause, for as long as that cause needs a person."""

import json
from datetime import datetime
from typing import Literal, TypeAlias

from pydantic import Field

from driftdesk.engine.ledger import batches
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import SEVERITIES, Finding, Severity
from driftdesk.engine.model.values import Value
from driftdesk.engine.system import sql

Event: TypeAlias = Literal["opened", "worsened", "acknowledged", "snoozed", "noted", "resolved"]

# A finding needs a person while its batch is held, its rows are in quarantine, or no later
# batch has shown that it is over.
_LIVE = """
SELECT cause, arg_max(f.batch, (f.severity = 'critical', b.arrived_at, b.commit)) AS batch,
    min(b.arrived_at) AS since, list(f.batch) FILTER (WHERE incident IS NULL) AS unlinked
FROM ledger.findings f JOIN ledger.batches b USING (batch)
WHERE f.source = $1 AND f.severity <> 'info' AND NOT accepted AND (
    status = 'held' OR status = 'landed' AND (f.quarantined > 0 OR b.batch = (
        SELECT arg_max(batch, (arrived_at, commit)) FROM ledger.batches
        WHERE source = $1 AND status IN ('landed', 'held'))))
GROUP BY cause ORDER BY since, cause
"""


class Incident(Value):
    incident: str
    source: str
    severity: Severity
    state: Literal["open", "acknowledged", "resolved"]
    finding: Finding
    """From its worst and latest batch."""
    batch: str | None
    """That batch. None for an incident that no batch raised, such as an overdue source."""
    batches: list[str] = Field(default=[])
    held: list[str] = Field(default=[])
    quarantined: int = 0
    since: datetime
    opened_at: datetime
    resolved_at: datetime | None = None
    acknowledged_by: str | None = None
    snoozed_until: datetime | None = None


def find(db: sql.Connection, where: str, *parameters: object) -> list[Incident]:
    """Worst first, then oldest first."""
    found = sql.records(
        db,
        f"""WITH chosen AS (FROM ledger.incidents WHERE {where})
        SELECT chosen.*, coalesce(batches, []) AS batches, coalesce(held, []) AS held,
            coalesce(quarantined, 0) AS quarantined
        FROM chosen LEFT JOIN (
            SELECT incident, list(batch ORDER BY arrived_at, commit) AS batches,
                list(batch ORDER BY arrived_at, commit) FILTER (WHERE status = 'held') AS held,
                sum(f.quarantined) AS quarantined
            FROM (SELECT incident, batch, max(quarantined) AS quarantined FROM ledger.findings
                WHERE incident IN (SELECT incident FROM chosen) GROUP BY ALL) f
            JOIN ledger.batches USING (batch) GROUP BY incident) USING (incident)
        ORDER BY state = 'resolved', severity = 'critical' DESC, since, incident""",
        parameters,
    )
    return [Incident.model_validate(row | {"finding": json.loads(row["finding"])}) for row in found]


def get(db: sql.Connection, incident: str) -> Incident:
    found = find(db, "incident = ?", f"i-{incident.removeprefix('i-').zfill(6)}")
    if not found:
        raise DriftdeskError(f"There is no incident {incident!r}. `driftdesk status` lists them.")
    return found[0]


def reconcile(commit: Commit) -> None:
    """Open, update and resolve the source's incidents to match its batches' findings."""
    db, source = commit.db, commit.source
    unresolved = dict(
        sql.rows(
            db,
            """SELECT cause, incident FROM ledger.incidents
            WHERE source = ? AND state <> 'resolved' AND batch IS NOT NULL""",
            [source],
        )
    )
    alarms = "SELECT 1 FROM ledger.findings WHERE source = ? AND severity <> 'info' LIMIT 1"
    live = sql.rows(db, _LIVE, [source]) if sql.rows(db, alarms, [source]) else []
    for cause, batch, since, unlinked in live:
        if unresolved.pop(cause, None) and not unlinked and not commit.steps:
            continue
        findings = batches.report(db, batches.get(db, batch)).findings
        finding = next(each for each in findings if each.cause == cause and each.alarming)
        incident = report(commit, finding, since, batch)
        db.execute(
            f"""UPDATE ledger.findings SET incident = ?
            WHERE cause = ? AND batch IN ({sql.literals(unlinked or [""])})""",
            [incident, cause],
        )
    for incident in unresolved.values():
        resolve(commit, incident)


def report(commit: Commit, finding: Finding, since: datetime, batch: str | None = None) -> str:
    """Open the incident for a finding's cause, or bring the open one up to date."""
    db, text = commit.db, finding.model_dump_json()
    found = sql.rows(
        db,
        """SELECT incident, severity, finding, batch FROM ledger.incidents
        WHERE source = ? AND cause = ? AND state <> 'resolved'""",
        [commit.source, finding.cause],
    )
    if not found:
        incident = f"i-{sql.scalar(db, 'SELECT count(*) + 1 FROM ledger.incidents'):06d}"
        db.execute(
            "INSERT INTO ledger.incidents"
            " VALUES (?, ?, ?, ?, ?, 'open', ?, ?, ?, NULL, NULL, NULL)",
            [
                incident,
                commit.source,
                finding.cause,
                finding.severity,
                text,
                batch,
                since,
                commit.at,
            ],
        )
        note(commit, incident, "opened")
        return incident
    incident, severity, *shown = found[0]
    if shown != [text, batch]:
        db.execute(
            "UPDATE ledger.incidents SET severity = ?, finding = ?, batch = ? WHERE incident = ?",
            [finding.severity, text, batch, incident],
        )
    if SEVERITIES.index(finding.severity) > SEVERITIES.index(severity):
        db.execute(
            """UPDATE ledger.incidents SET state = 'open', acknowledged_by = NULL,
            snoozed_until = NULL WHERE incident = ?""",
            [incident],
        )
        note(commit, incident, "worsened")
    return str(incident)


def resolve(commit: Commit, incident: str) -> None:
    commit.db.execute(
        "UPDATE ledger.incidents SET state = 'resolved', resolved_at = ? WHERE incident = ?",
        [commit.at, incident],
    )
    note(commit, incident, "resolved")


def standing(commit: Commit, kind: str) -> tuple[str, Finding] | None:
    """The source's unresolved incident of a kind that no batch raises."""
    found = sql.rows(
        commit.db,
        """SELECT incident, finding FROM ledger.incidents
        WHERE source = ? AND state <> 'resolved' AND batch IS NULL AND prefix(cause, ?)""",
        [commit.source, kind + "\x1f"],
    )
    return (found[0][0], Finding.model_validate_json(found[0][1])) if found else None


def note(commit: Commit, incident: str, event: Event) -> None:
    """Everything that happens to an incident passes through here."""
    commit.db.execute(
        "INSERT INTO ledger.incident_events VALUES (?, ?, ?, ?)",
        [commit.number, incident, event, commit.author.quiet],
    )
