"""References: whether a join to another source's landed keys would lose rows, or multiply them."""

from collections.abc import Sequence

from driftdesk.engine.checks.findings import (
    MOST_KEYS,
    Results,
    Unevaluable,
    examples,
    finding,
    tolerated,
)
from driftdesk.engine.checks.subject import NothingLanded, Subject, as_key, key_as_text
from driftdesk.engine.contract.model import Reference
from driftdesk.engine.gate.compile import reason
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding, Violation
from driftdesk.engine.model.sentence import Datum
from driftdesk.engine.system import sql


def reference_findings(subject: Subject, name: str, check: Reference) -> Results:
    db, joined = subject.db, _joined(subject, check)
    rows_in, rows_out, blank, orphans, multiplied = sql.rows(
        db,
        f"""SELECT count(*), coalesce(sum(matches), 0), count(*) FILTER (matches IS NULL),
            count(*) FILTER (matches = 0), count(*) FILTER (matches > 1) FROM {joined}""",
    )[0]
    fields = subject.sensitive_first(check.match)

    def report(count: int, *, orphaned: bool) -> Finding:
        failing = f"{joined} WHERE {'matches = 0' if orphaned else 'matches > 1'}"
        commonest = f"GROUP BY 1 ORDER BY count(*) DESC, min(_row) LIMIT {MOST_KEYS}"
        key = key_as_text(subject, check.match)
        kept = sql.rows(db, f"SELECT {key}, count(*) OVER () FROM {failing} {commonest}")
        keys = Datum(field=fields[0], value=[text for text, _ in kept], total=kept[0][1])
        join = catalogue.checks.Join(
            check.source, check.match, check.cardinality == "one", rows_in, rows_out, blank
        )
        if orphaned:
            waiting = check.on_fail in ("quarantine", "hold")
            cause = catalogue.checks.orphans(join, count, keys, waiting)
        else:
            cause = catalogue.checks.fan_out(join, count, keys)
        return finding(
            cause,
            "broken_reference" if orphaned else "fan_out",
            name,
            check,
            minor=tolerated(check, count, rows_in),
            fields=fields[:2],
            rows=count,
            values=keys.value,
            examples=examples(db, failing, {n: subject.columns[n] for n in check.match}),
        )

    if orphans:
        yield report(orphans, orphaned=True)
    if multiplied and check.cardinality == "one":
        yield report(multiplied, orphaned=False)
    keyed = " AND ".join(f"{subject.columns[field]} IS NOT NULL" for field in fields)
    yield subject.coverage(name, fields, keyed)


def refused_rows(subject: Subject, name: str, check: Reference) -> str:
    """Return SQL for the orphans' `_row` and `_reasons`.

    Where the other source cannot be read yet, every row waits for it.
    """
    field, key = subject.sensitive_first(check.match)[0], key_as_text(subject, check.match)
    message = sql.literal(f"must be in {check.source}")
    try:
        joined = _joined(subject, check)
    except Unevaluable:
        joined = _unmatched(subject, check)
    failing = f"{joined} WHERE matches = 0"
    return (
        f"SELECT _row, [{reason(field, f'rule:{name}', key, message)}] AS _reasons FROM {failing}"
    )


def still_unmatched(found: Finding, violations: Sequence[Violation], read: int) -> Finding:
    """Bring a finding up to date after some of its rows have left quarantine."""
    left = next((v for v in violations if v.check and v.check == found.check), None)
    if found.kind != "broken_reference" or not left or left.rows == found.rows:
        return found
    keys = Datum(field=left.field or "", value=list(left.values), total=left.distinct)
    found = found.but(rows=left.rows, values=keys.value, examples=left.examples)
    return catalogue.checks.still_unmatched(found, keys, left.message, left.rows, read)


def _joined(subject: Subject, check: Reference) -> str:
    """Return the batch's rows with how many `matches` each has: null for a row with no key."""
    try:
        return _matched(subject, check)
    except NothingLanded:
        if check.on_fail != "quarantine":
            raise
        return _unmatched(subject, check)


def _unmatched(subject: Subject, check: Reference) -> str:
    own = as_key([subject.columns[name] for name in check.match])
    matches = f"CASE WHEN {own} IS NOT NULL THEN 0 END AS matches"
    return f"(SELECT *, {matches} FROM {subject.table} WHERE _parsed)"


def _matched(subject: Subject, check: Reference) -> str:
    other = subject.other(check.source)
    pairs = subject.comparable(other, check.match)
    own, theirs = (as_key(list(side)) for side in zip(*pairs, strict=True))
    landed, rows = subject.current(other), f"{subject.table} WHERE _parsed"
    if check.source == subject.contract.source:
        if other.snapshot:  # This batch is the snapshot for its own period.
            own_batch = sql.literal(subject.batch.batch)
            landed = f"(FROM {subject.landed(other.source)} WHERE _batch = {own_batch})"
        # A row may point at another in its own batch. One that is sent again counts once.
        named = ", ".join(f"{c} AS {sql.ident(name)}" for name, c in subject.columns.items())
        known = f"""SELECT {theirs} AS _key FROM (SELECT {named} FROM {rows} AND _reasons IS NULL)
            UNION SELECT {theirs} FROM {landed}"""
    elif not sql.exists(subject.db, subject.landed(check.source)):
        raise NothingLanded(check.source)
    else:
        # A key that is unique within a batch comes again in the next, and a join reads one.
        distinct = "DISTINCT" if other.key and other.key_scope == "batch" else ""
        known = f"SELECT {distinct} {theirs} AS _key, _key_hash FROM {landed}"
    return f"""(SELECT *, CASE WHEN {own} IS NOT NULL THEN coalesce(_found, 0) END AS matches
        FROM (FROM {rows}) LEFT JOIN (SELECT _key, count(*) AS _found FROM ({known})
            WHERE _key IN (SELECT {own} FROM {rows}) GROUP BY 1) ON _key = {own})"""
