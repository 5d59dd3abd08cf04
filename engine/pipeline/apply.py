"""Step 5, apply: the one place where rows move, and where a batch's report is saved."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from driftdesk.engine.inputs.protocol import Bookmark
from driftdesk.engine.ledger import (
    findings,
    left_quarantine,
    monitors,
    moves,
    positions,
    profiles,
    recipes,
    reports,
    taken,
)
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.moves import Move, RowNumbers
from driftdesk.engine.ledger.reports import BatchRecord
from driftdesk.engine.model.report import STATES, Cause, State
from driftdesk.engine.pipeline.executor import Judged, NewRows
from driftdesk.engine.pipeline.validate import Analysis
from driftdesk.engine.system import sql
from driftdesk.engine.tables import standby
from driftdesk.engine.tables.parquet import NewFiles, ParquetTables
from driftdesk.engine.tables.protocol import Chosen, Tables
from driftdesk.engine.tables.rows import EXAMPLES, tables_of
from driftdesk.engine.tables.warehouse import rows_among


@dataclass(frozen=True)
class Decision:
    """What a commit does to one batch."""

    batch: Batch
    """The batch as it stands before the commit."""
    record: BatchRecord | None = None
    """Its new record, or None if its report stays as it is."""
    moves: Sequence[Move] = ()
    """A row that moves from landed or quarantined is taken out of that table."""
    rows: Sequence[NewRows | NewFiles] = ()
    """The rows to put into landing and quarantine."""
    recipes: Mapping[int, str] = field(default_factory=dict)
    """The recipes that the moves name, in their stored form."""
    analysis: Analysis | None = None
    """The profile and the evidence to keep as history."""
    bookmarks: Sequence[Bookmark] = ()
    compare: bool = True
    """Whether other rows may take the place of those that leave landing, for the diff to pair."""
    digests: bytes | None = None
    """For a monitored batch, the digests of its rows."""
    taken: pa.Table | None = None
    """For a delivery from a table, those of its rows."""
    departed: RowNumbers = field(default_factory=lambda: moves.NO_ROWS)
    """The rows that are retracted because that table no longer has them."""
    contested: RowNumbers = field(default_factory=lambda: moves.NO_ROWS)
    """The hashes of the keys whose other rows may have to move, once these have."""
    displaces: int = 0
    """How many landed rows of other batches will give way to these."""
    reopened: Sequence[Cause] = ()
    """The findings that have grown since they were dismissed."""
    judged: Judged | None = None


def apply(commit: Commit, decisions: Sequence[Decision]) -> None:
    """Carry out the decisions, in a number of statements that does not grow with theirs."""
    db, source = commit.db, commit.source
    new = [rows for decision in decisions for rows in decision.rows]
    for files in (rows for rows in new if isinstance(rows, NewFiles)):
        ParquetTables(db, source).add_files(commit, files)
    tables = tables_of(db, source)
    commit.contested_keys += [decision.contested for decision in decisions]
    _withdraw_candidates(commit, tables, decisions)
    _take_out(commit, tables, decisions)
    _save_records(commit, decisions)
    moves.record(commit, *(move for decision in decisions for move in decision.moves))
    _put_in(commit, tables, [rows for rows in new if isinstance(rows, NewRows)])
    bookmarks = [
        replace(bookmark, batch=decision.batch.batch)
        for decision in decisions
        for bookmark in decision.bookmarks
    ]
    positions.save(db, source, bookmarks)


def _withdraw_candidates(commit: Commit, tables: Tables, decisions: Sequence[Decision]) -> None:
    """Take each row that moves off standby, and note the keys that lose a candidate."""
    db, moving = commit.db, _leaving(decisions, *STATES)
    if not (moving and standby.exists(db, commit.source)):
        return
    commit.freed_keys.append(standby.withdraw(commit, rows_among(db, moving) or "false"))
    landed = rows_among(db, _leaving(decisions, "landed"))
    if landed and not all(move.for_key for decision in decisions for move in decision.moves):
        leaving = f"{tables.relation('landing')} WHERE {landed}"
        commit.freed_keys.append(standby.key_hashes(db, leaving))


def _take_out(commit: Commit, tables: Tables, decisions: Sequence[Decision]) -> None:
    """Remove the rows that move on, and keep what undo and the diff need of them."""
    db, quarantined = commit.db, _leaving(decisions, "quarantined")
    if these := rows_among(db, quarantined):
        left_quarantine.keep(commit, f"FROM {tables.relation('quarantine')} WHERE {these}")
        tables.delete("quarantine", quarantined)
    # No moves are logged in a monitored table, so its quarantine is written afresh.
    rescanned = [d.batch for d in decisions if d.batch.observed and d.batch.commit and d.record]
    if rescanned:
        tables.delete("quarantine", {batch.batch: None for batch in rescanned})
    sizes = {decision.batch.batch: decision.batch.rows.landed for decision in decisions}
    landed = {
        batch: None if len(rows) == sizes[batch] else rows
        for batch, rows in _leaving(decisions, "landed").items()
    }
    if landed:
        _keep_for_diff(commit, tables, landed, any(decision.compare for decision in decisions))
        tables.delete("landing", landed)


def _leaving(decisions: Sequence[Decision], *states: State) -> dict[str, RowNumbers]:
    found = defaultdict(list)
    for decision in decisions:
        for move in decision.moves:
            if move.before in states and len(move.rows):
                found[move.batch].append(move.rows)
    return {batch: moves.union(groups) for batch, groups in found.items()}


def _keep_for_diff(commit: Commit, tables: Tables, chosen: Chosen, compare: bool) -> None:
    """Copy the rows that leave landing: all if they are to be compared, or else a few examples."""
    db = commit.db
    leaving = f"FROM {tables.relation('landing')} WHERE {rows_among(db, chosen)}"
    commit.landed_briefly += sql.scalar(
        db, f"SELECT count(*) {leaving} AND _commit = {commit.number}"
    )
    leaving += f" AND _commit < {commit.number}"
    if not compare:
        leaving += f" ORDER BY _row LIMIT {EXAMPLES}"
    if commit.left_landing:
        db.execute(f"INSERT INTO {commit.left_landing} BY NAME {leaving}")
    else:
        commit.left_landing = sql.unique_name("left_landing")
        db.execute(f"CREATE TEMP TABLE {commit.left_landing} AS {leaving}")


def _save_records(commit: Commit, decisions: Sequence[Decision]) -> None:
    db, records, used = commit.db, [], dict[int, str]()
    for decision in decisions:
        batch, record, analysis = decision.batch, decision.record, decision.analysis
        if record and analysis:
            record = record.but(profiled_in=commit.number)
            profile, evidence = analysis.observed.profile, analysis.diagnosis.evidence
            profiles.add(commit, batch.batch, profile, evidence)
        if record:
            records.append((batch, record))
        if decision.digests is not None:
            monitors.save_digests(db, batch.batch, decision.digests)
        if decision.taken is not None:
            taken.add(db, batch.batch, decision.taken)
        if len(decision.departed):
            taken.retract(commit, batch.batch, decision.departed)
        for cause in decision.reopened:
            findings.reopen(db, batch.batch, cause)
        used |= decision.recipes
    reports.save(commit, records)
    for id, text in used.items():
        recipes.save(db, id, text)


def _put_in(commit: Commit, tables: Tables, new: list[NewRows]) -> None:
    """Insert the rows, with one statement for all that come from the same query."""
    by_query = defaultdict(list)
    for rows in new:
        by_query[rows.place, rows.query].append(rows)
    for (place, query), same in by_query.items():
        if chosen := {batch: only for rows in same for batch, only in rows.only.items()}:
            query = f"FROM ({query}) WHERE {rows_among(commit.db, chosen)} ORDER BY _batch, _row"
        with sql.in_any_order(commit.db, large=sum(rows.count for rows in same) > sql.ROW_GROUP):
            if place == "standby":
                commit.db.execute(f"INSERT INTO {standby.table(commit.source)} BY NAME {query}")
            else:
                tables.insert(place, query)
