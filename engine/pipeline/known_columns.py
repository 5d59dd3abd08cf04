"""Noticing that a table's columns have changed, which shows in its catalog and needs no new row."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.inputs.protocol import Bookmark, Checkpoint, Position
from driftdesk.engine.inputs.table_catalog import Column
from driftdesk.engine.inputs.user_table import UserTable
from driftdesk.engine.ledger import incidents
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.report import CHANGED_COLUMNS, Finding
from driftdesk.engine.pipeline.changed_columns import INPUT, KnownColumns, finding_of

_log = logging.getLogger("driftdesk")


class ComparedColumns(NamedTuple):
    checkpoint: Checkpoint
    """What to record of the columns, and of their incident."""
    revision: int
    revised: bool
    """Whether this look has raised the revision."""


def compare_columns(
    table: str,
    now: dict[str, Column],
    key: str,
    contract: Contract,
    position: Position,
    unresolved: list[Incident],
    shown: Sequence[Finding] = (),
) -> ComparedColumns:
    """Compare the table's columns with those that were recorded under this `key`.

    A change that explains one of the `shown` findings is not reported again.
    """
    stored = position(INPUT).get(key)
    last = KnownColumns(table=table, seen=now, original=now)
    if stored:
        last = KnownColumns.model_validate_json(stored.value or "")
    is_open = any(incident.finding.kind == CHANGED_COLUMNS for incident in unresolved)
    revised = bool(changed_since(stored, now))
    known = KnownColumns(
        table=table,
        seen=now,
        # With no open incident, whatever had changed before has been answered.
        original=last.original if is_open else last.seen,
        revision=last.revision + revised,
    )
    changes = [change for change in known.changes(contract) if not any(map(change.explains, shown))]
    if not changes:
        known = known.but(original=now)
    bookmarks = [] if stored and known == last else [Bookmark(INPUT, key, known.to_ledger())]
    # The open incident may be about another table of the same source.
    kind = CHANGED_COLUMNS if changes or last.original != last.seen else None
    finding = finding_of(table, changes, contract)
    checkpoint = Checkpoint(bookmarks, incident_kind=kind, finding=finding, log_as="monitor")
    return ComparedColumns(checkpoint, known.revision, revised)


def monitored_key(table: UserTable) -> str:
    """A monitored table is followed when it moves, but each database spells types its own way."""
    return "postgres" if table.in_postgres else "duckdb"


def changed_since(stored: Bookmark | None, now: dict[str, Column]) -> list[str]:
    """Name the columns whose change since the last look has changed rows without writing them."""
    seen = KnownColumns.model_validate_json(stored.value or "").seen if stored else now
    filled = [name for name, column in now.items() if column.filling and name not in seen]
    return [name for name, old in seen.items() if _differs(old, now.get(name))] + filled


def after_ingest(
    store: Store, source: str, key: str, table: str, columns: dict[str, Column], position: Position
) -> Iterator[Checkpoint]:
    """Say what has become of an ingested table's columns, once its new rows have been judged."""
    if stored := position(INPUT).get(key):
        last = KnownColumns.model_validate_json(stored.value or "")
        if last.original == last.seen == columns:
            return
    with store.query() as db:
        unresolved = incidents.find(db, source)
    contract = store.contracts.load(source).contract
    # The incident of a batch that arrived with the change already asks about it.
    shown = [found.finding for found in unresolved if found.batch and _is_of_schema(found.finding)]
    checkpoint = compare_columns(
        table, columns, key, contract, position, unresolved, shown
    ).checkpoint
    if checkpoint.finding:
        fields = ", ".join(checkpoint.finding.fields)
        _log.warning("%s has changed: %s. `driftdesk incidents` says how.", table, fields)
    yield checkpoint


def _is_of_schema(finding: Finding) -> bool:
    kinds = ("missing_field", "renamed_field", "type_change", "new_value", "vanished_value")
    return finding.kind in (*kinds, "constant") or finding.check in ("absent", "type")


def _differs(old: Column, new: Column | None) -> bool:
    return not new or new.type != old.type or new.labels[: len(old.labels)] != old.labels
