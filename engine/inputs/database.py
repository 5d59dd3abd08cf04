"""A user's own table as input: one batch per value of an expression, or the rows past a cursor."""

import hashlib
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import duckdb
import pyarrow as pa

from driftdesk.engine.contract import expression
from driftdesk.engine.contract.coherence import first_line
from driftdesk.engine.inputs import tables
from driftdesk.engine.inputs.protocol import Cursor, Cursors, Delivery, no_cursors
from driftdesk.engine.inputs.tables import Database, Rows
from driftdesk.engine.model.errors import InputError, suggest
from driftdesk.engine.model.times import in_utc
from driftdesk.engine.model.wording import counted
from driftdesk.engine.system import postgres, sql
from driftdesk.engine.system.failures import plain_errors

_log = logging.getLogger("driftdesk")
MOST_BATCHES = 100_000


@dataclass(frozen=True)
class DatabaseTable:
    location: str | Path
    """A DuckDB file, a postgresql:// URL or a Delta table."""
    table: str
    batch_by: str | None = None
    cursor: str | None = None

    @contextmanager
    def open(self, cursors: Cursors = no_cursors) -> Iterator[list[Delivery]]:
        """In the order of their values. The table is open, read-only, until the block ends."""
        with plain_errors(), sql.scratch() as db, tables.opened(self.location, db) as database:
            relation = tables.relation_of(database, self.table)
            try:
                if self.cursor:
                    found = self._new_rows(db, database, relation, self.cursor, cursors)
                else:
                    found = self._slices(db, database.local(db, f"SELECT * FROM {relation}"))
            except expression.ExpressionError as error:
                raise InputError(f"--batch-by: {error}") from None
            except (duckdb.ProgrammingError, duckdb.DataError) as error:
                by = self.cursor or self.batch_by
                raise InputError(f"Cannot read {self.table} by {by}: {first_line(error)}") from None
            database.finish()
            yield found

    def _slices(self, db: sql.Connection, relation: str) -> list[Delivery]:
        by, types = self.batch_by, tables.column_types(db, relation)
        value = expression.bind(by, {name: name for name in types}) if by else "NULL"
        groups = sql.rows(
            db,
            f"""SELECT {value}, {value}::VARCHAR, count(*), sum({self._digest(types, types)})
            FROM {relation} GROUP BY 1 ORDER BY 1 LIMIT {MOST_BATCHES + 1}""",
        )
        if len(groups) > MOST_BATCHES:
            raise InputError(f"{by} has over {MOST_BATCHES:,} values. Batch by day, or by load.")

        def has(text: str | None) -> str:
            return f"{value}::VARCHAR {'IS NULL' if text is None else '= ' + sql.literal(text)}"

        return [
            Delivery(
                Rows(db, relation, has(text)),
                name=f"{self.table} {'NULL' if text is None else text}" if by else self.table,
                version=f"{rows}-{total:x}",  # The same in any order of the rows.
                period=in_utc(typed) if isinstance(typed, date) else None,
            )
            for typed, text, rows, total in groups
        ]

    def _new_rows(
        self, db: sql.Connection, database: Database, relation: str, name: str, cursors: Cursors
    ) -> list[Delivery]:
        """More rows can come with the highest value, or with none. So those are read again each
        time, and the cursor remembers which of them it has taken."""
        names = tables.column_types(db, database.local(db, f"SELECT * FROM {relation} LIMIT 0"))
        if not (found := [each for each in names if each.lower() == name.lower()]):
            raise InputError(f"{self.table} has no column {name!r}. {suggest(name, names)}")
        column = sql.ident(name if name in found else found[0])
        key = f"{database.name} {relation if self.table != database.name else ''} {column}"
        last = cursors(key) or Cursor(input=key)
        reached = "true" if last.value is None else f"{column} >= {sql.literal(last.value)}"
        highest = database.rows(
            f"""SELECT {column}::VARCHAR AS highest FROM {relation}
            WHERE {column} IS NOT NULL AND {reached} ORDER BY {column} DESC LIMIT 1"""
        )
        value = str(highest[0][0]) if highest else last.value
        below, behind = (_count_below(database, relation, column, v) for v in (value, last.value))
        if behind > last.below:
            _log.warning(
                "%s has %s behind the cursor, which --cursor cannot take. Use a column that rises"
                " in the order of commits, or --batch-by.",
                *(self.table, counted(behind - last.below, "new row")),
            )

        rows = database.local(db, f"SELECT * FROM {relation} WHERE {reached} OR {column} IS NULL")
        types, table = tables.column_types(db, rows), sql.unique_name("unread")
        db.execute(f"CREATE TEMP TABLE {table} AS FROM {rows} ORDER BY {column}")

        def tied(at: str | None) -> str:
            equal = "false" if at is None else f"{column} = {sql.literal(at)}"
            return f"{table} WHERE {column} IS NULL OR {equal}"

        seen = sql.column(db, f"SELECT {self._digest(types, types)} FROM {tied(value)} ORDER BY 1")
        if gone := [each for each in last.columns if each not in types]:
            if sql.scalar(db, f"SELECT count(*) FROM {tied(last.value)}") > len(last.seen):
                raise InputError(
                    f"{self.table} has lost the column {gone[0]}, so the new rows at the cursor"
                    " cannot be told from the others. Retract the last batch, and run this again."
                )
            db.execute(f"DELETE FROM {tied(last.value)}")
        elif last.seen:
            db.register("taken", pa.table({"digest": pa.array(last.seen, pa.uint64())}))
            db.execute(
                f"""DELETE FROM {table} WHERE rowid IN (
                SELECT id FROM (SELECT rowid AS id, {self._digest(last.columns, types)} AS digest
                    FROM {tied(last.value)})
                JOIN (SELECT digest, count(*) AS times FROM taken GROUP BY 1) USING (digest)
                QUALIFY row_number() OVER (PARTITION BY digest) <= times)"""
            )
        if not sql.exists(db, table):
            return []
        cursor = last.but(value=value, columns=list(types), seen=seen, below=below)
        digest = hashlib.sha256(cursor.model_dump_json().encode()).hexdigest()
        named = f"{self.table} by {name}"  # The value itself may be sensitive.
        return [Delivery(Rows(db, table), name=named, id=digest[:32], cursor=cursor)]

    def _digest(self, columns: Iterable[str], types: dict[str, str]) -> str:
        """SQL for a number that stands for a row's values."""

        def text(name: str) -> str:
            plain = f"{sql.ident(name)}::VARCHAR"
            # The scale that a Postgres numeric is given depends on the other rows.
            if postgres.is_postgres(self.location) and types[name].startswith(("DECIMAL", "JSON")):
                return rf"regexp_replace({plain}, '^(-?\d+)(?:(\.\d*[1-9])|\.)0*$', '\1\2')"
            return plain

        return f"md5_number_lower(to_json([{', '.join(map(text, columns))}]))"


def _count_below(database: Database, relation: str, column: str, value: str | None) -> int:
    if value is None:
        return 0
    query = f"SELECT count(*) FROM {relation} WHERE {column} < {sql.literal(value)}"
    return int(database.rows(query)[0][0])
