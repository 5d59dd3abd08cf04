"""The one reader of a user's own table: its columns, its batches and their rows."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from driftdesk.engine.inputs import databases
from driftdesk.engine.inputs.databases import Database, Rows
from driftdesk.engine.inputs.postgres_table import Postgres
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.system import sql

LOADER_COLUMN = re.compile(r"_(dlt|airbyte|fivetran|sdc)_", re.IGNORECASE)
"""Matches the columns that a loader adds for itself."""
BATCH_COLUMN = "_dd_batch"
"""In a copy of some batches, the column that has the value of the batch expression, as text."""
MOST_BATCHES = 100_000
_POSITION = "_dd_position"


class Checksum(NamedTuple):
    """The number of a batch's rows, and the sum of their hashes, which ignores their order."""

    rows: int
    total: str


@dataclass(frozen=True)
class UserTable:
    """A table or a view in an open database."""

    db: sql.Connection
    """The connection that copies of its rows are made in."""
    database: Database
    name: str
    relation: str
    types: dict[str, str]
    """The type of each column, as its own database spells it."""
    stored: bool
    """False for a view or a parent of other tables, whose changes the database does not count."""
    batch_by: str = ""
    """The expression whose values divide it into batches. Empty where it is one batch."""

    @classmethod
    def named(cls, db: sql.Connection, database: Database, name: str) -> Self:
        relation = databases.relation_of(database, name)
        own = sql.literal(relation)
        if not isinstance(database, Postgres):
            quoted = """concat('"', replace({}, '"', '""'), '"')""".format
            stored = f"""duckdb_tables() WHERE database_name = current_database()
                AND {quoted("schema_name")} || '.' || {quoted("table_name")} = {own}"""
            types = databases.column_types(db, relation)
            return cls(db, database, name, relation, types, sql.exists(db, stored))
        found = database.rows(
            f"""SELECT attname, format_type(atttypid, atttypmod),
                relkind IN ('p', 'm') OR (relkind = 'r' AND NOT relhassubclass)
            FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
            WHERE attrelid = {own}::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
        )
        if not found:
            raise InputError(f"{name} has no columns. Name another table.")
        types = {column: kind for column, kind, _ in found}
        return cls(db, database, name, relation, types, found[0][2])

    @property
    def in_postgres(self) -> bool:
        return isinstance(self.database, Postgres)

    def column(self, name: str) -> str | None:
        """Find the column of this name, which may be quoted or in another case."""
        alike = (column for column in self.types if column.lower() == name.strip('"').lower())
        return name if name in self.types else next(alike, None)

    @property
    def batch_column(self) -> str | None:
        """The column that is the batch expression, or None if the expression is more than that."""
        return self.column(self.batch_by)

    @property
    def position(self) -> str:
        """SQL for a row's place in a copy, from 0. A column named `rowid` hides DuckDB's own."""
        return _POSITION if self.column("rowid") else "rowid"

    @cached_property
    def batch(self) -> str:
        """SQL for a row's batch, which the table's own database has accepted."""
        if column := self.batch_column:
            return sql.ident(column)
        if not self.batch_by:
            return "CAST(NULL AS TEXT)"
        batch = f"({self.batch_by})"
        try:
            # A WHERE clause takes only an expression about one row.
            self.database.check(
                f"""SELECT CAST({batch} AS TEXT) FROM {self.relation}
                WHERE CASE {self.batch_by} WHEN NULL THEN true END LIMIT 0"""
            )
        except InputError as error:
            raise InputError(
                f"--batch-by: {str(error).rstrip('.')}. Give one expression over the columns of"
                f" {self.name}, in its database's SQL."
            ) from None
        return batch

    def holding(self, values: Collection[str | None]) -> str:
        """Return a condition for the rows of the batches with these values."""
        if not self.batch_by:
            return "true" if values else "false"
        given = [value for value in values if value is not None]
        conditions = [f"{self.batch} IS NULL"] if None in values else []
        if len(given) == 1:
            conditions.append(f"{self.batch} = {sql.literal(given[0])}")
        elif given:
            conditions.append(sql.one_of(self.batch, given))
        if len(conditions) > 1:
            return f"({' OR '.join(conditions)})"
        return conditions[0] if conditions else "false"

    def data_columns(self, declared: Collection[str] = ()) -> list[str]:
        """List the columns but those that only say how a row was loaded and are not `declared`."""
        wanted = {name.lower() for name in declared}

        def says_how_loaded(name: str) -> bool:
            names_the_batch = name == self.batch_column and self.types[name].lower() != "date"
            return names_the_batch or bool(LOADER_COLUMN.match(name))

        found = [name for name in self.types if name.lower() in wanted or not says_how_loaded(name)]
        return found or list(self.types)

    def checksums(self, row_hash: str, where: str = "true") -> dict[str | None, Checksum]:
        """Sum `row_hash` over each batch, in the order of their values. A row is `_dd_row`."""
        found = self.database.rows(
            f"""SELECT CAST(batch AS TEXT) AS value, count(*), CAST(sum(hashed) AS TEXT) FROM (
                SELECT {self.batch} AS batch, {row_hash} AS hashed
                FROM {self.relation} _dd_row WHERE {where}) q
            GROUP BY batch ORDER BY batch NULLS FIRST LIMIT {MOST_BATCHES + 1}"""
        )
        if len(found) > MOST_BATCHES:
            raise InputError(
                f"{self.batch_by} has over {MOST_BATCHES:,} values. Batch by day, or by load."
            )
        return {value: Checksum(rows, total) for value, rows, total in found}

    def copy(self, query: str) -> "UserTable":
        """Copy a query's rows to a temporary table, which outlasts the connection to this one."""
        relation = self.database.local(self.db, query)
        if not self.in_postgres:
            relation, rows = sql.unique_name("theirs"), relation
            self.db.execute(f"CREATE TEMP TABLE {relation} AS FROM {rows}")
        types = databases.column_types(self.db, relation)
        types.pop(_POSITION, None)  # In a copy of a copy, the rows have other places.
        local = databases.DuckDB(self.db, self.database.name, {})
        copy = UserTable(self.db, local, self.name, relation, types, stored=True)
        if copy.position == _POSITION:
            self.db.execute(
                f"""CREATE OR REPLACE TEMP TABLE {relation} AS
                SELECT {", ".join(map(sql.ident, types))}, row_number() OVER () - 1 AS {_POSITION}
                FROM {relation}"""
            )
        return copy

    def copy_batches(
        self, values: Collection[str | None], columns: str = "*", clauses: str | None = None
    ) -> "UserTable":
        """Copy these batches in one query, as the batch expression may have no index.

        `clauses` can follow the table's name, to select the same rows in another way.
        """
        if clauses is None:
            clauses = f"WHERE {self.holding(values)}"
        named = f"CAST({self.batch} AS TEXT) AS {BATCH_COLUMN}"
        copy = self.copy(f"SELECT {columns}, {named} FROM {self.relation} {clauses}")
        # A batch goes by the text of its value, so rows with another spelling would be in none.
        spellings = f'SELECT DISTINCT {BATCH_COLUMN} COLLATE "C" FROM {copy.relation}'
        if {*sql.column(self.db, spellings)} - {*values, None}:
            raise InputError(
                f"{self.batch_by} has equal values that are spelt differently, as 1.0 and 1.00 or"
                " a and A can be. Batch by a cast of it, or by lower() of it."
            )
        return replace(copy, batch_by=BATCH_COLUMN)

    def rows(self, columns: Iterable[str], where: str = "true") -> Rows:
        """Offer some rows as the data of a delivery. The table must be in DuckDB."""
        selected = ", ".join(map(sql.ident, columns))
        return Rows(self.db, f"(SELECT {selected} FROM {self.relation} WHERE {where})")

    def drop(self) -> None:
        """Free the memory of a copy."""
        self.db.execute(f"DROP TABLE {self.relation}")
