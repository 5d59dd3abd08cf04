"""Findings for what the gate has already worked out row by row: rules and list elements."""

from collections.abc import Iterator

from driftdesk.engine.checks.findings import (
    UNEVALUATED,
    examples,
    finding,
    rows_of,
    tolerated,
)
from driftdesk.engine.checks.subject import Subject
from driftdesk.engine.contract import expression
from driftdesk.engine.contract.model import Element, Rule
from driftdesk.engine.gate.compile import Verdict
from driftdesk.engine.gate.measure import violations_in
from driftdesk.engine.model.fixes import Approve, Fix
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.sentence import Datum, join, sentence
from driftdesk.engine.model.wording import listed
from driftdesk.engine.system import sql

_MOST_NEW_VALUES = 20


def rule_findings(subject: Subject, name: str, rule: Rule) -> Iterator[Finding]:
    db, columns = subject.db, subject.columns
    verdict = f"r{list(subject.contract.rules).index(name)}"
    read = expression.fields_in(rule.check, columns)
    # A row that is quarantined for an unreadable field has been reported once already.
    relevant = (
        f"{subject.table} WHERE _parsed AND ({verdict} <> {Verdict.UNKNOWN} OR _reasons IS NULL)"
    )
    counts = dict(sql.rows(db, f"SELECT {verdict}, count(*) FROM {relevant} GROUP BY 1"))
    total = sum(counts.values())
    for outcome in (Verdict.FAILED, Verdict.ERROR, Verdict.UNKNOWN):
        if not (count := counts.get(outcome)):
            continue
        rows = rows_of(count, total)
        if outcome == Verdict.FAILED:
            kind, minor = "broken_rule", tolerated(rule, count, total)
            message = f"{name} fails in {rows}: {rule.check}."
            action = "Ask the producer what changed. Repair the rows, or change the rule."
        elif outcome == Verdict.ERROR:
            kind, minor = UNEVALUATED, tolerated(rule, count, total)
            message = f"{name} could not be evaluated in {rows}: its SQL raises an error there."
            action = "Look for an overflow or a cast that fails, and guard the rule against it."
        elif Verdict.ERROR in counts:
            continue
        else:
            kind, minor = UNEVALUATED, count < total
            message = f"{name} could not be evaluated in {rows}, where it reads a null."
            action = f"Require {listed(read)}, or make the rule say what a null means."
        yield finding(
            *(name, rule, kind),
            minor=minor,
            fields=read[:2],
            message=message,
            expected=rule.check,
            observed=f"{'false' if outcome == Verdict.FAILED else 'no answer'} in {rows}",
            rows=count,
            examples=examples(
                db, f"{relevant} AND {verdict} = {outcome}", {n: columns[n] for n in read}
            ),
            action=action,
        )


def element_findings(subject: Subject, name: str, element: Element) -> Iterator[Finding]:
    own = f"list_filter(_elements, lambda r: r.field = {sql.literal(name)})"
    reasons = f"(SELECT _row, {own} AS _reasons FROM {subject.table})"
    count, total = sql.rows(
        subject.db, f"SELECT count(*) FILTER (len(_reasons) > 0), count(*) FROM {reasons}"
    )[0]
    if not count:
        return
    violations = violations_in(subject.db, reasons)
    values = [value for violation in violations for value in violation.values]
    distinct = sum(violation.distinct for violation in violations)
    shown = sentence(Datum(field=name, value=values, total=distinct)) if values else ""
    demands = listed([violation.message for violation in violations])
    new = [v.rule for v in violations] == ["values"] and violations[0].distinct <= _MOST_NEW_VALUES
    yield finding(
        *(name, element, "bad_element"),
        minor=tolerated(element, count, total),
        fields=[name],
        message=sentence(
            join(": ", [f"{name} {demands}, which fails in {rows_of(count, total)}", shown]), "."
        ),
        expected=demands,
        observed=shown or violations[0].rule,
        rows=count,
        values=values or None,
        examples=violations[0].examples,
        action="Approve the values if they are right, and replay."
        if new
        else "Ask the producer what changed, or change the contract.",
        fix=Fix(edits=[Approve(field=name, values=values)]) if new else None,
    )
