"""Looking for what someone has removed from a published copy. Nothing is written here."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from driftdesk.engine.ledger import publications
from driftdesk.engine.ledger.publications import LandedBatch
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.urls import without_passwords
from driftdesk.engine.model.wording import listed
from driftdesk.engine.ops.publish import destinations
from driftdesk.engine.ops.publish.protocol import ALL_ROWS
from driftdesk.engine.system.failures import plain_errors
from driftdesk.engine.views.publications import publications_in

_WAIT_FOR_ANSWER = 5.0


class NoAnswer(DriftdeskError):
    """A destination took longer to answer than `status` can wait."""


def damage_at_a_glance(store: Store, source: str, to: str, commit: int | None) -> list[str]:
    """Name what a copy has lost since `commit` was published, or raise NoAnswer in seconds."""
    with store.query() as db:
        batches = publications.unchanged_batches(db, source, commit or 0)
    return _in_time(partial(_damage, store, source, to, commit, batches, count_rows=False))


def copy_problems(store: Store, source: str) -> list[str]:
    """Describe each of the source's copies that has lost rows, or that cannot be checked."""
    with store.query() as db:
        published = {
            to: (copy.commit, publications.unchanged_batches(db, source, copy.commit))
            for to, copy in publications_in(store, db).get(source, {}).items()
            if copy.commit is not None
        }
    problems = []
    for to, (commit, batches) in published.items():
        copy = f"The copy at {without_passwords(to)}"
        try:
            lost = _damage(store, source, to, commit, batches, count_rows=True)
        except DriftdeskError as error:
            problems.append(f"{copy} could not be checked: {error}")
            continue
        # A copy that was published meanwhile may have been seen between two of its states.
        overtaken = publications.is_being_published(store.root, source, to) or (
            publications.last_attempt(store.root, source, to).commit != commit
        )
        if lost and not overtaken:
            problems.append(
                f"{copy} has lost {listed(lost)}. To write it again: driftdesk publish {source}"
            )
    return problems


def _damage(
    store: Store,
    source: str,
    to: str,
    commit: int | None,
    batches: list[LandedBatch],
    *,
    count_rows: bool,
) -> list[str]:
    with plain_errors(), destinations.opened(store, source, to) as copy:
        if commit is None:
            return []
        if not copy.mark:
            return [ALL_ROWS]
        if copy.mark.commit < commit:
            return [f"the commits after {copy.mark.commit}"]
        # Of a later commit, the batches that it should have are not known here.
        return copy.damage(batches if copy.mark.commit == commit else [], count_rows=count_rows)


def _in_time(look: Callable[[], list[str]]) -> list[str]:
    """Run `look` in a thread that can be left behind, as a store's client can wait for minutes."""
    answer: Future[list[str]] = Future()

    def run() -> None:
        try:
            answer.set_result(look())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return answer.result(_WAIT_FOR_ANSWER)
    except TimeoutError:
        raise NoAnswer(f"It did not answer within {_WAIT_FOR_ANSWER:g} seconds.") from None
