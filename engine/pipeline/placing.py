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
from driftdesk.engine.pipeline.keys import Repeats
from driftdesk.engine.pipeline.plan import RowGroup
from driftdesk.engine.pipeline.validate import Validated
from driftdesk.engine.system import sql
from driftdesk.engine.tables import standby
from driftdesk.engine.tables.warehouse import relation_of

_OUT: tuple[State, ...] = ("discarded", "retracted")


def move_rows(
    commit: Commit,
    validated: Validated,
    record: BatchRecord,
    places: dict[State, RowNumbers],
    failures: Failures,
    repeats: Repeats,
) -> Decision | None:
    """Move a batch's validated rows to these places. Return None if nothing about it changes."""
    db, target, batch = commit.db, validated.target, numbered(commit.db, validated)
    assert validated.output is not None
    stored, planned = {}, list[Move]()
    waiting = _for_standby(db, validated, places, repeats)
    if target.record:
        unchanged = _unchanged_rows(db, validated, places, failures, waiting)
        places = {state: np.setdiff1d(rows, unchanged, True) for state, rows in places.items()}
        waiting = np.setdiff1d(waiting, unchanged, True)
    for before, after, rows in _transitions(validated, places):
        # A row that has landed, or yet may, is recorded with the recipe that gave it its values.
        kept = rows if after == "landed" else np.intersect1d(rows, waiting, True)
        if len(kept) < len(rows):
            planned.append(Move(batch.batch, np.setdiff1d(rows, kept, True), before, after))
        for recipe, group in target.groups or [RowGroup(target.recipe, kept)]:
            if len(these := kept if group is kept else np.intersect1d(kept, group, True)):
                id, stored[id] = recipes.stored_form(recipe)
                planned.append(Move(batch.batch, these, before, after, recipe=id))
    new_rows = [*validated.output.new_rows(commit, batch.batch, places, failures)]
    if len(waiting):
        new_rows.append(validated.output.for_standby(commit, batch.batch, waiting))
    if target.record:
        if not planned and _verdict(target.record) == _verdict(record):
            return None
        record = record.reporting(rows=moves.counts_after(batch.rows, planned))
    return Decision(
        batch,
        record.reporting(batch=batch.batch),
        moves=planned,
        rows=new_rows,
        recipes=stored,
        analysis=validated.analysis,
        bookmarks=target.bookmarks,
        taken=target.taken,
        compare=bool(target.record),
    )


def _for_standby(
    db: sql.Connection,
    validated: Validated,
    places: dict[State, RowNumbers],
    repeats: Repeats,
) -> RowNumbers:
    """Return the candidates that do not land, and those that brought more than their values."""
    contract, target = validated.document.contract, validated.target
    if "held" in places or not contract.key:
        return moves.NO_ROWS
    found = [repeats.dropped]
    if repeats.conflicts:
        found.append(moves.numbers(db, f"SELECT _row FROM {repeats.conflicts}"))
    used = [target.recipe, *(group.recipe for group in target.groups)]
    if contract.on_repeat == "latest" or any(recipe.repairs for recipe in used):
        more = "_unchanged IS NOT NULL OR _sent IS NOT NULL"
        rows = moves.numbers(db, f"SELECT _row FROM {validated.result.table} WHERE {more}")
        found.append(np.intersect1d(rows, places["landed"], True))
    return moves.union(found)


def give_up_batch(db: sql.Connection, batch: Batch, state: State) -> Decision:
    """Discard or retract all the rows of a batch that have not been given up yet."""
    planned = _giving_up(db, batch, state, None)
    rows = moves.counts_after(batch.rows, planned)
    record = reports.record(db, batch).reporting(status=state, rows=rows, violations=[])
    return Decision(batch, record, planned, compare=False)


def give_up_rows(db: sql.Connection, batch: Batch, rows: RowNumbers) -> Decision:
    """Retract some rows of a landed batch, as the table that they came from has no more of them."""
    planned = _giving_up(db, batch, "retracted", rows)
    record = reports.record(db, batch).reporting(rows=moves.counts_after(batch.rows, planned))
    return Decision(batch, record, planned, departed=rows)


def _giving_up(
    db: sql.Connection, batch: Batch, state: State, only: RowNumbers | None
) -> list[Move]:
    now = moves.states(db, batch.batch)
    chosen = np.isin(now.rows, now.rows if only is None else only)
    planned = [
        Move(batch.batch, now.rows[chosen & now.being(before)], before, state)
        for before in moves.OPEN
    ]
    # Those that had given way keep their state, and can no longer come back.
    waiting = chosen & np.isin(now.rows, standby.rows_of(db, batch.source, batch.batch))
    return planned + [
        Move(batch.batch, now.rows[waiting & now.being(out)], out, out) for out in _OUT
    ]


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
            # A held row that stays is stored nowhere. Any other is written afresh.
            moves_on = (before, after) != ("held", "held")
            if moves_on and len(rows := np.intersect1d(origin, placed, assume_unique=True)):
                yield before, before if before in _OUT and after in _OUT else after, rows


def _unchanged_rows(
    db: sql.Connection,
    validated: Validated,
    places: dict[State, RowNumbers],
    failures: Failures,
    waiting: RowNumbers,
) -> RowNumbers:
    """Return the rows that were read again to no effect, and so need not be written."""
    batch, found = validated.batch, []
    if len(failures.rows):
        both = f"{failures.relation} JOIN {relation_of('quarantine', batch.source)} USING (_row)"
        same = f"SELECT _row FROM {both} WHERE _batch = ? AND _reasons = reasons"
        found.append(moves.numbers(db, same, batch.batch))
    if _landed_rows_stand(db, validated, places):
        found.append(validated.target.origins["landed"])
    if not validated.document.contract.key:
        return moves.union(found)
    out = moves.union(validated.target.origins.get(state, moves.NO_ROWS) for state in _OUT)
    found.append(np.intersect1d(out, places.get("discarded", moves.NO_ROWS), True))
    return np.setdiff1d(moves.union(found), _outdated_on_standby(db, validated, waiting), True)


def _outdated_on_standby(
    db: sql.Connection, validated: Validated, waiting: RowNumbers
) -> RowNumbers:
    """Return the rows that go on standby or off it, or that now have other values or repairs."""
    batch = validated.batch
    before = standby.rows_of(db, batch.source, batch.batch)
    outdated = [np.setxor1d(before, waiting, True)]
    if not len(staying := np.intersect1d(before, waiting, True)):
        return outdated[0]
    pairs = {column: sql.ident(name) for name, column in value_columns(validated.contract).items()}
    pairs |= {"_unchanged": standby.UNCHANGED, "_sent": standby.SENT}
    differs = " OR ".join(
        f"n.{a}::VARCHAR IS DISTINCT FROM s.{b}::VARCHAR" for a, b in pairs.items()
    )
    differs += f" OR n._parsed = s.{standby.DELETES}"
    both = f"{validated.result.table} n JOIN {standby.relation(db, batch.source)} s USING (_row)"
    own = f"s._batch = {sql.literal(batch.batch)}"
    outdated.append(moves.numbers(db, f"SELECT _row FROM {both} WHERE {own} AND ({differs})"))
    now = moves.states(db, batch.batch)
    for id, old in recipes.get(db, np.unique(now.recipes).tolist()).items():
        read_with_it = np.intersect1d(staying, now.rows[now.recipes == id], True)
        for new, rows in validated.target.groups:
            if new.steps != old.steps:
                outdated.append(np.intersect1d(read_with_it, rows, True))
    return np.unique(moves.union(outdated))


def _landed_rows_stand(
    db: sql.Connection, validated: Validated, places: dict[State, RowNumbers]
) -> bool:
    """Tell whether every landed row would land again with the same values."""
    revision, contract = validated.target.revision, validated.contract
    if not revision or revision.rewritten or "landed" not in places:
        return False
    if not np.isin(validated.target.origins["landed"], places["landed"]).all():
        return False
    differs = " OR ".join(
        f"""(n.{column}::VARCHAR IS DISTINCT FROM l.{sql.ident(name)}::VARCHAR
            AND list_contains(n._unchanged, {sql.literal(name)}) IS NOT true)"""
        for name, column in value_columns(contract).items()
    )
    landing = relation_of("landing", contract.source)
    both = f"{validated.result.table} n JOIN {landing} l USING (_row)"
    own = f"l._batch = {sql.literal(validated.batch.batch)}"
    return not sql.exists(db, f"{both} WHERE {own} AND ({differs})")


def _verdict(record: BatchRecord) -> tuple[object, ...]:
    return record.report.status, record.report.findings, record.baseline_policy, record.repairs
