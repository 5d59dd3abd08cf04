"""What detection is given, and what it gives back. It never touches the warehouse."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from driftdesk.engine.contract.model import Contract, list_of
from driftdesk.engine.gate.profile import Profile
from driftdesk.engine.gate.sample import Sample
from driftdesk.engine.model.report import BaselinePolicy, Finding, Metric, Violation
from driftdesk.engine.read.records import Layout

HISTORY = 60
"""How many earlier batches a baseline can draw on in full."""
SIZES = 1000
"""Of how many, within `SPAN`, it knows the size: five weeks of an hourly feed."""
SPAN = timedelta(days=100)
"""Long enough for three month ends."""

_ECHOES = tuple(days * 86400 for days in (1, 2, 3, 4, 5, 6, 7, 14, 21, 28))
_NO_LAYOUT = Layout(format="csv")


def choose_history(arrivals: Sequence[float], at: float) -> list[int]:
    """Choose which of these ascending arrivals, in seconds, to compare a batch with.

    They are the latest ones. Where those span too little time to show a week, some give way to
    the batches from the same time of earlier days.
    """
    latest = range(len(arrivals))[-HISTORY:]
    if len(arrivals) <= HISTORY:
        return list(latest)
    slack = (arrivals[-1] - arrivals[-HISTORY]) / (2 * HISTORY)
    echoes = {bisect(arrivals, at - echo + slack) - 1 for echo in _ECHOES} - {-1}
    older = sorted(echo for echo in echoes if echo < latest[len(_ECHOES)])
    return sorted({*older, *latest[len(older) :]})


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

    @property
    def sensitive(self) -> set[str]:
        """Return the fields whose values are kept only as hashes, and never written into a fix."""
        specs = self.contract.fields_and_elements
        return {field for name in specs if specs[name].sensitive for field in (name, list_of(name))}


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
    baseline_policy: BaselinePolicy | None
    """None unless it was accepted."""
    same_file: bool = False
    """Whether it is a sample, and the batch under test is that very file."""

    @classmethod
    def outline(cls, batch: str | None, at: datetime, rows: int) -> "EarlierBatch":
        """Make an earlier batch of which only the size is needed."""
        return cls(batch, at, False, _NO_LAYOUT, Profile(rows=rows), b"", [], None)


def trimmed(history: Sequence[EarlierBatch], at: datetime) -> list[EarlierBatch]:
    """Cut a history that was put together from several to what the ledger would give."""
    ordered = sorted(history, key=lambda past: past.at)[-SIZES:]
    chosen = set(choose_history([past.at.timestamp() for past in ordered], at.timestamp()))
    return [
        past if index in chosen else EarlierBatch.outline(past.batch, past.at, past.profile.rows)
        for index, past in enumerate(ordered)
        if index in chosen
        or (at - past.at <= SPAN and not any(finding.alarming for finding in past.findings))
    ]


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    metrics: list[Metric]
    learning: bool
    evidence: bytes
