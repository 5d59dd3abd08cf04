"""The columns of a landing table, which gathers those of every version of its contract."""

from collections.abc import Iterable

from driftdesk.engine.contract.model import Contract, FieldSpec
from driftdesk.engine.system.sql import ident

OWN_COLUMNS = {"_batch": "VARCHAR", "_row": "BIGINT", "_commit": "BIGINT", "_key_hash": "BIGINT"}


def named_columns(contract: Contract) -> dict[str, str]:
    return {name: ident(name) for name in contract.fields}


def columns_after(versions: Iterable[Contract]) -> dict[str, FieldSpec]:
    """The landing columns after these versions. A field that leaves the contract keeps its own."""
    columns: dict[str, tuple[str, FieldSpec]] = {}
    for contract in versions:
        for name, spec in contract.fields.items():
            _, before = columns.get(name.lower(), (name, spec))
            columns[name.lower()] = name, spec.model_copy(update={"unit": spec.unit or before.unit})
    return dict(columns.values())


def key_types(contract: Contract) -> list[tuple[str, str]]:
    return [(name, contract.fields[name].sql_type) for name in contract.key]
