"""Ingest and check: archive, read, validate, profile, detect, decide, and for ingest, commit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from driftdesk.engine import sql
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.errors import DriftdeskError, InputError, WorkspaceBusy
from driftdesk.engine.gate.profile import Profile
from driftdesk.engine.report import Finding, Report, Rows
from driftdesk.engine.semantic import controls
from driftdesk.engine.store import batches, commits, contracts, incidents, repairs
from driftdesk.engine.store.batches import Batch
from driftdesk.engine.store.commits import Author
from driftdesk.engine.store.store import Store
from driftdesk.engine.triage import versions
from driftdesk.engine.triage.assess import Assessed, Progress, run_detectors, run_gate
from driftdesk.engine.triage.delivery import Data, Delivery, receive, time_in_name
from driftdesk.engine.triage.place import place_new
from driftdesk.engine.triage.settle import settle
from driftdesk.engine.wording import counted

ATTEMPTS = 20


@dataclass(frozen=True)
class Arrival:
    """How a delivery comes in."""

    at: datetime | None = None
    id: str | None = None
    name: str | None = None
    """For data that has no file name of its own."""
    replaces: str | None = None
    correction: bool = False
    """A known name or id with new bytes replaces its batch, whatever the contract says."""
    backfill: bool = False
    context: dict[str, Any] = field(default_factory=dict)
    control: Mapping[str, object] = field(default_factory=dict)
    """The producer's totals, by the name of their check."""
    author: Author = field(default_factory=Author)
    keep: bool = True
    """False for a check."""
    on_progress: Progress | None = None


def ingest(store: Store, source: str, data: Data, arrival: Arrival) -> Report:
    contract = store.contracts.load(source).contract  # Before a large file is copied for nothing.
    if totals := controls.control_totals(contract, data, arrival.control):
        arrival = replace(arrival, context=arrival.context | {controls.CONTEXT: totals})
    with store.session(), receive(data, store.archive if arrival.keep else None) as delivery:
        if arrival.name:
            delivery = replace(delivery, name=arrival.name)
        for _ in range(ATTEMPTS):
            try:
                with store.session() as db:
                    return _attempt(store, db, source, delivery, arrival)
            except versions.Overtaken:
                continue
    raise WorkspaceBusy(f"{source} kept changing while the batch was judged. Try again.")


def _attempt(
    store: Store, db: sql.Connection, source: str, delivery: Delivery, arrival: Arrival
) -> Report:
    batch = _describe(source, delivery, arrival)
    dated = not arrival.backfill or bool(arrival.at or time_in_name(delivery.name or ""))
    with store.reading(db):
        document = store.contracts.load(source)
        recorded = contracts.head_hash(db, source) == document.hash
        replaces = _replaced(store, db, batch, document.contract, arrival)
        if skipped := _skipped(db, batch, replaces):
            return skipped
        batch = batch.model_copy(update={"replaces": replaces})
        known = repairs.recorded(db, source)
        history = store.history.before(db, batch) if dated else []

    def gate(batch: Batch) -> Assessed:
        applying = repairs.applying(known, batch)
        return run_gate(
            store, db, batch, delivery.parts, document, applying, on_progress=arrival.on_progress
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
            raise versions.Overtaken
        if arrival.keep or not recorded:
            versions.current(store, db, source, arrival.author)
        if not arrival.keep:
            return settle(db, assessed).judgement.report.model_copy(update={"batch": None})
        if repairs.recorded(db, source) != known:
            raise versions.Overtaken
        if skipped := _skipped(db, batch, replaces):
            return skipped
        if _replaced(store, db, batch, document.contract, arrival) != replaces:
            raise versions.Overtaken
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
        timed=not arrival.backfill,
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


def _replaced(
    store: Store, db: sql.Connection, batch: Batch, contract: Contract, arrival: Arrival
) -> str | None:
    """The batch that this delivery corrects, if any."""
    if arrival.replaces:
        old = batches.get(db, arrival.replaces, batch.source)
        again = batches.find(db, "replaces = ? AND hash = ?", old.batch, batch.hash)
        if old.status not in ("landed", "held") and not again:
            raise DriftdeskError(f"{old.batch} is already {old.status}. Ingest without --replaces.")
        return old.batch
    if not (arrival.id or batch.name):
        return None
    same, value = ("delivery", batch.delivery) if arrival.id else ("name", batch.name)
    where = f"source = ? AND {same} = ? AND status IN ('landed', 'held')"
    found = batches.find(db, where, batch.source, value, last=1)
    if not found or found[0].hash == batch.hash:
        return found[0].replaces if found else None
    corrects = arrival.correction or contract.redelivery == "replace"
    return found[0].batch if corrects or _completes(store, found[0], batch) else None


def _completes(store: Store, old: Batch, new: Batch) -> bool:
    """Whether the old file is this one cut off in mid-line, as when read while being written."""
    short, long = store.archive.path(old.hash), store.archive.path(new.hash)
    if not (short.exists() and long.exists()) or short.stat().st_size >= long.stat().st_size:
        return False
    with short.open("rb") as first, long.open("rb") as second:
        last = b"\n"
        while block := first.read(2**20):
            if block != second.read(len(block)):
                return False
            last = block[-1:]
        return last not in b"\r\n" and second.read(1) not in b"\r\n"


def _skipped(db: sql.Connection, batch: Batch, replaces: str | None) -> Report | None:
    where = "source = ? AND delivery = ? AND status <> 'retracted'"
    found = batches.find(db, where, batch.source, batch.delivery, last=1)
    if not found or (replaces and found[0].hash != batch.hash):
        return None
    earlier = batches.report(db, found[0])
    # A retry must not look like a success while the first try is still held.
    findings = [finding for finding in earlier.findings if earlier.status == "held"]
    if found[0].hash != batch.hash:
        findings.append(
            Finding(
                kind="duplicates",
                severity="warn",
                message=f"{earlier.batch} has the same id and other content, which was not loaded.",
                action=f"If this is a correction, ingest it with --replaces {earlier.batch}.",
            )
        )
    update = {"status": "skipped", "rows": Rows(), "violations": [], "metrics": []}
    return earlier.model_copy(update=update | {"findings": findings, "file": batch.name})
