"""Recording inbox files as they are taken, and the incident for those that could not be loaded."""

from driftdesk.engine.ledger import inbox
from driftdesk.engine.ledger.inbox import Taken
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.wording import counted
from driftdesk.engine.ops.standing import keep_incident
from driftdesk.engine.system import sql

KIND = "unloaded_file"


def remember(store: Store, source: str, file: str, taken: Taken | None) -> None:
    """None forgets the file."""
    with store.session() as db, store.writing(db):
        inbox.record(db, source, file, taken)
        _update_incident(db, source)


def _update_incident(db: sql.Connection, source: str) -> None:
    finding = None
    if failed := inbox.failed(db, source):
        file, problem = failed[0]
        others = f" and {counted(len(failed) - 1, 'more file')}" if failed[1:] else ""
        finding = Finding(
            kind=KIND,
            severity="critical",
            message=f"{file}{others} could not be loaded: {problem}",
            action="Put that right, or take the file out of the inbox. Either resolves this.",
        )
    keep_incident(db, source, KIND, finding, "inbox")
