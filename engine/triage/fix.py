"""Fix: the action that findings suggest, ready to preview or perform."""

from collections.abc import Sequence

from driftdesk.engine.ledger import batches, incidents, reports
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Accept, EditContract, RepairRows
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.fixes import Fix
from driftdesk.engine.model.report import Finding

_LASTING = 3
# No baseline can make these normal: their rows break the contract, or nothing arrived.
_NOT_DRIFT = ("violation", "new_value", "missing_field", "renamed_field", "overdue")


def fix_for(store: Store, target: str, onward: bool = False) -> EditContract | RepairRows:
    if not (action := suggested_fix(store, target)):
        raise DriftdeskError(
            f"{target} has no suggested fix. `driftdesk status` says what is open."
        )
    return action.but(onward=onward) if isinstance(action, RepairRows) else action


def suggested_fix(store: Store, target: str) -> EditContract | RepairRows | None:
    """For a batch, or for an incident and whatever else holds its batch."""
    with store.query() as db:
        incident = incidents.get(db, target) if str(target).startswith("i-") else None
        name = incident.batch if incident else target
        report = reports.of(db, batches.get(db, name)) if name else None
    if not incident:
        assert report and report.batch
        return _action(report.source, [report.batch], _fixes(report.findings), report.findings)
    if incident.state == "resolved" or not (fixes := _fixes([incident.finding])):
        return None
    others = [f for f in report.findings if f.cause != incident.finding.cause] if report else []
    for fix in _fixes([finding for finding in others if finding.holds]):
        # Another cause may not reach all of this incident's batches, and nor must its repair.
        fixes.append(fix if len(incident.batches) == 1 else Fix(edits=fix.edits))
    return _action(incident.source, incident.batches, fixes, [incident.finding])


def new_normal_for(incident: Incident) -> Accept | None:
    """Offered once a change has lasted for several batches."""
    finding = incident.finding
    if len(incident.batches) < _LASTING or finding.kind in _NOT_DRIFT or finding.check:
        return None
    return Accept(source=incident.source, batches=incident.batches, policy="new_normal")


def _fixes(findings: Sequence[Finding]) -> list[Fix]:
    return [finding.fix for finding in findings if finding.fix and finding.alarming]


def _action(
    source: str, names: list[str], fixes: list[Fix], findings: Sequence[Finding]
) -> EditContract | RepairRows | None:
    edits = [edit for fix in fixes for edit in fix.edits]
    if steps := [*dict.fromkeys(repair for fix in fixes for repair in fix.repairs)]:
        return RepairRows(source=source, repairs=dict.fromkeys(names, steps), edits=edits)
    # An edit for rows that landed, such as a map of a new spelling, must reach those rows too.
    landed = any(
        f.severity == "warn" and f.fix and f.fix.edits and not f.quarantined for f in findings
    )
    return (
        EditContract(source=source, edits=edits, replay=True, landed=names * landed)
        if edits
        else None
    )
