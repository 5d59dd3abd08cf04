"""Running a contract's checks over a validated batch, under the warehouse's lock."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from itertools import chain

from driftdesk.engine.checks import agreement, late, reconcile, references, rows
from driftdesk.engine.checks.findings import UNEVALUATED, Results, Unevaluable, finding
from driftdesk.engine.checks.subject import Subject
from driftdesk.engine.contract.model import (
    Agreement,
    Check,
    Element,
    LateArrivals,
    Reconciliation,
    Reference,
    RowCheck,
    Rule,
)
from driftdesk.engine.detect.declared import coverage_finding
from driftdesk.engine.ledger import moves
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding
from driftdesk.engine.system import sql

_NOTICE = timedelta(days=30)


def check_findings(subject: Subject) -> tuple[list[Finding], dict[str, tuple[int, int]]]:
    """Return the checks' findings, and how many rows each could look at, of how many."""
    found: list[Finding] = []
    seen = {}
    for name, check in subject.contract.checks.items():
        if not subject.whole and not isinstance(check, RowCheck):
            continue
        try:
            for result in _run(subject, name, check):
                if isinstance(result, Finding):
                    found.append(result)
                    continue
                seen[name] = result.seen, result.rows
                if unseen := coverage_finding(name, check, result, subject.baseline):
                    found.append(unseen)
        except Unevaluable as error:
            stopped = finding(error.cause, UNEVALUATED, name, check)
            found.append(catalogue.unevaluated.stops_check(stopped, name))
    return [*found, *_deprecations(subject)], seen


def findings_on_replay(subject: Subject, known: Sequence[Finding]) -> list[Finding]:
    """Return what rows leaving quarantine add to a landed batch, which it is too late to hold."""
    causes = {found.cause for found in known}
    return [
        catalogue.remarks.among_replayed_rows(
            found.but(severity="info" if found.kind == UNEVALUATED else "warn")
        )
        for found in check_findings(subject)[0]
        if found.alarming and found.cause not in causes and found.kind != "skew"
    ]


def refused_rows(subject: Subject, exempt: Mapping[str, moves.RowNumbers]) -> str | None:
    """Return a table of `_row` and `_reasons` for the rows that another source sends to quarantine.

    `exempt` has, by check, the rows that it must leave alone.
    """
    queries = []
    for name, check in subject.contract.checks.items():
        if isinstance(check, Reference | Agreement) and check.on_fail == "quarantine":
            query = (
                references.refused_rows(subject, name, check)
                if isinstance(check, Reference)
                else agreement.refused_rows(subject, name, check)
            )
            if query and name in exempt:
                spared = moves.as_table(subject.db, exempt[name])
                query = f"FROM ({query}) ANTI JOIN {spared} USING (_row)"
            queries.append(query)
    if not any(queries):
        return None
    table = sql.unique_name("refused")
    subject.db.execute(f"CREATE TEMP TABLE {table} AS {' UNION ALL '.join(filter(None, queries))}")
    return table if sql.rows(subject.db, f"SELECT 1 FROM {table} LIMIT 1") else None


def _run(subject: Subject, name: str, check: Check) -> Results:
    match check:
        case Rule():
            return rows.rule_findings(subject, name, check)
        case Element():
            return rows.element_findings(subject, name, check)
        case Reference():
            return references.reference_findings(subject, name, check)
        case Reconciliation():
            return reconcile.reconciliation_findings(subject, name, check)
        case Agreement():
            return agreement.agreement_findings(subject, name, check)
    assert isinstance(check, LateArrivals)
    time = check.time or subject.contract.event_time or ""
    dated = subject.coverage(name, [time], f"{subject.columns[time]} IS NOT NULL")
    return chain([dated], late.late_findings(subject, name, check))


def _deprecations(subject: Subject) -> Iterator[Finding]:
    contract, soon = subject.contract, (subject.batch.arrived_at + _NOTICE).date()
    for name, spec in contract.fields_and_elements.items():
        if spec.deprecated and spec.deprecated <= soon and (readers := contract.consumers_of(name)):
            cause = catalogue.fields.deprecated(name, spec.deprecated, readers)
            yield catalogue.finding(cause, "deprecated", "info", fields=[name])
