"""Incidents that stand for a state of things, and that no batch raises."""

from driftdesk.engine.ledger import commits, incidents
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.wording import shorten
from driftdesk.engine.system import sql


def keep_incident(
    db: sql.Connection, source: str, kind: str, finding: Finding | None, action: str
) -> str | None:
    """Open, update or, with no finding, resolve the source's incident of this kind."""
    commit = commits.begin(db, source, Author())
    known = incidents.without_batch(commit, kind)
    if finding and not (known and known.finding == finding):
        incident = incidents.report(commit, known, finding, commit.at)
        commit.finish(action, f"{incident}: {shorten(finding.message, 120)}")
        return incident
    if known and not finding:
        incidents.resolve(commit, known)
        commit.finish(action, f"{known.incident} resolved")
    return known.incident if known else None
