"""Turning the state that each row should have into the moves that take it there."""

from collections.abc import Iterator

import numpy as np

from driftdesk.engine.gate.compile import value_columns
from driftdesk.engine.ledger import batches, moves, recipes, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.moves import Move, RowNumbers
from driftdesk.engine.ledger.reports import BatchRecord
from driftdesk.engine.model.report import State
from driftdesk.engine.pipeline.apply import Decision
from driftdesk.engine.pipeline.executor import Failures
from driftdesk.engine.pipeline.plan import RowGroup
from driftdesk.engine.pipeline.validate import Validated
from driftdesk.engine.system import sql
from driftdesk.engine.tables.warehouse import relation_of


def move_rows(
    commit: Commit,
    validated: Validated,
    record: BatchRecord,
    places: dict[State, RowNumbers],
    failures: Failures,
) -> Decision | None:
    """Move a batch's validated rows to these places. Return None if nothing about it changes."""
    db, target, batch = commit.db, validated.target, numbered(commit.db, validated)
    assert validated.output is not None
    stored, planned = {}, list[Move]()
    if target.record:
        unchanged = _unchanged_rows(db, validated, places, failures)
        places = {state: np.setdiff1d(rows, unchanged, True) for state, rows in places.items()}
    for before, after, rows in _transitions(validated, places):
        if after != "landed":
            planned.append(Move(batch.batch, rows, before, after))
            continue
        for recipe, group in target.groups or [RowGroup(target.recipe, rows)]:
            if len(these := rows if group is rows else np.intersect1d(rows, group, True)):
                id, stored[id] = recipes.stored_form(recipe)
                planned.append(Move(batch.batch, these, before, after, recipe=id))
    if target.record:
        if not planned and _verdict(target.record) == _verdict(record):
            return None
        record = record.reporting(rows=moves.counts_after(batch.rows, planned))
    return Decision(
        batch,
        record.reporting(batch=batch.batch),
        moves=planned,
        rows=validated.output.new_rows(commit, batch.batch, places, failures),
        recipes=stored,
        analysis=validated.analysis,
        bookmarks=target.bookmarks,
        compare=bool(target.record),
    )


def give_up_batch(db: sql.Connection, batch: Batch, state: State) -> Decision:
    """Discard or retract all the rows of a batch that have not been given up yet."""
    now = moves.states(db, batch.batch)
    planned = [Move(batch.batch, now.rows_in(before), before, state) for before in moves.OPEN]
    rows = moves.counts_after(batch.rows, planned)
    record = reports.record(db, batch).reporting(status=state, rows=rows, violations=[])
    return Decision(batch, record, planned, compare=False)


def numbered(db: sql.Connection, validated: Validated) -> Batch:
    """Give a new batch its number, and its files the layouts that they were read with."""
    batch = validated.batch
    if batch.commit:
        return batch
    layouts = zip(batch.files, validated.result.layouts, strict=True)
    files = [file.but(layout=layout) for file, layout in layouts]
    return batch.but(batch=batches.next_id(db), files=files)


def _transitions(
    validated: Validated, places: dict[State, RowNumbers]
) -> Iterator[tuple[State | None, State, RowNumbers]]:
    """Yield each state that rows leave, the state that they enter, and their numbers."""
    if not validated.batch.commit:
        yield from ((None, after, rows) for after, rows in places.items() if len(rows))
    for before, origin in validated.target.origins.items():
        for after, placed in places.items():
            # A landed or quarantined row that stays is written afresh. The others just stay.
            moves_on = before != after or before in ("landed", "quarantined")
            if moves_on and len(rows := np.intersect1d(origin, placed, assume_unique=True)):
                yield before, after, rows


def _unchanged_rows(
    db: sql.Connection, validated: Validated, places: dict[State, RowNumbers], failures: Failures
) -> RowNumbers:
    """Return the rows that were read again to no effect, and so need not be written."""
    batch, found = validated.batch, []
    if len(failures.rows):
        both = f"{failures.relation} JOIN {relation_of('quarantine', batch.source)} USING (_row)"
        same = f"SELECT _row FROM {both} WHERE _batch = ? AND _reasons = reasons"
        found.append(moves.numbers(db, same, batch.batch))
    if _landed_rows_stand(db, validated, places):
        found.append(validated.target.origins["landed"])
    return moves.union(found)


def _landed_rows_stand(
    db: sql.Connection, validated: Validated, places: dict[State, RowNumbers]
) -> bool:
    """Tell whether every landed row would land again with the same values."""
    revision, contract = validated.target.revision, validated.contract
    if not revision or revision.rewritten or "landed" not in places:
        return False
    if not np.isin(revision.landed, places["landed"]).all():
        return False
    differs = " OR ".join(
        f"n.{column}::VARCHAR IS DISTINCT FROM l.{sql.ident(name)}::VARCHAR"
        for name, column in value_columns(contract).items()
    )
    landing = relation_of("landing", contract.source)
    both = f"{validated.result.table} n JOIN {landing} l USING (_row)"
    own = f"l._batch = {sql.literal(validated.batch.batch)}"
    return not sql.exists(db, f"{both} WHERE {own} AND ({differs})")


def _verdict(record: BatchRecord) -> tuple[object, ...]:
    return record.report.status, record.report.findings, record.baseline_policy, record.repairs
