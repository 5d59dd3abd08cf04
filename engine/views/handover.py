"""What the next shift needs to know, across all sources."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from driftdesk.engine.ledger import commits, contracts, incident_history
from driftdesk.engine.ledger.commits import LogEntry
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import ANSWERS
from driftdesk.engine.views import lookup
from driftdesk.engine.views.contract_history import Revision, contract_history
from driftdesk.engine.views.impact import Impact, impact_of
from driftdesk.engine.views.status import SourceStatus, statuses

_DEFAULT_PERIOD = timedelta(hours=24)
# By their names in the audit log. Any other commit counts only if it changed landed rows.
_DECISIONS = (
    "accept",
    "approve",
    "contract",
    "discard",
    "dismiss",
    "edit",
    "prune",
    "repair",
    "replay",
    "retract",
    "sql",
    "stop-repair",
    "undo",
)


@dataclass(frozen=True)
class OpenIncident:
    incident: Incident
    impact: Impact
    notes: list[LogEntry]
    """What people have written about it, oldest first."""


@dataclass(frozen=True)
class Change:
    """A commit that changed data or a contract, with the incidents that it resolved."""

    entry: LogEntry
    resolved: list[Incident]


@dataclass(frozen=True)
class Handover:
    """The state of a workspace at the time `at`, and what has changed in it `since` another."""

    at: datetime
    since: datetime
    sources: list[SourceStatus]
    """Worst first."""
    open: list[OpenIncident]
    changes: list[Change]
    """Oldest first."""
    local_edits: dict[str, list[Revision]]
    """By source, the contract versions made here since its file last came from outside."""
    undelivered_alerts: int


def handover(store: Store, since: datetime | None = None) -> Handover:
    """Gather a hand-over. By default, its changes are those of the last 24 hours."""
    now = datetime.now(UTC)
    since = since or now - _DEFAULT_PERIOD
    sources = statuses(store, now)
    return Handover(
        at=now,
        since=since,
        sources=sources,
        open=[
            OpenIncident(incident, impact_of(store, incident), lookup.notes_on(store, incident))
            for status in sources
            for incident in status.incidents
        ],
        changes=_changes(store, since),
        local_edits={
            status.source: _local_edits(store, status.source)
            for status in sources
            if (status.contract_version or 0) > 1
        },
        undelivered_alerts=len(lookup.undelivered_alerts(store)),
    )


def _changes(store: Store, since: datetime) -> list[Change]:
    incidents = {known.incident: known for known in lookup.incidents_of(store, None, since=since)}
    with store.query() as db:
        count = commits.last_commit(db) - commits.last_commit(db, since)
        resolved = defaultdict(list)
        for commit, name in incident_history.resolutions_since(db, since):
            if name in incidents:
                resolved[commit].append(incidents[name])
        first_versions = contracts.first_commits(db)
    log = lookup.log(store, None, count)
    answers = {entry.commit for entry in log if entry.action in ANSWERS}
    return [
        Change(entry, resolved[entry.commit])
        for entry in reversed(log)
        if entry.commit not in first_versions and entry.undoes not in answers
        if _is_a_change(entry) or resolved[entry.commit]
    ]


def _is_a_change(entry: LogEntry) -> bool:
    diff, explained_load = entry.landed_diff, entry.action == "ingest" and entry.why
    return bool(
        entry.action in _DECISIONS or explained_load or (diff and (diff.left or diff.changed))
    )


def _local_edits(store: Store, source: str) -> list[Revision]:
    made_here = {}
    for revision in contract_history(store, source).revisions:
        if not revision.version or revision.version.edits is None or revision.text_before is None:
            break
        if not revision.version.undone:
            made_here[revision.version.commit] = revision
    with store.query() as db:
        log = incident_history.entries(db, list(made_here))
    return [made_here[commit] for commit in sorted(made_here) if not log[commit].undoes]
