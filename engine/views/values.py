"""The values that a field has had, and one value's share of each batch."""

from collections import Counter
from dataclasses import dataclass

from driftdesk.engine.detect.inputs import HISTORY
from driftdesk.engine.ledger import batches, contracts, profiles
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import LIVE
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import landing
from driftdesk.engine.views.distributions import rows_with
from driftdesk.engine.views.masking import is_sensitive, sensitive_fields

_MOST_VALUES = 2000


@dataclass(frozen=True)
class Trace:
    """One value's share of each batch, and the first and last batch that had it."""

    value: str
    shares: dict[str, float | None]
    """By batch. None where a batch that has not landed has too many values to tell."""
    first: Batch | None
    last: Batch | None


def landed_values(store: Store, source: str, field: str) -> dict[str, int]:
    """Count the rows of a field's commonest landed values. A sensitive field gives none."""
    with store.query() as db:
        contract, column = contracts.head(db, source), sql.ident(field)
        if not contract or field not in contract.fields or _hidden(store, db, source, field):
            return {}
        query = f"""SELECT {column}::VARCHAR AS value, count(*) FROM {landing(db, source)}
            WHERE {column} IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {_MOST_VALUES}"""
        return dict(sql.rows(db, query))


def known_values(store: Store, source: str, field: str) -> dict[str, int]:
    """List a field's commonest values that are only waiting, and then the landed ones."""
    landed, waiting = landed_values(store, source, field), Counter[str]()
    with store.query() as db:
        _refuse_hidden(store, db, source, field)
        recent = batches.find(db, source=source, status=LIVE, last=HISTORY)
        elsewhere = [
            batch for batch in recent if batch.observed or batch.rows.landed < batch.rows.read
        ]
        for profile in profiles.of(db, elsewhere).values():
            own = (profile.undeclared | profile.fields).get(field)
            waiting.update({v: n for v, n in own.top.items() if v not in landed} if own else {})
    return dict(waiting.most_common()) | landed


def _hidden(store: Store, db: sql.Connection, source: str, field: str) -> bool:
    """Tell whether to hide a field. One that the contract lacks may be a renamed secret."""
    contract, sensitive = contracts.head(db, source), sensitive_fields(store, source, db)
    declared = contract and field in contract.fields
    return is_sensitive(field, sensitive) or bool(sensitive and not declared)


def _refuse_hidden(store: Store, db: sql.Connection, source: str, field: str) -> None:
    if _hidden(store, db, source, field):
        raise DriftdeskError(f"The values of {field} are hidden, and cannot be traced.")


def trace(store: Store, source: str, field: str, value: str) -> Trace:
    """Follow a value through all batches. Rows that have not landed count by their profile."""
    with store.query() as db:
        contract = contracts.head(db, source)
        declared = bool(contract and field in contract.fields)
        _refuse_hidden(store, db, source, field)
        rows: Counter[str] = Counter()
        if declared:
            query = f"""SELECT _batch, count(*) FROM {landing(db, source)}
                WHERE {sql.ident(field)}::VARCHAR = ? GROUP BY 1"""
            rows.update(dict(sql.rows(db, query, [value])))
        every = batches.find(db, source=source)
        partial = [
            batch
            for batch in every
            if batch.rows.landed < batch.rows.read or batch.observed or not declared
        ]
        profiled = profiles.of(db, partial)
    shares: dict[str, float | None] = {
        batch.batch: rows[batch.batch] / max(batch.rows.read, 1) for batch in every
    }
    for batch in (batch for batch in partial if batch.batch in profiled):
        own = (profiled[batch.batch].undeclared | profiled[batch.batch].fields).get(field)
        count = rows_with(own, value) if own else 0
        if count is not None:
            shares[batch.batch] = max(count, rows[batch.batch]) / max(batch.rows.read, 1)
        elif batch.observed or not (declared and batch.rows.landed):
            shares[batch.batch] = None
    having = [batch for batch in every if shares[batch.batch]]
    if not having:
        return Trace(value, shares, None, None)
    return Trace(value, shares, having[0], having[-1])
