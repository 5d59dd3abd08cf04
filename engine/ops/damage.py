"""Damage that the ledger shows, though landing is just what the ledger says it should be."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from driftdesk.engine.gate.repairs import same_change
from driftdesk.engine.ledger import commits, incidents, moves, recipes, repairs, taken
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.wording import counted, listed
from driftdesk.engine.pipeline.incidents import COLLISIONS
from driftdesk.engine.pipeline.keys import landed_collisions
from driftdesk.engine.pipeline.rebuild import LandedRows
from driftdesk.engine.pipeline.settle import unsettled_keys
from driftdesk.engine.system import sql


def damage(
    db: sql.Connection, source: str, all_batches: list[Batch], groups: list[LandedRows]
) -> list[str]:
    """Describe the signs of wrong landed data, such as missed repairs and repeated keys."""
    landed = [batch for batch in all_batches if batch.status == "landed"]
    found = [
        *_missed_repairs(db, source, groups),
        *_mass_retractions(db, landed),
        *_parts_landed_twice(landed),
    ]
    if rows := landed_collisions(db, source, under_key=True):
        found.append(f"The key repeats in {counted(rows, 'landed row')}.")
    return list(dict.fromkeys(found))


def open_damage(db: sql.Connection, source: str) -> list[str]:
    """Describe the wrong landed data that an incident is already open for."""
    found = []
    if not landed_collisions(db, source) and (keys := unsettled_keys(db, source)):
        words = catalogue.finding(
            catalogue.keys.wrong_rows_for_keys(source, keys), COLLISIONS, "warn"
        )
        found.append(f"{words.message} {words.action}")
    for incident in incidents.find(db, source):
        finding = incident.finding
        names = [batch for batch in incident.batches if batch not in incident.held]
        is_wrong = finding.severity == "critical" or (finding.fix and finding.fix.repairs)
        if names and is_wrong and not (finding.quarantined or incident.held):
            found.append(
                f"{listed(names)}: landed with a {finding.cause.describe()}, which is neither"
                f" mended nor dismissed. See {incident.incident}."
            )
    return list(dict.fromkeys(found))


def _missed_repairs(db: sql.Connection, source: str, groups: list[LandedRows]) -> Iterator[str]:
    if not (known := repairs.recorded(db, source)):
        return
    had = moves.recipes_used(db, source)
    earlier = recipes.get(db, {id for ids in had.values() for id in ids})
    for group in groups:
        batch = group.batch
        recipe = group.recipe
        once = {id for used in had.get(batch.batch, ()) for id in earlier[used].repairs}
        for recorded in (r for r in known if r.id in once or (r.reaches(batch) and not r.stopped)):
            field = recorded.repair.field
            readers = [
                n for n, spec in recipe.contract.fields.items() if field in (n, *spec.aliases)
            ]
            wanted = [
                recorded.repair.but(field=name) for name in readers if name not in recipe.unread
            ]
            applied = any(same_change(step, one) for step in recipe.steps for one in wanted)
            if wanted and not applied and recorded.id not in recipe.unusable:
                yield (
                    f"{batch.batch}: landed rows lack repair {recorded.id}, of {field}. Repair"
                    " the batch again."
                )


def _mass_retractions(db: sql.Connection, landed: list[Batch]) -> Iterator[str]:
    """Yield each load that retracted more rows by their keys than it landed.

    A row can take the place of one other. More than that needs a person's approval.
    """
    retracted = Counter[int]()
    for batch in (batch for batch in landed if batch.rows.retracted):
        now = moves.states(db, batch.batch)
        # Only formats 1 and 2 logged such a move as the load's own.
        by_load = now.being("retracted") & (now.acted_on_in == now.moved_in)
        by_load &= now.moved_in == now.validated_in  # An undo puts such rows back as its own move.
        by_load &= ~np.isin(now.rows, taken.retracted(db, batch.batch))
        retracted.update(now.validated_in[by_load].tolist())
    for number, rows in retracted.items():
        came = sum(n for _, _, after, n in moves.counts(db, number) if after == "landed")
        if rows > came and commits.get(db, number).action == "ingest":
            yield (
                f"Commit {number} landed {counted(came, 'row')} and retracted {rows:,} by their"
                f" keys. To bring those back: driftdesk undo {number}"
            )


def _parts_landed_twice(landed: list[Batch]) -> Iterator[str]:
    folders: dict[str | None, list[Batch]] = {}
    for batch in (batch for batch in landed if batch.rows.landed):
        folders.setdefault(batch.name, []).append(batch)
    for same in (same for same in folders.values() if any(batch.files[1:] for batch in same)):
        for one, other in combinations(same, 2):
            parts = [{(file.name, file.hash) for file in batch.files} for batch in (one, other)]
            if parts[0] < parts[1] and other.rows.landed == other.rows.read:
                yield f"{other.batch} landed the parts of {one.batch} again. Retract the first."
