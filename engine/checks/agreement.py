"""Agreement: two sources that should hold the same values for a key, or be distributed alike."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from driftdesk.engine.checks.findings import (
    UNEVALUATED,
    Coverage,
    Results,
    Unevaluable,
    examples,
    finding,
    tolerated,
)
from driftdesk.engine.checks.pairing import paired_rows
from driftdesk.engine.checks.skew import Skew, skew_between
from driftdesk.engine.checks.subject import NothingLanded, Subject
from driftdesk.engine.contract.model import NUMERIC, Agreement, Contract, margin_of
from driftdesk.engine.detect import thresholds
from driftdesk.engine.gate.changes import speaks_of
from driftdesk.engine.gate.compile import reason
from driftdesk.engine.ledger import moves
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.sections import share_of
from driftdesk.engine.model.sentence import MASK
from driftdesk.engine.system import sql


@dataclass(frozen=True)
class _Field:
    """One compared field."""

    name: str
    their_name: str
    numeric: bool
    nested: bool
    own: str
    """SQL over the batch."""
    landed: str
    """SQL over the other source's table."""
    beside: str
    """The column of the other source's value among the paired rows."""


def agreement_findings(subject: Subject, name: str, check: Agreement) -> Results:
    other = subject.other(check.source)
    match = _match(subject.contract, other, check)
    fields = _fields(subject, other, check, match)
    yield from _one_sided(subject, name, check, other, match)
    if not match and not sql.exists(subject.db, subject.current(other)):
        raise NothingLanded(check.source)
    if match:
        yield from _disagreements(subject, name, check, other, fields)
    if check.max_skew is not None:
        limit = share_of(check.max_skew)
        for field in fields:
            if (skew := _skew(subject, other, field, len(fields))) and skew.exceeds(limit):
                cause = catalogue.checks.skewed(field.name, check.source, skew.distance, limit)
                yield finding(cause, "skew", name, check, fields=[field.name])


def _disagreements(
    subject: Subject, name: str, check: Agreement, other: Contract, fields: list[_Field]
) -> Results:
    db, source, keys = subject.db, check.source, list(subject.contract.pairing(check))
    paired, tests = _paired(subject, other, check, fields)
    counts = ", ".join(f"count(*) FILTER ({differs})" for differs in tests)
    no_value = " AND ".join(
        f"{speaks_of(subject.contract, [field.name])} AND {field.own} IS NULL"
        f" AND {field.beside} IS NULL"
        for field in fields
    )
    query = f"SELECT count(*), count(*) FILTER ({no_value}), {counts} FROM {paired}"
    total, blank, *differing = sql.rows(db, query)[0]
    for field, differs, count in zip(fields, tests, differing, strict=True):
        if not count:
            continue
        skew = _skew(subject, other, field, len(fields))
        theirs = f"coalesce({field.beside}::VARCHAR, if(_too_early, 'no row yet', 'null'))"
        if other.fields[field.their_name].sensitive:
            theirs = sql.literal(MASK)
        shown = f"coalesce({field.own}::VARCHAR, 'null') || ' ({source}: ' || {theirs} || ')'"
        yield finding(
            catalogue.checks.disagreement(
                field.name, source, keys, count, total, skew.distance if skew else None
            ),
            "disagreement",
            name,
            check,
            minor=tolerated(check, count, total),
            fields=[field.name],
            rows=count,
            examples=examples(
                db,
                f"{paired} WHERE {differs}",
                {key: subject.columns[key] for key in keys} | {field.name: shown},
            ),
        )
    db.execute(f"DROP TABLE {paired}")
    read = sql.scalar(db, f"SELECT count(*) FROM {subject.table} WHERE _parsed")
    why = catalogue.unevaluated.unpaired_rows(name, source, read - total, read)
    # Two rows with nothing in any compared field do not show that the sources agree.
    if blank > read - total:
        why = catalogue.unevaluated.no_values(name, [field.name for field in fields], blank, read)
    yield Coverage(total - blank, read, why, always_noted=total < read)


def refused_rows(subject: Subject, name: str, check: Agreement) -> str | None:
    try:
        other = subject.other(check.source)
        if not (match := _match(subject.contract, other, check)):
            return None
        fields = _fields(subject, other, check, match)
        paired, tests = _paired(subject, other, check, fields)
    except Unevaluable:
        return None
    message = sql.literal(f"must agree with {check.source}")
    return " UNION ALL ".join(
        f"""SELECT _row, [{reason(field.name, f"rule:{name}", field.own, message)}] AS _reasons
        FROM {paired} WHERE {differs}"""
        for field, differs in zip(fields, tests, strict=True)
    )


def _match(contract: Contract, other: Contract, check: Agreement) -> dict[str, str]:
    """Return the fields that pair the rows. Skew needs none, so there a key may be ours alone."""
    only_skew = check.match is None and check.max_skew is not None
    return (
        {} if only_skew and not set(contract.key) <= set(other.fields) else contract.pairing(check)
    )


def _values_of(contract: Contract, match: Iterable[str]) -> list[str]:
    """List the fields that are compared by default: those that do not say which row it is."""
    left_out = {*(match or contract.key), contract.event_time}
    return [name for name in contract.fields if name not in left_out]


def _fields(
    subject: Subject, other: Contract, check: Agreement, match: dict[str, str]
) -> list[_Field]:
    contract = subject.contract
    shared = {name: name for name in _values_of(contract, [*match]) if name in other.fields}
    fields = []
    for index, (name, theirs) in enumerate((check.compare or shared).items()):
        ((own, landed),) = subject.comparable(other, {name: theirs})
        types = {contract.fields[name].type, other.fields[theirs].type}
        numeric, nested = types <= set(NUMERIC), not types.isdisjoint({"list", "json"})
        if match or not nested:
            fields.append(_Field(name, theirs, numeric, nested, own, landed, f"_theirs{index}"))
    if not fields:
        raise Unevaluable(catalogue.unevaluated.no_shared_field(check.source))
    return fields


def _one_sided(
    subject: Subject, name: str, check: Agreement, other: Contract, match: dict[str, str]
) -> Iterator[Finding]:
    """Name the fields that a default `compare` has to leave out."""
    contract = subject.contract
    ours = [n for n in _values_of(contract, [*match]) if n not in other.fields]
    theirs = [n for n in _values_of(other, [*match.values()]) if n not in contract.fields]
    if (ours or theirs) and not check.compare:
        cause = catalogue.unevaluated.one_sided_fields(name, check.source, ours, theirs)
        yield finding(cause, UNEVALUATED, name, check, minor=True, fields=ours[:2])


def _paired(
    subject: Subject, other: Contract, check: Agreement, fields: list[_Field]
) -> tuple[str, list[str]]:
    """Make a table of the paired rows. Return it, with each field's condition for differing."""
    values = {field.beside: (field.their_name, field.landed) for field in fields}
    rows = paired_rows(subject, other, subject.contract.pairing(check), values)
    table = sql.unique_name("paired")
    subject.db.execute(f"CREATE TEMP TABLE {table} AS FROM {rows}")
    return table, [
        f"{speaks_of(subject.contract, [field.name])}"
        f" AND {_differs(subject.db, table, field, check.within)}"
        for field in fields
    ]


def _differs(db: sql.Connection, paired: str, field: _Field, within: str | float) -> str:
    own, theirs = field.own, field.beside
    differs = f"{own} IS DISTINCT FROM {theirs}"
    if field.nested:
        texts = sql.scanner(db, paired)(f"_row, {own}::VARCHAR, {theirs}::VARCHAR", differs, 10_000)
        unequal = [
            row
            for chunk in texts
            for row, a, b in zip(*(column.to_pylist() for column in chunk.columns), strict=True)
            if not _same_value(_parsed(a), _parsed(b), within)
        ]
        return f"_row IN (FROM {moves.as_table(db, np.array(unequal, np.int64))})"
    if field.numeric and (margin := margin_of(within, Decimal(1))):
        scale = f" * abs({theirs}::DOUBLE)" if str(within).endswith("%") else ""
        allowed = f"{float(margin)!r}::DOUBLE{scale} * (1 + 1e-9)"
        return f"coalesce(abs({own}::DOUBLE - {theirs}::DOUBLE) > {allowed}, {differs})"
    return differs


def _parsed(text: str | None) -> Any:
    """A text that is no JSON, as where the other side is a string, stands for itself."""
    try:
        return json.loads(
            text or "null", parse_float=Decimal, parse_int=Decimal, parse_constant=str
        )
    except (ValueError, ArithmeticError, RecursionError):
        return text


def _same_value(ours: Any, theirs: Any, within: str | float) -> bool:
    """Compare JSON values, whatever the order of their keys and the spelling of their numbers."""
    pending = [(ours, theirs)]
    while pending:
        a, b = pending.pop()
        if type(a) is not type(b):
            return False
        if isinstance(a, dict) and a.keys() == b.keys():
            pending += [(a[key], b[key]) for key in a]
        elif isinstance(a, list) and len(a) == len(b):
            pending += zip(a, b, strict=True)
        elif isinstance(a, dict | list) or (
            a != b and not (isinstance(a, Decimal) and abs(a - b) <= margin_of(within, b))
        ):
            return False
    return True


def _skew(subject: Subject, other: Contract, field: _Field, tests: int) -> Skew | None:
    if field.nested:
        return None
    moment = subject.columns.get(subject.contract.event_time or "", "NULL")
    return skew_between(
        subject.db,
        f"""SELECT {field.own}, {moment} FROM {subject.table}
        WHERE _parsed AND {speaks_of(subject.contract, [field.name])}""",
        f"SELECT {field.landed} FROM {subject.current(other)}",
        ordered=field.numeric,
        chance=thresholds.FALSE_ALARMS[subject.contract.drift.sensitivity] / tests,
    )
