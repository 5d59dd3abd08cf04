"""Reconciliation: a batch's count or sum against the producer's figure, or another source's."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import duckdb

from driftdesk.engine.checks import counterparts
from driftdesk.engine.checks.findings import (
    EXAMPLES,
    MOST_KEYS,
    Results,
    Unevaluable,
    finding,
)
from driftdesk.engine.checks.periods import period_of
from driftdesk.engine.checks.subject import NothingLanded, Subject, as_key
from driftdesk.engine.contract import expression
from driftdesk.engine.contract.coherence import expression_problem
from driftdesk.engine.contract.model import Contract, Reconciliation, margin_of
from driftdesk.engine.inputs import controls
from driftdesk.engine.ledger import batches
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Example, Finding
from driftdesk.engine.model.sentence import MASK, Datum
from driftdesk.engine.model.wording import listed
from driftdesk.engine.system import sql
from driftdesk.engine.tables.columns import named_columns

# Floats added in another order differ in their last digits.
_FLOAT_NOISE = Decimal("1e-12")
_NOISE_NEAR_ZERO = Decimal("1e-6")
"""Debits and credits that cancel leave the rounding of far larger numbers."""

Number: TypeAlias = int | float | Decimal


@dataclass(frozen=True)
class _Side:
    """One source's total, and the rows that it is over. `columns` has each field's SQL."""

    total: str
    columns: dict[str, str]
    rows: str

    def where(self, condition: str) -> "_Side":
        return _Side(self.total, self.columns, f"(FROM {self.rows} WHERE {condition})")


def reconciliation_findings(subject: Subject, name: str, check: Reconciliation) -> Results:
    # Every row read counts, landed or not: the producer counted them all.
    ours = _Side(check.total, subject.columns, subject.table)
    if not check.source:
        control = _control_total(subject, name)
        yield from _compared(subject, name, check, _total(subject.db, ours), control, None)
        return
    other = subject.other(check.source)
    text = check.against or check.total
    if problem := expression_problem(other, text, aggregate=True):
        raise Unevaluable(catalogue.unevaluated.invalid_total(other.source, problem))
    if not subject.timeline(other.source):
        raise NothingLanded(other.source)
    theirs = _Side(text, named_columns(other), subject.current(other))
    # An empty batch has no keys and no periods to choose their rows by.
    if (check.match or check.period) and sql.exists(subject.db, subject.table):
        yield from _over_matching_rows(subject, name, check, other, ours, theirs)
    else:
        yield from _over_batches(subject, name, check, other, ours, theirs)


def _control_total(subject: Subject, name: str) -> Decimal:
    total: str | None = subject.batch.context.get(controls.CONTEXT, {}).get(name)
    if total is None:
        sidecar = f"{subject.batch.name or 'FILE'}{controls.SIDECAR}"
        raise Unevaluable(catalogue.unevaluated.no_control_total(name, sidecar))
    return Decimal(str(total))


def _over_batches(
    subject: Subject, name: str, check: Reconciliation, other: Contract, ours: _Side, theirs: _Side
) -> Iterator[Finding]:
    """Compare with the other source's delivery of the same data. It need match only one."""
    db, batch, timeline = subject.db, subject.batch, subject.timeline(other.source)
    if other.snapshot:
        options = [[subject.snapshot_of(other)]]
    else:
        options = counterparts.same_delivery(batch, batches.previous(db, batch), timeline)
    if not options:
        raise Unevaluable(catalogue.unevaluated.not_delivered(other.source))
    total, outcomes = _total(db, ours), []
    for option in options:
        names = [delivered.batch for delivered in option]
        expected = _total(db, theirs.where(sql.one_of("_batch", names)))
        against = (theirs.total, other.source, listed(names))
        outcomes.append(list(_compared(subject, name, check, total, expected, against)))
    if all(outcomes):
        yield from outcomes[0]


def _over_matching_rows(
    subject: Subject, name: str, check: Reconciliation, other: Contract, ours: _Side, theirs: _Side
) -> Results:
    """Compare with the other source's rows for the batch's periods, or else for its keys."""
    db, keys, periods = subject.db, subject.comparable(other, check.match), []
    if check.period:
        if not (times := subject.event_times(other)):
            raise Unevaluable(catalogue.unevaluated.no_event_time(other.source))
        zone = subject.zone(other)
        dated = "date" in (c.fields[c.event_time or ""].type for c in (subject.contract, other))
        own, their = (time if dated else f"timezone({zone}, {time})" for time in times)
        periods = [(period_of(own, check.period), period_of(their, check.period))]
    own, their = (as_key(list(side)) for side in zip(*(periods or keys), strict=True))
    theirs = theirs.where(f"{their} IN (SELECT {own} FROM {ours.rows})")
    own_place = as_key([own for own, _ in [*keys, *periods]])
    placing = [*check.match, *([subject.contract.event_time or ""] if periods else [])]
    coverage = subject.coverage(name, placing, f"({own_place}) IS NOT NULL")
    yield coverage
    if not coverage.seen:
        return
    if not sql.exists(db, theirs.rows):
        raise Unevaluable(catalogue.unevaluated.not_delivered(other.source))
    if keys:
        their_place = as_key([their for _, their in [*keys, *periods]])
        own_totals = _totals_by(db, ours, own_place, [own for own, _ in keys])
        their_totals = _totals_by(db, theirs, their_place, [their for _, their in keys])
        yield from _compared_by_key(subject, name, check, other, own_totals, their_totals)
    else:
        against = (theirs.total, other.source, None)
        yield from _compared(subject, name, check, _total(db, ours), _total(db, theirs), against)


def _is_close(check: Reconciliation, ours: Number, theirs: Number) -> bool:
    expected, observed = Decimal(str(theirs)), Decimal(str(ours))
    if not (expected.is_finite() and observed.is_finite()):
        return False
    margin = margin_of(check.tolerance, expected)
    if float in (type(ours), type(theirs)):
        margin += max(abs(expected) * _FLOAT_NOISE, _NOISE_NEAR_ZERO)
    return abs(observed - expected) <= margin


def _fields_read(subject: Subject, check: Reconciliation) -> list[str]:
    read = expression.fields_in(check.total, subject.columns, aggregate=True)
    return subject.sensitive_first(read)


def _compared(
    subject: Subject,
    name: str,
    check: Reconciliation,
    ours: Number,
    theirs: Number,
    against: tuple[str, str, str | None] | None,
) -> Iterator[Finding]:
    if _is_close(check, ours, theirs):
        return
    expected, observed = Decimal(str(theirs)), Decimal(str(ours))
    read = _fields_read(subject, check)
    cause = catalogue.checks.unreconciled(
        name,
        read[0] if read else "",
        total=check.total,
        ours=observed,
        theirs=expected,
        margin=margin_of(check.tolerance, expected),
        against=against,
    )
    factor = float(observed / expected) if expected else None
    yield finding(cause, "unreconciled", name, check, fields=read[:2], factor=factor)


class _KeyTotal(NamedTuple):
    key: str
    total: Number | None
    rows: int
    first_row: int


def _compared_by_key(
    subject: Subject,
    name: str,
    check: Reconciliation,
    other: Contract,
    ours: dict[str, _KeyTotal],
    theirs: dict[str, _KeyTotal],
) -> Iterator[Finding]:
    def agree(place: str) -> bool:
        if place not in ours or place not in theirs:
            return False
        a, b = ours[place].total, theirs[place].total
        return a == b or (a is not None and b is not None and _is_close(check, a, b))

    every, text = theirs | ours, check.against or check.total
    if all(each.total is None for each in ours.values()):
        raise Unevaluable(catalogue.unevaluated.total_is_no_number(check.total))
    if not (failing := [place for place in ours | theirs if not agree(place)]):
        return
    fields, read = subject.sensitive_first(check.match), _fields_read(subject, check)
    secret = other.sensitive_fields
    hide_keys = not secret.isdisjoint(check.match.values())
    hide_totals = not secret.isdisjoint(expression.fields_in(text, other.fields, aggregate=True))

    def example(place: str) -> Example:
        their = MASK if hide_totals else theirs[place].total if place in theirs else "no row"
        totals = f"{ours[place].total} ({other.source}: {their})"
        return Example(
            row=ours[place].first_row,
            values={fields[0]: ours[place].key, next(iter(read), check.total): totals},
        )

    own = [place for place in failing if place in ours]
    labels = [every[p].key if p in ours or not hide_keys else MASK for p in failing]
    labels = list(dict.fromkeys(labels))
    cause = catalogue.checks.unreconciled_keys(
        name,
        Datum(field=fields[0], value=labels[:MOST_KEYS], total=len(labels)),
        total=check.total,
        against=text,
        source=other.source,
        compared=len({each.key for each in every.values()}),
        only_ours=sum(place not in theirs for place in own),
        only_theirs=len(failing) - len(own),
    )
    yield finding(
        cause,
        "unreconciled",
        name,
        check,
        fields=list(dict.fromkeys([*fields[:1], *read, *fields]))[:2],
        rows=sum(ours[place].rows for place in own),
        values=labels[:MOST_KEYS],
        examples=[example(place) for place in own[:EXAMPLES]],
    )


def _total(db: sql.Connection, side: _Side) -> Number:
    total, rows = _aggregated(db, side, "true", "SELECT {}, count(*) FROM counted")[0]
    if total is None and not rows:
        return 0
    if not isinstance(total, int | float | Decimal) or not Decimal(total).is_finite():
        raise Unevaluable(catalogue.unevaluated.total_is_no_number(side.total))
    return int(total) if isinstance(total, bool) else total


def _totals_by(db: sql.Connection, side: _Side, place: str, key: list[str]) -> dict[str, _KeyTotal]:
    """Work out the total for each value of the SQL in `place`, in the order of their first rows."""
    extra = f"({place})::VARCHAR AS place, concat_ws(', ', {', '.join(key)}) AS label, _row"
    query = """SELECT place, min(label), {}, count(*), min(_row) FROM counted
        WHERE place IS NOT NULL GROUP BY place ORDER BY min(_row), place"""
    return {
        place: _KeyTotal(label, int(total) if isinstance(total, bool) else total, rows, first)
        for place, label, total, rows, first in _aggregated(db, side, extra, query)
    }


def _aggregated(db: sql.Connection, side: _Side, extra: str, query: str) -> list[tuple[Any, ...]]:
    """Run a query with the total in its `{}` over the rows, as `counted`, with `extra` columns.

    It runs on another connection, as an error would end the transaction.
    """
    read = expression.fields_in(side.total, side.columns, aggregate=True)
    plain = {name: f"c{index}" for index, name in enumerate(read)}
    selected = ", ".join([extra, *(f"{side.columns[name]} AS {plain[name]}" for name in read)])
    values = db.sql(f"SELECT {selected} FROM {side.rows}").to_arrow_table()
    try:
        with sql.scratch() as apart:
            apart.register("counted", values)
            return sql.rows(apart, query.format(expression.bind(side.total, plain, aggregate=True)))
    except duckdb.Error as error:
        # The rest of DuckDB's message may quote a value, which could be sensitive.
        kind = type(error).__name__.removesuffix("Exception")
        raise Unevaluable(catalogue.unevaluated.total_raises(side.total, kind)) from None
