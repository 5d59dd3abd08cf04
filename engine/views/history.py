"""A source's batches over time, and each field's measures along them."""

from collections import defaultdict
from collections.abc import Callable, Sequence, Set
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
from driftdesk.engine.views.masking import is_sensitive, sensitive_fields

_MEMORY = 28
_FEWEST_FOR_BAND = 4
_DEVIATIONS = 3.5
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
    quarantined: int
    causes: list[str]
    """Of its findings, worst first, such as `unit change in amount`."""

    @property
    def flagged(self) -> bool:
        return self.status in ("landed", "held") and self.severity in ("warn", "critical")


@dataclass(frozen=True)
class Profiled:
    batch: Batch
    report: Report
    profile: Profile

    def findings_on(self, field: str | None) -> list[Finding]:
        """With no field, those on the number of rows."""
        return [
            finding
            for finding in self.report.findings
            if finding.severity != "info"
            and (field in (*finding.fields, *finding.also) if field else finding.kind == "volume")
        ]


@dataclass(frozen=True)
class Trend:
    """One measure over the recent batches, oldest first."""

    values: list[float | None]
    flagged: list[bool]
    baselines: list[list[int]]
    """For each batch, the earlier ones that show what is usual."""
    least_margin: float = 0
    ceiling: float = float("inf")

    @property
    def now(self) -> float | None:
        return self.values[-1] if self.values else None

    def usual(self, index: int = -1) -> float | None:
        earlier = self._earlier(index)
        return median(earlier) if earlier else None

    def band(self, index: int) -> tuple[float, float] | None:
        """The range that the earlier batches lead one to expect."""
        earlier = self._earlier(index)
        if len(earlier) < _FEWEST_FOR_BAND:
            return None
        middle = median(earlier)
        away = sorted(abs(value - middle) for value in earlier)
        spread = away[round(0.8 * (len(away) - 1))] / 1.28
        margin = max(_DEVIATIONS * spread, abs(middle) * 0.05, self.least_margin)
        low = middle - margin
        return max(low, 0) if min(earlier) >= 0 else low, min(middle + margin, self.ceiling)

    def unusual(self, index: int) -> bool:
        band = self.band(index)
        value = self.values[index] if band else None
        return band is not None and value is not None and not band[0] <= value <= band[1]

    def _earlier(self, index: int) -> list[float]:
        chosen = self.baselines[index] if self.baselines else []
        return [value for each in chosen if (value := self.values[each]) is not None]


@dataclass(frozen=True)
class FieldHistory:
    name: str
    type: str | None
    """None for a field that the contract does not have."""
    sensitive: bool
    null_rate: Trend
    distinct: Trend
    median: Trend | None

    @property
    def flagged(self) -> bool:
        """In the latest batch."""
        return any(self.null_rate.flagged[-1:])


@dataclass(frozen=True)
class SourceHistory:
    batches: list[BatchLine]
    """All of them, newest first."""
    charted: list[BatchLine]
    """Those that the trends cover, oldest first."""
    new_versions: dict[str, int]
    """The first batch that each contract version validated."""
    volume: Trend
    fields: list[FieldHistory]


def batch_lines(store: Store, source: str) -> list[BatchLine]:
    """Newest first."""
    with store.query() as db:
        return _lines(db, source)


def _lines(db: sql.Connection, source: str) -> list[BatchLine]:
    causes = defaultdict(list)
    for entry in findings.of_source(db, source, info=True):
        causes[entry.batch].append(entry.cause.describe())
    return [BatchLine(**row, causes=causes[row["batch"]]) for row in totals.by_batch(db, source)]


def profiled(db: sql.Connection, found: list[Batch]) -> list[Profiled]:
    profiles, current = profiles_of(db, found), reports.current(db, found)
    return [Profiled(b, current[b.batch], profiles.get(b.batch, Profile())) for b in found]


def baselines(history: Sequence[Profiled], field: str | None) -> list[list[int]]:
    """For each batch, the earlier landed ones in which nothing stands against the field."""
    found: list[list[int]] = []
    sound: list[int] = []
    for index, each in enumerate(history):
        found.append(sound[-_MEMORY:])
        against = [f for f in each.findings_on(field) if f.kind not in _ABOUT_SOME_ROWS]
        if each.batch.status != "landed" or each.batch.baseline_policy == "once":
            continue
        if against and each.batch.baseline_policy == "new_normal":
            sound = []
        if not any(finding.alarming for finding in against):
            sound.append(index)
    return found


def source_history(store: Store, source: str) -> SourceHistory:
    with store.query() as db:
        lines, history = (
            _lines(db, source),
            profiled(db, batches.find(db, source=source, last=HISTORY)),
        )
        head, hidden = contracts.head(db, source), sensitive_fields(store, source, db)
    new_versions: dict[str, int] = {}
    highest = history[0].report.contract_version if history else 0
    for each in history:
        if each.report.contract_version > highest:
            highest = new_versions[each.batch.batch] = each.report.contract_version
    return SourceHistory(
        batches=lines,
        charted=lines[: len(history)][::-1],
        new_versions=new_versions,
        volume=Trend(
            [each.batch.rows.read for each in history],
            _flagged(history, None),
            baselines(history, None),
            least_margin=1,
        ),
        fields=_fields(history, head, hidden) if head else [],
    )


def _fields(history: list[Profiled], contract: Contract, sensitive: Set[str]) -> list[FieldHistory]:
    types: dict[str, str | None] = {name: spec.type for name, spec in contract.fields.items()}
    known = {alias for spec in contract.fields.values() for alias in spec.aliases}
    for name in history[-1].profile.undeclared if history else ():
        if name not in known:
            types.setdefault(name, None)
    return [
        _field(history, name, kind, is_sensitive(name, sensitive)) for name, kind in types.items()
    ]


def _field(history: list[Profiled], name: str, kind: str | None, hidden: bool) -> FieldHistory:
    seen = [each.profile.fields.get(name) or each.profile.undeclared.get(name) for each in history]
    flagged, earlier = _flagged(history, name), baselines(history, name)

    def trend(measure: Callable[[FieldProfile], float | None], *limits: float) -> Trend:
        return Trend([measure(each) if each else None for each in seen], flagged, earlier, *limits)

    return FieldHistory(
        name=name,
        type=kind,
        sensitive=hidden,
        null_rate=trend(lambda field: field.null_rate, 0.01, 1),
        distinct=trend(lambda field: field.distinct, 1),
        median=trend(lambda field: field.median) if kind in NUMERIC and not hidden else None,
    )


def _flagged(history: list[Profiled], field: str | None) -> list[bool]:
    return [any(finding.alarming for finding in each.findings_on(field)) for each in history]
