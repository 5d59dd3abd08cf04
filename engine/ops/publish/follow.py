"""Publishing after every commit, as driftdesk.toml asks. A failure here never fails the commit."""

import logging
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from driftdesk.engine.alerts.send import send
from driftdesk.engine.ledger import incidents, publications
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.publication import Publication, Published
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.settings import FILE
from driftdesk.engine.pipeline.standing import keep_incident
from driftdesk.engine.views.publications import destinations_of, located, publications_in

_log = logging.getLogger("driftdesk")

KIND = "unpublished"
_CRITICAL_AFTER = timedelta(minutes=15)
_WAIT_FOR_PUBLISHER = 5.0
# A destination that is slow to fail is left alone for a while, so that loads keep their pace.
_SLOW = 3.0
_REST_FACTOR = 10
_LONGEST_REST = 300.0


def publish_now(store: Store, source: str, to: str | None, whole: bool) -> list[Published]:
    """Publish a source to `to`, or else to each of its destinations in the settings.

    Unlike `catch_up`, this raises a failure, once the other destinations have had their turn.
    """
    from driftdesk.engine.ops.publish.run import publish

    if not (places := [located(to, Path.cwd())] if to else destinations_of(store, source)):
        store.contracts.load(source)
        raise DriftdeskError(f"Say where with --to, or add {source} to [publish] in {FILE}.")
    done, failures = [], []
    for place in places:
        try:
            done.append(publish(store, source, place, whole=whole, wait=120, check=True))
        except DriftdeskError as error:
            failures.append(error)
    if not to or places[0] in destinations_of(store, source):
        catch_up(store)
        send(store)
    if failures:
        raise failures[0]
    return done


def catch_up(store: Store, *, check: bool = False) -> None:
    """Publish to each destination that is behind, and keep an incident open while any fails.

    `check` looks at every copy first, and also publishes to those that have lost something.
    """
    if not (store.settings.publish and store.warehouse.writable):
        return
    try:
        with store.query() as db:
            copies = publications_in(store, db)
            raised = {incident.source: incident for incident in incidents.of_kind(db, KIND)}
        silent: dict[str, DriftdeskError] = {}
        for source in {*copies, *raised}:
            after = [
                _publish(store, source, to, copy, check, silent)
                for to, copy in copies.get(source, {}).items()
            ]
            finding = _finding(after)
            known = raised.get(source)
            if finding != (known.finding if known else None):
                with store.session() as db, store.writing(db):
                    keep_incident(db, source, KIND, finding, "publish")
    except DriftdeskError as error:
        _log.warning("Publishing is left for later: %s", error)


def _publish(
    store: Store,
    source: str,
    to: str,
    copy: Publication,
    check: bool,
    silent: dict[str, DriftdeskError],
) -> Publication:
    """Try to bring a copy up to date, and return it with the problem, if there was one.

    `silent` collects the destinations that did not answer a check, so that each is waited for once.
    """
    last = publications.last_attempt(store.root, source, to)
    due = copy.commits_behind or copy.problem
    if not (due or check) or time.time() < last.rest_until:
        return copy
    from driftdesk.engine.ops.publish.check import NoAnswer, damage_at_a_glance
    from driftdesk.engine.ops.publish.run import publish

    began = time.monotonic()
    try:
        if to in silent:
            raise silent[to]
        damaged = check and bool(damage_at_a_glance(store, source, to, copy.commit))
        if damaged or due:
            publish(store, source, to, whole=False, wait=_WAIT_FOR_PUBLISHER, check=damaged)
    except Exception as error:
        if isinstance(error, NoAnswer):
            silent[to] = error
        if publications.is_being_published(store.root, source, to):
            return copy
        # The message of a library's own error could quote a secret.
        expected = isinstance(error, DriftdeskError)
        problem = str(error) if expected else f"internal error ({type(error).__name__})."
        took = time.monotonic() - began
        rest = min(took * _REST_FACTOR, _LONGEST_REST) if took > _SLOW else 0
        if to in silent:
            rest = 0  # A load waits longer than a check does, and may get through.
        failed = last.but(problem=problem, rest_until=time.time() + rest)
        publications.note(store.root, source, to, failed)
        if problem != copy.problem:
            _log.warning("%s is not published yet: %s", source, problem)
        return copy.but(problem=problem)
    return copy.but(problem=None)


def _finding(copies: list[Publication]) -> Finding | None:
    if not (failing := [copy for copy in copies if copy.problem]):
        return None
    now = datetime.now(UTC)
    since = min(copy.behind_since or now for copy in failing)
    behind = [(copy.destination, copy.behind_since, copy.problem or "") for copy in failing]
    cause = catalogue.operations.copies_behind(behind)
    return catalogue.finding(cause, KIND, "critical" if now - since > _CRITICAL_AFTER else "warn")
