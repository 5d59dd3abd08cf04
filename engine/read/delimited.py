"""CSV and its relatives.

Ready-made readers lose rows after a stray quote and cannot say which line a row came from. Here
the bytes are first cut into records, and Arrow's parser sees only those known to be sound.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.read.dialect import sniff_dialect
from driftdesk.engine.read.last_record import Ending
from driftdesk.engine.read.lines import (
    Mask,
    Spans,
    fault_column,
    invalid_utf8,
    matches,
    refuse_oversized,
    split_lines,
)
from driftdesk.engine.read.quoting import NO_QUOTE, Grammar, one_byte, rejoin
from driftdesk.engine.read.records import REVISION, Layout, Records
from driftdesk.engine.read.stream import HEAD, Stream
from driftdesk.engine.read.table import TextTable

BAD_ENCODING = "the line is not valid text in the file's encoding (see csv.encoding)"
_BAD_QUOTE = "a quote is not closed, or text follows a closing quote (see csv.quote and csv.escape)"


def read(stream: Stream, contract: Contract, pinned: Layout | None) -> Records:
    declared = stream.marked_encoding() or contract.csv.encoding
    stream.encoding = declared or (pinned.encoding if pinned else None)
    head = next(stream.utf8(HEAD), b"").decode(errors="replace")
    dialect = sniff_dialect(head, contract, pinned, stream.name)
    table = TextTable(dialect.header, dialect.rows, contract, pinned)
    if not table.given_names and head.strip(" \t\r\n,;|"):
        raise InputError(f"{stream.name} has no header that can be read. Check csv.header_row.")
    stream.refuse_too_wide(len(table.given_names))
    delimiter, schema = dialect.delimiter, table.schema
    grammar = Grammar(
        one_byte(delimiter),
        table.width,
        dialect.padded,
        dialect.quote or NO_QUOTE,
        dialect.escape,
        contract.csv.allow_short_rows,
    )
    ending = Ending(table.width, dialect.quote)

    def chunks() -> Iterator[pa.RecordBatch]:
        for records, unsound in _records(stream, dialect.header.line, grammar, delimiter):
            chunk = _parse(records, unsound, grammar, schema)
            if delimiter != grammar.delimiter:
                texts = [
                    pc.replace_substring(c, grammar.delimiter, delimiter) for c in chunk.columns[2:]
                ]
                chunk = pa.RecordBatch.from_arrays([*chunk.columns[:2], *texts], schema=schema)
            if not pinned:
                ending.see(chunk)
            yield chunk

    def line_at(number: int) -> bytes:
        return bytes(split_lines(head.encode(), 1, final=True).array()[number - 1].as_py())

    def layout() -> Layout:
        return Layout(
            format="csv",
            revision=pinned.revision if pinned else REVISION,
            compression=stream.compression,
            encoding=stream.encoding or "utf-8",
            valid_utf8=stream.encoding == contract.csv.encoding and stream.could_be_utf8(),
            delimiter=delimiter,
            quote=dialect.quote,
            escape=dialect.escape,
            decimal=dialect.decimal,
            line_end=(pinned or ending).line_end,
            short_row=(pinned or ending).short_row,
        )

    return replace(table.records(chunks, line_at, layout), fewest_lines=stream.fewest_lines())


def _records(
    stream: Stream, header_row: int, grammar: Grammar, delimiter: str
) -> Iterator[tuple[Spans, Mask]]:
    carried, number = b"", 1
    for block in chain(stream.utf8(), [None]):
        text = carried + (block or b"")
        if delimiter != grammar.delimiter:
            text = text.replace(delimiter.encode(), grammar.delimiter.encode())
        lines = split_lines(text, number, final=block is None)
        after = number + len(lines)
        refuse_oversized(lines, stream, after)
        lines = lines.between(min(max(header_row + 1 - number, 0), len(lines)))
        records, unsound = lines, np.zeros(len(lines), bool)
        quoted = grammar.escape or text.find(grammar.quote.encode(), lines.offsets[0]) >= 0
        if quoted and len(lines):
            records, unsound = rejoin(lines, grammar, final=block is None)
            refuse_oversized(records, stream, after)
        carried = records.rest()
        number = after - int(np.count_nonzero(lines.offsets > records.offsets[-1]))
        if len(records):
            yield records, unsound


def _parse(spans: Spans, unsound: Mask, grammar: Grammar, schema: pa.Schema) -> pa.RecordBatch:
    raw, numbers = spans.array(), spans.numbers
    if (blank := _blank(spans, grammar)).any():
        raw, numbers, unsound = raw.filter(pa.array(~blank)), numbers[~blank], unsound[~blank]
    names = schema.names[3:]
    invalid = invalid_utf8(raw, spans.block)
    faults: list[tuple[Mask, str | pa.Array]] = [
        (invalid, BAD_ENCODING),
        (unsound, _BAD_QUOTE),
    ]
    sound = ~(invalid | unsound)
    try:
        cells = _cells(grammar.unpadded(raw), sound, grammar, names)
    except pa.ArrowInvalid:
        even, ragged, message = _evened(grammar.unpadded(raw), grammar, len(names))
        faults.append((ragged, message))
        cells = _cells(even, sound & ~ragged, grammar, names)
    columns = [pa.array(numbers), fault_column(len(raw), *faults), raw, *cells]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _blank(spans: Spans, grammar: Grammar) -> Mask:
    """Mark the lines with nothing but spaces and empty cells, which are not records."""
    firsts = np.frombuffer(spans.block, np.uint8)[spans.offsets[:-1]]
    if not np.isin(firsts, list(b'\r\n \t"\x1a' + grammar.delimiter.encode())).any():
        return np.zeros(len(spans), bool)
    # A lone "" is how a file of one column writes a null.
    quotes = rf'|""{grammar.separator}(?:"")?'
    return matches(spans.array(), rf"\A(?:[\s\x1a{grammar.separator}]{quotes})*\z")


def _evened(raw: pa.Array, grammar: Grammar, width: int) -> tuple[pa.Array, Mask, pa.Array]:
    """Even out the records that differ from the header only in trailing delimiters."""
    given = grammar.widths(raw)
    bare = grammar.without_trailing_delimiters(raw)
    filled = grammar.widths(bare)
    ragged = (given < (min(2, grammar.width) if grammar.short_rows else grammar.width)) | (
        filled > width
    )
    padding = pc.binary_repeat(grammar.delimiter.encode(), pa.array(np.maximum(width - filled, 0)))
    message = pc.binary_join_element_wise(
        f"the header has {grammar.width} cells, and the line ",
        pa.array(given).cast(pa.string()),
        "",
    )
    return pc.binary_join_element_wise(bare, padding, b"\n", b""), ragged, message


def _cells(raw: pa.Array, sound: Mask, grammar: Grammar, names: list[str]) -> list[pa.Array]:
    """Return an array for each column, with a slot for every record and null if unsound."""
    if not sound.any():
        return [pa.nulls(len(raw), pa.string())] * len(names)
    kept = grammar.escaped(raw if sound.all() else raw.filter(pa.array(sound)))
    offsets = np.frombuffer(kept.buffers()[1], np.int32)[kept.offset : kept.offset + len(kept) + 1]
    text = kept.buffers()[2][int(offsets[0]) : int(offsets[-1])]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=text.size + 16),
        pyarrow.csv.ParseOptions(
            delimiter=grammar.delimiter,
            quote_char=grammar.quote,
            escape_char=grammar.escape or False,
            newlines_in_values=True,
            ignore_empty_lines=False,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        ),
    )
    if table.num_rows != len(kept):
        raise pa.ArrowInvalid(f"{len(kept)} records parsed as {table.num_rows} rows")
    if not sound.all():
        table = table.take(pa.array(np.cumsum(sound) - 1, mask=~sound))
    return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
