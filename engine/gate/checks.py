"""The rules of one field, as conditions under which a row fails."""

from collections.abc import Iterator

from driftdesk.engine.contract.model import FieldSpec
from driftdesk.engine.gate import casts
from driftdesk.engine.model.wording import shorten
from driftdesk.engine.read.records import LOCAL_TIMESTAMP, Cell, Fault, Kind
from driftdesk.engine.system.sql import literal, literals

_COMPARED_IN_TURN = 16


def typed(spec: FieldSpec, cell: Cell, plain: str | None = None) -> str:
    """Return SQL for the cell's value in the field's type, null if it is missing or invalid."""
    if cell.native and cell.native_type == spec.type:
        value = f"{cell.native}::{spec.sql_type}"
        finite = spec.type in ("number", "date", "timestamp")
        return f"CASE WHEN isfinite({value}) THEN {value} END" if finite else value
    if cell.native and (cell.native_type, spec.type) == ("number", "integer"):
        # One null is enough for pandas to make floats of a column of integers.
        number = cell.native
        return f"CASE WHEN {number} = trunc({number}) THEN try_cast({number} AS BIGINT) END"
    if (
        cell.native
        and cell.native_type == LOCAL_TIMESTAMP
        and spec.type == "timestamp"
        and spec.timezone
    ):
        return casts.in_zone(f"{cell.native}::TIMESTAMP", spec.timezone)
    valued = cell.kinds - {Kind.ABSENT, Kind.NULL}
    accepted = valued & casts.accepted_kinds(spec)
    if not accepted:
        return f"NULL::{spec.sql_type}"
    value = casts.cast(spec, cell.text, cell.kind, plain)
    if accepted == valued:
        return value
    right = " OR ".join(f"{cell.kind} = {kind}" for kind in sorted(accepted))
    return f"CASE WHEN {right} THEN {value} END"


def field_faults(name: str, spec: FieldSpec, cell: Cell, value: str) -> Iterator[Fault]:
    """Yield the ways in which a cell can break its field's rules.

    `value` is null after a failed cast, so no other rule is checked on such a cell.
    """

    def fault(condition: str, rule: str, message: str) -> Fault:
        return Fault(condition, name, rule, message, cell.text)

    if not spec.allows_absent and Kind.ABSENT in cell.kinds:
        yield fault(f"{cell.kind} = {Kind.ABSENT}", "absent", "must be present")
    if not spec.allows_null and Kind.NULL in cell.kinds:
        yield fault(f"{cell.kind} = {Kind.NULL}", "null", "must not be null")
    if spec.may_be_empty is False:
        empty = f"json_array_length({value}) = 0" if spec.type == "list" else f"{value} = ''"
        yield fault(empty, "empty", "must not be empty")
    if _can_be_mistyped(spec, cell):
        mistyped = f"{value} IS NULL AND {cell.kind} > {Kind.NULL}"
        yield fault(mistyped, "type", f"must be {casts.expectation(spec)}")
    filled = f" AND {value} <> ''" if spec.type == "string" and spec.may_be_empty else ""
    if spec.values is not None:
        outside = _outside(spec, value, list(dict.fromkeys(spec.values)))
        known = "its known values" if spec.sensitive else shorten(", ".join(spec.values), 80)
        yield fault(outside + filled, "values", f"must be one of {known}")
    if spec.min is not None:
        low = casts.constant(spec, spec.min)
        yield fault(f"{value} < {low}", "min", f"must be at least {spec.min}")
    if spec.max is not None:
        high = casts.constant(spec, spec.max)
        yield fault(f"{value} > {high}", "max", f"must be at most {spec.max}")
    if spec.pattern is not None:
        unmatched = f"NOT regexp_full_match({value}, {literal(spec.pattern)})"
        yield fault(unmatched + filled, "pattern", f"must match {spec.pattern}")


def _can_be_mistyped(spec: FieldSpec, cell: Cell) -> bool:
    if spec.type == "string":
        return bool(cell.kinds - casts.accepted_kinds(spec) - {Kind.ABSENT, Kind.NULL})
    is_native = cell.native and cell.native_type == spec.type
    return not (is_native and spec.type in ("integer", "boolean"))


def _outside(spec: FieldSpec, value: str, allowed: list[str]) -> str:
    """Return a SQL condition for a value that is not one of those allowed.

    It avoids IN, which DuckDB turns into a join: hundreds of those take minutes to plan.
    """
    if len(allowed) > _COMPARED_IN_TURN and spec.type == "string":
        if any("\0" in option for option in allowed):  # An ENUM takes only plain literals.
            return f"NOT list_contains([{literals(allowed)}], {value})"
        return f"{value} IS NOT NULL AND try_cast({value} AS ENUM({literals(allowed)})) IS NULL"
    others = [f"{value} <> {casts.constant(spec, option)}" for option in allowed]
    return " AND ".join(others) or f"{value} IS NOT NULL"
