"""Excel workbooks: one worksheet, read as a table whose lines are its rows."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any, TypeAlias

import pyarrow as pa
import python_calamine as calamine

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import NUMERIC, Contract
from driftdesk.engine.model.errors import InputError, suggest
from driftdesk.engine.model.wording import quoted
from driftdesk.engine.read import workbook
from driftdesk.engine.read.dialect import ROWS_SEEN, implied_decimal
from driftdesk.engine.read.header import Body, Row, find_header, header_at, known_names
from driftdesk.engine.read.plain_values import FIRST_REVISION
from driftdesk.engine.read.records import REVISION, Cell, Kind, Layout, Records
from driftdesk.engine.read.stream import ZIP_ERRORS, Stream
from driftdesk.engine.read.table import TextTable

Grid: TypeAlias = list[list[Any]]

_CELLS_PER_CHUNK = 200_000


class _Code(float):
    """A number that is shown with leading zeros. It keeps them unless its field is numeric."""

    shown: str


def read(stream: Stream, contract: Contract, pinned: Layout | None) -> Records:
    sheet, grid, others = _load(stream, contract, pinned)
    rows = _first_rows(grid)
    if pinned:
        header = header_at(rows, pinned.header_row or 0, pinned.stacked_header)
    else:
        header = find_header(rows, contract, stream.name)
    table = TextTable(header, rows, contract, pinned)
    width, texts = len(table.given_names), table.schema
    numbers = [pa.field(f"n{index}", pa.bool_()) for index in range(width)]
    schema = pa.schema([*texts, *numbers])
    timed = _timed_columns(grid, table)
    _join_clocks(grid[header.line :], timed)
    _unpad(grid[header.line :], _columns_of(NUMERIC, grid, table))

    def chunks() -> Iterator[pa.RecordBatch]:
        body = ((n, cells) for n, cells in enumerate(grid, 1) if n > header.line)
        while part := list(islice(body, _CELLS_PER_CHUNK // width + 1)):
            lines = [(n, [*map(_text, cells), *[""] * (width - len(cells))]) for n, cells in part]
            lines = [(n, cells) for n, cells in lines if any(map(str.strip, cells))]
            past = "the row has a value to the right of the last column"
            columns: list[list[Any]] = [
                [n for n, _ in lines],
                [past if any(cells[width:]) else None for _, cells in lines],
                [_as_line(cells) for _, cells in lines],
                *([cells[index] for _, cells in lines] for index in range(width)),
            ]
            yield pa.RecordBatch.from_arrays(columns, schema=texts)

    layout = Layout(
        format="excel",
        revision=pinned.revision if pinned else REVISION,
        compression=stream.compression,
        decimal=implied_decimal(contract.csv) or ".",
        sheet=sheet,
        other_sheets=others,
    )
    records = table.records(chunks, lambda n: _as_line([*map(_text, grid[n - 1])]), lambda: layout)

    def with_number_flags(chunk: pa.RecordBatch) -> pa.RecordBatch:
        cells = [grid[n - 1] + [""] * width for n in chunk["_row"].to_pylist()]
        flags = [[type(row[index]) in (int, float) for row in cells] for index in range(width)]
        return pa.RecordBatch.from_arrays([*chunk.columns, *flags], schema=schema)

    cells = {
        name: Cell(
            cell.text,
            f"CASE WHEN n{index} THEN {Kind.NUMBER} ELSE {cell.kind} END",
            cell.kinds | {Kind.NUMBER},
        )
        for index, (name, cell) in enumerate(records.cells.items())
    }
    return replace(
        records, schema=schema, cells=cells, chunks=map(with_number_flags, records.chunks)
    )


def _load(stream: Stream, contract: Contract, pinned: Layout | None) -> tuple[str, Grid, list[str]]:
    """Return the sheet's name and cells, and the other sheets that have the same header."""
    try:
        with stream.seekable() as file:
            inspect = workbook.inspector(stream, file)
            file.seek(0)
            book = calamine.CalamineWorkbook.from_filelike(file)

            def cells_of(name: str) -> Grid:
                details = inspect(name)
                if pinned and pinned.revision < FIRST_REVISION:
                    details = workbook.Details(details.errors)
                sheet = book.get_sheet_by_name(name)
                return _grid(sheet.to_python(False), details, sheet.merged_cell_ranges or [])

            if wanted := pinned.sheet if pinned else contract.sheet:
                if wanted not in book.sheet_names:
                    hint = suggest(wanted, book.sheet_names)
                    raise InputError(f"{stream.name} has no sheet {wanted!r}. {hint}")
                return wanted, cells_of(wanted), pinned.other_sheets if pinned else []
            shown = [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.typ == calamine.SheetTypeEnum.WorkSheet
                and sheet.visible == calamine.SheetVisibleEnum.Visible
            ]
            return _choose(((name, cells_of(name)) for name in shown), contract, stream.name)
    except calamine.PasswordError:
        raise InputError(f"{stream.name} is protected by a password. Save it without.") from None
    except (calamine.CalamineError, KeyError, SyntaxError, OSError, *ZIP_ERRORS) as error:
        raise stream.damaged(error) from None


def _choose(
    sheets: Iterator[tuple[str, Grid]], contract: Contract, file: str
) -> tuple[str, Grid, list[str]]:
    """Choose the sheet that names the most fields, or for a draft the only one with a table."""
    known = known_names(contract)
    best: tuple[str, Grid] | None = None
    scores: dict[str, tuple[int, ...]] = {}
    for name, grid in sheets:
        rows = _first_rows(grid)
        body = Body(rows)
        named = max((row.naming(known) for row in rows), default=0)
        scores[name] = (named, bool(rows), body.width > 1, body.typed and len(rows) > 3)
        if best is None or scores[name] > scores[best[0]]:
            best = name, grid
    if best is None:
        raise InputError(f"{file} has no visible worksheet. Name one with `sheet`.")
    equal = [name for name, score in scores.items() if score == scores[best[0]] and score[1]]
    if equal[1:] and not known:
        raise InputError(
            f"{file} has tables on the sheets {quoted(equal)}. Choose one with --sheet NAME."
        )
    return *best, equal[1:]


def _grid(
    cells: Grid, details: workbook.Details, merged: list[tuple[workbook.Place, workbook.Place]]
) -> Grid:
    """Return a sheet's cells with their details, and a merged cell in each of its rows."""
    own = details.durations | details.stand_ins | details.errors
    width = max([*map(len, cells[:1]), *(column + 1 for _, column in own)], default=0)
    cells += [[] for _ in range(max((row + 1 for row, _ in own), default=0) - len(cells))]
    for row in cells:
        row += [""] * (width - len(row))
    for (number, column), shown in details.codes.items():
        cells[number][column] = code = _Code(cells[number][column])
        code.shown = shown
    for (number, column), value in own.items():
        cells[number][column] = value
    for (top, left), (bottom, _) in merged:
        for row in cells[top + 1 : bottom + 1] if left < width else ():
            row[left] = cells[top][left]
    return cells


def _first_rows(grid: Grid) -> list[Row]:
    rows = (Row(n, [*map(_text, cells)]) for n, cells in enumerate(grid, 1))
    return list(islice((row for row in rows if row.filled), ROWS_SEEN))


def _columns_of(types: tuple[str, ...], grid: Grid, table: TextTable) -> list[int]:
    """Return the positions of the columns whose field has one of these types."""
    specs = table.contract.fields.items()
    names = {paths.loose(n) for f, s in specs if s.type in types for n in (f, *s.aliases)}
    given = table.given_names[: len(grid[0]) if grid else 0]
    return [index for index, name in enumerate(given) if paths.loose(name) in names]


def _timed_columns(grid: Grid, table: TextTable) -> list[int]:
    declared = _columns_of(("timestamp",), grid, table)
    return [
        index
        for index in range(min(len(table.given_names), len(grid[0]) if grid else 0))
        if index in declared or any(type(row[index]) is datetime for row in grid)
    ]


def _unpad(body: Grid, columns: list[int]) -> None:
    for row in body:
        for index in columns:
            if type(row[index]) is _Code:
                row[index] = float(row[index])


def _join_clocks(body: Grid, columns: list[int]) -> None:
    """Turn these columns' dates into times, since calamine gives midnight as a date."""
    for row in body:
        for index in columns:
            if type(row[index]) is date:
                row[index] = datetime.combine(row[index], datetime.min.time())


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, _Code):
        return value.shown
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        # Excel shows 15 digits, so that 1.1 + 2.2 is 3.3. A number that needs more keeps them.
        shown = f"{value:.15g}"
        exact = len(re.sub(r"e.*|\D", "", shown).strip("0")) > 13
        return format(Decimal(repr(value) if exact else shown).normalize(), "f")
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value), timedelta(minutes=1))
        sign = "-" if value < timedelta(0) else ""
        fraction = f".{seconds.microseconds:06}".rstrip(".0")
        return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{seconds.seconds:02}{fraction}"
    return str(value)


def _as_line(cells: list[str]) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().encode()
