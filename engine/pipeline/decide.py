"""Step 4, decide: where each row goes, and what the report says. It runs under the lock."""

from dataclasses import replace

import numpy as np

from driftdesk.engine.checks.run import check_findings, findings_on_replay
from driftdesk.engine.checks.subject import Subject
from driftdesk.engine.detect.baseline import Baseline
from driftdesk.engine.gate.measure import violations_in
from driftdesk.engine.ledger import batches, moves, taken
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.moves import RowNumbers
from driftdesk.engine.ledger.reports import BatchRecord
from driftdesk.engine.model.report import BaselinePolicy, Finding, Rows, State
from driftdesk.engine.pipeline import findings
from driftdesk.engine.pipeline.apply import Decision
from driftdesk.engine.pipeline.executor import Failures, Judged
from driftdesk.engine.pipeline.failures import NO_FAILURES, find_failures, violations_among
from driftdesk.engine.pipeline.keys import Repeats
from driftdesk.engine.pipeline.overlaps import overlap_findings
from driftdesk.engine.pipeline.placing import give_up_batch, give_up_rows, move_rows
from driftdesk.engine.pipeline.validate import Validated
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import quarantine


def decide(commit: Commit, turn: list[Validated], accept: BaselinePolicy | None) -> list[Decision]:
    """Decide what becomes of each batch, and of those that it corrects."""
    return [decision for validated in turn for decision in _decide(commit, validated, accept)]


def _decide(commit: Commit, validated: Validated, accept: BaselinePolicy | None) -> list[Decision]:
    db, target = commit.db, validated.target
    failures, repeats, diagnosed = NO_FAILURES, Repeats(), None
    if validated.output:
        whole = target.detect or bool(target.scan)
        table, copies = validated.result.table, validated.copies
        analysis = validated.analysis
        baseline = Baseline(analysis.observed, target.history) if analysis else None
        subject = Subject(db, validated.contract, target.batch, table, whole, copies, baseline)
        failures, repeats = find_failures(subject, validated)
        subject = replace(subject, table=repeats.judged or table)
        if analysis:
            checked, seen = check_findings(subject)
            validated = replace(validated, analysis=analysis.having_seen(seen))
            diagnosed = _diagnose(subject, validated, [*checked, *repeats.findings], repeats)

    if target.scan:  # The rows of a monitored table stay where their own loader put them.
        from driftdesk.engine.pipeline.observed import observe_rows

        return [observe_rows(commit, validated, failures, diagnosed, accept)]

    if diagnosed is None:
        record = _record_after_replay(subject, validated, failures)
    else:
        violations = violations_among(db, validated, failures)
        record = findings.whole_record(validated, diagnosed, violations, len(failures.rows))
    record = findings.accepted(record, accept)
    held = diagnosed is not None and any(finding.holds for finding in record.report.findings)

    every = validated.index.rows
    places: dict[State, RowNumbers] = {"quarantined": failures.rows}
    if held:
        places["held"] = _without(every, failures.rows)
    else:
        places["discarded"] = repeats.dropped
        places["landed"] = _without(every, np.append(failures.rows, repeats.dropped))
    counts = Rows(read=len(every), **{state: len(rows) for state, rows in places.items()})
    record = record.reporting(status="held" if held else "landed", rows=counts)
    own = move_rows(commit, validated, record, places, failures, repeats)
    if not own:  # Its rows stay as they are, but other rows with their keys may not.
        return [Decision(target.batch, contested=repeats.contested)] if not held else []
    assert validated.output is not None
    own = replace(own, judged=Judged(validated.output, failures, repeats.dropped, repeats.filled))
    if held:
        return [own]
    return [
        replace(own, contested=repeats.contested, displaces=repeats.displaces),
        *_corrected(db, validated),
    ]


def _without(rows: RowNumbers, some: RowNumbers) -> RowNumbers:
    return np.delete(rows, np.searchsorted(rows, some))


def _diagnose(
    subject: Subject, validated: Validated, checked: list[Finding], repeats: Repeats
) -> list[Finding]:
    """Gather the findings of the readers, the detectors, the contract's checks and the keys."""
    if not validated.target.revision:
        checked += overlap_findings(subject.db, validated)
    return findings.diagnosed(subject.db, validated, checked, len(repeats.dropped))


def _record_after_replay(subject: Subject, validated: Validated, failures: Failures) -> BatchRecord:
    """Bring a landed batch's record up to date once some of its rows have been validated again."""
    db, batch, record = subject.db, validated.batch, validated.target.record
    assert record is not None
    violations = []
    if len(failures.rows) or len(validated.index.rows) < batch.rows.quarantined:
        others = f"""SELECT _row, reasons FROM {quarantine(db, batch.source)}
            WHERE _batch = {sql.literal(batch.batch)}
            AND _row NOT IN (SELECT _row FROM {subject.table})"""
        violations = violations_in(db, f"(FROM {failures.relation} UNION ALL {others})")
        violations = findings.marked_as_drafted(db, validated.contract, violations)
    record = record.but(
        diagnosed=record.diagnosed + findings_on_replay(subject, record.diagnosed),
        contract=validated.document.hash,
        repairs=validated.target.recipe.repairs,
    )
    record = record.reporting(contract_version=validated.contract.version)
    return findings.with_violations(record, validated.contract, violations)


def _corrected(db: sql.Connection, validated: Validated) -> list[Decision]:
    """Retract the batches that this one corrects, but for rows to keep that left their table."""
    contract, decisions = validated.document.contract, []
    replaced, kept = batches.replaced_by(db, validated.batch), {}
    if replaced and validated.batch.origin[1:] and contract.on_delete != "mirror":
        kept = moves.by_batch(db, taken.left(contract.source))
    for old in replaced:
        if old.batch not in kept:
            decisions.append(give_up_batch(db, old, "retracted"))
            continue
        staying = np.union1d(kept[old.batch], taken.retracted(db, old.batch))
        if len(rows := np.setdiff1d(moves.states(db, old.batch).rows, staying)):
            decisions.append(give_up_rows(db, old, rows))
    return [replace(decision, compare=bool(contract.key)) for decision in decisions]
