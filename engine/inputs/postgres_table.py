"""Rows from Postgres, copied to DuckDB as text and given their types without loss."""

import tempfile
import time
from collections.abc import Sequence
from typing import Any

from driftdesk.engine.model.errors import InputError
from driftdesk.engine.system import postgres, sql

_TYPES = {
    "bool": "BOOLEAN",
    "int2": "SMALLINT",
    "int4": "INTEGER",
    "int8": "BIGINT",
    "float4": "FLOAT",
    "float8": "DOUBLE",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "timestamptz": "TIMESTAMPTZ",
    "json": "JSON",
    "jsonb": "JSON",
}
_WIDEST = 38


class Postgres:
    """A connection that reads one snapshot, and writes nothing."""

    def __init__(
        self, connection: postgres.Connection, wait: float | None = None, zone: str | None = None
    ) -> None:
        self._connection, self._wait = connection, wait
        self.name = str(connection.info.dbname)
        self.zone = zone or str(connection.info.parameter_status("TimeZone"))
        self._begin()

    def _begin(self) -> None:
        self._connection.rollback()
        postgres.begin(self._connection, self._wait)
        # With row_security off, a query fails where a policy could have hidden rows from it.
        # Compiling the search for a cursor's range would take longer than running it.
        self._connection.execute(
            f"""SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;
            SET LOCAL row_security = off; SET LOCAL jit = off;
            SET LOCAL TimeZone = {sql.literal(self.zone)}"""
        )

    def lock(self, relations: Sequence[str]) -> None:
        """Wait for any loader that is replacing these tables, and only then take the snapshot.

        To a snapshot from before its commit, a table that was truncated or swapped looks empty.
        """
        kinds = {
            relation: self.rows(
                f"SELECT relkind FROM pg_class WHERE oid = to_regclass({sql.literal(relation)})"
            )
            for relation in relations
        }
        # LOCK refuses materialized views and foreign tables, for which a query does the waiting.
        unlockable = [name for name, kind in kinds.items() if kind in ([("m",)], [("f",)])]
        for relation in unlockable:
            self.rows(f"SELECT FROM {relation} LIMIT 0")
        self._lock_all([name for name in kinds if name not in unlockable])
        if all(map(self._shows_every_row, relations)):
            self._connection.execute("SET LOCAL row_security = on")

    def _lock_all(self, relations: list[str]) -> None:
        """Never wait for one table while holding another, as a deadlock could end the loader."""
        from psycopg.errors import LockNotAvailable

        deadline = time.monotonic() + postgres.lock_timeout(self._wait) / 1000
        while True:
            self._begin()
            try:
                for position, relation in enumerate(relations):
                    waiting = "NOWAIT" if position else ""
                    self._connection.execute(f"LOCK {relation} IN ACCESS SHARE MODE {waiting}")
                return
            except LockNotAvailable:
                if time.monotonic() >= deadline:
                    raise
                relations = [*relations[1:], relations[0]]

    def _shows_every_row(self, relation: str) -> bool:
        """Tell whether this is a table whose policies, if it has any, hide nothing from us."""
        found = self.rows(
            f"""SELECT relkind <> 'v' AND (NOT row_security_active(c.oid) OR (
                SELECT bool_or(polpermissive AND passes) AND bool_and(polpermissive OR passes)
                FROM pg_policy, LATERAL (SELECT pg_get_expr(polqual, polrelid) = 'true') p(passes)
                WHERE polrelid = c.oid AND polcmd IN ('r', '*') AND EXISTS (
                    SELECT FROM unnest(polroles) r
                    WHERE CASE WHEN r = 0 THEN true ELSE pg_has_role(r, 'USAGE') END)))
            FROM pg_class c WHERE oid = {sql.literal(relation)}::regclass"""
        )
        return found == [(True,)]

    def check(self, query: str) -> None:
        from psycopg import DataError, NotSupportedError, ProgrammingError, errors

        try:
            # For a binary result the query is sent in the way that allows only one statement.
            self._connection.execute(query, binary=True)
        except errors.InsufficientPrivilege:
            raise
        except (ProgrammingError, DataError, NotSupportedError) as error:
            raise InputError(str(error).partition("\n")[0]) from None

    def relations(self) -> dict[str, str]:
        """Map each name that a user may give a table or a view to its quoted SQL name."""
        found = self.rows(
            """SELECT nspname, relname, pg_table_is_visible(c.oid)
            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
                AND nspname !~ '^pg_' AND nspname <> 'information_schema'"""
        )
        relations = {}
        for schema, name, visible in found:
            quoted = f"{sql.ident(schema)}.{sql.ident(name)}"
            if visible:
                relations[name] = quoted
            relations[f"{schema}.{name}"] = quoted
        return relations

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return list(self._connection.execute(query).fetchall())

    def finish(self) -> None:
        self._connection.close()

    def local(self, db: sql.Connection, query: str) -> str:
        """Copy a Postgres query's rows to a temporary table in DuckDB, and return its name."""
        columns = self._connection.execute(f"SELECT * FROM ({query}) q LIMIT 0").description
        listed = ", ".join(str(column.type_code) for column in columns)
        # Arrays and composite values travel as JSON.
        kinds = dict(
            self.rows(
                f"""SELECT oid, CASE WHEN typcategory IN ('A', 'C') THEN 'nested' ELSE typname END
                FROM pg_type WHERE oid IN ({listed})"""
            )
        )
        forms = {"nested": "to_json({})", "money": "{}::numeric"}
        sent = [forms.get(kinds[c.type_code], "{}").format(sql.ident(c.name)) for c in columns]
        texts = self._copy(db, f"SELECT 0, {', '.join(sent)} FROM ({query}) q", len(columns))
        typed = ", ".join(
            f"{_typed(db, texts, f'c{n}', kinds[c.type_code], c)} AS {sql.ident(c.name)}"
            for n, c in enumerate(columns, 1)
        )
        table = sql.unique_name("theirs")
        db.execute(f"CREATE TEMP TABLE {table} AS SELECT {typed} FROM {texts}; DROP TABLE {texts}")
        return table

    def _copy(self, db: sql.Connection, query: str, width: int) -> str:
        """Copy a query's rows to a temporary table of text, and return its name.

        The query's first column is filler, so that no row is a blank line.
        """
        table = sql.unique_name("texts")
        names = [f"c{n}" for n in range(width + 1)]
        with tempfile.NamedTemporaryFile(prefix="driftdesk-") as file:
            longest = 2**21
            with self._connection.cursor().copy(f"COPY ({query}) TO STDOUT (FORMAT csv)") as copy:
                for row in copy:
                    longest = max(longest, file.write(row))
            file.flush()
            db.execute(
                f"""CREATE TEMP TABLE {table} AS FROM read_csv({sql.literal(file.name)},
                    columns = {dict.fromkeys(names, "VARCHAR")}, auto_detect = false,
                    header = false, delim = ',', quote = '"', escape = '"', new_line = '\\n',
                    allow_quoted_nulls = false, parallel = false, max_line_size = {2 * longest})"""
            )
        return table


def _typed(db: sql.Connection, texts: str, text: str, kind: str, column: Any) -> str:
    """Return SQL that gives a column of text the DuckDB type for its Postgres type.

    A column with a value that its type cannot hold stays text, for the gate to check.
    """
    if kind == "bytea":
        return f"unhex({text}[3:])"
    target = _TYPES.get("json" if kind == "nested" else kind)
    otherwise = text
    if kind in ("date", "timestamp", "timestamptz"):
        # DuckDB ignores an era at the end, and would read 44 BC as AD 44.
        text = (
            f"if(suffix({text}, ' BC'), regexp_replace({text}[:-4], '^\\S+', '\\0 (BC)'), {text})"
        )
    if kind in ("numeric", "money"):
        target = _decimal(db, texts, text, column)
        otherwise = f"{text}::JSON"
    if target and not sql.exists(
        db, f"{texts} WHERE {text} IS NOT NULL AND try_cast({text} AS {target}) IS NULL"
    ):
        return f"{text}::{target}"
    return otherwise


def _decimal(db: sql.Connection, texts: str, text: str, column: Any) -> str | None:
    if column.precision and 0 <= column.scale <= column.precision <= _WIDEST:
        return f"DECIMAL({column.precision}, {column.scale})"
    scale = sql.scalar(db, f"SELECT max(length(split_part({text}, '.', 2))) FROM {texts}") or 0
    return f"DECIMAL({_WIDEST}, {scale})" if scale <= _WIDEST else None
