"""What the rows of a change feed say besides their values: order, deletes and unchanged fields."""

from collections.abc import Iterable, Mapping, Sequence

from driftdesk.engine.contract import expression
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.keys import value_of
from driftdesk.engine.read.records import Cell, Fault, Kind
from driftdesk.engine.system.sql import literal, literals

_PLACEHOLDER = "__debezium_unavailable_value"
# Debezium sends it as it is for text, inside JSON for a list, and in base 64 for bytes.
_PLACEHOLDERS = (
    _PLACEHOLDER,
    f'"{_PLACEHOLDER}"',
    f'["{_PLACEHOLDER}"]',
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
)
_WIDEST_ORDER = 64


def identifying(contract: Contract) -> list[str]:
    """List the fields that every change must have: its key and its order."""
    return [*contract.key, *filter(None, [contract.order_by])]


def is_delete(contract: Contract, columns: Mapping[str, str]) -> str:
    """Return a SQL condition for a row that removes its key."""
    if not contract.delete_when:
        return "false"
    values = {name: value_of(contract, name, columns) for name in contract.fields}
    return f"coalesce(try({expression.bind(contract.delete_when, values)}), false)"


def is_placeholder(cell: Cell) -> str | None:
    """Return a SQL condition for Debezium's mark of an unchanged value, if the cell can hold it."""
    if not cell.kinds & {Kind.TEXT, Kind.STRING, Kind.LIST}:
        return None
    spelled = " OR ".join(f"{cell.text} = {literal(text)}" for text in _PLACEHOLDERS)
    return f"coalesce({spelled}, false)"


def until_answered(
    contract: Contract, cells: Mapping[str, Cell], unread: Sequence[str], unchanged: dict[str, str]
) -> dict[str, str]:
    """Let an absent field count as `unchanged` until `on_absent` is set, so that none is erased."""
    if contract.on_absent or not (contract.key and contract.on_repeat == "latest"):
        return unchanged
    return unchanged | {
        name: f"({cell.kind} = {Kind.ABSENT} OR {unchanged.get(name, 'false')})"
        for name, cell in cells.items()
        if Kind.ABSENT in cell.kinds and name not in (*unread, *identifying(contract))
    }


def order_of(contract: Contract, value: str) -> str:
    """Return SQL that sorts as the value of `order_by` means, and is null if that is not known.

    Text is a number, a Postgres log position, a time, or a long id of one width such as a ULID.
    """
    if not contract.order_by or contract.fields[contract.order_by].type != "string":
        return value

    def padded(text: str, width: int = _WIDEST_ORDER) -> str:
        return f"lpad({text}, {width}, '0')"

    whole, fraction = (f"split_part({value}, '.', {part})" for part in (1, 2))
    high, low = (padded(f"upper(split_part({value}, '/', {part}))", 8) for part in (1, 2))
    moment = f"epoch_us(try_cast({value} AS TIMESTAMPTZ))::VARCHAR"
    nanos = rf"rtrim(regexp_extract({value}, '\.\d{{6}}(\d+)', 1), '0')"
    return f"""CASE WHEN regexp_full_match({value}, '\\d{{1,{_WIDEST_ORDER}}}(\\.\\d+)?')
            THEN {padded(whole)} || rtrim({fraction}, '0')
        WHEN regexp_full_match({value}, '[[:xdigit:]]{{1,8}}/[[:xdigit:]]{{1,8}}')
            THEN {high} || {low}
        WHEN regexp_matches({value}, '^\\d{{4}}-\\d\\d-\\d\\d') THEN {padded(moment)} || {nanos}
        WHEN regexp_full_match({value}, '[[:alnum:]:-]{{16,{_WIDEST_ORDER}}}')
            THEN {padded(value)} END"""


def order_faults(
    contract: Contract, cells: Mapping[str, Cell], values: Mapping[str, str]
) -> list[Fault]:
    """Return the fault of a row whose place among the changes to its key cannot be known."""
    if not (name := contract.order_by):
        return []
    spec, cell = contract.fields[name], cells[name]
    message = "must have a value, as it puts the changes in order"
    # A value of the wrong type, or none in a required field, already has its own reason.
    unknown = [
        *([f"{cell.kind} = {Kind.ABSENT}"] if spec.allows_absent else []),
        *([f"{cell.kind} = {Kind.NULL}"] if spec.allows_null else []),
    ]
    if spec.type == "string":
        unknown.append(
            f"({values[name]} IS NOT NULL AND {order_of(contract, values[name])} IS NULL)"
        )
        message = "must be a number, a time or a log position, as it puts the changes in order"
    return [Fault(" OR ".join(unknown), name, "order", message, cell.text)] if unknown else []


def speaks_of(contract: Contract, fields: Iterable[str]) -> str:
    """Return a condition for the validated rows that leave none of these fields as they were.

    An update that says nothing of a field has nothing for a check of that field to miss.
    """
    if not (contract.key and contract.on_repeat == "latest"):
        return "true"
    return f"list_has_any(_unchanged, [{literals(fields)}]::VARCHAR[]) IS NOT true"


def names_where(conditions: Mapping[str, str]) -> str:
    """Return SQL for the list of the names whose condition holds, or null if none does."""
    if not conditions:
        return "NULL::VARCHAR[]"
    names = ", ".join(
        f"CASE WHEN {met} THEN {literal(name)} END" for name, met in conditions.items()
    )
    return f"""CASE WHEN {" OR ".join(conditions.values())}
        THEN list_filter([{names}], lambda name: name IS NOT NULL) END"""
