"""A digest of each row that was taken from a table, and what has become of it there since."""

from collections.abc import Iterable

import pyarrow as pa

from driftdesk.engine.ledger import moves
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.system import sql

_STANDS = """(retracted_in IS NULL
    OR retracted_in IN (SELECT undoes FROM ledger.commits WHERE undoes IS NOT NULL))"""


def _of_landed_batches(source: str) -> str:
    return f"""ledger.taken WHERE {_STANDS} AND _batch IN (SELECT batch FROM ledger.batches
        WHERE source = {sql.literal(source)} AND status = 'landed')"""


def of_batches(batches: Iterable[str]) -> str:
    """Return a relation of these batches' digests, less those of rows that were retracted."""
    return f"""(SELECT * EXCLUDE (retracted_in) FROM ledger.taken
        WHERE {sql.one_of("_batch", batches)} AND {_STANDS})"""


def last_retractions(db: sql.Connection, batches: Iterable[str]) -> dict[str, int]:
    """Map each batch that has digests to the last commit that retracted any of them, or to 0."""
    query = f"""SELECT _batch, coalesce(max(retracted_in), 0) FROM ledger.taken
        WHERE {sql.one_of("_batch", batches)} GROUP BY 1"""
    return dict(sql.rows(db, query))


def add(db: sql.Connection, batch: str, digests: pa.Table) -> None:
    query = (
        f"INSERT INTO ledger.taken BY NAME SELECT *, ? AS _batch FROM {sql.register(db, digests)}"
    )
    db.execute(query, [batch])


def revise(db: sql.Connection, digests: pa.Table, forgotten: Iterable[str]) -> None:
    """Store digests in place of any that their rows had, and drop those of some batches.

    If such a batch comes back, its file gives them again, but for which rows were retracted.
    """
    db.execute(
        f"""DELETE FROM ledger.taken WHERE {sql.one_of("_batch", forgotten)}
        AND _batch NOT IN (SELECT _batch FROM ledger.taken WHERE retracted_in IS NOT NULL)"""
    )
    if len(digests):
        new = sql.register(db, digests)
        db.execute(
            f"DELETE FROM ledger.taken WHERE (_batch, _row) IN (SELECT _batch, _row FROM {new})"
        )
        db.execute(f"INSERT INTO ledger.taken BY NAME FROM {new}")


def left(source: str) -> str:
    """Return a relation of `_batch` and `_row`, for the rows that their table no longer has."""
    return f"(SELECT _batch, _row FROM {_of_landed_batches(source)} AND has_left AND _row > 0)"


def moved(source: str) -> str:
    """Return such a relation for the rows that their table now has in another batch."""
    return f"(SELECT _batch, _row FROM {_of_landed_batches(source)} AND fate = 'moved')"


def landed_elsewhere(source: str) -> str:
    """Return such a relation for those of them whose other batch has landed."""
    rows = _of_landed_batches(source)
    return f"""(SELECT _batch, _row FROM {rows} AND fate = 'moved'
        AND identity IN (SELECT identity FROM {rows} AND fate IS NULL AND NOT has_left))"""


def any_departed(db: sql.Connection, source: str) -> bool:
    # Mostly no row is marked, which the statistics of the two columns show without a scan.
    marked = "(FROM ledger.taken WHERE has_left UNION ALL FROM ledger.taken WHERE fate = 'moved')"
    own = f"{_of_landed_batches(source)} AND (has_left OR fate = 'moved')"
    return sql.exists(db, marked) and sql.exists(db, own)


def retract(commit: Commit, batch: str, rows: moves.RowNumbers) -> None:
    commit.db.execute(
        f"""UPDATE ledger.taken SET retracted_in = {commit.number}
        WHERE _batch = ? AND {_STANDS} AND {moves.among(commit.db, "_row", rows)}""",
        [batch],
    )


def retracted(db: sql.Connection, batch: str) -> moves.RowNumbers:
    return moves.numbers(
        db, f"SELECT _row FROM ledger.taken WHERE _batch = ? AND NOT {_STANDS}", batch
    )
