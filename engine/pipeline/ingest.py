"""Ingest and check: archive, read, validate, profile, detect, decide, and for ingest, commit."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.profile import Profile
from driftdesk.engine.gate.run import Gate, GateResult
from driftdesk.engine.inputs import controls
from driftdesk.engine.inputs.delivery import Data, Delivery, receive, time_in_name
from driftdesk.engine.ledger import batches, commits, contracts, incidents, repairs
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.commits import Author
from driftdesk.engine.ledger.store import Store, plain_errors
from driftdesk.engine.model.errors import InputError, WorkspaceBusy
from driftdesk.engine.model.report import Report
from driftdesk.engine.model.wording import counted
from driftdesk.engine.pipeline import identity, versions
from driftdesk.engine.pipeline.analyse import Assessed, Progress, run_detectors, run_gate
from driftdesk.engine.pipeline.commit import place_new
from driftdesk.engine.pipeline.decide import settle
from driftdesk.engine.pipeline.spark.staging import staging
from driftdesk.engine.system import sql

if TYPE_CHECKING:
    from driftdesk.engine.pipeline.spark.cluster import Cluster

ATTEMPTS = 20


@dataclass(frozen=True)
class Arrival:
    """How a delivery comes in."""

    at: datetime | None = None
    id: str | None = None
    name: str | None = None
    """For data that has no file name of its own."""
    replaces: str | None = None
    timed: bool = True
    """False where `at` is the period that the data is for, and not when it came."""
    backfill: bool = False
    context: dict[str, Any] = field(default_factory=dict)
    control: Mapping[str, object] = field(default_factory=dict)
    """The producer's totals, by the name of their check."""
    author: Author = field(default_factory=Author)
    keep: bool = True
    """False for a check."""
    on_progress: Progress | None = None
    cluster: "Cluster | None" = None


def ingest(store: Store, source: str, data: Data, arrival: Arrival) -> Report:
    contract = store.contracts.load(source).contract  # Before a large file is copied for nothing.
    if totals := controls.control_totals(contract, data, arrival.control):
        arrival = replace(arrival, context=arrival.context | {controls.CONTEXT: totals})
    archive, cluster = store.archive if arrival.keep else None, arrival.cluster
    with plain_errors(), receive(data, archive, cluster.archive if cluster else None) as delivery:
        if arrival.name:
            delivery = replace(delivery, name=arrival.name)
        for _ in range(ATTEMPTS):
            try:
                with store.session() as db, ExitStack() as afterwards:
                    return _attempt(store, db, source, delivery, arrival, afterwards)
            except versions.ConcurrentChange:
                continue
    raise WorkspaceBusy(f"{source} kept changing while the batch was judged. Try again.")


def _attempt(
    store: Store,
    db: sql.Connection,
    source: str,
    delivery: Delivery,
    arrival: Arrival,
    afterwards: ExitStack,
) -> Report:
    batch = _describe(source, delivery, arrival)
    dated = not arrival.backfill or bool(arrival.at or time_in_name(delivery.name or ""))
    with store.reading(db):
        document = store.contracts.load(source)
        recorded = contracts.head_hash(db, source) == document.hash
        replaces = identity.replaced(store, db, batch, document.contract, arrival.replaces)
        if skipped := identity.skipped(db, batch, replaces):
            return skipped
        batch = batch.model_copy(update={"replaces": replaces})
        last_added = batches.last_added(db, source)
        known = repairs.recorded(db, source)
        history = store.history.before(db, batch) if dated else []

    def on_cluster(gate: Gate) -> GateResult:
        assert arrival.cluster is not None
        folder = afterwards.enter_context(staging(store, source))
        return arrival.cluster.validate(store, db, gate, delivery.parts, folder)

    def gate(batch: Batch) -> Assessed:
        applying = repairs.applying(known, batch)
        return run_gate(
            store,
            db,
            batch,
            delivery.parts,
            document,
            applying,
            on_progress=arrival.on_progress,
            elsewhere=on_cluster if arrival.cluster else None,
        )

    assessed = gate(batch)
    if not dated:
        batch = batch.model_copy(update={"arrived_at": _event_arrival(assessed)})
        same = repairs.applying(known, batch) == assessed.repairs
        assessed = replace(assessed, batch=batch) if same else gate(batch)
        with store.reading(db):
            history = store.history.before(db, batch)
    assessed = run_detectors(assessed, history)

    # A check writes nothing, but must see the tables as an unrecorded contract would make them.
    with (
        store.reading(db) if recorded and not arrival.keep else store.writing(db, keep=arrival.keep)
    ):
        if store.contracts.load(source).hash != document.hash:
            raise versions.ConcurrentChange
        if arrival.keep or not recorded:
            versions.current(store, db, source, arrival.author)
        if not arrival.keep:
            return settle(db, assessed).judgement.report.model_copy(update={"batch": None})
        if repairs.recorded(db, source) != known:
            raise versions.ConcurrentChange
        if batches.last_added(db, source) != last_added:
            if skipped := identity.skipped(db, batch, replaces):
                return skipped
            if identity.replaced(store, db, batch, document.contract, arrival.replaces) != replaces:
                raise versions.ConcurrentChange
        return _commit(db, assessed, replace(arrival.author, quiet=arrival.backfill))


def _commit(db: sql.Connection, assessed: Assessed, author: Author) -> Report:
    batch = assessed.batch.model_copy(update={"batch": batches.next_id(db)})
    assessed = replace(assessed, batch=batch)
    commit = commits.begin(db, batch.source, author)
    settled = settle(db, assessed)
    place_new(commit, assessed, settled)
    incidents.reconcile(commit)
    if overdue := incidents.standing(commit, "overdue"):
        incidents.resolve(commit, overdue[0])
    report = settled.judgement.report
    said = [f"{batch.batch} {report.status}: {counted(report.rows.read, 'row')}"]
    said += [f" from {batch.name}"] if batch.name else []
    said += [f", {report.rows.quarantined:,} quarantined"] if report.rows.quarantined else []
    said += [f", to replace {batch.replaces}"] if batch.replaces else []
    commit.finish("ingest", "".join(said))
    return report


def _describe(source: str, delivery: Delivery, arrival: Arrival) -> Batch:
    now = datetime.now(UTC)
    at = arrival.at or (time_in_name(delivery.name or "") if arrival.backfill else None) or now
    return Batch(
        batch="this batch",
        source=source,
        name=delivery.name,
        hash=delivery.hash,
        delivery=f"id:{arrival.id}" if arrival.id else f"{delivery.hash}:{delivery.name or ''}",
        files=delivery.files,
        arrived_at=in_utc(at),
        timed=arrival.timed and not arrival.backfill,
        received_at=now,
        context=arrival.context,
    )


def in_utc(moment: datetime) -> datetime:
    """A time without a zone is UTC, so that the machine's zone changes nothing."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def newest_event(contract: Contract, profile: Profile) -> datetime | None:
    events = profile.fields.get(contract.event_time or "")
    try:
        # Not the very last one, which could be a stray far in the future.
        return (
            datetime.fromtimestamp(events.quantiles[-2], UTC)
            if events and events.quantiles
            else None
        )
    except (OverflowError, ValueError):
        return None


def _event_arrival(assessed: Assessed) -> datetime:
    measured = assessed.judged.measured
    if measured and (newest := newest_event(assessed.document.contract, measured.profile)):
        return newest
    raise InputError(
        f"Cannot tell when {assessed.batch.name or 'the data'} arrived: its name has no date like"
        " 2025-03-04, and its rows have no event time. Set"
        " `event_time` in the contract, or use --at."
    )
