"""The table of evidence that tells a retry, a correction and a new delivery apart.

A name is dated if the file or a folder has a date or a period, or is a partition such as `dt=`. A
folder such as `2025/` can get a file every night, so it asks and never corrects. Shared rows are
estimated from a sample of 128. An empty file is never asked, nor are known bytes or rows under a
snapshot or a key that spans batches, unless they would revert newer rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.inputs import controls, names
from driftdesk.engine.inputs.archive import Archive
from driftdesk.engine.inputs.protocol import CURSOR
from driftdesk.engine.ledger import batches
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import LIVE, Doubt
from driftdesk.engine.system import sql

Verdict: TypeAlias = Literal["skip", "replace", "ask"]


@dataclass(frozen=True)
class Case:
    """A delivery, and the earlier batches that bear on it."""

    db: sql.Connection
    archive: Archive
    batch: Batch
    path: Path
    """Where the bytes of its first file can be read."""
    contract: Contract
    replaces: str | None = None
    """The batch that its sender or its input says it corrects."""
    former_name: str | None = None
    has_unread_rows: bool = False
    """Whether its input knows that its rows are new, as a cursor does, however alike they are."""
    overlaps: str | None = None
    """The batch whose rows it was found to repeat, once they had been read."""

    @property
    def has_id(self) -> bool:
        return self.batch.delivery.startswith("id:")

    @cached_property
    def same_bytes(self) -> list[Batch]:
        found = batches.find(self.db, source=self.batch.source, hash=self.batch.hash)
        return sorted(found, key=lambda old: -old.commit)

    @cached_property
    def same_delivery(self) -> list[Batch]:
        """Return the batches with its bytes and its id or name, newest first."""
        if self.has_id:
            return [old for old in self.same_bytes if old.delivery == self.batch.delivery]
        return [old for old in self.same_bytes if self._could_be_named_so(old)]

    @cached_property
    def same_id(self) -> list[Batch]:
        if not self.has_id:
            return []
        source, delivery = self.batch.source, self.batch.delivery
        found = batches.find(self.db, source=source, delivery=delivery, status=LIVE)
        return sorted(found, key=lambda old: -old.commit)

    @cached_property
    def same_name(self) -> list[Batch]:
        if self.has_unread_rows:
            return []
        batch = self.batch
        return batches.namesakes(self.db, batch.source, batch.name, batch.origin, self.former_name)

    @cached_property
    def other_readings(self) -> list[Batch]:
        """Return what its table gave in another way, unless this way has been settled."""
        batch = self.batch
        if not (others := batches.read_another_way(self.db, batch)):
            return []
        own = batches.namesakes(self.db, batch.source, batch.name, batch.origin, None)
        return [] if any(old.status == "landed" for old in own) else others

    @property
    def rival(self) -> Batch | None:
        """Return the last batch of its id or name whose rows would land beside its own."""
        earlier = [*self.same_id, *self.same_name]
        return next((old for old in earlier if old.rows.read and not old.is_asking), None)

    @property
    def may_repeat(self) -> list[Batch]:
        """Return the last batches of its id, name or dated folder, unless one has its bytes."""
        earlier = [*self.same_id, *self.same_name]
        if can_double(self.contract) and (folder := names.dated_folder(self.batch.name)):
            earlier += batches.in_folder(self.db, self.batch.source, folder)
        earlier = [old for old in earlier if old.rows.read and not old.is_asking]
        return [] if any(old.hash == self.batch.hash for old in earlier) else earlier

    def _could_be_named_so(self, old: Batch) -> bool:
        if old.origin:
            return old.origin == self.batch.origin or bool(
                self.former_name and old.name == self.former_name
            )
        # Earlier releases recorded only some of a file's folders, or none.
        return not old.name or names.alike(old.name, names.shortened(self.batch.name))


def can_double(contract: Contract) -> bool:
    """A key that spans batches lands no row twice, and a snapshot is meant to."""
    return not (contract.snapshot or (contract.key and contract.key_scope == "source"))


def _known(case: Case) -> Batch | None:
    return next((old for old in case.same_delivery if old.status != "retracted"), None)


def _retry(case: Case) -> Batch | None:
    if not (old := _known(case)) or _late_total(case) or _old_file(case):
        return None
    reloads = case.replaces and (old.is_asking or batches.get(case.db, case.replaces) == old)
    return None if reloads else old


def _retry_of_corrected(case: Case) -> Batch | None:
    if _known(case) or (case.replaces and batches.get(case.db, case.replaces).status in LIVE):
        return None
    return next(filter(None, (_correction_of(case, old) for old in case.same_delivery)), None)


def _correction_of(case: Case, old: Batch) -> Batch | None:
    later = [other for other in batches.family(case.db, old) if other.commit > old.commit]
    return next((other for other in reversed(later) if other.status == "landed"), None)


def _named(case: Case) -> Batch | None:
    if not case.replaces:
        return None
    old = batches.get(case.db, case.replaces, case.batch.source)
    if old.status not in LIVE and all(same.replaces != old.batch for same in case.same_bytes):
        raise DriftdeskError(f"{old.batch} is already {old.status}. Ingest without --replaces.")
    return old


def _late_total(case: Case) -> Batch | None:
    old, totals = _known(case), case.batch.context.get(controls.CONTEXT)
    is_late = (
        old and old.status == "held" and totals not in (None, old.context.get(controls.CONTEXT))
    )
    return old if is_late else None


def _was_overwritten(old: Batch, contract: Contract) -> bool:
    """Tell whether its rows gave way to later ones, and would win by arriving again."""
    return contract.on_repeat == "latest" and not contract.order_by and old.rows.retracted > 0


def _old_file(case: Case) -> Batch | None:
    if case.has_id or not (old := _known(case)):
        return None
    if not (case.contract.snapshot or _was_overwritten(old, case.contract)):
        return None
    landed = (other for other in case.same_name if other.status == "landed")
    return next((other for other in landed if other.commit > old.commit), None)


def _folder_unknown(case: Case) -> Batch | None:
    """Formats 1 and 2 recorded `eu/a.csv` as `a.csv`, so that batch may be another region's."""
    old, name = case.rival, case.batch.name
    if not old or old.origin or old in case.same_id or old.name != names.shortened(name):
        return None
    corrects = _grown(case) or _declared(case) or _rewritten(case)
    return old if corrects == old and old.name != name else None


def _grown(case: Case) -> Batch | None:
    for old in filter(None, [*case.same_id[:1], *case.same_name[:1], case.rival]):
        # A file with no rows is the start of every file, and so proves nothing.
        if (old.rows.read or old.status == "held") and _continues(case, old):
            return old
    return None


def _continues(case: Case, old: Batch) -> bool:
    if case.batch.files[1:]:
        return {file.hash for file in old.files} < {file.hash for file in case.batch.files}
    # The next snapshot may well be the last one and some more rows.
    is_next = case.contract.snapshot and not (case.same_id or names.is_dated(case.batch.name))
    return case.archive.continues(old.hash, case.path, only_mid_line=is_next)


def _declared(case: Case) -> Batch | None:
    if case.contract.redelivery != "replace":
        return None
    earlier = case.same_id if case.has_id else case.same_name
    return next((old for old in earlier if not old.is_asking), None)


def _known_id(case: Case) -> Batch | None:
    return case.rival if case.rival in case.same_id else None


def _dated(case: Case) -> Batch | None:
    is_file = len(case.batch.origin) == 1
    return case.rival if is_file and names.is_dated(case.batch.name) else None


def _rewritten(case: Case) -> Batch | None:
    old = _dated(case)
    return old if old == _repeated_rows(case) and names.is_delivered_once(case.batch.name) else None


def _repeated_rows(case: Case) -> Batch | None:
    return batches.get(case.db, case.overlaps) if case.overlaps else None


def _original(case: Case) -> Batch | None:
    """Find the batch that has these bytes or their correction, if landing them again matters."""
    if case.has_unread_rows:
        return None
    for old in sorted(case.same_bytes, key=lambda old: old.is_asking):
        standing = old if old.status in LIVE else _correction_of(case, old)
        matters = can_double(case.contract) or _was_overwritten(old, case.contract)
        if standing and old.rows.read and matters:
            return standing
    return None


def _renamed(case: Case) -> Batch | None:
    old = _original(case)
    beside = old and names.place_of(old.name) == names.place_of(case.batch.name)
    return old if beside and old and old.hash == case.batch.hash else None


def _respelled(case: Case) -> Batch | None:
    others = case.other_readings if case.batch.origin[2:3] != [CURSOR] else []
    return next((old for old in others if old.origin[3:] in ([], case.batch.origin[3:])), None)


def _regrouped(case: Case) -> Batch | None:
    divided_by = case.batch.origin[2:3]
    others = case.other_readings if can_double(case.contract) else []
    differently = (old for old in others if divided_by == [CURSOR] or old.origin[2:3] != divided_by)
    return next(differently, None)


class Evidence(NamedTuple):
    """One row of the table."""

    find: Callable[[Case], Batch | None]
    """Returns the earlier batch that the verdict is about, if the row fits the delivery."""
    verdict: Verdict
    delivery: str
    """The row as the docs print it."""
    doubt: Doubt | None = None
    """Which words its question has."""


EVIDENCE = (
    Evidence(_retry, "skip", "with the id or name of a batch, and its bytes"),
    Evidence(_retry_of_corrected, "skip", "that repeats one which has been corrected"),
    Evidence(_named, "replace", "with `--replaces BATCH`, or a table's batch whose rows changed"),
    Evidence(_late_total, "replace", "with a control total that its held batch lacked"),
    Evidence(
        _old_file,
        "ask",
        "that is an old file again, and would revert newer rows of that name",
        "old_file",
    ),
    Evidence(
        _folder_unknown,
        "ask",
        "that would correct a batch whose folder an earlier release did not record",
        "folder",
    ),
    Evidence(_grown, "replace", "of a file or a folder that has only grown"),
    Evidence(_declared, "replace", "with a known id or name, under `redelivery: replace`"),
    Evidence(
        _rewritten,
        "replace",
        "with the known name of one day or period, and most of its rows or keys",
    ),
    Evidence(_known_id, "ask", "with a known id, and other bytes", "id"),
    Evidence(_dated, "ask", "with a known dated name or partition, and other rows", "dated"),
    Evidence(
        _repeated_rows,
        "ask",
        "with most rows of a recent batch of its name or dated folder",
        "rows",
    ),
    Evidence(_respelled, "ask", "of a table's batch, under another spelling", "respelled"),
    Evidence(_regrouped, "ask", "of a table that was divided into batches otherwise", "regrouped"),
    Evidence(_renamed, "ask", "with known bytes, under another name or id", "renamed"),
    Evidence(_original, "ask", "with known bytes, for another folder or date", "elsewhere"),
)
"""The first row that fits decides. A delivery that fits none is a new batch."""


def weigh(case: Case) -> tuple[Evidence, Batch] | None:
    """Return the first row that fits the delivery, with the earlier batch that it is about."""
    return next(((row, old) for row in EVIDENCE if (old := row.find(case))), None)
