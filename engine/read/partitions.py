"""The columns that a Hive-style path holds in its folders, such as `origin=EWR/part-0.csv`."""

import re
from dataclasses import replace
from urllib.parse import unquote

from driftdesk.engine.contract import paths
from driftdesk.engine.read.records import Cell, Kind, Layout, Records
from driftdesk.engine.system.sql import literal

PARTITION = re.compile(r"([^\W\d][\w%. -]*)=(.*)")
_NULL = "__HIVE_DEFAULT_PARTITION__"


def values_in(name: str) -> dict[str, str | None]:
    found = filter(None, map(PARTITION.fullmatch, name.split("/")[:-1]))
    return {unquote(m[1]): None if m[2] in (_NULL, "") else unquote(m[2]) for m in found}


def with_partition(records: Records, name: str, pinned: Layout | None) -> Records:
    """Add the partition's values as columns. One that the file has itself stays as it is."""
    if not (values := pinned.partition if pinned else values_in(name)):
        return records
    cells, own = dict(records.cells), {paths.loose(column) for column in records.layout().columns}
    for key, value in values.items():
        column, kind = paths.join((key,)), Kind.NULL if value is None else Kind.TEXT
        text = "NULL::VARCHAR" if value is None else literal(value)
        if (cell := cells.get(column)) and Kind.ABSENT in cell.kinds:  # JSON, record by record.
            absent = f"CASE WHEN {cell.kind} = {Kind.ABSENT} THEN"
            cells[column] = Cell(
                f"{absent} {text} ELSE {cell.text} END",
                f"{absent} {kind} ELSE {cell.kind} END",
                cell.kinds | {kind},
            )
        elif paths.loose(column) not in own:
            cells[column] = Cell(text, f"{kind}", frozenset({kind}))
    return replace(records, cells=cells, layout=lambda: records.layout().but(partition=values))
