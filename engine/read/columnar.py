"""Parquet and Arrow, whose columns keep their own types."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.read.nested import Keys
from driftdesk.engine.read.records import Cell, Kind, Layout, Records
from driftdesk.engine.read.stream import Stream
from driftdesk.engine.system.sql import ROW_GROUP, literal

_CELLS_PER_CHUNK = 2_000_000


def read(stream: Stream, contract: Contract | None, form: Literal["parquet", "arrow"]) -> Records:
    specs = contract.fields.items() if contract else ()
    whole = {paths.split(n) for name, spec in specs for n in (name, *spec.aliases)}
    try:
        given, batches, rows = _open(stream, form)
        empty = pa.RecordBatch.from_arrays([pa.nulls(0, f.type) for f in given], schema=given)
        columns = list(_flatten(empty, whole))
    except (pa.ArrowException, OSError) as error:
        raise _damaged(stream, form, error) from None
    names = [paths.join(keys) for keys, _ in columns]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"{stream.name} has two columns named {twice!r}. Rename one of them.")
    schema = pa.schema(
        [("_row", pa.int64()), ("_fault", pa.string())]
        + [(f"c{index}", array.type) for index, (_, array) in enumerate(columns)]
    )

    def chunks() -> Iterator[pa.RecordBatch]:
        first = 1
        try:
            for batch in batches:
                numbers = pa.array(np.arange(first, first + len(batch)))
                arrays = [array for _, array in _flatten(batch, whole)]
                faults = pa.nulls(len(batch), pa.string())
                yield pa.RecordBatch.from_arrays([numbers, faults, *arrays], schema=schema)
                first += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise _damaged(stream, form, error) from None

    layout = Layout(format=form, compression=stream.compression, columns=names)
    pairs = ", ".join(f"{literal(name)}, c{index}" for index, name in enumerate(names))
    return Records(
        layout=lambda: layout,
        schema=schema,
        chunks=chunks(),
        cells={name: _cell(f"c{i}", columns[i][1].type) for i, name in enumerate(names)},
        raw=f"encode(json_object({pairs})::VARCHAR)",
        payload=f"json_object({pairs})::VARCHAR",
        fewest_lines=rows,
    )


def _damaged(stream: Stream, form: str, error: Exception) -> InputError:
    reason = str(error).splitlines()[0].rstrip(".")
    return InputError(
        f"{stream.name} is not a complete {form.title()} file ({reason}). Ask for it again."
    )


def _open(stream: Stream, form: str) -> tuple[pa.Schema, Iterable[pa.RecordBatch], int]:
    """Last comes the number of rows, or zero where the file does not say."""
    if stream.compression:
        import tempfile

        # Both formats are read from their end, which a compressed stream cannot do.
        source = tempfile.TemporaryFile()  # noqa: SIM115 (the reader owns it)
        source.writelines(stream.blocks())
        source.seek(0)
    else:
        source = pa.OSFile(str(stream.path))
    if form == "parquet":
        import pyarrow.parquet

        file = pyarrow.parquet.ParquetFile(source, pre_buffer=False)
        _refuse_oversized(stream, file.metadata)
        size = min(ROW_GROUP, _CELLS_PER_CHUNK // max(file.metadata.num_columns, 1) + 1)
        return file.schema_arrow, file.iter_batches(size, use_threads=False), file.metadata.num_rows
    if stream.head.startswith(b"ARROW1"):
        reader = pa.ipc.open_file(source)
        return reader.schema, map(reader.get_batch, range(reader.num_record_batches)), 0
    reader = pa.ipc.open_stream(source)
    return reader.schema, reader, 0


def _refuse_oversized(stream: Stream, metadata: Any) -> None:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    # Runs of one value take no room even unpacked, so each cell counts as a byte at least.
    size = max(sum(g.total_byte_size for g in groups), metadata.num_rows * metadata.num_columns)
    if size > stream.limits.decompressed_bytes:
        raise InputError(
            f"{stream.name} expands to {size // 2**20:,} MB. If that is right, raise"
            " limits.decompressed_bytes in driftdesk.toml."
        )


def _flatten(batch: pa.RecordBatch, whole: set[Keys]) -> Iterator[tuple[Keys, pa.Array]]:
    wanted_inside = {keys[:depth] for keys in whole for depth in range(1, len(keys))}

    def walk(keys: Keys, array: pa.Array) -> Iterator[tuple[Keys, pa.Array]]:
        nested = pa.types.is_struct(array.type)
        if keys in whole or not nested:
            yield keys, _plain(array)
        if nested and (keys not in whole or keys in wanted_inside):
            for field, child in zip(array.type, array.flatten(), strict=True):
                yield from walk((*keys, field.name), child)

    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        yield from walk((name,), column)


def _plain(array: pa.Array) -> pa.Array:
    """The array in a type that DuckDB takes without loss."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        return _plain(array.dictionary_decode())
    if pa.types.is_null(kind):
        return array.cast(pa.string())
    if pa.types.is_decimal256(kind):  # As JSON text, which is judged by its spelling.
        return array.cast(pa.string()).cast(pa.json_())
    if pa.types.is_float16(kind):
        return array.cast(pa.float32())
    if pa.types.is_timestamp(kind) and kind.tz and kind.unit == "ns":
        text = array.view(pa.timestamp("ns")).cast(pa.string())
        return pc.binary_join_element_wise(text, "Z", "")
    return array


def _cell(column: str, kind: pa.DataType) -> Cell:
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
    elif types.is_nested(kind):
        arrived = Kind.OBJECT if types.is_struct(kind) or types.is_map(kind) else Kind.LIST
        text = f"to_json({column})::VARCHAR"
    elif "binary" in name:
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
