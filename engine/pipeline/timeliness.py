"""What only the clock can show: a source that has gone silent, or whose events have grown old.

A batch has three times. Its period is what its data is for, and places it in the source's rhythm.
Its arrival gives the cadence and the age of its events. Its commit only goes in the log.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from driftdesk.engine.contract.drift import Drift
from driftdesk.engine.detect.age import newest_event
from driftdesk.engine.detect.schedule import BatchTimes, as_if_daily, schedule_of
from driftdesk.engine.detect.stats.calendar import Calendar
from driftdesk.engine.ledger import incidents, profiles
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import FRESHNESS, Finding
from driftdesk.engine.model.sections import duration_of
from driftdesk.engine.system import sql

KINDS = ("overdue", "stale")
_SEARCHED = 50
"""The newest event is looked for in this many of the latest batches."""


@dataclass(frozen=True)
class Deadline:
    at: datetime
    finding: Finding
    """What is wrong once it has passed."""


@dataclass(frozen=True)
class Timeliness:
    every: timedelta | None = None
    deadlines: Sequence[Deadline] = ()
    is_live: bool = False

    def missed(self, now: datetime) -> dict[str, Deadline]:
        """Return the deadlines that have passed, by the kind of their finding."""
        return {due.finding.kind: due for due in self.deadlines if now > due.at}

    def agrees_with(
        self, unresolved: Sequence[Incident], now: datetime, *, opening: Sequence[str]
    ) -> bool:
        """Say whether `keep_incidents` would open, resolve and reword none."""
        known = {kind: incident.finding for kind, incident in raised_by_clock(unresolved).items()}
        missed = self.missed(now).items()
        return known == {kind: due.finding for kind, due in missed if kind in (*known, *opening)}


def raised_by_clock(among: Sequence[Incident]) -> dict[str, Incident]:
    """Return, by its kind, the first of these incidents that a missed deadline raised."""
    return {i.finding.kind: i for i in reversed(among) if i.by_the_clock}


def timeliness_of(
    db: sql.Connection, source: str, contract: Mapping[str, Any], batches: Sequence[BatchTimes]
) -> Timeliness:
    """Work out a source's deadlines. The contract is plain data, as parsing every one is slow."""
    if not batches or contract.get("retired"):
        return Timeliness()
    calendar = Calendar.of(Drift.model_validate(contract.get("drift", {})))
    declared = duration_of(contract["cadence"]) if contract.get("cadence") else None
    field, first = contract.get("event_time"), batches[0]
    read_whole = len(batches) == 1 and first.of_table and first.period is None
    if read_whole and field and not contract.get("snapshot"):
        for events, read_at in profiles.latest_of_field(db, source, field, 1):
            if events and events.quantiles:
                batches = as_if_daily(first, events.quantiles, read_at.timestamp())
    schedule, deadlines = schedule_of(declared, batches, calendar), []
    if cadence := schedule.cadence:
        wording = catalogue.operations.overdue if schedule.is_live else catalogue.operations.stopped
        finding = catalogue.finding(wording(schedule.last, cadence.every), "overdue", "critical")
        deadlines.append(Deadline(cadence.overdue_at, finding))
    if contract.get("freshness"):
        began = datetime.fromtimestamp(min(batch.seen for batch in batches), UTC)
        deadlines.append(_freshness(db, source, contract, calendar, began))
    return Timeliness(cadence.every if cadence else None, deadlines, schedule.is_live)


def _freshness(
    db: sql.Connection,
    source: str,
    contract: Mapping[str, Any],
    calendar: Calendar,
    began: datetime,
) -> Deadline:
    """Return when the newest event grows too old. Until a row lands, that counts from `began`."""
    field, limit = contract["event_time"], duration_of(contract["freshness"])
    seen = profiles.latest_of_field(db, source, field, _SEARCHED)
    if newest := newest_event(seen, contract["fields"][field]["type"] == "date", calendar):
        at, cause = newest + limit, catalogue.operations.not_fresh(field, limit)
    else:
        at = min((made for _, made in seen), default=began + limit)
        cause = catalogue.operations.no_events(field)
    finding = catalogue.finding(cause, "stale", "critical", fields=[field], check=FRESHNESS)
    return Deadline(at, finding)


def keep_incidents(commit: Commit, timeliness: Timeliness, *, opening: Sequence[str]) -> list[str]:
    """Make the source's incidents match its missed deadlines, and say what has changed.

    Only incidents of the kinds in `opening` are opened.
    """
    missed, changes = timeliness.missed(commit.at), []
    known = raised_by_clock(incidents.unresolved(commit.db, commit.source))
    for kind in known.keys() - missed.keys():
        incidents.resolve(commit, known[kind])
        changes.append(f"{known[kind].incident} resolved: no longer {kind}")
    quiet = commit.author.quiet or not timeliness.is_live
    raising = replace(commit, author=replace(commit.author, quiet=quiet))
    for kind, due in missed.items():
        if incident := known.get(kind):
            first_page = not quiet and incident.incident not in incidents.last_raised(commit.db)
            incidents.report(raising, incident, due.finding, due.at, recurred=first_page)
            if incident.finding != due.finding:
                changes.append(f"{incident.incident} updated: still {kind}")
        elif kind in opening:
            name = incidents.report(raising, _ended_too_soon(commit, due), due.finding, due.at)
            changes.append(f"{name} opened: {kind}")
    return changes


def _ended_too_soon(commit: Commit, due: Deadline) -> Incident | None:
    """Return the incident that was resolved after this deadline, by what has since been undone."""
    last = raised_by_clock(incidents.resolved(commit.db, commit.source)).get(due.finding.kind)
    return last if last and last.resolved_at and last.resolved_at > due.at else None
