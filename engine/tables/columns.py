"""The columns of a landing table, which gathers those of every version of its contract."""

from collections.abc import Iterable

from driftdesk.engine.contract.model import Contract, FieldSpec
from driftdesk.engine.system.sql import ident

OWN_COLUMNS = {"_batch": "VARCHAR", "_row": "BIGINT", "_commit": "BIGINT", "_key_hash": "BIGINT"}


def named_columns(*versions: Contract) -> dict[str, str]:
    """Map each field of these versions to its quoted column name."""
    return {name: ident(name) for name in columns_after(versions)}


def columns_after(versions: Iterable[Contract]) -> dict[str, FieldSpec]:
    """Return the landing columns after these versions. A removed field keeps its column."""
    columns: dict[str, tuple[str, FieldSpec]] = {}
    for contract in versions:
        for name, spec in contract.fields.items():
            _, before = columns.get(name.lower(), (name, spec))
            columns[name.lower()] = name, spec.model_copy(update={"unit": spec.unit or before.unit})
    return dict(columns.values())


def key_types(contract: Contract) -> list[tuple[str, str, list[str]]]:
    """Return all that the key's hash depends on: each part's name, type and aliases."""
    specs = {name: contract.fields[name] for name in contract.key}
    return [(name, spec.sql_type, spec.aliases) for name, spec in specs.items()]


def spoiled(column: str, old: FieldSpec, new: FieldSpec) -> str:
    """Return a SQL condition for values of the old field that the new one would alter."""
    back = f"try_cast(try_cast({column} AS {new.sql_type}) AS {old.sql_type})"
    return f"{back} IS DISTINCT FROM {column}" if _widens(old, new) else f"{column} IS NOT NULL"


def _widens(old: FieldSpec, new: FieldSpec) -> bool:
    if old.unit and new.unit and old.unit != new.unit:
        return False
    if old.type == new.type == "decimal":
        digits = (new.precision or 38) >= (old.precision or 38)
        return digits and (new.scale or 0) >= (old.scale or 0)
    widenings = {("integer", "decimal"), ("integer", "number"), ("list", "json")}
    return old.type == new.type or (old.type, new.type) in widenings
