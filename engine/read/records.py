"""What every reader hands to the gate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, TypeAlias

import pyarrow as pa
from pydantic import Field

from driftdesk.engine.contract.model import Type
from driftdesk.engine.model.values import Value

RAW_LINE = """CASE WHEN _raw[-2:] = '\\x0D\\x0A'::BLOB THEN _raw[:-3]
    WHEN _raw[-1:] IN ('\\x0A'::BLOB, '\\x0D'::BLOB) THEN _raw[:-2] ELSE _raw END"""
LINE_TEXT = f"coalesce(try(decode({RAW_LINE})), ({RAW_LINE})::VARCHAR)"


class Kind(IntEnum):
    """What a cell was when it arrived. From TEXT on, it has a value."""

    ABSENT = 0
    NULL = 1
    EMPTY = 2
    TEXT = 3
    """From a format without types, so only its spelling can be checked."""
    STRING = 4
    INTEGER = 5
    NUMBER = 6
    BOOLEAN = 7
    LIST = 8
    OBJECT = 9
    TIME = 10
    BINARY = 11


Skipped: TypeAlias = Literal["title", "header", "listed", "total", "trailer"]
"""Why a line is not a record. `listed` is by `csv.skip_lines`."""

LOCAL_TIMESTAMP = "local timestamp"
"""A cell's `native_type` for times with no zone, which take that of the field."""
REVISION = 3
"""Raised when a reader or the gate comes to read the same bytes as other values."""


class Control(Value):
    """A sum or a count that the file states, beside what its records come to."""

    line: int
    column: int | None = None
    """The position of the column that is summed. None for a count of the records."""
    stated: str
    found: str
    agrees: bool


class Layout(Value):
    """How a file was read. A replay reads it the same way, so its rows and their numbers hold."""

    format: Literal["csv", "excel", "jsonl", "json", "parquet", "arrow", "avro"]
    revision: int = 1
    partition: dict[str, str | None] = Field(default={})
    """The columns that its Hive-style folders gave it."""
    compression: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quote: str = '"'
    escape: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    other_sheets: list[str] = Field(default=[])
    """Those that have the same header, and were not read."""
    records: str | None = None
    """The path of the records in a JSON document."""
    header_row: int | None = None
    """In JSON, set only where the records are arrays."""
    stacked_header: bool = False
    strays: list[int] = Field(default=[])
    """Lines above the header that count as records."""
    columns: list[str] = Field(default=[])
    skipped: dict[Skipped, list[int]] = Field(default={})
    controls: list[Control] = Field(default=[])
    total_label: str | None = None
    """How the row with the overall total starts, if there is one."""
    valid_utf8: bool = False
    """Whether the file is valid UTF-8, and was read in the contract's other encoding."""
    fields_inside: str | None = None
    """The path of a list whose items have the contract's fields, where the records have none."""
    cut_off: bool = False
    """Whether a JSON array was never closed."""
    line_end: bool | None = None
    """Whether a delimited file's last line has one. None where that is not known."""
    short_row: int | None = None
    """A last record without its line end, whose last value looks like the start of a longer one."""

    schemas: list[int] = Field(default=[])
    """The registry's ids for the schemas of its messages. One that the user gave is 0."""

    @property
    def untyped(self) -> bool:
        """Tell whether cells are text, so that an empty one is null and `42` can be a number."""
        return self.format in ("csv", "excel")


@dataclass(frozen=True)
class Cell:
    """SQL for one column: its value as text (null unless it has one), and its Kind."""

    text: str
    kind: str
    kinds: frozenset[Kind] = frozenset(Kind)
    """The kinds it can have, so that the gate can leave out checks that cannot fail."""
    native: str | None = None
    native_type: str | None = None
    """The contract type that `native` already has, which spares the trip through text."""


@dataclass(frozen=True)
class Fault:
    """A way in which a record is unsound before any field is checked."""

    condition: str
    field: str | None
    rule: str
    message: str
    value: str = "NULL"


@dataclass
class Records:
    """A file as a stream of Arrow chunks, and the SQL that exposes their cells.

    Each chunk has `_row`, and `_fault`: null, or why the record could not be parsed.
    """

    layout: Callable[[], Layout]
    """Complete once the chunks are exhausted."""
    schema: pa.Schema
    chunks: Iterator[pa.RecordBatch]
    cells: dict[str, Cell]
    """By the name in the file."""
    raw: str
    """The record's bytes, without its line ending."""
    payload: str
    """The record as readable text: a JSON object, unless it is malformed."""
    layers: list[list[str]] = field(default_factory=list)
    """Columns to add, in turn, before the cells can be used."""
    fault: str = "_fault"
    faults: list[Fault] = field(default_factory=list)
    fewest_lines: int = 0
    """A low estimate of the file's length, so that few rows are set aside for the sample."""
    types: dict[str, Type] = field(default_factory=dict)
    """The types that the file declares, which tell of a column that has no values."""
    decimals: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Precision and scale, for the cells where the file declares them."""
    structure: str = "NULL"
    """For a record that may have fields beyond `cells`: its JSON structure."""
    place: str = "NULL"
    """Where the record came from, if its number does not say, to show when it is malformed."""
    deletes: str | None = None
    """A condition for the records that remove their key, and have nothing but that."""
