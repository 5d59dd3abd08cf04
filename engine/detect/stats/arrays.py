"""Names for the arrays that detection passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]


def present(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def spaced(values: Floats, most: int = 4000) -> Floats:
    """Select at most `most` of the values that are there, evenly."""
    found = present(values)
    return found[:: len(found) // most + 1]


def thinned(values: Floats, most: int = 4000) -> Floats:
    """Select at most `most` of the values that are there, evenly, and sort them."""
    return np.sort(spaced(values, most))


def runs(ordered: Floats) -> tuple[Floats, Ints]:
    """Return the distinct values among sorted ones, and how often each occurs."""
    bounds = np.append(changes(ordered), True).nonzero()[0]
    return ordered.take(bounds[:-1]), bounds[1:] - bounds[:-1]


def quantiles(ordered: Floats, shares: Any) -> Floats:
    """Return quantiles of sorted values, without the overhead of `np.quantile`."""
    return np.asarray(ordered[(np.asarray(shares) * len(ordered)).astype(int)])


def median(values: Any) -> float:
    return middle(np.sort(values))


def middle(ordered: Floats) -> float:
    """Return the median of sorted values."""
    return (float(ordered[len(ordered) // 2]) + float(ordered[(len(ordered) - 1) // 2])) / 2


def commonest(values: Floats) -> tuple[float, int]:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()]), int(counts.max())


def share(hit: Mask, among: Mask | None = None) -> float:
    if among is None:
        return int(np.count_nonzero(hit)) / max(len(hit), 1)
    return int(np.count_nonzero(hit & among)) / max(int(np.count_nonzero(among)), 1)


def grouped(values: Floats) -> tuple[Ints, Mask]:
    """Return the rows with a value, by value and then by row, and where each value starts."""
    rows = np.flatnonzero(~np.isnan(values))
    bits = values.take(rows).astype(np.float32).view(np.int32)
    # NumPy sorts keys of 16 bits by counting, which is several times faster than comparing.
    order = np.lexsort((bits.astype(np.uint16), (bits >> 16).astype(np.int16)))
    return rows.take(order), changes(bits.take(order))


def medians(values: Floats, groups: Ints, count: int) -> Floats:
    """Return the upper median of each of `count` groups, or NaN for one with no values."""
    found = np.full(count, np.nan, np.float32)
    known = ~np.isnan(values)
    if not known.all():
        values, groups = values[known], groups[known]
    # Most groups have one value throughout, and only the others need sorting.
    found[groups] = values
    mixed = np.zeros(count, bool)
    mixed[groups[found.take(groups) != values]] = True
    if not mixed.any():
        return found
    known = mixed.take(groups)
    own, bits = groups[known].astype(np.int64), values[known].astype(np.float32).view(np.int32)
    # With a negative number's other bits flipped, floats sort as their bits do.
    keys = np.sort((own << 32) + (bits ^ (bits >> 31 & 0x7FFFFFFF)))
    sizes = np.bincount(own, minlength=count)
    picked = keys[(np.cumsum(sizes) - (sizes + 1) // 2)[sizes > 0]].astype(np.int32)
    found[sizes > 0] = (picked ^ (picked >> 31 & 0x7FFFFFFF)).view(np.float32)
    return found


def changes(values: Ints | Floats) -> Mask:
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts
