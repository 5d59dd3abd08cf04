"""Avro's records as JSON, and its container files."""

import json
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Type
from driftdesk.engine.model.errors import InputError, needs_extra
from driftdesk.engine.read import plain_values
from driftdesk.engine.read.records import Records
from driftdesk.engine.read.stream import BLOCK, Stream

_DECIMAL = re.compile(r'\{"\\u0000decimal": "([-\d.]+)"\}')
_OURS = "driftdesk"
"""The logical type under which fastavro hands a value to `_value`."""
_CONVERTED = ("int", "long", "float", "bytes", "fixed", "string")
_FIELD_TYPES: dict[str, Type] = {
    "string": "string",
    "enum": "string",
    "uuid": "string",
    "int": "integer",
    "long": "integer",
    "float": "number",
    "double": "number",
    "boolean": "boolean",
    "date": "date",
    "timestamp-millis": "timestamp",
    "timestamp-micros": "timestamp",
    "array": "list",
    "map": "json",
}


def parse_schema(document: Any, named: dict[str, Any] | None = None) -> Any:
    """Parse a schema as fastavro does, so that the records read with it are ready for `as_json`."""
    import fastavro

    readers = fastavro.read.LOGICAL_READERS
    readers.update({f"{kind}-{_OURS}": partial(_value, readers) for kind in _CONVERTED})
    return fastavro.parse_schema(_claimed(document), named)


def as_json(record: Any) -> bytes:
    text = _DECIMAL.sub(r"\1", _ENCODER.encode(record))
    return text.encode("utf-8", "surrogateescape")


def _claimed(kind: Any) -> Any:
    """Return a schema in which each type that needs converting has our own logical type."""
    if isinstance(kind, list):
        return [*map(_claimed, kind)]
    if not isinstance(kind, dict):
        return _claimed({"type": kind}) if kind in ("float", "bytes") else kind
    own = {part: _claimed(kind[part]) for part in ("items", "values") if part in kind}
    if "fields" in kind:
        own["fields"] = [field | {"type": _claimed(field["type"])} for field in kind["fields"]]
    elif kind["type"] in _CONVERTED and (
        "logicalType" in kind or kind["type"] in ("float", "bytes", "fixed")
    ):
        own = {"logicalType": _OURS, _OURS: kind.get("logicalType", "")}
    return kind | own


def _value(readers: dict[str, Any], data: Any, schema: Any, _reader_schema: Any) -> Any:
    """Convert one value by its logical type.

    One that does not fit, such as a time in the year 50,000, stays as it was stored. So it fails
    its own field, and the other records are read.
    """
    kind, logical = schema["type"], schema[_OURS]
    try:
        if kind == "long" and logical.endswith("timestamp-nanos"):
            seconds, nanos = divmod(data, 10**9)
            moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)
            return f"{moment:%Y-%m-%dT%H:%M:%S}.{nanos:09}{'' if 'local' in logical else 'Z'}"
        if (kind, logical) == ("fixed", "uuid"):
            return UUID(bytes=data)
        if (kind, logical) == ("fixed", "duration"):  # A month is no number of days.
            months, days, millis = struct.unpack("<III", data)
            return f"P{months}M{days}DT{millis // 1000}.{millis % 1000:03}S"
        if logical == "decimal" and isinstance(data, bytes):  # fastavro would round a long one.
            return Decimal(f"{int.from_bytes(data, signed=True)}E-{schema.get('scale', 0)}")
        if logical.startswith("time-") and data < 0:  # fastavro would wrap it round.
            return data
        if convert := readers.get(f"{kind}-{logical}"):
            return convert(data, schema, None)
    except (ArithmeticError, ValueError, struct.error):
        pass
    if isinstance(data, bytes):
        return plain_values.text_of(data)
    return plain_values.as_written(data) if kind == "float" else data


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return {"\0decimal": format(value, "f")}  # Unwrapped afterwards: a float would round it.
    if isinstance(value, date | time):
        return value.isoformat()
    # Only the revisions before `text_of` leave bytes.
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


_ENCODER = json.JSONEncoder(default=_plain, ensure_ascii=False)


@contextmanager
def _container(stream: Stream) -> Iterator[Any]:
    """Open a file as blocks of records."""
    try:
        import fastavro
    except ImportError:
        raise needs_extra(f"{stream.name} is an Avro file, which", "avro", InputError) from None
    try:
        with stream.seekable() as file:
            yield fastavro.block_reader(file)
    except InputError:
        raise
    except Exception as error:  # fastavro has no one class for what a damaged file raises.
        if missing := re.match(r"(\w+) codec is supported", str(error)):
            what = f"{stream.name} is compressed with {missing[1]}, which"
            raise needs_extra(what, "avro", InputError) from None
        if unknown := re.match(r"Unrecognized codec: (\w+)", str(error)):
            raise InputError(
                f"{stream.name} is compressed with {unknown[1]}, which is not read. Ask for"
                " deflate, snappy or zstandard."
            ) from None
        raise stream.damaged(error) from None


def json_lines(stream: Stream, revision: int, size: int | None) -> Iterator[bytes]:
    """Yield blocks with one line for each record, so that its number is its position."""
    lines, total = bytearray(), 0
    with _container(stream) as blocks:
        from fastavro import schemaless_reader

        schema = blocks.writer_schema
        if revision >= plain_values.FIRST_REVISION:
            schema = parse_schema(json.loads(blocks.metadata["avro.schema"]))
        for data in (block.bytes_ for block in blocks for _ in range(block.num_records)):
            record = schemaless_reader(data, schema, None, handle_unicode_errors="surrogateescape")
            lines += as_json(record) + b"\n"
            if len(lines) >= (size or BLOCK):
                stream.refuse_expansion(total := total + len(lines))
                yield bytes(lines)
                lines.clear()
    yield bytes(lines)


def add_types(records: Records, stream: Stream) -> None:
    """Tell the records what the file's schema says of their cells, which JSON cannot."""
    declared = _types(stream)
    names = [name for name, _ in declared]
    marks_binary = records.layout().revision >= plain_values.FIRST_REVISION
    for name, kind in declared:
        meaning = kind.get("logicalType", kind["type"])
        if meaning == "decimal":
            records.decimals[name] = kind["precision"], kind.get("scale", 0)
        elif meaning in ("bytes", "fixed") and name in records.cells and marks_binary:
            records.cells[name] = plain_values.marked_binary(records.cells[name])
        elif meaning in _FIELD_TYPES and names.count(name) == 1:
            records.types[name] = _FIELD_TYPES[meaning]


def maps(stream: Stream) -> list[str]:
    return [name for name, kind in _types(stream) if kind["type"] == "map"]


def _types(stream: Stream) -> list[tuple[str, dict[str, Any]]]:
    """List each path with each type, other than null, that the schema allows it."""

    def walk(kind: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, dict[str, Any]]]:
        for option in kind if isinstance(kind, list) else [kind]:
            if isinstance(option, dict):
                yield paths.join(keys), option
                for field in option.get("fields", ()):
                    yield from walk(field["type"], (*keys, field["name"]))
            elif option != "null":
                yield paths.join(keys), {"type": option}

    with _container(stream) as blocks:
        return list(walk(blocks.writer_schema, ()))
