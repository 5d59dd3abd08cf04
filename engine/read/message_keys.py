"""A message's key as values of the record's fields, which is all that a tombstone has."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from driftdesk.engine.contract import paths
from driftdesk.engine.contract.model import Contract
from driftdesk.engine.read import messages

Texts = dict[tuple[str, ...], str]
"""The plain values in some JSON, by their paths. A bare value has the empty path."""
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")


def texts_in(document: bytes) -> Texts:
    """Parse JSON with its numbers as they are spelt. Raises ValueError if it is not JSON."""

    def walk(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
        if isinstance(value, dict):
            for key, inner in value.items():
                yield from walk(inner, (*keys, key))
        elif isinstance(value, str | bool):
            yield keys, value if isinstance(value, str) else json.dumps(value)

    return dict(walk(json.loads(document.decode(), parse_int=str, parse_float=str), ()))


def keys_of(some: pa.Table) -> list[Texts]:
    """Read each key as JSON, as Avro, as text, or as the bytes of one of Java's integers."""
    texts, faults = messages.decode(some, "key")
    # The first bytes of a large integer can look like the framing of a schema that exists.
    return [
        _key(some["key"][n].as_py() if n in faults else text)
        for n, text in enumerate(texts.to_pylist())
    ]


def _key(key: bytes | None) -> Texts:
    if not key:
        return {}
    with suppress(ValueError, RecursionError):
        found = texts_in(key)
        # Kafka Connect can wrap a key, as it does a value, with its schema.
        inner = {path[1:]: text for path, text in found.items() if path[:1] == ("payload",)}
        return inner if inner and ("schema", "type") in found else found
    with suppress(UnicodeError):
        if key.decode().isprintable():
            return {(): key.decode()}
    return {(): str(int.from_bytes(key, signed=True))} if len(key) in (4, 8) else {}


def keyed_samples(some: pa.Table) -> list[tuple[Texts, Texts]]:
    """Return the key and the record of each of these messages that has both."""
    found = []
    for key, value in zip(keys_of(some), messages.decode(some)[0].to_pylist(), strict=True):
        with suppress(ValueError, RecursionError):
            if key and value:
                found.append((key, texts_in(value)))
    return found


def key_values(key: Texts, contract: Contract) -> dict[str, str] | None:
    """Give each field of the contract's key its value from a message's key, if that has them all.

    Debezium's key has `id` where its record has `after.id`, so only the ends of paths must match.
    """
    if () in key:
        return {contract.key[0]: key[()]} if len(contract.key) == 1 else None
    found = {
        field: text
        for field in contract.key
        for name in (*contract.fields[field].aliases, field)
        for path, text in key.items()
        if paths.split(name)[-len(path) :] == path or (name,) == path
    }
    return found if len(found) == len(contract.key) == len(key) else None


def has_other_key(samples: Sequence[tuple[Texts, Texts]], contract: Contract) -> bool:
    """Tell whether most messages are keyed by something other than the contract's key."""
    votes = 0
    for key, record in samples:
        for field, text in (key_values(key, contract) or {}).items():
            names = (field, *contract.fields[field].aliases)
            if own := {record[path] for path in map(paths.split, names) if path in record}:
                votes += -1 if text in own else 1
    return votes > 0


def as_record(values: Mapping[str, str], contract: Contract) -> bytes:
    """Write the JSON of a record that has only these values, each as its field's type wants it."""

    def written(members: dict[tuple[str, ...], str]) -> str:
        if () in members:
            return members[()]
        inside = (
            (key, {path[1:]: text for path, text in members.items() if path[0] == key})
            for key in dict.fromkeys(path[0] for path in members)
        )
        return "{" + ", ".join(f"{json.dumps(key)}: {written(own)}" for key, own in inside) + "}"

    def token(field: str, text: str) -> str:
        bare = _NUMBER.fullmatch(text) or text in ("true", "false")
        return text if bare and contract.fields[field].type != "string" else json.dumps(text)

    return written({paths.split(name): token(name, text) for name, text in values.items()}).encode()


def key_fields(samples: Sequence[tuple[Texts, Texts]]) -> list[str]:
    """Name the fields that hold the message's key in every sample, or none if that is not clear."""
    # A change's key is in `before` too, which `infer` makes an alias of the field in `after`.
    samples = [(key, own) for key, own in samples if not any("before" in p[:2] for p in own)]
    fields = []
    for part in samples[0][0] if samples else ():
        same = [
            path
            for path in samples[0][1]
            if (not part or path[-len(part) :] == part)
            and all(record.get(path) == key.get(part) for key, record in samples)
        ]
        if len(same) != 1:
            return []
        fields.append(paths.join(same[0]))
    return fields
