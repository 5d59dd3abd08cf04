"""What an operator should know before confirming an action, besides its outcome."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from driftdesk.engine.detect.inputs import HISTORY
from driftdesk.engine.ledger import batches, incident_history
from driftdesk.engine.ledger.commits import Author, LogEntry
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.actions import Outcome, Selection
from driftdesk.engine.model.diff import RowChange
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.views import lookup
from driftdesk.engine.views.masking import mask_log, sensitive_fields
from driftdesk.engine.views.rows import Record, chosen_rows, quarantined


@dataclass(frozen=True)
class Context:
    """The notes and the history that bear on a preview."""

    notes: list[tuple[str, LogEntry]]
    """On the source's unresolved incidents. Those that the action resolves come first."""
    history: int | None
    """How many landed batches the diagnosis could draw on. None where no batch is touched."""
    arrived: dict[tuple[str, int], dict[str, str]]
    """By batch and row, how the examples of rows that would land came in their file."""


def context_of(store: Store, outcome: Outcome) -> Context:
    """Gather what an operator should know before confirming this outcome."""
    reports, me = outcome.reports, Author().name
    with store.query() as db:
        sensitive = sensitive_fields(store, outcome.source, db)
        notes = [
            (incident, mask_log(entry, sensitive))
            for incident, entry in incident_history.open_notes(db, outcome.source)
            if (entry.why or entry.actor != me) and not entry.undone
        ]
        until = max((report.arrived_at for report in reports), default=None)
        landed = batches.find(
            db, source=outcome.source, status="landed", arrived_by=until, last=HISTORY + 1
        )
    entering = [
        change for change in outcome.landed_diff.examples if change.batch and not change.before
    ]
    earlier = [batch for batch in landed if batch.arrived_at != until][-HISTORY:]
    return Context(
        notes=sorted(notes, key=lambda note: note[0] not in outcome.resolved),
        history=len(earlier) if reports else None,
        arrived={
            (record.batch, record.row): record.cells for record in _as_arrived(store, entering)
        },
    )


def _as_arrived(store: Store, changes: list[RowChange]) -> Iterator[Record]:
    for batch in {change.batch for change in changes}:
        rows = np.array([change.row for change in changes if change.batch == batch])
        if (own := lookup.batch(store, batch)).observed:  # They come from its quarantine table.
            named = Selection(rows=[(batch, row) for row in rows.tolist()])
            yield from quarantined(store, own.source, named, 0, len(rows)).records
            continue
        # An undo can land the rows of a batch whose file was pruned.
        with (
            suppress(DriftdeskError),
            store.session() as db,
            chosen_rows(store, db, batch, "landed") as found,
        ):
            yield from found.records(db, rows)


def my_last_action(store: Store) -> LogEntry | None:
    """Find this user's latest action that has not been undone, in any source."""
    with store.query() as db:
        entry = incident_history.last_action_by(db, Author().name)
        return entry and mask_log(entry, sensitive_fields(store, entry.source or "", db))
