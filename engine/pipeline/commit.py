"""Writing a settled batch: its rows, their moves and its report."""

from pathlib import Path

import numpy as np

from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.gate.run import raw_records
from driftdesk.engine.ledger import batches, moves, profiles
from driftdesk.engine.ledger.batches import BatchRecord
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.report import State
from driftdesk.engine.pipeline.analyse import Assessed
from driftdesk.engine.pipeline.decide import Settled
from driftdesk.engine.system import sql
from driftdesk.engine.tables import parquet
from driftdesk.engine.tables import warehouse as tables
from driftdesk.engine.triage.remove import retract_batch

Origins = dict[State, moves.RowNumbers]


def place_new(commit: Commit, assessed: Assessed, settled: Settled) -> None:
    batch = assessed.batch
    files = [
        file.model_copy(update={"layout": part.layout})
        for file, part in zip(batch.files, assessed.parts, strict=True)
    ]
    judgement = _with_profile(commit, assessed, settled.judgement)
    batches.add(commit, batch.model_copy(update={"files": files}), judgement)
    for state, rows in settled.places.items():
        moves.record(commit, batch.batch, rows, None, state)
    failing = settled.places["quarantined"]
    if staged := assessed.judged.staged:
        failing = _publish(commit, assessed, settled, staged.folder)
    _write_rows(commit, assessed, settled, failing)


def _publish(
    commit: Commit, assessed: Assessed, settled: Settled, folder: Path
) -> moves.RowNumbers:
    """Commit what executors wrote. Returns the failing rows that their files do not have right."""
    db, name, landed = commit.db, assessed.batch.batch, "landed" in settled.places
    parquet.publish(commit, name, folder, assessed.document.hash, landed)
    if not settled.amended:
        return moves.NO_ROWS
    gated = f"SELECT _row, _reasons FROM {assessed.judged.table} WHERE _reasons IS NOT NULL"
    amended = moves.numbers(db, f"SELECT _row FROM (FROM {settled.failing} EXCEPT {gated})")
    gone = moves.as_table(
        db, moves.union([amended, settled.places.get("discarded", moves.NO_ROWS)])
    )
    db.execute(f"INSERT INTO ledger.withdrawn SELECT ?, _row FROM {gone}", [name])
    return amended


def place_again(commit: Commit, assessed: Assessed, settled: Settled, origins: Origins) -> bool:
    """`origins` is where the judged rows are now. False if that is where they stay, as they are."""
    db, batch, steps = commit.db, assessed.batch, commit.steps
    unchanged = moves.numbers(
        db,
        f"""SELECT _row FROM {settled.failing} JOIN {tables.quarantine(batch.source)} USING (_row)
        WHERE _batch = ? AND _reasons = reasons""",
        batch.batch,
    )
    for before, rows in origins.items():
        rows = np.setdiff1d(rows, unchanged, assume_unique=True)
        if before == "quarantined":
            tables.release(commit, batch.batch, rows)
        if before == "landed":
            tables.remove_landed(commit, batch.batch, rows)
        for after, placed in settled.places.items():
            # A landed or quarantined row that stays is written afresh. The others just stay.
            if before != after or before in ("landed", "quarantined"):
                moved = np.intersect1d(rows, placed, assume_unique=True)
                moves.record(commit, batch.batch, moved, before, after)
    earlier = batches.judgement(db, batch.batch, batch.reported_in)
    if commit.steps == steps and _verdict(earlier) == _verdict(settled.judgement):
        return False
    rows_now = batches.get(db, batch.batch).rows
    report = settled.judgement.report.model_copy(update={"rows": rows_now})
    judgement = settled.judgement.model_copy(update={"report": report})
    batches.update(commit, batch, _with_profile(commit, assessed, judgement))
    failing = np.setdiff1d(settled.places["quarantined"], unchanged, assume_unique=True)
    _write_rows(commit, assessed, settled, failing)
    return True


def _verdict(judgement: BatchRecord) -> tuple[object, ...]:
    return judgement.report.status, judgement.report.findings, judgement.lesson, judgement.repairs


def _with_profile(commit: Commit, assessed: Assessed, judgement: BatchRecord) -> BatchRecord:
    if not (assessed.diagnosis and assessed.judged.measured):
        return judgement
    profile = assessed.judged.measured.profile
    profiles.add(commit, assessed.batch.batch, profile, assessed.diagnosis.evidence)
    return judgement.model_copy(update={"profiled_in": commit.number})


def _write_rows(
    commit: Commit, assessed: Assessed, settled: Settled, failing: moves.RowNumbers
) -> None:
    if len(failing):
        with sql.in_any_order(commit.db, large=len(failing) > sql.ROW_GROUP):
            _quarantine(commit, assessed, settled, failing)
    if "landed" not in settled.places:
        return
    db, batch = commit.db, assessed.batch
    for old in batches.replaced_by(db, batch):
        retract_batch(commit, old)
    if settled.repeats:
        superseded = (
            f"SELECT _batch, list(_row) FROM {settled.repeats.having('retracted')} GROUP BY 1"
        )
        for name, numbers in sorted(sql.rows(db, superseded)):
            rows = np.sort(np.array(numbers, np.int64))
            tables.remove_landed(commit, name, rows)
            moves.record(commit, name, rows, "landed", "retracted")
    if not assessed.judged.staged:
        with sql.in_any_order(db, large=len(settled.places["landed"]) > sql.ROW_GROUP):
            _land(commit, assessed, settled)


def _land(commit: Commit, assessed: Assessed, settled: Settled) -> None:
    db, batch = commit.db, assessed.batch
    columns = value_columns(assessed.document.contract)
    chosen = "_reasons IS NULL"
    if settled.amended:
        chosen = f"_row IN (FROM {moves.as_table(db, settled.places['landed'])}) ORDER BY _row"
    db.execute(
        f"""INSERT INTO {tables.writable(db, "landing", batch.source)}
            ({", ".join(map(sql.ident, [*columns, *tables.OWN_COLUMNS]))})
        SELECT {", ".join(columns.values())}, {sql.literal(batch.batch)}, _row, {commit.number},
            _key_hash FROM {assessed.judged.table} WHERE {chosen}"""
    )


def _quarantine(
    commit: Commit, assessed: Assessed, settled: Settled, rows: moves.RowNumbers
) -> None:
    db, judged = commit.db, assessed.judged.table
    payloads = f"SELECT _row, _raw, _payload FROM {judged} WHERE _reasons IS NOT NULL"
    # The gate keeps the bytes only of the rows that it fails itself.
    late = np.setdiff1d(
        rows, moves.numbers(db, f"SELECT _row FROM ({payloads})"), assume_unique=True
    )
    if len(late):
        payloads += f" UNION ALL FROM {raw_records(db, assessed.gate, assessed.parts, late)}"
    some = len(rows) < len(settled.places["quarantined"])
    joined = f"({payloads}) JOIN {settled.failing} USING (_row)"
    db.execute(
        f"""INSERT INTO {tables.writable(db, "quarantine", commit.source)}
        SELECT ?, _row, {commit.number}, _raw, _payload, _reasons
        FROM {joined if settled.amended or len(late) else judged} WHERE _reasons IS NOT NULL
        {f"AND _row IN (FROM {moves.as_table(db, rows)})" if some else ""}""",
        [assessed.batch.batch],
    )
