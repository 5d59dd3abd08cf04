"""Reading some batches of a monitored table into temporary files, for the gate."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.matching import match_columns
from driftdesk.engine.gate.recipe import Recipe
from driftdesk.engine.gate.run import Part
from driftdesk.engine.inputs.user_table import UserTable
from driftdesk.engine.ledger.batches import OBSERVED, Batch
from driftdesk.engine.system import sql
from driftdesk.engine.tables import digests
from driftdesk.engine.tables.digests import Digests
from driftdesk.engine.tables.monitored import as_stored

TEXTS = "_dd_texts"
"""In a copy, the list of a row's cells as their own database prints them."""


@dataclass(frozen=True)
class Reading:
    """One batch, as its table has it now."""

    part: Part
    digests: Digests
    repeated_keys: pa.Table | None
    """The `_row` and `key` of each row whose key an earlier row of the table has."""
    texts: str | None = None
    """A temporary table of `_row` and the `texts` of its cells."""


def stored_recipe(contract: Contract, batch: Batch) -> Recipe:
    """Return the recipe that reads a batch's rows just as they are in the table."""
    snapshot = contract.snapshot or batch.context[OBSERVED] == "snapshot"
    return Recipe(contract=as_stored(contract).model_copy(update={"snapshot": snapshot}))


def columns_of(table: UserTable, contract: Contract) -> dict[str, str]:
    """Return the column of each field that the table has."""
    matched = match_columns(contract, table.types, header=True)
    return {field: names[0] for field, names in matched.items() if names}


def key_of(table: UserTable, contract: Contract) -> list[str]:
    """Return the columns of the contract's key, or none if the table lacks any of them."""
    columns = columns_of(table, contract)
    return [columns[name] for name in contract.key] if columns.keys() >= {*contract.key} else []


def data_columns(table: UserTable, contract: Contract) -> list[str]:
    matched = match_columns(contract, table.types, header=True)
    return table.data_columns([name for names in matched.values() for name in names])


def with_texts(table: UserTable) -> str:
    """Return the columns to select for a copy that has `TEXTS`."""
    cells = ", ".join(f"CAST({sql.ident(name)} AS TEXT)" for name in table.types)
    return f"*, ARRAY[{cells}] AS {TEXTS}"


def texts_in_copy(table: UserTable) -> str:
    """Return SQL for that list in a copy, to which an array from Postgres has come as JSON."""
    return f"""from_json({TEXTS}, '["VARCHAR"]')""" if table.in_postgres else TEXTS


def write_part(copy: UserTable, columns: Sequence[str], folder: Path) -> Part:
    """Write a copy's rows to a file, in which the gate numbers them by their positions, from 1."""
    path = folder / f"{sql.unique_name('rows')}.arrow"
    reader = pa.RecordBatchReader.from_stream(copy.rows(columns))
    with pa.ipc.new_stream(str(path), reader.schema) as writer:
        for chunk in reader:
            writer.write_batch(chunk)
    return Part(path, copy.name)


def read_batches(
    table: UserTable,
    contract: Contract,
    values: Collection[str | None],
    folder: Path,
    *,
    texts: bool = False,
) -> dict[str | None, Reading]:
    """Read the batches with these values. A patch that updates their rows needs their `texts`."""
    if not values:
        return {}
    db, every = table.db, table.copy_batches(values, with_texts(table) if texts else "*")
    key, columns = key_of(table, contract), data_columns(table, contract)
    types = {name: table.types[name] for name in columns}
    across = contract.key_scope != "batch" and bool(table.batch_by)
    repeated = None
    if key and contract.on_repeat != "latest":
        repeated = _repeated_keys(table, key, table.holding(values), across)
    found = {}
    for value in values:
        own = every
        if len(values) > 1:
            own = every.copy(f"FROM {every.relation} WHERE {every.holding([value])}")
        kept = sql.unique_name("texts") if texts else None
        if kept:
            listed = f"{own.position} + 1 AS _row, {texts_in_copy(table)} AS texts"
            db.execute(f"CREATE TEMP TABLE {kept} AS SELECT {listed} FROM {own.relation}")
        found[value] = Reading(
            write_part(own, columns, folder),
            digests.of_rows(db, own.relation, types, key),
            _repeats(own, key, repeated, value if across else None) if repeated else None,
            kept,
        )
        own.drop()
    if len(values) > 1:
        every.drop()
    return found


def _repeated_keys(table: UserTable, key: list[str], where: str, across: bool) -> str | None:
    """Copy those of these rows' keys that come twice, each with the first batch that has it.

    Unless they are compared `across` batches, only these rows are searched, and no batch is named.
    """
    keys, first = ", ".join(map(sql.ident, key)), "NULL"
    if across:
        where = f"({keys}) IN (SELECT {keys} FROM {table.relation} WHERE {where})"
        first = f"min({table.batch})"
        if table.in_postgres:  # It has no min() for some types, such as uuid.
            first = f"(array_agg({table.batch} ORDER BY {table.batch}))[1]"
    found = table.copy(
        f"""SELECT {keys}, CAST({first} AS TEXT) AS _dd_first FROM {table.relation}
        WHERE {where} GROUP BY {keys} HAVING count(*) > 1"""
    )
    return found.relation if sql.exists(table.db, found.relation) else None


def _repeats(batch: UserTable, key: list[str], repeated: str, value: str | None) -> pa.Table:
    keys = ", ".join(map(sql.ident, key))
    query = f"""SELECT _row, concat_ws(', ', {keys}) AS key
        FROM (SELECT {batch.position} + 1 AS _row, {keys} FROM {batch.relation})
        JOIN {repeated} USING ({keys})
        QUALIFY _dd_first IS DISTINCT FROM ?
            OR row_number() OVER (PARTITION BY {keys} ORDER BY _row) > 1"""
    return batch.db.sql(query, params=[value]).to_arrow_table()
