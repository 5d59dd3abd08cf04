"""Deciding how the samples are laid out, as the contract's settings and a reason for each."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from driftdesk.engine.contract.model import Contract, CsvOptions
from driftdesk.engine.draft import json_layout, skip_lines
from driftdesk.engine.draft.survey import Survey, lines_matching, survey
from driftdesk.engine.gate.run import Part
from driftdesk.engine.inputs.table_catalog import Declared
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.model.settings import Limits
from driftdesk.engine.model.wording import counted, listed, quoted, shorten
from driftdesk.engine.read.delimited import BAD_ENCODING
from driftdesk.engine.read.findings import describe_skipped
from driftdesk.engine.read.formats import recognise, without_fields
from driftdesk.engine.read.header import Body, Row
from driftdesk.engine.read.stream import Stream
from driftdesk.engine.read.totals import is_labelled_total

_GARBLED = re.compile(r"[^\0-\x7f]{4}|^[^\0-\x7f]{3}|\ufffd|[£-©¬-¯±-¹¼-¾][¡-ÿ]")
"""Western text has an accent or a sign here and there. Another script, read as that, has runs."""


@dataclass(frozen=True)
class Hints:
    """What the user, or the catalog of their database, has said about the samples."""

    encoding: str | None = None
    records: str | None = None
    sheet: str | None = None
    declared: Declared = field(default_factory=Declared)
    sensitive: frozenset[str] = frozenset()
    """The names that the source's earlier contracts mask."""


@dataclass
class LayoutDraft:
    settings: dict[str, Any] = field(default_factory=dict)
    """By dotted name, such as `csv.delimiter`."""
    reasons: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What was decided and needs no setting."""
    maps: list[str] = field(default_factory=list)
    """The JSON objects whose keys are data."""

    def decide(self, setting: str, value: Any, reason: str) -> None:
        self.settings[setting] = value
        self.reasons.setdefault(setting, reason)

    def reading(self, **changes: Any) -> Contract:
        """Return the settings for reading a sample, with any `changes` to its CSV options.

        The delimiter, decimal mark, header and total are left out, to be found anew in each file.
        """
        csv = {name[4:]: v for name, v in self.settings.items() if name.startswith("csv.")}
        again = ["delimiter", "decimal", "total_row"]
        if csv.get("header_row"):
            again.append("header_row")
        options = CsvOptions(**{name: v for name, v in csv.items() if name not in again} | changes)
        return without_fields(
            csv=options, sheet=self.settings.get("sheet"), records=self.settings.get("records")
        )


def draft_layout(parts: Sequence[Part], limits: Limits, hints: Hints) -> LayoutDraft:
    """Decide the settings that are needed to read the samples, whatever their fields are."""
    draft = LayoutDraft()
    tables = []
    forms = set()
    if hints.encoding:
        try:
            "a".encode(hints.encoding)
        except LookupError:
            raise InputError(
                f"{hints.encoding!r} is not an encoding. Try utf-8, cp1252, cp1251 or shift_jis."
            ) from None
        draft.decide("csv.encoding", hints.encoding, "as given")
    if hints.sheet:
        draft.decide("sheet", hints.sheet, "as given")
    for part in parts:
        stream = Stream(part.path, part.name, limits)
        form = recognise(stream)
        forms.add(form)
        if form in ("csv", "excel"):
            tables.append(_decide_table(draft, part, limits))
        elif form in ("jsonl", "avro", "messages"):
            _decide_json(draft, stream, hints.records if form == "jsonl" else "$")
    for flag, form, what in (
        ("encoding", "csv", "CSV"),
        ("records", "jsonl", "JSON"),
        ("sheet", "excel", "Excel"),
    ):
        given = getattr(hints, flag)
        if given and form not in forms and not (flag == "encoding" and _is_utf8(given)):
            raise InputError(f"--{flag} is for {what} files, and no sample is one. Leave it out.")
    if tables := [table for table in tables if table.layout.columns]:
        _decide_shared_settings(draft, tables)
    return draft


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name.startswith("utf-8")


def _decide_json(draft: LayoutDraft, stream: Stream, given: str | None) -> None:
    if "records" not in draft.settings and (found := json_layout.records_path(stream, given)):
        draft.decide("records", *found)
    undecided = not given and "records" not in draft.settings and not draft.notes
    if undecided and (doubt := json_layout.doubt(stream, draft.reading())):
        draft.notes.append(doubt)
    maps = json_layout.maps(stream, draft.reading())
    draft.maps += [name for name in maps if name not in draft.maps]
    if names := json_layout.unnamed_columns(stream, draft.reading()):
        _no_header(draft, names)


def _decide_table(draft: LayoutDraft, part: Part, limits: Limits) -> Survey:
    """Add the settings that one sample needs, keeping each only if fewer lines are malformed."""
    seen = survey(part, limits, draft.reading())
    if "csv.encoding" not in draft.settings:
        _decide_encoding(draft, seen)
    trials: list[tuple[str, Any, bool, str]] = [
        (
            "escape",
            "\\",
            seen.any_odd(r"\\[\"',;|\t]"),
            "a backslash escapes quotes and delimiters",
        ),
        ("quote", "'", seen.any_odd(r"(^|[,;|\t])'.*'([,;|\t]|$)"), "cells are in single quotes"),
        ("quote", "", seen.layout.delimiter == "\t" and not seen.quotes_cells, "quotes are text"),
    ]
    for setting, value, likely, reason in trials:
        if likely and seen.malformed and f"csv.{setting}" not in draft.settings:
            other = survey(part, limits, draft.reading(**{setting: value}))
            if other.malformed < seen.malformed and not (setting == "quote" and seen.quotes_cells):
                seen = other
                draft.decide(f"csv.{setting}", value, reason)
    if _decide_ragged_rows(draft, seen):
        seen = survey(part, limits, draft.reading())
    _refuse_fixed_width(seen)
    _decide_skip_lines(draft, seen, part, limits)
    if any(re.fullmatch(r'=".*"', value) for row in seen.head for value in row.values):
        draft.decide("csv.formula_text", True, 'cells are written ="01001" to keep Excel off them')
    return seen


def _decide_encoding(draft: LayoutDraft, seen: Survey) -> None:
    encoding = seen.layout.encoding or "utf-8"
    sound = (row for row in seen.head if seen.lines[row.line][1] != BAD_ENCODING)
    texts = [*seen.layout.columns, *(value for row in sound for value in row.values)]
    foreign = [text for text in texts if not text.isascii()]
    garbled = [text for text in foreign if _GARBLED.search(text)]
    # One bad line among others is damage, and not another encoding.
    undecodable = seen.undecodable > max(len(foreign), int(seen.rows > 1))
    undecodable |= "\ufffd" in "".join(seen.layout.columns)
    if undecodable or (encoding == "cp1252" and len(garbled) * 2 >= len(foreign) > 0):
        raise InputError(
            f"{seen.name} is not UTF-8. Name its encoding with --encoding, such as cp1252"
            " (Western), cp1250, cp1251 (Cyrillic), shift_jis or gbk. The draft keeps it as"
            " csv.encoding."
        )
    if encoding == "cp1252":
        reads = f", which reads {quoted(foreign[:1])}" if foreign else ""
        reason = f"not UTF-8, so taken for Windows-1252{reads}; if that is wrong, use --encoding"
        draft.decide("csv.encoding", encoding, reason)
    elif encoding != "utf-8":
        draft.decide("csv.encoding", encoding, "the samples are not UTF-8")


def _decide_ragged_rows(draft: LayoutDraft, seen: Survey) -> bool:
    """Add a setting if rows are normally wider or narrower than the header, and say if so."""
    names, widths = seen.layout.columns, seen.odd_widths
    short = sum(rows for width, rows in widths.items() if 1 < width < len(names))
    widest, rows = max(widths.items(), key=lambda item: item[1], default=(0, 0))
    if widest > len(names) and rows > 0.9 * seen.rows and rows > 1:
        extra = [f"column_{n}" for n in range(len(names) + 1, widest + 1)]
        # R writes row names with no name above them, and quotes both them and the header.
        first = len(extra) == 1 and all(re.match(r'"[^"]*"\W', row.cells[0]) for row in seen.odd)
        reason = f"rows have {widest} cells and the header {len(names)}: check which has no name"
        draft.decide("csv.columns", ["column_1", *names] if first else names + extra, reason)
        return True
    if short > max(0.05 * seen.rows, 2):
        reason = f"{counted(short, 'row')} leave out their last cells, which are read as empty"
        draft.decide("csv.allow_short_rows", True, reason)
        return True
    return False


def _refuse_fixed_width(seen: Survey) -> None:
    lines = [seen.text(row) for row in seen.head]
    cut_at_amounts = seen.layout.delimiter == "," and not re.search(r"\D,|,\D", "".join(lines))
    if len(seen.layout.columns) > 1 and not cut_at_amounts:
        return
    spaced = sum(bool(re.search(r"\S {2,}\S", line)) for line in lines)
    if len(lines) > 1 and spaced * 2 > len(lines):
        raise InputError(
            f"{seen.name} has no delimiter, and looks like fixed-width text, which is not read."
            " Export it as CSV. If it has a delimiter, write a contract with csv.delimiter."
        )


def _decide_skip_lines(draft: LayoutDraft, seen: Survey, part: Part, limits: Limits) -> None:
    if len(seen.layout.columns) < 2:
        return
    patterns, lines = skip_lines.find(seen, partial(lines_matching, part, limits, draft.reading()))
    if lines:
        known = draft.settings.get("csv.skip_lines", [])
        reason = f"not records: {_numbered(lines)}"
        draft.decide("csv.skip_lines", list(dict.fromkeys(known + patterns)), reason)
    if doubtful := skip_lines.doubtful(seen, set(lines)):
        draft.notes.append(
            f"Unlike the records of {seen.name}, and read as records: {_numbered(doubtful)}."
            " List any that are not in csv.skip_lines."
        )


def _numbered(lines: list[int]) -> str:
    return f"{'lines' if lines[1:] else 'line'} {listed([*map(str, lines)], 3)}"


def _no_header(draft: LayoutDraft, names: list[str]) -> None:
    draft.decide("csv.header_row", 0, "there is no header: the first row is a record")
    draft.decide("csv.columns", names, "rename them here and under `fields`")


def _decide_shared_settings(draft: LayoutDraft, tables: list[Survey]) -> None:
    """Write out the settings that each file's layout shows, where the samples agree on them."""
    first, layout = tables[0], tables[0].layout

    def shared(name: str) -> bool:
        return all(getattr(table.layout, name) == getattr(layout, name) for table in tables)

    if bare := [table.name for table in tables if not table.layout.header_row]:
        if len(bare) < len(tables):
            raise InputError(f"{bare[0]} has no header, and other samples do. Leave it out.")
        _no_header(draft, layout.columns)
    elif shared("header_row") and layout.skipped.get("title"):
        names = [name for name in layout.columns if not re.fullmatch(r"column \d+", name)]
        reason = f"below the titles: {shorten(', '.join(names), 50)}"
        draft.decide("csv.header_row", layout.header_row, reason)
    if shared("delimiter") and layout.delimiter not in (None, ","):
        draft.decide("csv.delimiter", layout.delimiter, "")
    if shared("quote") and layout.quote == "'":
        draft.decide("csv.quote", "'", "cells are in single quotes")
    if shared("decimal") and layout.decimal and (layout.decimal == "," or layout.delimiter == ";"):
        draft.decide("csv.decimal", layout.decimal, "")
    if shared("total_label") and layout.total_label is not None:
        reason = "a total is checked, and never lands; set false if that row is a record"
        draft.decide("csv.total_row", layout.total_label, reason)
    if layout.total_label is None and first.tail and is_labelled_total(first.tail[-1]):
        draft.notes.append(
            f"Line {first.tail[-1].line} of {first.name} is labelled as a total, but is no sum of"
            " the others, so it lands. If it is one, set csv.total_row to its label."
        )
    body = Body(first.head)
    if layout.header_row and not body.typed and body.votes(Row(0, layout.columns))[1]:
        draft.notes.append(
            "The header looks like the rows below it. If it is a record, set csv.header_row: 0,"
            " and name the columns in csv.columns."
        )
    if len(layout.columns) == 1 and re.search(r"\w[,;\t|]\w", layout.columns[0]):
        draft.notes.append(
            "It is read as one column, though its header has delimiters. If a spreadsheet put each"
            " line in quotes, use the file as it was before."
        )
    if layout.stacked_header:
        draft.notes.append("The names are taken from two header rows. csv.columns sets others.")
    if layout.sheet and "sheet" not in draft.settings:
        draft.notes.append(f"Read the sheet {layout.sheet!r}. --sheet or `sheet` names another.")
    unsaid = len(layout.skipped.get("total", ())) > ("csv.total_row" in draft.settings)
    if unsaid or layout.skipped.keys() & {"header", "trailer"}:
        draft.notes.append(f"In {first.name}, {describe_skipped(layout)}")
