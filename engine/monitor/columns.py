"""Noticing that a table's columns have changed, which shows in its catalog and needs no new row."""

import logging
from collections.abc import Generator
from dataclasses import dataclass
from typing import NamedTuple

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.inputs.protocol import Bookmark, Checkpoint, Delivery, Input, Position
from driftdesk.engine.inputs.table_catalog import Column, read_columns
from driftdesk.engine.inputs.table_inputs import TableLocation
from driftdesk.engine.inputs.user_table import UserTable
from driftdesk.engine.ledger import incidents
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.catalogue.monitored import CHANGED_COLUMNS
from driftdesk.engine.pipeline.changed_columns import INPUT, KnownColumns, finding_of
from driftdesk.engine.system import sql

_log = logging.getLogger("driftdesk")


class ComparedColumns(NamedTuple):
    checkpoint: Checkpoint
    """What to record of the columns, and of their incident."""
    revision: int
    revised: bool
    """Whether this look has raised the revision."""


def compare_columns(
    table: UserTable, key: str, contract: Contract, position: Position, unresolved: list[Incident]
) -> ComparedColumns:
    """Compare the table's columns with those that were recorded under this `key`."""
    now, stored = read_columns(table), position(INPUT).get(key)
    last = KnownColumns(table=table.name, seen=now, expected=now)
    if stored:
        last = KnownColumns.model_validate_json(stored.value or "")
    is_open = any(incident.finding.kind == CHANGED_COLUMNS for incident in unresolved)
    revised = any(_differs(old, now.get(name)) for name, old in last.seen.items())
    known = KnownColumns(
        table=table.name,
        seen=now,
        # With no open incident, whatever had changed before has been answered.
        expected=last.expected if is_open else last.seen,
        revision=last.revision + revised,
    )
    # A batch that is held for a change already asks about it.
    held = [incident.finding for incident in unresolved if incident.held]
    changes = [change for change in known.changes(contract) if not any(map(change.explains, held))]
    if not changes:
        known = known.but(expected=now)
    bookmarks = [] if stored and known == last else [Bookmark(INPUT, key, known.to_ledger())]
    # The open incident may be about another table of the same source.
    kind = CHANGED_COLUMNS if changes or last.expected != last.seen else None
    finding = finding_of(table.name, changes, contract)
    checkpoint = Checkpoint(bookmarks, incident_kind=kind, finding=finding, log_as="monitor")
    return ComparedColumns(checkpoint, known.revision, revised)


@dataclass(frozen=True)
class WithColumns:
    """A table's rows as an input, and then what has become of its columns."""

    store: Store
    source: str
    location: TableLocation
    rows: Input[Delivery]

    def poll(self, position: Position) -> Generator[Delivery | Checkpoint, None, None]:
        yield from self.rows.poll(position)
        with self.store.query() as db:
            unresolved = incidents.find(db, self.source)
        contract = self.store.contracts.load(self.source).contract
        with sql.scratch() as db, self.location.opened(db) as table:
            key = f"{table.database.name} {table.relation}"
            checkpoint = compare_columns(table, key, contract, position, unresolved).checkpoint
        if checkpoint.finding:
            fields = ", ".join(checkpoint.finding.fields)
            _log.warning("%s has changed: %s. `driftdesk incidents` says how.", table.name, fields)
        yield checkpoint


def _differs(old: Column, new: Column | None) -> bool:
    return not new or new.type != old.type or new.labels[: len(old.labels)] != old.labels
