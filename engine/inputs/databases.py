"""Opening a user's own database: a DuckDB file, Postgres or a Delta table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import duckdb
import pyarrow as pa

from driftdesk.engine.contract.coherence import first_line
from driftdesk.engine.inputs import delta, postgres_table
from driftdesk.engine.model.errors import InputError, WorkspaceBusy, suggest
from driftdesk.engine.model.urls import is_url
from driftdesk.engine.system import postgres, sql

# Arrow has no integers this wide, no time of day with an offset, and no strings of bits.
_LOSSLESS = {
    "HUGEINT": "DECIMAL(38,0)",
    "UHUGEINT": "DECIMAL(38,0)",
    "TIME WITH TIME ZONE": "VARCHAR",
    "BIT": "VARCHAR",
}
_TIMES = ("DATE", "TIMESTAMP", "TIMESTAMP WITH TIME ZONE", "TIMESTAMP_S", "TIMESTAMP_MS")


class Database(Protocol):
    """An open database, which does not change while it is open.

    The queries that it is given must be in the SQL that DuckDB and Postgres share.
    """

    @property
    def name(self) -> str: ...

    @property
    def zone(self) -> str:
        """The time zone in which its SQL finds the day of a time."""

    def relations(self) -> dict[str, str]:
        """Return the SQL for each table and view, by a name with any schema that it needs."""

    def rows(self, query: str) -> list[tuple[Any, ...]]: ...

    def check(self, query: str) -> None:
        """Raise InputError with the database's own words, unless this is one query that it runs."""

    def finish(self) -> None:
        """Let go of the server, once the rows are local."""

    def local(self, db: sql.Connection, query: str) -> str:
        """Make the query's rows a relation of `db`, and return its SQL."""


@dataclass(frozen=True)
class Rows:
    """Some rows of a table, as the data of a delivery."""

    db: sql.Connection
    relation: str

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        types = column_types(self.db, self.relation)
        casts = {name: f"::{_LOSSLESS[kind]}" for name, kind in types.items() if kind in _LOSSLESS}
        casts |= dict.fromkeys(self._with_odd_times(types), "::VARCHAR")
        columns = ", ".join(
            f"{sql.ident(name)}{casts.get(name, '')} AS {sql.ident(name)}" for name in types
        )
        query = f"SELECT {columns} FROM {self.relation}"
        reader = self.db.sql(query).to_arrow_reader(sql.ROW_GROUP)
        schema = pa.schema(
            field.with_type(pa.json_()) if types[field.name] == "JSON" else field
            for field in reader.schema
        )
        return reader.cast(schema).__arrow_c_stream__(requested_schema)

    def _with_odd_times(self, types: dict[str, str]) -> list[str]:
        """Name the columns with a time such as infinity, which only text can bring to the gate."""
        times = [name for name, kind in types.items() if kind in _TIMES]
        if not times:
            return []
        tests = ", ".join(
            f"min({column}) < '0001-01-01' OR max({column}) >= '10000-01-01'"
            for column in map(sql.ident, times)
        )
        [odd] = sql.rows(self.db, f"SELECT {tests} FROM {self.relation}")
        return [name for name, is_odd in zip(times, odd, strict=True) if is_odd]


def column_types(db: sql.Connection, relation: str) -> dict[str, str]:
    return {name: kind for name, kind, *_ in sql.rows(db, f"DESCRIBE FROM {relation}")}


def relation_of(database: Database, table: str) -> str:
    known = database.relations()
    bare = table.replace('"', "")
    for wanted in (table, bare, bare.removeprefix("main.").removeprefix("public.")):
        for name in (wanted, *(name for name in known if name.lower() == wanted.lower())):
            if name in known:
                return known[name]
    raise InputError(f"The database has no table {table!r}. {suggest(table, known)}")


@contextmanager
def opened(
    location: str,
    db: sql.Connection,
    wait: float | None,
    tables: Sequence[str] = (),
    zone: str | None = None,
) -> Iterator[Database]:
    """Open a DuckDB file, a postgresql:// URL or a Delta table for reading.

    A loader that holds the file, or any of the `tables`, is waited for up to `wait` seconds.
    Postgres is read in its own time zone, unless a `zone` is given.
    """
    with _opened(location, db, wait, zone) as database:
        if tables and isinstance(database, postgres_table.Postgres):
            database.lock([relation_of(database, table) for table in tables])
        try:
            yield database
        except (duckdb.ProgrammingError, duckdb.DataError) as error:
            raise InputError(f"Cannot read {location}: {first_line(error)}") from None


@contextmanager
def _opened(
    location: str, db: sql.Connection, wait: float | None, zone: str | None
) -> Iterator[Database]:
    if postgres.is_postgres(location):
        with postgres.connected(location, "read", wait, InputError) as connection:
            yield postgres_table.Postgres(connection, wait, zone)
    elif delta.is_table(location):
        with delta.opened(location) as table:
            name, copy = Path(location).name, sql.unique_name("delta")
            db.from_arrow(pa.RecordBatchReader.from_stream(table)).create_view(f"{copy}_scan")
            db.execute(f"CREATE TEMP TABLE {copy} AS FROM {copy}_scan; DROP VIEW {copy}_scan")
            yield DuckDB(db, name, {name: copy})
    elif is_url(location):
        raise InputError(
            f"Cannot read {location}. Name a DuckDB file, a postgresql:// URL or a Delta table."
        )
    else:
        with attached(Path(location), db, wait) as relations:
            yield DuckDB(db, Path(location).name, relations)


@dataclass(frozen=True)
class DuckDB:
    db: sql.Connection
    name: str
    known: dict[str, str]
    zone: str = "UTC"
    """A file has no zone of its own, and that of this machine would differ from the next one's."""

    def relations(self) -> dict[str, str]:
        return self.known

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return sql.rows(self.db, query)

    def check(self, query: str) -> None:
        try:
            if len(self.db.extract_statements(query)) > 1:
                raise InputError("it has more than one statement")
            self.rows(query)
        except (duckdb.ProgrammingError, duckdb.DataError) as error:
            raise InputError(first_line(error)) from None

    def finish(self) -> None:
        """Its rows are read where they lie."""

    def local(self, db: sql.Connection, query: str) -> str:
        return f"({query})"


@contextmanager
def attached(
    path: Path, db: sql.Connection, wait: float | None, *, read_only: bool = True
) -> Iterator[dict[str, str]]:
    """Make a DuckDB file the connection's default database, and yield its tables and views."""
    if path.name == "warehouse.duckdb" and path.with_name("warehouse.lock").exists():
        raise InputError("That is driftdesk's own warehouse. Name another database.")
    if not path.is_file():
        raise InputError(f"There is no database {path}. Check the path.")
    alias = sql.unique_name("theirs")
    attach = f"ATTACH {sql.literal(str(path))} AS {alias} (TYPE duckdb, READ_ONLY {read_only})"
    try:
        holder = sql.attach_when_free(db, attach, postgres.lock_timeout(wait) / 1000)
    except duckdb.Error as error:
        raise InputError(f"Cannot open {path} as a DuckDB file: {first_line(error)}") from None
    if holder:
        raise WorkspaceBusy(f"{holder} has {path} open. Close it and try again.")
    try:
        db.execute(f"USE {alias}")
        found = sql.rows(
            db,
            """SELECT table_schema, table_name FROM information_schema.tables
            WHERE table_catalog = current_database()""",
        )
        yield {
            name
            if schema == "main"
            else f"{schema}.{name}": f"{sql.ident(schema)}.{sql.ident(name)}"
            for schema, name in found
        }
    finally:
        db.execute(f"USE memory; DETACH {alias}")
