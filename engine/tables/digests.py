"""A short digest of each row, which tells what became of a batch's rows without a copy of them.

A digest has 32 bits for the row's key, and 16 for all its values.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftdesk.engine.ledger import moves
from driftdesk.engine.system import sql

Digests: TypeAlias = NDArray[np.int64]
"""In rising order."""

_VALUE_BITS = 16


def scheme(key: Sequence[str], revision: int = 0) -> str:
    """Name the way digests are made, so that only those made alike are compared.

    DuckDB's hash is quick, but is not promised to stay the same between its versions. `revision`
    counts the changes to the table's columns.
    """
    return " ".join([f"{duckdb.__version__}#{revision}" if revision else duckdb.__version__, *key])


def is_keyed(scheme: str) -> bool:
    return " " in scheme


def revision_in(scheme: str) -> int:
    return int(scheme.partition(" ")[0].partition("#")[2] or 0)


def row_hash(types: Mapping[str, str]) -> str:
    """Return DuckDB SQL for a hash of a row's values.

    A column that is added to the table leaves the hash as it is, while that column is null.
    """

    def cell(name: str) -> str:
        value = sql.ident(name)
        if types[name] == "numeric":  # The scale that it is read with depends on the other rows.
            value = f"try_cast({value} AS DOUBLE)"
        if types[name] == "VARCHAR":  # A collation could hide a change of case.
            value += ' COLLATE "C"'
        salted = f"hash(xor(hash({value}), hash({sql.literal(name)})))"
        return f"if({sql.ident(name)} IS NULL, 0::UBIGINT, {salted})"

    def combined(names: list[str]) -> str:
        if not (half := len(names) // 2):
            return cell(names[0])
        return f"xor({combined(names[:half])}, {combined(names[half:])})"

    return combined(list(types))


def of_rows(db: sql.Connection, rows: str, types: Mapping[str, str], key: Sequence[str]) -> Digests:
    """Return the digests of the relation `rows`. With no `key`, all columns identify a row."""
    identity = row_hash({name: types[name] for name in key or types})
    digest = f"({identity} >> 32 << {_VALUE_BITS}) + {row_hash(types)} % {2**_VALUE_BITS}"
    return moves.numbers(db, f"SELECT ({digest})::BIGINT FROM {rows}")


def pack(digests: Digests) -> bytes:
    """Compress digests for storage.

    They are stored as gaps, one byte position at a time, so empty high bytes take no room.
    """
    gaps = np.diff(digests, prepend=0).astype("<i8").view(np.uint8).reshape(-1, 8)
    packed: bytes = pa.compress(gaps.T.tobytes(), "zstd", asbytes=True)
    return len(digests).to_bytes(8, "little") + packed


def unpack(packed: bytes) -> Digests:
    count = int.from_bytes(packed[:8], "little")
    planes = np.frombuffer(pa.decompress(packed[8:], 8 * count, "zstd"), np.uint8)
    return np.cumsum(planes.reshape(8, count).T.copy().view("<i8").ravel())


@dataclass(frozen=True)
class Difference:
    """What became of a batch's rows."""

    lost: Digests
    changed_from: Digests
    changed_to: Digests
    gained: Digests


def compare(before: Digests, now: Digests, *, keyed: bool) -> Difference:
    """Work out which rows were lost, changed and gained between two sets of digests."""
    gone = before[~_paired(before, now)]
    came = now[~_paired(now, before)]
    if keyed:
        old, new = keys(gone), keys(came)
    else:
        # With no key, a row that went and one that came are taken for one that changed.
        old, new = np.zeros_like(gone), np.zeros_like(came)
    was, became = _paired(old, new), _paired(new, old)
    return Difference(gone[~was], gone[was], came[became], came[~became])


def carried_over(before: Digests, now: Digests) -> Digests:
    """Take rows whose digests were made in another way for unchanged, as far as they go round.

    Those with the same key are paired first, so that it is known which are missing.
    """
    stayed = _paired(keys(now), keys(before))
    gone, came = before[~_paired(keys(before), keys(now))], now[~stayed]
    return moves.union([now[stayed], came[: len(gone)], gone[len(came) :]])


def keys(digests: Digests) -> Digests:
    """Return the part of each digest that stands for the row's key."""
    return digests >> _VALUE_BITS


def without(digests: Digests, others: Digests) -> Digests:
    """Remove one occurrence from `digests` for each of `others`."""
    return digests[~_paired(digests, others)]


def _paired(these: Digests, those: Digests) -> moves.Mask:
    """Mark which of `these` have an equal in `those`, using each of `those` only once."""
    repeats = np.arange(len(these)) - np.searchsorted(these, these)
    available = np.searchsorted(those, these, "right") - np.searchsorted(those, these)
    found: moves.Mask = repeats < available
    return found
