"""Rows in memory, as Arrow or JSON Lines, so that they are read like any file.

A value never changes its type on the way. Arrow's own guess at a column of Python objects would
make `True` a number beside floats, and cut a time down to its day beside dates.
"""

import io
import json
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from driftdesk.engine.model.errors import InputError
from driftdesk.engine.read.arrow_values import MIXED
from driftdesk.engine.system.sql import ROW_GROUP

_SCALARS = (str, bytes, bool, int, float, Decimal, date)


@dataclass(frozen=True)
class Unarchived:
    """A table that is read where it is. It has no hash, so it can be checked and never loaded."""

    rows: pa.Table

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object:
        return self.rows.__arrow_c_stream__(requested_schema)


class _Ragged(Exception):
    """A column has dicts that differ in their keys, and Arrow cannot tell absent from null."""


def is_instance(data: object, library: str, *classes: str) -> bool:
    """Test for a class of an optional library, without importing it."""
    module = sys.modules.get(library)
    return module is not None and isinstance(data, tuple(getattr(module, c) for c in classes))


def is_stream(data: object) -> bool:
    binary = hasattr(data, "read") and not isinstance(data, io.TextIOBase)
    return binary and not hasattr(data, "__arrow_c_stream__")


def as_frame(data: Any) -> Any:
    """Collect a lazy frame, and make a series a frame of one column. Leave anything else."""
    if hasattr(data, "collect") and not hasattr(data, "__arrow_c_stream__"):
        data = data.collect()
    if is_instance(data, "pandas", "Series") or is_instance(data, "polars", "Series"):
        return data.to_frame()
    return data


def as_rows(data: Any) -> pa.RecordBatchReader | Sequence[object]:
    """Return a frame as an Arrow stream, or as records where only JSON can hold it as it is."""
    data = as_frame(data)
    if isinstance(data, list | tuple):
        if data and not any(isinstance(row, Mapping | list | tuple) for row in data):
            raise InputError(
                f"Cannot read a list of {type(data[0]).__name__}. Give one frame, or a list with"
                " a dict for each row."
            )
        return data
    if is_instance(data, "pandas", "DataFrame"):
        columns = _pandas_columns(data)
    elif is_instance(data, "polars", "DataFrame"):
        columns = [(series.name, series) for series in data]
    elif isinstance(data, pa.Table | pa.RecordBatch):
        columns = list(zip(data.schema.names, data.columns, strict=True))
    elif hasattr(data, "__arrow_c_stream__"):
        return pa.RecordBatchReader.from_stream(data)
    else:
        raise InputError(
            f"Cannot read a {type(data).__name__}. Give a path, a binary file, a list of dicts,"
            " or an Arrow, pandas or Polars table."
        )
    names = [name for name, _ in columns]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"The frame has two columns named {twice!r}. Rename one of them.")
    if not columns:
        return [{}] * len(data)
    try:
        return pa.table({name: _array(column) for name, column in columns}).to_reader()
    except _Ragged:
        rows = zip(*(_values(column) for _, column in columns), strict=True)
        return [dict(zip(names, row, strict=True)) for row in rows]


def write_rows(data: Any, path: Path) -> None:
    """Write a frame to `path` as an Arrow stream, or a list of records as JSON Lines."""
    rows = as_rows(data)
    if not isinstance(rows, pa.RecordBatchReader):
        with path.open("w", encoding="ascii") as file:
            file.writelines(_json(record) + "\n" for record in rows)
        return
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(str(path), rows.schema, options=options) as writer:
        for chunk in rows:
            for start in range(0, len(chunk), ROW_GROUP):
                writer.write_batch(chunk.slice(start, ROW_GROUP))


def column_name(label: object) -> str:
    """Name a pandas column. The levels of a MultiIndex are joined as those of a nested field."""
    levels = label if isinstance(label, tuple) else (label,)
    return ".".join(str(level) for level in levels if level != "")


def _pandas_columns(frame: Any) -> list[tuple[str, Any]]:
    """List the columns, and each named level of the index that no column repeats."""
    columns = [(column_name(label), series) for label, series in frame.items()]
    taken = {name for name, _ in columns}
    levels = [
        (column_name(label), frame.index.get_level_values(position).to_series())
        for position, label in enumerate(frame.index.names)
        if label is not None and column_name(label) not in taken
    ]
    return columns + levels


def _array(column: Any) -> pa.Array | pa.ChunkedArray:
    if is_instance(column, "pandas", "Series"):
        array = _from_pandas(column)
    elif is_instance(column, "polars", "Series"):
        # Arrow has no such integers, and would take the objects' addresses for bytes.
        foreign = str(column.dtype) in ("Object", "Int128", "UInt128")
        array = _from_objects(column.to_list()) if foreign else column.to_arrow()
    elif "extension<pandas." in str(column.type):
        array = _from_pandas(column.to_pandas())
    else:
        array = column
    if pa.types.is_timestamp(array.type) and array.type.unit == "ns":
        # Nanoseconds are checked as text, which is slow, and most such columns have none.
        with suppress(pa.ArrowInvalid):
            return array.cast(pa.timestamp("us", array.type.tz))
    return array


def _from_pandas(series: Any) -> pa.Array | pa.ChunkedArray:
    kind = series.dtype
    if is_instance(kind, "pandas", "CategoricalDtype"):
        codes = series.cat.codes.to_numpy()
        return _array(kind.categories.to_series()).take(pa.array(codes, mask=codes < 0))
    if is_instance(kind, "pandas", "SparseDtype"):
        return _from_pandas(series.sparse.to_dense())
    if is_instance(kind, "pandas", "PeriodDtype", "IntervalDtype"):
        return _from_objects([None if value is None else str(value) for value in _values(series)])
    if kind == np.dtype(object) or kind.kind == "c":
        return _from_objects(_values(series))
    return pa.array(series, from_pandas=True)


def _values(column: Any) -> list[Any]:
    """List a column's values. In pandas, NaN, NaT and NA all mean null."""
    if is_instance(column, "pandas", "Series"):
        return list(np.where(column.isna(), None, column.to_numpy(object)))
    return list(column.to_list() if hasattr(column, "to_list") else column.to_pylist())


def _from_objects(values: list[Any]) -> pa.Array:
    """Use an Arrow type if all the values have it. Otherwise each keeps its own, as JSON."""
    kinds = set(map(type, values)) - {type(None)}
    if any(issubclass(kind, Mapping) for kind in kinds):
        return _from_dicts(values)
    if len(kinds) <= 1 and all(issubclass(kind, _SCALARS) for kind in kinds):
        times = values if any(issubclass(kind, datetime) for kind in kinds) else ()
        has_nanoseconds = any(getattr(time, "nanosecond", 0) for time in times)
        if len({time.tzinfo is None for time in times if time}) < 2 and not has_nanoseconds:
            with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
                return pa.array(values)
    texts = [None if value is None else _json(value) for value in values]
    return pa.ExtensionArray.from_storage(MIXED, pa.array(texts, MIXED.storage_type))


def _from_dicts(values: list[Any]) -> pa.Array:
    given = [value for value in values if value is not None]
    if not all(isinstance(value, Mapping) and value.keys() == given[0].keys() for value in given):
        raise _Ragged
    if not (keys := list(given[0])):
        raise _Ragged
    inner = [_from_objects([value and value[key] for value in values]) for key in keys]
    if any(array.type == MIXED for array in inner):
        raise _Ragged
    nulls = pa.array([value is None for value in values])
    return pa.StructArray.from_arrays(inner, list(map(str, keys)), mask=nulls)


def _json(value: Any) -> str:
    """Write a value as JSON. Unlike in `json.dumps`, a Decimal is a number with all its digits."""
    match value:
        case str() | int() | float() | None:
            return json.dumps(value)
        case bytes():
            return json.dumps(value.decode(errors="surrogateescape"))
        case Mapping():
            return "{" + ",".join(f"{_json(str(k))}:{_json(v)}" for k, v in value.items()) + "}"
        case list() | tuple():
            return "[" + ",".join(map(_json, value)) + "]"
        case Decimal() if value.is_finite():
            return str(value)
        case np.datetime64():  # As a Python value, one with nanoseconds would be an integer.
            return "null" if np.isnat(value) else json.dumps(str(value))
        case np.ndarray():
            return _json(list(value) if value.ndim else value[()])
        case np.generic():
            return _json(value.item())
    if type(value).__name__ in ("NAType", "NaTType"):  # The nulls of pandas.
        return "null"
    return json.dumps(value.isoformat() if hasattr(value, "isoformat") else str(value))
