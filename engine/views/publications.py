"""How far the copies that driftdesk.toml asks for are behind."""

from pathlib import Path

from driftdesk.engine.ledger import commits, contracts, monitors, publications
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.publication import Publication
from driftdesk.engine.model.urls import is_url, without_passwords
from driftdesk.engine.system import sql


def located(to: str, start: Path) -> str:
    """Make a folder's path absolute, and leave a URL as it is."""
    return to if is_url(to) else str((start / Path(to).expanduser()).resolve())


def destinations_of(store: Store, source: str) -> list[str]:
    given = store.settings.destinations_of(source)
    return list(dict.fromkeys(located(to, store.root) for to in given))


def publications_in(store: Store, db: sql.Connection) -> dict[str, dict[str, Publication]]:
    """Say how current each published copy is, by source and destination."""
    sources = contracts.heads(db) if store.settings.publish else {}
    # `*` stands for the sources that have rows here to publish.
    elsewhere = monitors.every(db).keys() - store.settings.publish.keys() if sources else set()
    return {
        source: {to: _publication(store, db, source, to) for to in destinations_of(store, source)}
        for source in sources
        if source not in elsewhere
    }


def _publication(store: Store, db: sql.Connection, source: str, to: str) -> Publication:
    attempt = publications.last_attempt(store.root, source, to)
    # A note from beyond the last commit is of a warehouse that was since restored from a backup.
    commit = attempt.commit if (attempt.commit or 0) <= commits.last_commit(db) else None
    since = publications.changes(db, source, commit or 0)
    return Publication(
        destination=without_passwords(to),
        commit=commit,
        commits_behind=since.commits,
        behind_since=since.first_at,
        problem=attempt.problem,
    )
