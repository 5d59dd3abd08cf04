"""Bringing one copy up to date."""

import logging

from driftdesk.engine.inputs.databases import column_types
from driftdesk.engine.ledger import commits, contracts, publications
from driftdesk.engine.ledger.publications import Attempt
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.publication import Published
from driftdesk.engine.model.urls import without_passwords
from driftdesk.engine.model.wording import listed
from driftdesk.engine.ops.publish import destinations
from driftdesk.engine.ops.publish.protocol import ALL_ROWS, Change, Destination, Mark
from driftdesk.engine.system import sql
from driftdesk.engine.system.failures import plain_errors
from driftdesk.engine.system.locks import holding
from driftdesk.engine.tables.rows import landing

_log = logging.getLogger("driftdesk")


def publish(
    store: Store, source: str, to: str, *, whole: bool, wait: float, check: bool = False
) -> Published:
    """Bring the source's copy at `to`, a URL or an absolute path, up to date.

    `whole` writes every row again, even over the copy of another workspace. `wait` is how many
    seconds to wait for another publisher. `check` counts the copy's rows first, and writes again
    what it has lost.
    """
    shown = without_passwords(to)
    store.contracts.path(source)  # Refuses a name that is not safe in a path.
    busy = f"Another driftdesk command is publishing {source} to {shown}. Try again when it ends."
    with (
        plain_errors(),
        holding(publications.lock(store.root, source, to), wait, busy),
        destinations.opened(store, source, to) as copy,
        store.session() as db,
    ):
        lost = _lost(store, db, source, to, copy) if check and not whole else []
        with store.reading(db):
            change = _change(store, db, source, None if whole else copy.mark, shown)
            rows = copy.stage(db, change)
        copy.commit(db, change)
        if lost:
            _log.warning(
                "The copy of %s at %s had lost %s, and is whole again.", source, shown, listed(lost)
            )
        publications.note(store.root, source, to, Attempt(commit=change.mark.commit))
    return Published(
        source=source, destination=shown, since=change.since, commit=change.mark.commit, rows=rows
    )


def _lost(store: Store, db: sql.Connection, source: str, to: str, copy: Destination) -> list[str]:
    """Name what the copy has lost. The warehouse is not kept locked while a server counts."""
    if not copy.mark:
        return [ALL_ROWS] if publications.last_attempt(store.root, source, to).commit else []
    with store.reading(db):
        since = _change(store, db, source, copy.mark, without_passwords(to)).since
        batches = [] if since is None else publications.unchanged_batches(db, source, since)
    return copy.damage(batches, count_rows=True)


def _change(store: Store, db: sql.Connection, source: str, old: Mark | None, shown: str) -> Change:
    """Work out what to publish: the commits since the `old` mark if possible, or else all rows."""
    if not (contract := contracts.head(db, source)):
        store.contracts.load(source)
        raise DriftdeskError(f"{source} has no rows yet. Ingest a batch first.")
    table = landing(db, source)
    commit = publications.changes(db, source, 0).last
    mark = Mark(
        workspace=commits.get(db, 1).at,
        commit=commit,
        made_at=commits.get(db, commit).at,
        columns=column_types(db, table),
        key=contract.key,
        snapshot=contract.snapshot,
        latest=publications.latest_batch(db, source) if contract.snapshot else None,
    )
    if old and old.workspace != mark.workspace:
        raise DriftdeskError(
            f"{shown} has another workspace's copy of {source}. Publish somewhere else, or replace"
            " it with `driftdesk publish --whole`."
        )
    # Every file must have the same columns, and a new key gives each row a new hash.
    shape = {"columns", "key", "snapshot"} if old and old.columns else {"key", "snapshot"}
    alike = old and old.model_dump(include=shape) == mark.model_dump(include=shape)
    if old and alike and old.commit <= commit:
        same_history = commits.get(db, old.commit).at == old.made_at
        return Change(source, table, old.commit if same_history else None, mark)
    return Change(source, table, None, mark)
