"""Reading some batches of a table into temporary files, for the gate."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.matching import match_columns
from driftdesk.engine.gate.run import Part
from driftdesk.engine.inputs.tables import Rows
from driftdesk.engine.monitor import digests
from driftdesk.engine.monitor.digests import Digests
from driftdesk.engine.monitor.table import Table
from driftdesk.engine.system import sql

TEXTS = "_dd_texts"


@dataclass(frozen=True)
class Reading:
    """One batch, as its table has it now."""

    part: Part
    digests: Digests
    repeats: str | None
    """A table of `_row`, `key` and `owner`, for the rows whose key an earlier row has."""
    texts: str | None = None
    """A table of `_row`, and a list of its columns as their own database prints them."""


def columns_of(table: Table, contract: Contract) -> dict[str, str]:
    """The column of each field that the table has."""
    matched = match_columns(contract, table.types, header=True)
    return {field: names[0] for field, names in matched.items() if names}


def key_of(table: Table, contract: Contract) -> list[str]:
    columns = columns_of(table, contract)
    return [columns[name] for name in contract.key] if columns.keys() >= {*contract.key} else []


def data_columns(table: Table, contract: Contract) -> list[str]:
    matched = match_columns(contract, table.types, header=True)
    return table.data_columns([name for names in matched.values() for name in names])


def texts_of(table: Table) -> str:
    return f"ARRAY[{', '.join(f'CAST({sql.ident(name)} AS TEXT)' for name in table.types)}]"


def local_texts(table: Table) -> str:
    """SQL for that list in a copy, to which an array from Postgres has come as JSON."""
    return f"""from_json({TEXTS}, '["VARCHAR"]')""" if table.in_postgres else TEXTS


def copied(db: sql.Connection, table: Table, query: str) -> str:
    """The query's rows in a temporary table, which outlasts the connection to their database."""
    relation, copy = table.database.local(db, query), sql.unique_name("theirs")
    if table.in_postgres:
        return relation
    db.execute(f"CREATE TEMP TABLE {copy} AS FROM {relation}")
    return copy


def write_part(db: sql.Connection, rows: str, columns: Sequence[str], folder: Path) -> Path:
    path = folder / f"{sql.unique_name('rows')}.arrow"
    chosen = Rows(db, f"(SELECT {', '.join(map(sql.ident, columns))} FROM {rows})")
    reader = pa.RecordBatchReader.from_stream(chosen)
    with pa.ipc.new_stream(str(path), reader.schema) as writer:
        for chunk in reader:
            writer.write_batch(chunk)
    return path


def read_batches(
    db: sql.Connection,
    table: Table,
    contract: Contract,
    values: Collection[str | None],
    folder: Path,
    *,
    texts: bool = False,
) -> dict[str | None, Reading]:
    """One query reads them all, as the batch column may have no index."""
    if not values:
        return {}
    where, several = table.holding(values), len(values) > 1
    more = f", CAST({table.batch} AS TEXT) AS _dd_batch" * several
    more += f", {texts_of(table)} AS {TEXTS}" * texts
    every = copied(db, table, f"SELECT *{more} FROM {table.relation} WHERE {where}")
    key, columns = key_of(table, contract), data_columns(table, contract)
    across = contract.key_scope != "batch" and bool(table.batch_by)
    unique = key and contract.on_repeat != "latest"
    repeated = _repeated_keys(db, table, key, where, across) if unique else None
    found = {}
    for value, rows in _split(db, every, values) if several else [(next(iter(values)), every)]:
        kept = sql.unique_name("texts") if texts else None
        if kept:
            listed = f"rowid + 1 AS _row, {local_texts(table)} AS texts"
            db.execute(f"CREATE TEMP TABLE {kept} AS SELECT {listed} FROM {rows}")
        found[value] = Reading(
            Part(write_part(db, rows, columns, folder), table.name),
            digests.of_rows(db, rows, {name: table.types[name] for name in columns}, key),
            repeated and _repeats(db, rows, key, repeated, value if across else None),
            kept,
        )
        db.execute(f"DROP TABLE {rows}")
    db.execute(f"DROP TABLE IF EXISTS {every}")
    return found


def _split(
    db: sql.Connection, every: str, values: Collection[str | None]
) -> Iterator[tuple[str | None, str]]:
    for value in values:
        rows = sql.unique_name("batch")
        query = f"CREATE TEMP TABLE {rows} AS FROM {every} WHERE _dd_batch IS NOT DISTINCT FROM ?"
        db.execute(query, [value])
        yield value, rows


def _repeated_keys(
    db: sql.Connection, table: Table, key: list[str], where: str, across: bool
) -> str | None:
    """Those of these rows' keys that come twice. `across` batches, each has the first with it."""
    keys, first = ", ".join(map(sql.ident, key)), "NULL"
    if across:  # Postgres has no min() for some types, such as uuid.
        first = (
            f"(array_agg({table.batch} ORDER BY {table.batch}))[1]"
            if table.in_postgres
            else f"min({table.batch})"
        )
    own = f"({keys}) IN (SELECT {keys} FROM {table.relation} WHERE {where})"
    found = copied(
        db,
        table,
        f"""SELECT {keys}, CAST({first} AS TEXT) AS _dd_first FROM {table.relation}
        WHERE {own if across else where} GROUP BY {keys} HAVING count(*) > 1""",
    )
    return found if sql.exists(db, found) else None


def _repeats(
    db: sql.Connection, rows: str, key: list[str], repeated: str, value: str | None
) -> str:
    keys, table = ", ".join(map(sql.ident, key)), sql.unique_name("repeats")
    db.execute(
        f"""CREATE TEMP TABLE {table} AS
        SELECT _row, concat_ws(', ', {keys}) AS key, _dd_first AS owner
        FROM (SELECT rowid + 1 AS _row, {keys} FROM {rows}) JOIN {repeated} USING ({keys})
        QUALIFY _dd_first IS DISTINCT FROM ?
            OR row_number() OVER (PARTITION BY {keys} ORDER BY _row) > 1""",
        [value],
    )
    return table
