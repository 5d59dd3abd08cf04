"""Choosing a reader from a file's content. The name only decides what the content cannot."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.model.errors import ContractError, InputError
from driftdesk.engine.read import columnar, delimited, messages, nested
from driftdesk.engine.read.partitions import with_partition
from driftdesk.engine.read.records import Layout, Records
from driftdesk.engine.read.stream import Stream
from driftdesk.engine.read.table import refuse_ambiguous

_REFUSED = {
    rb"ORC[\x00-\x08\x0a-\x1f]": "an ORC file",
    rb"SQLite format 3": "a SQLite database",
    rb"(?s).{8}DUCK.\x00": "a DuckDB database (for one of its tables, use --from and --table)",
    rb"%PDF": "a PDF document",
    rb"BZh\d1AY": "compressed with bzip2 (gzip and zstd are read)",
    rb"\xfd7zXZ": "compressed with xz (gzip and zstd are read)",
    rb"\x1f\x8b|\x28\xb5\x2f\xfd": "compressed twice",
    rb"PK\x05\x06": "an empty zip archive",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"(?s).{257}ustar": "a tar archive",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html)": "an HTML page",
    rb"(\xef\xbb\xbf)?\s*<\?xml": "an XML document",
}


def without_fields(**settings: Any) -> Contract:
    """Return the settings for reading a file before its fields are known."""
    return Contract.model_construct(source="", fields={}, **settings)


def open_records(
    stream: Stream,
    contract: Contract | None,
    pinned: Layout | None = None,
    extra: Sequence[str] = (),
    whole: Sequence[str] = (),
) -> Records:
    """Open a file as records. `pinned` is how it was read before.

    In JSON, `extra` names paths to extract beyond the contract's and those in the first records,
    and `whole` the objects not to look inside.
    """
    contract = contract or without_fields()
    form = pinned.format if pinned else recognise(stream)
    if form == "csv":
        records = delimited.read(stream, contract, pinned)
    elif form == "excel":
        from driftdesk.engine.read import excel  # With its libraries, it would slow every start.

        records = excel.read(stream, contract, pinned)
    elif form in ("parquet", "arrow"):
        records = columnar.read(stream, contract, pinned, form == "parquet")
    else:
        records = nested.read(stream, contract, pinned, extra, whole)
    if form in ("csv", "excel"):
        refuse_ambiguous(list(records.cells), contract, stream.name)
    if not pinned:
        _refuse_paths_into_lists(contract, records)
    stream.refuse_too_wide(len(records.cells))
    return with_partition(records, stream.name, pinned)


def open_table(table: pa.Table, name: str, contract: Contract) -> Records:
    """Open a table in memory as records."""
    records = columnar.read_table(table, name, contract)
    _refuse_paths_into_lists(contract, records)
    return records


def _refuse_paths_into_lists(contract: Contract, records: Records) -> None:
    """Refuse a path such as `items.qty` into a list, unless a flat column has that name."""
    lists = [name for name, spec in contract.fields.items() if spec.type == "list"]
    for holder, name in ((h, n) for h in lists for n in contract.fields if n.startswith(f"{h}.")):
        if name not in {paths.flat(column) for column in records.layout().columns}:
            element = f"{holder}[]{name.removeprefix(holder)}"
            raise ContractError(
                f"{contract.source}: {holder} is a list, so the field {name} would check nothing."
                f" For its elements, write {element}."
            )


def recognise(stream: Stream) -> str:
    name = stream.member or stream.name
    head, suffixes = stream.head, {suffix.lower() for suffix in PurePath(name).suffixes}
    if messages.are_in(stream):
        return "messages"
    if head.startswith(b"PAR1") and (b"\0" in head or ".parquet" in suffixes):
        return "parquet"
    if head.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        return "arrow"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "excel"
    if head.startswith(b"Obj\x01"):
        return "avro"
    what = next((what for magic, what in _REFUSED.items() if re.match(magic, head)), None)
    encoding = stream.marked_encoding()
    if not what and not encoding and head[:4096].count(0) * 20 > len(head[:4096]):
        what = "a binary file"
    if not what and ".parquet" in suffixes and not re.match(rb"\s*[\[{]|[^\n]*[,;\t]", head):
        what = "not a complete Parquet file"
    if what:
        raise InputError(f"{stream.name} is {what}. Send CSV, JSON, Excel or Parquet instead.")
    start = head[:4096].decode(encoding or "utf-8", "replace").lstrip("\ufeff \t\r\n")
    looks_nested = re.match(r'\{\s*["}]|\[\s*[\]{\[]', start)
    return "jsonl" if looks_nested or suffixes & {".json", ".jsonl", ".ndjson"} else "csv"
