"""A user's own table as input: one batch per value of an expression, or its new rows by a cursor.

Either divides the table into parts. Its database gives a checksum of each, only those that differ
are read, and their rows are matched with the digests of all that were taken.
"""

from collections.abc import Callable, Generator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby

from pydantic import Field

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.matching import match_columns
from driftdesk.engine.inputs import ranges
from driftdesk.engine.inputs.protocol import Bookmark, Checkpoint, Delivery, Position
from driftdesk.engine.inputs.row_digests import Scheme
from driftdesk.engine.inputs.table_catalog import read_columns
from driftdesk.engine.inputs.table_inputs import TableLocation
from driftdesk.engine.inputs.user_table import Checksum, UserTable
from driftdesk.engine.ledger import batches, commits, positions, reports
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import InputError, suggest
from driftdesk.engine.model.values import Value
from driftdesk.engine.pipeline.departures import Departures
from driftdesk.engine.pipeline.identity import as_skipped
from driftdesk.engine.pipeline.known_columns import after_ingest
from driftdesk.engine.pipeline.table_history import TableHistory, part_of
from driftdesk.engine.pipeline.table_news import TableCopy, TableNews
from driftdesk.engine.system import sql
from driftdesk.engine.tables import checksums

_INPUT, _ZONE = "table", "zone"
_UNKNOWN = Checksum(-1, "0")


class TableState(Value):
    """How a table stood when its rows were last matched with those that were taken."""

    scheme: Scheme | None = None
    labels: list[list[str]] = Field(default=[])
    """Those of each enum. To rename one changes rows without writing them."""
    last_retraction: int = 0
    """The source's last commit by which a person took rows out, or undid anything."""
    on_delete: str | None = None
    stamp: str | None = None
    bounds: list[str] = Field(default=[])
    """Where a cursor's ranges end."""
    parts: dict[str, Checksum] = Field(default={})

    def is_comparable(self, other: "TableState") -> bool:
        """Tell whether the same checksum in both means that a part has nothing new."""
        names = {"scheme", "labels", "last_retraction"}
        return self.model_dump(include=names) == other.model_dump(include=names)

    def unfinished(self, parts: set[str]) -> "TableState":
        """Return the state from which the next poll reads these parts again."""
        return self.but(stamp=None, parts=self.parts | dict.fromkeys(parts or {""}, _UNKNOWN))


@dataclass(frozen=True)
class TableInput:
    store: Store
    source: str
    location: TableLocation
    batch_by: str | None = None
    cursor: str | None = None
    dry_run: bool = False

    def poll(self, position: Position) -> Generator[Delivery | Departures | Checkpoint, None, None]:
        """Yield what has become of the rows that were taken, and then the new ones."""
        store, source = self.store, self.source
        # Two polls at once would each take the other's new rows for ones that have left.
        with nullcontext() if self.dry_run else store.source_lock(source), store.session() as db:
            with store.reading(db):
                stored = positions.read(db, source, _INPUT)
                zone = _zone_of(db, source, stored)
            with replace(self.location, zone=zone).opened(db) as table:
                # No database counts the writes to a view, so its rows are its only stamp.
                whole, location = cache(partial(checksums.of_whole, table)), self.location.database
                stamp = checksums.stamp_of(table, location) if table.stored else str(whole())
                contract = store.contracts.load(source).contract
                scheme = self._scheme(table, contract)
                with store.query() as ledger:
                    history = TableHistory.of(ledger, source, table, scheme)
                    undone = commits.in_effect(ledger, source, ["retract", "undo"], limit=1)
                if history.other_cursor and not contract.key:
                    yield Checkpoint(error=_second_cursor(history.other_cursor))
                    return
                known = stored.get(history.key)
                before = TableState.model_validate_json((known and known.value) or "{}")
                columns = read_columns(table)
                now = before.but(
                    scheme=scheme,
                    labels=[column.labels for column in columns.values() if column.labels],
                    last_retraction=undone[0].commit if undone else 0,
                    on_delete=contract.on_delete,
                    stamp=stamp,
                )
                now, copy = _copy_differing(table, scheme, before, now, whole)

            def bookmarks(state: TableState) -> list[Bookmark]:
                own = Bookmark(_INPUT, history.key, state.model_dump_json())
                zone = Bookmark(_INPUT, _ZONE, table.database.zone)
                return [own, zone] if table.in_postgres else [own]

            news = None
            if copy:
                news = TableNews(store, contract, history, copy, scheme, before.scheme)
                begun, asks = bookmarks(now.unfinished(copy.parts)), bool(news.doubtful)
                yield Departures(table.name, news.revised, history.forgotten, begun, asks)
                if not (history.batches or now.parts):  # An empty table is a batch of no rows.
                    yield Delivery(copy.rows.rows(table.types), name=table.name, version="0-0")
            if (yield from self._batches(now, history, news)) and (copy or now != before):
                yield Checkpoint(bookmarks(now))
            if not self.dry_run:
                yield from after_ingest(store, source, history.key, table.name, columns, position)

    def _scheme(self, table: UserTable, contract: Contract) -> Scheme:
        cursor = self.cursor and table.column(self.cursor)
        if self.cursor and not cursor:
            hint = suggest(self.cursor, table.types)
            raise InputError(f"{table.name} has no column {self.cursor!r}. {hint}")
        matched = match_columns(contract, table.types, header=True)
        key = [name for field in contract.key for name in matched.get(field, [])[:1]]
        in_batch = contract.key_scope == "batch" or contract.snapshot
        if len(key) < len(contract.key) or (cursor and in_batch):
            key = []
        return Scheme(
            types=table.types,
            key=key,
            cursor=cursor or None,
            batch_by="" if cursor else self.batch_by or "",
            key_in_batch=bool(key and in_batch),
        )

    def _batches(
        self, state: TableState, history: TableHistory, news: TableNews | None
    ) -> Generator[Delivery | Checkpoint, None, bool]:
        """Yield the deliveries among the skipped batches. Return whether all could be read."""
        latest, new, complete = history.latest, news.parts if news else set(), True
        parts = [p for p in dict.fromkeys([*state.parts, *new]) if p in new or p in latest]
        remaining = len(new)
        for is_new, run in groupby(parts, key=lambda part: part in new):
            if not (news and is_new):
                known = [latest[part] for part in run]
                with self.store.query() as db:
                    found = reports.current(db, known)
                yield Checkpoint(skipped=[as_skipped(found[b.batch], b, b.name) for b in known])
                continue
            for part in run:
                remaining -= 1
                try:
                    yield replace(news.delivery(part), remaining=remaining)
                except InputError as error:
                    complete = False
                    yield Checkpoint(error=error)
        return complete


def _zone_of(db: sql.Connection, source: str, stored: Mapping[str, Bookmark]) -> str | None:
    """Return the zone of the first poll, as no row may change its day. Format 2 read in UTC."""
    if _ZONE in stored:
        return stored[_ZONE].value
    last = batches.last_loaded(db, source=source)
    return "UTC" if last and not last.origin else None


def _second_cursor(other_column: str) -> InputError:
    return InputError(
        f"This source has read this table by {other_column}, and another cursor would land those"
        " rows twice. Keep to that column, or give the contract a key first."
    )


def _copy_differing(
    table: UserTable,
    scheme: Scheme,
    before: TableState,
    now: TableState,
    whole: Callable[[], Checksum],
) -> tuple[TableState, TableCopy | None]:
    """Copy the parts whose checksums differ, and return the state with the new ones."""
    comparable, known = now.is_comparable(before), before.parts.values()
    settled = comparable and before.on_delete == now.on_delete and _UNKNOWN not in known
    summed = sum(part.rows for part in known), str(sum(int(part.total) for part in known))
    if settled and (now.stamp == before.stamp or whole() == summed):
        return now, None
    divided, bounds, order = replace(table, batch_by=scheme.batch_by), [], ""
    if scheme.cursor:
        column = sql.ident(scheme.cursor)
        bounds = ranges.extended(table, column, before.bounds if comparable else [], whole().rows)
        divided = replace(table, batch_by=ranges.number_of(column, bounds))
        order = f"ORDER BY {column}"
    found = checksums.by_batch(divided)
    parts = {part_of(value): found[value] for value in sorted(found, key=lambda v: v is None)}
    differing = {
        part
        for part in {*parts, *before.parts}
        if not comparable or parts.get(part) != before.parts.get(part)
    }
    values = [value for value in found if part_of(value) in differing]
    where = "true" if len(values) == len(found) else divided.holding(values)
    if scheme.cursor:
        where = f"{ranges.from_lowest(column, bounds, values)} AND {where}"
    rows = divided.copy_batches(values, clauses=f"WHERE {where} {order}")
    typed = table.copy(f"SELECT {divided.batch} AS value FROM {table.relation} LIMIT 0")
    by_time = typed.types["value"].startswith(("DATE", "TIMES"))
    copy = TableCopy(table, rows, differing, not comparable, by_time)
    return now.but(parts=parts, bounds=bounds), copy
