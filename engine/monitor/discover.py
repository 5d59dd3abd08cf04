"""Finding, in a team's database, the tables to monitor and how each falls into batches."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate

from driftdesk.engine.detect.inputs import HISTORY
from driftdesk.engine.inputs.database import MOST_BATCHES
from driftdesk.engine.inputs.protocol import Cursors, Delivery, no_cursors
from driftdesk.engine.inputs.tables import Rows
from driftdesk.engine.model.errors import InputError, suggest
from driftdesk.engine.model.settings import Monitor
from driftdesk.engine.monitor.reading import copied
from driftdesk.engine.monitor.table import Table, opened
from driftdesk.engine.system import sql
from driftdesk.engine.system.failures import plain_errors

_LOAD_ID = re.compile(r"^_*(dlt_)?(load|batch|run|ingest|etl)\w*_id$", re.IGNORECASE)
_LOAD_TIME = re.compile(r"load|ingest|insert|import|extract|sync|batch|etl|receiv", re.IGNORECASE)
_EVENT_TIME = re.compile(r"creat|event|placed|date|day|time", re.IGNORECASE)
_REJECTS = r"(quarantined?|reject(s|ed|ions)?|errors?|dlq|dead_letters?|invalid|failed|bad)"


def find_batch_by(table: Table) -> str:
    """A load's id, or else a load time, or else a date. Empty if the table has none of them."""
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


def merged_by_dlt(table: Table) -> bool:
    """dlt keeps the settings of its tables beside them."""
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


def find_monitors(location: str, schema: str | None, wait: float | None) -> dict[str, Monitor]:
    """By source: each table that holds data, with its quarantine table if it has one."""
    with plain_errors(), sql.scratch() as db, opened(location, db, wait) as database:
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
        monitors = {}
        for name in sorted(wanted):
            table = Table.named(db, database, location, name)
            # A view repeats a table's rows, and dlt's child tables have no batch of their own.
            if table.stored and "_dlt_parent_id" not in table.types:
                shared = sum(found[other][1] == found[name][1] for other in wanted) > 1
                source = re.sub(r"[^a-z0-9]+", "_", (name if shared else found[name][1]).lower())
                monitors[source if source[0].isalpha() else f"table_{source}"] = Monitor(
                    database=location,
                    table=name,
                    batch_by=find_batch_by(table),
                    quarantine_table=rejects.get(name),
                )
    if not monitors:
        raise InputError("There are no tables there to draft from. Check --from and --schema.")
    return monitors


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

    location: str
    table: str
    batch_by: str | None = None
    """Once it is open, the one that was found."""
    most_rows: int | None = None
    """No earlier batch is read once the latest have this many."""

    @contextmanager
    def open(self, cursors: Cursors = no_cursors) -> Iterator[list[Delivery]]:
        with plain_errors(), sql.scratch() as db:
            with opened(self.location, db, None) as database:
                table = Table.named(db, database, self.location, self.table)
                columns = ", ".join(map(sql.ident, table.data_columns()))
                self.batch_by = find_batch_by(table) if self.batch_by is None else self.batch_by
                table = replace(table, batch_by=self.batch_by)
                values = _latest(table, self.most_rows)
                rows = copied(
                    db,
                    table,
                    f"""SELECT {columns}, CAST({table.batch} AS TEXT) AS _dd_batch
                    FROM {table.relation} WHERE {table.holding(values)}""",
                )
            copy = replace(table, types={"_dd_batch": "VARCHAR"}, batch_by="_dd_batch")
            # Only the latest stand in for history, so the others can be one sample.
            groups = [values[:-HISTORY], *([value] for value in values[-HISTORY:])]
            yield [
                Delivery(
                    Rows(db, f"(SELECT {columns} FROM {rows} WHERE {copy.holding(group)})"),
                    name=f"{self.table} {group[-1]}" if self.batch_by else self.table,
                )
                for group in groups
                if group
            ]


def _latest(table: Table, most_rows: int | None) -> list[str | None]:
    """Oldest first."""
    found = table.database.rows(
        f"""SELECT CAST(batch AS TEXT) AS value, count(*)
        FROM (SELECT {table.batch} AS batch FROM {table.relation}) q
        GROUP BY batch ORDER BY batch DESC NULLS LAST LIMIT {MOST_BATCHES}"""
    )
    if not found:
        raise InputError(f"{table.name} has no rows to draft from. Try again once it has some.")
    later = accumulate((rows for _, rows in found), initial=0)
    pairs = zip(found, later, strict=False)
    return [value for (value, _), rows in pairs if not most_rows or rows < most_rows][::-1]
