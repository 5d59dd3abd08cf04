"""Putting on standby the rows that gave way under formats 1 and 2, which only the archive has."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from driftdesk.engine.gate.recipe import Recipe
from driftdesk.engine.ledger import batches, commits, contracts, moves, recipes, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.moves import Move
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.report import STATES
from driftdesk.engine.model.wording import counted
from driftdesk.engine.pipeline.incidents import update_collisions
from driftdesk.engine.pipeline.rebuild import LandedRows, landed_rows, make_rows
from driftdesk.engine.system import sql
from driftdesk.engine.tables import standby
from driftdesk.engine.tables.columns import columns_after
from driftdesk.engine.tables.rows import quarantine


def adopt_candidates(store: Store, db: sql.Connection, source: str, author: Author) -> None:
    """Fill a new standby table. No row moves, and if one should, that raises an incident."""
    if not (found := list(_earlier_candidates(store, db, source))):
        return
    commit = commits.begin(db, source, Author(actor=author.actor, quiet=author.quiet))
    rows = make_rows(store, db, found, list(contracts.models(db, source).values()))
    db.execute(
        f"""INSERT INTO {standby.table(source)} BY NAME
        SELECT * REPLACE ({commit.number} AS _commit) FROM {rows}"""
    )
    log = moves.Log(db, (group.batch.batch for group in found))
    for group in found:  # Those that never landed have no recipe in the log yet.
        now, (id, text) = log.states(group.batch.batch), recipes.stored_form(group.recipe)
        new = np.isin(now.rows, group.rows) & (now.recipes == 0)
        recipes.save(db, id, text)
        stay = (Move(group.batch.batch, now.rows[new & now.being(s)], s, s) for s in STATES)
        moves.record(commit, *(replace(move, recipe=id, for_key=True) for move in stay))
    update_collisions(commit)
    kept = counted(sum(len(group.rows) for group in found), "row")
    commit.finish("upgrade", f"keep {kept} that gave way to another with the same key")


def _earlier_candidates(store: Store, db: sql.Connection, source: str) -> Iterator[LandedRows]:
    """Yield the rows that only their key keeps out of landing, by the log and the quarantine."""
    only_key = "len(reasons) = 1 AND reasons[1].rule = 'key'"
    conflicts = moves.by_batch(db, f"{quarantine(db, source)} WHERE {only_key}")
    for batch in batches.find(db, source=source, status="landed"):
        some = batch.rows.discarded or batch.rows.retracted or batch.batch in conflicts
        if not some or not all(store.archive.path(file.hash).exists() for file in batch.files):
            continue
        now = moves.states(db, batch.batch)
        wanted = moves.gave_way(db, source, now)
        wanted |= np.isin(now.rows, conflicts.get(batch.batch, moves.NO_ROWS))
        yield from landed_rows(db, batch, now, wanted)
        if len(rows := now.rows[wanted & (now.recipes == 0)]):
            yield LandedRows(batch, _recipe_of(db, batch), rows, rows * 0)


def _recipe_of(db: sql.Connection, batch: Batch) -> Recipe:
    record = reports.record(db, batch)
    columns = columns_after(contracts.models(db, batch.source).values())
    return Recipe.of(contracts.by_hash(db, record.contract), record.repairs, columns)
