"""Step 5, commit: write a batch's rows, their moves and its report."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.ledger import batches, commits, moves, profiles, recipes, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Author, Commit
from driftdesk.engine.ledger.reports import BatchRecord
from driftdesk.engine.model.diff import LandedDiff
from driftdesk.engine.model.report import Report, State
from driftdesk.engine.model.wording import counted
from driftdesk.engine.pipeline.analyse import Validated
from driftdesk.engine.pipeline.decide import Decision
from driftdesk.engine.pipeline.executor import Routing
from driftdesk.engine.pipeline.incidents import update_after_load
from driftdesk.engine.system import sql
from driftdesk.engine.tables.diff import landed_diff
from driftdesk.engine.tables.rows import landing, quarantine, remove_landed, remove_quarantined

Origins = dict[State, moves.RowNumbers]
"""Where the rows that were validated again are now."""


def commit_new(
    db: sql.Connection,
    validated: Validated,
    decision: Decision,
    author: Author,
    on_saved: Callable[[Commit, Validated, Report], None] | None,
) -> Report:
    """`on_saved` is called once the batch and its report are in the ledger, before all the rest."""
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
    reports.save(commit, batch, record.but(profiled_in=commit.number))
    if on_saved:
        on_saved(commit, validated, report)
    _save_profile(commit, validated)
    recipe = {"landed": recipes.save(db, validated.recipe)} if "landed" in routing.places else {}
    placed = routing.places.items()
    moves.record(
        commit,
        *(moves.Move(batch.batch, rows, None, to, recipe=recipe.get(to)) for to, rows in placed),
    )
    _write_rows(commit, validated, routing, routing.places["quarantined"])
    update_after_load(commit, report, replacing=bool(batch.replaces))
    said = [f"{batch.batch} {report.status}: {counted(report.rows.read, 'row')}"]
    said += [f" from {batch.name}"] if batch.name else []
    said += [f", {report.rows.quarantined:,} quarantined"] if report.rows.quarantined else []
    said += [f", to replace {batch.replaces}"] if batch.replaces else []
    diff = landed_diff(commit) if commit.left_landing else None
    said += [f"; in landing, {diff.describe()}"] if diff else []
    commit.finish("ingest", "".join(said), diff=diff or LandedDiff(entered=report.rows.landed))
    return report.with_diff(diff)


def preview_new(db: sql.Connection, validated: Validated, decision: Decision) -> Report:
    """The report of a check, which counts the landed rows that would give way."""
    report, routing = decision.record.report.but(batch=None), decision.routing
    leaving = sum(old.rows.landed for old in batches.replaced_by(db, validated.batch))
    leaving += sum(map(len, routing.superseded.values()))
    diff = LandedDiff(entered=report.rows.landed, left=leaving)
    return report.with_diff(diff if report.status == "landed" else None)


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
    if _landed_rows_stand(db, validated, routing):
        staying = origins["landed"]
        unchanged, rest = moves.union([unchanged, staying]), routing.places["landed"]
        places = routing.places.copy()
        places["landed"] = rest[~np.isin(rest, staying)]
        routing = replace(routing, places=places, amended=True)
    for before, rows in origins.items():
        rows = np.setdiff1d(rows, unchanged, assume_unique=True)
        if before == "quarantined":
            remove_quarantined(commit, {batch.batch: rows})
        if before == "landed":
            remove_landed(commit, {batch.batch: rows})
        for after, placed in routing.places.items():
            # A landed or quarantined row that stays is written afresh. The others just stay.
            if before != after or before in ("landed", "quarantined"):
                moved = np.intersect1d(rows, placed, assume_unique=True)
                if after == "landed":
                    _record_landing(commit, validated, moved, before)
                else:
                    moves.record(commit, moves.Move(batch.batch, moved, before, after))
    if commit.steps == steps and _verdict(reports.record(db, batch)) == _verdict(decision.record):
        return False
    record = decision.record.reporting(rows=batches.get(db, batch.batch).rows)
    reports.save(
        commit, batch, record.but(profiled_in=commit.number) if validated.analysis else record
    )
    _save_profile(commit, validated)
    failing = np.setdiff1d(routing.places["quarantined"], unchanged, assume_unique=True)
    _write_rows(commit, validated, routing, failing)
    return True


def _landed_rows_stand(db: sql.Connection, validated: Validated, routing: Routing) -> bool:
    """Whether the landed rows were read again to no effect, so that they need not be written."""
    revision, contract = validated.revision, validated.contract
    if not revision or revision.rewritten or "landed" not in routing.places:
        return False
    if not np.isin(revision.landed, routing.places["landed"]).all():
        return False
    differs = " OR ".join(
        f"n.{column}::VARCHAR IS DISTINCT FROM l.{sql.ident(name)}::VARCHAR"
        for name, column in value_columns(contract).items()
    )
    both = f"{validated.table} n JOIN {landing(db, contract.source)} l USING (_row)"
    own = f"l._batch = {sql.literal(validated.batch.batch)}"
    return not sql.exists(db, f"{both} WHERE {own} AND ({differs})")


def _record_landing(
    commit: Commit, validated: Validated, rows: moves.RowNumbers, before: State
) -> None:
    for recipe, group in validated.groups:
        if len(these := np.intersect1d(rows, group, assume_unique=True)):
            id = recipes.save(commit.db, recipe)
            moves.record(
                commit, moves.Move(validated.batch.batch, these, before, "landed", recipe=id)
            )


def remove_batch(commit: Commit, batch: Batch, state: State, *, compare: bool = False) -> None:
    """Discard or retract all of its rows. `compare` them where others may take their keys."""
    db, name = commit.db, batch.batch
    now = moves.states(db, name)
    if batch.rows.landed:
        remove_landed(commit, {name: None}, compare=compare)
    remove_quarantined(commit, {name: now.rows_in("quarantined")})
    for before in moves.OPEN:
        moves.record(commit, moves.Move(name, now.rows_in(before), before, state))
    rows = batches.get(db, name).rows
    record = reports.record(db, batch).reporting(status=state, rows=rows, violations=[])
    reports.save(commit, batch, record)


def _verdict(record: BatchRecord) -> tuple[object, ...]:
    return record.report.status, record.report.findings, record.baseline_policy, record.repairs


def _save_profile(commit: Commit, validated: Validated) -> None:
    if analysis := validated.analysis:
        profile, evidence = analysis.observed.profile, analysis.diagnosis.evidence
        profiles.add(commit, validated.batch.batch, profile, evidence)


def _write_rows(
    commit: Commit, validated: Validated, routing: Routing, failing: moves.RowNumbers
) -> None:
    if "landed" in routing.places:
        for old in batches.replaced_by(commit.db, validated.batch):
            remove_batch(commit, old, "retracted", compare=bool(validated.contract.key))
        if superseded := routing.superseded.items():
            remove_landed(commit, routing.superseded)
            moves.record(commit, *(moves.Move(*each, "landed", "retracted") for each in superseded))
    validated.output.write(commit, validated.batch.batch, routing, failing)
