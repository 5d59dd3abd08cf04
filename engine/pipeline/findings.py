"""A batch's findings, put together from the detectors', the checks' and its quarantined rows."""

from collections.abc import Iterator, Sequence

from driftdesk.engine.checks.references import still_unmatched
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.detect.inputs import Observed
from driftdesk.engine.detect.violations import finding_for, with_rule_edit
from driftdesk.engine.gate.recipe import Recipe
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.reports import BatchRecord
from driftdesk.engine.model import sentence
from driftdesk.engine.model.report import (
    SEVERITIES,
    BaselinePolicy,
    Cause,
    Finding,
    Report,
    Rows,
    Violation,
)
from driftdesk.engine.model.wording import counted, listed, percent
from driftdesk.engine.pipeline.analyse import Validated
from driftdesk.engine.read.findings import reading_findings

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


def whole_record(
    validated: Validated, checked: list[Finding], violations: list[Violation], rows: Rows
) -> BatchRecord:
    """For a batch that was analysed whole. `checked` are the findings of the contract's checks."""
    assert validated.analysis is not None
    batch, contract, diagnosis = validated.batch, validated.contract, validated.analysis.diagnosis
    of_files = reading_findings(validated.output.result.layouts, contract)
    diagnosed, dropped = [*of_files, *diagnosis.findings, *checked], rows.discarded
    diagnosed += _unusable_repairs(validated.recipe)
    if dropped and not any(finding.kind in ("duplicates", "stale") for finding in diagnosed):
        older = contract.on_repeat == "latest"
        why = (
            "gave way to a newer row with the same key"
            if older
            else "only repeated a key's row, and did not land twice"
        )
        message = f"{counted(dropped, 'row')} {why}."
        diagnosed.append(Finding(kind="duplicates", severity="info", rows=dropped, message=message))
    if not any(finding.holds for finding in diagnosed):
        diagnosed += _implausible(batch, validated.analysis.observed, rows.read)
    halted = rows.quarantined > contract.halt_share * rows.read * (1 + 1e-12)
    if revision := validated.revision:
        diagnosed = revised(validated, diagnosed)
        halted &= rows.quarantined > batch.rows.quarantined
    report = Report(
        batch=batch.batch,
        source=batch.source,
        status="held",
        rows=rows,
        findings=combine_findings(diagnosed, violations, contract, read=rows.read, halted=halted),
        violations=violations,
        metrics=diagnosis.metrics,
        file=batch.name,
        arrived_at=batch.arrived_at,
        contract_version=contract.version,
        repairs=[repair.describe() for repair in validated.recipe.steps],
        learning=diagnosis.learning,
    )
    record = BatchRecord(
        contract=validated.document.hash,
        repairs=validated.recipe.repairs,
        diagnosed=diagnosed,
        report=report,
    )
    return _following(revision.before, record, contract, halted) if revision else record


def revised(validated: Validated, found: list[Finding]) -> list[Finding]:
    """A landed batch's findings: new ones for what the action names, and the old for the rest."""
    if not (revision := validated.revision):
        return found
    contract, waived = validated.contract, _waived(revision.before)

    def named(finding: Finding) -> bool:
        if finding.check and finding.check != "band":
            return revision.scope.covers_check(contract, finding.check)
        return not revision.changed.isdisjoint(finding.fields)

    def muted(finding: Finding) -> bool:
        return revision.scope.fields is None and contract.drift.mutes(finding.kind, finding.fields)

    def over(finding: Finding) -> bool:
        """One about the file, such as its encoding, is as good today as it was then."""
        of_file = not finding.fields and finding.kind not in ("volume", "stale", "duplicates")
        return of_file and not finding.check and finding.cause not in {f.cause for f in found}

    kept = [f for f in revision.before.diagnosed if not (named(f) or muted(f) or over(f))]
    # Filling a field or mapping a value mends what history showed, and is no new drift. Only a
    # repair, or a check that nobody has waived, takes a landed batch out of landing again.
    known, strict = (
        {f.cause for f in revision.before.diagnosed},
        not revision.before.baseline_policy,
    )
    new = []
    for finding in filter(named, found):
        rewritten = not revision.rewritten.isdisjoint(finding.fields)
        if rewritten or finding.check or finding.cause in known:
            may_hold = rewritten or (finding.check and strict)
            new.append(finding.but(severity="warn") if finding.holds and not may_hold else finding)
    return [f.but(accepted=f.cause in waived) for f in [*kept, *new]]


def with_violations(
    record: BatchRecord, contract: Contract, violations: list[Violation]
) -> BatchRecord:
    """The record after rows have left quarantine."""
    bad = max((violation.rows for violation in violations), default=0)
    was_held = record.report.status == "held" or record.baseline_policy is not None
    halted = was_held and bad > contract.halt_share * record.report.rows.read
    return _following(record, record.reporting(violations=violations), contract, halted)


def _following(
    before: BatchRecord, record: BatchRecord, contract: Contract, halted: bool
) -> BatchRecord:
    """A finding goes when all its rows have left quarantine, and what was accepted stays so."""
    violations, read = record.report.violations, record.report.rows.read

    def combined(diagnosed: list[Finding]) -> list[Finding]:
        return combine_findings(diagnosed, violations, contract, read=read, halted=halted)

    had_rows = {finding.cause for finding in before.report.findings if finding.quarantined}
    has_rows = {finding.cause for finding in combined(record.diagnosed) if finding.quarantined}
    over = had_rows - has_rows if before.report.status == "landed" else set()
    stale = [f for f in before.diagnosed if f.cause in over]
    left = [
        still_unmatched(f, violations, read)
        for f in record.diagnosed
        if not any(f.but(accepted=False) == each.but(accepted=False) for each in stale)
    ]
    # Rows that were in quarantine when their batch was accepted stay so under a new reason.
    waived, known = _waived(before), sum(each.rows for each in before.report.violations)
    no_more = before.baseline_policy and sum(each.rows for each in violations) <= known
    found = [
        f.but(accepted=bool(f.cause in waived or (no_more and f.quarantined)))
        for f in combined(left)
    ]
    return record.but(diagnosed=left, baseline_policy=before.baseline_policy).reporting(
        findings=found
    )


def _waived(record: BatchRecord) -> set[Cause]:
    return {finding.cause for finding in record.report.findings if finding.accepted}


def accepted(record: BatchRecord, policy: BaselinePolicy | None) -> BatchRecord:
    if policy is None:
        return record
    waived = [finding.but(accepted=True) for finding in record.report.findings]
    return record.but(baseline_policy=policy).reporting(findings=waived)


def _unusable_repairs(recipe: Recipe) -> Iterator[Finding]:
    for id in recipe.unusable:
        yield Finding(
            kind="unusable_repair",
            severity="critical",
            fields=[recipe.repairs[id].field],
            message=sentence.sentence(
                f"Repair {id} (",
                recipe.repairs[id].describe(),
                ") does not fit the contract's fields any more, and was not applied.",
            ),
            action=f"Stop it with `driftdesk repairs {recipe.contract.source} --stop {id}`, make"
            " a new one if the rows still need it, and replay.",
        )


def _implausible(batch: Batch, observed: Observed, read: int) -> Iterator[Finding]:
    """What no row rule can catch, and what needs no history to be wrong."""
    profile = observed.profile
    if batch.replaces and not read:
        yield Finding(
            kind="volume",
            severity="critical",
            message=f"This correction has no rows, and would leave none of {batch.replaces}.",
            action="Accept it if that is right, or discard it.",
        )
    elif observed.contract.snapshot and not read:
        yield Finding(
            kind="volume",
            severity="critical",
            message=f"This snapshot has no rows, and would leave current.{batch.source} empty.",
            action="Accept it if that is right, or discard it.",
        )
    absent = all(field.absent == profile.rows for field in profile.fields.values())
    if profile.rows and absent and not observed.violations:
        yield Finding(
            kind="missing_field",
            severity="critical",
            message="No row has any of the contract's fields.",
            observed=listed(list(profile.undeclared)),
            rows=profile.rows,
            action="Alias the fields if they were renamed, or discard the batch.",
        )


def combine_findings(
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
        index = next(
            (i for i, f in enumerate(diagnosed) if _explains(f, violation, contract)), None
        )
        if index is None:
            findings.append(finding_for(violation, contract, read))
        else:
            cause = with_rule_edit(findings[index], violation, contract)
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
    return finding.but(
        severity="critical", action=sentence.join(" ", [finding.action or "", limit])
    )


def _explains(finding: Finding, violation: Violation, contract: Contract) -> bool:
    if finding.severity == "info" and not finding.check:
        return False  # It is about rows that landed, and says that there is nothing to do.
    if violation.rule == "key":
        return finding.kind in ("duplicates", "stale") or (
            finding.kind in _CAUSES and not set(contract.key).isdisjoint(finding.fields)
        )
    if violation.check and finding.check == violation.check:
        return violation.field in finding.fields or not finding.fields
    if finding.kind == "bad_element":
        return finding.check == violation.field
    if finding.kind == "null_rate" and list(violation.values) == [""]:
        return violation.field in (*finding.fields, *finding.also)
    return violation.field in (*finding.fields, *finding.also) and (
        finding.kind in _CAUSES or violation.rule in _ALSO_CAUSES.get(finding.kind, ())
    )
