"""What an open incident means for a source's readers: which data is wrong, and which is missing."""

from dataclasses import dataclass
from datetime import datetime

from driftdesk.engine.ledger import batches, monitors, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.report import Finding, Report
from driftdesk.engine.model.wording import counted, listed

# For the kinds of incident that no batch raises, and that do not mean that a table is wrong.
_WITHOUT_BAD_DATA = {
    "overdue": "None from this, but {table} lacks the batch that is due.",
    "stale": "None from this, but {table} is out of date.",
    "unloaded_file": "None from this, but {table} lacks what could not be loaded.",
    "blocked_warehouse": "None from this, but nothing can be loaded into {table}.",
    "unpublished": "None from this, but a published copy of {table} is out of date.",
    "reverted_edit": "None yet, but later batches are read without the edit.",
    "unreadable_topic": "None from this, but new messages do not reach {table}.",
    "lost_messages": "None from this, but {table} lacks messages that can no longer be read.",
    "unreadable_table": "Unknown, as {table} cannot be checked.",
}


@dataclass(frozen=True)
class Impact:
    """Whether an incident's bad data is live, which means that it is in the table people read."""

    live: bool
    since: datetime
    """When the first bad data landed or, if none has, when the incident began."""
    description: str
    """One or two sentences that say where the data is."""


def impact_of(store: Store, incident: Incident) -> Impact:
    """Work out where the rows of an unresolved incident are now."""
    with store.query() as db:
        monitor = monitors.every(db).get(incident.source)
        found = batches.find(db, batch=incident.batches)
        current = reports.current(db, found)
    table = f"your table {monitor.table}" if monitor else f"landing.{incident.source}"
    if not found:
        if harmless := _WITHOUT_BAD_DATA.get(incident.finding.kind):
            return Impact(False, incident.since, harmless.format(table=table))
        return Impact(True, incident.since, f"Live in {table}.")
    live = [batch for batch in found if _has_landed(incident.finding, current[batch.batch])]
    waiting = _waiting(incident, found)
    if not live:
        missing = f"{waiting}, and missing from {table}" if waiting else f"it is not in {table}"
        return Impact(False, incident.since, f"Not live: {missing}.")
    description = f"Live in {table}, in {counted(len(live), 'batch', 'batches')}."
    if waiting:
        description += f" Besides, {waiting}."
    return Impact(True, min(batch.arrived_at for batch in live), description)


def only_in_quarantine(finding: Finding) -> bool:
    """Tell whether every row that a finding is about was caught by a rule of the contract."""
    return finding.rows is not None and finding.quarantined >= max(finding.rows, 1)


def _has_landed(finding: Finding, report: Report) -> bool:
    if report.status == "held":
        return False
    if finding.quarantined and not report.rows.landed and report.status == "landed":
        return False
    own = [found for found in report.findings if found.cause == finding.cause]
    return not (own and all(map(only_in_quarantine, own)))


def _waiting(incident: Incident, found: list[Batch]) -> str:
    held = [batch.rows for batch in found if batch.status == "held"]
    said = []
    if held:
        rows = counted(sum(counts.held + counts.quarantined for counts in held), "row")
        said.append(f"{counted(len(held), 'batch is', 'batches are')} held ({rows})")
    if incident.quarantined and len(held) < len(found):
        said.append(f"{counted(incident.quarantined, 'row is', 'rows are')} in quarantine")
    return listed(said)
