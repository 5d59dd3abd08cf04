"""A batch's profile: the summary of each field that is stored, charted and merged."""

import base64
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from driftdesk.engine.model.values import Value

QUANTILES = np.linspace(0, 1, 41)
TOP_VALUES = 24
FINGERPRINT = 128
_SKETCH_BITS = 9


class FieldProfile(Value):
    """Counts and extremes cover every row that parsed. The rest comes from the sample."""

    kinds: dict[str, int] = Field(default={})
    """Rows by what arrived: absent, null, empty, or a raw type."""
    invalid: int = 0
    """Values that are not of the field's type."""
    distinct: int = 0
    sketch: str = ""
    """HyperLogLog registers, so that distinct counts merge."""
    top: dict[str, int] = Field(default={})
    quantiles: list[float] = Field(default=[])
    """From the minimum to the maximum in even steps. Times are in seconds since 1970."""
    extreme_rows: list[int] = Field(default=[])
    """The rows of the minimum and the maximum, where the sample may lack them."""
    mean: float | None = None
    hours: list[int] = Field(default=[])
    """For a timestamp, rows by UTC hour."""

    @property
    def nulls(self) -> int:
        return self.kinds.get("null", 0)

    @property
    def absent(self) -> int:
        return self.kinds.get("absent", 0)

    @property
    def empty(self) -> int:
        return self.kinds.get("empty", 0)

    @property
    def rows(self) -> int:
        return sum(self.kinds.values())

    @property
    def typed(self) -> int:
        return self.rows - self.nulls - self.absent - self.invalid

    @property
    def null_rate(self) -> float | None:
        """The share of rows that are null or absent."""
        return (self.nulls + self.absent) / self.rows if self.rows else None

    @property
    def median(self) -> float | None:
        return self.quantiles[len(self.quantiles) // 2] if self.quantiles else None


class Reading(NamedTuple):
    """A metric over some rows."""

    value: float | None
    rows: int


class Profile(Value):
    rows: int = 0
    """The rows that parsed."""
    malformed: int = 0
    deletes: int = 0
    fields: dict[str, FieldProfile] = Field(default={})
    undeclared: dict[str, FieldProfile] = Field(default={})
    """Fields that the contract does not have, estimated from the sample."""
    duplicates: int = 0
    """Rows that repeat an earlier one in every cell."""
    fingerprint: list[int] = Field(default=[])
    """The lowest hashes of the distinct rows, to estimate the overlap with another batch."""
    metrics: dict[str, float | None] = Field(default={})
    groups: dict[str, dict[str, Reading]] = Field(default={})
    """For each metric with `by`, its readings by the value of that field."""
    definitions: dict[str, str] = Field(default={})
    """What each metric was, so that one which is redefined learns its range anew."""
    seen: dict[str, tuple[int, int]] = Field(default={})
    """How many rows each check could look at, of how many. Also `metric:NAME` and `band:FIELD`."""

    @property
    def size(self) -> int:
        """Count every record, with or without values to measure."""
        return self.rows + self.malformed + self.deletes

    def has_metric(self, name: str, definition: str) -> bool:
        """Tell whether the metric was this one. Earlier releases did not record what it was."""
        return name in self.metrics and self.definitions.get(name, definition) == definition

    def metric(self, name: str, definition: str, group: str | None = None) -> float | None:
        """Return a metric's value over all rows or in one group, if it was defined so."""
        if not self.has_metric(name, definition):
            return None
        if group is None:
            return self.metrics[name]
        return self.groups.get(name, {}).get(group, Reading(None, 0)).value


class Sketch:
    """A HyperLogLog with a standard error of about 5%."""

    def __init__(self, packed: str = "") -> None:
        self.registers = np.zeros(2**_SKETCH_BITS, np.uint8)
        if packed:
            self.registers[:] = np.frombuffer(zlib.decompress(base64.b64decode(packed)), np.uint8)

    def add(self, hashes: NDArray[np.uint64]) -> None:
        if floor := int(self.registers.min()):  # Only a lower hash can still raise a register.
            hashes = hashes[hashes < 2 ** (64 - floor)]
        ranks = 33 - np.frexp((hashes >> 32).astype(np.float32))[1]
        slots = hashes.view(np.int64) & (2**_SKETCH_BITS - 1)
        np.maximum.at(self.registers, slots, np.maximum(ranks, 1).astype(np.uint8))

    def estimate(self) -> int:
        size, unused = len(self.registers), int(np.count_nonzero(self.registers == 0))
        raw = 0.7213 / (1 + 1.079 / size) * size**2 / np.sum(0.5 ** self.registers.astype(float))
        return round(float(size * np.log(size / unused) if unused and raw < 2.5 * size else raw))

    def packed(self) -> str:
        return base64.b64encode(zlib.compress(self.registers.tobytes())).decode()


def merge_profiles(profiles: Sequence[Profile]) -> Profile:
    """One profile for the rows of all. Metrics, and duplicates across them, do not merge."""
    if len(profiles) == 1:
        return profiles[0]
    return Profile(
        rows=sum(profile.rows for profile in profiles),
        malformed=sum(profile.malformed for profile in profiles),
        deletes=sum(profile.deletes for profile in profiles),
        fields=_merge_by_name([profile.fields for profile in profiles]),
        undeclared=_merge_by_name([profile.undeclared for profile in profiles]),
        duplicates=sum(profile.duplicates for profile in profiles),
        fingerprint=sorted({h for profile in profiles for h in profile.fingerprint})[:FINGERPRINT],
    )


def _merge_by_name(groups: list[dict[str, FieldProfile]]) -> dict[str, FieldProfile]:
    names = dict.fromkeys(name for group in groups for name in group)
    return {name: merge_fields([g[name] for g in groups if name in g]) for name in names}


def merge_fields(parts: Sequence[FieldProfile]) -> FieldProfile:
    sketch = Sketch()
    for part in parts:
        np.maximum(sketch.registers, Sketch(part.sketch).registers, out=sketch.registers)
    numeric = [part for part in parts if part.quantiles and part.typed]
    weight = sum(part.typed for part in numeric)
    top = _added(part.top for part in parts)
    complete = all(len(part.top) == part.distinct for part in parts)
    counts = [part.distinct for part in parts]
    estimate = min(max(sketch.estimate(), *counts, 0), sum(counts))
    return FieldProfile(
        kinds=dict(_added(part.kinds for part in parts)),
        invalid=sum(part.invalid for part in parts),
        distinct=len(top) if complete else estimate,
        sketch=sketch.packed(),
        top=dict(top.most_common(TOP_VALUES)),
        quantiles=_mixed(numeric) if numeric else [],
        extreme_rows=_extreme_rows(numeric),
        mean=sum((p.mean or 0) * (p.typed / weight) for p in numeric) if numeric else None,
        hours=[sum(hour) for hour in zip(*(p.hours for p in parts if p.hours), strict=True)],
    )


def _extreme_rows(parts: list[FieldProfile]) -> list[int]:
    if not parts or not all(part.extreme_rows for part in parts):
        return []
    lowest = min(parts, key=lambda part: part.quantiles[0])
    return [lowest.extreme_rows[0], max(parts, key=lambda p: p.quantiles[-1]).extreme_rows[1]]


def _added(counts: Iterable[dict[str, int]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for each in counts:
        total.update(each)
    return total


def _mixed(parts: list[FieldProfile]) -> list[float]:
    points = np.concatenate([part.quantiles for part in parts])
    # The two extremes each stand for half a step.
    steps = np.r_[0.5, np.ones(len(QUANTILES) - 2), 0.5]
    weights = np.concatenate([steps * part.typed for part in parts])
    order = np.argsort(points)
    reached = np.cumsum(weights[order]) / weights.sum()
    picks = np.minimum(np.searchsorted(reached, QUANTILES), len(points) - 1)
    picks[-1] = len(points) - 1
    return list(points[order][picks].tolist())
