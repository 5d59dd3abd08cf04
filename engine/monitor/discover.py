"""Finding, in a team's database, the tables to monitor and how each falls into batches."""

import json
import re
from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace

from driftdesk.engine.detect.inputs import HISTORY
from driftdesk.engine.inputs import databases
from driftdesk.engine.inputs.protocol import Delivery, Position
from driftdesk.engine.inputs.table_catalog import Declared, read_declared
from driftdesk.engine.inputs.table_inputs import TableLocation
from driftdesk.engine.inputs.user_table import UserTable
from driftdesk.engine.model.errors import DriftdeskError, InputError, suggest
from driftdesk.engine.model.settings import Monitor
from driftdesk.engine.system import sql
from driftdesk.engine.system.failures import plain_errors

_LOAD_ID = re.compile(r"^_*(dlt_)?(load|batch|run|ingest|etl)\w*_id$", re.IGNORECASE)
_LOAD_TIME = re.compile(r"load|ingest|insert|import|extract|sync|batch|etl|receiv", re.IGNORECASE)
_EVENT_TIME = re.compile(r"creat|event|placed|date|day|time", re.IGNORECASE)
_REJECTS = r"(quarantined?|reject(s|ed|ions)?|errors?|dlq|dead_letters?|invalid|failed|bad)"


def find_batch_by(table: UserTable) -> str:
    """Choose a batch expression: a load's id, or else a load time, or else a date, or none."""
    times = [n for n, kind in table.types.items() if kind.lower().startswith(("date", "timestamp"))]
    ranked = [
        *sorted(filter(_LOAD_ID.match, table.types), key=lambda name: name != "_dlt_load_id"),
        *filter(_LOAD_TIME.search, times),
        *filter(_EVENT_TIME.search, times),
        *times,
    ]
    for name in dict.fromkeys(ranked):
        column = name if re.fullmatch(r"[a-z_][a-z0-9_]*_[a-z0-9_]*", name) else sql.ident(name)
        day = f"CAST({column} AS DATE)" if name in times else column
        [(rows, filled, values, days)] = table.database.rows(
            f"""SELECT count(*), count({column}), count(DISTINCT {column}), count(DISTINCT {day})
            FROM (SELECT {column} FROM {table.relation} LIMIT 100000) q"""
        )
        # A birthday or a due date is no batch, nor is a value that only a few rows share.
        if filled < 0.9 * rows:
            continue
        stamped = name not in times or bool(_LOAD_TIME.search(name))
        shared = 10 * values <= rows or name == "_dlt_load_id" or not rows
        if shared and (stamped or table.types[name].lower() == "date"):
            return name
        if name in times and (stamped or 10 * days <= rows):
            return day
    return ""


def merged_by_dlt(table: UserTable) -> bool:
    """Tell whether dlt merges into the table, from the settings that it keeps beside it."""
    schema, name = _parts(table.relation)
    versions = f"{sql.ident(schema)}.{sql.ident('_dlt_version')}"
    if versions not in table.database.relations().values():
        return False
    if table.in_postgres:
        allowed = f"SELECT has_table_privilege({sql.literal(versions)}, 'SELECT')"
        if not table.database.rows(allowed)[0][0]:
            return False
    found = table.database.rows(
        f'SELECT "schema" FROM {versions} ORDER BY inserted_at DESC LIMIT 1'
    )
    settings = json.loads(found[0][0])["tables"].get(name, {}) if found else {}
    return settings.get("write_disposition") == "merge"


def find_monitors(
    location: str, schema: str | None, wait: float | None
) -> dict[str, Monitor | DriftdeskError]:
    """Make a source of each table that holds data, with its quarantine table if it has one.

    A source whose tables cannot be read has the error in place of its settings.
    """
    with plain_errors(), sql.scratch() as db, databases.opened(location, db, wait) as database:
        names = {relation: name for name, relation in reversed(database.relations().items())}
        found = {name: _parts(relation) for relation, name in reversed(names.items())}
        schemas = {own for own, _ in found.values()}
        if schema and schema not in schemas:
            raise InputError(f"The database has no schema {schema!r}. {suggest(schema, schemas)}")
        rejects = {name: own for name in found if (own := _quarantine_of(name, found))}
        wanted = [
            name
            for name, (own, table) in found.items()
            if (own == schema if schema else own.removesuffix("_staging") not in schemas - {own})
            and not table.startswith("_")
            and name not in rejects.values()
        ]
    monitors: dict[str, Monitor | DriftdeskError] = {}
    for name in sorted(wanted):
        shared = sum(found[other][1] == found[name][1] for other in wanted) > 1
        source = re.sub(r"[^a-z0-9]+", "_", (name if shared else found[name][1]).lower())
        source = source if source[0].isalpha() else f"table_{source}"
        try:
            if monitor := _monitor_of(TableLocation(location, name, wait), rejects.get(name)):
                monitors[source] = monitor
        except DriftdeskError as error:
            monitors[source] = error
    if not monitors:
        raise InputError("There are no tables there to draft from. Check --from and --schema.")
    return monitors


def _monitor_of(location: TableLocation, rejects: str | None) -> Monitor | None:
    """Each table has its own connection, as an error ends all reading in a Postgres transaction."""
    with sql.scratch() as db, location.opened(db) as table:
        # A view repeats a table's rows, and dlt's child tables have no batch of their own.
        if not table.stored or "_dlt_parent_id" in table.types:
            return None
        if rejects:
            table.database.rows(f"SELECT * FROM {table.database.relations()[rejects]} LIMIT 0")
        return Monitor(
            database=location.database,
            table=location.table,
            batch_by=find_batch_by(table),
            quarantine_table=rejects,
        )


def _parts(relation: str) -> tuple[str, str]:
    schema, table = re.findall(r'"((?:[^"]|"")*)"', relation)
    return schema.replace('""', '"'), table.replace('""', '"')


def _quarantine_of(name: str, found: Mapping[str, tuple[str, str]]) -> str | None:
    schema, table = found[name]
    beside = re.compile(rf"{re.escape(table)}_+{_REJECTS}|{_REJECTS}_+{re.escape(table)}", re.I)
    for other, (own, called) in found.items():
        apart = own != schema and called == table and re.fullmatch(_REJECTS, own, re.I)
        if apart or (own == schema and beside.fullmatch(called)):
            return other
    return None


@dataclass
class TableSamples:
    """A table's batches, to draft a contract from, without its loader's own columns."""

    location: TableLocation
    batch_by: str | None = None
    """After a poll, the expression that was given or found."""
    most_rows: int | None = None
    """No earlier batch is read once the latest ones have this many rows."""

    def declared(self) -> Declared:
        """Return what the database's catalog says of the table."""
        with sql.scratch() as db, self.location.opened(db) as table:
            self.batch_by = find_batch_by(table) if self.batch_by is None else self.batch_by
            return read_declared(replace(table, batch_by=self.batch_by))

    def poll(self, position: Position) -> Generator[Delivery, None, None]:
        with plain_errors(), sql.scratch() as db:
            with self.location.opened(db) as table:
                columns = table.data_columns()
                self.batch_by = find_batch_by(table) if self.batch_by is None else self.batch_by
                table = replace(table, batch_by=self.batch_by)
                values = _latest(table, self.most_rows)
                copy = table.copy_batches(values, ", ".join(map(sql.ident, columns)))
            # Only the latest stand in for history, so the others can be one sample.
            for group in [values[:-HISTORY], *([value] for value in values[-HISTORY:])]:
                if group:
                    name = f"{table.name} {group[-1]}" if self.batch_by else table.name
                    yield Delivery(copy.rows(columns, copy.holding(group)), name=name)


def _latest(table: UserTable, most_rows: int | None) -> list[str | None]:
    """Return the values of the latest batches, oldest first."""
    if not (found := table.checksums("0")):
        raise InputError(f"{table.name} has no rows to draft from. Try again once it has some.")
    values, rows = list[str | None](), 0
    for value, checksum in reversed(found.items()):
        if most_rows and rows >= most_rows:
            break
        values.append(value)
        rows += checksum.rows
    return values[::-1]
