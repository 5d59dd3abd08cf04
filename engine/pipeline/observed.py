"""The part of deciding that is particular to a monitored table, whose rows have already landed.

No row moves. The decision is what the ledger should say of the batch now: which rows break a rule,
which have vanished or changed, and which findings a person has already answered.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.measure import violations_in
from driftdesk.engine.gate.repairs import same_change
from driftdesk.engine.ledger import findings, repairs
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.monitors import Slice
from driftdesk.engine.ledger.reports import BatchRecord
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import (
    SEVERITIES,
    BaselinePolicy,
    Cause,
    Finding,
    Report,
    Rows,
    Violation,
)
from driftdesk.engine.pipeline.apply import Decision
from driftdesk.engine.pipeline.changed_columns import without_symptoms
from driftdesk.engine.pipeline.executor import Failures, NewRows
from driftdesk.engine.pipeline.findings import combine_findings, halts, marked_as_drafted
from driftdesk.engine.pipeline.own_profile import CONVERSIONS, reverses_rewrite
from driftdesk.engine.pipeline.placing import numbered
from driftdesk.engine.pipeline.plan import TableScan
from driftdesk.engine.pipeline.validate import Validated
from driftdesk.engine.system import sql
from driftdesk.engine.tables import row_changes
from driftdesk.engine.tables.parquet import NewFiles
from driftdesk.engine.tables.row_changes import RowChanges

SIZES_UNKNOWN = "sizes_unknown"
"""In a batch's context: some that it is compared with had lost rows when they were first read."""
OF_EARLIER_ROWS = (*CONVERSIONS, "duplicates")
"""The kinds of finding that can come from comparing a batch with its own earlier rows."""
MOST_KEPT = 10_000
"""How many of a batch's landed rows that break a rule are kept to look at. All are counted."""


def observe_rows(
    commit: Commit,
    validated: Validated,
    failures: Failures,
    diagnosed: list[Finding] | None,
    accept: BaselinePolicy | None,
) -> Decision:
    """Describe a monitored batch as it is now. `diagnosed` is None if the detectors did not run."""
    db, target, contract = commit.db, validated.target, validated.document.contract
    assert target.scan is not None
    scan, batch = target.scan, numbered(db, validated)
    before = scan.answers_from or target.record
    slice = scan.slice.but(batch=batch.batch, violating=len(failures.rows))
    rejects = None if scan.rejects is None else sql.register(db, scan.rejects)
    violations, rejected = _violations(db, contract, failures, rejects)
    diagnosed = _that_apply(validated, scan, diagnosed, before)

    def combined(diagnosed: list[Finding]) -> list[Finding]:
        found = _combined(contract, scan.table, slice, diagnosed, violations, rejected)
        return without_symptoms(commit, contract, _without_explained(found))

    if changes := scan.changes:
        if before and not scan.table_empty:
            changes = _without_corrections(db, changes, slice, before, combined(diagnosed))
        if contract.on_delete and not scan.table_empty:  # Its owner has said that rows leave it.
            changes = changes.superseded_by(None)
        others = [finding for finding in diagnosed if finding.kind not in row_changes.KINDS]
        diagnosed = [
            *changes.findings(contract, scan.table, slice.superseded + slice.given_up),
            *others,
        ]
        slice = slice.but(
            vanished=changes.vanished,
            rewritten=changes.rewritten,
            superseded=slice.superseded + changes.superseded,
            given_up=slice.given_up + changes.given_up,
        )
        _stop_overwritten_repairs(commit, batch, diagnosed)
    if not (slice.rewritten or any(f.alarming and f.kind in OF_EARLIER_ROWS for f in diagnosed)):
        slice = slice.but(earlier=None)
    renewed = changes.answered if changes else ()
    found, grown = _with_answers(combined(diagnosed), before, accept, renewed)
    record = _record(validated, slice, before, accept).but(diagnosed=diagnosed)
    record = record.reporting(batch=batch.batch, findings=found, violations=violations)
    seen = Decision(
        batch,
        bookmarks=[slice.bookmark],
        digests=changes.to_record.pack() if changes else None,
        reopened=grown,
    )
    read_anew = changes and validated.output
    if target.record and _reported(target.record) == _reported(record) and not read_anew:
        return seen
    rows = _quarantine(commit, validated, batch.batch, failures, rejects)
    return replace(seen, record=record, rows=rows, analysis=validated.analysis)


def _without_explained(found: list[Finding]) -> list[Finding]:
    """Make a note of a finding that only shows what another one gives the cause of."""
    converted = sum(finding.rows or 0 for finding in found if reverses_rewrite(finding))
    vanished = any(finding.kind == "vanished_rows" for finding in found)

    def is_explained(finding: Finding) -> bool:
        if finding.kind == "rewritten_rows":
            return (finding.rows or 0) <= converted
        return finding.kind == "volume" and vanished and not finding.check

    return [finding.but(severity="info") if is_explained(finding) else finding for finding in found]


def _stop_overwritten_repairs(commit: Commit, batch: Batch, diagnosed: list[Finding]) -> None:
    """A repair counts as made only until the loader has written the same damage over it again."""
    needed = [step for f in diagnosed if reverses_rewrite(f) and f.fix for step in f.fix.repairs]
    for made in repairs.recorded(commit.db, commit.source) if needed else ():
        if made.reaches(batch) and any(same_change(made.repair, step) for step in needed):
            repairs.stop(commit, id=made.id)


def _reported(record: BatchRecord) -> tuple[object, ...]:
    report = record.report
    return report.rows, report.findings, report.violations, record.baseline_policy


def _that_apply(
    validated: Validated, scan: TableScan, new: list[Finding] | None, before: BatchRecord | None
) -> list[Finding]:
    """Choose the findings of the detectors and the checks: new ones if they ran, or the old."""
    old, slice, changes = before.diagnosed if before else [], scan.slice, scan.changes
    of_changes = [finding for finding in old if finding.kind in row_changes.KINDS]
    if new is None:
        if slice.rows:
            return old
        # Damage goes with the last of the rows that had it.
        return [found if found in of_changes else found.but(severity="info") for found in old]
    if validated.batch.context.get(SIZES_UNKNOWN):
        new = [finding for finding in new if finding.kind != "volume"]
    lost = (changes.superseded or changes.vanished) if changes else slice.vanished
    # A period that is still open has only some of its rows, and so has a batch that lost some.
    if slice.late or slice.open_until or slice.superseded or slice.given_up or lost:
        new = [finding for finding in new if not _needs_every_row(finding, validated.contract)]
    return of_changes + new


def _needs_every_row(finding: Finding, contract: Contract) -> bool:
    of_time = finding.fields[:1] == [contract.event_time]
    if finding.kind == "metric":  # A sum or a count falls short until the last row is in.
        return finding.factor is not None and 0 <= finding.factor < 1
    return finding.kind in ("volume", "vanished_value") or (
        of_time and finding.kind in ("distribution", "time_shift")
    )


def _violations(
    db: sql.Connection, contract: Contract, failures: Failures, rejects: str | None
) -> tuple[list[Violation], list[Violation]]:
    """Return the violations of all the batch's rows, and those of the rejected rows alone.

    The team's own reason counts only where the contract has none, or each would be an incident.
    """
    if not rejects:
        landed = violations_in(db, failures.relation) if len(failures.rows) else []
        return marked_as_drafted(db, contract, landed), []
    rejected = f"(SELECT _row, coalesce(_reasons, reasons) AS _reasons FROM {rejects})"
    every = violations_in(db, f"(FROM {failures.relation} UNION ALL FROM {rejected})")
    every = marked_as_drafted(db, contract, every)
    return every, violations_in(db, rejected) if len(failures.rows) else every


def _combined(
    contract: Contract,
    table: str,
    slice: Slice,
    diagnosed: list[Finding],
    violations: list[Violation],
    rejected: list[Violation],
) -> list[Finding]:
    """Give the findings that an ingest would, worded for rows that nobody could hold."""
    read = slice.rows + len(slice.rejects)
    halted = halts(contract, slice.violating + len(slice.rejects), read)
    of_rejects = combine_findings(diagnosed, rejected, contract, read=read, halted=False)
    kept_out = {finding.cause: finding.quarantined for finding in of_rejects}
    worded = []
    for finding in combine_findings(diagnosed, violations, contract, read=read, halted=halted):
        rejects = kept_out.get(finding.cause, 0)
        landed = finding.quarantined - rejects
        worded.append(catalogue.for_monitored_table(finding, table, landed, rejects))
    return worded


def _without_corrections(
    db: sql.Connection, changes: RowChanges, slice: Slice, before: BatchRecord, now: list[Finding]
) -> RowChanges:
    """Leave out the rows that someone changed or deleted in order to end a finding."""
    remaining = {finding.cause: finding.rows or 0 for finding in now if finding.alarming}
    if remaining.keys() - {finding.cause for finding in before.report.findings}:
        return changes
    were_open = [
        finding
        for finding in before.report.findings
        if finding.alarming and finding.kind not in row_changes.KINDS
    ]
    if "rewritten_rows" in changes.answered:  # It ends by having been let stand, not by this.
        were_open = [finding for finding in were_open if not reverses_rewrite(finding)]
    ended = [finding for finding in were_open if finding.cause not in remaining]
    whole, corrected = before.report.rows.landed, 0
    for finding in were_open:
        if not finding.quarantined:
            rows = finding.rows or (whole if finding.holds and finding in ended else 0)
            corrected += rows - remaining.get(finding.cause, 0)
    # A detector only estimates how many rows it is about.
    estimated = {finding.cause for finding in before.diagnosed}
    rewritten = whole if any(finding.cause in estimated for finding in ended) else corrected
    # Taking a whole batch out answers a critical finding, unless a person had said it could stay.
    critical = {finding.cause for finding in were_open if finding.holds}
    if critical and not slice.rows:
        entries = findings.of_source(db, before.report.source)
        if critical - {e.cause for e in entries if e.batch == slice.batch and e.dismissed}:
            corrected = whole
    return changes.without_intended(vanished=corrected, rewritten=rewritten)


def _with_answers(
    found: list[Finding],
    before: BatchRecord | None,
    accept: BaselinePolicy | None,
    renewed: Collection[str],
) -> tuple[list[Finding], list[Cause]]:
    """Keep what a person has accepted, and also return the findings that now have more rows.

    Those of the `renewed` kinds are about what has happened since they were answered.
    """
    old = {finding.cause: finding for finding in before.report.findings} if before else {}
    answered, grown = [], []
    for finding in found:
        was = old.get(finding.cause)
        counted = finding.quarantined or finding.kind in row_changes.KINDS
        more = counted and (finding.rows or 0) > ((was and was.rows) or 0)
        if before and (more or finding.kind in renewed):
            grown.append(finding.cause)
        still_accepted = was and was.accepted and finding.cause not in grown
        answered.append(finding.but(accepted=bool(accept or still_accepted)))
    return sorted(answered, key=lambda finding: -SEVERITIES.index(finding.severity)), grown


def _record(
    validated: Validated, slice: Slice, before: BatchRecord | None, accept: BaselinePolicy | None
) -> BatchRecord:
    """Make the batch's record, still without its findings."""
    batch, document, analysis = validated.batch, validated.document, validated.analysis
    places = {
        "landed": slice.rows,
        "quarantined": len(slice.rejects),
        "discarded": slice.discarded,
        "retracted": slice.superseded + slice.vanished + slice.given_up,
    }
    report = Report(
        batch=batch.batch,
        source=batch.source,
        status="observed",
        rows=Rows(read=sum(places.values()), **places),
        file=batch.name,
        arrived_at=batch.arrived_at,
        contract_version=document.contract.version,
    )
    if measured := analysis.diagnosis if analysis else before and before.report:
        report = report.but(metrics=measured.metrics, learning=measured.learning)
    policy = accept or (before.baseline_policy if before else None)
    if before and not (slice.rows or policy) and any(f.alarming for f in before.diagnosed):
        policy = "once"  # Its findings are over, and it must still not count as normal.
    return BatchRecord(
        contract=document.hash,
        repairs={},
        baseline_policy=policy,
        profiled_in=batch.profiled_in,
        diagnosed=[],
        report=report,
    )


def _quarantine(
    commit: Commit, validated: Validated, batch: str, failures: Failures, rejects: str | None
) -> Sequence[NewRows | NewFiles]:
    """Show the landed rows that break a rule in the quarantine, beside the team's rejects."""
    rows: list[NewRows | NewFiles] = []
    if validated.output and len(failures.rows):
        marked = f"""(SELECT _row, list_transform(_reasons, lambda r:
            struct_update(r, message := r.message || ' (already landed)')) AS _reasons
            FROM {failures.relation})"""
        rows += validated.output.new_rows(
            commit,
            batch,
            {"quarantined": failures.rows[:MOST_KEPT]},
            Failures(marked, failures.rows, amended=True),
        )
    if rejects:
        query = f"""SELECT {sql.literal(batch)} AS _batch, _row, {commit.number} AS _commit,
            raw, payload, reasons FROM {rejects}"""
        rows.append(NewRows("quarantine", query, count=0))
    return rows
