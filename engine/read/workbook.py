"""What calamine does not tell about a worksheet: its errors, formulas, formats and size.

calamine gives `#DIV/0!` as an empty cell, which would land as null, and takes the stand-in for a
formula's result as the result. It also builds the whole rectangle of cells in memory, each with its
own copy of a shared text.

A formula counts as never calculated if it has no result; in an .xlsx file that asks to be
calculated on opening, if it and its copies in the column have 0; and in an .xls file that no
spreadsheet has saved, if every formula has an empty text.
"""

import html
import io
import re
import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import product
from typing import IO, TypeAlias
from xml.etree import ElementTree

from driftdesk.engine.model.errors import InputError
from driftdesk.engine.read import cell_formats
from driftdesk.engine.read.stream import BLOCK, Stream

Place: TypeAlias = tuple[int, int]
"""A cell's row and column, from 0."""

_BYTES_PER_CELL = 40
_FILLED = re.compile(rb"""\sr=["']([A-Z]+)(\d+)["'][^>]*(?<!/)>""")
_SHARED = re.compile(rb"""\st=["']s["'][^>]*>\s*<[\w:]*v>(\d+)""")
_CELL = re.compile(rb"(?s)<(?:\w+:)?c(\s[^>]*)(?<!/)>(.*?)</(?:\w+:)?c>")
_ERROR = re.compile(rb"""\st=["']e["']""")
_FORMULA = re.compile(rb"<(?:\w+:)?f\b[^>]*>([^<]*)")
_SHARED_FORMULA = re.compile(rb"""\st=["']shared""")
_VALUE = re.compile(rb"<(?:\w+:)?v>([^<]+)")
_ARRAY = re.compile(rb"""f(?=[^>]*\st=["']array)[^>]*\sref=["'][A-Z]+\d+:([A-Z]+)(\d+)""")
_TYPED = re.compile(rb"""\st=["'](?!n["'])""")
_STYLE = re.compile(rb"""\ss=["'](\d+)""")
_XLS_SHEET, _XLS_FORMULA, _XLS_CALCULATED_BY = 0x0809, 0x0006, 0x01C1


@dataclass
class Details:
    """The cells of a sheet that are not what calamine takes them for."""

    errors: dict[Place, str] = field(default_factory=dict)
    """The text of each cell that has no value."""
    stand_ins: dict[Place, str] = field(default_factory=dict)
    """The text of each formula whose stored result was never calculated."""
    arrays: list[tuple[Place, Place]] = field(default_factory=list)
    """The first and last cell of each of those formulas that fills a range."""
    codes: dict[Place, str] = field(default_factory=dict)
    """The numbers that are shown with leading zeros, as shown."""
    durations: dict[Place, timedelta] = field(default_factory=dict)

    def add_formatted(self, place: Place, number: float, code: str) -> None:
        found = cell_formats.meaning(number, code)
        if isinstance(found, str):
            self.codes[place] = found
        elif found is not None:
            self.durations[place] = found


def inspector(stream: Stream, file: IO[bytes]) -> Callable[[str], Details]:
    """Return a function that holds a sheet to the limits, and gives its details."""
    return _for_xlsx(stream, file) if stream.head.startswith(b"PK") else _for_xls(stream, file)


def _for_xlsx(stream: Stream, file: IO[bytes]) -> Callable[[str], Details]:
    archive = zipfile.ZipFile(file)
    stream.refuse_expansion(sum(entry.file_size for entry in archive.infolist()))
    if "xl/workbook.xml" not in archive.namelist():
        raise InputError(f"{stream.name} is not an .xlsx workbook. Save it as .xlsx, or as CSV.")
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {
        link.attrib["Id"]: "xl/" + link.attrib["Target"].lstrip("/").removeprefix("xl/")
        for link in links
    }
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    parts = {
        sheet.attrib["name"]: targets[link]
        for sheet in book.iterfind(".//{*}sheet")
        for attribute, link in sheet.attrib.items()
        if attribute.endswith("}id")
    }
    lengths = [
        len(text)
        for part in archive.namelist()
        if part.lower() == "xl/sharedstrings.xml"
        for block in _pieces(archive, part, b"si>")
        for text in re.findall(rb"(?s)<(?:\w+:)?si\b(?:\s*/>|.*?</(?:\w+:)?si>)", block)
    ]
    formats = _formats(archive)
    styled = re.compile(rb"""\ss=["'](?:%s)["']""" % b"|".join(formats))
    settings = book.iterfind("{*}calcPr")
    awaits_calculation = any(own.get("fullCalcOnLoad") in ("1", "true") for own in settings)

    def inspect(name: str) -> Details:
        details, calculated = Details(), set[tuple[int, str]]()
        height = width = shared = 0
        for block in _pieces(archive, parts[name], b"row>"):
            if places := _FILLED.findall(block):
                letters, numbers = map(set, zip(*places, strict=True))
                height, width = max(height, *map(int, numbers)), max(width, *map(_column, letters))
            shared += sum(lengths[i] for i in map(int, _SHARED.findall(block)) if i < len(lengths))
            stream.refuse_too_wide(width)
            stream.refuse_expansion(height * width * _BYTES_PER_CELL + shared)
            if _ERROR.search(block) or _FORMULA.search(block) or (formats and styled.search(block)):
                calculated |= _add_details(details, block, formats, stream.name)
        for (top, left), (bottom, right) in details.arrays:
            rows, columns = range(height)[top : bottom + 1], range(width)[left : right + 1]
            details.stand_ins |= dict.fromkeys(product(rows, columns), details.stand_ins[top, left])
        # XlsxWriter stores 0 for a result that it was not given, and asks for a calculation. Where
        # the same formula has results elsewhere in the column, they were given, and so were its
        # zeros.
        details.stand_ins = {
            place: text
            for place, text in details.stand_ins.items()
            if awaits_calculation and (place[1], _pattern(text)) not in calculated
        }
        return details

    return inspect


def _formats(archive: zipfile.ZipFile) -> dict[bytes, str]:
    """Return the number formats that matter, by the number of the style that has them."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = {str(number): code for number, code in cell_formats.BUILT_IN_CLOCKS.items()}
    for own in styles.iterfind("{*}numFmts/{*}numFmt"):
        codes[own.attrib["numFmtId"]] = own.get("formatCode", "")
    used = (codes.get(own.get("numFmtId", ""), "") for own in styles.iterfind("{*}cellXfs/{*}xf"))
    return {b"%d" % style: code for style, code in enumerate(used) if cell_formats.matters(code)}


def _pieces(archive: zipfile.ZipFile, part: str, tag: bytes) -> Iterator[bytes]:
    """Yield a part's XML in blocks that each end with a closing tag."""
    carried = b""
    with archive.open(part) as xml:
        while block := xml.read(BLOCK):
            text = carried + block
            ends = re.finditer(rb"</(?:\w+:)?" + tag, text[len(carried) :])
            end = max((len(carried) + found.end() for found in ends), default=0)
            carried = text[end:]
            yield text[:end]
    yield carried


def _pattern(formula: str) -> str:
    """Return what a formula has in common with its copies in other rows."""
    return re.sub(r'"[^"]*"|[\d.]+', "", formula)


def _add_details(
    details: Details, xml: bytes, formats: dict[bytes, str], file: str
) -> set[tuple[int, str]]:
    """Note the details of these cells.

    Return the column and the pattern of each formula that has a result other than 0.
    """
    calculated = set()
    for attributes, content in _CELL.findall(xml):
        value, formula = _VALUE.search(content), _FORMULA.search(content)
        is_error, style = _ERROR.search(attributes), _STYLE.search(attributes)
        code = formats.get(style[1]) if style and not _TYPED.search(attributes) else None
        if not (is_error or formula or (code and value)):
            continue
        if not (address := _FILLED.search(attributes + b">")):
            if is_error or not value:
                raise InputError(f"{file} has error cells with no address. Save it again in Excel.")
            continue
        place = int(address[2]) - 1, _column(address[1]) - 1
        if is_error:
            details.errors[place] = _text(value[1] if value else b"#VALUE!")
        elif formula and not value and not re.search(rb"""\st=["'](str|inlineStr)""", attributes):
            details.errors[place] = _text(b"=" + formula[1])
        # Only a spreadsheet shares a formula between cells, and it has calculated them.
        elif formula and value and value[1] == b"0" and not _SHARED_FORMULA.search(formula[0]):
            details.stand_ins[place] = _text(b"=" + formula[1])
            if spread := _ARRAY.search(content):
                details.arrays.append((place, (int(spread[2]) - 1, _column(spread[1]) - 1)))
        elif formula:
            calculated.add((place[1], _pattern(_text(b"=" + formula[1]))))
        if code and value:
            with suppress(ValueError):
                details.add_formatted(place, float(value[1]), code)
    return calculated


def _text(xml: bytes) -> str:
    return html.unescape(xml.decode(errors="replace"))


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _for_xls(stream: Stream, file: IO[bytes]) -> Callable[[str], Details]:
    """Measure every sheet of an .xls file first, because calamine loads them all at once."""
    import xlrd

    content = file.read()
    try:
        book = xlrd.open_workbook(
            file_contents=content, logfile=io.StringIO(), ragged_rows=True, formatting_info=True
        )
        stand_ins = _never_calculated(content)
    except Exception as error:  # xlrd has no one class for what a damaged file raises.
        if "encrypted" in str(error) or "EncryptedPackage".encode("utf-16-le") in content:
            raise InputError(
                f"{stream.name} is protected by a password. Save it without."
            ) from None
        raise stream.damaged(error) from None
    codes = {key: own.format_str for key, own in book.format_map.items() if own.format_str}
    codes = cell_formats.BUILT_IN_CLOCKS | codes
    used = (codes.get(style.format_key, "") for style in book.xf_list)
    formats = {style: code for style, code in enumerate(used) if cell_formats.matters(code)}
    found = {sheet.name: Details() for sheet in book.sheets()}
    size = 0
    for number, sheet in enumerate(book.sheets()):
        details, filled = found[sheet.name], (0, 0)
        details.stand_ins = dict.fromkeys(stand_ins.get(number, ()), "=(never calculated)")
        for row in range(sheet.nrows):
            for column, cell in enumerate(sheet.row(row)):
                if cell.ctype not in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK):
                    filled = row + 1, max(filled[1], column + 1)
                size += len(str(cell.value)) if cell.ctype == xlrd.XL_CELL_TEXT else 0
                if cell.ctype == xlrd.XL_CELL_ERROR:
                    text = xlrd.error_text_from_code.get(int(cell.value), "#VALUE!")
                    details.errors[row, column] = text
                elif isinstance(cell.value, float) and (code := formats.get(cell.xf_index or 0)):
                    details.add_formatted((row, column), cell.value, code)
        size += filled[0] * filled[1] * _BYTES_PER_CELL
    stream.refuse_expansion(size)
    return lambda name: found.get(name, Details())


def _never_calculated(content: bytes) -> dict[int, list[Place]]:
    """List each worksheet's formulas, if nothing has ever calculated this .xls file.

    xlwt stores an empty text for every result, and xlrd does not say which cells are formulas.
    """
    from xlrd.compdoc import CompDoc

    document = CompDoc(content, logfile=io.StringIO())
    records = io.BytesIO(document.get_named_stream("Workbook") or b"")
    formulas: dict[int, list[Place]] = {}
    sheet = -1
    while len(header := records.read(4)) == 4:
        kind, length = struct.unpack("<HH", header)
        data = records.read(length)
        has_result = kind == _XLS_FORMULA and (data[6:7], data[12:14]) != (b"\x03", b"\xff\xff")
        if has_result or kind == _XLS_CALCULATED_BY:
            return {}
        if kind == _XLS_SHEET and data[2:4] == b"\x10\0":
            sheet += 1
        elif kind == _XLS_FORMULA:
            formulas.setdefault(sheet, []).append(struct.unpack("<HH", data[:4]))
    return formulas
