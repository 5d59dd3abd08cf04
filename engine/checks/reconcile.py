"""Reconciliation: a batch's count or sum against the producer's figure, or another source's."""

from collections.abc import Iterator
from decimal import Decimal

import duckdb

from driftdesk.engine.checks.findings import Unevaluable, finding
from driftdesk.engine.checks.periods import period_of
from driftdesk.engine.checks.subject import NothingLanded, Subject, as_key
from driftdesk.engine.contract import expression
from driftdesk.engine.contract.coherence import expression_problem
from driftdesk.engine.contract.model import Contract, Reconciliation, margin_of
from driftdesk.engine.inputs import controls
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding
from driftdesk.engine.system import sql
from driftdesk.engine.tables.columns import named_columns

# Floats added in another order differ in their last digits.
_FLOAT_NOISE = Decimal("1e-12")
_NOISE_NEAR_ZERO = Decimal("1e-6")
"""Debits and credits that cancel leave the rounding of far larger numbers."""


def reconciliation_findings(
    subject: Subject, name: str, check: Reconciliation
) -> Iterator[Finding]:
    against = None
    if check.source:
        total = check.against or check.total
        theirs, batch = _other_total(subject, check, check.source, total)
        against = (total, check.source, batch)
    else:
        theirs = _control_total(subject, name)
    # Every row read counts, landed or not: the producer counted them all.
    ours = _total(subject.db, check.total, subject.columns, subject.table)
    expected, observed = Decimal(str(theirs)), Decimal(str(ours))
    margin = margin_of(check.tolerance, expected)
    noise = (
        max(abs(expected) * _FLOAT_NOISE, _NOISE_NEAR_ZERO)
        if float in (type(ours), type(theirs))
        else 0
    )
    if abs(observed - expected) <= margin + noise:
        return
    read = subject.sensitive_first(
        expression.fields_in(check.total, subject.columns, aggregate=True)
    )
    cause = catalogue.checks.unreconciled(
        name,
        read[0] if read else "",
        total=check.total,
        ours=observed,
        theirs=expected,
        margin=margin,
        against=against,
    )
    factor = float(observed / expected) if expected else None
    yield finding(cause, "unreconciled", name, check, fields=read[:2], factor=factor)


def _control_total(subject: Subject, name: str) -> str:
    total: str | None = subject.batch.context.get(controls.CONTEXT, {}).get(name)
    if total is None:
        sidecar = f"{subject.batch.name or 'FILE'}{controls.SIDECAR}"
        raise Unevaluable(catalogue.unevaluated.no_control_total(name, sidecar))
    return total


def _other_total(
    subject: Subject, check: Reconciliation, source: str, text: str
) -> tuple[object, str | None]:
    """Return the other source's total, and the batch that it is of unless rows were matched."""
    other = subject.other(source)
    if problem := expression_problem(other, text, aggregate=True):
        raise Unevaluable(catalogue.unevaluated.invalid_total(source, problem))
    landed = subject.landed(source)
    latest = sql.scalar(
        subject.db,
        f"""SELECT arg_max(_batch, (arrived_at <= ?, arrived_at, commit))
        FROM {subject.arrivals(source)} WHERE _batch IN (SELECT _batch FROM {landed})""",
        [subject.batch.arrived_at],
    )
    if latest is None:
        raise NothingLanded(source)
    if pairs := _scope(subject, check, other):
        own, theirs = (as_key(list(side)) for side in zip(*pairs, strict=True))
        where = f"{theirs} IN (SELECT {own} FROM {subject.table})"
        batch = None
    else:
        where, batch = f"_batch = {sql.literal(latest)}", latest
    return _total(subject.db, text, named_columns(other), f"{landed} WHERE {where}"), batch


def _scope(subject: Subject, check: Reconciliation, other: Contract) -> list[tuple[str, str]]:
    pairs = subject.comparable(other, check.match)
    if check.period and subject.contract.event_time:
        if not other.event_time:
            raise Unevaluable(catalogue.unevaluated.no_event_time(other.source))
        own, theirs = subject.columns[subject.contract.event_time], sql.ident(other.event_time)
        pairs.append((period_of(own, check.period), period_of(theirs, check.period)))
    return pairs


def _total(db: sql.Connection, text: str, columns: dict[str, str], rows: str) -> object:
    """Work out a total on another connection, as an error would end the transaction."""
    read = expression.fields_in(text, columns, aggregate=True)
    plain = {name: f"c{index}" for index, name in enumerate(read)}
    selected = ", ".join(["true", *(f"{columns[name]} AS {plain[name]}" for name in read)])
    values = db.sql(f"SELECT {selected} FROM {rows}").to_arrow_table()
    try:
        with sql.scratch() as apart:
            apart.register("counted", values)
            total = sql.scalar(
                apart, f"SELECT {expression.bind(text, plain, aggregate=True)} FROM counted"
            )
    except duckdb.Error as error:
        # The rest of DuckDB's message may quote a value, which could be sensitive.
        kind = type(error).__name__.removesuffix("Exception")
        raise Unevaluable(catalogue.unevaluated.total_raises(text, kind)) from None
    if total is None and not len(values):
        return 0
    if not isinstance(total, int | float | Decimal) or not Decimal(total).is_finite():
        raise Unevaluable(catalogue.unevaluated.total_is_no_number(text))
    return int(total) if isinstance(total, bool) else total
