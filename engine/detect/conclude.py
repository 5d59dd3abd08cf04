"""A batch's final findings: the diagnosis, and the quarantined rows that it does not explain.

This runs under the warehouse's lock, and again whenever rows leave quarantine, so it is cheap
and needs nothing but what the ledger stores.
"""

from collections.abc import Sequence

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.fixes import Approve, Edit, Fix, MapValue
from driftdesk.engine.report import SEVERITIES, Finding, Severity, Violation
from driftdesk.engine.wording import counted, percent, quoted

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
_MOST_NEW_VALUES = 20
_LONGEST_LABEL = 200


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
            findings.append(_finding(violation, contract, read))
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


def _finding(violation: Violation, contract: Contract, read: int) -> Finding:
    name, values = violation.field, list(violation.values)
    rows = f"{counted(violation.rows, 'row')} ({percent(violation.rows / max(read, 1))})"
    shown = quoted(values, 3, of=violation.distinct)
    severity: Severity = "warn"
    finding = Finding(
        kind="violation",
        severity=severity,
        fields=[name] if name else [],
        message=f"{name} {violation.message}, which fails in {rows}"
        + (f": {shown}." if values else "."),
        expected=violation.message.removeprefix("must be "),
        observed=shown or violation.rule,
        rows=violation.rows,
        quarantined=violation.rows,
        examples=violation.examples,
        check=violation.rule.removeprefix("rule:"),
        action="Repair or discard the rows, or change the contract and replay.",
    )
    update: dict[str, object] = {}
    if violation.rule == "values" and name and violation.distinct <= _MOST_NEW_VALUES:
        update = _new_values(name, values, contract, rows)
    elif violation.rule == "malformed":
        update = {
            "message": f"{rows} could not be read: {violation.message}.",
            "action": "Ask for a corrected file, or discard the rows.",
        }
    elif violation.rule == "absent" and violation.rows == read:
        update = {
            "kind": "missing_field",
            "check": None,
            "message": f"{name} is missing from every row.",
            "action": "Alias the field if it was renamed, or make it optional, and replay.",
        }
    elif violation.rule == "key":
        update = {
            "kind": "duplicates",
            "fields": contract.key[:2],
            "check": None,
            "message": f"{rows} repeat a key with other values: {shown}.",
            "action": "Discard the rows, change the key, or set on_repeat: latest for corrections.",
        }
    elif violation.rule.startswith("rule:"):
        rule = contract.checks.get(violation.rule[5:])
        update = {
            "message": f"{rows} break the rule {violation.rule[5:]}: they {violation.message}.",
            "owner": rule and rule.owner,
            "runbook": rule and rule.runbook,
        }
    return finding.model_copy(update=update)


def _new_values(name: str, values: list[str], contract: Contract, rows: str) -> dict[str, object]:
    respelled = _respelled(contract, name, values)
    if len(respelled) == len(values):
        usual = quoted([*respelled.values()])
        return {
            "kind": "respelled_value",
            "check": None,
            "values": values,
            "message": f"{name} has {quoted(values)} for {usual} in {rows}.",
            "action": "Map the new spelling onto the known one, and replay.",
            "fix": fix_for_values(contract, name, values),
        }
    noun = "a new value" if len(values) == 1 else "new values"
    return {
        "kind": "new_value",
        "check": None,
        "values": values,
        "message": f"{name} has {noun}, {quoted(values)}, in {rows}.",
        "action": "Approve it if it is right, or map it onto a known value, and replay.",
        "fix": fix_for_values(contract, name, values),
    }


def fix_for_values(contract: Contract, name: str, values: list[str]) -> Fix | None:
    """Map what respells a known value, and approve the rest. Debris is left for a person."""
    respelled = _respelled(contract, name, values)
    edits: list[Edit] = [MapValue(field=name, value=v, to=to) for v, to in respelled.items()]
    labels = (v for v in values if v.strip() and v.isprintable() and len(v) <= _LONGEST_LABEL)
    if new := [value for value in labels if value not in respelled]:
        edits.append(Approve(field=name, values=new))
    return Fix(edits=edits) if edits else None


def _respelled(contract: Contract, name: str, values: list[str]) -> dict[str, str]:
    spec = contract.fields_and_elements.get(name)
    known = {value.strip().casefold(): value for value in (spec and spec.values) or ()}
    return {v: known[v.strip().casefold()] for v in values if v.strip().casefold() in known}
