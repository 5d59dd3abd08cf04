"""Where the records of a JSON sample are, and which of its objects have data for keys."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.model.wording import listed
from driftdesk.engine.read import avro, envelope, nested
from driftdesk.engine.read.formats import open_records, recognise, without_fields
from driftdesk.engine.read.nested import Keys
from driftdesk.engine.read.stream import BLOCK, Stream

_USUAL_NAMES = ("data", "features", "records", "results", "rows", "items", "hits", "value", "docs")
_NOT_RECORDS = {"columns", "fields", "links", "errors", "warnings", "meta", "metadata", "schema"}
_DATA_KEY = re.compile(r"[\d\W]+|.*\d{3}.*|[\w-]*[-_:]\d+|[0-9a-f-]{16,}|.+@.+|/.*")
_DEEPEST = 4


def records_path(stream: Stream, given: str | None) -> tuple[str, str] | None:
    """Return the `records` setting and its reason, or None if the file's items are the records."""
    if given == "$":
        return None
    head = next(nested.open_text(stream, without_fields(), None).blocks(BLOCK), b"")
    document = envelope.parse_start(head)
    if given:
        return _as_given(re.sub(r"^\$\.|(?<=\w)\[\*?\]$", "", given), document)
    if isinstance(document, list) and [*map(type, document)] == [dict, list]:
        return envelope.EVERY_ITEM, "the records are the inner array"
    if not isinstance(document, dict):
        return None
    _, depth, _ = envelope.scan(head.strip())
    in_lines = re.search(r"(?i)\.(jsonl|ndjson)\b", stream.member or stream.name)
    if (depth[:-1] == 0).any() or (in_lines and "features" not in document):
        return None  # One of several documents, which are the records themselves.
    found = dict(_collections(document, ()))
    usual = [keys for keys in found if set(keys) & set(_USUAL_NAMES)]
    if "id" in document and not any(keys[0] in _USUAL_NAMES[:5] for keys in usual):
        return None  # One record, with a list of its own.
    candidates = usual or [keys for keys, size in found.items() if size > 1] or list(found)
    if len(candidates) > 1:
        names = listed([paths.join(keys) for keys in candidates])
        raise InputError(
            f"{stream.name} could have its records in {names}. Choose with --records PATH,"
            " or give --records '$' if the whole document is one record."
        )
    if not candidates:
        return None
    reason = "the records are inside the document; --records names another place, or '$' for none"
    if candidates[0][-1] == envelope.EVERY_KEY:
        reason = "the records are keyed by id, which is read as the field _key"
    return paths.join(candidates[0]), reason


def _as_given(path: str, document: Any) -> tuple[str, str]:
    for key in paths.split(path):
        document = document.get(key) if isinstance(document, dict) else None
    return f"{path}.{envelope.EVERY_KEY}" if isinstance(document, dict) else path, "as given"


def _collections(value: Any, keys: Keys) -> Iterator[tuple[Keys, int]]:
    """Yield each path in a JSON value that holds records, with how many it holds."""
    if isinstance(value, list):
        if value and sum(isinstance(item, dict | list) for item in value) * 2 > len(value):
            yield keys, len(value)
    elif isinstance(value, dict) and _keyed_by_id(value):
        yield (*keys, envelope.EVERY_KEY), len(value)
    elif isinstance(value, dict) and len(keys) < _DEEPEST:
        for key in (key for key in value if key not in _NOT_RECORDS):
            yield from _collections(value[key], (*keys, key))


def _keyed_by_id(members: dict[str, Any]) -> bool:
    objects = [value for value in members.values() if isinstance(value, dict)]
    if len(objects) < max(2, 0.9 * len(members)):
        return False
    shared = Counter(key for member in objects for key in member)
    alike = sum(count for count in shared.values() if count * 2 > len(objects))
    named = sum(bool(re.search(r"\d", key)) for key in members) * 2 > len(members)
    return alike * 2 > shared.total() and (named or len(objects) > 3)


def doubt(stream: Stream, reading: Contract) -> str | None:
    """Return a note if what is read as one record looks as if it holds many."""
    first = [record for _, record in nested.open_text(stream, reading, None).first_records(2, 2)]
    if not first or not isinstance(first[0], dict):
        return None
    if pages := [keys for keys, _ in _collections(first[0], ()) if keys[0] in _USUAL_NAMES[:5]]:
        path = paths.join(pages[0])
        return f"Each record has a list, {path}. For a row per item, use --records {path}."
    if not first[1:] and any(isinstance(value, dict | list) for value in first[0].values()):
        return (
            f"{stream.name} is read as one record. If it holds many, name them with --records."
            " A table that is stored column by column has to be exported as records."
        )
    return None


def maps(stream: Stream, reading: Contract) -> list[str]:
    """List the objects whose keys are data, such as quantities by product.

    Each of them would otherwise give new fields without end.
    """
    if recognise(stream) == "avro":
        return avro.maps(stream)
    records = nested.open_text(stream, reading, None).first_records(2000, 2000)
    return [paths.join(keys) for keys in _maps([record for _, record in records], ())]


def _maps(values: list[Any], keys: Keys) -> Iterator[Keys]:
    objects = [value for value in values if isinstance(value, dict) and value]
    members: dict[str, list[Any]] = defaultdict(list)
    for key, value in (pair for mapping in objects for pair in mapping.items()):
        members[key].append(value)
    if keys and members and _is_map(members, len(objects)):
        yield keys
    elif len(keys) < 20:
        for key, inner in members.items():
            yield from _maps(inner, (*keys, key))


def _is_map(members: dict[str, list[Any]], objects: int) -> bool:
    presence = sum(map(len, members.values())) / len(members) / objects
    kinds = {float if type(v) is int else type(v) for values in members.values() for v in values}
    data = sum(bool(_DATA_KEY.fullmatch(key)) for key in members) >= 0.8 * len(members)
    if data and len(members) > 2:
        return presence < 0.6 or not re.search("[a-z]", "".join(members))
    alike = len(kinds - {type(None)}) == 1
    return presence < 0.25 and len(members) >= (10 if alike else 100)


def unnamed_columns(stream: Stream, reading: Contract) -> list[str]:
    """Return made-up column names if the records are arrays and the file names none."""
    first = nested.open_text(stream, reading, None).first_records(1, 1)
    if not (first and isinstance(first[0][1], list)):
        return []
    names = open_records(stream, reading).layout().columns
    return names if names[:1] == ["column_1"] else []
