"""Whether a delivery is new, a retry of an earlier one, or its correction."""

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.ledger import batches, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import LIVE, Finding, Report, Rows
from driftdesk.engine.system import sql


def replaced(
    store: Store, db: sql.Connection, batch: Batch, contract: Contract, named: str | None
) -> str | None:
    """The batch that this delivery corrects, if any. `named` is the one that the caller gave."""
    if named:
        old = batches.get(db, named, batch.source)
        if old.status not in LIVE and not batches.find(db, replaces=old.batch, hash=batch.hash):
            raise DriftdeskError(f"{old.batch} is already {old.status}. Ingest without --replaces.")
        return old.batch
    by_id = batch.delivery.startswith("id:")
    same = {"delivery": batch.delivery} if by_id else {"name": batch.name or ""}
    if not (last := batches.last_loaded(db, source=batch.source, status=LIVE, **same)):
        last = batches.last_loaded(db, source=batch.source, status="held", delivery=batch.delivery)
    if last and last.hash != batch.hash:
        corrects = contract.redelivery == "replace" or _completes(store, last.hash, batch.hash)
        return last.batch if corrects else None
    # A control total that comes late gives a held delivery a second try.
    retried = last and last.status == "held" and batch.context not in ({}, last.context)
    return last.batch if last and retried else None


def _completes(store: Store, old: str, new: str) -> bool:
    """Whether the old file is the new one cut off in mid-line, as when read while being written."""
    short, long = store.archive.path(old), store.archive.path(new)
    if not (short.exists() and long.exists()) or short.stat().st_size >= long.stat().st_size:
        return False
    with short.open("rb") as first, long.open("rb") as second:
        last = b"\n"
        while block := first.read(2**20):
            if block != second.read(len(block)):
                return False
            last = block[-1:]
        return last not in b"\r\n" and second.read(1) not in b"\r\n"


def delivered(db: sql.Connection, source: str, identity: str) -> list[Batch]:
    return batches.find(db, source=source, delivery=identity, status=(*LIVE, "discarded"))


def skipped(db: sql.Connection, batch: Batch, replaces: str | None) -> Report | None:
    if not (same := delivered(db, batch.source, batch.delivery)):
        return None
    earlier = max(same, key=lambda each: (each.hash == batch.hash, each.commit))
    if replaces and (earlier.hash != batch.hash or earlier.batch == replaces):
        return None
    report = skip_report(db, earlier, batch.name)
    if earlier.hash == batch.hash:
        return report
    unloaded = Finding(
        kind="duplicates",
        severity="warn",
        message=f"{report.batch} has the same id and other content, so this was not loaded.",
        action=f"If this is a correction, ingest it with --replaces {report.batch}.",
    )
    return report.model_copy(update={"findings": [*report.findings, unloaded]})


def skip_report(db: sql.Connection, earlier: Batch, name: str | None) -> Report:
    report = reports.of(db, earlier)
    return report.model_copy(
        update={
            "status": "skipped",
            "file": name,
            "rows": Rows(),
            # A retry must not look like a success while the first try is still held.
            "findings": report.findings if earlier.status == "held" else [],
            "violations": [],
            "metrics": [],
        }
    )
