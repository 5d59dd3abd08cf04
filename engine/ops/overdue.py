"""The incident that no ingest can raise: a source that has gone silent."""

from collections.abc import Set
from datetime import UTC, datetime, timedelta

from driftdesk.engine.alerts.send import send
from driftdesk.engine.ledger import commits, incidents
from driftdesk.engine.ledger.commits import Author, Commit
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import catalogue
from driftdesk.engine.ops.blocked import record_blockages
from driftdesk.engine.ops.publish.follow import catch_up
from driftdesk.engine.views.status import SourceStatus, statuses_in

KIND = "overdue"


def run_due_tasks(
    store: Store, arriving: Set[str] = frozenset(), *, check_copies: bool = False
) -> None:
    """Open incidents for overdue sources, then publish and send alerts.

    A source in `arriving` has a file on its way in, and is not counted as overdue.
    """
    if store.warehouse.writable:
        record_blockages(store)
        _raise_overdue(store, arriving)
        catch_up(store, check=check_copies)
        send(store)


def _raise_overdue(store: Store, arriving: Set[str]) -> None:
    def out_of_step(status: SourceStatus) -> bool:
        raised = any(incident.finding.kind == KIND for incident in status.incidents)
        return status.overdue != raised and status.source not in arriving

    with store.session() as db:
        with store.reading(db):
            if not any(map(out_of_step, statuses_in(store, db, datetime.now(UTC)))):
                return
        with store.writing(db):  # A batch may have arrived since, so look again.
            for status in filter(out_of_step, statuses_in(store, db, datetime.now(UTC))):
                _record(commits.begin(db, status.source, Author()), status)


def _record(commit: Commit, status: SourceStatus) -> None:
    if known := incidents.without_batch(commit, KIND):  # Its cadence was changed or removed.
        incidents.resolve(commit, known)
        commit.finish(KIND, f"{known.incident} resolved: no batch is due")
        return
    assert status.last_arrival is not None
    cadence = timedelta(seconds=status.cadence_seconds or 0)
    cause = catalogue.operations.overdue(status.last_arrival, cadence)
    finding = catalogue.finding(cause, KIND, "critical")
    incident = incidents.report(commit, None, finding, status.overdue_at or commit.at)
    commit.finish(KIND, f"{incident} opened: no batch since {status.last_batch}")
