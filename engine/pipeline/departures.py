"""Rows that were taken from a table and are no longer there: retracting them, or asking to."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.inputs.protocol import Bookmark
from driftdesk.engine.ledger import batches, commits, contracts, incidents, moves, positions, taken
from driftdesk.engine.ledger.batches import DELETED_ROWS
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.actions import Outcome
from driftdesk.engine.model.fixes import Fix, SetOption
from driftdesk.engine.model.wording import counted
from driftdesk.engine.pipeline import versions
from driftdesk.engine.pipeline.apply import apply
from driftdesk.engine.pipeline.evidence import can_double
from driftdesk.engine.pipeline.outcome import close
from driftdesk.engine.pipeline.placing import give_up_rows
from driftdesk.engine.pipeline.plan import Options
from driftdesk.engine.pipeline.settle import report_quarantine, settle
from driftdesk.engine.pipeline.transaction import ensure_standby
from driftdesk.engine.system import sql
from driftdesk.engine.tables.rows import landing


@dataclass(frozen=True)
class Departures:
    """What a poll found of the rows that it had taken before. It precedes the poll's deliveries."""

    table: str
    digests: pa.Table
    """Those that have changed."""
    forgotten: Sequence[str]
    """The retracted batches whose rows no longer count as taken."""
    bookmarks: Sequence[Bookmark]
    asked_by_delivery: bool
    """Whether a delivery follows that will be held for the same question."""


def commit_departures(
    store: Store, source: str, found: Departures, options: Options
) -> list[Outcome]:
    """Record them. Return an outcome if rows were retracted, or the question about them changed."""
    if options.dry_run and not len(found.digests):
        return []  # A check needs no right to write.
    with store.session() as db, store.writing(db, dry_run=options.dry_run):
        taken.revise(db, found.digests, found.forgotten)
        positions.save(db, source, found.bookmarks)
        departed = taken.any_departed(db, source)
        if departed and versions.current(store, db, source, options.author).contract.key:
            ensure_standby(store, db, source, options.author)
        commit = commits.begin(db, source, options.author)
        if not follow_table(store, commit, may_ask=not found.asked_by_delivery):
            return []
        request = f"compare with {found.table}"
        if known := incidents.without_batch(commit, DELETED_ROWS):
            request += f"; {counted(known.finding.rows or 0, 'row')} left it: see {known.incident}"
        outcome = close(commit, "ingest", request)
        return [outcome.but(commit=None) if options.dry_run else outcome]


def follow_table(store: Store, commit: Commit, *, may_ask: bool = True) -> bool:
    """Retract the rows that landed elsewhere, and do with those that left as `on_delete` says.

    Return whether that changed anything.
    """
    db, source = commit.db, commit.source
    known, rows, due = incidents.without_batch(commit, DELETED_ROWS), 0, {}
    if taken.any_departed(db, source):
        contract = contracts.head(db, source)
        assert contract is not None
        going = f"FROM {taken.landed_elsewhere(source)}"
        if contract.on_delete == "mirror":
            going += f" UNION FROM {taken.left(source)}"
        if due := moves.by_batch(db, f"({going})"):
            touched = batches.find(db, batch=due)
            apply(commit, [give_up_rows(db, batch, due[batch.batch]) for batch in touched])
            settle(store, commit)
            report_quarantine(commit, [batch for batch in touched if batch.rows.quarantined])
        if not contract.on_delete and (known or (may_ask and not _batch_asks(db, contract))):
            both = f"{taken.left(source)} SEMI JOIN {landing(db, source)} USING (_batch, _row)"
            rows = sql.scalar(db, f"SELECT count(*) FROM {both}")
    if rows == (known.finding.rows if known else 0):
        return bool(due)
    if rows:
        keep = Fix(edits=[SetOption(setting="on_delete", value="keep")])
        cause = catalogue.deliveries.rows_left(source, rows)
        finding = catalogue.finding(cause, DELETED_ROWS, "warn", rows=rows, fix=keep)
        incidents.report(commit, known, finding, commit.at)
    elif known:
        incidents.resolve(commit, known)
    return True


def _batch_asks(db: sql.Connection, contract: Contract) -> bool:
    held = batches.find(db, source=contract.source, status="held")
    return can_double(contract) and any(DELETED_ROWS in batch.context for batch in held)
