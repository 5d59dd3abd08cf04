"""Whether a delivery is new, a retry of an earlier one, or its correction."""

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.inputs import names
from driftdesk.engine.ledger import batches, reports
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.errors import DriftdeskError, InputError
from driftdesk.engine.model.report import LIVE, Report, Rows
from driftdesk.engine.model.wording import listed
from driftdesk.engine.system import sql


class AlreadyLoaded(Exception):
    """A delivery repeats an earlier one, and is skipped with this report."""

    def __init__(self, report: Report) -> None:
        self.report = report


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
    if not by_id and (folder := _fewer_parts(db, batch)):
        return folder.batch
    same = {"delivery": batch.delivery} if by_id else {"name": batch.name or ""}
    if not (last := batches.last_loaded(db, source=batch.source, status=LIVE, **same)):
        last = batches.last_loaded(db, source=batch.source, status="held", delivery=batch.delivery)
    if not (last or by_id) and contract.redelivery == "replace":
        last = _only_one_named(db, batch)
    if last and last.hash != batch.hash:
        corrects = contract.redelivery == "replace" or _completes(store, last.hash, batch.hash)
        return last.batch if corrects else None
    # A control total that comes late gives a held delivery a second try.
    retried = last and last.status == "held" and batch.context not in ({}, last.context)
    return last.batch if last and retried else None


def in_place_of(db: sql.Connection, batch: Batch, replaces: str) -> Batch:
    """A correction of Monday's batch is not newer than Tuesday's, whenever it comes."""
    old = batches.get(db, replaces)
    family = {each.batch for each in batches.replaced_by(db, batch.but(replaces=replaces))}
    newest = batches.find(db, source=batch.source, status=LIVE, last=len(family) + 1)
    overtaken = any(b.arrived_at > old.arrived_at and b.batch not in family for b in newest)
    return batch.but(arrived_at=old.arrived_at, timed=False) if overtaken else batch


def _fewer_parts(db: sql.Connection, batch: Batch) -> Batch | None:
    """The batch that this folder was before it gained a part or, if it is dated, before some of
    its parts changed. As a new batch, it would land the other parts twice."""
    parts, dated = _parts(batch), names.time_in_path(batch.name)
    if not (batch.files[1:] or dated) or _same_bytes(db, batch):
        return None
    named = {batch.name or "", names.base(batch.name)}
    for old in reversed(batches.find(db, source=batch.source, status=LIVE, name=named)):
        # Parts with no rows are the same in every delivery, and so prove nothing.
        grew = _parts(old) < parts and old.rows.read
        if grew or (dated and old.name == batch.name and _parts(old) & parts):
            return old
    return None


def _parts(batch: Batch) -> set[tuple[str, str]]:
    return {(names.base(file.name), file.hash) for file in batch.files}


def _only_one_named(db: sql.Connection, batch: Batch) -> Batch | None:
    """What `fixed/data.csv` corrects, where the others came as `2025-03-01/data.csv`."""
    if not batch.name or _same_bytes(db, batch):
        return None
    found = batches.in_any_folder(db, batch.source, batch.name)
    if len({old.name for old in found}) > 1:
        choices = listed([f"{old.batch} ({old.name})" for old in reversed(found)])
        raise InputError(
            f"{batch.name} has the name of {choices}. Say which it corrects with --replaces, or"
            " give a new delivery an --id."
        )
    return found[-1] if found else None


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


def _same_bytes(db: sql.Connection, batch: Batch) -> list[Batch]:
    """Under the same name, with or without its folders: format 1 recorded none."""
    found = batches.find(db, source=batch.source, hash=batch.hash, status=(*LIVE, "discarded"))
    by_content = [old for old in found if not old.delivery.startswith("id:")]
    return [old for old in by_content if names.alike(old.name, batch.name)]


def _changes_back(db: sql.Connection, earlier: Batch, contract: Contract) -> bool:
    """Whether a later delivery under its name has taken its rows' place, as in on, off, on."""
    if not (contract.snapshot or (contract.on_repeat == "latest" and earlier.rows.retracted)):
        return False
    landed = batches.find(db, source=earlier.source, status="landed")
    return any(old.name == earlier.name and old.commit > earlier.commit for old in landed)


def skipped(
    db: sql.Connection, batch: Batch, contract: Contract, replaces: str | None
) -> Report | None:
    by_id = batch.delivery.startswith("id:")
    same = delivered(db, batch.source, batch.delivery) if by_id else _same_bytes(db, batch)
    if not same:
        return None
    earlier = max(same, key=lambda each: (each.hash == batch.hash, each.commit))
    if replaces and (earlier.hash != batch.hash or earlier.batch == replaces):
        return None
    if not by_id and _changes_back(db, earlier, contract):
        return None
    report = skip_report(db, earlier, batch.name)
    if earlier.hash == batch.hash:
        return report
    cause = catalogue.deliveries.same_id_other_content(earlier.batch)
    unloaded = catalogue.finding(cause, "duplicates", "warn")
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
