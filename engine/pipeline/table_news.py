"""From a copy of the parts of a table that differ, to what is new in them and what has left."""

import hashlib
import json
from dataclasses import dataclass, replace

import pyarrow as pa

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.inputs import periods
from driftdesk.engine.inputs.databases import Rows
from driftdesk.engine.inputs.protocol import CURSOR, Bookmark, Delivery
from driftdesk.engine.inputs.row_digests import NAMES, Scheme, digest, version_digest
from driftdesk.engine.inputs.row_matching import Matching
from driftdesk.engine.inputs.table_inputs import batch_name, slice_of
from driftdesk.engine.inputs.user_table import BATCH_COLUMN, UserTable
from driftdesk.engine.ledger import taken
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.pipeline.doubled import count_copies
from driftdesk.engine.pipeline.evidence import can_double
from driftdesk.engine.pipeline.table_history import TableHistory, behind_cursor
from driftdesk.engine.system import sql

_PART = f"coalesce('=' || {BATCH_COLUMN}, '')"


@dataclass(frozen=True)
class TableCopy:
    """The rows of some parts of a table, which outlast the connection to it."""

    table: UserTable
    rows: UserTable
    """With each row's value of the batch expression, or its range, in `BATCH_COLUMN`."""
    parts: set[str]
    """With those that have no rows any more."""
    is_whole: bool
    by_time: bool
    """Whether the values of the batch expression are dates or times."""


class TableNews:
    """Matches the copy's rows with those that were taken, and makes deliveries of the others."""

    revised: pa.Table
    """The digests to store for rows that were taken before."""
    parts: set[str]
    """Those that have a delivery. All of a cursor's new rows are the one part ""."""
    doubtful: set[str]
    """The parts whose new rows could be other versions of rows that have left."""

    def __init__(
        self,
        store: Store,
        contract: Contract,
        history: TableHistory,
        copy: TableCopy,
        scheme: Scheme,
        before: Scheme | None,
    ) -> None:
        self._history, self._copy, self._scheme = history, copy, scheme
        self._types = {name: copy.rows.types[name] for name in scheme.types}
        self._read, db = sql.unique_name("read"), copy.rows.db
        names = [batch.batch for batch in history.batches]
        due = f"({copy.is_whole} OR has_left OR {sql.one_of('part', copy.parts)})"
        earlier, wanted = sql.unique_name("taken"), f"({due} OR fate IS NOT NULL)"
        digests = f"SELECT *, {due} AS due, NULL::UBIGINT AS kept FROM {taken.of_batches(names)}"
        with store.reading(db):
            db.execute(f"CREATE TEMP TABLE {earlier} AS {digests} WHERE {wanted}")
            self._retractions = taken.last_retractions(db, names)

        def add_the_rest() -> None:
            with store.reading(db):
                db.execute(f"INSERT INTO {earlier} {digests} WHERE NOT {wanted}")

        unsaved, gone = history.digest_archive(store, db, scheme, earlier, self._retractions)
        former = digest(before.types, self._types) if before and before != scheme else "NULL"
        kept = []
        if scheme.cursor and before and (changed := before.changed_in(scheme)):
            kept = history.digest_kept(store, db, before.types.keys() - changed, earlier)
        db.execute(
            f"""CREATE TEMP TABLE {self._read} AS
            SELECT {copy.rows.position} AS id, {scheme.digests(self._types, _PART)},
                {former}::UBIGINT AS former, {digest(kept, self._types)} AS kept
            FROM {copy.rows.relation}"""
        )
        matching = Matching(db, scheme, earlier, self._read, add_the_rest)
        matching.match(before)
        self.revised = matching.revised(unsaved)
        asks = can_double(contract) and not contract.on_delete
        self.doubtful = matching.parts_in_doubt() if asks else set()
        if scheme.cursor:
            self._new = f"SELECT id FROM {matching.unpaired}"
            self._copies = 0 if scheme.key else count_copies(db, matching.repeats())
            if gone and not before:
                self._pass_over_pruned(matching, gone[0])
            self.parts = {""} if sql.exists(db, f"({self._new})") else set()
        else:
            self.parts = matching.parts_with_news(old.batch for old in history.latest.values())
            if contract.snapshot:
                self._correct_for_lost_rows()

    def _pass_over_pruned(self, matching: Matching, batch: str) -> None:
        """Count the rows that a cursor of format 2 had passed as taken by a batch with no file."""
        copy, cursor = self._copy, self._history.cursor
        assert cursor and cursor.value and self._scheme.cursor
        column, from_postgres = sql.ident(self._scheme.cursor), copy.table.in_postgres
        passed = behind_cursor(matching, copy.rows, column, cursor.value, from_postgres)
        self._new += f" WHERE -1 - id NOT IN (SELECT _row FROM {sql.register(matching.db, passed)})"
        passed = passed.append_column("_batch", pa.repeat(batch, len(passed)))
        self.revised = pa.concat_tables([self.revised, passed], promote_options="permissive")

    def _correct_for_lost_rows(self) -> None:
        """A snapshot says for itself which rows there are, so none is asked about."""
        db = self._copy.rows.db
        rows = sql.register(db, self.revised)
        lost = f"SELECT DISTINCT part FROM {rows} WHERE has_left OR fate IS NOT NULL"
        if self._scheme.batch_by:  # An earlier period's snapshot may be purged.
            lost += f" INTERSECT SELECT part FROM {self._read}"
        self.parts.update(sql.column(db, lost))
        unmarked = f"SELECT * REPLACE (NULL AS fate, false AS has_left) FROM {rows}"
        self.revised = db.sql(unmarked).to_arrow_table()

    def delivery(self, part: str) -> Delivery:
        return self._past_cursor(self._scheme.cursor) if self._scheme.cursor else self._of(part)

    def _past_cursor(self, column: str) -> Delivery:
        table, key, last = self._copy.table, self._history.key, self._history.cursor
        moved = json.dumps({"input": key, "batch": last and last.batch})
        return replace(
            self._offer(self._new),
            name=f"{table.name} by {column}",  # A value may be sensitive.
            table=slice_of(table, CURSOR, sql.ident(column)),
            id=hashlib.sha256(moved.encode()).hexdigest()[:32],
            bookmarks=[Bookmark(CURSOR, key, moved, moves_on_from=(last and last.value) or "")],
            may_be_updates=bool(self.doubtful),
            copies=self._copies,
        )

    def _of(self, part: str) -> Delivery:
        table, by, value = self._copy.table, self._scheme.batch_by, part[1:] if part else None
        ids = f"SELECT id FROM {self._read} WHERE part = {sql.literal(part)}"
        [(rows, total)] = sql.rows(
            table.db,
            f"""SELECT count(*), coalesce(sum({version_digest(self._types, table.in_postgres)}), 0)
            FROM {self._copy.rows.relation} WHERE {self._copy.rows.position} IN ({ids})""",
        )
        version = f"{rows}-{total:x}"
        # Rows that were retracted since are new again, even in a version that is known.
        own = (n for batch, n in self._retractions.items() if self._history.parts[batch] == part)
        if retracted_in := max(own, default=0):
            version += f"-{retracted_in}"
        return replace(
            self._offer(ids),
            name=batch_name(table.name, by, value),
            table=slice_of(table, by, value),
            version=version,
            period=periods.start_of(value) if self._copy.by_time else None,
            may_be_updates=part in self.doubtful,
        )

    def _offer(self, ids: str) -> Delivery:
        """Offer the rows whose ids a query gives, in the order that they were read."""
        copy, columns = self._copy.rows, ", ".join(map(sql.ident, self._types))
        rows = f"""(SELECT {columns} FROM {copy.relation} WHERE {copy.position} IN ({ids})
            ORDER BY {copy.position})"""
        digests = f"""SELECT row_number() OVER (ORDER BY id) AS _row, part, {", ".join(NAMES)},
            false AS has_left FROM {self._read} WHERE id IN ({ids}) ORDER BY id"""
        return Delivery(Rows(copy.db, rows), digests=copy.db.sql(digests).to_arrow_table())
