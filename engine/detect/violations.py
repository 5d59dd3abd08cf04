"""The finding for rows that break a contract rule, where no detector has named their cause."""

from dataclasses import replace
from functools import partial

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.detect.loosen import loosening
from driftdesk.engine.detect.repeated_hour import cause_and_fix
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Approve, Edit, Fix, MapValue
from driftdesk.engine.model.report import Finding, Violation

_DRAFTED_SETTINGS = {
    "null": ("required", "nullable"),
    "absent": ("required", "may_be_absent"),
    "type": ("type", "precision", "scale"),
    "values": ("values",),
}
_MAY_BE_RIGHT = {"violation", "null_rate", "missing_field", "duplicates", "new_value"}
"""Any other finding names a fault in the rows, which a looser rule would only let in."""
_MOST_NEW_VALUES = 20
_LONGEST_LABEL = 200


def mark_drafted(
    violations: list[Violation], contract: Contract, draft: Contract
) -> list[Violation]:
    """Set `drafted` where the broken rule is still as `infer` wrote it in `draft`."""

    def unchanged(violation: Violation) -> bool:
        if violation.rule == "key":
            return (contract.key, contract.key_scope) == (draft.key, draft.key_scope)
        now, then = (version.fields.get(violation.field or "") for version in (contract, draft))
        settings = _DRAFTED_SETTINGS.get(violation.rule)
        return bool(now and then and settings) and all(
            getattr(now, setting) == getattr(then, setting) for setting in settings or ()
        )

    return [violation.but(drafted=unchanged(violation)) for violation in violations]


def finding_for(violation: Violation, contract: Contract, read: int) -> Finding:
    return with_rule_edit(_described(violation, contract, read), violation, contract)


def with_rule_edit(finding: Finding, violation: Violation, contract: Contract) -> Finding:
    """Offer the contract edit that would let the rows in, unless a fix covers their field."""
    if finding.kind not in _MAY_BE_RIGHT:
        return finding
    if fix := loosening(violation, contract):
        if not finding.fix:
            finding = catalogue.remarks.fix_loosens_contract(finding.but(fix=fix))
        elif violation.field not in _fields_of(finding.fix):
            finding = finding.but(fix=finding.fix.but(edits=[*finding.fix.edits, *fix.edits]))
    return catalogue.remarks.rule_was_drafted(finding) if violation.drafted else finding


def _fields_of(fix: Fix) -> set[str | None]:
    return {getattr(step, "field", None) for step in (*fix.repairs, *fix.edits)}


def _described(violation: Violation, contract: Contract, read: int) -> Finding:
    name, values, causes = violation.field or "", list(violation.values), catalogue.violations
    spec = contract.fields_and_elements.get(name)
    failures = causes.Failures(
        field=name,
        rule=violation.rule,
        demand=violation.message,
        rows=violation.rows,
        read=read,
        values=values,
        distinct=violation.distinct,
        allowed=(spec.values or []) if spec and violation.rule == "values" else None,
    )
    finding = partial(
        catalogue.finding,
        severity="warn",
        fields=[name] if name else [],
        rows=violation.rows,
        quarantined=violation.rows,
        examples=violation.examples,
    )
    if violation.rule == "values" and name and violation.distinct <= _MOST_NEW_VALUES:
        respelled, fix = _respelled(contract, name, values), fix_for_values(contract, name, values)
        if len(respelled) == len(values):
            cause = causes.respelled_values(failures, list(respelled.values()))
            return finding(cause, "respelled_value", values=values, fix=fix)
        return finding(causes.new_values(failures), "new_value", values=values, fix=fix)
    if violation.rule == "repeated_hour":
        cause, fix = cause_and_fix(violation, contract, read)
        return finding(cause, "violation", check=violation.rule, fix=fix)
    if violation.rule == "cut_off":
        cause = catalogue.files.last_value_cut_off(name, values)
        return finding(cause, "violation", check=violation.rule)
    if violation.rule == "malformed":
        return finding(causes.malformed(failures), "violation", check=violation.rule)
    if violation.rule == "absent" and violation.rows == read:
        return finding(causes.absent_everywhere(failures), "missing_field")
    if violation.rule == "key":
        # A key's text is made of all its fields, so it is as sensitive as any of them.
        owner = next((field for field in contract.key if field in contract.sensitive_fields), name)
        cause = causes.repeated_key(replace(failures, field=owner))
        return finding(cause, "duplicates", fields=contract.key[:2])
    if violation.check:
        rule = contract.checks.get(violation.check)
        return finding(
            causes.row_rule(failures, violation.check),
            "violation",
            check=violation.check,
            owner=rule and rule.owner,
            runbook=rule and rule.runbook,
        )
    return finding(causes.field_rule(failures), "violation", check=violation.rule)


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
    # A row can still be waiting for its replay after its value was approved.
    others = [value for value in values if value not in known.values()]
    return {v: known[v.strip().casefold()] for v in others if v.strip().casefold() in known}
