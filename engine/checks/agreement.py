"""Agreement: two sources that should hold the same values for the same key."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from driftdesk.engine.checks.findings import (
    UNEVALUATED,
    Unevaluable,
    examples,
    finding,
    tolerated,
)
from driftdesk.engine.checks.subject import Subject, as_key
from driftdesk.engine.contract.model import NUMERIC, Agreement, Contract, margin_of
from driftdesk.engine.gate.compile import reason
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.sections import share_of
from driftdesk.engine.model.sentence import MASK
from driftdesk.engine.system import sql


@dataclass(frozen=True)
class _Field:
    """One compared field. All but `name` and `numeric` is SQL."""

    name: str
    numeric: bool
    own: str
    landed: str
    """Over the other source's table."""
    differs: str
    """Over the paired rows, as is `shown`."""
    shown: str


def agreement_findings(subject: Subject, name: str, check: Agreement) -> Iterator[Finding]:
    db, source = subject.db, check.source
    paired, fields = _paired(subject, check)
    counts = ", ".join(f"count(*) FILTER ({field.differs})" for field in fields)
    total, *differing = sql.rows(db, f"SELECT count(*), {counts} FROM {paired}")[0]
    keys = {key: subject.columns[key] for key in check.match or subject.contract.key}
    for field, count in zip(fields, differing, strict=True):
        if not count and check.max_skew is None:
            continue
        skew = _skew(subject, source, field)
        if count:
            yield finding(
                catalogue.checks.disagreement(field.name, source, list(keys), count, total, skew),
                "disagreement",
                name,
                check,
                minor=tolerated(check, count, total),
                fields=[field.name],
                rows=count,
                examples=examples(
                    db, f"{paired} WHERE {field.differs}", keys | {field.name: field.shown}
                ),
            )
        if skew and check.max_skew is not None and skew > share_of(check.max_skew):
            cause = catalogue.checks.skewed(field.name, source, skew, share_of(check.max_skew))
            yield finding(cause, "skew", name, check, fields=[field.name])
    read = sql.scalar(db, f"SELECT count(*) FROM {subject.table} WHERE _parsed")
    if total < read:
        cause = catalogue.unevaluated.unpaired_rows(name, source, read - total, read)
        yield finding(cause, UNEVALUATED, name, check, minor=total > 0, rows=read - total)


def refused_rows(subject: Subject, name: str, check: Agreement) -> str | None:
    try:
        paired, fields = _paired(subject, check)
    except Unevaluable:
        return None
    message = sql.literal(f"must agree with {check.source}")
    return " UNION ALL ".join(
        f"""SELECT _row, [{reason(field.name, f"rule:{name}", field.own, message)}] AS _reasons
        FROM {paired} WHERE {field.differs}"""
        for field in fields
    )


def _paired(subject: Subject, check: Agreement) -> tuple[str, list[_Field]]:
    """Return SQL for the batch's rows, each beside the other source's latest for its key."""
    contract, other = subject.contract, subject.other(check.source)
    match = check.match or {name: name for name in contract.key}
    shared = (n for n in contract.fields if n in other.fields and n not in match)
    compare = check.compare or {n: n for n in shared if n != contract.event_time}
    if not compare:
        raise Unevaluable(catalogue.unevaluated.no_shared_field(check.source))
    own, theirs = (as_key(list(s)) for s in zip(*subject.comparable(other, match), strict=True))
    fields = [
        _field(subject, other, check, pair, f"_theirs{index}")
        for index, pair in enumerate(compare.items())
    ]
    values = ", ".join(f"{field.landed} AS _theirs{index}" for index, field in enumerate(fields))
    rows = f"{subject.table} WHERE _parsed"
    latest = f"""SELECT * EXCLUDE (_batch, _row, commit) FROM (
            SELECT {theirs} AS _key, {values}, _batch, _row FROM {subject.landed(check.source)})
        JOIN {subject.arrivals(check.source)} USING (_batch)
        WHERE _key IN (SELECT {own} FROM {rows})
        QUALIFY row_number() OVER (
            PARTITION BY _key ORDER BY arrived_at DESC, commit DESC, _row DESC) = 1"""
    return f"(FROM (FROM {rows}) JOIN ({latest}) ON _key = {own})", fields


def _field(
    subject: Subject, other: Contract, check: Agreement, pair: tuple[str, str], theirs: str
) -> _Field:
    name, other_name = pair
    ((own, landed),) = subject.comparable(other, {name: other_name})
    specs = subject.contract.fields[name], other.fields[other_name]
    numeric = all(spec.type in NUMERIC for spec in specs)
    differs = f"{own} IS DISTINCT FROM {theirs}"
    if numeric and (margin := margin_of(check.within, Decimal(1))):
        scale = f" * abs({theirs}::DOUBLE)" if str(check.within).endswith("%") else ""
        allowed = f"{float(margin)!r}::DOUBLE{scale} * (1 + 1e-9)"
        differs = f"coalesce(abs({own}::DOUBLE - {theirs}::DOUBLE) > {allowed}, {differs})"
    value = sql.literal(MASK) if specs[1].sensitive else f"coalesce({theirs}::VARCHAR, 'null')"
    shown = f"coalesce({own}::VARCHAR, 'null') || ' ({check.source}: ' || {value} || ')'"
    return _Field(name, numeric, own, landed, differs, shown)


def _skew(subject: Subject, source: str, field: _Field) -> float | None:
    """Return the Kolmogorov-Smirnov distance for numbers, or else the total variation."""
    gaps = f"""SELECT value, sum(own) / nullif(sum(sum(own)) OVER (), 0)
            - sum(1 - own) / nullif(sum(sum(1 - own)) OVER (), 0) AS gap
        FROM (SELECT {field.own} AS value, 1 AS own FROM {subject.table} WHERE _parsed
            UNION ALL SELECT {field.landed}, 0 FROM {subject.landed(source)})
        WHERE value IS NOT NULL GROUP BY value"""
    query = f"SELECT sum(abs(gap)) / 2 FROM ({gaps})"
    if field.numeric:
        running = f"SELECT sum(gap) OVER (ORDER BY value) AS lead FROM ({gaps})"
        query = f"SELECT max(abs(lead)) FROM ({running})"
    skew = sql.scalar(subject.db, query)
    return None if skew is None else round(float(skew), 9)
