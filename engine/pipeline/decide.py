"""Step 4, decide: where each row goes, and what the report says. It runs under the lock."""

from dataclasses import dataclass

import numpy as np

from driftdesk.engine.checks.run import check_findings, findings_on_replay, refused_rows
from driftdesk.engine.checks.subject import Subject
from driftdesk.engine.detect.violations import mark_drafted
from driftdesk.engine.gate.measure import index_of, violations_in
from driftdesk.engine.ledger import contracts, moves, reports
from driftdesk.engine.ledger.reports import BatchRecord
from driftdesk.engine.model.report import BaselinePolicy, Rows, State, Violation
from driftdesk.engine.pipeline import findings
from driftdesk.engine.pipeline.analyse import Validated
from driftdesk.engine.pipeline.executor import Routing
from driftdesk.engine.pipeline.keys import find_repeats
from driftdesk.engine.pipeline.overlaps import overlap_findings
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import quarantine


@dataclass(frozen=True)
class Decision:
    record: BatchRecord
    """Its report counts the validated rows only."""
    routing: Routing


def decide(
    db: sql.Connection, validated: Validated, accept: BaselinePolicy | None = None
) -> Decision:
    batch, table, analysis = validated.batch, validated.table, validated.analysis
    subject = Subject(db, validated.contract, batch, table, whole=bool(analysis))

    failing = f"(SELECT _row, _reasons FROM {table} WHERE _reasons IS NOT NULL)"
    candidates = table
    if refused := refused_rows(subject, _not_checked_again(validated)):
        candidates = f"(FROM {table} ANTI JOIN {refused} USING (_row))"
        failing = f"""(SELECT _row, flatten(list(_reasons ORDER BY _reasons)) AS _reasons
            FROM ({failing} UNION ALL FROM {refused}) GROUP BY _row)"""
    if repeats := find_repeats(db, validated, candidates):
        failing = f"({failing} UNION ALL FROM {repeats.conflicts})"
    dropped, amended = repeats.dropped if repeats else moves.NO_ROWS, bool(repeats or refused)
    index = validated.output.result.index or index_of(sql.scanner(db, table))
    every = index.rows
    bad = moves.numbers(db, f"SELECT _row FROM {failing}") if amended else index.failing

    if analysis:
        violations = violations_in(db, failing) if amended else analysis.observed.violations
        violations = _marked(subject, violations)
        counts = Rows(read=len(every), quarantined=len(bad), discarded=len(dropped))
        checked = [*check_findings(subject), *(repeats.findings if repeats else ())]
        checked += () if validated.revision else overlap_findings(db, validated, every)
        record = findings.whole_record(validated, checked, violations, counts)
    else:
        record = _revised_record(subject, validated, failing)
    record = findings.accepted(record, accept)

    held = bool(analysis) and any(finding.holds for finding in record.report.findings)
    good = np.delete(every, np.searchsorted(every, bad if held else np.append(bad, dropped)))
    places: dict[State, moves.RowNumbers] = {"quarantined": bad}
    places |= {"held": good} if held else {"discarded": dropped, "landed": good}
    rows = Rows(read=len(every), **{state: len(found) for state, found in places.items()})
    return Decision(
        record.reporting(status="held" if held else "landed", rows=rows),
        Routing(places, failing, amended, repeats.superseded if repeats else {}),
    )


def _not_checked_again(validated: Validated) -> dict[str, moves.RowNumbers]:
    """By check. A landed row stays, whatever another source has lost, unless it is named."""
    if not (revision := validated.revision):
        return {}
    contract, scope = validated.contract, revision.scope
    return {n: revision.landed for n in contract.checks if not scope.covers_check(contract, n)}


def _revised_record(subject: Subject, validated: Validated, failing: str) -> BatchRecord:
    """A landed batch's record, once some of its rows have been validated again."""
    db, batch = subject.db, validated.batch
    others = f"""SELECT _row, reasons FROM {quarantine(db, batch.source)}
        WHERE _batch = {sql.literal(batch.batch)}
        AND _row NOT IN (SELECT _row FROM {subject.table})"""
    record = reports.record(db, batch)
    record = record.but(diagnosed=record.diagnosed + findings_on_replay(subject, record.diagnosed))
    violations = violations_in(db, f"({failing} UNION ALL {others})")
    return replayed_record(validated, record, _marked(subject, violations))


def replayed_record(
    validated: Validated, record: BatchRecord, left: list[Violation]
) -> BatchRecord:
    """`left` is why its other rows stay in quarantine."""
    record = record.but(contract=validated.document.hash, repairs=validated.recipe.repairs)
    record = record.reporting(contract_version=validated.contract.version)
    return findings.with_violations(record, validated.contract, left)


def _marked(subject: Subject, violations: list[Violation]) -> list[Violation]:
    draft = contracts.drafted(subject.db, subject.batch.source) if violations else None
    return mark_drafted(violations, subject.contract, draft) if draft else violations
