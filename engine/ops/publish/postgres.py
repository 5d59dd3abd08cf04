"""A copy in a Postgres table. Its rows and its mark change in one transaction."""

from pathlib import Path

from driftdesk.engine.ledger import moves
from driftdesk.engine.ledger.publications import LandedBatch
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.ops.publish.protocol import Change, Mark, not_ours
from driftdesk.engine.system import postgres, sql
from driftdesk.engine.system.sql import ident

_MARKS = "_driftdesk_published"
_LONGEST_NAME = 63
_TYPES = {"VARCHAR": "text", "DOUBLE": "double precision"}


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
        connection.execute("SET lock_timeout = '5s'")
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
        # Postgres cannot store the character 0.
        columns = ", ".join(
            f"replace({ident(name)}, chr(0), chr(65533))" if kind == "VARCHAR" else ident(name)
            for name, kind in change.mark.columns.items()
        )
        rows = f"SELECT {columns} FROM {change.table}"
        if change.since is not None:
            rows += f" WHERE _commit > {change.since:d} OR {sql.one_of('_batch', self._damaged)}"
            _, left = moves.since(change.source, change.since, "landed")
            _to_csv(db, f"SELECT _batch, _row FROM {left}", self._gone)
        return _to_csv(db, rows, self._rows)

    def commit(self, db: sql.Connection, change: Change) -> None:
        execute = self._connection.execute
        columns = change.mark.columns
        if change.since is None:
            before = self.mark.columns if self.mark else {}
            view = self._current
            was_snapshot = self.mark and self.mark.snapshot
            if was_snapshot and not (change.mark.snapshot and before.items() <= columns.items()):
                execute(f"DROP VIEW IF EXISTS {view}")
            self._reset_table(columns)
            if change.mark.snapshot:
                execute(
                    f"""CREATE OR REPLACE VIEW {view} AS SELECT * FROM {self._table}
                    WHERE _batch = (SELECT mark::json ->> 'latest' FROM {self._marks}
                        WHERE source = {sql.literal(self._source)})"""
                )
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
        self._copy(f"{self._table} ({', '.join(map(ident, columns))})", self._rows)
        execute(
            f"""INSERT INTO {self._marks} VALUES ({sql.literal(self._source)},
                {sql.literal(change.mark.model_dump_json())})
            ON CONFLICT (source) DO UPDATE SET mark = excluded.mark"""
        )
        self._connection.commit()

    def _reset_table(self, columns: dict[str, str]) -> None:
        """Leave an empty table with these columns. One that exists keeps its grants and views."""
        execute = self._connection.execute
        table = self._table
        long = [name for name in (self._source, *columns) if len(name.encode()) > _LONGEST_NAME]
        if long:
            raise DriftdeskError(
                f"Postgres cuts the name {long[0]} to {_LONGEST_NAME} bytes. Give the contract a"
                " shorter one, with this as its alias."
            )
        types = {name: _TYPES.get(kind, kind) for name, kind in columns.items()}
        if not self.mark:
            # Asking first, since even IF NOT EXISTS needs the right to create.
            if not self._exists(ident(self._schema), "to_regnamespace"):
                execute(f"CREATE SCHEMA {ident(self._schema)}")
            execute(
                f"CREATE TABLE IF NOT EXISTS {self._marks} (source text PRIMARY KEY, mark text)"
            )
            listed = ", ".join(f"{ident(name)} {kind}" for name, kind in types.items())
            execute(f"CREATE TABLE {table} ({listed}, PRIMARY KEY (_batch, _row))")
            return
        execute(f"DELETE FROM {table}")  # After TRUNCATE, an older snapshot would see no rows.
        before = self.mark.columns
        for name in before.keys() - columns.keys():
            execute(f"ALTER TABLE {table} DROP {ident(name)}")
        for name, kind in types.items():
            if name not in before:
                execute(f"ALTER TABLE {table} ADD {ident(name)} {kind}")
            elif before[name] != columns[name]:
                execute(f"ALTER TABLE {table} ALTER {ident(name)} TYPE {kind} USING NULL")

    def _copy(self, target: str, path: Path) -> None:
        statement = f"COPY {target} FROM STDIN (FORMAT csv)"
        with self._connection.cursor().copy(statement) as copy, path.open("rb") as file:
            while block := file.read(2**20):
                copy.write(block)


def _to_csv(db: sql.Connection, query: str, path: Path) -> int:
    """Write a query's rows as CSV for Postgres, and return how many there were.

    Every value is quoted, which is how Postgres tells empty text from null.
    """
    options = "FORMAT csv, HEADER false, FORCE_QUOTE *, USE_TMP_FILE false"
    return int(sql.scalar(db, f"COPY ({query}) TO {sql.literal(str(path))} ({options})"))
