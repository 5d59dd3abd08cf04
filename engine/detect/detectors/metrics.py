"""The contract's metrics, each against its limits or else against the range that it has kept."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from driftdesk.engine.contract import expression
from driftdesk.engine.contract.model import MetricSpec
from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.baseline import DUPLICATES, VOLUME, fields_of
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.declared import UNEVALUATED, Coverage, coverage_finding, finding
from driftdesk.engine.detect.detectors.bands import outside
from driftdesk.engine.detect.inputs import EarlierBatch
from driftdesk.engine.detect.stats.arrays import Floats
from driftdesk.engine.detect.stats.significance import spread
from driftdesk.engine.gate.profile import Profile, Reading
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding, Metric, Segment

METRIC = "metric"
_LEAST_CHANGE = 0.1
"""A metric that is within this share of its forecast is never unusual."""
_OF_WHICH_ROWS_CAME = ("duplicates", "stale", "vanished_value", "volume")
"""A finding of these kinds can move any metric."""
_COUNTING = frozenset(["avg", "count", "count_if", "count_star", "mean", "sum"])
_LARGE = 30
"""The logarithm of a count so large that the forecaster expects no noise of counting in it."""


@dataclass(frozen=True)
class _Miss:
    """A reading that is out of range. `group` is None for the whole batch."""

    group: str | None
    reading: Reading
    bound: float
    """The limit that it has passed, or the value that was expected."""


def readings(context: DetectionContext) -> list[Metric]:
    """Return each metric of the whole batch, beside its median over the latest quiet batches."""
    quiet = [p for p in context.baseline.batches if not any(f.alarming for f in p.findings)]
    metrics = []
    for name, value in context.batch.profile.metrics.items():
        past = [v for earlier in quiet if (v := earlier.profile.metrics.get(name)) is not None]
        metrics.append(Metric(name=name, value=value, usual=median(past[-14:]) if past else None))
    return metrics


def detect(context: DetectionContext, others: Sequence[Finding]) -> Iterator[Finding]:
    """Test each metric. `others` are the findings of the other detectors."""
    contract = context.contract
    for name, metric in contract.metrics.items():
        read = expression.fields_in(metric.value, contract.fields, aggregate=True)
        # Masking goes by the first fields that a finding names.
        read.sort(key=lambda field: field not in context.sensitive)
        learned = not metric.has_limit and metric.min_coverage is None
        if learned and contract.drift.mutes(METRIC, read):
            continue
        found = _unevaluated(context, name, metric, read)
        if not found and (metric.has_limit or not contract.drift.mutes(METRIC, read)):
            misses = list(_misses(context, name, metric, _history(context, name, metric, read)))
            found = _finding(context, name, metric, read, misses) if misses else None
        # One that can hold a batch, or has its own owner, is heard whatever else was found.
        may_yield = learned and metric.on_fail != "hold" and not metric.owner
        if found and not (may_yield and _is_symptom(context, found, read, others)):
            yield found


def _unevaluated(
    context: DetectionContext, name: str, metric: MetricSpec, read: list[str]
) -> Finding | None:
    profile, series = context.batch.profile, f"metric:{name}"
    seen, rows = profile.seen.get(series, (0, profile.rows))
    if series not in profile.seen or (
        profile.metrics.get(name) is None and not metric.by and (seen or metric.min is not None)
    ):
        cause = catalogue.unevaluated.metric_is_no_number(name, metric.value)
        return finding(cause, UNEVALUATED, name, metric, fields=read[:2])
    why = catalogue.unevaluated.no_values(name, read, rows - seen, rows)
    found = coverage_finding(
        name, metric, Coverage(seen, rows, why, read), context.baseline, series
    )
    if not found and metric.by and not metric.has_limit:
        kept = sum(reading.rows for reading in profile.groups.get(name, {}).values())
        why = catalogue.unevaluated.too_many_groups(name, metric.by, rows - kept, rows)
        return coverage_finding(name, metric, Coverage(kept, rows, why, [metric.by]), None)
    return found


def _history(
    context: DetectionContext, name: str, metric: MetricSpec, read: list[str]
) -> list[EarlierBatch]:
    """Return the batches with this very metric, in which nothing that it reads was flagged."""
    baseline, profile = context.baseline, context.batch.profile
    topics = [(METRIC, name), (UNEVALUATED, name), VOLUME, DUPLICATES]
    topics += [(aspect, field) for aspect in ("presence", "values") for field in read]
    excluded = set().union(*map(baseline.excluded, topics))
    # Earlier releases did not record what a metric was.
    same = (profile.definitions.get(name), None)
    return [
        past
        for index, past in enumerate(baseline.batches)
        if index not in excluded
        and _readings(past.profile, name, metric)
        and past.profile.definitions.get(name) in same
    ]


def _readings(profile: Profile, name: str, metric: MetricSpec) -> dict[str | None, Reading]:
    """Return the readings that have a value, by group."""
    whole = [(None, Reading(profile.metrics.get(name), profile.rows))]
    found = profile.groups.get(name, {}).items() if metric.by else whole
    return {group: reading for group, reading in found if reading.value is not None}


def _misses(
    context: DetectionContext, name: str, metric: MetricSpec, history: list[EarlierBatch]
) -> Iterator[_Miss]:
    now = _readings(context.batch.profile, name, metric)
    earlier = [_readings(past.profile, name, metric) for past in history]
    for group, reading in now.items():
        assert reading.value is not None
        if metric.has_limit:
            if outside(reading.value, metric.min, metric.max):
                too_low = metric.min is not None and reading.value < metric.min
                yield _Miss(group, reading, (metric.min if too_low else metric.max) or 0)
        elif reading.rows >= (thresholds.SEGMENT_ROWS if metric.by else 1):
            series = [
                (past, value)
                for past, known in zip(history, earlier, strict=True)
                if group in known and (value := known[group].value) is not None
            ]
            usual = _usual_if_far(context, metric, series, reading, len(now))
            if usual is not None:
                yield _Miss(group, reading, usual)
    if metric.by:
        yield from _groups_without_value(context.batch.profile, name, metric, earlier)


def _groups_without_value(
    profile: Profile, name: str, metric: MetricSpec, earlier: list[dict[str | None, Reading]]
) -> Iterator[_Miss]:
    """A group that has lost its values, or has gone, must not pass for having no reading."""
    stored, (seen, rows) = profile.groups.get(name, {}), profile.seen[f"metric:{name}"]
    for label, reading in stored.items():
        if reading.value is None and thresholds.SEGMENT_ROWS <= reading.rows <= rows - seen:
            had = earlier[-1].get(label) if earlier else None
            if had or metric.has_limit:
                yield _Miss(label, reading, (had.value or 0) if had else 0)
    recent = earlier[-thresholds.ENOUGH_BATCHES :]
    all_stored = 0 < rows == sum(reading.rows for reading in stored.values())
    only_capped = metric.has_limit and metric.min is None
    if all_stored and len(recent) >= thresholds.LEARNING_BATCHES and not only_capped:
        for group, last in recent[-1].items():
            sizes = (past[group].rows if group in past else 0 for past in recent)
            if group not in stored and min(sizes) >= thresholds.SEGMENT_ROWS:
                yield _Miss(group, Reading(None, 0), last.value or 0)


def _usual_if_far(
    context: DetectionContext,
    metric: MetricSpec,
    series: list[tuple[EarlierBatch, float]],
    reading: Reading,
    groups: int,
) -> float | None:
    """Return the forecast of a reading, if it is further from that than chance would take it."""
    if len(series) < thresholds.LEARNING_BATCHES:
        return None
    values = np.array([*(value for _, value in series), reading.value])
    now, noise, level = float(values[-1]), spread(values[:-1]), abs(float(np.median(values[:-1])))
    # The forecaster works on the logarithms of counts. The inverse hyperbolic sine is that for a
    # series that keeps well clear of zero, and is a straight line for one that comes near it.
    bend = max(noise * (noise / max(level, noise, 1e-300)), level * 1e-3)
    bend = bend or float(np.abs(values[:-1]).mean()) or abs(now) * 1e-3 or 1
    sizes = np.exp(np.clip(np.arcsinh(values / bend), -_LARGE / 2, _LARGE) + _LARGE).tolist()
    expected = context.rhythm.size([past for past, _ in series], sizes)
    assert expected is not None
    usual = bend * math.sinh(math.log(expected.rows) - _LARGE)
    budget = context.budget
    limit = (
        budget.limit(expected.batches, groups)
        if metric.by
        else budget.batch_limit(expected.batches)
    )
    if now > usual:
        limit *= thresholds.BUSY_DAY_TAIL
    far = (
        abs(expected.deviations(sizes[-1])) >= limit
        and abs(now - usual) >= budget.effect(_LEAST_CHANGE) * abs(usual)
        and _beyond_counting_noise(context, metric, values, usual, reading.rows)
    )
    return usual if far else None


def _beyond_counting_noise(
    context: DetectionContext, metric: MetricSpec, values: Floats, usual: float, rows: int
) -> bool:
    """A count or a share of rare rows can sit at zero for weeks, and a few are still no news."""
    now, usual = float(values[-1]), max(usual, 0)
    functions = expression.aggregates_in(metric.value, context.contract.fields)
    if values.min() < 0 or not functions <= _COUNTING:
        return True
    if functions.isdisjoint({"avg", "mean"}) and np.all(values == np.rint(values)):
        gap = math.sqrt(now) - math.sqrt(usual)
    elif values.max() <= 1:
        gap = (math.asin(math.sqrt(now)) - math.asin(math.sqrt(min(usual, 1)))) * math.sqrt(rows)
    else:
        return True
    # On these scales the noise of counting is a half, at any level.
    return 2 * abs(gap) >= thresholds.BEYOND_CHANCE


def _finding(
    context: DetectionContext, name: str, metric: MetricSpec, read: list[str], misses: list[_Miss]
) -> Finding:
    misses = sorted(misses, key=lambda miss: -miss.reading.rows)
    first, groups = misses[0], [miss.group for miss in misses if miss.group is not None]
    value = first.reading.value
    cause = catalogue.checks.metric_out_of_range(
        name,
        read[0] if read else "",
        value=value,
        usual=None if metric.has_limit else first.bound,
        low=metric.min,
        high=metric.max,
        by=metric.by,
        groups=groups,
    )
    return finding(
        cause,
        METRIC,
        name,
        metric,
        fields=list(dict.fromkeys([*filter(None, [metric.by]), *read]))[:2],
        rows=sum(miss.reading.rows for miss in misses),
        values=groups or None,
        segment=Segment(field=metric.by, value=groups[0]) if metric.by and not groups[1:] else None,
        factor=(value or 0) / first.bound if first.bound else None,
    )


def _is_symptom(
    context: DetectionContext, found: Finding, read: list[str], others: Sequence[Finding]
) -> bool:
    """Tell whether another alarm names the cause, or it is a size that the contract allows."""
    if context.contract.drift.rows and found.factor and (usual := context.size.expected):
        followed = usual.rows and context.size.rows / usual.rows
        if abs(found.factor - followed) < thresholds.MINOR * followed:
            return True
    return any(
        other.kind in _OF_WHICH_ROWS_CAME or not {*read, *found.fields}.isdisjoint(fields_of(other))
        for other in others
        if other.alarming
    )
