"""A batch's final findings: the diagnosis, and the quarantined rows that it does not explain.

This runs under the warehouse's lock, and again whenever rows leave quarantine, so it is cheap
and needs nothing but what the ledger stores.
"""

from collections.abc import Sequence

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.detect.violations import finding_for
from driftdesk.engine.model.report import SEVERITIES, Finding, Violation
from driftdesk.engine.model.wording import percent

# A finding of these kinds is the cause of whatever its fields' rows are quarantined for.
_CAUSES = {
    "constant",
    "format_change",
    "missing_field",
    "renamed_field",
    "swapped_fields",
    "time_shift",
    "type_change",
    "unit_change",
}
_ALSO_CAUSES = {
    "null_rate": {"null", "absent", "empty"},
    "respelled_value": {"values", "type", "pattern"},
    "vanished_value": {"values"},
}


def conclude(
    diagnosed: Sequence[Finding],
    violations: Sequence[Violation],
    contract: Contract,
    *,
    read: int,
    halted: bool,
) -> list[Finding]:
    """`halted` says that more rows fail than `halt_above` allows."""
    findings = list(diagnosed)
    for violation in violations:
        index = next((i for i, f in enumerate(diagnosed) if _explains(f, violation)), None)
        if index is None:
            findings.append(finding_for(violation, contract, read))
        else:
            cause = findings[index]
            rows = max(cause.quarantined, violation.rows)
            severity = max(cause.severity, "warn", key=SEVERITIES.index)
            findings[index] = cause.model_copy(update={"quarantined": rows, "severity": severity})
    if halted and violations:
        worst = max(finding.quarantined for finding in findings)
        findings = [
            _halting(f, contract) if f.quarantined == worst or _halts(f, contract, read) else f
            for f in findings
        ]
    return sorted(findings, key=lambda finding: -SEVERITIES.index(finding.severity))


def _halts(finding: Finding, contract: Contract, read: int) -> bool:
    return finding.quarantined > contract.halt_share * read


def _halting(finding: Finding, contract: Contract) -> Finding:
    if finding.severity == "critical":
        return finding
    limit = f"The batch is held above {percent(contract.halt_share)} of bad rows."
    update = {"severity": "critical", "action": f"{finding.action or ''} {limit}".strip()}
    return finding.model_copy(update=update)


def _explains(finding: Finding, violation: Violation) -> bool:
    if violation.rule == "key":
        # A note about harmless repeats does not explain the rows that conflict.
        return (finding.kind in ("duplicates", "stale") and finding.severity != "info") or (
            finding.kind in _CAUSES and violation.field in finding.fields
        )
    if violation.rule.startswith("rule:") and finding.check == violation.rule[5:]:
        return violation.field in finding.fields or not finding.fields
    if finding.kind == "bad_element":
        return finding.check == violation.field
    if finding.kind == "null_rate" and list(violation.values) == [""]:
        return violation.field in (*finding.fields, *finding.also)
    return violation.field in (*finding.fields, *finding.also) and (
        finding.kind in _CAUSES or violation.rule in _ALSO_CAUSES.get(finding.kind, ())
    )
