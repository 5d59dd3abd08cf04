"""What detection is given, and what it gives back. It never touches the warehouse."""

from bisect import bisect
from collections.abc import Hashable, Sequence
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


def tell_apart(periods: Sequence[Hashable]) -> bool:
    """Say whether most batches have their own period, unlike hourly files in a day's folder."""
    return len(set(periods)) >= 0.75 * len(periods)


def choose_history(
    arrivals: Sequence[float], at: float, periods: Sequence[float | None] = ()
) -> list[int]:
    """Choose which of these ascending arrivals, in seconds, to compare a batch with.

    They are the latest ones. Where those span too little time to show a week, some give way to
    the batches from the same time of earlier days. That goes by `periods`, of which the batch's
    own is last, if all are known.
    """
    latest = range(len(arrivals))[-HISTORY:]
    if len(arrivals) <= HISTORY:
        return list(latest)
    times = list(arrivals)
    known = [period for period in periods if period is not None]
    if len(known) > len(arrivals) and tell_apart(known):
        *times, at = known
    order = sorted(range(len(times)), key=times.__getitem__)
    times.sort()
    slack = (times[-1] - times[-HISTORY]) / (2 * HISTORY)
    echoes = {order[place - 1] for echo in _ECHOES if (place := bisect(times, at - echo + slack))}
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
    period: datetime | None = None
    """The start of the time that it is for, where its name or its input says so."""
    carried: int | None = 0
    """The rows of its period that earlier batches had. None if later ones have more."""
    reported: Sequence[Finding] = ()
    """What was found when this batch was last looked at."""

    def reported_values(self, kind: str, field: str) -> list[str]:
        """List the values that were reported. Chance has been ruled out for them once already."""
        own = [found for found in self.reported if (found.kind, found.fields) == (kind, [field])]
        return [value for found in own for value in found.values or ()]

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
    period: datetime | None = None
    carried: int | None = 0
    revisited: bool = False
    """Whether a later commit took it up again, as a replay after a contract edit does."""

    @classmethod
    def outline(
        cls, batch: str | None, at: datetime, timed: bool, period: datetime | None, rows: int
    ) -> "EarlierBatch":
        """Make an earlier batch of which only the times and the size are needed."""
        return cls(batch, at, timed, _NO_LAYOUT, Profile(rows=rows), b"", [], None, period=period)


def trimmed(
    history: Sequence[EarlierBatch], at: datetime, period: datetime | None
) -> list[EarlierBatch]:
    """Cut a history that was put together from several to what the ledger would give."""
    ordered = sorted(history, key=lambda past: past.at)[-SIZES:]
    starts = [*(past.period for past in ordered), period]
    periods = [start.timestamp() if start else None for start in starts]
    chosen = set(choose_history([past.at.timestamp() for past in ordered], at.timestamp(), periods))
    return [
        past
        if index in chosen
        else EarlierBatch.outline(
            past.batch, past.at, past.timed, past.period, past.profile.rows + (past.carried or 0)
        )
        for index, past in enumerate(ordered)
        if index in chosen
        or (
            at - past.at <= SPAN
            and past.carried is not None
            and not any(finding.alarming for finding in past.findings)
        )
    ]


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding]
    metrics: list[Metric]
    learning: bool
    evidence: bytes
    rivals: Sequence[Finding] = ()
    """The causes that were passed over, and that would repair a field in another way."""
