"""The log of rows changing state, from which any past state can be worked out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftdesk.engine.ledger.commits import UNDONE, Commit
from driftdesk.engine.model.report import STATES, State
from driftdesk.engine.system import sql

RowNumbers: TypeAlias = NDArray[np.int64]
"""In rising order."""
Mask: TypeAlias = NDArray[np.bool_]

OPEN: tuple[State, ...] = ("landed", "quarantined", "held")
"""The states of the rows that have not been given up."""
NO_ROWS: RowNumbers = np.empty(0, np.int64)


@dataclass(frozen=True)
class RowStates:
    """For each row of a batch: its state, and the commits that moved it and validated it last."""

    rows: RowNumbers
    states: NDArray[np.uint8]
    moved_in: NDArray[np.int32]
    validated_in: NDArray[np.int32]
    recipes: NDArray[np.int64]
    """The one that it last landed with, or 0."""

    def being(self, *states: State) -> Mask:
        return np.isin(self.states, [STATES.index(state) for state in states])

    def rows_in(self, *states: State) -> RowNumbers:
        return self.rows[self.being(*states)]


def numbers(db: sql.Connection, query: str, *parameters: object) -> RowNumbers:
    found = db.sql(query, params=list(parameters) or None).to_arrow_table().column(0)
    return np.sort(found.to_numpy()).astype(np.int64, copy=False)


def by_batch(db: sql.Connection, relation: str) -> dict[str, RowNumbers]:
    query = f"SELECT _batch, list(_row) AS rows FROM {relation} GROUP BY 1 ORDER BY 1"
    found = db.sql(query).to_arrow_table()
    pairs = zip(found["_batch"], found["rows"], strict=True)
    return {batch.as_py(): np.sort(rows.values.to_numpy()) for batch, rows in pairs}


def union(groups: Iterable[RowNumbers]) -> RowNumbers:
    return np.sort(np.concatenate([NO_ROWS, *groups]))


def as_table(db: sql.Connection, rows: RowNumbers) -> str:
    """The numbers as a relation with the column `_row`."""
    name = sql.unique_name("rows")
    db.register(name, pa.table({"_row": rows}))
    return name


def record(
    commit: Commit,
    batch: str,
    rows: RowNumbers,
    before: State | None,
    after: State,
    validated_in: int | None = None,
    recipe: int | None = None,
) -> None:
    """Log the move, and keep the batch's counts in step. New rows have no state `before`."""
    if not len(rows):
        return
    breaks = np.flatnonzero(np.diff(rows) != 1)
    runs = pa.table({"low": rows[np.append(0, breaks + 1)], "high": rows[np.append(breaks, -1)]})
    commit.steps += 1
    commit.db.register("runs", runs)
    commit.db.execute(
        "INSERT INTO ledger.moves SELECT ?, ?, ?, low, high, ?, ?, ?, ? FROM runs",
        [commit.number, commit.steps, batch, before, after, validated_in or commit.number, recipe],
    )
    commit.db.unregister("runs")
    if before and before != after:
        commit.db.execute(
            f"UPDATE ledger.batches SET {before} = {before} - $1, {after} = {after} + $1"
            " WHERE batch = $2",
            [len(rows), batch],
        )


def states(db: sql.Connection, batch: str, as_of: int | None = None) -> RowStates:
    steps = db.sql(
        f"""SELECT commit, validated_in, recipe, to_state, from_state IS NULL AS new,
            list(first_row ORDER BY first_row) AS lows, list(last_row ORDER BY first_row) AS highs
        FROM ledger.moves WHERE batch = ? {"" if as_of is None else f"AND commit <= {as_of:d}"}
        GROUP BY commit, step, validated_in, recipe, to_state, new
        ORDER BY commit, step""",
        params=[batch],
    ).to_arrow_table()
    moved = [
        _expand(lows.values.to_numpy(), highs.values.to_numpy())
        for lows, highs in zip(steps["lows"], steps["highs"], strict=True)
    ]
    facts = steps.drop_columns(["lows", "highs"]).to_pylist()
    rows = union(rows for rows, step in zip(moved, facts, strict=True) if step["new"])
    moved_in, validated_in = np.zeros((2, len(rows)), np.int32)
    found = RowStates(rows, np.zeros(len(rows), np.uint8), moved_in, validated_in, rows * 0)
    for step_rows, step in zip(moved, facts, strict=True):
        at = np.searchsorted(rows, step_rows)
        found.states[at] = STATES.index(step["to_state"])
        found.moved_in[at], found.validated_in[at] = step["commit"], step["validated_in"]
        if step["recipe"] is not None:
            found.recipes[at] = step["recipe"]
    return found


def _expand(lows: RowNumbers, highs: RowNumbers) -> RowNumbers:
    sizes = highs - lows + 1
    starts: RowNumbers = np.repeat(lows - (np.cumsum(sizes) - sizes), sizes)
    return starts + np.arange(len(starts))


def counts(db: sql.Connection, commit: int) -> list[tuple[str, State | None, State, int]]:
    """How many rows a commit moved: by batch, the state they left and the one they entered."""
    query = """SELECT batch, from_state, to_state, sum(last_row - first_row + 1) FROM ledger.moves
        WHERE commit = ? GROUP BY ALL"""
    return sql.rows(db, query, [commit])


def since(source: str, commit: int, state: State) -> tuple[str, str]:
    """Two relations of `_batch` and `_row`, for what has happened after a commit.

    The first has the rows that have entered the state. The second has those that were in it and
    have moved since, with the `_commit` of their last move.
    """
    recent = f"""ledger.moves WHERE commit > {commit:d} AND batch IN (
        SELECT batch FROM ledger.batches WHERE source = {sql.literal(source)})"""
    each_row = "batch AS _batch, unnest(generate_series(first_row, last_row)) AS _row"
    moved = f"""SELECT {each_row}, commit, step, coalesce(from_state, 'new') AS origin
        FROM {recent} AND batch IN (SELECT batch FROM {recent} AND from_state = '{state}')"""
    return (
        f"(SELECT {each_row} FROM {recent} AND to_state = '{state}')",
        f"""(SELECT _batch, _row, max(commit) AS _commit FROM ({moved}) GROUP BY ALL
        HAVING arg_min(origin, (commit, step)) = '{state}')""",
    )


def recipes_used(db: sql.Connection, source: str) -> dict[str, list[int]]:
    """By batch, each recipe that it has landed rows with, in a commit that still stands."""
    query = f"""SELECT batch, list(DISTINCT recipe) FROM ledger.moves
        WHERE to_state = 'landed' AND NOT {UNDONE}
            AND commit NOT IN (SELECT commit FROM ledger.commits WHERE undoes IS NOT NULL)
            AND batch IN (SELECT batch FROM ledger.batches WHERE source = ?) GROUP BY batch"""
    return dict(sql.rows(db, query, [source]))
