"""What all of a contract's checks share: how a failure is reported, and how much each must see."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from driftdesk.engine.contract.model import Check
from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.baseline import Baseline
from driftdesk.engine.detect.stats.significance import excess
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Example, Explanation, Finding, Severity
from driftdesk.engine.model.sections import share_of

UNEVALUATED = "unevaluated"
_SEVERITIES: dict[str, Severity] = {
    "info": "info",
    "warn": "warn",
    "quarantine": "warn",
    "hold": "critical",
}
_LEAST_COVERAGE = 0.1
_LEAST_OF_USUAL = 0.5


def finding(
    cause: Explanation, kind: str, name: str, check: Check, *, minor: bool = False, **details: Any
) -> Finding:
    """Make a check's finding. A `minor` one is only logged, whatever the check's `on_fail`."""
    severity = "info" if minor else _SEVERITIES[check.on_fail]
    found = catalogue.finding(
        cause, kind, severity, check=name, owner=check.owner, runbook=check.runbook, **details
    )
    return catalogue.checks.described(found, check.description) if check.description else found


@dataclass(frozen=True)
class Coverage:
    """How many of a batch's rows a check could look at."""

    seen: int
    rows: int
    why: Explanation
    """Why it could not look at the rest."""
    fields: list[str] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    always_noted: bool = False
    """Whether unseen rows are worth a note even where the check saw enough."""


def coverage_finding(
    name: str, check: Check, coverage: Coverage, baseline: Baseline | None, series: str = ""
) -> Finding | None:
    """Fail a check that saw too little. `series` is its entry in `Profile.seen`, if not `name`."""
    if coverage.seen >= coverage.rows:
        return None
    share, usual = coverage.seen / coverage.rows, None
    least = _LEAST_COVERAGE if check.min_coverage is None else share_of(check.min_coverage)
    if baseline and check.min_coverage is None and share >= least:
        usual = _usual_if_far_more(coverage, baseline, name, series or name)
    too_little = usual is not None or share < least * (1 - 1e-12)
    if not (too_little or coverage.always_noted):
        return None
    found = finding(
        coverage.why,
        UNEVALUATED,
        name,
        check,
        minor=not too_little,
        fields=coverage.fields[:2],
        rows=coverage.rows - coverage.seen,
        examples=coverage.examples,
    )
    return catalogue.unevaluated.saw_too_little(found, share, least, usual) if too_little else found


def _usual_if_far_more(
    coverage: Coverage, baseline: Baseline, name: str, series: str
) -> float | None:
    """Return the share of rows that the check usually sees, if it now sees far fewer."""
    kept = (past.profile.seen.get(series) for past in baseline.about((UNEVALUATED, name)))
    earlier = [counts for counts in kept if counts and counts[1]]
    if not earlier:
        return None
    seen, rows = np.array([*earlier, (coverage.seen, coverage.rows)]).T
    unseen = excess(rows - seen, rows)
    far_fewer = 1 - unseen.share < _LEAST_OF_USUAL * (1 - unseen.usual)
    return 1 - unseen.usual if far_fewer and unseen.deviations >= thresholds.BEYOND_CHANCE else None
