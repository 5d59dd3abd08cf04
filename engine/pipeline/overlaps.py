"""What a batch would double, or lose, of the batches that have landed before it."""

from collections.abc import Iterator

import numpy as np

from driftdesk.engine.gate.repairs import same_change
from driftdesk.engine.gate.run import ROWS_PER_PART
from driftdesk.engine.inputs.names import time_in_path
from driftdesk.engine.ledger import batches, moves, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.model.fixes import Fix
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.model.wording import listed
from driftdesk.engine.pipeline.analyse import Validated
from driftdesk.engine.system import sql


def overlap_findings(
    db: sql.Connection, validated: Validated, rows: moves.RowNumbers
) -> Iterator[Finding]:
    batch, contract = validated.batch, validated.contract
    replaced = batches.replaced_by(db, batch)
    for old in (old for old in replaced if old.status == "landed"):
        yield from _dropped_repairs(db, validated, old)
    # A key that spans batches lands no row twice, and a snapshot is meant to.
    if not (contract.snapshot or (contract.key and contract.key_scope == "source")):
        yield from _doubled_parts(db, batch, rows, {old.batch for old in replaced})


def _dropped_repairs(db: sql.Connection, validated: Validated, old: Batch) -> Iterator[Finding]:
    """A corrected file may need no repair. A part that is the same as before does."""
    had, steps = dict.fromkeys(reports.record(db, old).repairs.values()), validated.recipe.steps
    if not (lost := [each for each in had if not any(same_change(each, step) for step in steps)]):
        return
    same = {file.hash for file in old.files} & {file.hash for file in validated.batch.files}
    unchecked = validated.analysis and validated.analysis.diagnosis.learning
    fix = Fix(repairs=lost)
    yield Finding(
        kind="dropped_repair",
        severity="critical" if same else "warn" if unchecked else "info",
        fields=[lost[0].field],
        also=[each.field for each in lost[1:]],
        message=sentence(
            f"This corrects {old.batch}, and does not get its repair: ", fix.describe(), "."
        ),
        action="If these rows need it too, repair this batch. Otherwise accept it.",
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
            yield Finding(
                kind="doubled_part",
                severity="critical",
                message=f"{listed(twice, 3)} landed already, in {old.batch}.",
                action=f"If this batch has all that {old.batch} had, retract that one and replay."
                " If its rows are new, accept it.",
            )
            return
