"""Emptying the outbox: one sender at a time, in order, and never under the warehouse's lock."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from driftdesk.engine.alerts.owed import enqueue, owed
from driftdesk.engine.ledger import outbox
from driftdesk.engine.ledger.outbox import Entry
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.alert import CLOSE
from driftdesk.engine.model.errors import DriftdeskError, WorkspaceBusy
from driftdesk.engine.model.routes import Route
from driftdesk.engine.system.failures import plain_errors
from driftdesk.engine.system.locks import holding

_log = logging.getLogger("driftdesk")

_FIRST_BACKOFF = 0.5
_LONGEST_BACKOFF = 300.0
# A command sits through this many tries. Longer outages are left to whatever runs next.
_QUICK_TRIES = 3
_QUICK_WAIT = timedelta(seconds=3)
_BUDGET = 20.0
_SLACK_PACE = 1.0


def send(store: Store) -> None:
    """Send the alerts that are due.

    The caller's work has been committed, so a failure here is logged and not raised.
    """
    if not (store.settings.routes and store.warehouse.writable):
        return
    try:
        with store.query() as db:
            news = any(owed(store, db, datetime.now(UTC)))
            waiting = outbox.next_in_line(db, store.settings.routes)
        if news:
            with store.session() as db, store.writing(db):
                enqueue(store, db)
        if news or any(map(_worth_waiting_for, waiting)):
            # A sender that is ending may miss news. What was there before, it has seen.
            with sole_sender(store, wait=news):
                _drain(store)
    except WorkspaceBusy:
        pass  # The sender that is at work, or the next one, finds them in the outbox.
    except DriftdeskError as error:
        _log.warning("Alerts stay in the outbox: %s", error)


@contextmanager
def sole_sender(store: Store, *, wait: bool = True) -> Iterator[None]:
    """Hold the lock that lets only one process send alerts."""
    busy = "Another driftdesk command is sending alerts. Try again when it ends."
    with plain_errors(), holding(store.root / "alerts.lock", 5 if wait else 0, busy):
        yield


def _left_closed(entry: Entry) -> bool:
    """Say whether a page was resolved in order to be raised again, and has not been yet.

    Until it is, nobody is paged.
    """
    return CLOSE in entry.done and entry.attempts < 2 * _QUICK_TRIES


def _worth_waiting_for(entry: Entry) -> bool:
    """Say whether the entry's next try is due soon enough for this command to wait for it."""
    patience = _QUICK_WAIT if entry.attempts < _QUICK_TRIES else timedelta(0)
    if _left_closed(entry):
        patience = timedelta(seconds=_BUDGET)
    return entry.retry_at is None or entry.retry_at <= datetime.now(UTC) + patience


def _drain(store: Store) -> None:
    """Send each route's alerts in order, until none is due or the time budget is spent."""
    routes = dict(store.settings.routes)
    deadline = time.monotonic() + _BUDGET
    free_at: dict[str, datetime] = {}
    failed: dict[str, Entry] = {}

    def due_at(entry: Entry) -> datetime:
        return max(entry.retry_at or entry.alert.at, free_at.get(entry.route, entry.alert.at))

    while time.monotonic() < deadline:
        # Opened as for writing: an alert that could not be marked as sent would go out twice.
        with store.session() as db, store.writing(db, dry_run=True):
            due = list(filter(_worth_waiting_for, outbox.next_in_line(db, routes)))
        if not due:
            break
        entry = min(due, key=due_at)
        pause = min(due_at(entry) - datetime.now(UTC), timedelta(seconds=_BUDGET))
        time.sleep(max(pause.total_seconds(), 0))
        route = routes[entry.route]
        after = _attempt(store, route, entry)
        if route.type == "slack":
            free_at[entry.route] = datetime.now(UTC) + timedelta(seconds=_SLACK_PACE)
        again = after.attempts < _QUICK_TRIES or _left_closed(after)
        if after.state == "pending" and not (again and after.attempts > entry.attempts):
            del routes[entry.route]
        if after.state == "sent":
            failed.pop(entry.route, None)
        elif after != entry:
            failed[entry.route] = after
    _send_to_working_urls(store)
    for name, entry in failed.items():
        _log.warning(
            "An alert to %s is undelivered: %s. See `driftdesk alerts`.", name, entry.problem
        )


def _send_to_working_urls(store: Store) -> None:
    """Send the alerts behind a stuck one to those of an Apprise route's URLs that still work."""
    for name, route in store.settings.routes.items():
        if route.type == "apprise":
            with store.query() as db:
                line = [
                    entry for entry in outbox.undelivered(db, [name]) if entry.state == "pending"
                ]
            working = set(line[0].done) if line else set()
            for entry in line[1:]:
                if working - set(entry.done):
                    working &= set(_attempt(store, route, entry, working).done)


def _attempt(store: Store, route: Route, entry: Entry, only: set[str] | None = None) -> Entry:
    """Try an entry's remaining steps once, or `only` those named, and return it updated."""
    from driftdesk.engine.alerts.http import NotSetUp, Rejected, Unavailable
    from driftdesk.engine.alerts.services import steps

    failure: Exception | None = None
    try:
        left = {name: s for name, s in steps(route, entry.alert).items() if name not in entry.done}
    except Exception as error:
        left, failure = {}, error
    for name, step in left.items():
        if only is not None and name not in only:
            continue
        try:
            step()
        except Exception as error:
            failure = error
            if route.type != "apprise":  # Only its steps do not depend on each other.
                break
        else:
            entry = entry.but(done=[*entry.done, name])
            if only is not None or len(left) > 1:
                _save(store, entry)
    if only is not None:
        return entry
    if isinstance(failure, NotSetUp):  # Not a try: a process with the secret may send it at once.
        problem = str(failure)
        return entry if entry.problem == problem else _save(store, entry.but(problem=problem))
    result: dict[str, object] = {"state": "sent", "problem": None, "retry_at": None}
    if isinstance(failure, Rejected):
        result |= {"state": "rejected", "problem": str(failure)}
    elif failure:
        # The message of a library's own error could quote the secret.
        safe = failure if isinstance(failure, Unavailable) else Unavailable(type(failure).__name__)
        backoff = min(_FIRST_BACKOFF * 2 ** min(entry.attempts, 20), _LONGEST_BACKOFF)
        retry_at = datetime.now(UTC) + timedelta(seconds=max(backoff, safe.retry_after))
        result = {"problem": str(safe), "retry_at": retry_at}
    tried = {"attempts": entry.attempts + 1, "tried_at": datetime.now(UTC)}
    return _save(store, entry.model_copy(update=result | tried))


def _save(store: Store, entry: Entry) -> Entry:
    with store.session() as db, store.writing(db):
        outbox.update(db, entry)
    return entry
