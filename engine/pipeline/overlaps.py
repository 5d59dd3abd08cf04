"""What a batch would double, or lose, of the batches that have landed before it."""

from collections.abc import Iterator

import numpy as np

from driftdesk.engine.gate.repairs import same_change
from driftdesk.engine.gate.run import ROWS_PER_PART
from driftdesk.engine.inputs.names import time_in_path
from driftdesk.engine.ledger import batches, moves, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Fix
from driftdesk.engine.model.report import Finding
from driftdesk.engine.pipeline.validate import Validated
from driftdesk.engine.system import sql


def overlap_findings(db: sql.Connection, validated: Validated) -> Iterator[Finding]:
    """Find the repairs that a correction would lose, and the parts that would land twice."""
    batch, contract = validated.batch, validated.contract
    replaced = batches.replaced_by(db, batch)
    for old in (old for old in replaced if old.status == "landed"):
        yield from _dropped_repairs(db, validated, old)
    # A key that spans batches lands no row twice, and a snapshot is meant to.
    if not (contract.snapshot or (contract.key and contract.key_scope == "source")):
        yield from _doubled_parts(db, batch, validated.index.rows, {old.batch for old in replaced})


def _dropped_repairs(db: sql.Connection, validated: Validated, old: Batch) -> Iterator[Finding]:
    """A corrected file may need no repair. A part that is the same as before does."""
    had, steps = reports.record(db, old).repairs.values(), validated.target.recipe.steps
    lost = [
        repair
        for repair in dict.fromkeys(had)
        if not any(same_change(repair, step) for step in steps)
    ]
    if not lost:
        return
    same = {file.hash for file in old.files} & {file.hash for file in validated.batch.files}
    unchecked = validated.analysis and validated.analysis.diagnosis.learning
    fix = Fix(repairs=lost)
    yield catalogue.finding(
        catalogue.deliveries.dropped_repairs(old.batch, fix),
        "dropped_repair",
        "critical" if same else "warn" if unchecked else "info",
        fields=[lost[0].field],
        also=[repair.field for repair in lost[1:]],
        fix=fix if same else None,
    )


def _doubled_parts(
    db: sql.Connection, batch: Batch, rows: moves.RowNumbers, replaced: set[str]
) -> Iterator[Finding]:
    """A part is known by a dated folder in its name, or else by its content on the same day."""
    if not (batch.files[1:] or "/" in batch.files[0].name):
        return
    filled = [batch.files[position] for position in np.unique(rows // ROWS_PER_PART).tolist()]
    for old in batches.with_files(db, batch.source, [file.name for file in filled]):
        known = {file.name: file.hash for file in old.files}
        days = {time_in_path(each.name) for each in (batch, old)} - {None}
        twice = [
            file.name
            for file in filled
            if (file.name in known and time_in_path(file.name.rpartition("/")[0]))
            or (known.get(file.name) == file.hash and len(days) < 2)
        ]
        of_parts = batch.files[1:] or old.files[1:]
        if twice and of_parts and old.batch not in {*replaced, batch.batch}:
            cause = catalogue.deliveries.doubled_parts(twice, old.batch)
            yield catalogue.finding(cause, "doubled_part", "critical")
            return
