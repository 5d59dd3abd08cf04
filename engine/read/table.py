"""What CSV files and worksheets share: named columns of text, and lines that are not records."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.read.header import Header, Row, usual_width
from driftdesk.engine.read.non_records import NonRecords, pinned_records
from driftdesk.engine.read.records import LINE_TEXT, RAW_LINE, Cell, Kind, Layout, Records, Skipped
from driftdesk.engine.system.sql import literal

UNNAMED = "column {}"
_KINDS = frozenset({Kind.EMPTY, Kind.TEXT})
_STRAY = "the line is above the header (if it is a title, set csv.header_row)"


@dataclass(frozen=True)
class TextTable:
    """A table's header and first rows, which is all that is needed to name its columns."""

    header: Header
    rows: list[Row]
    contract: Contract
    pinned: Layout | None

    @property
    def given_names(self) -> list[str]:
        """Return the contract's `csv.columns`, unless the header that they stood for has come."""
        options = self.contract.csv
        if options.columns and not (options.header_row == 0 and self.header.line):
            return options.columns
        if self.header.line:
            return self.header.names
        return [f"column_{n + 1}" for n in range(usual_width(self.rows)[0])]

    @property
    def width(self) -> int:
        """Count the columns, up to the last that has a name."""
        return max((i + 1 for i, name in enumerate(self.given_names) if name.strip()), default=0)

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(
            [("_row", pa.int64()), ("_fault", pa.string()), ("_raw", pa.binary())]
            + [(f"c{index}", pa.string()) for index in range(len(self.given_names))]
        )

    def records(
        self,
        read: Callable[[], Iterator[pa.RecordBatch]],
        line_at: Callable[[int], bytes],
        layout: Callable[[], Layout],
    ) -> Records:
        """Name the columns of the lines that `read` gives, and drop those that are not records.

        `layout` gives what only the format knows.
        """
        header, names, pinned = self.header, unique_names(self.given_names), self.pinned
        strays = pinned.strays if pinned else header.strays
        above = [row.line for row in self.rows if row.line < header.line]
        titles = [line for line in above[: len(above) - header.stacked] if line not in strays]
        skipped: dict[Skipped, list[int]] = {"title": titles} if titles else {}
        body = NonRecords(read, (header.names or names)[: len(names)], self.contract, skipped)
        chunks = pinned_records(read(), pinned.skipped) if pinned else body.records()
        if strays:
            rows = [{"_row": n, "_fault": _STRAY, "_raw": line_at(n)} for n in strays]
            chunks = chain([pa.RecordBatch.from_pylist(rows, schema=self.schema)], chunks)

        def complete() -> Layout:
            found = pinned or body
            return layout().but(
                header_row=header.line,
                stacked_header=header.stacked,
                strays=strays,
                columns=names[: self.width],
                skipped=found.skipped,
                controls=found.controls,
                total_label=found.total_label,
            )

        cells = {name: self._cell(f"c{index}") for index, name in enumerate(names)}
        pairs = ", ".join(f"{literal(name)}, c{index}" for index, name in enumerate(names))
        payload = (
            f"CASE WHEN _fault IS NULL THEN json_object({pairs})::VARCHAR ELSE {LINE_TEXT} END"
        )
        return Records(
            complete, self.schema, chunks if names else iter(()), cells, RAW_LINE, payload
        )

    def _cell(self, text: str) -> Cell:
        if self.contract.csv.formula_text:
            inner = f"""replace({text}[3:-2], '""', '"')"""
            text = f"""CASE WHEN {text} LIKE '="%"' THEN {inner} ELSE {text} END"""
        return Cell(text, f"CASE WHEN {text} = '' THEN {Kind.EMPTY} ELSE {Kind.TEXT} END", _KINDS)


def unique_names(header: list[str]) -> list[str]:
    """Make names unique: a second `id` or `ID` becomes `id#2`, and a blank one `column 7`."""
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
