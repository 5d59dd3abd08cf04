"""Avro container files, whose records are read as JSON."""

import json
import re
from collections.abc import Iterator
from datetime import date, time
from decimal import Decimal
from typing import Any

from driftdesk.engine.model.errors import InputError
from driftdesk.engine.read.stream import BLOCK, Stream

_DECIMAL = re.compile(r'\{"\\u0000decimal": "([-\d.]+)"\}')


def json_lines(stream: Stream, size: int | None) -> Iterator[bytes]:
    """Blocks of one line a record, so that a record's number is its position."""
    try:
        import fastavro
    except ImportError:
        raise InputError(
            f"{stream.name} is an Avro file, which needs the avro extra:"
            " in driftdesk's folder, run pip install '.[avro]'."
        ) from None
    block, total = bytearray(), 0
    try:
        with stream.seekable() as file:
            for record in fastavro.reader(file, handle_unicode_errors="surrogateescape"):  # type: ignore[arg-type,unused-ignore]
                line = _DECIMAL.sub(r"\1", json.dumps(record, default=_plain, ensure_ascii=False))
                block += line.encode("utf-8", "surrogateescape") + b"\n"
                if len(block) >= (size or BLOCK):
                    stream.refuse_expansion(total := total + len(block))
                    yield bytes(block)
                    block.clear()
    except InputError:
        raise
    except Exception as error:  # fastavro has no one class for what a damaged file raises.
        raise stream.damaged(error) from None
    yield bytes(block)


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return {"\0decimal": format(value, "f")}  # Unwrapped afterwards: a float would round it.
    if isinstance(value, date | time):
        return value.isoformat()
    # Avro's own JSON encoding has one character a byte.
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
