"""A batch's findings, put together from the detectors', the checks' and its quarantined rows."""

from collections.abc import Iterator, Sequence

from driftdesk.engine.checks.references import still_unmatched
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.detect.violations import finding_for, mark_drafted, with_rule_edit
from driftdesk.engine.gate.recipe import Recipe
from driftdesk.engine.ledger import contracts
from driftdesk.engine.ledger.reports import BatchRecord
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import (
    MISPLACED,
    REJECTED,
    SEVERITIES,
    BaselinePolicy,
    Cause,
    Finding,
    Report,
    Rows,
    Violation,
)
from driftdesk.engine.pipeline.validate import Validated
from driftdesk.engine.read.findings import reading_findings
from driftdesk.engine.read.records import Kind
from driftdesk.engine.system import sql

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
# A finding of these kinds is the cause of breaking only some rules.
_CAUSES_OF_RULES = {
    "null_rate": {"null", "absent", "empty"},
    "respelled_value": {"values", "type", "pattern"},
    "vanished_value": {"values"},
}


def diagnosed(
    db: sql.Connection, validated: Validated, checked: list[Finding], dropped: int
) -> list[Finding]:
    """Return all the findings of a whole batch that do not come from its quarantined rows.

    `checked` has those of the contract's checks, and `dropped` is how many rows only repeat a key.
    """
    assert validated.analysis is not None
    contract = validated.contract
    found = list(reading_findings(validated.result.layouts, contract))
    found += [*validated.analysis.diagnosis.findings, *checked]
    if contract.on_repeat == "latest" and not validated.target.scan:
        found = list(_allowing_for_partial_updates(db, validated, found))
    found += _unusable_repairs(validated.target.recipe)
    if dropped and not any(finding.kind in ("duplicates", "stale") for finding in found):
        cause = catalogue.keys.dropped_repeats(dropped, superseded=contract.on_repeat == "latest")
        if contract.delete_when or validated.index.deletes:
            cause = catalogue.keys.deletes_or_superseded(dropped)
        found.append(catalogue.finding(cause, "duplicates", "info", rows=dropped))
    if not any(finding.holds for finding in found):
        found += _implausible(validated)
    return after_revision(validated, found)


def _allowing_for_partial_updates(
    db: sql.Connection, validated: Validated, found: list[Finding]
) -> Iterator[Finding]:
    """The detectors take a field that an update leaves unchanged for a missing one."""
    contract = validated.contract
    asked = {name for f in found if f.kind == "partial_update" for name in f.named}

    def only_unchanged(name: str) -> bool:
        kind = f"k{list(contract.fields).index(name)}"
        kept = f"list_contains(_unchanged, {sql.literal(name)})"
        if not contract.on_absent:
            kept += f" AND {kind} <> {Kind.ABSENT}"
        query = f"""SELECT 2 * count(*) FILTER ({kept}) > count(*) FROM {validated.result.table}
            WHERE _parsed AND {kind} <= {Kind.NULL}"""
        return bool(sql.scalar(db, query))

    for finding in found:
        names = [name for name in finding.named if name in contract.fields]
        if finding.kind not in ("missing_field", "null_rate") or not names:
            yield finding
        elif asked.issuperset(names):
            continue  # That question covers it.
        elif not all(map(only_unchanged, names)):
            yield finding
        else:  # A field that no row has may be gone for good, which new keys would suffer from.
            yield finding.but(severity="warn" if finding.kind == "missing_field" else "info")


def whole_record(
    validated: Validated, found: list[Finding], violations: list[Violation], failing: int
) -> BatchRecord:
    """Make the record of a batch that was analysed whole, of which `failing` rows break a rule."""
    assert validated.analysis is not None
    target, batch, contract = validated.target, validated.batch, validated.contract
    read = len(validated.index.rows)
    if target.record:
        found = _unless_allowed(found, target.record.report.violations, violations)
        # Masking goes by these, and the values are still in the archive and in past incidents.
        causes = {finding.cause for finding in found}
        slips = (finding for finding in target.record.diagnosed if finding.kind == MISPLACED)
        found += [finding for finding in slips if finding.cause not in causes]
    # A field that `infer` found in every row of a few is no promise, and one null is no outage.
    guessed = all(rule.drafted and rule.rule in ("null", "absent") for rule in violations)
    halted = halts(contract, failing, read) and not (failing == 1 < read and guessed)
    if target.revision:
        halted &= failing > batch.rows.quarantined
    report = Report(
        batch=batch.batch,
        source=batch.source,
        status="held",
        rows=Rows(read=read),
        findings=combine_findings(
            found, violations, contract, read=read, halted=halted, failing=failing
        ),
        violations=violations,
        metrics=validated.analysis.diagnosis.metrics,
        file=batch.name,
        arrived_at=batch.arrived_at,
        contract_version=contract.version,
        repairs=[repair.describe() for repair in target.recipe.steps],
        learning=validated.analysis.diagnosis.learning,
    )
    record = BatchRecord(
        contract=validated.document.hash,
        repairs=target.recipe.repairs,
        diagnosed=found,
        report=report,
    )
    if target.revision and target.record:
        return _following(target.record, record, contract, halted, failing)
    return record


def _unless_allowed(
    found: list[Finding], before: list[Violation], now: list[Violation]
) -> list[Finding]:
    """Make a note of the gaps in a field that has been made optional to let these rows in."""
    was, still = (
        {v.field for v in rules if v.rule in ("null", "absent")} for rules in (before, now)
    )
    return [
        finding.but(severity="info")
        if finding.kind in ("null_rate", "missing_field")
        and not finding.check
        and (was - still) & set(finding.named)
        and not still & set(finding.named)
        else finding
        for finding in found
    ]


def halts(contract: Contract, failing: int, read: int) -> bool:
    """Tell whether more rows fail than the contract's `halt_above` allows."""
    return failing > contract.halt_share * read * (1 + 1e-12)


def marked_as_drafted(
    db: sql.Connection, contract: Contract, violations: list[Violation]
) -> list[Violation]:
    """Mark the violations of rules that are still as `infer` wrote them."""
    draft = contracts.drafted(db, contract.source) if violations else None
    return mark_drafted(violations, contract, draft) if draft else violations


def after_revision(validated: Validated, found: list[Finding]) -> list[Finding]:
    """Give a landed batch new findings for what the action names, and keep its old for the rest."""
    revision, before = validated.target.revision, validated.target.record
    if not (revision and before):
        return found
    contract, causes_now = validated.contract, {finding.cause for finding in found}

    def named(finding: Finding) -> bool:
        if finding.check and finding.check != "band":
            return revision.scope.covers_check(contract, finding.check)
        return not revision.changed.isdisjoint(finding.named)

    def muted(finding: Finding) -> bool:
        learned = not finding.check and revision.scope.fields is None
        return learned and contract.drift.mutes(finding.kind, finding.fields)

    def over(finding: Finding) -> bool:
        """A finding about the file, such as its encoding, can be made today as well as then."""
        of_file = not finding.fields and finding.kind not in ("volume", "stale", "duplicates")
        return of_file and not finding.check and finding.cause not in causes_now

    kept = [old for old in before.diagnosed if not (named(old) or muted(old) or over(old))]
    # Filling a field or mapping a value mends what history showed, and is no new drift. Only a
    # repair, or a check that nobody has waived, takes a landed batch out of landing again.
    retested = list(filter(named, before.diagnosed))
    for finding in found:
        rewritten = named(finding) and not revision.rewritten.isdisjoint(finding.named)
        if rewritten or (finding.check and named(finding)) or any(map(finding.continues, retested)):
            may_hold = rewritten or (finding.check and not before.baseline_policy)
            kept.append(finding.but(severity="warn") if finding.holds and not may_hold else finding)
    waived = [finding for finding in before.report.findings if finding.accepted]
    return [finding.but(accepted=any(map(finding.continues, waived))) for finding in kept]


def with_violations(
    record: BatchRecord, contract: Contract, violations: list[Violation]
) -> BatchRecord:
    """Update a record after rows have left quarantine. `violations` are those of the rest."""
    failing = max((violation.rows for violation in violations), default=0)
    was_held = record.report.status == "held" or record.baseline_policy is not None
    halted = was_held and halts(contract, failing, record.report.rows.read)
    return _following(record, record.reporting(violations=violations), contract, halted, failing)


def _following(
    before: BatchRecord, record: BatchRecord, contract: Contract, halted: bool, failing: int
) -> BatchRecord:
    """End the findings whose rows have all left quarantine, and keep what was accepted."""
    violations, read = record.report.violations, record.report.rows.read

    def combined(diagnosed: list[Finding]) -> list[Finding]:
        return combine_findings(
            diagnosed, violations, contract, read=read, halted=halted, failing=failing
        )

    had_rows = {finding.cause for finding in before.report.findings if finding.quarantined}
    has_rows = {finding.cause for finding in combined(record.diagnosed) if finding.quarantined}
    over = had_rows - has_rows if before.report.status == "landed" else set()
    ended = [finding.but(accepted=False) for finding in before.diagnosed if finding.cause in over]
    remaining = [
        still_unmatched(finding, violations, read)
        for finding in record.diagnosed
        if finding.but(accepted=False) not in ended
    ]
    # Rows that were in quarantine when their batch was accepted stay so under a new reason.
    failed_before = sum(violation.rows for violation in before.report.violations)
    no_more = before.baseline_policy and sum(v.rows for v in violations) <= failed_before
    waived = _waived(before)
    found = [
        finding.but(accepted=bool(finding.cause in waived or (no_more and finding.quarantined)))
        for finding in combined(remaining)
    ]
    record = record.but(diagnosed=remaining, baseline_policy=before.baseline_policy)
    return record.reporting(findings=found)


def _waived(record: BatchRecord) -> set[Cause]:
    return {finding.cause for finding in record.report.findings if finding.accepted}


def accepted(record: BatchRecord, policy: BaselinePolicy | None) -> BatchRecord:
    """Waive all of a record's findings, if there is a policy for what the baseline does with it."""
    if policy is None:
        return record
    waived = [finding.but(accepted=True) for finding in record.report.findings]
    return record.but(baseline_policy=policy).reporting(findings=waived)


def _unusable_repairs(recipe: Recipe) -> Iterator[Finding]:
    for id in recipe.unusable:
        repair = recipe.repairs[id]
        cause = catalogue.deliveries.unusable_repair(recipe.contract.source, id, repair)
        yield catalogue.finding(cause, "unusable_repair", "critical", fields=[repair.field])


def _implausible(validated: Validated) -> Iterator[Finding]:
    """Find what no row rule can catch, and what needs no history to be wrong."""
    assert validated.analysis is not None
    batch, observed = validated.batch, validated.analysis.observed
    profile, empty = observed.profile, not len(validated.index.rows)
    if empty and batch.replaces:
        cause = catalogue.deliveries.empty_correction(batch.replaces)
        yield catalogue.finding(cause, "volume", "critical")
    elif empty and observed.contract.snapshot:
        cause = catalogue.deliveries.empty_snapshot(batch.source)
        yield catalogue.finding(cause, "volume", "critical")
    absent = all(field.absent == profile.rows for field in profile.fields.values())
    if profile.rows and absent and not observed.violations:
        cause = catalogue.fields.all_missing(list(profile.undeclared))
        yield catalogue.finding(cause, "missing_field", "critical", rows=profile.rows)


def combine_findings(
    diagnosed: Sequence[Finding],
    violations: Sequence[Violation],
    contract: Contract,
    *,
    read: int,
    halted: bool,
    failing: int = 0,
) -> list[Finding]:
    """Put each violation under the finding that explains it, or else give it its own.

    `halted` says that more rows fail than `halt_above` allows, and `failing` how many do.
    """
    findings = list(diagnosed)
    for violation in violations:
        explaining = (
            position
            for position, finding in enumerate(diagnosed)
            if _explains(finding, violation, contract)
        )
        if violation.field == REJECTED:
            findings.append(_rejected_by_team(violation))
        elif (position := next(explaining, None)) is None:
            findings.append(finding_for(violation, contract, read))
        else:
            cause = with_rule_edit(findings[position], violation, contract)
            findings[position] = cause.but(
                quarantined=max(cause.quarantined, violation.rows),
                severity=max(cause.severity, "warn", key=SEVERITIES.index),
            )
    if halted and violations:
        worst = max(finding.quarantined for finding in findings)
        for position, finding in enumerate(findings):
            tips = finding.quarantined == worst or halts(contract, finding.quarantined, read)
            if tips and finding.severity != "critical":
                findings[position] = _holding(finding, violations, contract, read, failing)
    return sorted(findings, key=lambda finding: -SEVERITIES.index(finding.severity))


def _holding(
    finding: Finding, violations: Sequence[Violation], contract: Contract, read: int, failing: int
) -> Finding:
    """Make a finding critical, and say which rows bring its batch above `halt_above`."""
    critical, own = finding.but(severity="critical"), finding.quarantined
    if failing <= own or halts(contract, own, read):
        return catalogue.remarks.above_halt_limit(critical, contract.halt_share)
    fields = dict.fromkeys(v.field for v in violations if v.field and v.field not in finding.named)
    return catalogue.remarks.with_other_bad_rows(
        critical, failing - own, list(fields), failing / read, contract.halt_share
    )


def _rejected_by_team(violation: Violation) -> Finding:
    """Report the rows of a team's quarantine table that the contract has nothing against."""
    rows = violation.rows
    cause = catalogue.monitored.rejected_by_team(rows, list(violation.values), violation.distinct)
    return catalogue.finding(
        cause, "violation", "warn", check=violation.rule, rows=rows, quarantined=rows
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
        return violation.field in finding.named
    return violation.field in finding.named and (
        finding.kind in _CAUSES or violation.rule in _CAUSES_OF_RULES.get(finding.kind, ())
    )
