"""Step 5, commit: write a batch's rows, their moves and its report."""

from dataclasses import replace

import numpy as np

from driftdesk.engine.ledger import batches, commits, moves, profiles, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Author, Commit
from driftdesk.engine.ledger.reports import BatchRecord
from driftdesk.engine.model.report import Report, State
from driftdesk.engine.model.wording import counted
from driftdesk.engine.pipeline.analyse import Validated
from driftdesk.engine.pipeline.decide import Decision
from driftdesk.engine.pipeline.executor import Routing
from driftdesk.engine.pipeline.incidents import end_overdue, update_incidents
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import quarantine, remove_landed, remove_quarantined

Origins = dict[State, moves.RowNumbers]
"""Where the rows that were validated again are now."""


def commit_new(
    db: sql.Connection, validated: Validated, decision: Decision, author: Author
) -> Report:
    layouts = zip(validated.batch.files, validated.output.result.layouts, strict=True)
    files = [file.but(layout=layout) for file, layout in layouts]
    batch = validated.batch.but(batch=batches.next_id(db), files=files)
    validated, record = (
        replace(validated, batch=batch),
        decision.record.reporting(batch=batch.batch),
    )
    commit, routing, report = (
        commits.begin(db, batch.source, author),
        decision.routing,
        record.report,
    )
    _save(commit, validated, record)
    for state, rows in routing.places.items():
        moves.record(commit, batch.batch, rows, None, state)
    _write_rows(commit, validated, routing, routing.places["quarantined"])
    update_incidents(commit)
    end_overdue(commit)
    said = [f"{batch.batch} {report.status}: {counted(report.rows.read, 'row')}"]
    said += [f" from {batch.name}"] if batch.name else []
    said += [f", {report.rows.quarantined:,} quarantined"] if report.rows.quarantined else []
    said += [f", to replace {batch.replaces}"] if batch.replaces else []
    commit.finish("ingest", "".join(said))
    return report


def commit_again(
    commit: Commit, validated: Validated, decision: Decision, origins: Origins
) -> bool:
    """For a batch that is in the ledger already. False if nothing about it changes."""
    db, batch, routing, steps = commit.db, validated.batch, decision.routing, commit.steps
    unchanged = moves.numbers(
        db,
        f"""SELECT _row FROM {routing.failing} JOIN {quarantine(db, batch.source)} USING (_row)
        WHERE _batch = ? AND _reasons = reasons""",
        batch.batch,
    )
    for before, rows in origins.items():
        rows = np.setdiff1d(rows, unchanged, assume_unique=True)
        if before == "quarantined":
            remove_quarantined(commit, batch.batch, rows)
        if before == "landed":
            remove_landed(commit, batch.batch, rows)
        for after, placed in routing.places.items():
            # A landed or quarantined row that stays is written afresh. The others just stay.
            if before != after or before in ("landed", "quarantined"):
                moved = np.intersect1d(rows, placed, assume_unique=True)
                moves.record(commit, batch.batch, moved, before, after)
    if commit.steps == steps and _verdict(reports.record(db, batch)) == _verdict(decision.record):
        return False
    _save(commit, validated, decision.record.reporting(rows=batches.get(db, batch.batch).rows))
    failing = np.setdiff1d(routing.places["quarantined"], unchanged, assume_unique=True)
    _write_rows(commit, validated, routing, failing)
    return True


def remove_batch(commit: Commit, batch: Batch, state: State) -> None:
    """Discard or retract all of its rows."""
    db, name = commit.db, batch.batch
    now = moves.states(db, name)
    remove_landed(commit, name)
    remove_quarantined(commit, name, now.rows_in("quarantined"))
    for before in moves.OPEN:
        moves.record(commit, name, now.rows_in(before), before, state)
    rows = batches.get(db, name).rows
    record = reports.record(db, batch).reporting(status=state, rows=rows, violations=[])
    reports.save(commit, batch, record)


def _verdict(record: BatchRecord) -> tuple[object, ...]:
    return record.report.status, record.report.findings, record.baseline_policy, record.repairs


def _save(commit: Commit, validated: Validated, record: BatchRecord) -> None:
    if analysis := validated.analysis:
        profile, evidence = analysis.observed.profile, analysis.diagnosis.evidence
        profiles.add(commit, validated.batch.batch, profile, evidence)
        record = record.but(profiled_in=commit.number)
    reports.save(commit, validated.batch, record)


def _write_rows(
    commit: Commit, validated: Validated, routing: Routing, failing: moves.RowNumbers
) -> None:
    if "landed" in routing.places:
        for old in batches.replaced_by(commit.db, validated.batch):
            remove_batch(commit, old, "retracted")
        for name, rows in routing.superseded.items():
            remove_landed(commit, name, rows)
            moves.record(commit, name, rows, "landed", "retracted")
    validated.output.write(commit, validated.batch.batch, routing, failing)
