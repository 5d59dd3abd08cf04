"""Cutting JSON Lines, or one JSON array, into the text of each record."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftdesk.engine.read.envelope import parse_start, scan, steps, unwrap
from driftdesk.engine.read.lines import (
    Mask,
    Offsets,
    Spans,
    fault_column,
    invalid_utf8,
    matches,
    refuse_oversized,
    split_lines,
)
from driftdesk.engine.read.records import Records
from driftdesk.engine.read.stream import HEAD, Stream

KEY = "_key"
"""The field that gets a record's id, where records are keyed by it."""
SCHEMA = pa.schema(
    [
        ("_row", pa.int64()),
        ("_fault", pa.string()),
        ("_raw", pa.binary()),
        ("_text", pa.string()),
        ("_quotes", pa.int64()),
    ]
)
_MEMBER = r'(?s)\A("(?:[^"\\]|\\.)*")\s*:\s*'


@dataclass
class JsonText:
    stream: Stream
    blocks: Callable[[int | None], Iterator[bytes]]
    document: bool
    """Whether the records are the items of an array, or objects spread over several lines."""
    path: str | None = None
    """Where the records are inside the document."""
    cut_off: bool = False
    """Set once an array has been read to the end of the file without closing."""

    def finish(self, records: Records) -> Records:
        """Add what is known of the records besides their text."""
        return records

    def first_records(self, most: int, alike: int) -> list[tuple[int, Any]]:
        """Parse and number some records from the top, with at most `alike` of one shape."""
        chunk = next(chunks(self, HEAD), None)
        records = chunk.select(["_row", "_text", "_quotes"])[:most].to_pylist() if chunk else []
        # Records with as many quotes nearly always have the same keys.
        seen: dict[int, int] = {}
        parsed = []
        for record in records:
            seen[record["_quotes"]] = count = seen.get(record["_quotes"], 0) + 1
            try:
                if count <= alike:
                    parsed.append((record["_row"], json.loads(record["_text"] or "")))
            except (ValueError, RecursionError):
                continue
        return parsed


def is_document(head: bytes) -> bool:
    first, _, rest = head.lstrip().replace(b"\r", b"\n").partition(b"\n")
    if first.startswith(b"["):
        return not (first.rstrip().endswith(b"]") and rest.strip())
    if first.strip() == b"{":
        return rest.lstrip().startswith(b'"')
    if not first.startswith(b"{") or scan(first)[1][-1] <= 0:
        return False
    # An open first line is either the top of a document, or a damaged line of JSON Lines.
    return bool(
        rest.strip() and parse_start(head) and (len(head) > HEAD / 2 or not scan(head)[1][-1])
    )


def chunks(source: JsonText, size: int | None = None) -> Iterator[pa.RecordBatch]:
    stream = source.stream
    for raw, spans in (_items if source.document else _lines)(source, size):
        numbers, quotes = spans.numbers, spans.count(b'"')
        if not quotes.all():
            kept = ~matches(raw, r"\A[\s\x1a]*\z")
            raw, numbers, quotes = raw.filter(pa.array(kept)), numbers[kept], quotes[kept]
        if len(raw):
            yield chunk_of(raw, numbers, quotes, spans.block, stream)


def chunk_of(
    raw: pa.Array, numbers: Offsets, quotes: Offsets, block: bytes, stream: Stream
) -> pa.RecordBatch:
    """Make a chunk of records that were cut from `block`. `quotes` has how many each one holds."""
    invalid, deep = invalid_utf8(raw, block), _too_deep(raw, stream.limits.depth)
    faults = fault_column(
        len(raw),
        (invalid, "the record is not valid UTF-8"),
        (deep, f"the record is nested more than {stream.limits.depth} deep (see limits.depth)"),
    )
    unsound = invalid | deep
    text = pc.if_else(pa.array(unsound), None, raw) if unsound.any() else raw
    columns = [pa.array(numbers), faults, raw, text.view(pa.string()), pa.array(quotes)]
    return pa.RecordBatch.from_arrays(columns, schema=SCHEMA)


def _lines(source: JsonText, size: int | None) -> Iterator[tuple[pa.Array, Spans]]:
    carried, number = b"", 1
    for block in chain(source.blocks(size), [None]):
        lines = split_lines(carried + (block or b""), number, final=block is None)
        carried, number = lines.rest(), number + len(lines)
        refuse_oversized(lines, source.stream, number)
        yield lines.array(), lines


def _items(source: JsonText, size: int | None) -> Iterator[tuple[pa.Array, Spans]]:
    """Yield the top-level items, numbered from 1: several can share a line."""
    blocks = source.blocks(size)
    if source.path:
        blocks = unwrap(blocks, source.path, source.stream)
    carried, number, in_array = b"", 1, None
    for block in chain(blocks, [None]):
        text = carried + (block or b"")
        if in_array is None and text.strip():
            in_array = text.lstrip().startswith(b"[")
            text = text.lstrip().removeprefix(b"[")
        data, depth, outside = scan(text)
        closes = (depth == 0) & (data == ord("}"))
        ends = np.flatnonzero(outside & ((depth == 0) & (data == ord(",")) if in_array else closes))
        ends = ends + 1
        if block is None:
            closed = bool(len(depth)) and depth[-1] == -1
            source.cut_off = bool(in_array and not closed)
            if in_array and closed:
                text = re.sub(rb"\]\s*\Z", b"", text)
            ends = np.append(ends[ends < len(text)], len(text))
        spans = Spans(text, np.append(0, ends), np.arange(number, number + len(ends)))
        carried, number = spans.rest(), number + len(spans)
        refuse_oversized(spans, source.stream, number)
        items = pc.replace_substring_regex(spans.array(), r"\A\s+|\s*,\z", "")
        yield _with_keys(items, spans) if source.path and steps(source.path)[1] else (items, spans)


def _with_keys(members: pa.Array, spans: Spans) -> tuple[pa.Array, Spans]:
    """Turn `"a": {"x": 1}` into `{"_key": "a", "x": 1}`. A plain value goes under `value`."""
    for value, record in (
        (r"\{\s*\}\s*\z", rf'{{"{KEY}":\1}}'),
        (r"\{", rf'{{"{KEY}":\1,'),
        (r"(.*)", rf'{{"{KEY}":\1,"value":\2}}'),
    ):
        members = pc.replace_substring_regex(members, _MEMBER + value, record)
    offsets = np.append(0, np.cumsum(pc.binary_length(members).to_numpy()))
    return members, Spans(b"".join(members.to_pylist()), offsets, spans.numbers)


def _too_deep(raw: pa.Array, limit: int) -> Mask:
    deep = np.zeros(len(raw), bool)
    long = np.flatnonzero(pc.binary_length(raw).to_numpy() > 2 * limit)
    if len(long):
        brackets = sum(pc.count_substring(raw.take(long), bracket).to_numpy() for bracket in "[{")
        for index in long[brackets > limit].tolist():
            deep[index] = scan(raw[index].as_py())[1].max() > limit
    return deep
