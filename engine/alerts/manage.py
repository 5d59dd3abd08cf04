"""What an operator does with routes and the outbox: try one, and retry or dismiss what is stuck."""

import shlex
import time
from datetime import UTC, datetime

from driftdesk.engine.alerts.send import send, sole_sender
from driftdesk.engine.ledger import commits, outbox
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.outbox import Entry
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.alert import Alert
from driftdesk.engine.model.errors import DriftdeskError, suggest
from driftdesk.engine.model.routes import Route
from driftdesk.engine.model.wording import counted


def route_named(store: Store, name: str) -> Route:
    if name not in (routes := store.settings.routes):
        raise DriftdeskError(f"driftdesk.toml has no route {name!r}. {suggest(name, routes)}")
    return routes[name]


def try_route(store: Store, name: str) -> str | None:
    """Send a test page and resolve it, without the outbox. Returns what went wrong, if anything."""
    from driftdesk.engine.alerts.http import Undelivered
    from driftdesk.engine.alerts.services import deliver

    route = route_named(store, name)
    alert = Alert(
        key=f"driftdesk-test-{time.time_ns()}",
        event="opened",
        at=datetime.now(UTC),
        incident="test",
        source="driftdesk",
        severity=route.severity,
        kind="test",
        diagnosis=f"{Author().name} is testing the route {name}. Nothing is wrong.",
        command=shlex.join(["driftdesk", "tui", "-w", str(store.root)]),
    )
    try:
        deliver(route, alert)
        if route.type == "pagerduty":
            deliver(route, alert.model_copy(update={"event": "resolved"}))
    except Undelivered as error:
        return str(error)
    return None


def retry(store: Store, name: str | None) -> None:
    """Try the undelivered alerts now, those that were rejected or are backing off included."""
    with sole_sender(store), store.session() as db, store.writing(db):
        for entry in outbox.undelivered(db, _route_names(store, name)):
            outbox.update(db, entry.model_copy(update={"state": "pending", "retry_at": None}))
    send(store)


def dismiss(store: Store, name: str | None, author: Author, *, dry_run: bool) -> list[Entry]:
    """Give up on the undelivered alerts, record that in the ledger, and return them."""
    with sole_sender(store), store.session() as db, store.writing(db, dry_run=dry_run):
        entries = outbox.undelivered(db, _route_names(store, name))
        for entry in entries:
            outbox.update(db, entry.model_copy(update={"state": "dismissed"}))
        sources = [entry.alert.source for entry in entries]
        for source in sorted(set(sources)):
            summary = f"dismiss {counted(sources.count(source), 'undelivered alert')}"
            commits.begin(db, source, author).finish("dismiss", summary)
    return entries


def _route_names(store: Store, name: str | None) -> list[str]:
    if name:
        route_named(store, name)
    return [name] if name else list(store.settings.routes)
