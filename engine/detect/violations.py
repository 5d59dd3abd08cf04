"""The finding for rows that break a contract rule, where no detector has named their cause."""

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.detect.loosen import loosening
from driftdesk.engine.model.fixes import Approve, Edit, Fix, MapValue
from driftdesk.engine.model.report import Finding, Violation
from driftdesk.engine.model.sentence import Datum, join, sentence
from driftdesk.engine.model.wording import counted, percent

_DRAFTED = "The rule was only drafted from samples, and may be too strict."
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
    """With `drafted` set where the broken rule is still as `infer` wrote it in `draft`."""

    def unchanged(violation: Violation) -> bool:
        if violation.rule == "key":
            return (contract.key, contract.key_scope) == (draft.key, draft.key_scope)
        now, then = (each.fields.get(violation.field or "") for each in (contract, draft))
        settings = _DRAFTED_SETTINGS.get(violation.rule)
        return bool(now and then and settings) and all(
            getattr(now, setting) == getattr(then, setting) for setting in settings or ()
        )

    return [violation.but(drafted=unchanged(violation)) for violation in violations]


def finding_for(violation: Violation, contract: Contract, read: int) -> Finding:
    return with_rule_edit(_described(violation, contract, read), violation, contract)


def with_rule_edit(finding: Finding, violation: Violation, contract: Contract) -> Finding:
    """The finding with the contract edit that would let the rows in, unless it has a fix."""
    if finding.kind not in _MAY_BE_RIGHT:
        return finding
    if not finding.fix and (fix := loosening(violation, contract)):
        offer = "If the rows are right, apply the fix, which loosens the contract."
        finding = finding.but(fix=fix, action=join(" ", [finding.action or "", offer]))
    if violation.drafted and _DRAFTED not in (finding.action or ""):
        finding = finding.but(action=join(" ", [finding.action or "", _DRAFTED]))
    return finding


def _described(violation: Violation, contract: Contract, read: int) -> Finding:
    name, values, demand = violation.field or "", list(violation.values), violation.message
    rows = f"{counted(violation.rows, 'row')} ({percent(violation.rows / max(read, 1))})"
    shown = sentence(Datum(field=name, value=values, total=violation.distinct))
    if violation.rule == "values" and (spec := contract.fields_and_elements.get(name)):
        demand = sentence("must be one of ", Datum(field=name, value=spec.values or [], most=8))
    finding = Finding(
        kind="violation",
        severity="warn",
        fields=[name] if name else [],
        message=sentence(name, " ", demand, f", which fails in {rows}", shown and ": ", shown, "."),
        expected=demand,
        observed=shown or violation.rule,
        rows=violation.rows,
        quarantined=violation.rows,
        examples=violation.examples,
        check=violation.check or violation.rule,
        action="Repair or discard the rows, or change the contract and replay.",
    )
    if violation.rule == "values" and name and violation.distinct <= _MOST_NEW_VALUES:
        fix = fix_for_values(contract, name, values)
        return _new_values(finding.but(check=None, values=values, fix=fix), contract, rows)
    if violation.rule == "malformed":
        return finding.but(
            message=f"{rows} could not be read: {violation.message}.",
            action="Ask for a corrected file, or discard the rows.",
        )
    if violation.rule == "absent" and violation.rows == read:
        return finding.but(
            kind="missing_field",
            check=None,
            message=f"{name} is missing from every row.",
            action="Alias the field if it was renamed, or make it optional, and replay.",
        )
    if violation.rule == "key":
        # A key's text is made of all its fields, so it is as sensitive as any of them.
        owner = next((each for each in contract.key if each in contract.sensitive_fields), name)
        shown = sentence(Datum(field=owner, value=values, total=violation.distinct))
        return finding.but(
            kind="duplicates",
            fields=contract.key[:2],
            check=None,
            message=sentence(f"{rows} repeat a key with other values: ", shown, "."),
            observed=shown,
            action="Discard the rows, change the key, or set on_repeat: latest for corrections.",
        )
    if violation.check:
        rule = contract.checks.get(violation.check)
        return finding.but(
            message=f"{rows} break the rule {violation.check}: they {violation.message}.",
            owner=rule and rule.owner,
            runbook=rule and rule.runbook,
        )
    return finding


def _new_values(finding: Finding, contract: Contract, rows: str) -> Finding:
    name, values = finding.fields[0], finding.values or []
    respelled, shown = _respelled(contract, name, values), Datum(field=name, value=values, most=5)
    if len(respelled) == len(values):
        usual = shown.but(value=[*respelled.values()])
        return finding.but(
            kind="respelled_value",
            message=sentence(f"{name} has ", shown, " for ", usual, f" in {rows}."),
            action="Map the new spelling onto the known one, and replay.",
        )
    noun = "a new value" if len(values) == 1 else "new values"
    return finding.but(
        kind="new_value",
        message=sentence(f"{name} has {noun}, ", shown, f", in {rows}."),
        action="Approve it if it is right, or map it onto a known value, and replay.",
    )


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
