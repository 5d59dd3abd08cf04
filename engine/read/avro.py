"""Avro container files, whose records are read as JSON."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time
from decimal import Decimal
from typing import Any

from driftdesk.engine.contract import paths
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.read.stream import BLOCK, Stream

_DECIMAL = re.compile(r'\{"\\u0000decimal": "([-\d.]+)"\}')


@contextmanager
def _reader(stream: Stream) -> Iterator[Any]:
    try:
        import fastavro
    except ImportError:
        raise InputError(
            f"{stream.name} is an Avro file, which needs the avro extra:"
            " in driftdesk's folder, run pip install '.[avro]'."
        ) from None
    try:
        with stream.seekable() as file:
            yield fastavro.reader(file, handle_unicode_errors="surrogateescape")
    except InputError:
        raise
    except Exception as error:  # fastavro has no one class for what a damaged file raises.
        raise stream.damaged(error) from None


def json_lines(stream: Stream, size: int | None) -> Iterator[bytes]:
    """Yield blocks with one line for each record, so that its number is its position."""
    block, total = bytearray(), 0
    with _reader(stream) as reader:
        for record in reader:
            line = _DECIMAL.sub(r"\1", json.dumps(record, default=_plain, ensure_ascii=False))
            block += line.encode("utf-8", "surrogateescape") + b"\n"
            if len(block) >= (size or BLOCK):
                stream.refuse_expansion(total := total + len(block))
                yield bytes(block)
                block.clear()
    yield bytes(block)


def decimals(stream: Stream) -> dict[str, tuple[int, int]]:
    return {
        name: (kind["precision"], kind.get("scale", 0))
        for name, kind in _types(stream)
        if kind.get("logicalType") == "decimal"
    }


def maps(stream: Stream) -> list[str]:
    return [name for name, kind in _types(stream) if kind["type"] == "map"]


def _types(stream: Stream) -> list[tuple[str, dict[str, Any]]]:
    """List each path for which the schema gives more than a type's name, with what it gives."""

    def walk(kind: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, dict[str, Any]]]:
        for option in kind if isinstance(kind, list) else [kind]:
            if isinstance(option, dict):
                yield paths.join(keys), option
                for field in option.get("fields", ()):
                    yield from walk(field["type"], (*keys, field["name"]))

    with _reader(stream) as reader:
        return list(walk(reader.writer_schema, ()))


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return {"\0decimal": format(value, "f")}  # Unwrapped afterwards: a float would round it.
    if isinstance(value, date | time):
        return value.isoformat()
    # Avro's own JSON encoding has one character a byte.
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
