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

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Contract, CsvOptions
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.read import dialect as dialects
from driftdesk.engine.read.lines import (
    Mask,
    Spans,
    fault_column,
    invalid_utf8,
    matches,
    refuse_oversized,
    split_lines,
)
from driftdesk.engine.read.quoting import Grammar, rejoin
from driftdesk.engine.read.records import LINE_TEXT, RAW_LINE, Cell, Kind, Layout, Records
from driftdesk.engine.read.stream import HEAD, Stream
from driftdesk.engine.system.sql import literal

UNNAMED = "column {}"
_KINDS = frozenset({Kind.EMPTY, Kind.TEXT})


def read(stream: Stream, contract: Contract | None, pinned: Layout | None) -> Records:
    options = contract.csv if contract else CsvOptions()
    stream.encoding = stream.marked_encoding() or options.encoding
    if pinned:
        stream.encoding = stream.encoding or pinned.encoding
        options = options.model_copy(
            update={"delimiter": pinned.delimiter, "header_row": pinned.header_row}
        )
    head = next(stream.utf8(HEAD), b"").decode(errors="replace")
    dialect = dialects.settle(head, options, contract)
    if pinned:
        dialect = replace(dialect, strays=pinned.strays)
    if not dialect.delimiter.isascii():
        raise InputError(f"csv.delimiter must be an ASCII character, not {dialect.delimiter!r}.")
    if not dialect.header and head.strip(" \t\r\n,;|"):
        raise InputError(f"{stream.name} has no header that can be read. Check csv.header_row.")
    stream.refuse_too_wide(len(dialect.header))
    names = unique_names(dialect.header)
    named = max((i + 1 for i, name in enumerate(dialect.header) if name.strip()), default=0)
    schema = pa.schema(
        [("_row", pa.int64()), ("_fault", pa.string()), ("_raw", pa.binary())]
        + [(f"c{index}", pa.string()) for index in range(len(names))]
    )
    cells = {
        name: Cell(
            f"c{index}", f"CASE WHEN c{index} = '' THEN {Kind.EMPTY} ELSE {Kind.TEXT} END", _KINDS
        )
        for index, name in enumerate(names)
    }

    def layout() -> Layout:
        return Layout(
            format="csv",
            compression=stream.compression,
            encoding=stream.encoding or "utf-8",
            delimiter=dialect.delimiter,
            decimal=dialect.decimal,
            header_row=dialect.header_row,
            strays=dialect.strays,
            columns=names[:named],
        )

    grammar = Grammar(dialect.delimiter, named, dialect.padded)
    parsed = (
        _parse(records, unsound, grammar, schema)
        for records, unsound in _records(stream, dialect.header_row, grammar)
        if names
    )
    chunks = chain(_strays(head, dialect.strays, schema), parsed)
    pairs = ", ".join(f"{literal(name)}, {cell.text}" for name, cell in cells.items())
    payload = f"CASE WHEN _fault IS NULL THEN json_object({pairs})::VARCHAR ELSE {LINE_TEXT} END"
    return Records(
        layout, schema, chunks, cells, RAW_LINE, payload, fewest_lines=stream.fewest_lines()
    )


def unique_names(header: list[str]) -> list[str]:
    """Unique names: a second `id` or `ID` becomes `id#2`, and a blank one `column 7`."""
    names: list[str] = []
    seen: dict[str, int] = {}
    for position, cell in enumerate(header, 1):
        name = cell.strip().replace("\0", "") or UNNAMED.format(position)
        seen[name.lower()] = count = seen.get(name.lower(), 0) + 1
        names.append(name if count == 1 else f"{name}#{count}")
    return names


def refuse_ambiguous(names: list[str], contract: Contract, file: str) -> None:
    declared = {paths.loose(n) for name, s in contract.fields.items() for n in (name, *s.aliases)}
    exact = {paths.flat(n) for name, s in contract.fields.items() for n in (name, *s.aliases)}
    spelt: dict[str, list[str]] = {}
    for name in names:
        spelt.setdefault(paths.loose(name), []).append(name)
    for spelling, alike in spelt.items():
        if len(alike) > 1 and spelling in declared and not exact & set(alike):
            raise InputError(
                f"{file} has the columns {alike[0]!r} and {alike[1]!r}, and either could be the"
                " contract's field. Put the right one in its `aliases`, or set csv.columns."
            )
    for name in names:
        first, _, copy = name.rpartition("#")
        twin = copy.isdigit() and any(other.lower() == first.lower() for other in names)
        if twin and paths.loose(first) in declared and paths.loose(name) not in declared:
            raise InputError(
                f"{file} has more than one column named {first!r}. Declare the later one as the"
                f" field {name!r}, or name all columns with csv.columns in the contract."
            )


def _strays(head: str, numbers: list[int], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    if numbers:
        lines = split_lines(head.encode(), 1, final=True).array()
        fault = "the line is above the header (if it is a title, set csv.header_row)"
        rows = [{"_row": n, "_fault": fault, "_raw": lines[n - 1].as_py()} for n in numbers]
        yield pa.RecordBatch.from_pylist(rows, schema=schema)


def _records(stream: Stream, header_row: int, grammar: Grammar) -> Iterator[tuple[Spans, Mask]]:
    carried, number = b"", 1
    for block in chain(stream.utf8(), [None]):
        lines = split_lines(carried + (block or b""), number, final=block is None)
        after = number + len(lines)
        refuse_oversized(lines, stream.name, after, stream.limits)
        lines = lines.between(min(max(header_row + 1 - number, 0), len(lines)))
        records, unsound = lines, np.zeros(len(lines), bool)
        if lines.block.find(b'"', lines.offsets[0]) >= 0 and len(lines):
            records, unsound = rejoin(lines, grammar, final=block is None)
            refuse_oversized(records, stream.name, after, stream.limits)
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
        (invalid, "the line is not valid text in the file's encoding (see csv.encoding)"),
        (unsound, "a quote is not closed, or text follows a closing quote"),
    ]
    sound = ~(invalid | unsound)
    try:
        cells = _cells(grammar.unpadded(raw), sound, grammar.delimiter, names)
    except pa.ArrowInvalid:
        even, ragged, message = _evened(grammar.unpadded(raw), grammar, len(names))
        faults.append((ragged, message))
        cells = _cells(even, sound & ~ragged, grammar.delimiter, names)
    columns = [pa.array(numbers), fault_column(len(raw), *faults), raw, *cells]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _blank(spans: Spans, grammar: Grammar) -> Mask:
    """Lines with nothing but spaces and empty cells, which are not records."""
    firsts = np.frombuffer(spans.block, np.uint8)[spans.offsets[:-1]]
    if not np.isin(firsts, list(b'\r\n \t"\x1a' + grammar.delimiter.encode())).any():
        return np.zeros(len(spans), bool)
    # A lone "" is how a file of one column writes a null.
    quotes = rf'|""{grammar.separator}(?:"")?'
    return matches(spans.array(), rf"\A(?:[\s\x1a{grammar.separator}]{quotes})*\z")


def _evened(raw: pa.Array, grammar: Grammar, width: int) -> tuple[pa.Array, Mask, pa.Array]:
    """Records that differ from the header only in trailing delimiters, made to match it."""
    given = grammar.widths(raw)
    bare = pc.replace_substring_regex(raw, rf"{grammar.separator}*\r?\n?\z", "", max_replacements=1)
    filled = grammar.widths(bare)
    ragged = (given < grammar.width) | (filled > width)
    padding = pc.binary_repeat(grammar.delimiter.encode(), pa.array(np.maximum(width - filled, 0)))
    message = pc.binary_join_element_wise(
        f"the header has {grammar.width} cells, and the line ",
        pa.array(given).cast(pa.string()),
        "",
    )
    return pc.binary_join_element_wise(bare, padding, b"\n", b""), ragged, message


def _cells(raw: pa.Array, sound: Mask, delimiter: str, names: list[str]) -> list[pa.Array]:
    """One array per column, with a slot for every record and null in the unsound ones."""
    if not sound.any():
        return [pa.nulls(len(raw), pa.string())] * len(names)
    kept = raw if sound.all() else raw.filter(pa.array(sound))
    offsets = np.frombuffer(kept.buffers()[1], np.int32)[kept.offset : kept.offset + len(kept) + 1]
    text = kept.buffers()[2][int(offsets[0]) : int(offsets[-1])]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=text.size + 16),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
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
