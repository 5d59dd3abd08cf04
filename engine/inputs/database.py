"""A table in the user's own DuckDB file, read as one batch per value of an expression."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import duckdb
import pyarrow as pa

from driftdesk.engine.contract import expression
from driftdesk.engine.contract.coherence import first_line
from driftdesk.engine.inputs.protocol import Delivery
from driftdesk.engine.model.errors import InputError, WorkspaceBusy, suggest
from driftdesk.engine.model.times import in_utc
from driftdesk.engine.system import sql

MOST_BATCHES = 100_000


@dataclass(frozen=True)
class _Rows:
    """The rows of a table that share one value."""

    db: sql.Connection
    query: str
    json_columns: frozenset[str]

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        reader = self.db.sql(self.query).to_arrow_reader(sql.ROW_GROUP)
        schema = pa.schema(
            field.with_type(pa.json_()) if field.name in self.json_columns else field
            for field in reader.schema
        )
        return reader.cast(schema).__arrow_c_stream__(requested_schema)


@dataclass(frozen=True)
class DatabaseTable:
    path: Path
    table: str
    batch_by: str | None

    @contextmanager
    def open(self) -> Iterator[list[Delivery]]:
        """In the order of their values. The file is open, read-only, until the block ends."""
        path = self.path
        if path.name == "warehouse.duckdb" and path.with_name("warehouse.lock").exists():
            raise InputError("That is driftdesk's own warehouse. Name another database.")
        if not path.is_file():
            raise InputError(f"There is no database {path}. Check the path.")
        with sql.scratch() as db:
            name = sql.unique_name("theirs")
            try:
                db.execute(f"ATTACH {sql.literal(str(path))} AS {name} (TYPE duckdb, READ_ONLY)")
            except duckdb.Error as error:
                if holder := sql.lock_holder(error):
                    raise WorkspaceBusy(
                        f"{holder} has {path} open. Close it and try again."
                    ) from None
                raise InputError(
                    f"Cannot open {path} as a DuckDB file: {first_line(error)}"
                ) from None
            try:
                db.execute(f"USE {name}")
                yield _slices(db, self.table, self.batch_by)
            finally:
                db.execute(f"USE memory; DETACH {name}")


def _slices(db: sql.Connection, table: str, batch_by: str | None) -> list[Delivery]:
    relation = _relation(db, table)
    types = {name: kind for name, kind, *_ in sql.rows(db, f"DESCRIBE {relation}")}
    try:
        value = expression.bind(batch_by, {name: name for name in types}) if batch_by else "NULL"
        row = f"to_json([{', '.join(f'{sql.ident(name)}::VARCHAR' for name in types)}])"
        groups = sql.rows(
            db,
            f"""SELECT {value}, {value}::VARCHAR, count(*), sum(md5_number_lower({row}))
            FROM {relation} GROUP BY 1 ORDER BY 1 LIMIT {MOST_BATCHES + 1}""",
        )
    except expression.ExpressionError as error:
        raise InputError(f"--batch-by: {error}") from None
    except (duckdb.ProgrammingError, duckdb.DataError) as error:
        raise InputError(f"Cannot read {table} by {batch_by}: {first_line(error)}") from None
    if len(groups) > MOST_BATCHES:
        raise InputError(f"{batch_by} has over {MOST_BATCHES:,} values. Batch by day, or by load.")
    # Arrow has no integers this wide, and no time of day with an offset.
    lossless = {
        "HUGEINT": "DECIMAL(38,0)",
        "UHUGEINT": "DECIMAL(38,0)",
        "TIME WITH TIME ZONE": "VARCHAR",
    }
    columns = ", ".join(
        f"{sql.ident(name)}{f'::{lossless[kind]}' if kind in lossless else ''} AS {sql.ident(name)}"
        for name, kind in types.items()
    )
    json_columns = frozenset(name for name, kind in types.items() if kind == "JSON")

    def has(text: str | None) -> str:
        return f"{value}::VARCHAR {'IS NULL' if text is None else '= ' + sql.literal(text)}"

    return [
        Delivery(
            _Rows(db, f"SELECT {columns} FROM {relation} WHERE {has(text)}", json_columns),
            name=f"{table} {'NULL' if text is None else text}" if batch_by else table,
            version=f"{rows}-{total:x}",  # The same in any order of the rows.
            period=in_utc(typed) if isinstance(typed, date) else None,
        )
        for typed, text, rows, total in groups
    ]


def _relation(db: sql.Connection, table: str) -> str:
    known = {
        name if schema == "main" else f"{schema}.{name}": f"{sql.ident(schema)}.{sql.ident(name)}"
        for schema, name in sql.rows(
            db,
            """SELECT table_schema, table_name FROM information_schema.tables
            WHERE table_catalog = current_database()""",
        )
    }
    for name, relation in known.items():
        if table.lower() in (name.lower(), f"main.{name.lower()}"):
            return relation
    raise InputError(f"The database has no table {table!r}. {suggest(table, known)}")
