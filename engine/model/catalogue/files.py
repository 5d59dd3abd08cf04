"""Causes that show in how a file is written, before its records are looked at."""

from driftdesk.engine.model.catalogue.causes import cause
from driftdesk.engine.model.catalogue.words import MEND_IN_PLACE, Words
from driftdesk.engine.model.sentence import Datum, sentence
from driftdesk.engine.model.wording import counted, listed, quoted

_SKIPPED = {
    "title": "above the header",
    "header": "repeating the header",
    "listed": "matching csv.skip_lines",
    "total": "with totals",
    "trailer": "at the end",
}
_SETTINGS = {"decimal": "decimal mark", "header_row": "header row"}
_ASK_ABOUT_RECORDS = "Ask the producer whether records are missing or repeated."


@cause
def not_utf8() -> Words:
    return Words(
        "The file is not UTF-8, and with no csv.encoding it was read as Windows-1252.",
        "Check its accented letters, and set csv.encoding to cp1252 or its real one.",
    )


@cause
def utf8_read_as_other(encoding: str | None) -> Words:
    return Words(
        f"The file is valid UTF-8, and csv.encoding has it read as {encoding}.",
        "If its letters are garbled, correct csv.encoding and replay the batch.",
    )


@cause
def nested_records(path: str) -> Words:
    return Words(
        f"The contract's fields are inside the list {path}.",
        f"Set `records: {path}`, and ingest the file with --replaces.",
        monitored_action=MEND_IN_PLACE,
    )


@cause
def skipped_lines(lines: list[tuple[str, list[int], int]], totals_agree: bool) -> Words:
    """`lines` has each sort of skipped line, with the numbers of the first few and their count."""
    total = sum(count for _, _, count in lines)
    sorts = [
        f"{'lines' if count > 1 else 'line'} {listed([str(n) for n in first], 3, count)}"
        f" {_SKIPPED[sort]}"
        for sort, first, count in lines
    ]
    verb = "is not a record" if total == 1 else "are not records"
    agreed = " The records add up to what the file states." if totals_agree else ""
    return Words(
        f"{counted(total, 'line')} {verb}: {'; '.join(sorts)}.{agreed}",
        "Nothing to do: such lines stay in the archive.",
    )


@cause
def cut_off(open_array: bool) -> Words:
    sign = "its array is never closed" if open_array else "its csv.total_row is missing"
    return Words(
        f"The file may be cut off: {sign}.", "Ask the producer whether records are missing."
    )


@cause
def unread_sheets(sheet: str | None, others: list[str]) -> Words:
    return Words(
        f"Only the sheet {sheet!r} was read, and {quoted(others)} could be meant too.",
        "Name the right one with `sheet` in the contract.",
    )


@cause
def wrong_count(line: int, stated: str, found: str) -> Words:
    return Words(
        f"Line {line} counts {stated} records, and the file has {found}.",
        _ASK_ABOUT_RECORDS,
        expected=stated,
        observed=found,
    )


@cause
def wrong_total(field: str, line: int, stated: str, found: str) -> Words:
    theirs, ours = (Datum(field=field, value=text, style="bare") for text in (stated, found))
    opening = f"The total of {field} on line {line} is "
    return Words(
        sentence(opening, theirs, ", and its records add up to ", ours, "."),
        f"{_ASK_ABOUT_RECORDS} If such a line is a record, set csv.total_row: false.",
        expected=sentence(theirs),
        observed=sentence(ours),
    )


@cause
def new_layout(changes: dict[str, tuple[str | int, str | int]]) -> Words:
    """`changes` has the old and the new value of each setting that differs."""
    clauses = [
        f"its {_SETTINGS.get(setting, setting)} is {new!r} where it was {old!r}"
        for setting, (old, new) in changes.items()
    ]
    return Words(
        f"The file is laid out differently: {listed(clauses)}.",
        "Nothing to do: it was read in its new layout.",
        expected=", ".join(repr(old) for old, _ in changes.values()),
        observed=", ".join(repr(new) for _, new in changes.values()),
    )


@cause
def last_value_cut_off(field: str, values: list[str]) -> Words:
    return Words(
        sentence(
            "The file seems cut off: it lacks the line end that earlier files had, and stops in an"
            f" unusually short {field}",
            sentence(", ", Datum(field=field, value=values)) if values else "",
            ".",
        ),
        "Ask for the whole file, as more rows may be missing. If you know the value, repair the row"
        " with --set and --where.",
    )
