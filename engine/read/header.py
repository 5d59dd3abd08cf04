"""Finding a table's header among its first rows: below titles, above units, or not there."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.model.errors import InputError

LATEST_HEADER = 100
CURRENCY = (
    r"[A-Z]{0,2}[$€£¥₹₽₩₺₪฿₫₱₴₦]|USD|EUR|GBP|CHF|JPY|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|INR|CNY|BRL|MXN"
    r"|ZAR|HUF|RON|TRY|RUB|AED|SGD|HKD|kr\.?|zł|Kč|Ft|lei|TL|Fr\.|Rs\.?|Rp|RM|円|元|원"
)
NUMBER_LIKE = re.compile(
    rf"[-+\u2212( ]*(?:(?:{CURRENCY}|[A-Z]{{3}} )[-+\u2212(\s]*)?[.,]?\d[\d.,'\u2019\s]*"
    rf"(?:[eE][-+]?\d+)?[-)%\s]*(?:(?:{CURRENCY}|(?<= )[A-Z]{{3}})[-)\s]*)?"
)
_TIME_LIKE = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d{2,4}(?:[T ].*)?|\d\d?:\d\d.*|\d\d?\.?[ -]\w{3,}\.?[ -]\d{2,4}.*"
)
_YEAR = re.compile(r"((?:19|20)\d\d)(?:\.0|[^\d.,/-].{0,12})?")
"""With any footnote mark, as in `2022 *`, `2022r` and `2022 [note 1]`, or written as a float."""
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "-", "--", "?", ".", "..", ":"}
_UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|.*[°%µ²³$€£].*|\w{1,4}/\w{1,4}|deg ?\w*|[kmcnu]?(?:m|g|s|l|w|wh|v|a|j|pa|hz)"
    r"|hpa|m?bar|psi|pp[mb]|rpm|db|ft|lbs?|mph|min|h|[cfk]|utc|gmt|usd|eur|gbp|chf|pcs|percent"
    r"|(?:volt|amp|watt|sec|second|meter|metre|tonne)s?|ts|rn|avg|smp|prozent|anzahl"
    r"|(?:yyyy|dd|mm|hh)\W.*|string|text|int|integer|float|double|number|boolean"
)


@dataclass(frozen=True)
class Row:
    line: int
    """The line that it ends on."""
    cells: list[str]

    @cached_property
    def values(self) -> list[str]:
        return [value for cell in self.cells if (value := cell.strip())]

    @property
    def filled(self) -> int:
        return len(self.values)

    def naming(self, known: set[str]) -> int:
        """Count how many of the known names the row has."""
        return len({paths.loose(cell) for cell in self.cells} & known) if known else 0


@dataclass(frozen=True)
class Header:
    line: int
    """The line that it ends on, or 0 where there is none."""
    names: list[str]
    stacked: bool = False
    """Whether the row above it is part of the names, as with merged cells."""
    strays: list[int] = field(default_factory=list)
    """Lines above it that look like records and not like titles."""


def known_names(contract: Contract) -> set[str]:
    specs = contract.fields.items()
    return {paths.loose(paths.flat(n)) for name, spec in specs for n in (name, *spec.aliases)}


def usual_width(rows: list[Row]) -> tuple[int, int]:
    """Return the commonest number of cells, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def cell_type(cell: str) -> str:
    """Classify a cell as `time`, `number` or `none`, or by shape: `a-9` for `INV-1042`."""
    text = cell.strip()
    if text.lower() in _NO_VALUE:
        return "none"
    if _TIME_LIKE.fullmatch(text):
        return "time"
    if NUMBER_LIKE.fullmatch(text):
        return "number"
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", text[:100]))


class Body:
    """What a table's columns usually hold, to tell a record from a row of names."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows[min(len(rows) // 2, LATEST_HEADER) :][:60] if rows[1:] else []
        self.width = min(max((row.filled for row in self.rows), default=0), usual_width(rows)[0])
        self.columns = [
            [row.cells[index].strip() for row in self.rows if index < len(row.cells)]
            for index in range(min(max((len(row.cells) for row in self.rows), default=0), 100))
        ]
        self.types = [self._usual(column) for column in self.columns]

    @staticmethod
    def _usual(column: list[str]) -> str | None:
        types = Counter(kind for cell in column if (kind := cell_type(cell)) != "none")
        return next((kind for kind, n in types.items() if n > 0.6 * types.total()), None)

    @property
    def typed(self) -> bool:
        return bool({"time", "number"} & set(self.types))

    def votes(self, row: Row) -> tuple[int, int]:
        """Count the row's cells that look like names, and those like their column's values."""
        names = values = 0
        numbered = _counts_up(row) or self._has_years(row)
        for cell, usual, column in zip(row.cells, self.types, self.columns, strict=False):
            kind = cell_type(cell)
            if kind == "none":
                continue
            if usual in ("time", "number"):
                fits = kind == usual and not numbered
                names, values = names + (not fits), values + fits
            elif kind == usual and re.search("@|://|9.+9", kind):
                values += 2  # No column is named like an address or a code in several parts.
            elif (kind == usual and "9" in kind) or column.count(cell.strip()) > 1:
                values += 1
        return names, values

    def _has_years(self, row: Row) -> bool:
        """Tell whether the row has years in order, above columns that hold other numbers."""
        years = [
            (int(found[1]), column)
            for cell, column in zip(row.cells, self.columns, strict=False)
            if (found := _YEAR.fullmatch(cell.strip()))
        ]
        steps = [after - before for (before, _), (after, _) in zip(years, years[1:], strict=False)]
        if len(steps) < 2 or min(steps) <= 0 <= max(steps):
            return False
        below = [cell for _, column in years for cell in column if cell]
        mostly = len(years) * 2 > sum(cell_type(cell) == "number" for cell in row.cells)
        return mostly and sum(map(bool, map(_YEAR.fullmatch, below))) * 4 < len(below)

    def is_record(self, row: Row) -> bool:
        names, values = self.votes(row)
        return values > 0 and values >= names

    def spans(self, row: Row) -> bool:
        """Tell whether the row is wide enough to be the header.

        A title fills a few cells from the left. A header can start with unnamed columns.
        """
        prose = len(row.cells) < self.width and row.cells[0].startswith(("#", "//"))
        last = row.cells[max(self.width - 1, 1) :][:1]
        return not prose and (row.filled * 2 > self.width or any(map(str.strip, last)))


def _counts_up(row: Row) -> bool:
    """Tell whether it has years, or the numbers that a program gives to unnamed columns."""
    plain = (year[1] if (year := _YEAR.fullmatch(value)) else value for value in row.values)
    numbers = [int(value) for value in plain if value.isdecimal() and len(value) < 5]
    steps = {after - before for before, after in zip(numbers, numbers[1:], strict=False)}
    if len(steps) != 1 or 0 in steps:
        return False
    years = min(numbers) >= 1900 and max(numbers) <= 2100
    return years or (steps == {1} and (len(numbers) > 4 or numbers == [*range(row.filled)]))


def find_header(rows: list[Row], contract: Contract, file: str) -> Header:
    """Find the row that names the contract's fields, or the declared row, or the likeliest."""
    options, known = contract.csv, known_names(contract)
    declared = options.header_row
    header = _best_at(rows, declared, known) if declared is not None else None
    if header and (not known or _names_most(header, known) or (declared and options.columns)):
        return header
    for row, below in zip(
        rows[: 1 if declared == 0 else LATEST_HEADER], [*rows[1:], None], strict=False
    ):
        if known and _names_most(best := _best_at(rows, row.line, known), known):
            if below and (both := _best_at(rows, below.line, known)).stacked:
                best = max(best, both, key=lambda header: Row(0, header.names).naming(known))
            return _with_strays(best, rows)
    if not rows or declared == 0:
        return header or Header(0, [])
    body = Body(rows)
    if not header:
        named = max(rows[:LATEST_HEADER], key=lambda row: row.naming(known))
        header = header_at(rows, named.line) if named.naming(known) > 1 else _likeliest(rows, body)
        header = _with_strays(header, rows) if known else header
    if known and _may_be_record(header, rows, body, known, bool(options.columns)):
        raise InputError(
            f"{file} seems to have no header: its first row reads as a record, and does not name"
            " the contract's fields. Ask for it again with a header, or set csv.header_row: 0 and"
            " list the columns in csv.columns. If the columns were renamed, add `aliases`."
        )
    return header


def header_at(rows: list[Row], line: int, stacked: bool = False) -> Header:
    index = next((i for i, row in enumerate(rows) if row.line == line), None)
    if index is None:
        return Header(line, [])
    if stacked and index:
        return Header(line, _stack(rows[index - 1].cells, rows[index].cells), stacked=True)
    return Header(line, rows[index].cells)


def _best_at(rows: list[Row], line: int, known: set[str]) -> Header:
    both = header_at(rows, line), header_at(rows, line, stacked=True)
    return max(both, key=lambda header: Row(0, header.names).naming(known))


def _names_most(header: Header, known: set[str]) -> bool:
    return Row(0, header.names).naming(known) * 2 > len(known)


def _stack(groups: list[str], cells: list[str]) -> list[str]:
    """Join two header rows: `Q1` over `units` gives `Q1 units`, where names repeat."""
    names, group, repeats = [], "", not _distinct(cells)
    for above, cell in zip([*groups, *[""] * len(cells)], map(str.strip, cells), strict=False):
        group = above.strip() or group
        both = " ".join(dict.fromkeys(filter(None, [group, cell])))
        names.append(both if repeats and cell else cell or above.strip())
    return names


def _distinct(cells: list[str]) -> bool:
    values = Row(0, cells).values
    return len(set(values)) == len(values)


def _with_strays(header: Header, rows: list[Row]) -> Header:
    above = [row for row in rows if row.line < header.line]
    above = above[:-1] if header.stacked else above
    width = Row(0, header.names).filled
    if not (wide := [row for row in above if len(row.cells) >= width]):
        return header
    body = Body([row for row in rows if row.line >= header.line])
    records = [row for row in wide if body.spans(row) and (not body.typed or body.votes(row)[1])]
    return replace(header, strays=[row.line for row in records])


def _may_be_record(
    header: Header, rows: list[Row], body: Body, known: set[str], renamed: bool
) -> bool:
    """Tell whether the row may be a record, which would be lost if taken for the header."""
    row = Row(0, header.names)
    if not header.line or body.is_record(row):
        return row.naming(known) * 2 < max(row.filled, 1)
    if renamed or row.naming(known) or not row.filled:
        return False
    if rows[-1].line == header.line:
        return row.filled > 1 and any(re.search(r"\d", value) for value in row.values)
    return not body.votes(row)[0]


def _likeliest(rows: list[Row], body: Body) -> Header:
    """Return the last row of names before the records start."""
    wide = [row for row in rows if body.spans(row)] or rows
    if not body.typed:
        first = next((row for row in wide if len(row.cells) >= body.width), wide[0])
        return Header(0, []) if body.votes(first)[1] > 1 else header_at(rows, first.line)
    # A preamble can have a line or two that looks like a record, such as an account's number.
    is_record = [not body.votes(row)[0] or body.is_record(row) for row in wide[:LATEST_HEADER]]
    start = next((i for i in range(len(wide)) if all(is_record[i : i + 3])), len(wide))
    start = min(start, next((i for i in range(start) if sum(is_record[:i]) > 2), start))
    names = [row for row, record in zip(wide[:start], is_record, strict=False) if not record]
    if not names:
        return (
            Header(0, []) if any(map(body.is_record, wide[:1])) else header_at(rows, wide[0].line)
        )
    row = names[-1]
    for upper in reversed(names[-3:-1]):
        if row.line - upper.line == 1 and _describes(row, upper, body):
            row = upper
    if len(row.cells) < body.width - 1 and body.width == len(wide[-1].cells):
        return Header(0, [])
    above = next((other for other in rows if other.line == row.line - 1), None)
    stacked = header_at(rows, row.line, stacked=True)
    gains = not _distinct(row.cells) or Row(0, stacked.names).filled > row.filled
    grouped = above and (above.filled > 1 or not above.cells[0].strip())
    return stacked if grouped and gains and _distinct(stacked.names) else header_at(rows, row.line)


def is_units(row: Row) -> bool:
    given = [value for value in row.values if cell_type(value) != "none"]
    return sum(bool(_UNIT.fullmatch(value)) for value in given) * 2 > len(given)


def _describes(row: Row, upper: Row, body: Body) -> bool:
    """Tell whether the upper of two rows of words is the header, and not a title."""
    if upper.filled < max(row.filled, 2 if is_units(row) else body.width):
        return False
    if not _distinct(upper.cells):
        return False
    if is_units(row) or row.filled < upper.filled or not _distinct(row.cells):
        return True
    lower_plain, upper_plain = (
        all(re.fullmatch(r"[a-z_][a-zA-Z\d_.]*", value) for value in candidate.values)
        for candidate in (row, upper)
    )
    if lower_plain != upper_plain:
        return upper_plain
    # One word among numbers may be a bad cell in the first record.
    return body.votes(row)[0] < 2 and not re.search(r"[\d:]", "".join(upper.cells))
