"""Any of a source's rows, landed or not, narrowed by text or by an expression."""

import json
from collections.abc import Set
from dataclasses import dataclass, field
from typing import Literal

from driftdesk.engine.contract import expression
from driftdesk.engine.ledger import batches, contracts
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Selection
from driftdesk.engine.model.sentence import MASK
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import landing
from driftdesk.engine.tables.selection import selected_rows
from driftdesk.engine.views.masking import is_sensitive, sensitive_fields
from driftdesk.engine.views.row_filter import filter_sql, filtering, gate_of, matching_rows
from driftdesk.engine.views.rows import Page, Record, archived, quarantined


@dataclass(frozen=True)
class RowQuery:
    """Which of a source's rows to show."""

    source: str
    state: Literal["landed", "held", "quarantined"]
    selection: Selection = field(default_factory=Selection)
    """Rows that are landed or held go only by its batch and its search."""
    where: str = ""
    """A contract expression. For quarantined rows, `narrowed` puts it into the selection."""


@dataclass(frozen=True)
class LandedRows:
    """The SQL for a query of landed rows."""

    scope: str
    """A relation of the source's rows, or the batch's."""
    condition: str
    fields: list[str]
    sensitive: Set[str]

    def records(self, db: sql.Connection, condition: str, order: str) -> list[Record]:
        cells = ", ".join(
            f"CASE WHEN {sql.ident(name)} IS NOT NULL THEN {sql.literal(MASK)} END"
            if is_sensitive(name, self.sensitive)
            else f"{sql.ident(name)}::VARCHAR"
            for name in self.fields
        )
        with filtering():
            found = sql.rows(
                db, f"SELECT _batch, _row, {cells} FROM {self.scope} WHERE {condition} {order}"
            )
        named = [(b, row, dict(zip(self.fields, rest, strict=True))) for b, row, *rest in found]
        return [
            Record(
                batch=batch,
                row=row,
                payload=json.dumps(values, ensure_ascii=False),
                cells={name: "null" if text is None else text for name, text in values.items()},
            )
            for batch, row, values in named
        ]

    def count(self, db: sql.Connection, condition: str) -> int:
        with filtering():
            return int(sql.scalar(db, f"SELECT count(*) FROM {self.scope} WHERE {condition}"))


def landed_rows(store: Store, db: sql.Connection, query: RowQuery) -> LandedRows | None:
    """Build the SQL for a query of landed rows. Returns None before the first batch."""
    if not (contract := contracts.head(db, query.source)):
        return None
    sensitive, chosen = sensitive_fields(store, query.source, db), query.selection
    within = f"WHERE _batch = {sql.literal(chosen.batch)}" if chosen.batch else ""
    conditions = []
    if query.where:
        conditions.append(filter_sql(query.where, {n: n for n in contract.fields}, sensitive))
    if chosen.search:
        text = f"lower({sql.literal(chosen.search)})"
        seen = [sql.ident(n) for n in contract.fields if not is_sensitive(n, sensitive)]
        either = " OR ".join(["false", *(f"contains(lower({n}::VARCHAR), {text})" for n in seen)])
        conditions.append(f"(({either}) IS TRUE)")
    scope = f"(FROM {landing(db, query.source)} {within})"
    return LandedRows(scope, " AND ".join(conditions) or "true", [*contract.fields], sensitive)


def batch_to_read_again(store: Store, query: RowQuery) -> str | None:
    """Name the batch whose rows must be read again, as it is held or in a monitored table."""
    if query.state == "held":
        return query.selection.batch
    named = {"batch": query.selection.batch} if query.selection.batch else {}
    with store.query() as db:
        found = batches.find(db, last=1, arrived_by=None, source=query.source, **named)
    return next((batch.batch for batch in found if batch.observed), None)


def page_of(store: Store, query: RowQuery, offset: int, limit: int) -> Page:
    """Read one page of the rows that a query chooses, newest batch first."""
    chosen = query.selection
    if query.state == "quarantined":
        return quarantined(store, query.source, chosen, offset, limit)
    if batch := batch_to_read_again(store, query):
        return archived(store, batch, query.state, offset, limit, chosen.search, query.where)
    with store.query() as db:
        if not (landed := landed_rows(store, db, query)):
            return Page(total=0, offset=offset, records=[])
        order = f"ORDER BY _batch DESC, _row LIMIT {limit:d} OFFSET {offset:d}"
        records = landed.records(db, landed.condition, order)
        return Page(total=landed.count(db, landed.condition), offset=offset, records=records)


def narrowed(store: Store, source: str, selection: Selection, where: str) -> Selection:
    """Narrow a selection of quarantined rows to those for which an expression is true."""
    if not where:
        return selection
    with store.session() as db:
        with store.reading(db):
            if not (head := contracts.head(db, source)):
                return selection
            sensitive = sensitive_fields(store, source, db)
            filter_sql(where, {name: name for name in head.fields}, sensitive)
            rows = selected_rows(db, source, selection.but(search=None))
            readings = {
                batch.batch: gate_of(store, db, batch) for batch in batches.find(db, batch=rows)
            }
        return selection.but(
            rows=[
                (batch, row)
                for batch, reading in readings.items()
                for row in matching_rows(db, reading, rows[batch], where, head, sensitive).tolist()
            ]
        )


def fields_read(store: Store, source: str, where: str) -> list[str]:
    """Name the fields that a valid filter expression reads."""
    if not where:
        return []
    with store.query() as db:
        versions = contracts.models(db, source).values()
    return expression.fields_in(
        where, {name: name for contract in versions for name in contract.fields}
    )
