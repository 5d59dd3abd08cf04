"""The action that findings suggest, ready to preview."""

from collections.abc import Sequence

from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.model.actions import Replay
from driftdesk.engine.model.fixes import Edit, Fix, Repair
from driftdesk.engine.model.report import Finding, Report

_LASTING = 3
# No baseline can make these normal: their rows break the contract, or nothing arrived.
_NOT_DRIFT = ("violation", "new_value", "missing_field", "renamed_field", "overdue")


def fix_for_batch(report: Report) -> Replay | None:
    return _replay(report.source, [report.batch or ""], _fixes(report.findings), report.findings)


def fix_for_incident(incident: Incident, report: Report | None) -> Replay | None:
    """Its own fix, and those of whatever else holds its batch, whose `report` this is."""
    if incident.state == "resolved" or not (fixes := _fixes([incident.finding])):
        return None
    others = [f for f in report.findings if f.cause != incident.finding.cause] if report else []
    for fix in _fixes([finding for finding in others if finding.holds]):
        # Another cause may not reach all of this incident's batches, and nor must its repair.
        fixes.append(fix if len(incident.batches) == 1 else Fix(edits=fix.edits))
    return _replay(incident.source, incident.batches, fixes, [incident.finding])


def new_normal_for(incident: Incident) -> Replay | None:
    """Offered once a change has lasted for several batches."""
    finding = incident.finding
    if len(incident.batches) < _LASTING or finding.kind in _NOT_DRIFT or finding.check:
        return None
    return Replay(source=incident.source, batches=incident.batches, accept="new_normal")


def _fixes(findings: Sequence[Finding]) -> list[Fix]:
    return [finding.fix for finding in findings if finding.fix and finding.alarming]


def _replay(
    source: str, batches: list[str], fixes: list[Fix], findings: Sequence[Finding]
) -> Replay | None:
    if not fixes:
        return None
    edits: list[Edit] = [edit for fix in fixes for edit in fix.edits]
    repairs: list[Repair] = [*dict.fromkeys(repair for fix in fixes for repair in fix.repairs)]
    # A contract edit can free the rows of any batch, while a repair is for these alone.
    # An edit for rows that landed, such as a map of a new spelling, must reach those rows too.
    whole = any(
        f.severity == "warn" and f.fix and f.fix.edits and not f.quarantined for f in findings
    )
    scope = batches if repairs or whole else None
    return Replay(source=source, fix=Fix(edits=edits, repairs=repairs), batches=scope, whole=whole)
