"""Records inside a JSON document, such as `data` in an API's answer or `features` in GeoJSON."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pydantic_core
from numpy.typing import NDArray

from driftdesk.engine.contract import paths
from driftdesk.engine.model.errors import InputError
from driftdesk.engine.read.lines import Mask
from driftdesk.engine.read.stream import Stream

EVERY_KEY = "*"
"""At the end of a path: the records are an object's values, each under its id."""
EVERY_ITEM = "[]"
"""A step in a path: each item of an array."""
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


def scan(text: bytes) -> tuple[NDArray[np.uint8], NDArray[np.int32], Mask]:
    """Return each byte, the depth of brackets after it, and whether it is outside strings."""
    data = np.frombuffer(text.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
    outside = ~np.logical_xor.accumulate(data == ord('"'))
    return data, np.cumsum(_STEPS[data] * outside, dtype=np.int32), outside


def parse_start(head: bytes) -> Any:
    """Parse as much of the first document as these bytes hold. Return None if not JSON."""
    _, depth, _ = scan(text := head.lstrip())
    if len(ends := np.flatnonzero(depth == 0)):
        text = text[: ends[0] + 1]
    try:
        return pydantic_core.from_json(text.decode(errors="replace"), allow_partial=True)
    except ValueError:
        return None


def steps(path: str) -> tuple[tuple[str, ...], bool]:
    """Return the keys that lead to the records, and whether those are keyed by id."""
    keys = paths.split(path)
    return (keys[:-1], True) if keys[-1] == EVERY_KEY else (keys, False)


def unwrap(blocks: Iterable[bytes], path: str, stream: Stream) -> Iterator[bytes]:
    """Yield the members at the path, of one document or several, as the text of one array."""
    wanted, keyed = steps(path)
    level, opener = len(wanted) + 1, ord("{" if keyed else "[")
    keys: list[str] = []
    carried, base, inside, found, missing = b"", 0, False, False, False
    yield b"["
    for block in chain(blocks, [b""]):
        text = carried + block
        data, depth, outside = scan(text)
        depth = depth + base
        marks = np.flatnonzero(outside & ((_STEPS[data] != 0) | (data == ord(","))))
        change = _STEPS[data[marks]]
        start, end = 0, marks[-1] + 1 if len(marks) else 0
        pieces = []
        for index in np.flatnonzero(
            (change != 0) & (depth[marks] + (change < 0) <= level)
        ).tolist():
            at = int(marks[index])
            if change[index] > 0:
                keys.append(_key(text[marks[index - 1] + 1 if index else 0 : at]))
                if tuple(keys[1:]) == wanted and data[at] == opener:
                    inside, found, start = True, True, at + 1
                continue
            if inside:
                pieces += [text[start:at], b","]
            inside, keys = False, keys[:-1]
            if not keys:
                # Each of several documents is a page, and one with no records is an error.
                missing, found = missing or not found, False
        if inside:
            pieces.append(text[start:end])
        yield b"".join(pieces)
        carried, base = text[end:], int(depth[end - 1]) if end else base
        stream.refuse_long_record(1, len(carried))
    if base or carried.strip():
        raise InputError(f"{stream.name} is not valid JSON, or is cut off. Ask for it again.")
    if missing:
        what = "object" if keyed else "array"
        raise InputError(
            f"{stream.name} has no {what} at {path!r}, where the contract's `records` looks for"
            " them. Check that it is not an error message, or correct `records`."
        )
    yield b"]"


def _key(before: bytes) -> str:
    """Return the key in the text before a bracket."""
    try:
        return str(json.loads(before.rstrip().removesuffix(b":")))
    except ValueError:
        return EVERY_ITEM
