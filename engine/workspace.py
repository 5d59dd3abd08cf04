"""The Python API."""

import os
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from pathlib import Path
from typing import Self

import pyarrow as pa

from driftdesk.engine.desk import Desk
from driftdesk.engine.inputs.delivery import Data
from driftdesk.engine.model.actions import Replay
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.fixes import Approve, Fix
from driftdesk.engine.model.report import BaselinePolicy, Report
from driftdesk.engine.ops.export import Extract, as_arrow
from driftdesk.engine.pipeline.ingest import Arrival


class Workspace:
    """A folder of contracts with its warehouse and archive.

    It holds nothing open between calls, so it needs no closing, and any number of threads and
    processes can use the same folder.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._desk = Desk(Path(path))

    @classmethod
    def create(cls, path: str | os.PathLike[str]) -> Self:
        """Make the folder a workspace, unless it is one already, and open it."""
        Desk(Path(path), create=True)
        return cls(path)

    @property
    def path(self) -> Path:
        return self._desk.store.root

    def infer(self, source: str, files: Iterable[Data] | Data, *, overwrite: bool = False) -> Path:
        """Draft the source's contract from samples, and return its file."""
        one = isinstance(files, str | os.PathLike) or hasattr(files, "__arrow_c_stream__")
        self._desk.infer(source, [files] if one else list(files), overwrite=overwrite)  # type: ignore[arg-type]
        return self._desk.contract_path(source)

    def ingest(
        self,
        source: str,
        file: Data,
        at: datetime | str | None = None,
        *,
        id: str | None = None,
        replaces: str | None = None,
        backfill: bool = False,
        control: Mapping[str, object] | None = None,
    ) -> Report:
        """Judge a file, a folder of parts or an Arrow table as one batch, and commit it."""
        arrival = Arrival(
            at=_moment(at), id=id, replaces=replaces, backfill=backfill, control=control or {}
        )
        return self._desk.ingest(source, file, arrival)

    def check(
        self,
        source: str,
        file: Data,
        at: datetime | str | None = None,
        *,
        control: Mapping[str, object] | None = None,
    ) -> Report:
        """The report that `ingest` would give, with nothing written."""
        arrival = Arrival(at=_moment(at), control=control or {}, keep=False)
        return self._desk.ingest(source, file, arrival)

    def approve(
        self, source: str, field: str, values: Iterable[object], *, why: str | None = None
    ) -> int:
        """Add values to a field's list, and return the contract's version. Then `replay`."""
        given = [values] if isinstance(values, str) else list(values)
        if None in given:
            raise DriftdeskError("Null is not a value to approve. Make the field optional instead.")
        texts = [str(value).lower() if isinstance(value, bool) else str(value) for value in given]
        fix = Fix(edits=[Approve(field=field, values=texts)])
        outcome = self._desk.perform(Replay(source=source, fix=fix, replay=False), why)
        return outcome.contract_version or 0

    def replay(
        self, source: str, batch: str | None = None, *, why: str | None = None
    ) -> list[Report]:
        """Judge quarantined rows and held batches again, and return each batch's new report."""
        action = Replay(source=source, batches=[batch] if batch else None)
        return self._desk.perform(action, why).reports

    def accept(
        self, batch: str, *, new_normal: bool = False, once: bool = False, why: str | None = None
    ) -> Report:
        """Waive a batch's findings. Its rows must still pass the contract's rules."""
        found = self._desk.batch(batch)
        action = Replay(source=found.source, batches=[found.batch], accept=lesson(new_normal, once))
        return next(r for r in self._desk.perform(action, why).reports if r.batch == found.batch)

    def report(self, batch: str) -> Report:
        """A batch's report as it stands now."""
        return self._desk.report(batch)

    def export(
        self, source: str, *, quarantined: bool = False, since: int | None = None
    ) -> pa.Table:
        """The landed or quarantined rows, or their changes since a commit.

        The next call's `since` is `int(table.schema.metadata[b"commit"])`.
        """
        return as_arrow(self._desk.store, Extract(source, quarantined, since))

    def sql(self, query: str) -> pa.Table:
        """Run one read-only query on the warehouse."""
        return self._desk.sql(query)


def lesson(new_normal: bool, once: bool) -> BaselinePolicy:
    if new_normal and once:
        raise DriftdeskError("A batch is the new normal or a one-off, not both. Choose one.")
    return "new_normal" if new_normal else "once" if once else "join"


def _moment(at: date | str | None) -> datetime | None:
    if isinstance(at, date) and not isinstance(at, datetime):
        return datetime(at.year, at.month, at.day)
    try:
        return datetime.fromisoformat(at) if isinstance(at, str) else at
    except ValueError:
        raise DriftdeskError(f"{at!r} is not a time. Write it like 2025-03-04T06:00:00Z.") from None
