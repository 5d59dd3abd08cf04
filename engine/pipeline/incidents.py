"""Opening and resolving a source's incidents to match its batches' findings."""

from collections import defaultdict

from driftdesk.engine.ledger import batches, findings, incidents, reports
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.report import LIVE, Cause


def update_incidents(commit: Commit) -> None:
    db, source = commit.db, commit.source
    known = {each.finding.cause: each for each in incidents.find(db, source) if each.batch}
    for cause, entries in _needing_a_person(commit).items():
        incident, members = known.pop(cause, None), {e.batch: e.quarantined for e in entries}
        worst = max(reversed(entries), key=lambda entry: entry.severity == "critical").batch
        report = reports.of(db, batches.get(db, worst))
        finding = next(each for each in report.findings if each.cause == cause and each.alarming)
        name = incidents.report(commit, incident, finding, entries[0].arrived_at, worst)
        incidents.link(commit, name, members)
    for incident in known.values():
        incidents.resolve(commit, incident)


def _needing_a_person(commit: Commit) -> dict[Cause, list[findings.Entry]]:
    """A finding does while its batch is held or is the latest, or its rows are in quarantine."""
    found = defaultdict(list)
    if alarming := [each for each in findings.of_source(commit.db, commit.source) if each.alarming]:
        latest = [
            b.batch for b in batches.find(commit.db, source=commit.source, status=LIVE, last=1)
        ]
        for each in alarming:
            if each.status in LIVE and (
                each.status == "held" or each.quarantined or each.batch in latest
            ):
                found[each.cause].append(each)
    return found


def end_overdue(commit: Commit) -> None:
    if overdue := incidents.without_batch(commit, "overdue"):
        incidents.resolve(commit, overdue)
