"""Parquet and Arrow, whose columns keep their own types."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pyarrow as pa

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Contract, Type
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.read import plain_values
from driftdesk.engine.read.arrow_values import MIXED, odd_values, plain, row_sizes, too_precise
from driftdesk.engine.read.lines import fault_column
from driftdesk.engine.read.nested import Keys
from driftdesk.engine.read.records import LOCAL_TIMESTAMP, REVISION, Cell, Kind, Layout, Records
from driftdesk.engine.read.stream import Stream
from driftdesk.engine.system.sql import ROW_GROUP, literal

_CELLS_PER_CHUNK = 2_000_000
_BYTES_PER_CHUNK = 32 * 2**20
_LONG_VALUE = 1024


def read(stream: Stream, contract: Contract, pinned: Layout | None, parquet: bool) -> Records:
    revision = pinned.revision if pinned else REVISION
    # A file that has been loaded must stay readable, so only a new one is measured.
    limited = None if pinned else stream
    layout = Layout(
        format="parquet" if parquet else "arrow", revision=revision, compression=stream.compression
    )

    def explained(chunks: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        try:
            yield from chunks
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise _damaged(stream, parquet, error) from None

    try:
        source = stream.seekable() if stream.compression else pa.OSFile(str(stream.path))
        opened = _open_parquet(source, revision, limited) if parquet else _open_ipc(source, stream)
        given, batches, rows = opened
        records = _records(stream.name, contract, layout, given, _bounded(batches, limited), rows)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise _damaged(stream, parquet, error) from None
    return replace(records, chunks=explained(records.chunks))


def read_table(table: pa.Table, name: str, contract: Contract) -> Records:
    """Read a table in memory, as if from an Arrow file."""
    layout = Layout(format="arrow", revision=REVISION)
    return _records(name, contract, layout, table.schema, table.to_batches(ROW_GROUP), 0)


def _records(
    file: str,
    contract: Contract,
    layout: Layout,
    given: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    rows: int,
) -> Records:
    whole = {paths.split(n) for name, s in contract.fields.items() for n in (name, *s.aliases)}
    revision = layout.revision
    empty = pa.RecordBatch.from_arrays([pa.nulls(0, f.type) for f in given], schema=given)
    columns = [(keys, _plain(array, revision)) for keys, array in _flatten(empty, whole)]
    names = [paths.join(keys) for keys, _ in columns]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"{file} has two columns named {twice!r}. Rename one of them.")
    schema = pa.schema(
        [("_row", pa.int64()), ("_fault", pa.string())]
        + [(f"c{index}", array.type) for index, (_, array) in enumerate(columns)]
    )

    def chunks() -> Iterator[pa.RecordBatch]:
        first = 1
        for batch in batches:
            numbers = pa.array(np.arange(first, first + len(batch)))
            arrays = _checked(list(_flatten(batch, whole)), len(batch), revision)
            yield pa.RecordBatch.from_arrays([numbers, *arrays], schema=schema)
            first += len(batch)

    layout = layout.but(columns=names)
    cells = {name: _cell(f"c{i}", columns[i][1].type, revision) for i, name in enumerate(names)}
    shown = {name: f"c{index}" for index, name in enumerate(names)}
    for name in (paths.join((field.name,)) for field in given if field.type == MIXED):
        cells[name], shown[name] = _mixed_cell(shown[name]), f"try({shown[name]}::JSON)"
    pairs = ", ".join(f"{literal(name)}, {value}" for name, value in shown.items())
    return Records(
        layout=lambda: layout,
        schema=schema,
        chunks=chunks(),
        cells=cells,
        raw=f"encode(json_object({pairs})::VARCHAR)",
        payload=f"json_object({pairs})::VARCHAR",
        fewest_lines=rows,
        types={
            paths.join(keys): kind
            for keys, array in _flatten(empty, whole)
            if (kind := _field_type(array.type))
        },
        decimals={
            paths.join(keys): (array.type.precision, array.type.scale)
            for keys, array in _flatten(empty, whole)
            if pa.types.is_decimal(array.type)
        },
    )


def _checked(columns: list[tuple[Keys, pa.Array]], size: int, revision: int) -> list[pa.Array]:
    """Return each row's fault, and then the columns with null in place of any odd value."""
    faults, arrays = [], []
    for keys, array in columns:
        wide = too_precise(array) if pa.types.is_nested(array.type) else ()
        for mask, what in [*odd_values(array, times=revision > 1), *wide]:
            if mask.any():
                faults.append((mask, f"{paths.join(keys)} has {what}"))
                if pa.types.is_dictionary(array.type):
                    array = array.dictionary_decode()
                array = array.take(pa.array(np.arange(size), mask=mask))
        arrays.append(_plain(array, revision))
    return [fault_column(size, *faults), *arrays]


def _plain(array: pa.Array, revision: int) -> pa.Array:
    array = plain(array)
    if revision < plain_values.FIRST_REVISION:
        return array
    # A column that is binary itself is decoded faster in SQL.
    wanted = pa.types.is_nested(array.type) or array.type == pa.float32()
    return plain_values.respelled(array) if wanted else array


def _damaged(stream: Stream, parquet: bool, error: Exception) -> InputError:
    reason = str(error).splitlines()[0].rstrip(".")
    if isinstance(error, MemoryError):
        return InputError(f"{stream.name} expands past the memory there is. Ask for smaller parts.")
    form = "Parquet" if parquet else "Arrow"
    return InputError(f"{stream.name} is not a complete {form} file ({reason}). Ask for it again.")


def _bounded(batches: Iterable[pa.RecordBatch], limited: Stream | None) -> Iterator[pa.RecordBatch]:
    """Yield the batches within the limits, in pieces that stay small once decoded."""
    total = rows = 0
    for batch in batches:
        size, cuts = batch.nbytes, [0, len(batch)]
        small = min(_BYTES_PER_CHUNK, limited.limits.record_bytes if limited else size)
        if len(batch) and (size > small or "dictionary" in str(batch.schema.types).lower()):
            sizes = sum(map(row_sizes, batch.columns), np.zeros(len(batch), np.int64))
            pieces = np.cumsum(sizes) // _BYTES_PER_CHUNK
            size, cuts = sizes.sum(), [0, *np.flatnonzero(np.diff(pieces)) + 1, len(batch)]
            if limited:
                limited.refuse_long_record(rows + int(sizes.argmax()) + 1, sizes.max())
        total, rows = total + size, rows + len(batch)
        if limited:
            limited.refuse_expansion(total)
        yield from (batch[start:stop] for start, stop in zip(cuts, cuts[1:], strict=False))


def _open_ipc(source: IO[bytes], stream: Stream) -> tuple[pa.Schema, Iterable[pa.RecordBatch], int]:
    if stream.head.startswith(b"ARROW1"):
        reader = pa.ipc.open_file(source)
        return reader.schema, map(reader.get_batch, range(reader.num_record_batches)), 0
    reader = pa.ipc.open_stream(source)
    return reader.schema, reader, 0


def _open_parquet(
    source: IO[bytes], revision: int, limited: Stream | None
) -> tuple[pa.Schema, Iterable[pa.RecordBatch], int]:
    """Yield the schema, the batches and the number of rows."""
    import pyarrow.parquet as pq

    # As nanoseconds, which is how revision 1 read them, INT96 times wrap outside 1677 to 2262.
    options = {"pre_buffer": False, "coerce_int96_timestamp_unit": "us" if revision > 1 else None}
    metadata = pq.ParquetFile(source, **options).metadata
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    if limited:
        limited.refuse_expansion(sum(group.total_byte_size for group in groups))
        _check_metadata(pq.ParquetFile(source, metadata=metadata, pre_buffer=True))
    chunks = [[group.column(i) for i in range(group.num_columns)] for group in groups]
    # Runs of one value take no room even unpacked, so each value counts as a byte at least.
    size = sum(max(c.total_uncompressed_size, c.num_values) for columns in chunks for c in columns)
    if limited:
        limited.refuse_expansion(size)
    long = _with_long_values(source, metadata, chunks)
    file = pq.ParquetFile(source, metadata=metadata, read_dictionary=long, **options)
    rows = min(_CELLS_PER_CHUNK // max(metadata.num_columns, 1), ROW_GROUP - 1)
    rows = min(rows, 4 * _BYTES_PER_CHUNK * metadata.num_rows // max(size, 1)) + 1

    def batches() -> Iterator[pa.RecordBatch]:
        # A batch cannot hold the dictionaries of two row groups.
        for row_groups in [[index] for index in range(len(groups))] if long else [None]:
            yield from file.iter_batches(rows, row_groups, use_threads=False)

    if limited and long:
        for _ in _bounded(batches(), limited):
            pass  # Meeting the limits by measuring alone is far quicker than validating as well.
    return file.schema_arrow, batches(), metadata.num_rows


def _check_metadata(file: Any) -> None:
    """Raise on damaged column metadata. pyarrow would abort the process on a look at it."""
    if any(column.max_repetition_level for column in file.schema):
        file.scan_contents()  # Even one row of lists can be huge, and this keeps no values.
    else:
        next(file.iter_batches(1, use_threads=False), None)


def _with_long_values(source: IO[bytes], metadata: Any, chunks: list[list[Any]]) -> list[str]:
    """Return the columns whose dictionary has a long value, which repeats could expand."""
    import pyarrow.parquet as pq

    long = set()
    for group, columns in enumerate(chunks):
        for chunk in columns:
            could = chunk.total_uncompressed_size * chunk.num_values > 8 * _BYTES_PER_CHUNK
            name = chunk.path_in_schema
            if could and chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page:
                file = pq.ParquetFile(
                    source,
                    metadata=metadata,
                    read_dictionary=[name],
                    buffer_size=2**16,
                    pre_buffer=False,
                )
                first = next(file.iter_batches(1, [group], [name], use_threads=False))
                long |= {name} if any(map(_has_long_value, first.columns)) else set()
    return sorted(long)


def _has_long_value(array: pa.Array) -> bool:
    if pa.types.is_dictionary(array.type):
        sizes = row_sizes(array.dictionary)
        # A dictionary is read with the first value, so a first null leaves it unseen.
        return not len(sizes) or sizes.max() > _LONG_VALUE
    if pa.types.is_struct(array.type):
        return any(map(_has_long_value, array.flatten()))
    return hasattr(array, "values") and _has_long_value(array.values)


def _flatten(batch: pa.RecordBatch, whole: set[Keys]) -> Iterator[tuple[Keys, pa.Array]]:
    wanted_inside = {keys[:depth] for keys in whole for depth in range(1, len(keys))}

    def walk(keys: Keys, array: pa.Array) -> Iterator[tuple[Keys, pa.Array]]:
        nested = pa.types.is_struct(array.type)
        if keys in whole or not nested:
            yield keys, array
        if nested and (keys not in whole or keys in wanted_inside):
            for field, child in zip(array.type, array.flatten(), strict=True):
                yield from walk((*keys, field.name), child)

    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        yield from walk((name,), column)


def _mixed_cell(column: str) -> Cell:
    """Read a column of JSON values. A number keeps its text, which DuckDB's parser would round."""
    text = f"""CASE WHEN {column}[1] = '"' THEN try({column} ->> '$')
        ELSE nullif({column}, 'null') END"""
    # A string that cannot be decoded has no text, and so fits no type.
    kind = f"""CASE WHEN {column} IS NULL OR {column} = 'null' THEN {Kind.NULL}
        WHEN {column} = '""' THEN {Kind.EMPTY} WHEN {column}[1] = '"' THEN {Kind.STRING}
        WHEN {column}[1] = '[' THEN {Kind.LIST} WHEN {column}[1] IN ('t', 'f') THEN {Kind.BOOLEAN}
        WHEN regexp_full_match({column}, '-?\\d+') THEN {Kind.INTEGER} ELSE {Kind.NUMBER} END"""
    never = {Kind.ABSENT, Kind.TEXT, Kind.OBJECT, Kind.TIME, Kind.BINARY}
    return Cell(text, kind, frozenset(Kind) - never)


def _field_type(kind: pa.DataType) -> Type | None:
    """Return the contract's type that reads a column of this type with no further setting."""
    types = pa.types
    fitting: dict[Type, bool] = {
        "string": kind in (pa.string(), pa.large_string(), pa.string_view()),
        "integer": types.is_integer(kind),
        "number": types.is_floating(kind),
        "boolean": types.is_boolean(kind),
        "date": types.is_date(kind),
        "timestamp": types.is_timestamp(kind) and bool(kind.tz),
        "list": types.is_list(kind) or types.is_large_list(kind),
        "json": types.is_map(kind) or kind == pa.json_(),
    }
    return next((name for name, fits in fitting.items() if fits), None)


def _cell(column: str, kind: pa.DataType, revision: int) -> Cell:
    types, name = pa.types, str(kind)
    if "string" in name and not types.is_nested(kind):
        return Cell(
            column,
            f"CASE WHEN {column} IS NULL THEN {Kind.NULL} WHEN {column} = '' THEN {Kind.EMPTY}"
            f" ELSE {Kind.STRING} END",
            frozenset({Kind.NULL, Kind.EMPTY, Kind.STRING}),
        )
    text, native = f"{column}::VARCHAR", None
    if types.is_integer(kind):
        arrived, native = Kind.INTEGER, None if name == "uint64" else "integer"
    elif types.is_floating(kind) or types.is_decimal(kind):
        arrived, native = Kind.NUMBER, "number" if name == "double" else None
        if types.is_floating(kind):
            # Up here every float is whole, and its shortest spelling is another number.
            whole = f"abs({column}) >= {2**53 if native else 2**24} AND abs({column}) < 1e38"
            text = f"CASE WHEN {whole} THEN printf('%.1f', {column}::DOUBLE) ELSE {text} END"
    elif types.is_boolean(kind):
        arrived, native = Kind.BOOLEAN, "boolean"
    elif types.is_timestamp(kind) or types.is_date(kind):
        arrived = Kind.TIME
        native = "date" if types.is_date(kind) else "timestamp" if kind.tz else None
        if not native and kind.unit != "ns" and revision > 1:
            native = LOCAL_TIMESTAMP
    elif types.is_nested(kind):
        arrived = Kind.OBJECT if types.is_struct(kind) or types.is_map(kind) else Kind.LIST
        text = f"to_json({column})::VARCHAR"
    elif "binary" in name:
        if revision >= plain_values.FIRST_REVISION:
            return plain_values.binary_cell(column)
        arrived = Kind.BINARY
    else:
        arrived = Kind.TEXT
    return Cell(
        text,
        f"CASE WHEN {column} IS NULL THEN {Kind.NULL} ELSE {arrived} END",
        frozenset({Kind.NULL, arrived}),
        column if native else None,
        native,
    )
