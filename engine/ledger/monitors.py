"""What is known of monitored sources: where their rows are, and how they stood when last read."""

from collections.abc import Iterable
from datetime import datetime

from pydantic import Field

from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.patch import Patch
from driftdesk.engine.model.settings import Monitor
from driftdesk.engine.model.values import STORED, Value
from driftdesk.engine.system import sql


class Activity(Value):
    """What a database says of the writes to a table, without the table being read."""

    stamp: str | None = None
    """The same for as long as nothing at all is written."""
    marks: list[str] = Field(default=[])
    """They change when rows that were there are written again."""
    tally: int = 0
    """It rises by one for each new row."""


class Progress(Value):
    """How far a monitored table has been read."""

    activity: Activity = Field(default_factory=Activity)
    rows: int = 0
    highest: str | None = None
    """The last value of the batch expression."""
    last_batch: str = ""
    """As of the last run that reached its end."""
    rejects: str | None = None
    """The checksum of the quarantine table."""
    checked_at: datetime | None = None
    """When every batch's checksum was last compared."""
    due: datetime | None = None
    """When to look again though nothing is written."""


class Slice(Value):
    """The rows of a monitored table that make one batch."""

    batch: str
    value: str | None
    """Of the batch expression, as the database prints it."""
    rows: int = 0
    checksum: str = ""
    scheme: str = ""
    """How its digests were made. Those of another scheme cannot be compared with them."""
    late: bool = False
    """Whether it was first read after a later batch had been merged in, and had taken some rows."""
    violating: int = 0
    """Its rows that have landed, and break a rule."""
    superseded: int = 0
    vanished: int = 0
    rewritten: int = 0
    discarded: int = 0
    rejects: list[int] = Field(default=[])
    """A digest of each of its rows in the team's quarantine table, in the order of `_row`."""
    open_until: datetime | None = None
    """The end of its day or hour, if that had not come when it was read."""


def exists(db: sql.Connection, source: str) -> bool:
    return sql.exists(db, f"ledger.monitors WHERE source = {sql.literal(source)}")


def every(db: sql.Connection) -> dict[str, tuple[Monitor, Progress]]:
    return {
        source: (Monitor.model_validate_json(monitor), Progress.model_validate_json(progress))
        for source, monitor, progress in sql.rows(db, "FROM ledger.monitors ORDER BY source")
    }


def save(db: sql.Connection, source: str, monitor: Monitor, progress: Progress) -> None:
    db.execute("DELETE FROM ledger.monitors WHERE source = ?", [source])
    row = [source, monitor.model_dump_json(), progress.to_ledger()]
    db.execute("INSERT INTO ledger.monitors VALUES (?, ?, ?)", row)


def slices(db: sql.Connection, source: str) -> dict[str | None, Slice]:
    """By value, in the order in which they were first seen."""
    query = "SELECT slice FROM ledger.slices WHERE source = ? ORDER BY batch"
    found = map(Slice.model_validate_json, sql.column(db, query, [source]))
    return {each.value: each for each in found}


def digests(db: sql.Connection, batches: Iterable[str]) -> dict[str, bytes]:
    query = f"SELECT batch, digests FROM ledger.slices WHERE {sql.one_of('batch', batches)}"
    return dict(sql.rows(db, query))


def save_slice(commit: Commit, slice: Slice, digests: bytes | None = None) -> None:
    """Without `digests`, it keeps those that it has."""
    db, text = commit.db, slice.to_ledger()
    if digests is None:
        db.execute("UPDATE ledger.slices SET slice = ? WHERE batch = ?", [text, slice.batch])
        return
    db.execute("DELETE FROM ledger.slices WHERE batch = ?", [slice.batch])
    row = [commit.source, slice.batch, text, digests]
    db.execute("INSERT INTO ledger.slices VALUES (?, ?, ?, ?)", row)


def pending(db: sql.Connection, source: str) -> list[Patch]:
    """The patches whose SQL has been made, and has not been seen to have run."""
    query = "SELECT patch FROM ledger.patches WHERE source = ? AND commit IS NULL ORDER BY rowid"
    return [Patch.model_validate_json(t, context=STORED) for t in sql.column(db, query, [source])]


def made_in(db: sql.Connection, commit: int) -> Patch | None:
    text = sql.scalar(db, "SELECT patch FROM ledger.patches WHERE commit = ?", [commit])
    return Patch.model_validate_json(text, context=STORED) if text else None


def add_patch(db: sql.Connection, source: str, patch: Patch, commit: int | None = None) -> None:
    drop_pending(db, source, patch)
    row = [source, patch.id, patch.to_ledger(), commit]
    db.execute("INSERT INTO ledger.patches VALUES (?, ?, ?, ?)", row)


def drop_pending(db: sql.Connection, source: str, patch: Patch) -> None:
    query = "DELETE FROM ledger.patches WHERE source = ? AND id = ? AND commit IS NULL"
    db.execute(query, [source, patch.id])
