"""Elements of lists, such as `lines[].sku`, checked by the same rules as any field."""

from dataclasses import replace

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import EACH, Contract, list_of
from driftdesk.engine.gate.cells import Layers, nulled
from driftdesk.engine.gate.checks import field_faults, typed
from driftdesk.engine.read.records import Cell, Fault, Kind
from driftdesk.engine.system.sql import literal

_KINDS = frozenset(Kind) - {Kind.TEXT, Kind.TIME, Kind.BINARY}
_KIND = f"""CASE json_type(j) WHEN 'NULL' THEN {Kind.NULL}
    WHEN 'VARCHAR' THEN CASE WHEN (j ->> '$') = '' THEN {Kind.EMPTY} ELSE {Kind.STRING} END
    WHEN 'BIGINT' THEN {Kind.INTEGER} WHEN 'UBIGINT' THEN {Kind.INTEGER}
    WHEN 'DOUBLE' THEN {Kind.NUMBER} WHEN 'BOOLEAN' THEN {Kind.BOOLEAN}
    WHEN 'ARRAY' THEN {Kind.LIST} WHEN 'OBJECT' THEN {Kind.OBJECT} ELSE {Kind.ABSENT} END"""


def element_faults(contract: Contract, values: dict[str, str], query: Layers) -> list[Fault]:
    """Return the ways in which a row can fail through the elements of its lists.

    A row fails if any element does, and the value reported is that of the first to fail.
    """
    # The elements share their layers, as DuckDB limits how deeply selects can nest.
    first = len(query.layers)
    faults = []
    for name in contract.elements:
        own = Layers(named=query.named)
        faults += _faults(contract, name, values[list_of(name)], own)
        query.named = own.named
        for depth, columns in enumerate(own.layers, first):
            if depth == len(query.layers):
                query.begin()
            query.layers[depth] += columns
    return faults


def _faults(contract: Contract, name: str, holder: str, query: Layers) -> list[Fault]:
    def add_layer(sql: str) -> str:
        query.begin()
        return query.add(sql)

    def any_of(items: str, fault: Fault) -> Fault:
        failing = f"list_filter({items}, lambda c: {fault.condition})"
        value = f"list_transform({failing}, lambda c: {fault.value})[1]"
        return replace(fault, condition=f"len({failing}) > 0", value=value)

    faults = []
    items = add_layer(f"json_extract({holder}, '$[*]')")
    for key in _steps(name):
        shape, noun = ("ARRAY", "a list") if key is None else ("OBJECT", "an object")
        misshapen = f"json_type(c) NOT IN ('{shape}', 'NULL')"
        faults.append(any_of(items, Fault(misshapen, name, "type", f"must be inside {noun}", "c")))
        if key is None:
            inner = "coalesce(json_extract(j, '$[*]'), [])"
            items = add_layer(f"flatten(list_transform({items}, lambda j: {inner}))")
        else:
            pointer = literal("/" + key.replace("~", "~0").replace("/", "~1"))
            sound = f"list_filter({items}, lambda c: ({misshapen}) IS NOT true)"
            items = add_layer(f"list_transform({sound}, lambda j: json_extract(j, {pointer}))")

    spec = contract.elements[name]
    cell = Cell("c.text", "c.kind", _KINDS)
    items = add_layer(f"list_transform({items}, lambda j: {{text: j ->> '$', kind: {_KIND}}})")
    if contract.tokens_for_null(name):
        read = nulled(contract, name, cell, untyped=False)
        items = add_layer(
            f"list_transform({items}, lambda c: {{text: {read.text}, kind: {read.kind}}})"
        )
    whole = f"{{text: c.text, kind: c.kind, value: {typed(spec, cell)}}}"
    items = add_layer(f"list_transform({items}, lambda c: {whole})")
    return faults + [any_of(items, fault) for fault in field_faults(name, spec, cell, "c.value")]


def _steps(name: str) -> list[str | None]:
    """List the keys from an item of the outermost list to the element. None enters a list."""
    steps: list[str | None] = []
    for part in name.split(EACH)[1:]:
        steps += [None, *paths.split(part)[1:]]
    return steps[1:]
