"""JSON records: the SQL that takes every field out of a record in one parse.

Looking at a record's whole structure costs several parses. It is needed only where the record
holds something that was not extracted, and counting quotes tells: each key adds two.
"""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from operator import getitem
from typing import Any, TypeAlias

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.read import avro, json_arrays, json_records, messages
from driftdesk.engine.read.envelope import EVERY_ITEM
from driftdesk.engine.read.json_records import JsonText
from driftdesk.engine.read.message_text import MessageText
from driftdesk.engine.read.records import (
    LINE_TEXT,
    RAW_LINE,
    REVISION,
    Cell,
    Fault,
    Kind,
    Layout,
    Records,
)
from driftdesk.engine.read.stream import HEAD, Stream
from driftdesk.engine.system.sql import literal, literals

Keys: TypeAlias = tuple[str, ...]

_KINDS = frozenset(Kind) - {Kind.TEXT, Kind.TIME, Kind.BINARY}
_RECORDS_SEEN = 500
_ALIKE_SEEN = 10
MOST_UNDECLARED = 200
_MARK = "\ue000"
_BEFORE_NUMBER = r'((?:[^"\d-]|"(?:[^"\\]|\\.)*")*)(-?\d[\d.eE+-]*|-Infinity)'


def open_text(stream: Stream, contract: Contract, pinned: Layout | None) -> JsonText:
    if messages.are_in(stream):
        stream.encoding = "utf-8"
        return MessageText.of(stream, contract)
    if stream.head.startswith(b"Obj\x01"):
        revision = pinned.revision if pinned else REVISION
        return JsonText(stream, partial(avro.json_lines, stream, revision), document=False)
    stream.encoding = stream.marked_encoding() or "utf-8"
    if pinned:
        return JsonText(stream, stream.utf8, pinned.format == "json", pinned.records)
    head = next(stream.utf8(HEAD), b"")
    # A bare array, where the contract expects an object around it, holds the records itself.
    inside = head.lstrip().startswith(b"{") or (contract.records or "").startswith(EVERY_ITEM)
    path = contract.records if inside else None
    return JsonText(stream, stream.utf8, bool(path) or json_records.is_document(head), path)


def read(
    stream: Stream,
    contract: Contract,
    pinned: Layout | None,
    extra: Sequence[str],
    whole: Sequence[str],
) -> Records:
    source = open_text(stream, contract, pinned)
    first = source.first_records(_RECORDS_SEEN, _ALIKE_SEEN)
    layout = Layout(
        format="json" if source.document else "jsonl" if stream.encoding else "avro",
        revision=pinned.revision if pinned else REVISION,
        compression=stream.compression,
        encoding=stream.encoding,
        records=source.path,
    )
    arrays = sum(isinstance(record, list) for _, record in first) * 2 > len(first)
    if pinned.header_row is not None if pinned else arrays:
        return _read_arrays(source, contract, pinned or layout, first)
    specs = contract.fields.items()
    declared = {paths.split(n): spec for name, spec in specs for n in (name, *spec.aliases)}
    parents = {keys[:depth] for keys in declared for depth in range(1, len(keys))}
    seen: dict[Keys, None] = {}
    for _, record in first:
        found = list(leaves(record, {*declared, *map(paths.split, whole)}))
        stream.refuse_too_wide(len(found))
        seen |= dict.fromkeys(found)
    seen |= dict.fromkeys(map(paths.split, extra))
    others = [keys for keys in seen if keys not in declared and keys not in parents]
    wanted = [*declared, *others[: MOST_UNDECLARED if declared else stream.limits.fields + 1]]
    exact = [
        index
        for index, keys in enumerate(wanted)
        if not declared
        or (keys in declared and declared[keys].type in ("integer", "decimal", "list", "json"))
    ]
    layout = layout.but(columns=[paths.join(keys) for keys in seen][: stream.limits.fields])
    if first and declared and not source.path and not seen.keys() & {*declared, *parents}:
        above = EVERY_ITEM if source.document and stream.head.lstrip()[:1] == b"[" else None
        layout = layout.but(fields_inside=_list_with(first[0][1], set(declared), above))
    records = _records(source, layout, wanted, exact)
    records.faults = [_not_an_object(keys) for keys in sorted(parents - set(declared))]
    if layout.format == "avro":
        avro.add_types(records, stream)
    return source.finish(records)


def _list_with(record: Any, declared: set[Keys], above: str | None) -> str | None:
    for keys in leaves(record, set()):
        items = reduce(getitem, keys, record)
        if isinstance(items, list) and items and declared & {*leaves(items[0], declared)}:
            return f"{above}.{paths.join(keys)}" if above else paths.join(keys)
    return None


def _read_arrays(source: JsonText, contract: Contract, layout: Layout, first: list[Any]) -> Records:
    if layout.header_row is None:
        names, header = json_arrays.column_names(source, first, contract)
        layout = layout.but(columns=[paths.join([name]) for name in names], header_row=header)
        layout = layout.but(skipped={"title": list(range(1, header))} if header > 1 else {})
    source.stream.refuse_too_wide(len(layout.columns))
    positions = list(range(len(layout.columns)))
    records = _records(source, layout, [(str(index),) for index in positions], positions)
    return json_arrays.by_position(records, layout)


def _records(source: JsonText, layout: Layout, wanted: list[Keys], exact: list[int]) -> Records:
    return Records(
        layout=lambda: layout.but(cut_off=source.cut_off),
        schema=json_records.SCHEMA,
        chunks=json_records.chunks(source),
        cells={
            paths.join(keys): Cell(f"jt{index}", f"jk{index}", _KINDS)
            for index, keys in enumerate(wanted)
        },
        raw=RAW_LINE,
        payload=LINE_TEXT,
        layers=_layers(wanted, exact),
        fault=_fault(wanted),
        fewest_lines=source.stream.fewest_lines() if layout.format == "jsonl" else 0,
        structure="CASE WHEN _unusual THEN json_structure(_text)::VARCHAR END",
    )


def leaves(record: Any, whole: set[Keys], above: Keys = ()) -> Iterator[Keys]:
    """Yield the paths of a record's values, not looking inside those in `whole`."""
    for key, value in record.items() if isinstance(record, dict) else ():
        keys = (*above, key)
        if isinstance(value, dict) and keys not in whole:
            yield from leaves(value, whole, keys)
        elif all(k.isprintable() for k in keys):
            yield keys


def _pointer(keys: Keys) -> str:
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)


def _layers(wanted: list[Keys], exact: list[int]) -> list[list[str]]:
    pointers = [_pointer(keys) for keys in wanted] or ["/\x7f"]
    indexes = range(len(wanted))
    return [
        [f"try(json_extract(_text, [{literals(pointers)}]))::VARCHAR[] AS _found"],
        [f"_found[{index + 1}] AS j{index}" for index in indexes],
        [f"{_kind(f'j{index}')} AS jk{index}" for index in indexes],
        [f"{_exact(pointers, exact)} AS _exact", f"{_unusual(wanted)} AS _unusual"],
        [f"{_text(index, index in exact)} AS jt{index}" for index in indexes],
    ]


def _kind(value: str) -> str:
    return f"""CASE WHEN {value} IS NULL THEN {Kind.ABSENT}
        WHEN prefix({value}, '"')
            THEN CASE WHEN strlen({value}) = 2 THEN {Kind.EMPTY} ELSE {Kind.STRING} END
        WHEN {value} < '[' THEN CASE WHEN contains({value}, '.') OR contains({value}, 'e')
            THEN {Kind.NUMBER} ELSE {Kind.INTEGER} END
        WHEN {value} = 'null' THEN {Kind.NULL} WHEN {value} < 'f' THEN {Kind.LIST}
        WHEN {value} < '{{' THEN {Kind.BOOLEAN} ELSE {Kind.OBJECT} END"""


def _text(index: int, exact: bool) -> str:
    value = f"j{index}"
    long = f"WHEN _exact IS NOT NULL THEN _exact[{index + 1}]" if exact else ""
    return f"""CASE WHEN jk{index} <= {Kind.STRING} THEN {value} ->> '$' {long} ELSE {value} END"""


def _exact(pointers: list[str], exact: list[int]) -> str:
    """Extract the values again with every digit, where a double would lose some.

    Numbers are quoted before the parse and unquoted after it. The `,0` makes sure that the last
    match ends the text, so that none can start inside a string.
    """
    if not exact:
        return "NULL::VARCHAR[]"
    at_risk = " OR ".join(f"jk{index} >= {Kind.NUMBER}" for index in exact)
    marked = f"""regexp_replace('[' || _text || ',0', '{_BEFORE_NUMBER}', '\\1"{_MARK}\\2"', 'g')"""
    found = f"json_extract({marked} || ']', [{literals('/0' + p for p in pointers)}])::VARCHAR[]"
    return f"""CASE WHEN ({at_risk}) AND regexp_matches(_text, '[0-9.]{{17}}') THEN try(
        list_transform({found}, lambda x: regexp_replace(x, '"{_MARK}([^"]*)"', '\\1', 'g'))) END"""


def _objects(wanted: list[Keys]) -> dict[Keys, list[int]]:
    """Return each object that holds wanted values, with their positions."""
    objects: dict[Keys, list[int]] = {}
    for index, keys in enumerate(wanted):
        for depth in range(1, len(keys)):
            objects.setdefault(keys[:depth], []).append(index)
    return objects


def _unusual(wanted: list[Keys]) -> str:
    known = set(wanted)
    # A value inside another wanted value has its quotes counted there.
    counted = [
        index
        for index, keys in enumerate(wanted)
        if not any(keys[:depth] in known for depth in range(1, len(keys)))
    ]
    terms = [
        f"""CASE WHEN jk{i} = {Kind.ABSENT} THEN 0 WHEN jk{i} IN ({Kind.EMPTY}, {Kind.STRING})
        THEN 4 WHEN jk{i} < {Kind.LIST} THEN 2
        ELSE 2 + strlen(j{i}) - strlen(replace(j{i}, '"', '')) END"""
        for i in counted
    ]
    terms += [
        f"CASE WHEN coalesce({', '.join(f'j{i}' for i in inside)}) IS NULL THEN 0 ELSE 2 END"
        for keys, inside in _objects(wanted).items()
        if keys not in known
    ]
    return f"_found IS NOT NULL AND (_quotes = 0 OR _quotes <> {_total(terms)})"


def _total(terms: list[str]) -> str:
    """Write a sum as a balanced tree, because DuckDB limits the depth of an expression."""
    if len(terms) <= 1:
        return terms[0] if terms else "0"
    return f"({_total(terms[: len(terms) // 2])} + {_total(terms[len(terms) // 2 :])})"


def _fault(wanted: list[Keys]) -> str:
    objects = literals(["", *map(_pointer, _objects(wanted))])
    repeated = f"""list_bool_or(list_transform(json_keys(_text, [{objects}]),
        lambda keys: len(keys) <> list_unique(keys)))"""
    return f"""CASE WHEN _fault IS NOT NULL THEN _fault
        WHEN _found IS NULL THEN 'the record is not valid JSON, or is cut off'
        WHEN NOT _unusual THEN NULL
        WHEN json_type(_text) <> 'OBJECT' THEN 'the record is not a JSON object'
        WHEN {repeated} THEN 'an object has the same key twice' END"""


def _not_an_object(keys: Keys) -> Fault:
    pointer = literal(_pointer(keys))
    return Fault(
        f"CASE WHEN _unusual THEN json_type(_text, {pointer}) NOT IN ('OBJECT', 'NULL') END",
        paths.join(keys),
        "type",
        "must be an object",
        f"json_extract(_text, {pointer})::VARCHAR",
    )
