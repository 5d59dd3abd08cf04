"""Deciding where each row of a judged batch goes. It reads the warehouse, under its lock."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from driftdesk.engine.checks.references import still_unmatched
from driftdesk.engine.checks.run import findings_on_replay, refused_rows, semantic_findings
from driftdesk.engine.checks.subject import Subject
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.measure import violations_in
from driftdesk.engine.ledger import batches, moves
from driftdesk.engine.ledger.batches import BatchRecord
from driftdesk.engine.model.report import BaselinePolicy, Finding, Report, Rows, State, Violation
from driftdesk.engine.model.wording import counted, listed
from driftdesk.engine.pipeline.analyse import Assessed
from driftdesk.engine.pipeline.findings import conclude
from driftdesk.engine.pipeline.repeats import Repeats, find_repeats
from driftdesk.engine.system import sql
from driftdesk.engine.tables import warehouse as tables


@dataclass(frozen=True)
class Settled:
    judgement: BatchRecord
    """Its report counts the judged rows only."""
    places: dict[State, moves.RowNumbers]
    failing: str
    """A relation of the rows bound for quarantine, with `_row` and `_reasons`."""
    repeats: Repeats | None
    amended: bool
    """Whether the warehouse had a say, so that the gate's `_reasons` do not tell all."""


def settle(db: sql.Connection, assessed: Assessed, lesson: BaselinePolicy | None = None) -> Settled:
    """A `lesson` accepts the batch."""
    batch, contract, table = assessed.batch, assessed.document.contract, assessed.judged.table
    subject = Subject(db, contract, batch, table, assessed.whole)
    failing = f"(SELECT _row, _reasons FROM {table} WHERE _reasons IS NOT NULL)"
    candidates = table
    if refused := refused_rows(subject):
        candidates = f"(FROM {table} ANTI JOIN {refused} USING (_row))"
        failing = f"""(SELECT _row, flatten(list(_reasons ORDER BY _reasons)) AS _reasons
            FROM ({failing} UNION ALL FROM {refused}) GROUP BY _row)"""
    repeats = find_repeats(db, contract, batch, candidates, assessed.whole, assessed.judged.staged)
    amended = bool(repeats or refused)
    dropped = moves.NO_ROWS
    if repeats:
        conflicts = repeats.having("quarantined")
        failing = f"({failing} UNION ALL SELECT _row, _reasons FROM {conflicts})"
        dropped = moves.numbers(db, f"SELECT _row FROM {repeats.having('discarded')}")
    every = moves.numbers(db, f"SELECT _row FROM {table}")
    bad = moves.numbers(db, f"SELECT _row FROM {failing}")
    if assessed.diagnosis:
        violations = violations_in(db, failing) if amended else assessed.violations or []
        counts = len(every), len(bad), len(dropped)
        judgement = _first_judgement(assessed, semantic_findings(subject), violations, *counts)
    else:
        judgement = _later_judgement(subject, assessed, failing)
    judgement = accepted(judgement, lesson)
    report = judgement.report
    held = assessed.whole and any(finding.holds for finding in report.findings)
    good = np.delete(every, np.searchsorted(every, bad if held else np.append(bad, dropped)))
    places: dict[State, moves.RowNumbers] = (
        {"quarantined": bad, "held": good}
        if held
        else {"quarantined": bad, "discarded": dropped, "landed": good}
    )
    rows = Rows(read=len(every), **{state: len(found) for state, found in places.items()})
    report = report.model_copy(update={"status": "held" if held else "landed", "rows": rows})
    judgement = judgement.model_copy(update={"report": report})
    return Settled(judgement, places, failing, repeats, amended)


def _first_judgement(
    assessed: Assessed,
    semantic: list[Finding],
    violations: list[Violation],
    read: int,
    bad: int,
    dropped: int,
) -> BatchRecord:
    batch, contract, diagnosis = assessed.batch, assessed.document.contract, assessed.diagnosis
    assert diagnosis is not None
    diagnosed = [*diagnosis.findings, *semantic]
    if dropped and not any(finding.kind in ("duplicates", "stale") for finding in diagnosed):
        message = f"{counted(dropped, 'row')} only repeated a key's row, and did not land twice."
        diagnosed.append(Finding(kind="duplicates", severity="info", rows=dropped, message=message))
    diagnosed += [] if any(f.holds for f in diagnosed) else list(_not_this_feed(assessed, read))
    halted = bad > contract.halt_share * read * (1 + 1e-12)
    return BatchRecord(
        contract=assessed.document.hash,
        repairs=assessed.repairs,
        lesson=None,
        profiled_in=0,
        diagnosed=diagnosed,
        report=Report(
            batch=batch.batch,
            source=batch.source,
            status="held",
            rows=Rows(),
            findings=conclude(diagnosed, violations, contract, read=read, halted=halted),
            violations=violations,
            metrics=diagnosis.metrics,
            file=batch.name,
            arrived_at=batch.arrived_at,
            contract_version=contract.version,
            repairs=[repair.describe() for repair in assessed.repairs.values()],
            learning=diagnosis.learning,
        ),
    )


def _not_this_feed(assessed: Assessed, read: int) -> Iterator[Finding]:
    """What no row rule can catch, and what needs no history to be wrong."""
    assert assessed.judged.measured is not None
    profile, batch = assessed.judged.measured.profile, assessed.batch
    if batch.replaces and not read:
        yield Finding(
            kind="volume",
            severity="critical",
            message=f"This correction has no rows, and would leave none of {batch.replaces}.",
            action="Accept it if that is right, or discard it.",
        )
    absent = all(field.absent == profile.rows for field in profile.fields.values())
    if profile.rows and absent and not assessed.violations:
        yield Finding(
            kind="missing_field",
            severity="critical",
            message="No row has any of the contract's fields.",
            observed=listed(list(profile.undeclared)),
            rows=profile.rows,
            action="Alias the fields if they were renamed, or discard the batch.",
        )


def _later_judgement(subject: Subject, assessed: Assessed, failing: str) -> BatchRecord:
    db, batch, contract = subject.db, assessed.batch, assessed.document.contract
    others = f"""SELECT _row, reasons FROM {tables.quarantine(batch.source)}
        WHERE _batch = {sql.literal(batch.batch)}
        AND _row NOT IN (SELECT _row FROM {assessed.judged.table})"""
    judgement = batches.judgement(db, batch.batch, batch.reported_in)
    diagnosed = judgement.diagnosed + findings_on_replay(subject, judgement.diagnosed)
    judgement = judgement.model_copy(update={"diagnosed": diagnosed})
    violations = violations_in(db, f"({failing} UNION ALL {others})")
    judgement = with_violations(judgement, assessed.document.contract, violations)
    report = judgement.report.model_copy(update={"contract_version": contract.version})
    return judgement.model_copy(
        update={"contract": assessed.document.hash, "repairs": assessed.repairs, "report": report}
    )


def with_violations(
    judgement: BatchRecord, contract: Contract, violations: list[Violation]
) -> BatchRecord:
    """The judgement after rows have left quarantine. A finding goes when all its rows have."""
    report = judgement.report
    bad = max((violation.rows for violation in violations), default=0)
    was_held = report.status == "held" or judgement.lesson is not None
    halted = was_held and bad > contract.halt_share * report.rows.read

    def findings(diagnosed: list[Finding]) -> list[Finding]:
        return conclude(diagnosed, violations, contract, read=report.rows.read, halted=halted)

    had_rows = {finding.cause for finding in report.findings if finding.quarantined}
    has_rows = {finding.cause for finding in findings(judgement.diagnosed) if finding.quarantined}
    over = had_rows - has_rows if report.status == "landed" else set()
    diagnosed = [finding for finding in judgement.diagnosed if finding.cause not in over]
    diagnosed = [still_unmatched(finding, violations, report.rows.read) for finding in diagnosed]
    report = report.model_copy(update={"findings": findings(diagnosed), "violations": violations})
    judgement = judgement.model_copy(update={"diagnosed": diagnosed, "report": report})
    return accepted(judgement, judgement.lesson)


def accepted(judgement: BatchRecord, lesson: BaselinePolicy | None) -> BatchRecord:
    if lesson is None:
        return judgement
    findings = [f.model_copy(update={"accepted": True}) for f in judgement.report.findings]
    report = judgement.report.model_copy(update={"findings": findings})
    return judgement.model_copy(update={"lesson": lesson, "report": report})
