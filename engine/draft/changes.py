"""Knowing a change feed by the columns that Debezium, Airbyte and Fivetran add to it."""

import re
from dataclasses import dataclass

from driftdesk.engine.draft.columns import ColumnDraft
from driftdesk.engine.draft.types import ID_WORDS, Values, words
from driftdesk.engine.system import sql

_OPERATIONS = ["c", "d", "r", "u"]
_FLAGS = ("__deleted", "_fivetran_deleted")
_DELETION_TIMES = ("_ab_cdc_deleted_at",)
_ORDERS = (
    *("source.lsn", "__lsn", "__source_lsn", "_ab_cdc_lsn", "_ab_cdc_cursor"),
    *("source.ts_ms", "__source_ts_ms", "_ab_cdc_updated_at", "ts_ms", "__ts_ms"),
    "_fivetran_synced",
)
"""The most exact comes first."""
_ENVELOPE = "payload."


@dataclass(frozen=True)
class ChangeFeed:
    key: list[ColumnDraft]
    order: ColumnDraft | None
    marker: ColumnDraft
    deletes: str
    """What follows the marker's name in the condition for a delete."""


def name_in_deletes(key: ColumnDraft) -> str | None:
    """Return the column that has a part of the key in Debezium's deletes, if that is another."""
    found = re.fullmatch(r"(payload\.)?after(\..+)", key.name, re.IGNORECASE)
    return f"{found[1] or ''}before{found[2]}" if found else None


def draft_change_feed(
    db: sql.Connection, columns: list[ColumnDraft], message_key: list[str]
) -> ChangeFeed | None:
    """Describe the change feed that the columns show, if they do."""
    named = {column.name.lower().removeprefix(_ENVELOPE): column for column in columns}
    order = next((named[name] for name in _ORDERS if name in named and named[name].filled), None)
    if not (marked := _marker(db, named, has_order=order is not None)):
        return None
    if (before := named.get("before")) and not before.filled:  # The samples may have only inserts.
        before.settings["type"], before.guess.notes[:] = "json", []
    if key := [column for column in columns if column.name in message_key]:
        return ChangeFeed(key, order, *marked)
    own = {
        name: column
        for name, column in named.items()
        if not name.startswith(("before.", "source.", "transaction.", "__", "_ab_", "_airbyte"))
    }
    # Several columns named like `order_id` may be one key or references, which only a person knows.
    ids = [name for name in own if words(name)[-1] in ID_WORDS]
    ids = [name for name in ids if len(words(name.removeprefix("after."))) == 1] or ids
    return ChangeFeed([own[ids[0]]] if len(ids) == 1 else [], order, *marked)


def _marker(
    db: sql.Connection, named: dict[str, ColumnDraft], has_order: bool
) -> tuple[ColumnDraft, str] | None:
    for name, column in named.items():
        if name in _FLAGS:
            return column, "= true" if column.settings["type"] == "boolean" else "= 'true'"
        if name in _DELETION_TIMES:
            return column, "IS NOT NULL"
    operation = named.get("__op") or (named.get("op") if has_order else None)
    others = f"text NOT IN ({sql.literals(_OPERATIONS)})"
    if operation and not Values(db, operation.relation).any(others):
        operation.settings["values"] = _OPERATIONS  # The samples may have no delete.
        return operation, "= 'd'"
    return None
