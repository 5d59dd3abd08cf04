"""Writing rows that are in memory to a file, so that they are archived and read like any other."""

import json
from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from driftdesk.engine.model.errors import InputError
from driftdesk.engine.system.sql import ROW_GROUP


def write_rows(data: Any, path: Path) -> None:
    """Write a table to `path` as an Arrow stream, or a list of records as JSON Lines."""
    if hasattr(data, "collect") and not hasattr(data, "__arrow_c_stream__"):
        data = data.collect()
    if isinstance(data, list | tuple):
        return _write_json(data, path)
    if not hasattr(data, "__arrow_c_stream__"):
        raise InputError(
            f"Cannot read a {type(data).__name__}. Give a path, a binary file, a list of dicts,"
            " or an Arrow, pandas or Polars table."
        )
    try:
        reader = pa.RecordBatchReader.from_stream(data)
    except (pa.ArrowException, OverflowError):
        if not hasattr(data, "notna"):
            raise
        # A pandas column can mix types, which Arrow cannot. In JSON each cell has its own.
        frame = data.reset_index() if any(data.index.names) else data
        return _write_json(frame.astype(object).where(frame.notna(), None).to_dict("records"), path)
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(str(path), reader.schema, options=options) as writer:
        for chunk in reader:
            for start in range(0, len(chunk), ROW_GROUP):
                writer.write_batch(chunk.slice(start, ROW_GROUP))
    return None


def _write_json(records: Iterable[object], path: Path) -> None:
    with path.open("w", encoding="ascii") as file:
        file.writelines(_json(record) + "\n" for record in records)


def _json(value: Any) -> str:
    """Write a value as JSON. Unlike in `json.dumps`, a Decimal is a number with all its digits."""
    match value:
        case Mapping():
            return "{" + ",".join(f"{_json(str(k))}:{_json(v)}" for k, v in value.items()) + "}"
        case list() | tuple():
            return "[" + ",".join(map(_json, value)) + "]"
        case Decimal() if value.is_finite():
            return str(value)
        case str() | int() | float() | None:
            return json.dumps(value)
    if hasattr(value, "tolist"):  # From numpy.
        return _json(value.tolist())
    return json.dumps(value.isoformat() if hasattr(value, "isoformat") else str(value))
