"""The range in which a measure passes its detector, found by asking that detector's own test."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from driftdesk.engine.contract.drift import Band, ShareBand
from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.baseline import Baseline
from driftdesk.engine.detect.inputs import EarlierBatch, Observed
from driftdesk.engine.detect.stats.evidence import Evidence, unpack
from driftdesk.engine.detect.stats.frame import UNKNOWN, Frame
from driftdesk.engine.detect.stats.rhythm import Rhythm
from driftdesk.engine.detect.stats.significance import Budget, excess
from driftdesk.engine.detect.stats.size import size_of
from driftdesk.engine.gate.profile import Profile
from driftdesk.engine.model.sections import share_of
from driftdesk.engine.read.records import Kind

Range: TypeAlias = tuple[float, float]
"""An open end is infinite."""

_MOST_ROWS = 10**12


def expected_ranges(
    batch: Observed, evidence: bytes, history: Sequence[EarlierBatch], field: str
) -> dict[str, Range | None]:
    """Return the ranges in which `rows`, the field's `null rate` and its `median` pass.

    Only a declared band limits a median: the detectors test a field's whole distribution.
    """
    drift, baseline = batch.contract.drift, Baseline(batch, history)
    rhythm, own = Rhythm(batch, baseline.batches), drift.of(field)
    budget, kept = Budget(drift.sensitivity, len(batch.contract.fields)), unpack(evidence)
    cells = {field: kept.fields[field]} if field in kept.fields and kept.rows else {}
    frame = Frame(Evidence(kept.rows, kept.sampled, cells), baseline, rhythm)
    nulls = _null_rate(frame, field, budget) if cells else None
    frame.fields.clear()  # A file that ends early is flagged sooner, which no range can show.
    expected = rhythm.size(baseline.sizes())

    def unusual(rows: int) -> bool:
        return size_of(replace(batch, profile=Profile(rows=rows)), expected, frame, budget).unusual

    rows = None
    if expected:
        usual = round(expected.rows)
        rows = _first(lambda n: not unusual(n), 0, usual), _first(unusual, usual, _MOST_ROWS) - 1
    return {
        "rows": _declared(drift.rows) or rows,
        "null rate": _declared(own.null_rate) or nulls,
        "median": _declared(own.median),
    }


def _null_rate(frame: Frame, field: str, budget: Budget) -> Range | None:
    """Return the null rates that pass for the whole batch. A segment is flagged sooner."""
    kinds, size = frame.fields[field].kinds, frame.sampled[-1]
    hits = frame.count(np.isin(kinds, [Kind.ABSENT, Kind.NULL]))[:-1]
    totals = np.append(frame.count(kinds != UNKNOWN)[:-1], size)
    if not totals[:-1].any():
        return None

    def flagged(nulls: int) -> bool:
        found = excess(np.append(hits, nulls), totals, frame.peers)
        sure = found.deviations >= budget.limit(found.batches)
        return sure and found.matters(budget.effect(thresholds.MORE_NULLS))

    return 0, (_first(flagged, 0, size + 1) - 1) / size


def _first(holds: Callable[[int], bool], low: int, high: int) -> int:
    return low + bisect_left(range(low, high), True, key=holds)


def _declared(band: Band | ShareBand | None) -> Range | None:
    if band is None:
        return None
    read = share_of if isinstance(band, ShareBand) else float
    return (
        -np.inf if band.min is None else read(band.min),
        np.inf if band.max is None else read(band.max),
    )
