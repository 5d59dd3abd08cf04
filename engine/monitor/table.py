"""A team's own table, open and read-only: its columns, its batches, and SQL for their rows."""

import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import duckdb

from driftdesk.engine.contract import expression
from driftdesk.engine.contract.coherence import first_line
from driftdesk.engine.inputs import tables
from driftdesk.engine.inputs.tables import Database
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import InputError, WorkspaceBusy
from driftdesk.engine.system import postgres, sql

Opened = TypeVar("Opened")
LOADER_COLUMN = re.compile(r"_(dlt|airbyte|fivetran|sdc)_", re.IGNORECASE)
"""Matches the columns that a loader adds for itself."""
_WAIT = 15.0


@dataclass(frozen=True)
class Table:
    database: Database
    location: str
    name: str
    relation: str
    types: dict[str, str]
    """Each column's, as its own database spells it."""
    stored: bool
    """False for a view, of whose changes the database keeps no account."""
    batch_by: str = ""
    """Empty where the whole table is one batch."""

    @classmethod
    def named(cls, db: sql.Connection, database: Database, location: str, name: str) -> Self:
        relation = tables.relation_of(database, name)
        own = sql.literal(relation)
        if not postgres.is_postgres(location):
            quoted = """concat('"', replace({}, '"', '""'), '"')""".format
            stored = f"""duckdb_tables() WHERE database_name = current_database()
                AND {quoted("schema_name")} || '.' || {quoted("table_name")} = {own}"""
            types = tables.column_types(db, relation)
            return cls(database, location, name, relation, types, sql.exists(db, stored))
        found = database.rows(
            f"""SELECT attname, format_type(atttypid, atttypmod), relkind IN ('r', 'p', 'm')
            FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
            WHERE attrelid = {own}::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
        )
        if not found:
            raise InputError(f"{name} has no columns. Name another table.")
        types = {column: kind for column, kind, _ in found}
        return cls(database, location, name, relation, types, found[0][2])

    @property
    def in_postgres(self) -> bool:
        return postgres.is_postgres(self.location)

    def column(self, name: str) -> str | None:
        alike = (each for each in self.types if each.lower() == name.strip('"').lower())
        return name if name in self.types else next(alike, None)

    @property
    def batch_column(self) -> str | None:
        """None unless the batch expression is a plain column."""
        return self.column(self.batch_by)

    @property
    def batch(self) -> str:
        """SQL for a row's batch. It is the user's own text, which is in their database's SQL."""
        if column := self.batch_column:
            return sql.ident(column)
        if not self.batch_by:
            return "CAST(NULL AS TEXT)"
        try:
            expression.bind(self.batch_by, {name: name for name in self.types})
        except expression.ExpressionError as error:
            raise InputError(f"--batch-by: {error}") from None
        return f"({self.batch_by})"

    def holding(self, values: Collection[str | None]) -> str:
        """A condition for the rows of these batches."""
        if not self.batch_by:
            return "true" if values else "false"
        given = [value for value in values if value is not None]
        either = [f"{self.batch} IS NULL"] * (None in values)
        if given:
            listed = sql.literals(given)
            either.append(
                f"{self.batch} IN ({listed})" if given[1:] else f"{self.batch} = {listed}"
            )
        return f"({' OR '.join(either)})" if either[1:] else next(iter(either), "false")

    def data_columns(self, declared: Collection[str] = ()) -> list[str]:
        """Without those that only say how a row was loaded, unless a contract declares them."""
        wanted = {name.lower() for name in declared}
        found = [
            name
            for name, kind in self.types.items()
            if name.lower() in wanted
            or not (
                LOADER_COLUMN.match(name) or (name == self.batch_column and kind.lower() != "date")
            )
        ]
        return found or list(self.types)


def location_of(store: Store, database: str) -> str:
    """A file is found from the workspace, and a URL gets any password that was given for it."""
    if "://" in database:
        return store.urls.get(database, database)
    return str(store.root / Path(database).expanduser())


@contextmanager
def opened(location: str, db: sql.Connection, wait: float | None) -> Iterator[Database]:
    with ExitStack() as stack:
        database = when_free(lambda: stack.enter_context(tables.opened(location, db)), wait)
        if postgres.is_postgres(location):
            database.rows(f"SELECT set_config('lock_timeout', '{lock_timeout(wait)}', true)")
        try:
            yield database
        except (duckdb.ProgrammingError, duckdb.DataError) as error:
            raise InputError(f"Cannot read {location}: {first_line(error)}") from None


def lock_timeout(wait: float | None) -> int:
    """In milliseconds. Postgres would take 0 for no limit."""
    return max(round(1000 * (_WAIT if wait is None else wait)), 1)


def when_free(open: Callable[[], Opened], wait: float | None) -> Opened:
    """A loader has a DuckDB file to itself while it writes."""
    deadline = time.monotonic() + lock_timeout(wait) / 1000
    while True:
        try:
            return open()
        except WorkspaceBusy:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
