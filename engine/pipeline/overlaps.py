"""What a batch would double, or lose, of the batches that have landed before it."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from driftdesk.engine.gate.profile import FINGERPRINT
from driftdesk.engine.gate.repairs import same_change
from driftdesk.engine.gate.run import ROWS_PER_PART
from driftdesk.engine.inputs.names import is_dated, time_in_path
from driftdesk.engine.ledger import batches, moves, profiles, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Fix
from driftdesk.engine.model.report import Finding
from driftdesk.engine.pipeline.evidence import can_double
from driftdesk.engine.pipeline.identity import FOLLOWS, rival_of
from driftdesk.engine.pipeline.validate import Validated
from driftdesk.engine.system import sql
from driftdesk.engine.tables.warehouse import relation_of

_NEARLY_ALL = 0.9
_FEWEST_ROWS = 10
"""With fewer, two nights of an ordinary feed can have the same rows by chance."""


class RowsOverlap(Exception):
    """A new batch has turned out to repeat the rows of this earlier one of its name."""

    def __init__(self, batch: str) -> None:
        self.batch = batch


def overlap_findings(db: sql.Connection, validated: Validated) -> Iterator[Finding]:
    """Ask whether to add or replace, and find what the batch would lose or land twice.

    Raises RowsOverlap if the rows of a new batch are evidence that its plan did not have.
    """
    batch, contract = validated.batch, validated.contract
    follows = None if batch.commit else batch.context.get(FOLLOWS)
    if follows and _repeats(db, validated, batches.get(db, follows)):
        raise RowsOverlap(follows)
    replaced = batches.replaced_by(db, batch)
    for old in (old for old in replaced if old.status == "landed"):
        yield from _dropped_repairs(db, validated, old)
    if contract.redelivery == "new" or not len(validated.index.rows):
        return
    if batch.question and (rival := rival_of(db, batch)) and rival not in replaced:
        cause = catalogue.deliveries.add_or_replace(batch.question.doubt, batch.source, rival.batch)
        yield catalogue.finding(cause, "redelivery", "critical")
    elif can_double(contract):
        yield from _doubled_parts(db, batch, validated.index.rows, {old.batch for old in replaced})


def _repeats(db: sql.Connection, validated: Validated, old: Batch) -> bool:
    """Tell whether one has nearly all of the other's rows or, if it is dated, most rows or keys."""
    assert validated.analysis is not None
    contract, dated = validated.contract, is_dated(validated.batch.name)
    if not (dated or can_double(contract)):
        return False
    profile, before = validated.analysis.observed.profile, profiles.of(db, [old]).get(old.batch)
    own = profile.fingerprint
    # A fingerprint has only the lowest hashes, so it says nothing of a row with a higher one.
    highest = own[-1] if len(own) == FINGERPRINT else 2**64
    compared = [row for row in before.fingerprint if row <= highest] if before else []
    shared = len(set(own).intersection(compared))
    if not dated:
        # A feed whose rows often repeat within a batch has the same ones every night.
        is_varied = before and before.duplicates <= (1 - _NEARLY_ALL) * before.rows
        fewest = min(len(compared), len(own))
        return bool(is_varied) and shared >= max(_NEARLY_ALL * fewest, _FEWEST_ROWS)
    # Keys that restart in each batch are shared by any two.
    has_keys = contract.key and not can_double(contract)
    return 2 * shared > len(compared) or bool(has_keys and _has_most_keys(db, validated, old))


def _has_most_keys(db: sql.Connection, validated: Validated, old: Batch) -> bool:
    keys = sql.register(db, pa.table({"hash": validated.index.key_hashes}))
    query = f"""SELECT count(*) FROM {relation_of("landing", old.source)}
        WHERE _batch = ? AND _key_hash IN (FROM {keys})"""
    return bool(2 * sql.scalar(db, query, [old.batch]) > old.rows.read)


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
        inner, outer = sorted([f"{batch.name}/", f"{old.name}/"], key=len, reverse=True)
        same_tree = inner.startswith(outer) or not old.origin
        twice = [
            file.name
            for file in filled
            if (same_tree and file.name in known and time_in_path(file.name.rpartition("/")[0]))
            or (known.get(file.name) == file.hash and len(days) < 2)
        ]
        of_parts = batch.files[1:] or old.files[1:]
        if twice and of_parts and old.batch not in {*replaced, batch.batch}:
            cause = catalogue.deliveries.doubled_parts(twice, old.batch)
            yield catalogue.finding(cause, "doubled_part", "critical")
            return
