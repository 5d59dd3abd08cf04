"""What is kept of a batch for later ones: some of its rows, encoded, and its frequent values.

1 byte    the format's version
4 bytes   the size of the rest, unpacked
zstd      a line of JSON, then the five arrays of `Cells`, each for every field in turn

A batch with lists has a second version: its own evidence and that of each list's elements, packed
as above one after another, behind a line of JSON with their names and sizes.
"""

import json
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from driftdesk.engine.detect.inputs import HISTORY, Observed
from driftdesk.engine.detect.stats.encode import Cells, encode, family_of
from driftdesk.engine.gate.profile import Profile

_VERSION = b"\x01"
_WITH_LISTS = b"\x02"
_KEPT_CELLS = 24_000
_ARRAYS = ("values", "kinds", "sizes", "traits", "spellings")


@dataclass(frozen=True)
class Evidence:
    rows: int
    sampled: int
    """The rows that `Cells.counts` were counted over."""
    fields: dict[str, Cells]


def gather(batch: Observed) -> Evidence:
    contract, columns, sensitive = batch.contract, batch.sample.columns, batch.sensitive
    fields = {
        name: encode(columns[name], family_of(contract, name), name in sensitive)
        for name in contract.fields
    }
    return Evidence(len(batch.sample), len(batch.sample), fields)


def pack(evidence: Evidence, batch: Observed) -> bytes:
    most = min(max(_KEPT_CELLS // len(evidence.fields), 100), 1500)
    kept = np.sort(np.argsort(batch.sample.priorities)[:most])
    described = [[name, c.family, c.origin, c.counts] for name, c in evidence.fields.items()]
    parts = [json.dumps([len(kept), evidence.sampled, described]).encode(), b"\n"]
    for array in _ARRAYS:
        parts += [getattr(cells, array)[kept].tobytes() for cells in evidence.fields.values()]
    body = b"".join(parts)
    return _VERSION + len(body).to_bytes(4) + bytes(pa.compress(body, "zstd", asbytes=True))


def bundle(own: bytes, lists: dict[str, tuple[Profile, bytes]]) -> bytes:
    if not lists:
        return own
    index = {name: [p.model_dump(exclude_defaults=True), len(b)] for name, (p, b) in lists.items()}
    return b"".join(
        [_WITH_LISTS, json.dumps(index).encode(), b"\n", *(b for _, b in lists.values()), own]
    )


@lru_cache(maxsize=2 * HISTORY)
def unbundle(packed: bytes) -> tuple[bytes, dict[str, tuple[Profile, bytes]]]:
    if packed[:1] != _WITH_LISTS:
        return packed, {}
    index, _, rest = packed[1:].partition(b"\n")
    lists = {}
    for name, (profile, size) in json.loads(index).items():
        lists[name], rest = (Profile.model_validate(profile), rest[:size]), rest[size:]
    return rest, lists


@lru_cache(maxsize=4 * HISTORY)
def unpack(packed: bytes) -> Evidence:
    """Read packed evidence. It is empty if none was kept, or its format is unknown."""
    packed = unbundle(packed)[0]
    if packed[:1] != _VERSION:
        return Evidence(0, 0, {})
    body = pa.decompress(packed[5:], int.from_bytes(packed[1:5]), "zstd", asbytes=True)
    header, _, arrays = body.partition(b"\n")
    rows, sampled, described = json.loads(header)
    count = len(described)
    values = np.frombuffer(arrays, np.float32, count * rows).reshape(count, rows)
    kinds, sizes, traits, spellings = np.frombuffer(arrays[values.nbytes :], np.uint8).reshape(
        4, count, rows
    )
    fields = {
        name: Cells(family, values[i], kinds[i], sizes[i], traits[i], spellings[i], origin, counts)
        for i, (name, family, origin, counts) in enumerate(described)
    }
    return Evidence(rows, sampled, fields)
