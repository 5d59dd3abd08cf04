"""Fix: the action that findings suggest, ready to preview or perform."""

from collections.abc import Iterable, Mapping

from driftdesk.engine.detect.violations import fix_for_values
from driftdesk.engine.ledger import batches, incidents, reports
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import EditContract, RepairRows
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.fixes import Edit, Fix
from driftdesk.engine.model.report import CHANGED_COLUMNS, Finding
from driftdesk.engine.views import lookup
from driftdesk.engine.views.masking import safe_fix, sensitive_fields

_LASTING = 3
# No baseline can make these normal: they are about the contract, or about how rows came or went.
_NOT_DRIFT = (
    "violation",
    "new_value",
    "missing_field",
    "renamed_field",
    "overdue",
    "redelivery",
    "vanished_rows",
    "rewritten_rows",
)


def fix_for(store: Store, target: str, onward: bool = False) -> EditContract | RepairRows:
    """Build the suggested fix for a batch or an incident, or raise if there is none."""
    if not (action := suggested_fix(store, target)):
        raise DriftdeskError(
            f"{target} has no suggested fix. `driftdesk status` says what is open."
        )
    return action.but(onward=onward) if isinstance(action, RepairRows) else action


def suggested_fix(
    store: Store, target: str, alone: bool = False
) -> EditContract | RepairRows | None:
    """Build the action that the findings of a batch or an incident suggest.

    An incident's fix also mends whatever else holds its batches, unless it is wanted `alone`.
    """
    with store.query() as db:
        incident = incidents.get(db, target) if str(target).startswith("i-") else None
        name = incident.batch if incident else target
        report = reports.of(db, batches.get(db, name)) if name else None
        source = incident.source if incident else report.source if report else ""
        sensitive = sensitive_fields(store, source, db)
        names = incident.batches if incident else [report.batch or ""] if report else []
        found = {batch.batch: batch for batch in batches.find(db, batch=names)}
        own = reports.current(db, list(found.values()))

    def fixes(findings: Iterable[Finding]) -> list[Fix]:
        return [
            fix
            for finding in findings
            if finding.alarming and (fix := safe_fix(finding, sensitive))
        ]

    findings = [incident.finding] if incident else report.findings if report else []
    if (incident and incident.state == "resolved") or not (main := fixes(findings)):
        return None
    edits, steps = [edit for fix in main for edit in fix.edits], {}
    for name in names:
        # Each batch gets the repair that was diagnosed in it, and no other batch's.
        alike = [
            finding
            for finding in own[name].findings
            if not incident or finding.cause == incident.finding.cause
        ]
        holding = [
            finding
            for finding in own[name].findings
            if finding.holds and finding not in alike and not alone
        ]
        edits += [edit for fix in fixes(holding) for edit in fix.edits]
        steps[name] = [
            *dict.fromkeys(repair for fix in fixes(alike + holding) for repair in fix.repairs)
        ]
    edits = list({edit.model_dump_json(): edit for edit in edits}.values())
    stops = sorted({number for fix in main for number in fix.stops})
    if stops or any(steps.values()):
        return RepairRows(source=source, repairs=steps, edits=edits, stops=stops)
    # An edit for rows that landed, such as a map of a new spelling, must reach those rows too.
    landed = bool(names) and any(
        finding.severity == "warn" and finding.fix and finding.fix.edits and not finding.quarantined
        for finding in findings
    )
    # The batches that were read while a column had no field have to be read with it.
    landed |= any(finding.kind == CHANGED_COLUMNS for finding in findings)
    of_fields = all(getattr(edit, "field", None) for edit in edits)
    since = min((batch.arrived_at for batch in found.values() if of_fields), default=None)
    return EditContract(source=source, edits=edits, replay=True, landed=landed, since=since)


def edits_for_values(
    store: Store, source: str, batch: str, values: Mapping[str, list[str]]
) -> list[Edit]:
    """Suggest edits for just these quarantined values, which are given by field.

    Returns none if a finding of the batch knows a deeper cause, whose own fix is the better one.
    """
    contract, report = store.contracts.load(source).contract, lookup.report(store, batch)
    for finding in report.findings:
        fixes_them = finding.fix and values.keys() & set(finding.fields)
        if fixes_them and finding.kind not in ("new_value", "respelled_value"):
            return []
    fixes = [fix_for_values(contract, field, texts) for field, texts in values.items()]
    if not any(fixes):
        raise DriftdeskError("That value looks like junk. Discard its rows (d), or map it (m).")
    return [edit for fix in fixes if fix for edit in fix.edits]


def is_drift(finding: Finding) -> bool:
    """Tell whether a finding comes from the history, which can learn that it is normal."""
    return finding.kind not in _NOT_DRIFT and not finding.check


def has_lasted(incident: Incident) -> bool:
    """Tell whether a change has lasted so many batches that it may be the new normal."""
    return len(incident.batches) >= _LASTING and is_drift(incident.finding)
