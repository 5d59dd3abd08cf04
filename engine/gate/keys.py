"""A row's key as SQL: its text, and a hash that is the same in every DuckDB version."""

from collections.abc import Mapping

from driftdesk.engine.contract.model import Contract, FieldSpec
from driftdesk.engine.system.sql import literal


def key_text(contract: Contract, columns: Mapping[str, str]) -> str:
    """Return SQL for a row's key as text, in which null, absent and empty parts are equal."""
    parts = [
        _part(contract.fields[name], value_of(contract, name, columns)) for name in contract.key
    ]
    return parts[0] if len(parts) == 1 else f"to_json([{', '.join(parts)}])::VARCHAR"


def key_hash(contract: Contract, columns: Mapping[str, str]) -> str:
    """Return SQL for a 64-bit hash of a row's key, or null if the contract has no key."""
    if not contract.key:
        return "NULL::BIGINT"
    if [contract.fields[name].type for name in contract.key] == ["integer"]:
        # Kept in order, so that a look-up of rising keys skips nearly all of the table.
        return f"coalesce({value_of(contract, contract.key[0], columns)}, 0)::BIGINT"
    return f"(md5_number_lower({key_text(contract, columns)}) >> 1)::BIGINT"


def is_empty(contract: Contract, columns: Mapping[str, str]) -> str:
    """Return a SQL condition for a key in which no part has a value."""
    parts = [
        _part(contract.fields[name], value_of(contract, name, columns)) for name in contract.key
    ]
    return f"({' || '.join(parts)} = '')"


def in_repeated_hour(contract: Contract, columns: Mapping[str, str]) -> str:
    """Return a SQL condition for a key with a local time that comes twice as clocks go back."""
    twice = ["false"]
    for name in contract.key:
        if (zone := contract.fields[name].timezone) and zone != "UTC":
            moment = f"epoch_us({value_of(contract, name, columns)})"
            own, before, after = (
                f"timezone({literal(zone)}, make_timestamptz({moment} + {hours * 3_600_000_000}))"
                for hours in (0, -1, 1)
            )
            twice.append(f"coalesce({own} IN ({before}, {after}), false)")
    return f"({' OR '.join(twice)})"


def value_of(contract: Contract, field: str, columns: Mapping[str, str]) -> str:
    """Return SQL for a field's value, falling back on the columns of its aliases.

    Rows that landed before a field was renamed have their value under the old name.
    """
    spec = contract.fields[field]
    earlier = [f"try_cast({columns[n]} AS {spec.sql_type})" for n in spec.aliases if n in columns]
    return f"coalesce({', '.join([columns[field], *earlier])})" if earlier else columns[field]


def _part(spec: FieldSpec, column: str) -> str:
    if spec.type == "timestamp":
        column = f"make_timestamp(epoch_us({column}))"
    return f"coalesce({column}::VARCHAR, '')"
