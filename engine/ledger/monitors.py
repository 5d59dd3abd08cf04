"""What is known of monitored sources: where their rows are, and how they stood when last read."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from pydantic import Field

from driftdesk.engine.inputs.protocol import Bookmark
from driftdesk.engine.ledger import positions
from driftdesk.engine.model.earlier_state import EarlierState
from driftdesk.engine.model.patch import Patch
from driftdesk.engine.model.settings import Monitor
from driftdesk.engine.model.values import STORED, Value
from driftdesk.engine.system import sql

INPUT = "monitor"
"""The kind of the bookmarks: one for the table as a whole, and one for each of its batches."""
_WHOLE_TABLE = "table"
_TO_BE_RUN = """commit IS NULL AND NOT EXISTS (
    FROM ledger.commits WHERE undoes = (patch ->> 'saved_in')::BIGINT)"""


class Activity(Value):
    """What a database says of the writes to a table, without the table being read."""

    stamp: str | None = None
    """Stays the same for as long as nothing at all is written."""
    marks: list[str] = Field(default=[])
    """These change when rows that were there are written again."""
    tally: int = 0
    """Rises by one for each new row."""


class TableState(Value):
    """How a monitored table stood at the end of the last poll."""

    activity: Activity = Field(default_factory=Activity)
    rows: int = 0
    highest: str | None = None
    """The last value of the batch expression."""
    last_batch: str = ""
    rejects: str | None = None
    """The checksum of the quarantine table."""
    checked_at: datetime | None = None
    """When every batch's checksum was last compared."""
    due: datetime | None = None
    """When to read the table again even if nothing is written."""

    @property
    def bookmark(self) -> Bookmark:
        return Bookmark(INPUT, _WHOLE_TABLE, self.to_ledger())


class Slice(Value):
    """The rows of a monitored table that make one batch, as they stood when last read."""

    batch: str
    value: str | None
    """The value of the batch expression, as the database prints it."""
    rows: int = 0
    checksum: str = ""
    scheme: str = ""
    """How its digests were made. Those of another scheme cannot be compared with them."""
    late: bool = False
    """Whether it was first read after a later batch had been merged in, and had taken some rows."""
    violating: int = 0
    """How many of its rows have landed and break a rule."""
    superseded: int = 0
    vanished: int = 0
    given_up: int = 0
    """How many rows vanished, and were let go by a person."""
    rewritten: int = 0
    earlier: EarlierState | None = None
    """What its rows are compared with, for as long as a change to them is a finding."""
    discarded: int = 0
    rejects: list[int] = Field(default=[])
    """A digest of each of its rows in the team's quarantine table, in the order of `_row`."""
    open_until: datetime | None = None
    """The end of its day or hour, if that had not come when it was read."""

    @property
    def bookmark(self) -> Bookmark:
        return Bookmark(INPUT, self.batch, self.to_ledger())


def exists(db: sql.Connection, source: str) -> bool:
    return sql.exists(db, f"ledger.monitors WHERE source = {sql.literal(source)}")


def every(db: sql.Connection) -> dict[str, Monitor]:
    """Return the settings that each monitored source was last polled with."""
    found = sql.rows(db, "SELECT source, monitor FROM ledger.monitors ORDER BY source")
    return {source: Monitor.model_validate_json(monitor) for source, monitor in found}


def save(db: sql.Connection, source: str, monitor: Monitor) -> None:
    db.execute("DELETE FROM ledger.monitors WHERE source = ?", [source])
    db.execute("INSERT INTO ledger.monitors VALUES (?, ?)", [source, monitor.model_dump_json()])


def state_in(bookmarks: Mapping[str, Bookmark]) -> TableState:
    stored = bookmarks.get(_WHOLE_TABLE)
    return TableState.model_validate_json(stored.value or "") if stored else TableState()


def slices_in(bookmarks: Mapping[str, Bookmark]) -> dict[str | None, Slice]:
    """Return the table's batches by their values, in the order in which they were first seen."""
    keys = sorted(bookmarks.keys() - {_WHOLE_TABLE})
    found = (Slice.model_validate_json(bookmarks[key].value or "") for key in keys)
    return {slice.value: slice for slice in found}


def slices(db: sql.Connection, source: str) -> dict[str | None, Slice]:
    return slices_in(positions.read(db, source, INPUT))


def digests(db: sql.Connection, batches: Iterable[str]) -> dict[str, bytes]:
    """Return the packed digests of each batch's rows."""
    query = f"SELECT batch, digests FROM ledger.digests WHERE {sql.one_of('batch', batches)}"
    return dict(sql.rows(db, query))


def save_digests(db: sql.Connection, batch: str, packed: bytes) -> None:
    db.execute("DELETE FROM ledger.digests WHERE batch = ?", [batch])
    db.execute("INSERT INTO ledger.digests VALUES (?, ?)", [batch, packed])


def pending_patches(db: sql.Connection, source: str) -> list[Patch]:
    """Return the patches whose SQL has been made, and has not been seen to have run."""
    query = "SELECT patch FROM ledger.patches WHERE source = ? AND commit IS NULL ORDER BY rowid"
    texts = sql.column(db, query, [source])
    return [Patch.model_validate_json(text, context=STORED) for text in texts]


def saved_sql(source: str, patch_id: str) -> str:
    """Return where in the workspace a patch's SQL is saved."""
    return f"fixes/{source}-{patch_id}.sql"


def pending_sql(db: sql.Connection, source: str) -> list[str]:
    """Return where the SQL of each patch that is still to be run is saved, oldest first."""
    query = f"SELECT id FROM ledger.patches WHERE source = ? AND {_TO_BE_RUN} ORDER BY rowid"
    return [saved_sql(source, id) for id in sql.column(db, query, [source])]


def awaited_sql(db: sql.Connection) -> dict[str, str]:
    """Return the file of SQL that each incident waits for. The latest patch counts."""
    query = f"""SELECT (patch -> 'incidents')::VARCHAR[], source, id FROM ledger.patches
        WHERE {_TO_BE_RUN} ORDER BY rowid"""
    found = sql.rows(db, query)
    return {name: saved_sql(source, id) for names, source, id in found for name in names or ()}


def patch_of_commit(db: sql.Connection, commit: int) -> Patch | None:
    text = sql.scalar(db, "SELECT patch FROM ledger.patches WHERE commit = ?", [commit])
    return Patch.model_validate_json(text, context=STORED) if text else None


def add_patch(db: sql.Connection, source: str, patch: Patch, commit: int | None) -> None:
    """Record a patch as pending, or as the work of the commit that found it done."""
    drop_pending(db, source, patch)
    row = [source, patch.id, patch.to_ledger(), commit]
    db.execute("INSERT INTO ledger.patches VALUES (?, ?, ?, ?)", row)


def drop_pending(db: sql.Connection, source: str, patch: Patch) -> None:
    query = "DELETE FROM ledger.patches WHERE source = ? AND id = ? AND commit IS NULL"
    db.execute(query, [source, patch.id])
