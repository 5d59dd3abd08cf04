"""A batch's way, top to bottom: receive, validate, analyse, decide, commit."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from driftdesk.engine.contract.load import Document
from driftdesk.engine.gate.recipe import Recipe
from driftdesk.engine.gate.run import Gate
from driftdesk.engine.inputs import controls
from driftdesk.engine.inputs.names import base, time_in_path
from driftdesk.engine.inputs.protocol import Delivery
from driftdesk.engine.ledger import batches, contracts, cursors, monitors, repairs
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import (
    ConcurrentChange,
    DriftdeskError,
    InputError,
    WorkspaceBusy,
)
from driftdesk.engine.model.report import LIVE, Report
from driftdesk.engine.pipeline import identity, versions
from driftdesk.engine.pipeline.analyse import Validated, analyse, newest_event
from driftdesk.engine.pipeline.commit import commit_new, preview_new
from driftdesk.engine.pipeline.decide import decide
from driftdesk.engine.pipeline.lookahead import Lookahead
from driftdesk.engine.pipeline.receive import Arrival, Received, declared_identity, receive
from driftdesk.engine.system import sql
from driftdesk.engine.system.failures import plain_errors
from driftdesk.engine.tables.columns import columns_after

Result = TypeVar("Result")
_ATTEMPTS = 20


@dataclass(frozen=True)
class _Plan:
    """What the ledger says of a new batch. It must still hold when the batch is committed."""

    batch: Batch
    document: Document
    recipe: Recipe


def ingest(
    store: Store, source: str, delivery: Delivery, arrival: Arrival, ahead: Lookahead | None = None
) -> Report:
    store.refuse_newer_format()
    contract = store.contracts.load(source).contract  # Before a large file is copied for nothing.
    totals = controls.control_totals(contract, delivery.data, arrival.control)
    if delivery.version:
        with store.query() as db:
            if same := identity.delivered(db, source, declared_identity(delivery, arrival) or ""):
                return identity.skip_report(db, same[0], delivery.name)
            earlier = batches.last_loaded(db, source=source, name=delivery.name or "", status=LIVE)
        arrival = replace(arrival, replaces=earlier.batch if earlier else None)
    archive = None if arrival.dry_run else store.archive
    early = ahead and ahead.received(delivery)
    arrival = replace(arrival, executor=ahead or arrival.executor)
    with (
        plain_errors(),
        nullcontext() if arrival.dry_run else store.archive_lock(shared=True),
        nullcontext(early)
        if early
        else receive(source, delivery, arrival, archive, store.root) as received,
    ):
        batch = received.batch.but(context={controls.CONTEXT: totals} if totals else {})
        if received.undated:
            batch = _dated_by_events(store, received, batch, arrival)
        return retrying(lambda: _load(store, batch, received, arrival, ahead))


def _load(
    store: Store, batch: Batch, received: Received, arrival: Arrival, ahead: Lookahead | None
) -> Report:
    with store.session() as db:
        with store.reading(db):
            if isinstance(plan := _plan(store, db, batch, arrival), Report):
                return plan
            history = store.history.before(db, plan.batch)
            recorded = contracts.head_hash(db, batch.source) == plan.document.hash
        gate = plan.recipe.gate(store.settings.limits, arrival.on_progress)
        with arrival.executor.validate(store, db, gate, received.parts) as output:
            validated = Validated(plan.batch, plan.document, plan.recipe, output)
            analysed = analyse(db, validated, history, ahead.worker if ahead else None)
            # A check writes nothing, but must see the tables as a new contract would make them.
            looking = arrival.dry_run and recorded
            with store.reading(db) if looking else store.writing(db, dry_run=arrival.dry_run):
                if not (recorded and store.warehouse.is_kept_open):
                    if _plan(store, db, batch, arrival) != plan:
                        raise ConcurrentChange
                    if not looking:
                        versions.current(store, db, batch.source, arrival.author)
                decision = decide(db, analysed)
                if arrival.dry_run:
                    return preview_new(db, analysed, decision)
                author = replace(arrival.author, quiet=arrival.backfill)
                report = commit_new(db, analysed, decision, author, ahead.go_on if ahead else None)
                if received.cursor and report.batch:
                    cursors.advance(db, batch.source, report.batch, received.cursor)
                return report


def _plan(store: Store, db: sql.Connection, batch: Batch, arrival: Arrival) -> _Plan | Report:
    """A Report where the delivery came before, and is skipped."""
    if monitors.exists(db, batch.source):
        raise DriftdeskError(
            f"{batch.source} is monitored, so its own loader fills it. Run `driftdesk monitor"
            f" {batch.source}`, or load this under another source."
        )
    document = store.contracts.load(batch.source)
    replaces = None
    if arrival.replaces or batches.any_resembles(db, batch, base(batch.name)):
        replaces = identity.replaced(store, db, batch, document.contract, arrival.replaces)
        if skipped := identity.skipped(db, batch, document.contract, replaces):
            return skipped
    if replaces and batch.timed and not arrival.at:
        batch = identity.in_place_of(db, batch, replaces)
    applying = repairs.applying(repairs.recorded(db, batch.source), batch)
    columns = columns_after(contracts.models(db, batch.source).values()) if applying else {}
    recipe = Recipe.of(document.contract, applying, columns)
    return _Plan(batch.but(replaces=replaces), document, recipe)


def _dated_by_events(store: Store, received: Received, batch: Batch, arrival: Arrival) -> Batch:
    """The arrival decides which repairs and which history apply, so it takes a reading first."""
    gate = Gate(store.contracts.load(batch.source).contract, limits=store.settings.limits)
    with (
        store.session() as db,
        arrival.executor.validate(store, db, gate, received.parts) as output,
    ):
        if newest := newest_event(gate.contract, output.result) or time_in_path(batch.name):
            return batch.but(arrived_at=newest)
    raise InputError(
        f"Cannot tell when {batch.name or 'the data'} arrived: its name has no date like"
        " 2025-03-04, and its rows have no event time. Set `event_time` in the contract, or use"
        " --at."
    )


def retrying(work: Callable[[], Result]) -> Result:
    """Rows are validated outside the lock, so another command can get in between."""
    for _ in range(_ATTEMPTS):
        with suppress(ConcurrentChange):
            return work()
    raise WorkspaceBusy("The source kept changing while its rows were validated. Try again.")
