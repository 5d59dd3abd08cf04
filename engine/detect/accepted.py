"""A state that a person has accepted does not alarm again, whichever test comes across it."""

import math

from driftdesk.engine.detect.baseline import Baseline
from driftdesk.engine.detect.inputs import EarlierBatch
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding

_ALIKE = 1.25
"""Sizes and factors within this ratio of one another are the same state."""


def unless_accepted(finding: Finding, size: int, baseline: Baseline) -> Finding:
    """Make a note of a finding that was accepted, and that every batch since has had too."""
    for past in reversed(baseline.batches if finding.alarming else []):
        same = [old for old in past.findings if _is_no_worse(finding, size, old, past)]
        if any(old.accepted for old in same):
            return catalogue.remarks.as_accepted(finding.but(severity="info", fix=None), past.batch)
        if not same:
            break
    return finding


def _is_no_worse(new: Finding, size: int, old: Finding, past: EarlierBatch) -> bool:
    if (new.kind, new.hours) != (old.kind, old.hours) or not set(new.named) <= set(old.named):
        return False
    if not set(new.values or ()) <= set(old.values or ()) or old.segment not in (None, new.segment):
        return False
    if not _alike(new.factor or 1, old.factor or 1):
        return False
    if new.kind == "volume":
        return _alike(size + 1, past.profile.size + 1)
    rows = (old.rows or 0) * size / max(past.profile.size, 1)
    return (new.rows or 0) <= _ALIKE * rows + 2 * math.sqrt(rows)


def _alike(one: float, other: float) -> bool:
    return 1 / _ALIKE <= one / other <= _ALIKE
