"""A contract and a file's layout, compiled to the one query that validates every record.

The query's result has the same columns for every format:

    _row             the line the record starts on
    _parsed          false for a record with no values to measure: a malformed one, or a delete
    k0.., f0..       each field's Kind and typed value, in the contract's order
    r0..             each row rule's Verdict
    _elements        only with list elements: their reasons, null unless one fails
    _reasons         null unless the row fails, as are its `_raw` bytes and readable `_payload`
    _key_hash        null where the contract has no key
    _unchanged       null unless the row is a change that leaves these fields as they were
    _sent            null unless a repair changed a row with a key: the values that it replaced
    _hash            equal for rows that are the same in every cell
    _texts           null unless the row may be sampled: every cell, the undeclared ones last
    _kinds           likewise, for the undeclared ones
    _structure       null unless the record may have fields that were not extracted
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from driftdesk.engine.contract import expression
from driftdesk.engine.contract.model import Contract, Rule
from driftdesk.engine.gate import casts, changes, repeated_hour
from driftdesk.engine.gate import cells as field_cells
from driftdesk.engine.gate.checks import field_faults, typed
from driftdesk.engine.gate.elements import element_faults
from driftdesk.engine.gate.keys import key_hash
from driftdesk.engine.gate.matching import columns_of
from driftdesk.engine.model.fixes import Repair
from driftdesk.engine.read.records import Cell, Fault, Kind, Records
from driftdesk.engine.system.sql import literal

REASONS = "STRUCT(field VARCHAR, rule VARCHAR, value VARCHAR, message VARCHAR)[]"
_WORDS = '[{"field": "VARCHAR", "rule": "VARCHAR", "value": "INTEGER", "message": "VARCHAR"}]'
LONGEST_VALUE = 1000
PRIORITY = "(hash(_row) >> 11) / 9007199254740992"
"""A seeded number from 0 to 1 for each row. The lowest ones are sampled."""


class Verdict(IntEnum):
    PASSED = 0
    FAILED = 1
    UNKNOWN = 2
    """A field that the rule reads is null or unreadable."""
    ERROR = 3


@dataclass(frozen=True)
class Compiled:
    query: str
    undeclared: list[str]
    copies: dict[str, str]
    """The value columns that are a column of the records, but for a plain cast to their type."""


def value_columns(contract: Contract) -> dict[str, str]:
    """Map each field to the column that holds its typed value in the query's result."""
    return {name: f"f{index}" for index, name in enumerate(contract.fields)}


def compile_gate(
    contract: Contract,
    repairs: Sequence[Repair],
    records: Records,
    source: str,
    *,
    unread: Sequence[str] = (),
    first_row: int = 0,
    sample_size: int = 0,
    fewest_lines: int = 0,
    passing_on: Sequence[str] = (),
) -> Compiled:
    """Build the query that validates the records in `source`.

    `first_row` is added to each line number. About `sample_size` rows are marked for the sample, in
    a file of at least `fewest_lines` lines. `passing_on` names columns to pass through.
    """
    layout = records.layout()
    untyped = layout.untyped
    columns = columns_of(contract, records)
    taken = {column for names in columns.values() for column in names}
    undeclared = [name for name in records.cells if name not in taken]

    query = field_cells.Layers([list(layer) for layer in records.layers])
    found = {name: [records.cells[c] for c in names] for name, names in columns.items()}
    cells = field_cells.field_cells(contract, found, layout, query)
    placed = repeated_hour.placed_cells(contract, repairs, records, cells)
    cells |= placed
    nulling = [Repair(op="sql", field=name, argument="NULL") for name in unread]
    faults = [*records.faults, *field_cells.apply_repairs(contract, cells, nulling, query)]
    unchanged = field_cells.left_unchanged(contract, cells, unread, query)
    as_sent = dict(cells)
    faults += field_cells.apply_repairs(contract, cells, repairs, query)
    faults += repeated_hour.unplaced_faults(contract, [*nulling, *repairs], placed, cells)
    others = [field_cells.nulled(contract, None, records.cells[n], untyped) for n in undeclared]

    query.begin()
    plain = {
        name: query.add(cast)
        for name, spec in contract.fields.items()
        if not cells[name].native and (cast := casts.unchecked(spec, cells[name].text))
    }
    query.begin()
    values = value_columns(contract)
    query.add(records.fault, "_unsound")
    for name, spec in contract.fields.items():
        query.add(typed(spec, cells[name], plain.get(name)), values[name])
        own = field_faults(name, spec, cells[name], values[name])
        if name in unchanged:
            unchanged[name] = f"({unchanged[name]} AND {cells[name].kind} <= {Kind.NULL})"
        faults += [_unless(unchanged.get(name), fault) for fault in own]
    faults += changes.order_faults(contract, cells, values)
    query.begin()
    faults += _rule_faults(contract, cells, unchanged, query)
    in_lists = element_faults(contract, values, query)
    faults += [f for f in in_lists if contract.elements[f.field or ""].on_fail == "quarantine"]
    unchanged = changes.until_answered(contract, cells, unread, unchanged)
    parsed = "_unsound IS NULL"
    # Each way to delete a key, with the fields that such a row must still have.
    deleting = {records.deletes: contract.key} if records.deletes else {}
    if contract.delete_when:
        deleting[changes.is_delete(contract, values)] = changes.identifying(contract)
    for condition, needed in deleting.items():
        deletes = query.add(condition)
        parsed += f" AND NOT {deletes}"
        faults = [
            fault
            if fault in records.faults or (fault.field in needed and ":" not in fault.rule)
            else _unless(deletes, fault)
            for fault in faults
        ]
    query.begin()
    failed = " OR ".join(["_unsound IS NOT NULL", *(f"({fault.condition})" for fault in faults)])
    query.add(f"CASE WHEN {failed} THEN true ELSE false END", "_bad")
    priority = PRIORITY.replace("_row", f"_row + {first_row}")
    query.add(f"{priority} * greatest(_row, {fewest_lines}) < {sample_size}", "_sampled")

    query.begin()
    all_cells = [*cells.values(), *others]
    texts = ", ".join(cell.text for cell in all_cells)
    content = [*values.values(), *(cell.native or cell.text for cell in others)]
    selected = [
        f"_row + {first_row} AS _row",
        f"{parsed} AS _parsed",
        *(f"({cell.kind})::UTINYINT AS k{index}" for index, cell in enumerate(cells.values())),
        *values.values(),
        *(f"r{index}" for index in range(len(contract.rules))),
        *([f"{_element_reasons(in_lists, query)} AS _elements"] if contract.elements else []),
        f"{_reasons(faults, '_bad', query, records.place)} AS _reasons",
        f"CASE WHEN _bad THEN {records.raw} END AS _raw",
        f"CASE WHEN _bad THEN {records.payload} END AS _payload",
        f"{key_hash(contract, values)} AS _key_hash",
        f"{changes.names_where(unchanged)} AS _unchanged",
        f"{_replaced_values(contract, as_sent, cells)} AS _sent",
        f"CASE WHEN _bad THEN hash({texts}) ELSE hash({', '.join(content)}) END AS _hash",
        f"CASE WHEN _sampled THEN [{texts}] END AS _texts",
        f"CASE WHEN _sampled THEN [{', '.join(c.kind for c in others)}]::UTINYINT[] END AS _kinds",
        f"({records.structure})::VARCHAR AS _structure",
        *passing_on,
    ]
    given = set(records.schema.names)
    copies = {
        values[name]: origin
        for name, spec in contract.fields.items()
        if (origin := query.origin(values[name]).removesuffix(f"::{spec.sql_type}")) in given
    }
    return Compiled(f"SELECT {', '.join(selected)} FROM {query.over(source)}", undeclared, copies)


def _unless(excuse: str | None, fault: Fault) -> Fault:
    return replace(fault, condition=f"NOT {excuse} AND ({fault.condition})") if excuse else fault


def _replaced_values(contract: Contract, before: dict[str, Cell], after: dict[str, Cell]) -> str:
    """Return SQL for what the repaired fields were, by which a row is known if it comes again."""
    values = value_columns(contract)
    sent = {
        name: typed(spec, before[name])
        for name, spec in contract.fields.items()
        if contract.key and before[name] != after[name]
    }
    if not sent:
        return "NULL::MAP(VARCHAR, VARCHAR)"
    differs = " OR ".join(f"({value}) IS DISTINCT FROM {values[n]}" for n, value in sent.items())
    pairs = ", ".join(f"{literal(name)}: ({value})::VARCHAR" for name, value in sent.items())
    return f"CASE WHEN {differs} THEN MAP {{{pairs}}} END"


def _rule_faults(
    contract: Contract, cells: dict[str, Cell], unchanged: dict[str, str], query: field_cells.Layers
) -> list[Fault]:
    """Add each row rule's verdict to the query, and return the faults that quarantine a row.

    A row that leaves one of a rule's fields `unchanged` gets its verdict once that value is known.
    """
    values = value_columns(contract)
    faults = []
    for index, (name, rule) in enumerate(contract.rules.items()):
        read = expression.fields_in(rule.check, values)
        unreadable = " OR ".join(
            ["false", *(f"({values[n]} IS NULL AND {cells[n].kind} > {Kind.NULL})" for n in read)]
        )
        unreadable += "".join(f" OR {unchanged[n]}" for n in read if n in unchanged)
        verdict = verdict_of(rule, values)
        query.add(
            f"CASE WHEN {unreadable} THEN {Verdict.UNKNOWN} ELSE {verdict} END::UTINYINT",
            f"r{index}",
        )
        field = read[0] if read else None
        faults += rule_faults(
            name, rule, f"r{index}", field, cells[field].text if field else "NULL"
        )
    return faults


def verdict_of(rule: Rule, values: Mapping[str, str]) -> str:
    """Return SQL for a row rule's Verdict on these values."""
    verdict = f"""CASE {expression.bind(rule.check, values)} WHEN true THEN {Verdict.PASSED}
        WHEN false THEN {Verdict.FAILED} ELSE {Verdict.UNKNOWN} END"""
    return f"coalesce(try({verdict}), {Verdict.ERROR})"


def rule_faults(name: str, rule: Rule, verdict: str, field: str | None, value: str) -> list[Fault]:
    """Return the faults for which a rule quarantines a row, shown with one field's value."""
    if rule.on_fail != "quarantine":
        return []
    outcomes = {Verdict.FAILED: "must satisfy", Verdict.ERROR: "could not be tested for"}
    return [
        Fault(f"{verdict} = {outcome}", field, f"rule:{name}", f"{verb} {rule.check}", value)
        for outcome, verb in outcomes.items()
    ]


def _reasons(faults: list[Fault], when: str, query: field_cells.Layers, place: str = "NULL") -> str:
    """Return SQL for the list of reasons why a row fails, null unless `when` holds.

    The words are looked up by number, as a struct for each fault is slow to plan and to run.
    """
    places = {value: n for n, value in enumerate(dict.fromkeys(f.value for f in faults), 1)}
    texts = ", ".join(f"({value})::VARCHAR" for value in places)
    values = query.add(f"CASE WHEN {when} AND _unsound IS NULL THEN [{texts}]::VARCHAR[] END")
    words = json.dumps(
        [
            {"field": f.field, "rule": f.rule, "value": places[f.value], "message": f.message}
            for f in faults
        ]
    )
    conditions = f"[{', '.join(fault.condition for fault in faults)}]::BOOLEAN[]"
    numbered = f"list_transform({conditions}, lambda met, n: CASE WHEN met THEN n END)"
    found = f"""list_select(from_json({literal(words)}, '{_WORDS}'),
        list_filter({numbered}, lambda n: n IS NOT NULL))"""
    entry = f"""{{field: r.field, rule: r.rule, value: left({values}[r.value], {LONGEST_VALUE}),
        message: r.message}}"""
    return f"""CASE WHEN {when} THEN CASE WHEN _unsound IS NOT NULL
        THEN [{reason(None, "malformed", place, "_unsound")}]
        ELSE list_transform({found}, lambda r: {entry}) END END"""


def _element_reasons(faults: list[Fault], query: field_cells.Layers) -> str:
    failed = " OR ".join(fault.condition for fault in faults)
    return _reasons(faults, f"_unsound IS NULL AND ({failed})", query)


def reason(field: str | None, rule: str, value: str, message: str) -> str:
    """Return SQL for one entry of `_reasons`. The value and the message are SQL too."""
    name = literal(field) if field else "NULL::VARCHAR"
    return (
        f"{{field: {name}, rule: {literal(rule)},"
        f" value: left(({value})::VARCHAR, {LONGEST_VALUE}), message: {message}}}"
    )
