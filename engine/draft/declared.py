"""Putting what a table's database declares in the place of what its samples only suggest."""

import math
import re
from typing import Any

from driftdesk.engine.contract.model import NUMERIC
from driftdesk.engine.draft.columns import ColumnDraft
from driftdesk.engine.draft.keys import KeyDraft
from driftdesk.engine.inputs.table_catalog import Column, Declared, Limit
from driftdesk.engine.system import sql

_TEXT_TYPES = ("text", "varchar", "character varying")


def declared_key(declared: Declared, columns: list[ColumnDraft]) -> KeyDraft | None:
    """Return the table's own key, if the draft has a field for each of its columns."""
    drafted = {column.name for column in columns}
    key = [name for name in declared.key if name in drafted]
    if key and key == declared.key:
        return KeyDraft(key)
    if key and {*declared.key} - drafted == {declared.batch_column}:
        return KeyDraft(key, f"the table's own key includes {declared.batch_column}")
    return None


def follow_declared(
    declared: Declared, columns: list[ColumnDraft], names: dict[str, str], rows: int
) -> dict[str, str]:
    """Give the columns their declared settings, and return the rules for what no setting says.

    `names` has the field of each column, and `rows` is how many the samples have.
    """
    rules = {}
    for column in columns:
        if written := declared.written.get(column.name):
            _follow_schema(column, written)
        if not (own := declared.columns.get(column.name)):
            continue
        settings, field = column.settings, names[column.name]
        limits = [limit for limit in declared.limits if limit.column == column.name]
        if allowed := _allowed_values(own, limits):
            if own.labels or own.type.lower().startswith(_TEXT_TYPES):
                for setting in settings.keys() - {"type", "required", "sensitive"}:
                    del settings[setting]
                settings["type"] = "string"  # Labels that look like numbers are still labels.
            if settings["type"] in ("string", "integer"):
                settings["values"], column.guess.notes[:] = allowed, []
        # Text that the draft reads as null, such as N/A, would break the rule.
        if own.not_null and column.filled == rows:
            settings["required"] = True
        for limit in limits if settings["type"] in NUMERIC else ():
            if limit.operator != "IN" and (rule := _bounded(column, field, limit)):
                side = "above" if limit.operator == ">" else "below"
                rules[re.sub(r"\W", "_", f"{field}_{side}_{limit.constants[0]}")] = rule
    return rules


def _follow_schema(column: ColumnDraft, written: dict[str, Any]) -> None:
    """Let in all that the producer's schema allows, however little of it the samples show."""
    settings = column.settings
    if not column.filled or "values" in written or written["type"] in ("decimal", "number"):
        for setting in settings.keys() - {"type", "required", "sensitive"}:
            del settings[setting]
        settings |= {
            n: written[n] for n in ("type", "precision", "scale", "values") if n in written
        }
        column.guess.notes.clear()
    if written.get("required") and column.filled:
        settings["required"] = True
    elif written.get("nullable") is not False:
        settings.pop("required", None)


def _allowed_values(column: Column, limits: list[Limit]) -> list[str]:
    """Return the values that the column's enum and all of its checks allow, if any lists them."""
    lists = [limit.constants for limit in limits if limit.operator == "IN"]
    if column.labels:
        lists.append(column.labels)
    if not lists:
        return []
    return [value for value in lists[0] if all(value in other for other in lists)]


def _bounded(column: ColumnDraft, field: str, limit: Limit) -> str | None:
    """Set `min` or `max`, or return a rule where the limit itself is not allowed."""
    settings, [text] = column.settings, limit.constants
    bound, is_lower = float(text) if "." in text else int(text), limit.operator[0] == ">"
    strict = "=" not in limit.operator
    if settings["type"] == "integer" and is_lower:
        bound = math.floor(bound) + 1 if strict else math.ceil(bound)
    elif settings["type"] == "integer":
        bound = math.ceil(bound) - 1 if strict else math.floor(bound)
    elif strict:
        return f"{sql.ident(field)} {limit.operator} {text}"
    setting, tighter = ("min", max) if is_lower else ("max", min)
    settings[setting] = tighter(bound, settings.get(setting, bound))
    return None
