"""Handing rows back in the caller's kind of frame: pandas, Polars, Arrow or a list of dicts."""

import json
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.inputs.memory import column_name, is_instance
from driftdesk.engine.ledger.moves import RowNumbers
from driftdesk.engine.read.arrow_values import nested_type, plain


def can_take_from(frame: Any) -> bool:
    """Tell whether rows can be handed back in this kind of frame."""
    libraries = ("pandas", "polars")
    return isinstance(frame, pa.Table) or any(is_instance(frame, n, "DataFrame") for n in libraries)


def as_they_came(frame: Any, positions: RowNumbers, reasons: pa.ChunkedArray | None) -> Any:
    """Take some of a frame's rows. Only pandas has an index, so the others get `_index`."""
    if is_instance(frame, "pandas", "DataFrame"):
        rows = frame.take(positions)
        if reasons is None:
            return rows
        rows = rows.copy()
        lower_levels = [""] * (rows.columns.nlevels - 1)
        label = ("_reasons", *lower_levels) if lower_levels else "_reasons"
        rows[label] = sys.modules["pandas"].Series(reasons.to_pylist(), dtype=object).array
        return rows
    added = pa.table({"_index": positions} | ({} if reasons is None else {"_reasons": reasons}))
    if is_instance(frame, "polars", "DataFrame"):
        return frame[positions].with_columns(sys.modules["polars"].from_arrow(added))
    if isinstance(frame, pa.Table):
        own = [name for name in frame.column_names if name not in added.column_names]
        columns = [_taken(frame[name], positions) for name in own]
        return pa.table([*columns, *added.columns], [*own, *added.column_names])
    records = (frame[position] for position in positions)
    return [
        {**(record if isinstance(record, Mapping) else {"_payload": record}), **more}
        for record, more in zip(records, added.to_pylist(), strict=True)
    ]


def typed_like(
    frame: Any, good: pa.Table, positions: RowNumbers, contract: Contract, nested: Sequence[str]
) -> Any:
    """Convert typed rows to the kind of `frame`, which has them at these positions.

    The `nested` fields are taken from the frame itself, where it has them by that name.
    """
    if is_instance(frame, "pandas", "DataFrame"):
        return _as_pandas(frame, good, positions, contract, nested)
    if is_instance(frame, "polars", "DataFrame"):
        own = [frame[name][positions] for name in nested if name in frame.columns]
        return sys.modules["polars"].from_arrow(good, rechunk=False).with_columns(own)
    if isinstance(frame, pa.Table):
        names = good.column_names
        given = {n: _taken(frame[n], positions) for n in nested if n in frame.column_names}
        return pa.table([given.get(name, good[name]) for name in names], names)
    records = good.to_pylist()
    for name in (name for name, spec in contract.fields.items() if spec.sql_type == "JSON"):
        for record, position in zip(records, positions, strict=True):
            if record[name] is not None:
                as_given = name in nested and name in frame[position]
                record[name] = frame[position][name] if as_given else json.loads(record[name])
    return records


def _taken(column: pa.ChunkedArray, positions: RowNumbers) -> pa.ChunkedArray:
    if "view" in str(column.type):  # Arrow cannot take from these.
        column = pa.chunked_array(map(plain, column.chunks), nested_type(column.type))
    return column.take(positions)


def _as_pandas(
    frame: Any, good: pa.Table, positions: RowNumbers, contract: Contract, nested: Sequence[str]
) -> Any:
    pandas = sys.modules["pandas"]
    labels = {column_name(label): label for label in frame.columns}
    in_arrow = {
        column_name(label)
        for label, kind in frame.dtypes.items()
        if isinstance(kind, pandas.ArrowDtype)
    }
    # A null would turn NumPy's integers into floats, and its booleans into objects.
    nullable = {pa.int64(): pandas.Int64Dtype(), pa.bool_(): pandas.BooleanDtype()}
    columns, by_mapper = {}, defaultdict(list)
    for name, spec in contract.fields.items():
        if name in nested and name in labels:
            columns[name] = frame[labels[name]].array.take(positions)
        elif name in in_arrow:
            by_mapper[pandas.ArrowDtype].append(name)
        else:
            by_mapper[nullable.get if spec.allows_null or spec.allows_absent else None].append(name)
    for mapper, names in by_mapper.items():
        converted = good.select(names).to_pandas(types_mapper=mapper)
        columns |= {name: converted[name].array for name in names}
    columns = {name: columns[name] for name in contract.fields}
    index = frame.index.take(positions)
    # A field that came as a level of the index stays there.
    levels = {
        level: columns.pop(name)
        for level, label in enumerate(index.names)
        if label is not None and (name := column_name(label)) in columns and name not in labels
    }
    if levels:
        arrays = [levels.get(n, index.get_level_values(n)) for n in range(index.nlevels)]
        index = pandas.MultiIndex.from_arrays(arrays, names=index.names)
        index = index if frame.index.nlevels > 1 else index.get_level_values(0)
    return pandas.DataFrame(columns, index=index, copy=False)
