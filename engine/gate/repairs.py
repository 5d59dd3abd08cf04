"""Repairs as SQL over a cell's text. What a repair gives is then validated like any other value."""

import math
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation

from driftdesk.engine.contract import expression
from driftdesk.engine.contract.coherence import expression_problem, zone_problem
from driftdesk.engine.contract.edits import field_spec
from driftdesk.engine.contract.model import NUMERIC, Contract, FieldSpec
from driftdesk.engine.gate import casts
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.fixes import Repair
from driftdesk.engine.read.records import Cell, Kind
from driftdesk.engine.system.sql import literal

_TYPES_FOR = {"scale": NUMERIC, "shift": ("timestamp",), "zone": ("timestamp",)}


def refuse_invalid(repair: Repair, contract: Contract) -> None:
    if problem := problem_with(repair, contract):
        raise DriftdeskError(f"Cannot {repair.describe()}: {problem}")


def problem_with(repair: Repair, contract: Contract) -> str | None:
    """Say why the repair cannot be applied under the contract, or return None if it can."""
    spec = field_spec(contract, repair.field)
    if spec.type not in _TYPES_FOR.get(repair.op, (spec.type,)):
        return f"{repair.field} has the type {spec.type}. Use a SQL expression instead."
    if repair.where and (problem := expression_problem(contract, repair.where, wanted="BOOLEAN")):
        return problem
    match repair.op:
        case "scale" if not _amount(repair.argument):
            return "the factor must be a number other than zero, such as 100, 0.01 or 1/60."
        case "shift" if not 0 < abs(_amount(repair.argument)) < 1e6:
            return "the hours must be a number other than zero, such as -5 or 5.5."
        case "zone":
            return zone_problem(repair.argument)
        case "sql":
            return expression_problem(contract, repair.argument)
        case "swap" if field_spec(contract, repair.argument) is spec:
            return "name two different fields."
    return None


def _amount(text: str) -> float:
    """Parse a number or a fraction such as 1/60. Returns zero for any other text."""
    top, _, bottom = text.partition("/")
    try:
        amount = float(Decimal(top) / Decimal(bottom or 1))
    except (InvalidOperation, ZeroDivisionError):
        return 0
    return amount if math.isfinite(amount) else 0


def fields_read(repair: Repair, contract: Contract) -> list[str]:
    """List the fields that the repair's SQL and its `where` condition read."""
    texts = [repair.where, repair.argument if repair.op == "sql" else None]
    return [name for text in texts if text for name in expression.fields_in(text, contract.fields)]


def fields_changed(repair: Repair) -> list[str]:
    return [repair.field, repair.argument] if repair.op == "swap" else [repair.field]


def same_change(one: Repair, other: Repair) -> bool:
    """Say whether two repairs make the same change, whichever rows they are for."""
    if (one.op, {*fields_changed(one)}) != (other.op, {*fields_changed(other)}):
        return False
    if one.op in ("scale", "shift"):
        return _amount(one.argument) == _amount(other.argument)
    return one.op == "swap" or one.argument == other.argument


def loose_value(spec: FieldSpec, cell: Cell) -> str:
    """Return SQL for the value that a repair sees: `12.34` is a number even in an integer field."""
    if spec.type in ("integer", "decimal"):
        scale = max(spec.scale or 0, min(9, 38 - (spec.precision or 19) + (spec.scale or 0)))
        return f"try_cast({cell.text} AS DECIMAL(38,{scale}))"
    if spec.type == "timestamp":
        spec = spec.model_copy(update={"timezone": spec.timezone or "UTC"})
    return casts.cast(spec, cell.text, cell.kind)


def result(repair: Repair, spec: FieldSpec, cell: Cell, loose: Mapping[str, str]) -> str:
    """Return SQL for the repaired text in a list of one, or null if the repair fails on a row."""
    match repair.op:
        case "set":
            return f"[{literal(repair.argument)}]"
        case "sql":
            value = expression.bind(repair.argument, loose)
            text = f"""CASE WHEN typeof({value}) IN ('DOUBLE', 'FLOAT')
                THEN printf('%.15g', try_cast({value}::VARCHAR AS DOUBLE))
                ELSE {value}::VARCHAR END"""
            return f"try([{_rounded(text, spec) if repair.round else text}])"
        case "scale":
            text = _scaled(cell.text, _amount(repair.argument))
            text = _rounded(text, spec) if repair.round else text
        case "shift":
            micros = round(_amount(repair.argument) * 3_600_000_000)
            text = f"make_timestamptz(epoch_us({casts.timestamp(spec, cell.text)}) + {micros})"
        case _:
            zoned = spec.model_copy(update={"timezone": repair.argument})
            text = casts.timestamp(zoned, cell.text)
    # What cannot be read stays as it came, for the type rule to report.
    return f"[coalesce(({text})::VARCHAR, {cell.text})]"


def _scaled(text: str, factor: float) -> str:
    product = f"printf('%.15g', try_cast({text} AS DOUBLE) * {factor!r}::DOUBLE)"
    power = round(math.log10(abs(factor)))
    if factor != 10.0**power:
        return f"CASE WHEN regexp_full_match({text}, '{casts.NUMBER}') THEN {product} END"
    # Moving the point is exact at any length, where a double keeps 15 digits.
    return f"""CASE WHEN NOT regexp_full_match({text}, '{casts.NUMBER}') THEN NULL
        WHEN strlen({text}) <= 15 OR regexp_matches({text}, '[eE]') THEN {product}
        ELSE trim({text}) || 'e{power}' END"""


def _rounded(text: str, spec: FieldSpec) -> str:
    return f"try_cast({text} AS DECIMAL(38,{spec.scale or 0}))::VARCHAR"


def kind_of(text: str, otherwise: str) -> str:
    """Return SQL for the kind of a repaired cell. `otherwise` is its kind before the repair."""
    return f"""CASE WHEN {text} IS NOT NULL THEN {Kind.TEXT}
        WHEN {otherwise} = {Kind.ABSENT} THEN {Kind.ABSENT} ELSE {Kind.NULL} END"""
