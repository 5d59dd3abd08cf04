"""What detection is given, and what it gives back. It never touches the warehouse."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from driftdesk.engine.contract.model import Contract
from driftdesk.engine.gate.profile import Profile
from driftdesk.engine.gate.sample import Sample
from driftdesk.engine.model.report import BaselinePolicy, Finding, Metric, Violation
from driftdesk.engine.read.records import Layout

HISTORY = 60
"""How many earlier batches a baseline can draw on."""

ECHOES = tuple(timedelta(days=days) for days in (1, 7, 14))
"""Where those do not reach back so far, the batches from this long before are among them."""


@dataclass(frozen=True)
class Observed:
    """The batch under test."""

    contract: Contract
    at: datetime
    layout: Layout
    profile: Profile
    sample: Sample
    violations: list[Violation]
    """Of the field and row rules. Repeated keys are only known at the commit."""
    repaired: frozenset[str] = frozenset()
    """The fields whose text a repair has rewritten, so that its spelling means nothing."""
    timed: bool = True
    """False where `at` was derived from a file's name or events, so that lag means nothing."""


@dataclass(frozen=True)
class EarlierBatch:
    """A landed batch that arrived earlier, or a sample that `infer` saw."""

    batch: str | None
    """None for a sample."""
    at: datetime
    timed: bool
    layout: Layout
    profile: Profile
    evidence: bytes
    """What `remember` kept of it."""
    findings: list[Finding]
    lesson: BaselinePolicy | None
    """None unless it was accepted."""


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    metrics: list[Metric]
    learning: bool
    evidence: bytes
