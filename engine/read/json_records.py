"""Cutting JSON Lines, or one JSON array, into the text of each record."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftdesk.engine.read.lines import (
    Mask,
    Spans,
    fault_column,
    invalid_utf8,
    matches,
    refuse_oversized,
    split_lines,
)
from driftdesk.engine.read.stream import Stream

SCHEMA = pa.schema(
    [
        ("_row", pa.int64()),
        ("_fault", pa.string()),
        ("_raw", pa.binary()),
        ("_text", pa.string()),
        ("_quotes", pa.int64()),
    ]
)
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


def is_document(head: bytes) -> bool:
    """Whether the records are the items of an array, or objects spread over several lines."""
    first, _, rest = head.lstrip().replace(b"\r", b"\n").partition(b"\n")
    if first.startswith(b"["):
        return not (first.rstrip().endswith(b"]") and rest.strip())
    return first.strip() == b"{" and rest.lstrip().startswith(b'"')


def chunks(stream: Stream, document: bool, size: int | None = None) -> Iterator[pa.RecordBatch]:
    for raw, spans in (_items if document else _lines)(stream, size):
        numbers, quotes = spans.numbers, spans.count(b'"')
        if not quotes.all():
            kept = ~matches(raw, r"\A[\s\x1a]*\z")
            raw, numbers, quotes = raw.filter(pa.array(kept)), numbers[kept], quotes[kept]
        invalid, deep = invalid_utf8(raw, spans.block), _too_deep(raw, stream.limits.depth)
        faults = fault_column(
            len(raw),
            (invalid, "the record is not valid UTF-8"),
            (deep, f"the record is nested more than {stream.limits.depth} deep (see limits.depth)"),
        )
        unsound = invalid | deep
        text = pc.if_else(pa.array(unsound), None, raw) if unsound.any() else raw
        columns = [pa.array(numbers), faults, raw, text.view(pa.string()), pa.array(quotes)]
        if len(raw):
            yield pa.RecordBatch.from_arrays(columns, schema=SCHEMA)


def _lines(stream: Stream, size: int | None) -> Iterator[tuple[pa.Array, Spans]]:
    carried, number = b"", 1
    for block in chain(stream.utf8(size), [None]):
        lines = split_lines(carried + (block or b""), number, final=block is None)
        carried, number = lines.rest(), number + len(lines)
        refuse_oversized(lines, stream.name, number, stream.limits)
        yield lines.array(), lines


def _items(stream: Stream, size: int | None) -> Iterator[tuple[pa.Array, Spans]]:
    """The top-level items, numbered from 1: several can share a line."""
    carried, number, in_array = b"", 1, None
    for block in chain(stream.utf8(size), [None]):
        text = carried + (block or b"")
        if in_array is None:
            in_array = text.lstrip().startswith(b"[")
            text = text.lstrip().removeprefix(b"[")
        data, depth, outside = _scan(text)
        closes = (depth == 0) & (data == ord("}"))
        ends = np.flatnonzero(outside & ((depth == 0) & (data == ord(",")) if in_array else closes))
        ends = ends + 1
        if block is None:
            if in_array and len(depth) and depth[-1] == -1:
                text = re.sub(rb"\]\s*\Z", b"", text)
            ends = np.append(ends[ends < len(text)], len(text))
        spans = Spans(text, np.append(0, ends), np.arange(number, number + len(ends)))
        carried, number = spans.rest(), number + len(spans)
        refuse_oversized(spans, stream.name, number, stream.limits)
        yield pc.replace_substring_regex(spans.array(), r"\A\s+|\s*,\z", ""), spans


def _scan(text: bytes) -> tuple[NDArray[np.uint8], NDArray[np.int32], Mask]:
    """Each byte, the depth of brackets after it, and whether it lies outside strings."""
    data = np.frombuffer(text.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
    outside = ~np.logical_xor.accumulate(data == ord('"'))
    return data, np.cumsum(_STEPS[data] * outside, dtype=np.int32), outside


def _too_deep(raw: pa.Array, limit: int) -> Mask:
    deep = np.zeros(len(raw), bool)
    long = np.flatnonzero(pc.binary_length(raw).to_numpy() > 2 * limit)
    if len(long):
        brackets = sum(pc.count_substring(raw.take(long), each).to_numpy() for each in "[{")
        for index in long[brackets > limit].tolist():
            deep[index] = _scan(raw[index].as_py())[1].max() > limit
    return deep
