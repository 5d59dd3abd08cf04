"""The outbox: every alert that a route is owed or was sent, in order."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from pydantic import Field

from driftdesk.engine.model.alert import Alert
from driftdesk.engine.model.values import Value
from driftdesk.engine.system import sql


class Entry(Value):
    id: int
    route: str
    state: Literal["pending", "sent", "rejected", "superseded", "dismissed"]
    alert: Alert
    raised_in: int
    """The commit that opened or worsened the incident, as far as this route was told."""
    attempts: int = 0
    tried_at: datetime | None = None
    retry_at: datetime | None = None
    problem: str | None = None
    done: list[str] = Field(default=[])
    """The steps of its delivery that went through."""


def add(
    db: sql.Connection, route: str, alert: Alert, raised_in: int, state: str = "pending"
) -> None:
    db.execute(
        """INSERT INTO ledger.outbox (id, route, incident, event, raised_in, alert, state, attempts)
        SELECT coalesce(max(id), 0) + 1, ?, ?, ?, ?, ?, ?, 0 FROM ledger.outbox""",
        [route, alert.incident, alert.event, raised_in, alert.model_dump_json(), state],
    )


def update(db: sql.Connection, entry: Entry) -> None:
    """Save an entry's progress. A page or resolution that was sent supersedes rejected ones."""
    db.execute(
        """UPDATE ledger.outbox
        SET state = ?, attempts = ?, tried_at = ?, retry_at = ?, problem = ?, done = ?::VARCHAR[]
        WHERE id = ?""",
        [
            entry.state,
            entry.attempts,
            entry.tried_at,
            entry.retry_at,
            entry.problem,
            entry.done,
            entry.id,
        ],
    )
    if entry.state == "sent" and (entry.alert.pages or entry.alert.event == "resolved"):
        # Sending an older one after this would open a page that nothing closes.
        db.execute(
            """UPDATE ledger.outbox SET state = 'superseded'
            WHERE route = ? AND incident = ? AND state = 'rejected' AND id < ?""",
            [entry.route, entry.alert.incident, entry.id],
        )


def undelivered(db: sql.Connection, routes: Iterable[str]) -> list[Entry]:
    return _find(db, routes, "state IN ('pending', 'rejected')")


def next_in_line(db: sql.Connection, routes: Iterable[str]) -> list[Entry]:
    """Return each route's oldest pending alert. The rest wait, which keeps them in order."""
    first = "SELECT min(id) FROM ledger.outbox WHERE state = 'pending' GROUP BY route"
    return _find(db, routes, f"id IN ({first})")


def latest_alerts(db: sql.Connection, routes: Iterable[str]) -> list[Entry]:
    """Return the latest alert of each incident on each route, unless it said `resolved`."""
    latest = "SELECT max(id) FROM ledger.outbox GROUP BY route, incident"
    return _find(db, routes, f"event <> 'resolved' AND id IN ({latest})")


def _find(db: sql.Connection, routes: Iterable[str], where: str) -> list[Entry]:
    named = sql.literals(["", *routes])
    found = sql.records(db, f"FROM ledger.outbox WHERE route IN ({named}) AND {where} ORDER BY id")
    return [Entry.from_ledger(row | {"done": row["done"] or []}, "alert") for row in found]
