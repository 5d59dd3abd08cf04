"""Landed rows made again from the archive and the ledger, as they stood at any commit."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.keys import key_hash
from driftdesk.engine.gate.recipe import Recipe
from driftdesk.engine.gate.run import validate
from driftdesk.engine.inputs.archive import hash_of
from driftdesk.engine.ledger import batches, commits, contracts, monitors, moves, recipes
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError, NotCopied
from driftdesk.engine.model.values import Value
from driftdesk.engine.pipeline.choice import Choice, Chooser, candidates_in, choose
from driftdesk.engine.system import sql
from driftdesk.engine.system.files import replacing
from driftdesk.engine.tables import standby
from driftdesk.engine.tables.columns import OWN_COLUMNS, columns_after, named_columns


class Rebuilt(Value):
    source: str
    commit: int
    rows: int
    file: str
    sha256: str


@dataclass(frozen=True)
class LandedRows:
    """Some landed rows of a batch, and the recipe that gave them their values."""

    batch: Batch
    recipe: Recipe
    rows: moves.RowNumbers
    commits: moves.RowNumbers


def landed_rows(
    db: sql.Connection, batch: Batch, states: moves.RowStates, wanted: moves.Mask
) -> list[LandedRows]:
    found = []
    for id, recipe in recipes.get(db, np.unique(states.recipes[wanted]).tolist()).items():
        these = wanted & (states.recipes == id)
        found.append(
            LandedRows(batch, recipe, states.rows[these], states.moved_in[these].astype(np.int64))
        )
    return found


def make_rows(
    store: Store,
    db: sql.Connection,
    found: list[LandedRows],
    versions: list[Contract],
    unchanged: Choice | None = None,
) -> str:
    """A relation with the standby table's columns under the last of these versions.

    `unchanged` has the values that rows of a change feed took from earlier ones.
    """
    columns, table = columns_after(versions), sql.unique_name("rebuilt")
    types = {name: spec.sql_type for name, spec in columns.items()} | OWN_COLUMNS
    del types["_key_hash"]
    typed = {sql.ident(name): kind for name, kind in types.items()} | standby.TYPES
    db.execute(f"CREATE TEMP TABLE {table} ({', '.join(f'{n} {t}' for n, t in typed.items())})")
    for group in found:
        gate = group.recipe.gate(store.settings.limits)
        result = validate(db, gate, store.parts(group.batch), only=group.rows, profiled=False)
        values = value_columns(gate.contract)
        made = {sql.ident(name): column for name, column in values.items()} | standby.FROM_GATE
        db.register("placed", pa.table({"_row": group.rows, "_commit": group.commits}))
        db.execute(
            f"""INSERT INTO {table} ({", ".join(made)}, _batch, _row, _commit)
            SELECT {", ".join(made.values())}, ?, _row, _commit
            FROM {result.table} JOIN placed USING (_row) ORDER BY _row""",
            [group.batch.batch],
        )
        db.unregister("placed")
        if len(group.batch.files) == 1:
            db.execute(f"DROP TABLE {result.table}")
    if unchanged and unchanged.filled:
        filled = ", ".join(f"{sql.ident(n)} = c.{column}" for n, column in unchanged.filled.items())
        db.execute(
            f"""UPDATE {table} t SET {filled} FROM {unchanged.table} c
            WHERE (t._batch, t._row) = (c._batch, c._row) AND c.unchanged IS NOT NULL"""
        )
    hashed = key_hash(versions[-1], named_columns(*versions))
    return f"(SELECT *, {hashed} AS _key_hash FROM {table})"


def unchanged_values(db: sql.Connection, versions: list[Contract], commit: int) -> Choice:
    """Work out what the rows that left fields unchanged had in them after a commit."""
    chooser = Chooser(versions[-1], columns_after(versions))
    waiting = standby.relation(db, versions[-1].source, commit)
    keys = f"SELECT _key_hash FROM {waiting} WHERE {standby.UNCHANGED} IS NOT NULL"
    return choose(db, chooser, candidates_in(chooser, f"{waiting} WHERE _key_hash IN ({keys})"))


def plan_rebuild(
    store: Store, db: sql.Connection, source: str, commit: int
) -> tuple[list[LandedRows], list[Contract]]:
    versions = list(contracts.models(db, source, commit).values())
    if not versions:
        store.contracts.load(source)
        raise DriftdeskError(
            f"{source} had no table yet at that point. See `driftdesk log {source}`."
        )
    if monitors.exists(db, source):
        raise NotCopied(source)
    found = []
    every = batches.find(db, source=source)
    log = moves.Log(db, (batch.batch for batch in every))
    for batch in every:
        states = log.states(batch.batch, commit)
        found += landed_rows(db, batch, states, states.being("landed"))
    return found, versions


def rebuild(store: Store, source: str, target: Path, as_of: datetime | int | None) -> Rebuilt:
    """`as_of` is a commit, or the time by which commits had been made."""
    import pyarrow.parquet

    store.refuse_own_file(target)
    with store.session() as db, replacing(target) as draft:
        with store.reading(db):
            commit = commits.last_commit(db, as_of if isinstance(as_of, datetime) else None)
            commit = min(as_of, commit) if isinstance(as_of, int) else commit
            found, versions = plan_rebuild(store, db, source, commit)
            unchanged = unchanged_values(db, versions, commit)
        rows = make_rows(store, db, found, versions, unchanged)
        written = 0
        reader = db.sql(
            f"SELECT {standby.LANDING_COLUMNS} FROM {rows} ORDER BY _batch, _row"
        ).to_arrow_reader(sql.ROW_GROUP)
        # One thread and row groups of one size give the same bytes on every run.
        with pyarrow.parquet.ParquetWriter(draft, reader.schema, compression="zstd") as writer:
            for chunk in reader:
                writer.write_batch(chunk)
                written += len(chunk)
    return Rebuilt(
        source=source, commit=commit, rows=written, file=str(target), sha256=hash_of(target)
    )
