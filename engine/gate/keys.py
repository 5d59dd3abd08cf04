"""A row's key as SQL: its text, and a hash that is the same in every DuckDB version."""

from collections.abc import Mapping

from driftdesk.engine.contract.model import Contract, FieldSpec


def key_text(contract: Contract, columns: Mapping[str, str]) -> str:
    """Null, absent and empty parts all compare equal."""
    parts = [_part(contract.fields[name], columns[name]) for name in contract.key]
    return parts[0] if len(parts) == 1 else f"to_json([{', '.join(parts)}])::VARCHAR"


def key_hash(contract: Contract, columns: Mapping[str, str]) -> str:
    if not contract.key:
        return "NULL::BIGINT"
    if [contract.fields[name].type for name in contract.key] == ["integer"]:
        # Kept in order, so that a look-up of rising keys skips nearly all of the table.
        return f"coalesce({columns[contract.key[0]]}, 0)::BIGINT"
    return f"(md5_number_lower({key_text(contract, columns)}) >> 1)::BIGINT"


def _part(spec: FieldSpec, column: str) -> str:
    if spec.type == "timestamp":
        column = f"make_timestamp(epoch_us({column}))"
    return f"coalesce({column}::VARCHAR, '')"
