"""Looking at a monitored table as it is now, with nothing recorded."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.run import Part
from driftdesk.engine.inputs.table_catalog import read_columns
from driftdesk.engine.ledger import monitors, moves, positions
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.monitors import Slice, TableState
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.report import State
from driftdesk.engine.model.settings import Monitor
from driftdesk.engine.model.wording import counted, listed
from driftdesk.engine.monitor.reading import read_batches
from driftdesk.engine.monitor.source import their_tables
from driftdesk.engine.monitor.survey import survey
from driftdesk.engine.pipeline.changed_columns import INPUT
from driftdesk.engine.pipeline.known_columns import changed_since, monitored_key
from driftdesk.engine.system import sql
from driftdesk.engine.tables.monitor_settings import settings_of


def _known(
    store: Store, db: sql.Connection, source: str
) -> tuple[Monitor, dict[str | None, Slice]]:
    with store.reading(db):
        recorded, slices = monitors.every(db)[source], monitors.slices(db, source)
    return settings_of(store, source, recorded) or recorded, slices


def differences(store: Store, source: str) -> tuple[list[str], list[str]]:
    """Compare the checksum of every batch with the ledger's, and return problems and notes."""
    with store.session() as db:
        monitor, known = _known(store, db, source)
        with store.reading(db):
            columns = positions.read(db, source, INPUT)
        try:
            with their_tables(store, db, monitor) as theirs:
                found = survey(theirs.landing, known, TableState(), full=True).found
                table = theirs.landing
                altered = changed_since(columns.get(monitored_key(table)), read_columns(table))
        except DriftdeskError as error:
            return [str(error)], []
    live = {
        slice.value if monitor.batch_by else None: slice for slice in known.values() if slice.rows
    }
    problems = [
        f"{slice.batch} has changed in {monitor.table} since it was read. To see how:"
        f" driftdesk monitor {source} --full"
        for value, slice in live.items()
        if found.get(value) != (slice.rows, slice.checksum)
    ]
    if altered:
        problems.append(
            f"The columns of {monitor.table} have changed: {listed(altered)}. To see how:"
            f" driftdesk monitor {source}"
        )
    notes = [f"It is monitored, so each batch was compared with {monitor.table} instead."]
    if unread := len(found.keys() - live.keys()):
        notes.append(f"Not read yet: {counted(unread, 'batch', 'batches')}.")
    return problems, notes


@contextmanager
def landed_now(
    store: Store, db: sql.Connection, batch: Batch, contract: Contract, state: State
) -> Iterator[tuple[list[Part], moves.RowNumbers]]:
    """Read a batch's landed rows into a temporary file, and yield it with their numbers."""
    monitor, known = _known(store, db, batch.source)
    own = [value for value, slice in known.items() if slice.batch == batch.batch and slice.rows]
    with TemporaryDirectory(prefix="driftdesk-") as folder:
        with their_tables(store, db, monitor) as theirs:
            wanted = own if state == "landed" else []
            found = read_batches(theirs.landing, contract, wanted, Path(folder)).values()
        rows = sum(len(reading.digests) for reading in found)
        yield [reading.part for reading in found], np.arange(1, rows + 1)
