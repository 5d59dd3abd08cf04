"""Choosing a reader from a file's content. The name only settles what the content cannot."""

import re
from pathlib import PurePath

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.read import columnar, delimited, nested
from driftdesk.engine.read.records import Layout, Records
from driftdesk.engine.read.stream import Stream

_REFUSED = {
    rb"PK\x03\x04": "a ZIP archive or an Excel workbook",
    rb"\xd0\xcf\x11\xe0": "an old Excel workbook",
    rb"Obj\x01": "an Avro file",
    rb"ORC[\x00-\x08\x0a-\x1f]": "an ORC file",
    rb"SQLite format 3": "a SQLite database",
    rb"(?s).{8}DUCK.\x00": "a DuckDB database (for one of its tables, use --from and --table)",
    rb"%PDF": "a PDF document",
    rb"BZh\d1AY": "compressed with bzip2 (gzip and zstd are read)",
    rb"\xfd7zXZ": "compressed with xz (gzip and zstd are read)",
    rb"\x1f\x8b|\x28\xb5\x2f\xfd": "compressed twice",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"(?s).{257}ustar": "a tar archive",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)": "an HTML page",
    rb"(\xef\xbb\xbf)?\s*<\?xml": "an XML document",
}


def open_records(
    stream: Stream,
    contract: Contract | None,
    pinned: Layout | None = None,
    extra: list[str] | None = None,
) -> Records:
    form = pinned.format if pinned else _recognise(stream)
    if form == "csv":
        records = delimited.read(stream, contract, pinned)
        if contract:
            delimited.refuse_ambiguous(list(records.cells), contract, stream.name)
    elif form in ("parquet", "arrow"):
        records = columnar.read(stream, contract, "parquet" if form == "parquet" else "arrow")
    else:
        records = nested.read(stream, contract, extra)
    stream.refuse_too_wide(len(records.cells))
    return records


def _recognise(stream: Stream) -> str:
    head, suffixes = stream.head, {suffix.lower() for suffix in PurePath(stream.name).suffixes}
    if head.startswith(b"PAR1") and (b"\0" in head or ".parquet" in suffixes):
        return "parquet"
    if head.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        return "arrow"
    what = next((what for magic, what in _REFUSED.items() if re.match(magic, head)), None)
    encoding = stream.marked_encoding()
    if not what and not encoding and head[:4096].count(0) * 20 > len(head[:4096]):
        what = "a binary file"
    if not what and ".parquet" in suffixes and not re.match(rb"\s*[\[{]|[^\n]*[,;\t]", head):
        what = "not a complete Parquet file"
    if what:
        raise InputError(f"{stream.name} is {what}. Send CSV, JSON, Parquet or Arrow instead.")
    start = head[:4096].decode(encoding or "utf-8", "replace").lstrip("\ufeff \t\r\n")
    looks_nested = re.match(r'\{\s*["}]|\[\s*[\]{]', start)
    return "jsonl" if looks_nested or suffixes & {".json", ".jsonl", ".ndjson"} else "csv"
