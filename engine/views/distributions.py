"""Two profiles of a field on one set of bins, so that they can be drawn side by side."""

import math
from itertools import pairwise
from typing import Literal

import numpy as np

from driftdesk.engine.gate.profile import QUANTILES, TOP_VALUES, FieldProfile
from driftdesk.engine.model.values import Value

_BINS = 8
_VALUES = 7
_NEWS = 0.25
_TELLING_SHARE = 0.05
_LOGARITHMIC_ABOVE = 50


class Share(Value):
    """The share of the rows in one bin, in the baseline and in the batch."""

    label: str
    usual: float
    batch: float


class Distribution(Value):
    kind: Literal["histogram", "values", "hours"]
    shares: list[Share]


def distribution(usual: FieldProfile, batch: FieldProfile, *, numeric: bool) -> Distribution | None:
    """Put two profiles on the same bins. Returns None if that says nothing, as for ids."""
    if any(usual.hours) and any(batch.hours):
        return Distribution(
            kind="hours",
            shares=[
                Share(label=f"{hour:02d}", usual=a / sum(usual.hours), batch=b / sum(batch.hours))
                for hour, (a, b) in enumerate(zip(usual.hours, batch.hours, strict=True))
            ],
        )
    if numeric and max(usual.distinct, batch.distinct) > _BINS and (bins := _bins(usual, batch)):
        return Distribution(kind="histogram", shares=bins)
    shares = _value_shares(usual, batch)
    return Distribution(kind="values", shares=shares) if shares else None


def rows_with(field: FieldProfile, value: str) -> int | None:
    """Count the rows with a value. Returns None if the profile kept only commoner values."""
    complete = len(field.top) >= field.distinct or len(field.top) > TOP_VALUES
    return field.top.get(value, 0 if complete else None)


def mean_hour(field: FieldProfile) -> float | None:
    """Average a timestamp's UTC hours around the clock, so that 23 and 1 give 0."""
    if not any(field.hours):
        return None
    turns = np.exp(2j * np.pi * (np.arange(24) + 0.5) / 24)
    return float(np.angle(turns @ field.hours) * 12 / np.pi % 24)


def _value_shares(usual: FieldProfile, batch: FieldProfile) -> list[Share]:
    def share(field: FieldProfile, value: str) -> float:
        return field.top.get(value, 0) / max(field.rows - field.nulls - field.absent, 1)

    every = [
        Share(label=value, usual=share(usual, value), batch=share(batch, value))
        for value in usual.top | batch.top
    ]
    closed = len(usual.top) == usual.distinct and len(batch.top) == batch.distinct
    commonest = max((max(share.usual, share.batch) for share in every), default=0)
    repeated = max([0, *usual.top.values()]) > 2 or max([0, *batch.top.values()]) > 2
    if not repeated or (batch.distinct > batch.rows / 2 and commonest < _TELLING_SHARE):
        return []
    if sum(max(share.usual, share.batch) for share in every) < 0.3 and commonest < _TELLING_SHARE:
        return []

    def weight(share: Share) -> tuple[float, float]:
        size = max(share.usual, share.batch, 3 * abs(share.usual - share.batch))
        # A value that came or went is news, however rare, but must not crowd out a big mover.
        return max(size, _NEWS * (closed and not (share.usual and share.batch))), size

    every.sort(key=weight, reverse=True)
    shown = sorted(every[:_VALUES], key=lambda share: (-share.usual, -share.batch))
    if rest := every[_VALUES:]:
        others = [
            max(1 - sum(getattr(share, side) for share in shown), 0)
            if any(getattr(share, side) for share in rest)
            else 0
            for side in ("usual", "batch")
        ]
        shown.append(Share(label="(others)", usual=others[0], batch=others[1]))
    return shown


def _bins(usual: FieldProfile, batch: FieldProfile) -> list[Share]:
    if not (usual.quantiles and batch.quantiles):
        return []
    # The extremes go in the open bins at either end, or one outlier would flatten the rest.
    low = min(usual.quantiles[1], batch.quantiles[1])
    high = max(usual.quantiles[-2], batch.quantiles[-2])
    if not (low < high and math.isfinite(high - low)):
        return []
    if low > 0 and high / low > _LOGARITHMIC_ABOVE:
        edges = [float(f"{edge:.1g}") for edge in np.geomspace(low, high, _BINS + 1)[1:-1]]
    else:
        step = (high - low) / _BINS
        digits = -math.floor(math.log10(step))
        edges = [round(low, digits) + round(step, digits) * n for n in range(1, _BINS)]
    edges = sorted(set(edges))
    names = [f"{edge:,.10g}" for edge in edges]
    labels = [f"< {names[0]}", *(f"{a} to {b}" for a, b in pairwise(names)), f">= {names[-1]}"]
    below = np.nextafter(edges, -np.inf)
    before, now = (
        np.diff(np.interp(below, field.quantiles, QUANTILES), prepend=0, append=1).tolist()
        for field in (usual, batch)
    )
    return [Share(label=t, usual=a, batch=b) for t, a, b in zip(labels, before, now, strict=True)]
