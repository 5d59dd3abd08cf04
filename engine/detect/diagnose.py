"""Running the detectors over a batch."""

from collections.abc import Sequence
from statistics import median

from driftdesk.engine.detect.inputs import Diagnosis, Observed, Past
from driftdesk.engine.report import Finding, Metric
from driftdesk.engine.wording import listed


def remember(batch: Observed) -> bytes:
    """What later batches need to know of this one, beyond its profile."""
    return b""


def diagnose(batch: Observed, history: Sequence[Past]) -> Diagnosis:
    """`history` is oldest first."""
    findings = []
    if names := list(batch.profile.undeclared):
        message = f"{listed(names)} is not in the contract, and is kept in the archive only."
        findings.append(
            Finding(kind="new_field", severity="info", fields=names[:2], message=message)
        )
    metrics = []
    for name, value in batch.profile.metrics.items():
        past = [v for each in history if (v := each.profile.metrics.get(name)) is not None]
        metrics.append(Metric(name=name, value=value, usual=median(past) if past else None))
    return Diagnosis(findings, metrics, not history, remember(batch))
