"""Values that typed formats store in several ways, spelt alike whichever format they came in."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftdesk.engine.read.records import Cell, Kind

FIRST_REVISION = 3
"""Files that were first read before this revision keep the spellings that landed."""
_CONTROLS = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"
_UNREADABLE = re.compile(f"{_CONTROLS}|[\udc80-\udcff]")
_NOT_TEXT = r"\\x(0[0-8BCEF]|[189A-F][0-9A-F]|7F)"
_KINDS = frozenset({Kind.NULL, Kind.EMPTY, Kind.STRING, Kind.BINARY})
_WHOLE = (2.0**24, 1e38)
"""In this range every 32-bit float is whole, and its shortest spelling is another number."""
types = pa.types


def text_of(data: bytes) -> str:
    r"""Decode bytes that are UTF-8 text. Write any others as DuckDB does, like `\xFF\x00a`."""
    text = data.decode(errors="surrogateescape")
    if not _UNREADABLE.search(text):
        return text
    return re.sub(rb"""[^ -~]|[\\'"]""", lambda byte: b"\\x%02X" % byte[0][0], data).decode()


def binary_cell(column: str) -> Cell:
    """Return the cell of a BLOB column, which is `text_of` in SQL."""
    is_text = f"NOT regexp_matches(try(decode({column})), '{_CONTROLS}')"
    return Cell(
        f"CASE WHEN {is_text} THEN try(decode({column})) ELSE {column}::VARCHAR END",
        f"""CASE WHEN {column} IS NULL THEN {Kind.NULL} WHEN {column} = '' THEN {Kind.EMPTY}
        WHEN {is_text} THEN {Kind.STRING} ELSE {Kind.BINARY} END""",
        _KINDS,
    )


def marked_binary(cell: Cell) -> Cell:
    """Give the Kind `BINARY` to those values of a cell that `text_of` has had to escape."""
    escaped = f"{cell.kind} = {Kind.STRING} AND regexp_matches({cell.text}, '{_NOT_TEXT}')"
    kind = f"CASE WHEN {escaped} THEN {Kind.BINARY} ELSE {cell.kind} END"
    return Cell(cell.text, kind, cell.kinds | {Kind.BINARY})


def as_written(single: float) -> float:
    """Return the number that a 32-bit float stands for: 0.1, and not 0.10000000149."""
    return single if _WHOLE[0] <= abs(single) < _WHOLE[1] else float(str(np.float32(single)))


def respelled(array: pa.Array) -> pa.Array:
    """Apply `text_of` and `as_written` to an array, also inside its lists, maps and structs."""
    kind = array.type
    if not re.search(r"binary|\bfloat\b", str(kind)):
        return array
    if types.is_struct(kind):
        children = [*map(respelled, array.flatten())]
        return pa.StructArray.from_arrays(children, [f.name for f in kind], mask=array.is_null())
    if types.is_map(kind):
        keys, items = map(respelled, array.values.flatten())
        pairs = pa.StructArray.from_arrays([keys, items], ["key", "value"])
        return _with_values(array, pa.map_(keys.type, items.type), pairs)
    if hasattr(kind, "value_type") and types.is_nested(kind):
        lists = array.cast(pa.large_list(kind.value_type))
        items = respelled(lists.values)
        return _with_values(lists, pa.large_list(items.type), items)
    if types.is_float32(kind):
        size = pc.abs(exact := array.cast(pa.float64()))
        is_whole = pc.and_(pc.greater_equal(size, _WHOLE[0]), pc.less(size, _WHOLE[1]))
        return pc.if_else(is_whole, exact, array.cast(pa.string()).cast(pa.float64()))
    if types.is_binary(kind) or types.is_large_binary(kind) or types.is_fixed_size_binary(kind):
        return pa.array([v and text_of(v) for v in array.to_pylist()], pa.large_string())
    return array


def _with_values(lists: pa.Array, kind: pa.DataType, values: pa.Array) -> pa.Array:
    own = lists.buffers()[:2]
    return pa.Array.from_buffers(kind, len(lists), own, offset=lists.offset, children=[values])
