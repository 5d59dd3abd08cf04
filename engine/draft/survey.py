"""One reading of a sample table, kept as what its layout can be decided from."""

import re
from collections import Counter
from dataclasses import dataclass, field

import pyarrow as pa

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.run import Part
from driftdesk.engine.model.settings import Limits
from driftdesk.engine.read.delimited import BAD_ENCODING
from driftdesk.engine.read.dialect import ROWS_SEEN
from driftdesk.engine.read.formats import open_records
from driftdesk.engine.read.header import Row
from driftdesk.engine.read.lines import matches
from driftdesk.engine.read.non_records import line_pattern
from driftdesk.engine.read.records import Layout
from driftdesk.engine.read.stream import Stream
from driftdesk.engine.read.totals import LONGEST_FOOTER, rows_of


@dataclass
class Survey:
    """The first, last and malformed rows of a sample table, and the layout it was read with."""

    name: str
    layout: Layout
    rows: int = 0
    head: list[Row] = field(default_factory=list)
    tail: list[Row] = field(default_factory=list)
    odd: list[Row] = field(default_factory=list)
    """The first malformed lines."""
    faults: Counter[str] = field(default_factory=Counter)
    lines: dict[int, tuple[bytes, str | None]] = field(default_factory=dict)
    """The bytes and the fault of the rows that are kept."""

    @property
    def malformed(self) -> int:
        return self.faults.total()

    @property
    def undecodable(self) -> int:
        return self.faults[BAD_ENCODING]

    @property
    def odd_widths(self) -> dict[int, int]:
        """How many lines have each number of cells other than the header's."""
        widths = ((re.search(r"the line (\d+)$", fault), n) for fault, n in self.faults.items())
        return {int(width[1]): rows for width, rows in widths if width}

    @property
    def quotes_cells(self) -> bool:
        sound = (self.text(row) for row in self.head if not self.is_malformed(row))
        return any(re.search(r'(^|[,;\t|])"', text) for text in sound)

    def text(self, row: Row) -> str:
        return self.lines[row.line][0].decode(errors="replace").strip(",;\t| \r\n")

    def is_malformed(self, row: Row) -> bool:
        return self.lines[row.line][1] is not None

    def any_odd(self, pattern: str) -> bool:
        return any(re.search(pattern, self.text(row)) for row in self.odd)

    def keep(self, chunk: pa.RecordBatch) -> list[Row]:
        """Remember the bytes and faults of a chunk's lines, and return its rows."""
        numbers, faults, raws = (column.to_pylist() for column in chunk.columns[:3])
        self.lines |= zip(numbers, zip(raws, faults, strict=True), strict=True)
        return rows_of(chunk.select([name for name in chunk.schema.names if name[0] in "_c"]))


def lines_matching(part: Part, limits: Limits, reading: Contract, patterns: list[str]) -> Survey:
    """Read a sample table, and keep as its `head` the rows that these `skip_lines` would drop."""
    records = open_records(Stream(part.path, part.name, limits), reading)
    seen = Survey(part.name, records.layout())
    for chunk in records.chunks:
        seen.head += seen.keep(chunk.filter(matches(chunk["_raw"], line_pattern(patterns))))
    return seen


def survey(part: Part, limits: Limits, reading: Contract) -> Survey:
    """Read a sample table through once with the settings in `reading`."""
    records = open_records(Stream(part.path, part.name, limits), reading)
    seen = Survey(part.name, records.layout())
    for chunk in records.chunks:
        odd = chunk.filter(chunk["_fault"].is_valid())
        seen.rows += len(chunk)
        seen.faults.update(odd["_fault"].to_pylist())
        seen.head += seen.keep(chunk[: ROWS_SEEN - len(seen.head)])
        seen.odd += seen.keep(odd[: ROWS_SEEN - len(seen.odd)])
        seen.tail = [*seen.tail, *seen.keep(chunk[-LONGEST_FOOTER:])][-LONGEST_FOOTER:]
    seen.layout = records.layout()
    return seen
