"""What a source has taken from a table so far: its batches, and the digests of their rows."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from driftdesk.engine.inputs import databases
from driftdesk.engine.inputs.protocol import CURSOR, Bookmark, TableSlice
from driftdesk.engine.inputs.row_digests import NAMES, Scheme, digest, version_digest
from driftdesk.engine.inputs.row_matching import Matching
from driftdesk.engine.inputs.table_inputs import slice_of
from driftdesk.engine.inputs.user_table import UserTable
from driftdesk.engine.ledger import batches, positions
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.system import sql


def part_of(value: str | None) -> str:
    """Name the part of a table that has a value of its batch expression, or a cursor's range."""
    return "" if value is None else f"={value}"


@dataclass(frozen=True)
class TableHistory:
    key: str
    """Names this way of reading this table, as format 2 named a cursor."""
    batches: list[Batch]
    """Those whose rows count as taken, in the order that they were loaded."""
    forgotten: list[str]
    """The retracted batches whose rows do not."""
    parts: Mapping[str, str] = field(default_factory=dict)
    """The part that each batch is. A cursor's batches are none."""
    cursor: Bookmark | None = None
    other_cursor: str | None = None
    """The column that the table has been read by, if it has not been by this one."""

    @classmethod
    def of(cls, db: sql.Connection, source: str, table: UserTable, scheme: Scheme) -> Self:
        relation = table.relation if table.name != table.database.name else ""
        prefix = f"{table.database.name} {relation} "
        if scheme.cursor:
            return cls._of_cursor(db, source, prefix, sql.ident(scheme.cursor))
        whole = slice_of(table, scheme.batch_by, None)
        found = sorted(batches.find(db, source=source), key=lambda batch: batch.commit)
        parts = {b.batch: part for b in found if (part := _part(b, table.name, whole)) is not None}
        own = [batch for batch in found if batch.batch in parts]
        standing = [batch for batch in own if batch.status != "retracted"]
        forgotten = [batch.batch for batch in own if batch.status == "retracted"]
        return cls(f"{prefix}by {scheme.batch_by}", standing, forgotten, parts)

    @classmethod
    def _of_cursor(cls, db: sql.Connection, source: str, prefix: str, column: str) -> Self:
        """Only retracting its newest batches moves a cursor back."""
        key, cursors = prefix + column, positions.read(db, source, CURSOR)
        found = batches.find(db, batch=positions.batches_of(db, source, CURSOR, key))
        found.sort(key=lambda batch: batch.commit)
        forgotten = []
        while found and found[-1].status == "retracted":
            forgotten.append(found.pop().batch)
        if key in cursors:
            return cls(key, found, forgotten, cursor=cursors[key])
        others = (other.removeprefix(prefix) for other in cursors if other.startswith(f'{prefix}"'))
        return cls(key, found, forgotten, other_cursor=next(others, None))

    @property
    def latest(self) -> dict[str, Batch]:
        """The last batch of each part."""
        return {self.parts[batch.batch]: batch for batch in self.batches if self.parts}

    def digest_archive(
        self, store: Store, db: sql.Connection, scheme: Scheme, into: str, known: Mapping[str, int]
    ) -> tuple[list[str], list[str]]:
        """Make digests for the batches that are not `known` to have any, as those of format 2.

        Return the batches for which that was done, and those whose files are gone.
        """
        done, gone = [], []
        for batch in self.batches:
            was_forgotten = batch.origin and batch.status == "retracted"
            if batch.batch in known or was_forgotten or not batch.rows.read:
                continue
            if not (path := store.archive.path(batch.files[0].hash)).exists():
                gone.append(batch.batch)
                continue
            numbered, types = _archived_rows(db, path)
            db.execute(
                f"""INSERT INTO {into} BY NAME
                SELECT ? AS _batch, _dd_row AS _row, false AS has_left, true AS due,
                    {scheme.digests(types, sql.literal(self.parts.get(batch.batch, "")))}
                FROM {numbered}""",
                [batch.batch],
            )
            done.append(batch.batch)
        return done, gone

    def digest_kept(
        self, store: Store, db: sql.Connection, columns: Iterable[str], into: str
    ) -> list[str]:
        """Digest those of these columns that every file has, as `kept`, and return their names."""
        paths = {b.batch: store.archive.path(b.files[0].hash) for b in self.batches if b.rows.read}
        paths = {batch: path for batch, path in paths.items() if path.exists()}
        kept = set(columns)
        for path in paths.values():
            with pa.ipc.open_stream(str(path)) as reader:
                kept &= set(reader.schema.names)
        for batch, path in paths.items():
            numbered, types = _archived_rows(db, path)
            db.execute(
                f"""UPDATE {into} SET kept = own.kept
                FROM (SELECT _dd_row, {digest(kept, types)} AS kept FROM {numbered}) own
                WHERE _batch = ? AND _row = _dd_row""",
                [batch],
            )
        return sorted(kept)


def _archived_rows(db: sql.Connection, path: Path) -> tuple[str, dict[str, str]]:
    """Return a relation of a file's rows with their numbers in `_dd_row`, and its own types."""
    with pa.ipc.open_stream(str(path)) as reader:
        rows = reader.read_all()
    numbered = rows.append_column("_dd_row", pa.array(np.arange(1, len(rows) + 1)))
    return sql.register(db, numbered), databases.column_types(db, sql.register(db, rows))


def _part(batch: Batch, name: str, whole: TableSlice) -> str | None:
    """Return the part of the table that a batch is, if it is one."""
    own, is_divided = batch.name or "", bool(whole.divided_by)
    if origin := batch.origin:
        spellings = {"".join(by.lower().split()) for by in (*origin[2:3], whole.divided_by)}
        if origin[:2] != [whole.database, whole.table] or len(spellings) > 1:
            return None
        value = origin[3]
    # Formats 1 and 2 recorded only a name, with the table as it was typed and then the value.
    elif batch.delivery.startswith(f"id:{name} ") and (own != name) == is_divided:
        value = own[len(name) + 1 :]
    else:
        return None
    is_null = own.endswith(" NULL") and value == ("None" if origin else "NULL")
    return part_of(value if is_divided and not is_null else None)


def behind_cursor(
    matching: Matching, copy: UserTable, column: str, stored: str, from_postgres: bool
) -> pa.Table:
    """Digest the unmatched rows that a cursor of format 2 had passed, for lack of their files.

    Their numbers in their batches are unknown, so they get negative ones.
    """
    cursor = json.loads(stored)
    value = "NULL" if cursor["value"] is None else sql.literal(cursor["value"])
    ids = f"SELECT {copy.position} FROM {copy.relation}"
    seen = f"{ids} WHERE coalesce({column} = {value}, true)"
    if cursor["columns"] and copy.types.keys() >= {*cursor["columns"]}:
        digest = version_digest({n: copy.types[n] for n in cursor["columns"]}, from_postgres)
        listed = sql.register(copy.db, pa.table({"digest": pa.array(cursor["seen"], pa.uint64())}))
        seen = f"""SELECT id FROM (SELECT {copy.position} AS id, {digest} AS digest
                FROM {copy.relation} WHERE {copy.position} IN ({seen}))
            JOIN (SELECT digest, count(*) AS times FROM {listed} GROUP BY 1) USING (digest)
            QUALIFY row_number() OVER (PARTITION BY digest ORDER BY id) <= times"""
    query = f"""SELECT -1 - id AS _row, part, {", ".join(NAMES)}, false AS has_left
        FROM {matching.unpaired} WHERE id IN (
            {ids} WHERE {column} < {value} UNION ALL ({seen}))"""
    return copy.db.sql(query).to_arrow_table()
