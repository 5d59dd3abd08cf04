"""What calamine does not tell about a worksheet: its error cells, and its size before loading.

calamine gives `#DIV/0!` as an empty cell, which would land as null. It also builds the whole
rectangle of cells in memory, each with its own copy of a shared text.
"""

import html
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from typing import IO, TypeAlias
from xml.etree import ElementTree

from driftdesk.engine.model.errors import InputError
from driftdesk.engine.read.stream import BLOCK, Stream

Errors: TypeAlias = dict[tuple[int, int], str]
"""The text of each cell that has no value, by its row and column from 0."""

_BYTES_PER_CELL = 40
_FILLED = re.compile(rb"""\sr=["']([A-Z]+)(\d+)["'][^>]*(?<!/)>""")
_SHARED = re.compile(rb"""\st=["']s["'][^>]*>\s*<[\w:]*v>(\d+)""")
_CELL = re.compile(rb"(?s)<(?:\w+:)?c(\s[^>]*)(?<!/)>(.*?)</(?:\w+:)?c>")
_ERROR = re.compile(rb"""\st=["']e["']""")
_FORMULA = re.compile(rb"<(?:\w+:)?f\b[^>]*>([^<]*)")
_VALUE = re.compile(rb"<(?:\w+:)?v>([^<]+)")


def inspector(stream: Stream, file: IO[bytes]) -> Callable[[str], Errors]:
    """Return a function that holds a sheet to the limits, and gives its error cells."""
    return _for_xlsx(stream, file) if stream.head.startswith(b"PK") else _for_xls(stream, file)


def _for_xlsx(stream: Stream, file: IO[bytes]) -> Callable[[str], Errors]:
    archive = zipfile.ZipFile(file)
    stream.refuse_expansion(sum(entry.file_size for entry in archive.infolist()))
    if "xl/workbook.xml" not in archive.namelist():
        raise InputError(f"{stream.name} is not an .xlsx workbook. Save it as .xlsx, or as CSV.")
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {
        link.attrib["Id"]: "xl/" + link.attrib["Target"].lstrip("/").removeprefix("xl/")
        for link in links
    }
    parts = {
        sheet.attrib["name"]: targets[link]
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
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

    def inspect(name: str) -> Errors:
        errors: Errors = {}
        height = width = shared = 0
        for block in _pieces(archive, parts[name], b"row>"):
            if places := _FILLED.findall(block):
                letters, numbers = map(set, zip(*places, strict=True))
                height, width = max(height, *map(int, numbers)), max(width, *map(_column, letters))
            shared += sum(lengths[i] for i in map(int, _SHARED.findall(block)) if i < len(lengths))
            stream.refuse_too_wide(width)
            stream.refuse_expansion(height * width * _BYTES_PER_CELL + shared)
            if _ERROR.search(block) or _FORMULA.search(block):
                errors |= _errors_in(block, stream.name)
        return errors

    return inspect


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


def _errors_in(xml: bytes, file: str) -> Errors:
    """Find the error cells. A formula that was never calculated is one, as its own text."""
    errors = {}
    for attributes, content in _CELL.findall(xml):
        value, formula = _VALUE.search(content), _FORMULA.search(content)
        if _ERROR.search(attributes):
            text = value[1] if value else b"#VALUE!"
        elif formula and not value and not re.search(rb"""\st=["'](str|inlineStr)""", attributes):
            text = b"=" + formula[1]
        else:
            continue
        if not (place := _FILLED.search(attributes + b">")):
            raise InputError(f"{file} has error cells with no address. Save it again in Excel.")
        errors[int(place[2]) - 1, _column(place[1]) - 1] = html.unescape(
            text.decode(errors="replace")
        )
    return errors


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _for_xls(stream: Stream, file: IO[bytes]) -> Callable[[str], Errors]:
    """Measure every sheet of an .xls file first, because calamine loads them all at once."""
    import xlrd

    content = file.read()
    try:
        book = xlrd.open_workbook(file_contents=content, logfile=io.StringIO(), ragged_rows=True)
    except Exception as error:  # xlrd has no one class for what a damaged file raises.
        if "encrypted" in str(error) or "EncryptedPackage".encode("utf-16-le") in content:
            raise InputError(
                f"{stream.name} is protected by a password. Save it without."
            ) from None
        raise stream.damaged(error) from None
    errors: dict[str, Errors] = {}
    size = 0
    for sheet in book.sheets():
        size += sheet.nrows * sheet.ncols * _BYTES_PER_CELL
        for row in range(sheet.nrows):
            for column, cell in enumerate(sheet.row(row)):
                size += len(str(cell.value)) if cell.ctype == xlrd.XL_CELL_TEXT else 0
                if cell.ctype == xlrd.XL_CELL_ERROR:
                    text = xlrd.error_text_from_code.get(int(cell.value), "#VALUE!")
                    errors.setdefault(sheet.name, {})[row, column] = text
    stream.refuse_expansion(size)
    return lambda name: errors.get(name, {})
