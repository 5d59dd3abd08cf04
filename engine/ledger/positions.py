"""How far each source has read its inputs, as bookmarks that only the inputs interpret."""

from collections import defaultdict
from collections.abc import Sequence

from driftdesk.engine.inputs.protocol import Bookmark
from driftdesk.engine.inputs.topic_position import LAG
from driftdesk.engine.model.errors import WorkspaceBusy
from driftdesk.engine.model.kafka import Lag
from driftdesk.engine.system import sql


def read(db: sql.Connection, source: str, input: str) -> dict[str, Bookmark]:
    """Return the source's bookmarks for one kind of input, by their keys."""
    found = sql.rows(
        db,
        """SELECT key, arg_max(value, rowid), arg_max_null(batch, rowid) FROM ledger.positions
        WHERE source = $1 AND input = $2 AND NOT (is_cursor AND batch IN (
            SELECT batch FROM ledger.batches WHERE source = $1 AND status = 'retracted'))
        GROUP BY key""",
        [source, input],
    )
    return {key: Bookmark(input, key, value, batch=batch) for key, value, batch in found}


def batches_of(db: sql.Connection, source: str, input: str, key: str) -> list[str]:
    """Name the batches that have moved a cursor."""
    query = "SELECT batch FROM ledger.positions WHERE source = ? AND input = ? AND key = ?"
    return sql.column(db, query, [source, input, key])


def sources_with(db: sql.Connection, input: str) -> list[str]:
    """Name the sources that have a bookmark for this kind of input."""
    return sql.column(db, "SELECT DISTINCT source FROM ledger.positions WHERE input = ?", [input])


def lags(db: sql.Connection) -> dict[str, list[Lag]]:
    """Return how far each source is behind the topics that it reads."""
    query = (
        "SELECT source, list(value ORDER BY key) FROM ledger.positions WHERE input = ? GROUP BY 1"
    )
    found = sql.rows(db, query, [LAG])
    return {source: [*map(Lag.model_validate_json, values)] for source, values in found}


def save(db: sql.Connection, source: str, bookmarks: Sequence[Bookmark]) -> None:
    """Store the bookmarks. Each replaces its last value, unless it can go back to that."""
    replaced = defaultdict(list)
    for bookmark in bookmarks:
        if bookmark.moves_on_from is not None:
            _refuse_if_moved(db, source, bookmark)
        if not _keeps_its_past(bookmark):
            replaced[bookmark.input].append(bookmark.key)
    for input, keys in replaced.items():
        db.execute(
            f"""DELETE FROM ledger.positions
            WHERE source = ? AND input = ? AND {sql.one_of("key", keys)}""",
            [source, input],
        )
    rows = [
        (source, mark.input, mark.key, mark.value, mark.batch, _keeps_its_past(mark))
        for mark in bookmarks
        if mark.value is not None
    ]
    sql.insert(db, "ledger.positions", rows)


def _keeps_its_past(bookmark: Bookmark) -> bool:
    return bookmark.moves_on_from is not None and bookmark.goes_back


def _refuse_if_moved(db: sql.Connection, source: str, cursor: Bookmark) -> None:
    stored = read(db, source, cursor.input).get(cursor.key)
    if (stored.value if stored else "") != cursor.moves_on_from:
        raise WorkspaceBusy(
            "Another ingest took these rows meanwhile. Run this again for the rest."
        )
