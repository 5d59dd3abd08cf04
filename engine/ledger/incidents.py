"""Incidents: the findings that share a cause, for as long as that cause needs a person."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal, TypeAlias

from pydantic import Field

from driftdesk.engine.ledger import commits, monitors
from driftdesk.engine.ledger.commits import Commit, LogEntry
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import SEVERITIES, STUCK, Finding, Severity
from driftdesk.engine.model.values import Value
from driftdesk.engine.system import sql

Event: TypeAlias = Literal[
    "opened", "worsened", "acknowledged", "released", "snoozed", "noted", "dismissed", "resolved"
]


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
    waiting_for: str | None = None
    """The file in the workspace with the SQL that will end it, once a person has run that."""
    consumers: list[str] = Field(default=[])
    """Those that it reaches. The read models fill this in."""

    @property
    def by_the_clock(self) -> bool:
        """Whether time raised it: a batch is overdue, or the events are older than `freshness`."""
        return self.finding.kind in ("overdue", "stale") and not self.batch

    def snoozed_at(self, moment: datetime) -> bool:
        return self.snoozed_until is not None and self.snoozed_until > moment

    @property
    def cause_lasts(self) -> bool:
        """Whether it would open again at once if it were dismissed."""
        return self.by_the_clock or self.finding.kind in STUCK


def _select(db: sql.Connection, where: str, *parameters: object) -> list[Incident]:
    """Worst first, then oldest first."""
    found = sql.records(db, f"FROM ledger.incidents WHERE {where}", parameters)
    if not found:
        return []
    linked = sql.records(
        db,
        f"""SELECT incident, list(batch ORDER BY arrived_at, commit) AS batches,
            coalesce(list(batch ORDER BY arrived_at, commit)
                FILTER (WHERE status = 'held' AND ended_in IS NULL), []) AS held,
            sum(l.quarantined) AS quarantined
        FROM ledger.incident_batches l JOIN ledger.batches USING (batch)
        JOIN (SELECT incident, state FROM ledger.incidents WHERE {where}) USING (incident)
        WHERE ended_in IS NULL OR state = 'resolved' GROUP BY incident""",
        parameters,
    )
    links = {row["incident"]: row for row in linked}
    awaited = monitors.awaited_sql(db)
    for row in found:
        row["waiting_for"] = None if row["state"] == "resolved" else awaited.get(row["incident"])
    every = [Incident.from_ledger(row | links.get(row["incident"], {}), "finding") for row in found]
    return sorted(every, key=_worst_first)


def _worst_first(incident: Incident) -> tuple[object, ...]:
    resolved, critical = incident.state == "resolved", incident.severity == "critical"
    return resolved, not critical, incident.since, incident.incident


def find(db: sql.Connection, source: str | None = None, *, all: bool = False) -> list[Incident]:
    """The unresolved ones, unless `all` are wanted."""
    return _select(db, "source = coalesce(?, source) AND (? OR state <> 'resolved')", source, all)


def unresolved(db: sql.Connection, source: str) -> list[Incident]:
    """Return the source's unresolved incidents without their batches, which is quicker."""
    query = "FROM ledger.incidents WHERE source = ? AND state <> 'resolved'"
    found = [Incident.from_ledger(row, "finding") for row in sql.records(db, query, [source])]
    return sorted(found, key=_worst_first)


def resolved(db: sql.Connection, source: str) -> list[Incident]:
    """Return the source's resolved incidents with the batches that they had, the latest first."""
    found = _select(db, "source = ? AND state = 'resolved'", source)
    return sorted(found, key=lambda each: each.resolved_at or each.opened_at, reverse=True)


def named(db: sql.Connection, names: Iterable[str]) -> list[Incident]:
    return _select(db, sql.one_of("incident", names))


def get(db: sql.Connection, incident: str) -> Incident:
    """`7` and `i-7` also name i-000007."""
    if found := named(db, [f"i-{str(incident).removeprefix('i-').zfill(6)}"]):
        return found[0]
    raise DriftdeskError(f"There is no incident {incident!r}. `driftdesk incidents` lists them.")


def without_batch(commit: Commit, kind: str) -> Incident | None:
    """The source's unresolved incident of a kind that no batch raises, such as `overdue`."""
    found = _select(
        commit.db, "source = ? AND state <> 'resolved' AND batch IS NULL", commit.source
    )
    return next((each for each in found if each.finding.kind == kind), None)


def of_kind(db: sql.Connection, kind: str) -> list[Incident]:
    """As `without_batch`, for every source."""
    found = _select(db, "state <> 'resolved' AND batch IS NULL")
    return [each for each in found if each.finding.kind == kind]


def report(
    commit: Commit,
    known: Incident | None,
    finding: Finding,
    since: datetime,
    batch: str | None = None,
    *,
    recurred: bool = False,
) -> str:
    """Open an incident for the finding, or bring the `known` one up to date and open it."""
    if known is None:
        name = f"i-{sql.scalar(commit.db, 'SELECT count(*) + 1 FROM ledger.incidents'):06d}"
        commit.db.execute(
            "INSERT INTO ledger.incidents VALUES (?, ?, ?, ?, 'open', ?, ?, ?, NULL, NULL, NULL)",
            [name, commit.source, finding.severity, finding.to_ledger(), batch, since, commit.at],
        )
        note(commit, name, "opened")
        return name
    if (known.finding, known.batch) != (finding, batch) or since < known.since:
        shown: dict[str, Any] = {
            "severity": finding.severity,
            "finding": finding.to_ledger(),
            "batch": batch,
        }
        shown["since"] = min(since, known.since)
        _update(commit, known.incident, shown)
    if known.state == "resolved":
        note(commit, known.incident, "opened", state="open", resolved_at=None, acknowledged_by=None)
    elif recurred or SEVERITIES.index(finding.severity) > SEVERITIES.index(known.severity):
        note(
            commit,
            known.incident,
            "worsened",
            state="open",
            acknowledged_by=None,
            snoozed_until=None,
        )
    return known.incident


def links(db: sql.Connection, incidents: Iterable[str]) -> dict[str, dict[str, int | None]]:
    """Return the batches of each incident, each with its rows in quarantine.

    A batch that the incident is no longer about has None.
    """
    found: dict[str, dict[str, int | None]] = defaultdict(dict)
    query = f"""SELECT incident, batch, CASE WHEN ended_in IS NULL THEN quarantined END
        FROM ledger.incident_batches WHERE {sql.one_of("incident", incidents)}"""
    for incident, batch, rows in sql.rows(db, query):
        found[incident][batch] = rows
    return found


def link(
    commit: Commit, incident: str, batches: dict[str, int], stored: dict[str, int | None]
) -> None:
    """Make these the incident's batches, and write only those that differ from the `stored`."""
    changed = [batch for batch in stored | batches if stored.get(batch) != batches.get(batch)]
    if outdated := [batch for batch in changed if batch in stored]:
        commit.db.execute(
            f"""DELETE FROM ledger.incident_batches
            WHERE incident = ? AND {sql.one_of("batch", outdated)}""",
            [incident],
        )
    rows = [
        (incident, batch, batches.get(batch, 0), None if batch in batches else commit.number)
        for batch in changed
    ]
    sql.insert(commit.db, "ledger.incident_batches", rows)


def resolve(commit: Commit, incident: Incident) -> None:
    commit.db.execute(
        """UPDATE ledger.incident_batches SET quarantined = 0, ended_in = ?
        WHERE incident = ? AND ended_in IS NULL""",
        [commit.number, incident.incident],
    )
    note(commit, incident.incident, "resolved", state="resolved", resolved_at=commit.at)


def note(commit: Commit, incident: str, event: Event, **changes: object) -> None:
    """Record an event, with the columns of the incident that it changes."""
    if changes:
        _update(commit, incident, changes)
    commit.db.execute(
        "INSERT INTO ledger.incident_events VALUES (?, ?, ?, ?)",
        [commit.number, incident, event, commit.author.quiet],
    )


def _update(commit: Commit, incident: str, changes: dict[str, Any]) -> None:
    columns = ", ".join(f"{name} = ?" for name in changes)
    update = f"UPDATE ledger.incidents SET {columns} WHERE incident = ?"
    commit.db.execute(update, [*changes.values(), incident])


def with_event(db: sql.Connection, commit: int, event: Event) -> list[str]:
    """Name the incidents for which a commit recorded this event."""
    query = "SELECT incident FROM ledger.incident_events WHERE commit = ? AND event = ?"
    return sql.column(db, query, [commit, event])


def log(db: sql.Connection, incident: str) -> list[LogEntry]:
    """The commits that opened, answered or resolved it, notes included."""
    where = "commit IN (SELECT commit FROM ledger.incident_events WHERE incident = ?)"
    return commits.select(db, where, incident)


def last_raised(db: sql.Connection) -> dict[str, int]:
    """For each unresolved incident that should alert, the commit that opened or worsened it.

    What a backfill raised stays silent until a live batch repeats it.
    """
    query = """SELECT incident, max(commit) FROM ledger.incident_events e
        WHERE event IN ('opened', 'worsened')
            AND incident IN (SELECT incident FROM ledger.incidents WHERE state <> 'resolved')
            AND (NOT quiet OR EXISTS (
                FROM ledger.incident_batches l JOIN ledger.batches b USING (batch)
                WHERE l.incident = e.incident AND b.timed AND b.commit > e.commit))
        GROUP BY incident"""
    return dict(sql.rows(db, query))
