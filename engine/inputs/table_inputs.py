"""A user's own table as input: one batch per value of an expression, or the rows past a cursor."""

import hashlib
import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pyarrow as pa
from pydantic import Field

from driftdesk.engine.inputs import databases, periods
from driftdesk.engine.inputs.files import one_by_one
from driftdesk.engine.inputs.protocol import (
    CURSOR,
    Bookmark,
    Checkpoint,
    Delivery,
    Position,
    TableSlice,
)
from driftdesk.engine.inputs.user_table import BATCH_COLUMN, UserTable
from driftdesk.engine.model.errors import InputError, suggest
from driftdesk.engine.model.values import Value
from driftdesk.engine.model.wording import counted
from driftdesk.engine.system import sql
from driftdesk.engine.system.failures import plain_errors

_log = logging.getLogger("driftdesk")


@dataclass(frozen=True)
class TableLocation:
    """Where a table is."""

    database: str
    """A DuckDB file, a postgresql:// URL or a Delta table."""
    table: str
    wait: float | None = None
    """How many seconds to wait for a loader's lock."""
    zone: str | None = None
    """The time zone to read it in, if not the database's own."""

    @contextmanager
    def opened(self, db: sql.Connection) -> Iterator[UserTable]:
        opening = databases.opened(self.database, db, self.wait, [self.table], self.zone)
        with plain_errors(), opening as database:
            yield UserTable.named(db, database, self.table)


@dataclass(frozen=True)
class TableBatches:
    """One delivery for each value of an expression, or one for the whole table."""

    location: TableLocation
    batch_by: str | None = None

    def poll(self, position: Position) -> Generator[Delivery | Checkpoint, None, None]:
        """Yield every batch with its checksum as its version, so that a known one is skipped."""
        with sql.scratch() as db, self.location.opened(db) as theirs:
            table = replace(theirs, batch_by=self.batch_by or "")
            if theirs.in_postgres:
                query = f"SELECT *, {table.batch} AS {BATCH_COLUMN} FROM {table.relation}"
                table = replace(table.copy(query), batch_by=BATCH_COLUMN)
                theirs.database.finish()
            found = table.checksums(_row_digest(theirs.types, table, theirs.in_postgres))
            [kind] = databases.column_types(
                table.db, f"(SELECT {table.batch} FROM {table.relation})"
            ).values()
            deliveries = [
                Delivery(
                    table.rows(theirs.types, table.holding([value])),
                    name=batch_name(table.name, self.batch_by, value),
                    table=_slice_of(theirs, self.batch_by or "", value),
                    version=f"{found[value].rows}-{int(found[value].total):x}",
                    period=periods.start_of(value) if kind.startswith(("DATE", "TIMES")) else None,
                )
                for value in sorted(found, key=lambda value: value is None)
            ]
            yield from one_by_one(deliveries)


def _slice_of(table: UserTable, divided_by: str, value: str | None) -> TableSlice:
    """Name the table as its database does, so that `ORDERS` is the same one as `orders`."""
    name = table.name if table.name == table.database.name else table.relation.replace('"', "")
    return TableSlice(table.database.name, name, divided_by, str(value) if divided_by else "")


def batch_name(table: str, batch_by: str | None, value: str | None) -> str:
    return f"{table} {'NULL' if value is None else value}" if batch_by else table


class Cursor(Value):
    """How far a table has been read by a rising column."""

    input: str
    """The database, the table and the column."""
    value: str | None = None
    """The highest value that was read."""
    seen: list[int] = Field(default=[])
    """A digest of each row that was taken with that value, or with none."""
    columns: list[str] = Field(default=[])
    """The columns that the digests are of."""
    below: int = 0
    """How many rows had a lower value."""
    batch: str | None = None
    """The batch that had been read last when this cursor was made."""


@dataclass(frozen=True)
class TableCursor:
    """One delivery of the rows that are new by a rising column."""

    location: TableLocation
    column: str
    is_keyed: Callable[[], bool]
    """Tells whether the source has a key, so that rows which are read again do not land twice."""

    def poll(self, position: Position) -> Generator[Delivery | Checkpoint, None, None]:
        with sql.scratch() as db, self.location.opened(db) as table:
            if not (name := table.column(self.column)):
                hint = suggest(self.column, table.types)
                raise InputError(f"{table.name} has no column {self.column!r}. {hint}")
            relation = table.relation if table.name != table.database.name else ""
            prefix, column = f"{table.database.name} {relation} ", sql.ident(name)
            bookmarks, last, last_text = position(CURSOR), Cursor(input=prefix + column), ""
            others = [key for key in bookmarks if key.startswith(f'{prefix}"')]
            if stored := bookmarks.get(last.input):
                last_text = stored.value or ""
                last = Cursor.model_validate_json(last_text).but(batch=stored.batch)
            elif others and not self.is_keyed():
                yield Checkpoint(error=_second_cursor(others[0].removeprefix(prefix)))
                return
            unread, cursor = _read_past(table, column, last)
            table.database.finish()
            if sql.exists(unread.db, unread.relation):
                text = cursor.model_dump_json()
                delivery = Delivery(
                    unread.rows(unread.types),
                    name=f"{table.name} by {self.column}",  # The value itself may be sensitive.
                    table=_slice_of(table, CURSOR, column),
                    id=hashlib.sha256(text.encode()).hexdigest()[:32],
                    bookmarks=[Bookmark(CURSOR, cursor.input, text, moves_on_from=last_text)],
                )
                yield from one_by_one([delivery])


def _second_cursor(other_column: str) -> InputError:
    return InputError(
        f"This source has read this table by {other_column}, and another cursor would land those"
        " rows twice. Keep to that column, or give the contract a key first."
    )


def _read_past(table: UserTable, column: str, last: Cursor) -> tuple[UserTable, Cursor]:
    """Copy the rows that the cursor has not taken, and return them with the cursor after them.

    More rows can come with the highest value, or with none. So those are read again each time, and
    the cursor remembers which of them it has taken.
    """
    db = table.db
    reached = "true" if last.value is None else f"{column} >= {sql.literal(last.value)}"
    highest = table.database.rows(
        f"""SELECT {column}::VARCHAR AS highest FROM {table.relation}
        WHERE {column} IS NOT NULL AND {reached} ORDER BY {column} DESC LIMIT 1"""
    )
    value = str(highest[0][0]) if highest else last.value
    if (missed := _count_below(table, column, last.value) - last.below) > 0:
        _log.warning(
            "%s has %s behind the cursor, which --cursor cannot take. Use a column that rises"
            " in the order of commits, or --batch-by.",
            table.name,
            counted(missed, "new row"),
        )
    unread = table.copy(
        f"SELECT * FROM {table.relation} WHERE {reached} OR {column} IS NULL ORDER BY {column}"
    )

    def tied(at: str | None) -> str:
        equal = "false" if at is None else f"{column} = {sql.literal(at)}"
        return f"{unread.relation} WHERE {column} IS NULL OR {equal}"

    def digest(columns: Iterable[str]) -> str:
        return _row_digest(columns, unread, table.in_postgres)

    seen = sql.column(db, f"SELECT {digest(unread.types)} FROM {tied(value)} ORDER BY 1")
    if gone := [name for name in last.columns if name not in unread.types]:
        if sql.scalar(db, f"SELECT count(*) FROM {tied(last.value)}") > len(last.seen):
            raise InputError(
                f"{table.name} has lost the column {gone[0]}, so the new rows at the cursor"
                " cannot be told from the others. Retract the last batch, and run this again."
            )
        db.execute(f"DELETE FROM {tied(last.value)}")
    elif last.seen:
        db.register("taken", pa.table({"digest": pa.array(last.seen, pa.uint64())}))
        db.execute(
            f"""DELETE FROM {unread.relation} WHERE rowid IN (
            SELECT id FROM (SELECT rowid AS id, {digest(last.columns)} AS digest
                FROM {tied(last.value)})
            JOIN (SELECT digest, count(*) AS times FROM taken GROUP BY 1) USING (digest)
            QUALIFY row_number() OVER (PARTITION BY digest) <= times)"""
        )
    below = _count_below(table, column, value)
    return unread, last.but(value=value, columns=list(unread.types), seen=seen, below=below)


def _row_digest(columns: Iterable[str], table: UserTable, from_postgres: bool) -> str:
    """Return SQL for a number that stands for a row's values in every version of DuckDB."""

    def text(name: str) -> str:
        plain = f"{sql.ident(name)}::VARCHAR"
        # The scale that a Postgres numeric is given depends on the other rows.
        if from_postgres and table.types[name].startswith(("DECIMAL", "JSON")):
            return rf"regexp_replace({plain}, '^(-?\d+)(?:(\.\d*[1-9])|\.)0*$', '\1\2')"
        return plain

    return f"md5_number_lower(to_json([{', '.join(map(text, columns))}]))"


def _count_below(table: UserTable, column: str, value: str | None) -> int:
    if value is None:
        return 0
    query = f"SELECT count(*) FROM {table.relation} WHERE {column} < {sql.literal(value)}"
    return int(table.database.rows(query)[0][0])
