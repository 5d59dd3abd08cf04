"""Handing rows back in the caller's kind of frame: pandas, Polars, Arrow or a list of dicts."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import count
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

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
        lower_levels = [""] * (rows.columns.nlevels - 1)
        label = ("_reasons", *lower_levels) if lower_levels else "_reasons"
        rows = rows.copy()
        rows[label] = sys.modules["pandas"].Series(reasons.to_pylist(), dtype=object).array
        return rows
    added = pa.table({"_index": positions} | ({} if reasons is None else {"_reasons": reasons}))
    if is_instance(frame, "polars", "DataFrame"):
        rows = frame[positions].rename(_own_index(frame.columns))
        return rows.with_columns(sys.modules["polars"].from_arrow(added))
    if isinstance(frame, pa.Table):
        columns = [_taken(column, positions) for column in frame.columns]
        return with_added(pa.table(columns, frame.column_names), added)
    records = []
    for position, more in zip(positions, added.to_pylist(), strict=True):
        record = own if isinstance(own := frame[position], Mapping) else {"_payload": own}
        names = _own_index(record)
        records.append({names.get(name, name): value for name, value in record.items()} | more)
    return records


def with_added(rows: pa.Table, added: pa.Table) -> pa.Table:
    """Append columns, in place of those that an earlier `validate` gave the rows."""
    if "_index" in added.column_names:
        rows = rows.rename_columns(_own_index(rows.column_names))
    rows = rows.drop_columns([name for name in added.column_names if name in rows.column_names])
    return pa.table([*rows.columns, *added.columns], rows.column_names + added.column_names)


def _own_index(names: Collection[str]) -> dict[str, str]:
    """Rename an `_index` that is the caller's own, as in rows from Elasticsearch."""
    if "_index" not in names or "_reasons" in names:
        return {}
    return {"_index": next(name for n in count(2) if (name := f"_index#{n}") not in names)}


def typed_like(
    frame: Any,
    good: pa.Table,
    positions: RowNumbers,
    contract: Contract,
    nested: Sequence[str],
    replaced: Collection[str],
) -> Any:
    """Convert typed rows to the kind of `frame`, which has them at these positions.

    The `nested` fields are taken from the frame itself, where it has them by that name. So are all
    its columns that are not `replaced` by fields.
    """
    if is_instance(frame, "pandas", "DataFrame"):
        return _as_pandas(frame, good, positions, contract, nested, replaced)

    def as_given(names: Iterable[str]) -> list[str]:
        return [name for name in names if name in nested or name not in replaced]

    if is_instance(frame, "polars", "DataFrame"):
        own = [frame[name][positions] for name in as_given(frame.columns)]
        return sys.modules["polars"].from_arrow(good, rechunk=False).with_columns(own)
    if isinstance(frame, pa.Table):
        given = {name: _taken(frame[name], positions) for name in as_given(frame.column_names)}
        return pa.table(dict(zip(good.column_names, good.columns, strict=True)) | given)
    records = good.to_pylist()
    in_json = [name for name, spec in contract.fields.items() if spec.sql_type == "JSON"]
    for record, position in zip(records, positions, strict=True):
        source = own if isinstance(own := frame[position], Mapping) else {}
        for name in (name for name in in_json if record[name] is not None):
            is_own = name in nested and name in source
            record[name] = source[name] if is_own else json.loads(record[name])
        record |= {name: value for name, value in source.items() if str(name) not in replaced}
    return records


def _taken(column: pa.ChunkedArray, positions: RowNumbers) -> pa.ChunkedArray:
    # Arrow can take neither from runs nor from views.
    if pa.types.is_run_end_encoded(column.type):
        column = pc.run_end_decode(column)
    if re.search(r"(string|binary)_view", str(column.type)):
        column = pa.chunked_array(map(plain, column.chunks), nested_type(column.type))
    return column.take(positions)


def _as_pandas(
    frame: Any,
    good: pa.Table,
    positions: RowNumbers,
    contract: Contract,
    nested: Sequence[str],
    replaced: Collection[str],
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
    typed = pandas.DataFrame(columns, index=index, copy=False)
    if not (others := [n for n, name in enumerate(labels) if name not in replaced]):
        return typed
    own = frame.iloc[:, others].take(positions).set_axis(index)
    return pandas.concat([typed, own.set_axis(list(map(column_name, own)), axis=1)], axis=1)
