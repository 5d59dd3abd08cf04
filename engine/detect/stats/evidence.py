"""What is kept of a batch for later ones: some of its rows, encoded, and its frequent values.

1 byte    the format's version
4 bytes   the size of the rest, unpacked
zstd      a line of JSON, then the five arrays of `Cells`, each for every field in turn
"""

import json
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from driftdesk.engine.detect.inputs import HISTORY, Observed
from driftdesk.engine.detect.stats.encode import Cells, encode, family_of

_VERSION = b"\x01"
_KEPT_CELLS = 24_000
_ARRAYS = ("values", "kinds", "sizes", "traits", "spellings")


@dataclass(frozen=True)
class Evidence:
    rows: int
    sampled: int
    """The rows that `Cells.counts` were counted over."""
    fields: dict[str, Cells]


def gather(batch: Observed) -> Evidence:
    contract, columns = batch.contract, batch.sample.columns
    fields = {
        name: encode(columns[name], family_of(contract, name), spec.sensitive)
        for name, spec in contract.fields.items()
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


@lru_cache(maxsize=2 * HISTORY)
def unpack(packed: bytes) -> Evidence:
    """Empty where nothing was kept, or it was kept in a format that this version cannot read."""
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
