"""How far each source has read the tables that it takes new rows from."""

from driftdesk.engine.inputs.protocol import Cursor
from driftdesk.engine.ledger import contracts
from driftdesk.engine.model.errors import InputError, WorkspaceBusy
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
    if not (now or ((contract := contracts.head(db, source)) and contract.key)):
        _refuse_second_cursor(db, source, cursor)
    row = [batch, cursor.input, cursor.model_dump_json()]
    db.execute("INSERT INTO ledger.cursors VALUES (?, ?, ?)", row)


def _refuse_second_cursor(db: sql.Connection, source: str, cursor: Cursor) -> None:
    table = cursor.input.rpartition(' "')[0] + " "
    query = """SELECT input FROM ledger.cursors JOIN ledger.batches USING (batch)
        WHERE source = ? AND starts_with(input, ? || '"') AND status <> 'retracted' LIMIT 1"""
    if other := sql.scalar(db, query, [source, table]):
        raise InputError(
            f"{source} has read this table by {other.removeprefix(table)}, and another cursor would"
            " land those rows twice. Keep to that column, or give the contract a key first."
        )
