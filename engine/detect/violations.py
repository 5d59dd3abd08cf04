"""The finding for rows that break a contract rule, where no detector has named their cause."""

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.model.fixes import Approve, Edit, Fix, MapValue
from driftdesk.engine.model.report import Finding, Severity, Violation
from driftdesk.engine.model.wording import counted, percent, quoted

_MOST_NEW_VALUES = 20
_LONGEST_LABEL = 200


def finding_for(violation: Violation, contract: Contract, read: int) -> Finding:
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
