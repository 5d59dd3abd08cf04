"""A copy in a Postgres table. Its rows and its mark change in one transaction."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from driftdesk.engine.ledger import moves
from driftdesk.engine.ledger.publications import LandedBatch
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.ops.publish import postgres_views
from driftdesk.engine.ops.publish.protocol import Change, Mark, not_ours
from driftdesk.engine.system import postgres, sql
from driftdesk.engine.system.sql import ident

_MARKS = "_driftdesk_published"
_LONGEST_NAME = 63
_TYPES = {"VARCHAR": "text", "DOUBLE": "double precision"}
_SYSTEM_COLUMNS = {"cmax", "cmin", "ctid", "tableoid", "xmax", "xmin"}


class PostgresTable:
    def __init__(
        self, connection: postgres.Connection, schema: str, source: str, staging: Path
    ) -> None:
        self._connection = connection
        self._schema = schema
        self._source = source
        self._table = f"{ident(schema)}.{ident(source)}"
        self._marks = f"{ident(schema)}.{ident(_MARKS)}"
        self._current = f"{ident(schema)}.{ident(f'{source}_current')}"
        self._rows = staging / "rows.csv"
        self._gone = staging / "gone.csv"
        self._damaged: list[str] = []
        # A load must not wait long behind a reader's lock.
        connection.execute("SET LOCAL lock_timeout = '5s'")
        connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [self._table])
        self.mark: Mark | None = None
        if self._exists(self._table):
            query = f"SELECT mark FROM {self._marks} WHERE source = {sql.literal(source)}"
            found = self._exists(self._marks) and connection.execute(query).fetchone()
            if not found:
                raise not_ours(f"The table {schema}.{source}")
            self.mark = Mark.model_validate_json(found[0])

    def _exists(self, name: str, lookup: str = "to_regclass") -> bool:
        return bool(self._connection.execute(f"SELECT {lookup}(%s)::text", [name]).fetchone()[0])

    def damage(self, batches: list[LandedBatch], *, count_rows: bool) -> list[str]:
        rows = f"FROM {self._table} WHERE _batch = wanted.name"
        differs = f"NOT EXISTS (SELECT {rows} OFFSET 0)"  # OFFSET keeps it a look-up in the index.
        if count_rows:
            differs = f"wanted.size <> (SELECT count(*) {rows})"
        found = self._connection.execute(
            "SELECT name FROM unnest(%s::text[], %s::bigint[]) wanted(name, size)"
            f" WHERE {differs.replace('%', '%%')}",
            [[batch.name for batch in batches], [batch.rows for batch in batches]],
        )
        self._damaged = [name for (name,) in found]
        return [f"rows of {name}" for name in self._damaged]

    def stage(self, db: sql.Connection, change: Change) -> int:
        columns = ", ".join(
            _storable(ident(name), kind) for name, kind in change.mark.columns.items()
        )
        rows = f"SELECT {columns} FROM {change.table}"
        if change.since is not None:
            rows += f" WHERE _commit > {change.since:d} OR {sql.one_of('_batch', self._damaged)}"
            _, left = moves.since(change.source, change.since, "landed")
            _to_csv(db, f"SELECT _batch, _row FROM {left}", self._gone)
        return _to_csv(db, rows, self._rows)

    def commit(self, db: sql.Connection, change: Change) -> None:
        execute = self._connection.execute
        columns, is_new = _columns_there(change.mark.columns), False
        if change.since is None:
            latest = f"""SELECT * FROM {self._table} WHERE _batch = (SELECT mark::json ->> 'latest'
                FROM {self._marks} WHERE source = {sql.literal(self._source)})"""
            if self.mark and self.mark.snapshot and not change.mark.snapshot:
                execute(f"DROP VIEW IF EXISTS {self._current}")
            is_new = self._reset_table(columns, latest)
            if change.mark.snapshot:
                execute(f"CREATE OR REPLACE VIEW {self._current} AS {latest}")
        elif self._gone.stat().st_size:
            execute("CREATE TEMP TABLE gone (_batch text, _row bigint) ON COMMIT DROP")
            self._copy("gone", self._gone)
            execute("ANALYZE gone")
            execute(
                f"""DELETE FROM {self._table} t USING gone g
                WHERE t._batch = g._batch AND t._row = g._row"""
            )
        if self._damaged:
            execute(f"DELETE FROM {self._table} WHERE _batch IN ({sql.literals(self._damaged)})")
        # New storage is empty to a reader with an older snapshot, unless its rows are frozen.
        self._copy(f"{self._table} ({', '.join(map(ident, columns))})", self._rows, frozen=is_new)
        execute(
            f"""INSERT INTO {self._marks} VALUES ({sql.literal(self._source)},
                {sql.literal(change.mark.model_dump_json())})
            ON CONFLICT (source) DO UPDATE SET mark = excluded.mark"""
        )
        self._connection.commit()

    def _reset_table(self, types: dict[str, str], latest: str) -> bool:
        """Leave an empty table with these columns, and tell whether its storage is new.

        One that exists keeps its grants and views. `latest` is the query of a snapshot's view.
        """
        execute = self._connection.execute
        table = self._table
        if len(self._source) > _LONGEST_NAME:
            raise DriftdeskError(
                f"Postgres cuts the name {self._source} to {_LONGEST_NAME} bytes. Give the source a"
                " shorter one."
            )
        if not self.mark:
            # Asking first, since even IF NOT EXISTS needs the right to create.
            if not self._exists(ident(self._schema), "to_regnamespace"):
                execute(f"CREATE SCHEMA {ident(self._schema)}")
            execute(
                f"CREATE TABLE IF NOT EXISTS {self._marks} (source text PRIMARY KEY, mark text)"
            )
            listed = ", ".join(f"{ident(name)} {kind}" for name, kind in types.items())
            execute(f"CREATE TABLE {table} ({listed}, PRIMARY KEY (_batch, _row))")
            return True
        before = _columns_there(self.mark.columns)
        changed = [name for name, kind in before.items() if types.get(name) != kind]
        retyped = [name for name in changed if name in types]
        with postgres_views.set_aside(self._connection, table, changed, {self._current: latest}):
            execute(f"DELETE FROM {table}")  # Unlike TRUNCATE, this keeps no reader waiting.
            for name in before.keys() - types.keys():
                execute(f"ALTER TABLE {table} DROP {ident(name)}")
            for name, kind in types.items():
                if name not in before:
                    execute(f"ALTER TABLE {table} ADD {ident(name)} {kind}")
                elif name in retyped:
                    execute(f"ALTER TABLE {table} ALTER {ident(name)} TYPE {kind} USING NULL")
        if retyped:
            execute(f"TRUNCATE {table}")  # Only then can COPY freeze its rows.
        return bool(retyped)

    def _copy(self, target: str, path: Path, *, frozen: bool = False) -> None:
        statement = f"COPY {target} FROM STDIN (FORMAT csv, FREEZE {frozen})"
        with self._connection.cursor().copy(statement) as copy, path.open("rb") as file:
            while block := file.read(2**20):
                copy.write(block)


def _columns_there(columns: Mapping[str, str]) -> dict[str, str]:
    """Give each column a name and a type that Postgres takes, in the same order."""
    found: dict[str, str] = {}
    for name, kind in columns.items():
        own = name
        while own in _SYSTEM_COLUMNS or (own != name and own in columns):
            own += "_"
        if len(own.encode()) > _LONGEST_NAME:
            end = "_" + hashlib.sha256(name.encode()).hexdigest()[:8]
            own = own.encode()[: _LONGEST_NAME - len(end)].decode(errors="ignore") + end
        found[own] = _TYPES.get(kind, kind)
    return found


def _storable(column: str, kind: str) -> str:
    """Return SQL for a column's values, less the character 0 and JSON's trailing commas."""
    if kind == "VARCHAR":
        return f"replace({column}, chr(0), chr(65533))"
    if kind != "JSON":
        return column
    text = f"{column}::VARCHAR"
    strict = rf"""regexp_replace({text}, '("(?:[^"\\]|\\.)*")|,\s*([}}\]])', '\1\2', 'g')"""
    # An escaped backslash is spelt another way first, so that it does not seem to start an escape.
    strict = rf"replace(replace({strict}, '\\', '\u005c'), '\u0000', '\ufffd')"
    return rf"if(regexp_matches({text}, '\\u0000|,\s*[}}\]]'), {strict}, {text})"


def _to_csv(db: sql.Connection, query: str, path: Path) -> int:
    """Write a query's rows as CSV for Postgres, and return how many there were.

    Every value is quoted, which is how Postgres tells empty text from null.
    """
    options = "FORMAT csv, HEADER false, FORCE_QUOTE *, USE_TMP_FILE false"
    return int(sql.scalar(db, f"COPY ({query}) TO {sql.literal(str(path))} ({options})"))
