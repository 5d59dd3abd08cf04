"""Whether a delivery is new, a retry of an earlier one, or its correction."""

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.ledger import batches
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import Finding, Report, Rows
from driftdesk.engine.system import sql


def replaced(
    store: Store, db: sql.Connection, batch: Batch, contract: Contract, named: str | None
) -> str | None:
    """The batch that this delivery corrects, if any. `named` is the one that the caller gave."""
    if named:
        old = batches.get(db, named, batch.source)
        again = batches.find(db, "replaces = ? AND hash = ?", old.batch, batch.hash)
        if old.status not in ("landed", "held") and not again:
            raise DriftdeskError(f"{old.batch} is already {old.status}. Ingest without --replaces.")
        return old.batch
    # A control total that comes late gives a held delivery a second try.
    held = "source = ? AND delivery = ? AND status = 'held'"
    for first in batches.find(db, held, batch.source, batch.delivery) if batch.context else ():
        if first.context != batch.context:
            return first.batch
    by_id = batch.delivery.startswith("id:")
    same, value = ("delivery", batch.delivery) if by_id else ("name", batch.name)
    earlier = sql.rows(
        db,
        f"""SELECT batch, hash FROM ledger.batches WHERE source = ? AND {same} = ?
        AND status IN ('landed', 'held') ORDER BY commit DESC LIMIT 1""",
        [batch.source, value],
    )
    for name, digest in earlier:
        if digest != batch.hash and (
            contract.redelivery == "replace" or _completes(store, digest, batch.hash)
        ):
            return str(name)
    return None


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


def skipped(db: sql.Connection, batch: Batch, replaces: str | None) -> Report | None:
    same = sql.rows(
        db,
        """SELECT batch FROM ledger.batches WHERE source = ? AND delivery = ?
        AND status <> 'retracted' ORDER BY hash = ? DESC, commit DESC LIMIT 1""",
        [batch.source, batch.delivery, batch.hash],
    )
    if not same:
        return None
    earlier = batches.get(db, same[0][0])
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
    report = batches.report(db, earlier)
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
