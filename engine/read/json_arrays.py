"""JSON records that are arrays, with their names in a first row or beside them."""

import json
from dataclasses import replace
from typing import Any

import pyarrow as pa

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.read import envelope
from driftdesk.engine.read.header import Row, find_header, usual_width
from driftdesk.engine.read.json_records import JsonText
from driftdesk.engine.read.records import LINE_TEXT, Layout, Records
from driftdesk.engine.read.stream import HEAD
from driftdesk.engine.read.table import TextTable, unique_names
from driftdesk.engine.system.sql import literal

_NAME_LISTS = ("columns", "fields", "header", "headers", "column_names", "columnHeaders", "cols")


def column_names(source: JsonText, first: list[Any], contract: Contract) -> tuple[list[str], int]:
    """Return the names by position, and the number of the record that has them, or 0."""
    rows = [
        Row(number, [cell if isinstance(cell, str) else json.dumps(cell) for cell in record])
        for number, record in first
        if isinstance(record, list)
    ]
    if not contract.csv.columns and (beside := _names_beside(source, usual_width(rows)[0])):
        return unique_names(beside), 0
    header = find_header(rows, contract, source.stream.name)
    return unique_names(TextTable(header, rows, contract, None).given_names), header.line


def _names_beside(source: JsonText, width: int) -> list[str]:
    holders = [envelope.parse_start(next(source.blocks(16 * HEAD), b""))] if source.path else []
    for holder in holders:  # Breadth first, so the list grows on the way.
        for key, given in holder.items() if isinstance(holder, dict) else ():
            if isinstance(given, dict):
                holders.append(given)
            elif key in _NAME_LISTS and isinstance(given, list) and len(given) == width:
                names = [
                    column.get("name") if isinstance(column, dict) else column for column in given
                ]
                if all(isinstance(name, str) for name in names):
                    return [str(name) for name in names]
    return []


def by_position(records: Records, layout: Layout) -> Records:
    """Give the layout's names to cells that were extracted as `0`, `1` and so on."""
    names, header = layout.columns, layout.header_row or 0
    pairs = ", ".join(
        f"{literal(paths.flat(name))}, json_extract(_text, '/{index}')"
        for index, name in enumerate(names)
    )
    fits = f"try(json_array_length(_text)) = {len(names)}"
    return replace(
        records,
        chunks=(c.filter(pa.array(c["_row"].to_numpy() > header)) for c in records.chunks),
        cells=dict(zip(names, records.cells.values(), strict=True)),
        payload=f"CASE WHEN {fits} THEN json_object({pairs})::VARCHAR ELSE {LINE_TEXT} END",
        fault=f"""CASE WHEN _fault IS NOT NULL THEN _fault
            WHEN _found IS NULL THEN 'the record is not valid JSON, or is cut off'
            WHEN NOT {fits} THEN 'the record is not an array of {len(names)} values' END""",
        structure="NULL",
    )
