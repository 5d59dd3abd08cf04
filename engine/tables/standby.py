"""The valid rows of a keyed source that can come to stand for their key, and do not now.

They are kept with their values, so that they come back even after the archive is pruned. A landed
row is here too if its landed values do not say all that it brought: it was repaired, or it left
fields unchanged. A row that is withdrawn stays until it is pruned, for undo and for rebuilds.
"""

from driftdesk.engine.ledger import moves
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.system import sql

# The colon keeps these apart from the names of a feed's own fields.
UNCHANGED = '"standby:unchanged"'
"""The fields that take their value from the row before."""
SENT = '"standby:sent"'
"""By field, the value that a repair replaced."""
DELETES = '"standby:deletes"'
"""Whether it was validated as a delete, and so has only its key and order for certain."""
FROM_GATE = {UNCHANGED: "_unchanged", SENT: "_sent", DELETES: "(NOT _parsed)"}
"""Each of those columns, with its SQL over the gate's result."""
TYPES = {UNCHANGED: "VARCHAR[]", SENT: "MAP(VARCHAR, VARCHAR)", DELETES: "BOOLEAN"}
LANDING_COLUMNS = f"* EXCLUDE ({', '.join(TYPES)})"
_LEFT_IN = '"standby:left_in"'
_OWN_COLUMNS = ", ".join(
    f"NULL::{kind} AS {name}" for name, kind in (TYPES | {_LEFT_IN: "BIGINT"}).items()
)


def table(source: str) -> str:
    return f"ledger.{sql.ident(_name(source))}"


def _name(source: str) -> str:
    return f"standby.{source}"


def exists(db: sql.Connection, source: str) -> bool:
    """Tell whether the source has the table, which it gets when it is first written with a key."""
    own = "database_name = current_database() AND schema_name = 'ledger'"
    return sql.exists(
        db, f"duckdb_tables() WHERE {own} AND table_name = {sql.literal(_name(source))}"
    )


def create(db: sql.Connection, source: str) -> None:
    db.execute(f"CREATE TABLE {table(source)} AS {_no_rows(source)}")


def _no_rows(source: str) -> str:
    return f"SELECT *, {_OWN_COLUMNS} FROM landing.{sql.ident(source)} LIMIT 0"


def relation(db: sql.Connection, source: str, as_of: int | None = None) -> str:
    """Return SQL for the rows on standby now, or after an earlier commit."""
    if not exists(db, source):
        return f"({_no_rows(source)})"
    if as_of is None:
        return f"(FROM {table(source)} WHERE {_LEFT_IN} IS NULL)"
    later = f"coalesce({_LEFT_IN} > {as_of:d}, true)"
    return f"(FROM {table(source)} WHERE _commit <= {as_of:d} AND {later})"


def rows_of(db: sql.Connection, source: str, batch: str) -> moves.RowNumbers:
    own = f"SELECT _row FROM {relation(db, source)} WHERE _batch = {sql.literal(batch)}"
    return moves.numbers(db, own)


def withdraw(commit: Commit, these: str) -> moves.RowNumbers:
    """Withdraw the rows that meet a condition, and return the hashes of their keys."""
    current, name = f"{_LEFT_IN} IS NULL AND {these}", table(commit.source)
    hashes = key_hashes(commit.db, f"{name} WHERE {current}")
    if len(hashes):
        commit.db.execute(f"UPDATE {name} SET {_LEFT_IN} = {commit.number} WHERE {current}")
    return hashes


def key_hashes(db: sql.Connection, rows: str) -> moves.RowNumbers:
    return moves.numbers(db, f"SELECT DISTINCT coalesce(_key_hash, 0) FROM {rows}")


def withdrawn_by(commit: Commit, earlier: int) -> str:
    """Return a query for the rows that an earlier commit withdrew, as this one puts them back."""
    return f"""SELECT * EXCLUDE ({_LEFT_IN}) REPLACE ({commit.number} AS _commit)
        FROM {table(commit.source)} WHERE {_LEFT_IN} = {earlier:d} AND _commit < {earlier:d}"""


def forget_withdrawn(db: sql.Connection, source: str, batches: list[str]) -> None:
    if batches and exists(db, source):
        these = sql.one_of("_batch", batches)
        db.execute(f"DELETE FROM {table(source)} WHERE {these} AND {_LEFT_IN} IS NOT NULL")
