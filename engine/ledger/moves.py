"""The log of rows changing state, from which any past state can be worked out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.model.report import STATES, State
from driftdesk.engine.system import sql

RowNumbers: TypeAlias = NDArray[np.int64]
"""In rising order."""
Mask: TypeAlias = NDArray[np.bool_]

NO_ROWS: RowNumbers = np.empty(0, np.int64)


@dataclass(frozen=True)
class RowStates:
    """For each row of a batch: its state, the commit that put it there, and its judgement."""

    rows: RowNumbers
    states: NDArray[np.uint8]
    moved_in: NDArray[np.int32]
    judged_in: NDArray[np.int32]

    def being(self, *states: State) -> Mask:
        return np.isin(self.states, [STATES.index(state) for state in states])

    def rows_in(self, *states: State) -> RowNumbers:
        return self.rows[self.being(*states)]


def numbers(db: sql.Connection, query: str, *parameters: object) -> RowNumbers:
    found = db.sql(query, params=list(parameters) or None).to_arrow_table().column(0)
    return np.sort(found.to_numpy()).astype(np.int64, copy=False)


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
    judged_in: int | None = None,
) -> None:
    """Log the move, and keep the batch's counts in step. New rows have no state `before`."""
    if not len(rows):
        return
    breaks = np.flatnonzero(np.diff(rows) != 1)
    runs = pa.table({"low": rows[np.append(0, breaks + 1)], "high": rows[np.append(breaks, -1)]})
    commit.steps += 1
    commit.db.register("runs", runs)
    commit.db.execute(
        "INSERT INTO ledger.moves SELECT ?, ?, ?, low, high, ?, ?, ? FROM runs",
        [commit.number, commit.steps, batch, before, after, judged_in or commit.number],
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
        f"""SELECT commit, judged_in, to_state, from_state IS NULL AS new,
            list(first_row ORDER BY first_row) AS lows, list(last_row ORDER BY first_row) AS highs
        FROM ledger.moves WHERE batch = ? {"" if as_of is None else f"AND commit <= {as_of:d}"}
        GROUP BY commit, step, judged_in, to_state, new ORDER BY commit, step""",
        params=[batch],
    ).to_arrow_table()
    moved = [
        _expand(lows.values.to_numpy(), highs.values.to_numpy())
        for lows, highs in zip(steps["lows"], steps["highs"], strict=True)
    ]
    facts = steps.drop_columns(["lows", "highs"]).to_pylist()
    rows = union(rows for rows, step in zip(moved, facts, strict=True) if step["new"])
    found = RowStates(rows, np.zeros(len(rows), np.uint8), *np.zeros((2, len(rows)), np.int32))
    for step_rows, step in zip(moved, facts, strict=True):
        at = np.searchsorted(rows, step_rows)
        found.states[at] = STATES.index(step["to_state"])
        found.moved_in[at], found.judged_in[at] = step["commit"], step["judged_in"]
    return found


def _expand(lows: RowNumbers, highs: RowNumbers) -> RowNumbers:
    sizes = highs - lows + 1
    starts: RowNumbers = np.repeat(lows - (np.cumsum(sizes) - sizes), sizes)
    return starts + np.arange(len(starts))
