"""How far each source has read the tables that it takes new rows from."""

from driftdesk.engine.inputs.protocol import Cursor
from driftdesk.engine.model.errors import WorkspaceBusy
from driftdesk.engine.system import sql


def last(db: sql.Connection, source: str, input: str) -> Cursor | None:
    """Retracting the newest batch moves the cursor back, so that its rows are read again."""
    query = """SELECT batch FROM ledger.cursors JOIN ledger.batches USING (batch)
        WHERE source = ? AND input = ? AND status <> 'retracted' ORDER BY commit DESC LIMIT 1"""
    if not (batch := sql.scalar(db, query, [source, input])):
        return None
    stored = sql.scalar(db, "SELECT cursor FROM ledger.cursors WHERE batch = ?", [batch])
    return Cursor.model_validate_json(stored).but(batch=batch)


def advance(db: sql.Connection, source: str, batch: str, cursor: Cursor) -> None:
    """In the transaction of the batch that holds the rows up to the cursor."""
    now = last(db, source, cursor.input)
    if (now and now.batch) != cursor.batch:
        raise WorkspaceBusy(
            "Another ingest took these rows meanwhile. Run this again for the rest."
        )
    row = [batch, cursor.input, cursor.model_dump_json()]
    db.execute("INSERT INTO ledger.cursors VALUES (?, ?, ?)", row)
