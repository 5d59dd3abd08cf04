"""The log of rows changing state, from which any past state can be worked out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftdesk.engine.ledger.commits import UNDONE, Commit, in_effect
from driftdesk.engine.model.report import STATES, Rows, State
from driftdesk.engine.system import sql

RowNumbers: TypeAlias = NDArray[np.int64]
"""In rising order."""
Mask: TypeAlias = NDArray[np.bool_]

OPEN: tuple[State, ...] = ("landed", "quarantined", "held")
"""The states of the rows that have not been given up."""
NO_ROWS: RowNumbers = np.empty(0, np.int64)
_RUNS = {
    "step": pa.int32(),
    "batch": pa.string(),
    **dict.fromkeys(["lows", "highs"], pa.list_(pa.int64())),
    **dict.fromkeys(["from_state", "to_state"], pa.string()),
    **dict.fromkeys(["validated_in", "recipe"], pa.int64()),
}
_GAINS = {"batch": pa.string(), **dict.fromkeys(STATES, pa.int64())}


@dataclass(frozen=True)
class RowStates:
    """For each row of a batch: its state, and the commits that moved it and validated it last."""

    rows: RowNumbers
    states: NDArray[np.uint8]
    moved_in: NDArray[np.int32]
    validated_in: NDArray[np.int32]
    recipes: NDArray[np.int64]
    """The one that it last landed or went on standby with, or 0."""
    acted_on_in: NDArray[np.int32]
    """The last commit that moved it for its own sake, and not for its key's."""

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
    """Make the numbers a relation with the column `_row`."""
    return sql.register(db, pa.table({"_row": rows}))


def among(db: sql.Connection, column: str, wanted: RowNumbers) -> str:
    """Return a condition for a column to have one of these numbers."""
    if 0 < len(wanted) <= sql.SHORT_LIST:
        return sql.among(column, wanted.tolist())
    return f"{column} IN (FROM {as_table(db, wanted)})"


def as_pairs(db: sql.Connection, rows: Mapping[str, RowNumbers]) -> str:
    """Each batch's numbers, as a relation with the columns `_batch` and `_row`."""
    owners = pa.array([*rows], pa.string()).take(
        np.repeat(np.arange(len(rows)), [*map(len, rows.values())])
    )
    numbers = np.concatenate([NO_ROWS, *rows.values()])
    return sql.register(db, pa.table({"_batch": owners, "_row": numbers}))


@dataclass(frozen=True)
class Move:
    batch: str
    rows: RowNumbers
    before: State | None
    """None for new rows."""
    after: State
    validated_in: int | None = None
    """By default, this commit."""
    recipe: int | None = None
    for_key: bool = False
    """Whether it only follows from what happened to other rows with the same key."""


def counts_after(counts: Rows, made: Iterable[Move]) -> Rows:
    """Return a batch's counts as these moves of its rows will leave them."""
    after = counts.model_dump()
    for move in made:
        after[move.before or "read"] += -len(move.rows) if move.before else len(move.rows)
        after[move.after] += len(move.rows)
    return Rows(**after)


def record(commit: Commit, *made: Move) -> None:
    """Log the moves, and keep their batches' counts in step."""
    runs, changes = [], defaultdict[str, Counter[State]](Counter)
    for move in (move for move in made if len(move.rows)):
        breaks = np.flatnonzero(np.diff(move.rows) != 1)
        lows, highs = move.rows[np.append(0, breaks + 1)], move.rows[np.append(breaks, -1)]
        commit.steps += 1
        commit.moved.add(move.batch)
        validated_in = None if move.for_key else move.validated_in or commit.number
        states = move.before, move.after, validated_in, move.recipe
        runs.append((commit.steps, move.batch, lows, highs, *states))
        if move.before and move.before != move.after:
            changes[move.batch].update({move.before: -len(move.rows), move.after: len(move.rows)})
    if not runs:
        return
    db = commit.db
    db.execute(
        f"""INSERT INTO ledger.moves SELECT {commit.number},
        * REPLACE (unnest(lows) AS lows, unnest(highs) AS highs)
        FROM {sql.register_rows(db, runs, _RUNS)}"""
    )
    if changes:
        gains = [(batch, *(gained[state] for state in STATES)) for batch, gained in changes.items()]
        added = ", ".join(f"{state} = b.{state} + g.{state}" for state in STATES)
        table = sql.register_rows(db, gains, _GAINS)
        db.execute(f"UPDATE ledger.batches b SET {added} FROM {table} g WHERE b.batch = g.batch")


class Log:
    """The moves of some batches, read in one query."""

    def __init__(self, db: sql.Connection, batches: Iterable[str]) -> None:
        query = f"""SELECT batch, commit, validated_in, recipe, to_state, from_state IS NULL, step,
                first_row, last_row
            FROM ledger.moves WHERE {sql.one_of("batch", batches)}"""
        found = db.sql(query).to_arrow_table()
        found = found.sort_by([(name, "ascending") for name in ("commit", "step", "first_row")])
        commits, steps, lows, highs = (found.column(n).to_numpy() for n in (1, 6, 7, 8))
        starts = np.flatnonzero(np.diff(commits, prepend=-1) | np.diff(steps, prepend=-1))
        facts = zip(*(found.column(n).take(starts).to_pylist() for n in range(6)), strict=True)
        self._steps: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        for (batch, *rest), (start, end) in zip(
            facts, pairwise([*starts, len(found)]), strict=True
        ):
            self._steps[batch].append((*rest, lows[start:end], highs[start:end]))

    def states(self, batch: str, as_of: int | None = None) -> RowStates:
        steps = [step for step in self._steps[batch] if as_of is None or step[0] <= as_of]
        moved = [(*facts, _expand(lows, highs)) for *facts, lows, highs in steps]
        rows = union(these for *_, new, these in moved if new)
        moved_in, validated_in, acted_on_in = np.zeros((3, len(rows)), np.int32)
        states = np.zeros(len(rows), np.uint8)
        found = RowStates(rows, states, moved_in, validated_in, rows * 0, acted_on_in)
        for commit, validated, recipe, state, _, these in moved:
            at = np.searchsorted(rows, these)
            found.states[at] = STATES.index(state)
            found.moved_in[at] = commit
            if validated is not None:
                found.acted_on_in[at], found.validated_in[at] = commit, validated
            if recipe is not None:
                found.recipes[at] = recipe
        return found


def states(db: sql.Connection, batch: str, as_of: int | None = None) -> RowStates:
    return Log(db, [batch]).states(batch, as_of)


def gave_way(db: sql.Connection, source: str, now: RowStates) -> Mask:
    """Mark the rows of a landed batch that are out for their key, and not by a person's choice."""
    if not (out := now.being("discarded", "retracted")).any():
        return out
    discards = [entry.commit for entry in in_effect(db, source, ["discard"])]
    return out & ~np.isin(now.validated_in, discards)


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
        WHERE to_state = 'landed' AND recipe IS NOT NULL AND NOT {UNDONE}
            AND commit NOT IN (SELECT commit FROM ledger.commits WHERE undoes IS NOT NULL)
            AND batch IN (SELECT batch FROM ledger.batches WHERE source = ?) GROUP BY batch"""
    return dict(sql.rows(db, query, [source]))
