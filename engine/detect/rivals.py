"""Choosing between detectors that explain the same fields, by evidence and not by order."""

from collections.abc import Collection

import numpy as np

from driftdesk.engine.detect.context import DetectionContext, Detector
from driftdesk.engine.model.fixes import Repair
from driftdesk.engine.model.report import SEVERITIES, Finding


def run_stages(context: DetectionContext, *stages: Collection[Detector]) -> DetectionContext:
    """Run each stage's detectors on the fields that the stages before it have left unexplained."""
    with np.errstate(all="ignore"):  # Cells with no value are NaN, and pass through the sums.
        for detectors in stages:
            context = _run_stage(context, detectors)
    return context


def _run_stage(context: DetectionContext, detectors: Collection[Detector]) -> DetectionContext:
    """Take the findings of the detector that explains most, and ask its rivals what is left."""
    offers = _offers(context, detectors)
    while offers:
        best = max(offers, key=lambda detect: max(map(_strength, offers[detect])))
        taken = offers.pop(best)
        for finding in taken:
            if context.explained.isdisjoint(finding.fields):
                others = (other for found in offers.values() for other in found)
                rivals = [other for other in others if _contradicts(other, finding)]
                context = context.after(finding, rivals=rivals)
        if any(finding.alarming for finding in taken):
            offers = _offers(context, offers)
    return context


def _offers(
    context: DetectionContext, detectors: Collection[Detector]
) -> dict[Detector, list[Finding]]:
    return {detect: found for detect in detectors if (found := list(detect(context)))}


def _strength(finding: Finding) -> tuple[bool, bool, int, int, int, str]:
    """Rank a cause that can be undone first, and then the graver one and the one that covers more.

    The sentence only breaks ties, so that the choice is always the same.
    """
    return (
        finding.alarming,
        finding.fix is not None,
        SEVERITIES.index(finding.severity),
        len(finding.named),
        finding.rows or 0,
        finding.message,
    )


def _contradicts(one: Finding, other: Finding) -> bool:
    """Tell whether two findings would repair the same field in different ways."""
    pairs = ((_repairs_of(one, name), _repairs_of(other, name)) for name in other.named)
    return any(ours and theirs and ours != theirs for ours, theirs in pairs)


def _repairs_of(finding: Finding, name: str) -> list[Repair]:
    return [repair for repair in finding.fix.repairs if repair.field == name] if finding.fix else []
