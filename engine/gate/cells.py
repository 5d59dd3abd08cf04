"""From a file's cells to the contract's: aliases, null tokens, maps and repairs, in that order."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from driftdesk.engine.contract import expression
from driftdesk.engine.contract.model import NUMERIC, Contract, NumberFormat, ThousandsMark
from driftdesk.engine.gate import casts, changes, repairs
from driftdesk.engine.model.fixes import Repair
from driftdesk.engine.read.records import Cell, Fault, Kind, Layout
from driftdesk.engine.system.sql import literal

_ABSENT = Cell("NULL::VARCHAR", f"{Kind.ABSENT}", frozenset({Kind.ABSENT}))
_NULL = Cell("NULL::VARCHAR", f"{Kind.NULL}", frozenset({Kind.NULL}))


@dataclass
class Layers:
    """A query built as nested selects, so that later columns can use earlier ones by name."""

    layers: list[list[str]] = field(default_factory=list)
    named: int = 0
    definitions: dict[str, str] = field(default_factory=dict)

    def begin(self) -> None:
        """Start a new layer, whose columns can use those of every earlier one."""
        self.layers.append([])

    def add(self, sql: str, name: str | None = None) -> str:
        """Add a column to the current layer, and return its name."""
        self.named += 1
        name = name or f"x{self.named}"
        self.layers[-1].append(f"{sql} AS {name}")
        self.definitions[name] = sql
        return name

    def origin(self, name: str) -> str:
        """Return the SQL that a column stands for, past any columns that only rename it."""
        while name in self.definitions:
            name = self.definitions[name]
        return name

    def keep(self, cell: Cell) -> Cell:
        """Add a cell's text and kind as columns, and return a cell that refers to them.

        A natively typed cell is returned as it is, since its text is seldom needed.
        """
        if cell.native:
            return cell
        return replace(cell, text=self.add(cell.text), kind=self.add(cell.kind))

    def over(self, source: str) -> str:
        """Return the nested selects as SQL that reads from `source`."""
        for columns in filter(None, self.layers):
            source = f"(SELECT *, {', '.join(columns)} FROM {source})"
        return source


def field_cells(
    contract: Contract, found: dict[str, list[Cell]], layout: Layout, query: Layers
) -> dict[str, Cell]:
    """Return one cell for each field, with aliases, null tokens, maps and number formats applied.

    `found` has the file's cells that match each field.
    """
    query.begin()
    untyped = layout.untyped
    cells = {
        name: query.keep(_first([nulled(contract, name, cell, untyped) for cell in options]))
        for name, options in found.items()
    }
    query.begin()
    for name, spec in contract.fields.items():
        cell = cells[name]
        if spec.map:
            cell = _mapped(cell, spec.map)
        if spec.type in NUMERIC and (untyped or spec.number_format):
            cell = _as_number(cell, spec.number_format, layout, contract.csv.thousands)
        elif untyped and Kind.NUMBER in cell.kinds:
            # A worksheet makes a number of any code that is all digits.
            kind = f"CASE WHEN {cell.kind} = {Kind.NUMBER} THEN {Kind.TEXT} ELSE {cell.kind} END"
            cell = Cell(cell.text, kind, cell.kinds - {Kind.NUMBER})
        cells[name] = cell if cell == cells[name] else query.keep(cell)
    return cells


def _as_number(
    cell: Cell, form: NumberFormat | None, layout: Layout, thousands: ThousandsMark | None
) -> Cell:
    """Rewrite a cell's formatted number as a plain one, unless it arrived as a number."""
    decimal = layout.decimal if layout.untyped else "."
    if form:
        if not (form.thousands or form.decimal):
            form = form.model_copy(update={"thousands": thousands})
        text = casts.formatted_number(cell.text, form, decimal)
        decimal, thousands = casts.decimal_of(form, decimal), form.thousands
    else:
        text = casts.plain_number(cell.text, decimal, thousands)
    if form and Kind.STRING in cell.kinds:
        # With a format declared, a string is read by its spelling, as a CSV file's text is.
        kind = f"CASE WHEN {cell.kind} = {Kind.STRING} THEN {Kind.TEXT} ELSE {cell.kind} END"
        cell = Cell(cell.text, kind, cell.kinds - {Kind.STRING} | {Kind.TEXT})
    written = f"{cell.kind} NOT IN ({Kind.INTEGER}, {Kind.NUMBER})"
    if mixed := Kind.NUMBER in cell.kinds and text != cell.text:
        text = f"CASE WHEN {written} THEN {text} ELSE {cell.text} END"
    tested = text if form and not decimal else cell.text
    ambiguous = casts.ambiguous_number(tested, decimal, thousands)
    if not ambiguous:
        return replace(cell, text=text)
    # It keeps its text, and as a string it fails the type.
    if mixed:
        ambiguous += f" AND {written}"
    kind = f"CASE WHEN {ambiguous} THEN {Kind.STRING} ELSE {cell.kind} END"
    return Cell(text, kind, cell.kinds | {Kind.STRING})


def nulled(contract: Contract, name: str | None, cell: Cell, untyped: bool) -> Cell:
    """Return the cell with null tokens read as null. `name` is None for an undeclared column."""
    spec = (contract.elements.get(name) or contract.fields[name]) if name else None
    tokens = set(contract.tokens_for_null(name) if name else contract.null_tokens)
    if untyped and not (spec and spec.type == "string" and spec.may_be_empty):
        tokens.add("")
    own = spec and spec.null_tokens
    if not tokens or not (own or cell.kinds & {Kind.TEXT, Kind.STRING}):
        return cell
    if untyped and not (spec and spec.type == "string"):
        tokens |= {padded for t in tokens for padded in (f" {t}", f"{t} ", f" {t} ")}
    is_token = " OR ".join(f"{cell.text} = {literal(token)}" for token in sorted(tokens))
    kinds = (cell.kinds | {Kind.NULL}) - ({Kind.EMPTY} if "" in tokens else set())
    kind = Kind.TEXT if kinds == {Kind.NULL, Kind.TEXT} and untyped else cell.kind
    return Cell(
        f"CASE WHEN {is_token} THEN NULL ELSE {cell.text} END",
        f"CASE WHEN {is_token} THEN {Kind.NULL} ELSE {kind} END",
        kinds,
    )


def _first(options: list[Cell]) -> Cell:
    """Take the first cell with a value, so that an old name left all null yields to its alias."""
    if len(options) <= 1:
        return options[0] if options else _ABSENT
    valued = " ".join(f"WHEN {cell.kind} > {Kind.NULL} THEN {cell.kind}" for cell in options)
    return Cell(
        f"coalesce({', '.join(cell.text for cell in options)})",
        f"CASE {valued} ELSE greatest({', '.join(cell.kind for cell in options)}) END",
        frozenset().union(*(cell.kinds for cell in options)),
    )


def _mapped(cell: Cell, mapping: dict[str, str]) -> Cell:
    cases = " ".join(f"WHEN {literal(old)} THEN {literal(new)}" for old, new in mapping.items())
    return Cell(
        f"CASE {cell.text} {cases} ELSE {cell.text} END",
        f"CASE WHEN CASE {cell.text} {cases} END IS NULL THEN {cell.kind} ELSE {Kind.TEXT} END",
        cell.kinds | {Kind.TEXT},
    )


def left_unchanged(
    contract: Contract, cells: dict[str, Cell], unread: Sequence[str], query: Layers
) -> dict[str, str]:
    """In a change feed, return for each field the condition that a row leaves it as it was.

    A cell with a placeholder is replaced by one with no value.
    """
    if not (contract.key and contract.on_repeat == "latest"):
        return {}
    conditions = {}
    query.begin()
    for name, cell in cells.items():
        if name in unread or name in changes.identifying(contract):
            continue
        ways = []
        if contract.on_absent == "keep" and Kind.ABSENT in cell.kinds:
            ways.append(f"{cell.kind} = {Kind.ABSENT}")
        large = contract.fields[name].type in ("string", "json", "list")
        if large and (placeholder := changes.is_placeholder(cell)):
            ways.append(placeholder)
            cells[name] = query.keep(_either(placeholder, _NULL, cell))
        if ways:
            conditions[name] = query.add(" OR ".join(ways))
    return conditions


def apply_repairs(
    contract: Contract, cells: dict[str, Cell], steps: Sequence[Repair], query: Layers
) -> list[Fault]:
    """Replace the cells that the repairs change, and return the ways they can fail."""
    faults = []
    for repair in steps:
        if not {*repairs.fields_changed(repair)} <= cells.keys():
            continue  # The field has left the contract since.
        query.begin()
        loose = {
            name: query.add(repairs.loose_value(contract.fields[name], cells[name]))
            for name in repairs.fields_read(repair, contract)
        }
        query.begin()
        where = expression.bind(repair.where, loose) if repair.where else "true"
        decided = query.add(f"try([{where}])")
        chosen = f"{decided}[1]"
        cell = cells[repair.field]
        failed = f"{decided} IS NULL"
        if repair.op == "swap":
            other = cells[repair.argument]
            changes = {repair.field: other, repair.argument: cell}
        else:
            new = query.add(repairs.result(repair, contract.fields[repair.field], cell, loose))
            unread = [f"({v} IS NULL AND {cells[n].kind} > {Kind.NULL})" for n, v in loose.items()]
            unknown = " OR ".join([f"{new} IS NULL", *unread])
            failed += f" OR ({chosen} IS NOT false AND ({unknown}))"
            chosen += f" AND NOT ({unknown})"
            kind = repairs.kind_of(f"{new}[1]", cell.kind)
            changes = {repair.field: Cell(f"{new}[1]", kind, frozenset({Kind.TEXT, Kind.NULL}))}
        message = f"the repair could not be worked out: {repair.describe()}"
        faults.append(Fault(failed, repair.field, "repair", message, cell.text))
        query.begin()
        for name, changed in changes.items():
            cells[name] = query.keep(_either(chosen, changed, cells[name]))
    return faults


def _either(condition: str, then: Cell, otherwise: Cell) -> Cell:
    return Cell(
        f"CASE WHEN {condition} THEN {then.text} ELSE {otherwise.text} END",
        f"CASE WHEN {condition} THEN {then.kind} ELSE {otherwise.kind} END",
        then.kinds | otherwise.kinds,
    )
