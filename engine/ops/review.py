"""Searching a migrated workspace, once, for rows that formats 1 and 2 lost or landed twice."""

import logging
from collections.abc import Iterator

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.ledger import batches, commits, contracts, migrations, profiles, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.wording import counted
from driftdesk.engine.pipeline.apply import Decision, apply
from driftdesk.engine.pipeline.evidence import can_double
from driftdesk.engine.pipeline.incidents import update_incidents
from driftdesk.engine.pipeline.overlaps import have_most_rows_in_common
from driftdesk.engine.pipeline.transaction import ensure_standby
from driftdesk.engine.system import sql

_log = logging.getLogger("driftdesk")


def review_migrated_sources(store: Store) -> None:
    """Raise an incident for each kind of damage that is found. No row moves."""
    with store.query() as db:
        sources = migrations.unreviewed(db) if store.warehouse.writable else []
    for source in sources:
        try:
            with store.session() as db, store.writing(db):
                _review(store, db, source)
        except DriftdeskError as error:  # A damaged archive must not hide every source's status.
            _log.warning("%s has not been checked since the upgrade: %s", source, error)


def _review(store: Store, db: sql.Connection, source: str) -> None:
    contract = contracts.head(db, source)
    if contract and source in migrations.unreviewed(db):
        if contract.key:
            ensure_standby(store, db, source, Author())
        if can_double(contract) and contract.redelivery != "new":
            _flag_doubled_batches(db, contract)
    migrations.mark_reviewed(db, source)


def _flag_doubled_batches(db: sql.Connection, contract: Contract) -> None:
    """Give the earlier batch of each pair a finding, which ends when that batch is retracted."""
    decisions = []
    for old, again in _delivered_twice(db, contract.source):
        cause = catalogue.deliveries.landed_twice(old.batch, again.batch)
        finding = catalogue.finding(cause, "duplicates", "warn", rows=old.rows.landed)
        record = reports.record(db, old)
        record = record.but(diagnosed=[*record.diagnosed, finding])
        decisions.append(
            Decision(old, record.reporting(findings=[*record.report.findings, finding]))
        )
    if decisions:
        commit = commits.begin(db, contract.source, Author())
        apply(commit, decisions)
        update_incidents(commit)
        commit.finish("upgrade", f"{counted(len(decisions), 'batch', 'batches')} landed twice")


def _delivered_twice(db: sql.Connection, source: str) -> Iterator[tuple[Batch, Batch]]:
    """Yield each older batch with the next one that today would replace it, or be asked about."""
    landed = [b for b in batches.find(db, source=source, status="landed") if b.rows.landed]
    profile = profiles.without_fields(db, landed)
    by_hash, by_name = dict[str, Batch](), dict[str | None, Batch]()
    for old in sorted(landed, key=lambda batch: -batch.commit):
        again = by_hash.get(old.hash)
        if not again and (later := by_name.get(old.name)):
            repeats = have_most_rows_in_common(profile[later.batch], profile[old.batch])
            again = later if repeats else None
        if again and not (old.origin or again.origin):
            yield old, again
        by_hash[old.hash] = by_name[old.name] = old
