"""Findings for what the gate has already worked out row by row: rules and list elements."""

from driftdesk.engine.checks.findings import (
    UNEVALUATED,
    Coverage,
    Results,
    examples,
    finding,
    tolerated,
)
from driftdesk.engine.checks.subject import Subject
from driftdesk.engine.contract import expression
from driftdesk.engine.contract.model import Element, Rule, list_of
from driftdesk.engine.gate.changes import speaks_of
from driftdesk.engine.gate.compile import Verdict
from driftdesk.engine.gate.measure import violations_in
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Approve, Fix
from driftdesk.engine.model.report import Example, Explanation, Finding
from driftdesk.engine.system import sql

_MOST_NEW_VALUES = 20


def rule_findings(subject: Subject, name: str, rule: Rule) -> Results:
    db, columns = subject.db, subject.columns
    verdict = f"r{list(subject.contract.rules).index(name)}"
    read = expression.fields_in(rule.check, columns)
    # A row that is quarantined for an unreadable field has been reported once already.
    relevant = f"""{subject.table} WHERE _parsed AND ({verdict} <> {Verdict.UNKNOWN}
        OR _reasons IS NULL AND {speaks_of(subject.contract, read)})"""
    counts = dict(sql.rows(db, f"SELECT {verdict}, count(*) FROM {relevant} GROUP BY 1"))
    total = sum(counts.values())
    failed, raised, unknown = (
        counts.get(outcome, 0) for outcome in (Verdict.FAILED, Verdict.ERROR, Verdict.UNKNOWN)
    )

    def shown(outcome: int) -> list[Example]:
        rows = f"{relevant} AND {verdict} = {outcome}"
        return examples(db, rows, {n: columns[n] for n in read}) if outcome in counts else []

    def report(cause: Explanation, kind: str, count: int, outcome: int) -> Finding:
        minor = tolerated(rule, count, total)
        return finding(
            cause,
            kind,
            name,
            rule,
            minor=minor,
            fields=read[:2],
            rows=count,
            examples=shown(outcome),
        )

    if failed:
        cause = catalogue.checks.broken_rule(name, rule.check, failed, total)
        yield report(cause, "broken_rule", failed, Verdict.FAILED)
    if raised:
        why = catalogue.unevaluated.rule_raises(name, rule.check, raised, total)
        yield report(why, UNEVALUATED, raised, Verdict.ERROR)
        if not tolerated(rule, raised, total):
            return
    if unknown or not raised:
        why = catalogue.unevaluated.rule_reads_null(name, rule.check, unknown, total, read)
    seen = total - raised - unknown
    yield Coverage(seen, total, why, read, shown(Verdict.UNKNOWN), always_noted=not raised)


def element_findings(subject: Subject, name: str, element: Element) -> Results:
    own = f"list_filter(_elements, lambda r: r.field = {sql.literal(name)})"
    reasons = f"(SELECT _row, {own} AS _reasons FROM {subject.table})"
    count, total = sql.rows(
        subject.db, f"SELECT count(*) FILTER (len(_reasons) > 0), count(*) FROM {reasons}"
    )[0]
    # As with a field's own rules, a row with no list has nothing wrong, unless the check says so.
    if element.min_coverage is not None:
        filled = f"json_array_length({subject.columns[list_of(name)]}) > 0"
        yield subject.coverage(name, [list_of(name)], filled)
    if not count:
        return
    violations = violations_in(subject.db, reasons)
    values = [value for violation in violations for value in violation.values]
    new = [v.rule for v in violations] == ["values"] and violations[0].distinct <= _MOST_NEW_VALUES
    cause = catalogue.checks.bad_elements(
        name,
        demands=[violation.message for violation in violations],
        rule=violations[0].rule,
        values=values,
        distinct=sum(violation.distinct for violation in violations),
        rows=count,
        total=total,
        approvable=new,
    )
    yield finding(
        cause,
        "bad_element",
        name,
        element,
        minor=tolerated(element, count, total),
        fields=[name],
        rows=count,
        values=values or None,
        examples=violations[0].examples,
        fix=Fix(edits=[Approve(field=name, values=values)]) if new else None,
    )
