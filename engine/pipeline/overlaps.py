"""What a batch would double, or lose, of the batches that have landed before it."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from driftdesk.engine.gate.profile import FINGERPRINT, Profile
from driftdesk.engine.gate.repairs import same_change
from driftdesk.engine.gate.run import ROWS_PER_PART
from driftdesk.engine.inputs.names import base, is_dated, time_in_path
from driftdesk.engine.ledger import batches, moves, profiles, reports
from driftdesk.engine.ledger.batches import DELETED_ROWS, Batch
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.fixes import Fix
from driftdesk.engine.model.report import Finding
from driftdesk.engine.pipeline.evidence import can_double
from driftdesk.engine.pipeline.identity import FOLLOWS, rival_of
from driftdesk.engine.pipeline.validate import Validated
from driftdesk.engine.system import sql
from driftdesk.engine.tables.warehouse import relation_of

_FEWEST_ROWS = 3
"""With fewer, two nights of an ordinary feed can have the same rows by chance."""
_HONEST_REPEATS = 0.1
"""A feed in which more of a batch's rows repeat each other has the same ones every night."""


class RowsOverlap(Exception):
    """A new batch has turned out to repeat the rows of this earlier one."""

    def __init__(self, batch: str) -> None:
        self.batch = batch


def overlap_findings(db: sql.Connection, validated: Validated) -> Iterator[Finding]:
    """Ask whether to add or replace, and find what the batch would lose or land twice.

    Raises RowsOverlap if the rows of a new batch are evidence that its plan did not have.
    """
    batch, contract = validated.batch, validated.contract
    if not batch.commit and (old := _repeated(db, validated)):
        raise RowsOverlap(old.batch)
    replaced = batches.replaced_by(db, batch)
    for old in (old for old in replaced if old.status == "landed"):
        yield from _dropped_repairs(db, validated, old)
    if DELETED_ROWS in batch.context and can_double(contract) and not contract.on_delete:
        cause = catalogue.deliveries.rows_left_and_came(batch.source)
        yield catalogue.finding(cause, DELETED_ROWS, "critical")
    if contract.redelivery == "new" or not len(validated.index.rows):
        return
    if batch.question and (rival := rival_of(db, batch)) and rival not in replaced:
        cause = catalogue.deliveries.add_or_replace(batch.question.doubt, batch.source, rival.batch)
        yield catalogue.finding(cause, "redelivery", "critical")
    elif can_double(contract):
        yield from _doubled_parts(db, batch, validated.index.rows, {old.batch for old in replaced})


def _repeated(db: sql.Connection, validated: Validated) -> Batch | None:
    """Return the first of the batches that it follows whose rows or keys it mostly repeats."""
    assert validated.analysis is not None
    batch, contract = validated.batch, validated.contract
    if not (names := batch.context.get(FOLLOWS)):
        return None
    earlier = sorted(batches.find(db, batch=names), key=lambda old: names.index(old.batch))
    profile, before = validated.analysis.observed.profile, profiles.without_fields(db, earlier)
    for old in (old for old in earlier if old.batch in before):
        if is_dated(batch.name) and base(old.name) == base(batch.name):
            shared, _, theirs = _shared_rows(profile, before[old.batch])
            # Keys that restart in each batch are shared by any two.
            has_keys = contract.key and not can_double(contract)
            if 2 * shared > theirs or (has_keys and _has_most_keys(db, validated, old)):
                return old
        elif can_double(contract) and have_most_rows_in_common(profile, before[old.batch]):
            return old
    return None


def have_most_rows_in_common(one: Profile, other: Profile) -> bool:
    """Tell whether most rows of the smaller batch are in the larger, and not by chance."""
    shared, *compared = _shared_rows(one, other)
    is_varied = other.duplicates <= _HONEST_REPEATS * other.rows
    return is_varied and shared >= _FEWEST_ROWS and 2 * shared > min(compared)


def _shared_rows(one: Profile, other: Profile) -> tuple[int, int, int]:
    """Count the rows that two fingerprints share, and those of each that could be compared."""
    # A fingerprint has only the lowest hashes, so it says nothing of a row with a higher one.
    prints = one.fingerprint, other.fingerprint
    highest = min(hashes[-1] if len(hashes) == FINGERPRINT else 2**64 for hashes in prints)
    ours, theirs = ({row for row in hashes if row <= highest} for hashes in prints)
    return len(ours & theirs), len(ours), len(theirs)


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
