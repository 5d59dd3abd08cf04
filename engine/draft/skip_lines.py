"""Finding the lines of a sample table that are not records, and patterns that skip them."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import takewhile

import pyarrow as pa

from driftdesk.engine.draft.survey import Survey
from driftdesk.engine.read.header import Body, Row, cell_type, is_units
from driftdesk.engine.read.lines import matches
from driftdesk.engine.read.non_records import line_pattern

_BALANCE = re.compile(
    r"(?i)\b((opening|closing|beginning|starting|ending) balance|balance (brought|carried) forward"
    r"|(anfangs|end|schluss)saldo|kontostand|solde (au|initial|final)|saldo"
    r" (anterior|inicial|final))"
)


def find(seen: Survey, matching: Callable[[list[str]], Survey]) -> tuple[list[str], list[int]]:
    """Return patterns for the lines that are not records, and the lines that they skip.

    `matching` tries patterns on the whole file as the reader will, so those lines are exact.
    """
    body = Body(seen.head)
    found, is_note = _non_records(seen, body)
    if not (patterns := list(dict.fromkeys(found.values()))):
        return [], []
    taken, head = matching(patterns), {row.line for row in seen.head}

    def is_record(row: Row) -> bool:
        if row.line in head:
            return not is_note(row)
        full = not taken.is_malformed(row) and row.filled * 2 > body.width
        return full and (not body.typed or body.is_record(row))

    records = (row for row in taken.head if row.line not in found and is_record(row))
    if lost := [taken.lines[row.line][0] for row in records]:
        # A pattern that would take a record too gives way to its own line, word for word.
        rows = {row.line: row for row in seen.head + seen.tail + seen.odd}
        exact = (
            _literal(seen.text(rows[line]).strip('" ')) if _takes_any(pattern, lost) else pattern
            for line, pattern in found.items()
        )
        patterns = [pattern for pattern in dict.fromkeys(exact) if not _takes_any(pattern, lost)]
        if not patterns:
            return [], []
        taken = matching(patterns)
    return patterns, [row.line for row in taken.head]


def _takes_any(pattern: str, lines: list[bytes]) -> bool:
    return bool(matches(pa.array(lines), line_pattern([pattern])).any())


def _non_records(seen: Survey, body: Body) -> tuple[dict[int, str], Callable[[Row], bool]]:
    """Find rows of units, comments, headings, titles and the notes below the table.

    Returns a pattern for each by its line, and the test for a note.
    """
    width = len(seen.layout.columns)
    # A report can leave its first columns empty, as a margin.
    left = next((i for i, column in enumerate(body.columns) if any(column)), 0)

    def first(row: Row) -> str:
        return row.cells[0 if seen.is_malformed(row) else left] or "".join(row.values[:1])

    firsts = Counter(cell_type(first(row)) for row in seen.head if row.filled > 1)

    def is_note(row: Row) -> bool:
        """Tell a note from a record that was cut short, which starts as the others do."""
        start = cell_type(re.split(r"[,;\t|]", first(row))[0])
        sparse = row.filled == 1 or (
            row.filled * 2 <= width and body.typed and not body.votes(row)[1]
        )
        unlike = firsts[start] <= max(len(seen.head) // 20, 2) < len(seen.head) / 2
        alone = seen.is_malformed(row) and not re.search(r"[,;\t|]", row.cells[0])
        prose = start not in ("number", "time", "none") and (body.typed or seen.is_malformed(row))
        return sparse and prose and (unlike or (alone and " " in row.cells[0].strip()))

    found: dict[int, str] = {}
    for row in seen.head[:3] if seen.layout.header_row else ():
        names, values = body.votes(row)
        if seen.is_malformed(row) or values or not (names > 1 or (names and is_units(row))):
            break
        found[row.line] = _literal(seen.text(row))
    ends = [seen.tail[::-1], [] if seen.layout.header_row else seen.head]
    for rows in ends:
        for row in [*takewhile(is_note, rows), *_set_apart(rows, body)]:
            found[row.line] = _opening_words(seen.text(row))
    for row in seen.head + seen.tail if width > 2 else ():
        # A heading is words alone, in a column where records have a number, a time or nothing.
        words = re.fullmatch(r"[^\W\d]{3,}[^,;\t|]*", text := seen.text(row))
        heading = words and row.values == [text] and _is_foreign(row, seen, body)
        on_new_page = row.line + 1 in seen.layout.skipped.get("header", ())
        if heading or (on_new_page and body.votes(row)[0] > 0 == body.votes(row)[1]):
            found[row.line] = _opening_words(text)
    for row in seen.head[:1] + seen.tail[-2:]:
        if row.filled < body.width and (balance := _BALANCE.search(seen.text(row))):
            found[row.line] = f".*{balance[0]}.*"
    marks = {row.cells[0] for row in seen.head if not seen.is_malformed(row)}
    for row in seen.head[:1] + seen.tail[-1:] if len(marks) == 1 and all(marks) else ():
        # Each line starts with its record type, such as HDR, DTL and TRL.
        mark = re.match(r"(?i)(\w{1,3}|head(?:er)?|trailer|footer)[,;\t|]", seen.text(row))
        if mark and mark[1] not in marks and (row.filled < body.width or body.votes(row)[0]):
            found[row.line] = _literal(mark[0]) + ".*"
    for row in seen.odd:
        if mark := re.match("(#|//|--) ?", seen.text(row)):  # With its space: #1001 is an order.
            found[row.line] = mark[0] if mark[0] == seen.text(row) else f"{mark[0]}.*"
    return found, is_note


def _set_apart(rows: list[Row], body: Body) -> list[Row]:
    """Return the lone texts that these rows start with, if they stand apart from the records.

    A record can lack all but its first value too, but then it looks like the rest.
    """
    lone = list(takewhile(lambda row: row.filled == 1, rows))
    records = rows[len(lone) :]
    if not (lone and records and body.typed and body.width > 2):
        return []
    if any(cell_type(row.values[0]) in ("number", "time") for row in lone):
        return []
    text, record = lone[-1], records[0]
    # In a file, a row's number is that of its first line.
    upper, lower = sorted((text, record), key=lambda row: row.line)
    has_gap = lower.line - upper.line > 1 + "".join(upper.cells).count("\n")
    indented = "".join(text.cells)[0].isspace() and not "".join(record.cells)[0].isspace()
    capitals = text.values[0].isupper() and not any(row.values[0].isupper() for row in records)
    return lone if has_gap or indented or capitals else []


def _is_foreign(row: Row, seen: Survey, body: Body) -> bool:
    """Say whether a row's one value stands in a column where no record has text."""
    index = next(i for i, cell in enumerate(row.cells) if cell.strip())
    above = (other.cells[index] for other in seen.head if other.filled > 1)
    return body.types[index:][:1] in (["number"], ["time"]) or not any(above)


def doubtful(seen: Survey, skipped: set[int]) -> list[int]:
    """List the lines that could be records, and look more like headings or another table."""
    body = Body(seen.head)
    rows = {row.line: row for row in seen.head + seen.tail if row.line not in skipped}
    totals = seen.layout.skipped.get("total", [])

    def is_odd(row: Row) -> bool:
        names, values = body.votes(row)
        if totals and totals[0] < row.line and row.filled < body.width:
            return sum(totals[0] < line for line in rows) < 4  # Such as the tax below a sum.
        return not values and (names > 1 or row.filled == 1 < body.width - 1)

    odd = [line for line, row in rows.items() if not seen.is_malformed(row) and is_odd(row)]
    return odd if body.typed and len(odd) <= len(rows) / 4 else []


def _literal(text: str) -> str:
    return re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", text)


def _opening_words(text: str) -> str:
    """Make a pattern of a line's opening words, since the rest will differ tomorrow.

    `Generated on 4 March` gives `Generated on .*`.
    """
    text = text.strip('"').strip()
    if "\n" in text:  # The cell has several lines.
        return f"(?s){_opening_words(text.splitlines()[0]).removesuffix('.*')}.*"
    start = re.match(r"[^\d:\r\n]{3,40}:?", text)
    if not start:
        return re.sub(r"\d+", r"\\d+", _literal(text))
    return _literal(start[0]) + (".*" if start[0] != text else "")
