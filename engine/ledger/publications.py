"""What publishing needs from the ledger, and its notes on each destination.

The notes are small files, which spares every load a second transaction. They only say when to
publish: what a copy holds is kept with the copy.
"""

import hashlib
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from driftdesk.engine.ledger import batches
from driftdesk.engine.model.errors import WorkspaceBusy
from driftdesk.engine.model.urls import without_passwords
from driftdesk.engine.model.values import Value
from driftdesk.engine.system import files, sql
from driftdesk.engine.system.locks import holding

_LANDED_MOVES = """ledger.moves WHERE commit > $2 AND 'landed' IN (from_state, to_state)
    AND batch IN (SELECT batch FROM ledger.batches WHERE source = $1)"""


class LandedBatch(NamedTuple):
    number: int
    name: str
    rows: int


class Changes(NamedTuple):
    """The commits that changed a source's landed rows or its contract."""

    commits: int
    last: int
    first_at: datetime | None


class Attempt(Value):
    """How the last attempt to publish to a destination went, and when to try again."""

    commit: int | None = None
    problem: str | None = None
    rest_until: float = 0


def landed_batches(db: sql.Connection, source: str) -> list[LandedBatch]:
    query = """SELECT batch[3:]::BIGINT, batch, landed FROM ledger.batches
        WHERE source = ? AND landed > 0 ORDER BY 1"""
    return [LandedBatch(*row) for row in sql.rows(db, query, [source])]


def latest_batch(db: sql.Connection, source: str) -> str | None:
    return sql.scalar(db, f"SELECT {batches.latest_landed(source)}") or None


def changed_batches(db: sql.Connection, source: str, since: int) -> list[int]:
    """List the numbers of the batches whose landed rows changed after the commit `since`."""
    return sql.column(
        db, f"SELECT DISTINCT batch[3:]::BIGINT FROM {_LANDED_MOVES}", [source, since]
    )


def unchanged_batches(db: sql.Connection, source: str, since: int) -> list[LandedBatch]:
    """List the landed batches whose rows are as they were at the commit `since`."""
    changed = set(changed_batches(db, source, since))
    return [batch for batch in landed_batches(db, source) if batch.number not in changed]


def changes(db: sql.Connection, source: str, since: int) -> Changes:
    """Summarise the commits after `since` that a published copy would lack."""
    query = f"""SELECT count(*), coalesce(max(commit), 0), min(made_at) FROM ledger.commits
        WHERE commit IN (SELECT commit FROM {_LANDED_MOVES}
            UNION ALL SELECT commit FROM ledger.contracts WHERE source = $1 AND commit > $2
            -- A batch that lands no rows moves none, yet can be the latest snapshot.
            UNION ALL SELECT reported_in FROM ledger.batches
            WHERE source = $1 AND reported_in > $2 AND landed = 0
                AND status IN ('landed', 'retracted'))"""
    return Changes(*sql.rows(db, query, [source, since])[0])


def _path(root: Path, source: str, to: str) -> Path:
    digest = hashlib.sha256(without_passwords(to).encode(errors="replace")).hexdigest()
    return root / ".publishing" / f"{source}.{digest[:16]}.json"


def lock(root: Path, source: str, to: str) -> Path:
    """Return the path of the lock file for publishing a source to a destination."""
    path = _path(root, source, to).with_suffix(".lock")
    files.make_folder(path.parent)
    return path


def is_being_published(root: Path, source: str, to: str) -> bool:
    try:
        with holding(lock(root, source, to), 0, ""):
            return False
    except WorkspaceBusy:
        return True


def last_attempt(root: Path, source: str, to: str) -> Attempt:
    try:
        return Attempt.model_validate_json(_path(root, source, to).read_bytes())
    except (OSError, ValueError):
        return Attempt()


def note(root: Path, source: str, to: str, attempt: Attempt) -> None:
    """Save the outcome of an attempt to publish."""
    with files.replacing(_path(root, source, to)) as draft:
        draft.write_text(attempt.model_dump_json())
        files.share(draft)
