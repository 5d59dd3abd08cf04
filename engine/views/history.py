"""A source's batches over time, and each field's measures along them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from datetime import datetime
from statistics import median

from driftdesk.engine.contract.model import NUMERIC, Contract
from driftdesk.engine.detect.inputs import HISTORY
from driftdesk.engine.gate.profile import FieldProfile, Profile
from driftdesk.engine.ledger import batches, contracts, findings, reports, totals
from driftdesk.engine.ledger.batches import Batch
from driftdesk.engine.ledger.profiles import of as profiles_of
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.report import Finding, Report, Severity, Status
from driftdesk.engine.system import sql
from driftdesk.engine.views.distributions import mean_hour
from driftdesk.engine.views.masking import is_sensitive, sensitive_fields

_MEMORY = 28
_DEVIATIONS = 3.5
_GROUPS = 3
# These are about a few rows, and leave the field's measures as good as any other batch's.
_ABOUT_SOME_ROWS = ("new_field", "new_value", "violation")


@dataclass(frozen=True)
class BatchLine:
    """As little of a batch as a long list needs."""

    batch: str
    arrived_at: datetime
    name: str | None
    status: Status
    severity: Severity | None
    accepted: bool
    read: int
    landed: int
    quarantined: int
    causes: list[str]
    """Of its findings, worst first, such as `unit change in amount`."""

    @property
    def flagged(self) -> bool:
        return self.status in ("landed", "held") and self.severity in ("warn", "critical")


@dataclass(frozen=True)
class Profiled:
    """A batch with its current report and its profile."""

    batch: Batch
    report: Report
    profile: Profile

    def findings_on(self, field: str | None) -> list[Finding]:
        """List the findings that name a field or, with no field, the number of rows."""
        return [
            finding
            for finding in self.report.findings
            if finding.severity != "info"
            and (field in finding.named if field else finding.kind == "volume")
        ]


@dataclass(frozen=True)
class Trend:
    """One measure over the recent batches, oldest first."""

    values: list[float | None]
    flagged: list[bool]
    baselines: list[list[int]]
    """For each batch, the earlier ones that show what is usual."""
    least_spread: float = 0

    @property
    def now(self) -> float | None:
        return self.values[-1] if self.values else None

    def usual(self, index: int = -1) -> float | None:
        earlier = self._earlier(index)
        return median(earlier) if earlier else None

    def moved(self, index: int = -1) -> float:
        """Measure how far a batch is from the usual value, in robust standard deviations."""
        earlier = self._earlier(index)
        if not earlier or (value := self.values[index]) is None:
            return 0
        usual = median(earlier)
        distances = sorted(abs(other - usual) for other in earlier)
        # Four in five values of a normal distribution lie within 1.28 deviations.
        spread = distances[round(0.8 * (len(distances) - 1))] / 1.28
        return abs(value - usual) / max(spread, abs(usual) * 0.02, self.least_spread, 1e-12)

    def stands_out(self, index: int = -1) -> bool:
        """Tell whether a finding names the field in a batch, and it shows in this measure."""
        return self.moved(index) > _DEVIATIONS and self.flagged[index]

    def _earlier(self, index: int) -> list[float]:
        chosen = self.baselines[index] if self.baselines else []
        return [value for position in chosen if (value := self.values[position]) is not None]


@dataclass(frozen=True)
class FieldHistory:
    """One field's measures over the recent batches."""

    name: str
    type: str | None
    """None for a field that the contract does not have."""
    sensitive: bool
    null_rate: Trend
    values: dict[str, Trend]
    """By name: `distinct`, after the `median` of a number or the mean `hour` of a timestamp."""

    @property
    def main_measure(self) -> tuple[str, Trend]:
        """The measure of the field's values that moved in the latest batch, or else the first."""
        first, *others = self.values.items()
        moved = (pair for pair in others if pair[1].stands_out())
        return first if first[1].moved() > _DEVIATIONS else next(moved, first)

    @property
    def flagged(self) -> bool:
        """Whether a finding names the field in the latest batch."""
        return any(self.null_rate.flagged[-1:])


@dataclass(frozen=True)
class MetricHistory:
    """One of the contract's metrics over the recent batches, for all rows or for one group."""

    name: str
    limits: tuple[float | None, float | None]
    """Its `min` and its `max`."""
    by: str | None
    """Where this is over all rows, the field in each of whose groups the limits hold."""
    trend: Trend


@dataclass(frozen=True)
class SourceHistory:
    """A source's batches, and how its volume and its fields have moved."""

    batches: list[BatchLine]
    """All of them, newest first."""
    charted: list[BatchLine]
    """Those that the trends cover, oldest first."""
    new_versions: dict[str, int]
    """The first batch that each contract version validated."""
    volume: Trend
    fields: list[FieldHistory]
    metrics: list[MetricHistory]


def batch_lines(store: Store, source: str) -> list[BatchLine]:
    """List a source's batches, newest first."""
    with store.query() as db:
        return _lines(db, source)


def last_good(lines: list[BatchLine], batch: str, *, any_landed: bool = False) -> BatchLine:
    """Choose the batch to compare another with.

    That is the latest before it that landed without a finding. Failing that, it is any that landed
    before it, or its neighbour.
    """
    place = [batch.batch for batch in lines].index(batch)
    earlier, later = lines[place + 1 :], lines[:place][::-1]
    landed = [batch for batch in earlier if batch.status == "landed"]
    good = [batch for batch in landed if any_landed or not batch.flagged]
    return (good or landed or earlier or later)[0]


def _lines(db: sql.Connection, source: str) -> list[BatchLine]:
    causes = defaultdict(list)
    for entry in findings.of_source(db, source, info=True):
        causes[entry.batch].append(entry.cause.describe())
    return [BatchLine(**row, causes=causes[row["batch"]]) for row in totals.by_batch(db, source)]


def profiled(db: sql.Connection, found: list[Batch]) -> list[Profiled]:
    profiles, current = profiles_of(db, found), reports.current(db, found)
    return [
        Profiled(batch, current[batch.batch], profiles.get(batch.batch, Profile()))
        for batch in found
    ]


def baselines(history: Sequence[Profiled], field: str | None) -> list[list[int]]:
    """List, for each batch, the earlier landed ones in which no finding names the field."""
    found: list[list[int]] = []
    sound: list[int] = []
    for index, past in enumerate(history):
        found.append(sound[-_MEMORY:])
        against = [
            finding for finding in past.findings_on(field) if finding.kind not in _ABOUT_SOME_ROWS
        ]
        if past.batch.status != "landed" or past.batch.baseline_policy == "once":
            continue
        if against and past.batch.baseline_policy == "new_normal":
            sound = []
        if not any(finding.alarming for finding in against):
            sound.append(index)
    return found


def source_history(store: Store, source: str) -> SourceHistory:
    """Gather a source's batches, and the trends over the recent ones."""
    with store.query() as db:
        lines = _lines(db, source)
        history = profiled(db, batches.find(db, source=source, last=HISTORY))
        head, hidden = contracts.head(db, source), sensitive_fields(store, source, db)
    new_versions: dict[str, int] = {}
    highest = history[0].report.contract_version if history else 0
    for past in history:
        if past.report.contract_version > highest:
            highest = new_versions[past.batch.batch] = past.report.contract_version
    return SourceHistory(
        batches=lines,
        charted=lines[: len(history)][::-1],
        new_versions=new_versions,
        volume=Trend(
            [past.batch.rows.read for past in history],
            _flagged(history, None),
            baselines(history, None),
            least_spread=1,
        ),
        fields=_fields(history, head, hidden) if head else [],
        metrics=list(_metrics(history, head, hidden)) if head else [],
    )


def _metrics(
    history: list[Profiled], contract: Contract, sensitive: Set[str]
) -> Iterator[MetricHistory]:
    """Yield each metric, and after it the groups in which it was flagged last."""
    sound = baselines(history, None)
    for name, metric in contract.metrics.items():
        alarms = [
            [found for found in past.report.findings if found.check == name and found.alarming]
            for past in history
        ]
        named = [[group for found in own for group in found.values or ()] for own in alarms]
        groups = list(dict.fromkeys(group for own in reversed(named) for group in own))
        if is_sensitive(metric.by or "", sensitive):
            groups = []
        for group in [None, *groups[:_GROUPS]]:
            values = [past.profile.metric(name, metric.definition, group) for past in history]
            flagged = [*map(bool, alarms)] if group is None else [group in own for own in named]
            earlier = [[index for index in own if not flagged[index]] for own in sound]
            label = name if group is None else f"{name}, {metric.by} = {group}"
            by = metric.by if group is None else None
            yield MetricHistory(
                label, (metric.min, metric.max), by, Trend(values, flagged, earlier)
            )


def _fields(history: list[Profiled], contract: Contract, sensitive: Set[str]) -> list[FieldHistory]:
    types: dict[str, str | None] = {name: spec.type for name, spec in contract.fields.items()}
    known = {alias for spec in contract.fields.values() for alias in spec.aliases}
    for name in (name for past in reversed(history) for name in past.profile.undeclared):
        if name not in known:
            types.setdefault(name, None)
    return [
        _field(history, name, kind, is_sensitive(name, sensitive)) for name, kind in types.items()
    ]


def _field(history: list[Profiled], name: str, kind: str | None, hidden: bool) -> FieldHistory:
    seen = [past.profile.fields.get(name) or past.profile.undeclared.get(name) for past in history]
    flagged, earlier = _flagged(history, name), baselines(history, name)

    def trend(measure: Callable[[FieldProfile], float | None], least_spread: float = 0) -> Trend:
        values = [measure(profile) if profile else None for profile in seen]
        return Trend(values, flagged, earlier, least_spread)

    values = {}
    if kind in NUMERIC and not hidden:
        values["median"] = trend(lambda field: field.median)
    if kind == "timestamp" and not hidden:
        values["hour"] = trend(mean_hour, 0.25)
    values["distinct"] = trend(lambda field: field.distinct, 0.3)
    return FieldHistory(name, kind, hidden, trend(lambda field: field.null_rate, 0.003), values)


def _flagged(history: list[Profiled], field: str | None) -> list[bool]:
    return [any(finding.alarming for finding in past.findings_on(field)) for past in history]
