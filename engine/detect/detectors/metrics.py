"""The contract's metrics, each against its limits or else against the range that it has kept."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from driftdesk.engine.contract import expression
from driftdesk.engine.contract.model import MetricSpec
from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.baseline import DUPLICATES, VOLUME
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.declared import UNEVALUATED, Coverage, coverage_finding, finding
from driftdesk.engine.detect.detectors.bands import outside
from driftdesk.engine.detect.inputs import EarlierBatch
from driftdesk.engine.detect.stats.series import (
    follows_its_rows,
    forecast_of,
    ranges_beyond,
    within_counting_noise,
)
from driftdesk.engine.gate.profile import Profile, Reading
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding, Metric, Segment

METRIC = "metric"
_LEAST_CHANGE = 0.1
"""A metric that is within this share of its forecast is never unusual."""
_OF_WHICH_ROWS_CAME = ("duplicates", "stale", "vanished_value", "volume")
"""A finding of these kinds can move any metric."""
_RANGES = 3
"""A noisy metric is unusual this many times its whole range beyond all earlier readings."""
_SUMS = frozenset(["count", "count_if", "count_star", "sum"])
_MEANS = frozenset(["avg", "mean"])
_IN_PERCENT = re.compile(r"\*\s*100\b|\b100(\.0*)?\s*\*")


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
        definition = context.contract.metrics[name].definition
        past = [v for p in quiet if (v := p.profile.metric(name, definition)) is not None]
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
    needs_number = seen or (metric.min is not None and not metric.by)
    if series not in profile.seen or (needs_number and not _readings(profile, name, metric)):
        cause = catalogue.unevaluated.metric_is_no_number(name, metric.value)
        return finding(cause, UNEVALUATED, name, metric, fields=read[:2])
    why = catalogue.unevaluated.no_values(name, read, rows - seen, rows)
    found = coverage_finding(
        name, metric, Coverage(seen, rows, why, read), context.baseline, series
    )
    if not found and metric.by and not metric.has_limit:
        kept = sum(reading.rows for reading in profile.groups.get(name, {}).values())
        rows = profile.rows
        why = catalogue.unevaluated.too_many_groups(name, metric.by, rows - kept, rows)
        return coverage_finding(name, metric, Coverage(kept, rows, why, [metric.by]), None)
    return found


def _history(
    context: DetectionContext, name: str, metric: MetricSpec, read: list[str]
) -> list[EarlierBatch]:
    """Return the batches with this very metric, in which nothing that it reads was flagged."""
    baseline = context.baseline
    topics = [(METRIC, name), (UNEVALUATED, name), VOLUME, DUPLICATES]
    topics += [(aspect, field) for aspect in ("presence", "values") for field in read]
    excluded = set().union(*map(baseline.excluded, topics))
    return [
        past
        for index, past in enumerate(baseline.batches)
        if index not in excluded
        and past.profile.has_metric(name, metric.definition)
        and _readings(past.profile, name, metric)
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
    # The stragglers among the groups are all noise. A feed of one row for each group has none.
    average = context.batch.profile.rows / max(len(now), 1)
    fewest_rows = max(min(thresholds.SEGMENT_ROWS, average / 2), 1)
    for group, reading in now.items():
        assert reading.value is not None
        if metric.has_limit:
            if outside(reading.value, metric.min, metric.max):
                too_low = metric.min is not None and reading.value < metric.min
                yield _Miss(group, reading, (metric.min if too_low else metric.max) or 0)
        elif reading.rows >= fewest_rows:
            pairs = zip(history, earlier, strict=True)
            series = [(past, known[group]) for past, known in pairs if group in known]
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
        large = reading.rows >= min(thresholds.SEGMENT_ROWS, rows / len(stored))
        if reading.value is None and large and reading.rows <= rows - seen:
            had = earlier[-1].get(label) if earlier else None
            if had or metric.has_limit:
                yield _Miss(label, reading, (had.value or 0) if had else 0)
    recent = earlier[-thresholds.ENOUGH_BATCHES :]
    all_stored = 0 < profile.rows == sum(reading.rows for reading in stored.values())
    only_capped = metric.has_limit and metric.min is None
    if all_stored and len(recent) >= thresholds.LEARNING_BATCHES and not only_capped:
        for group, last in recent[-1].items():
            sizes = {past[group].rows if group in past else 0 for past in recent}
            if group not in stored and (min(sizes) >= thresholds.SEGMENT_ROWS or len(sizes) == 1):
                yield _Miss(group, Reading(None, 0), last.value or 0)


def _usual_if_far(
    context: DetectionContext,
    metric: MetricSpec,
    series: list[tuple[EarlierBatch, Reading]],
    reading: Reading,
    groups: int,
) -> float | None:
    """Return the forecast of a reading, if it is further from that than chance would take it."""
    if len(series) < thresholds.LEARNING_BATCHES:
        return None
    values, rows = np.array([*(past for _, past in series), reading], float).T
    usual, deviations, tested = forecast_of(values, context.rhythm, [past for past, _ in series])
    budget, now = context.budget, float(values[-1])
    limit = budget.limit(tested, groups) if metric.by else budget.batch_limit(tested)
    surprising = not -limit < deviations < limit * thresholds.BUSY_DAY_TAIL
    if not (surprising or ranges_beyond(values) > budget.effect(_RANGES)):
        return None
    if abs(now - usual) < budget.effect(_LEAST_CHANGE) * abs(usual):
        return None
    functions = expression.aggregates_in(metric.value, context.contract.fields)
    if values.min() >= 0 and functions <= _SUMS | _MEANS:
        adds_up = functions <= _SUMS
        scale = 100 if _IN_PERCENT.search(metric.value) else 1
        if within_counting_noise(values / scale, rows, usual / scale, adds_up=adds_up):
            return None
        if metric.by and adds_up and follows_its_rows(values, rows, usual):
            return None
    return usual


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
        other.kind in _OF_WHICH_ROWS_CAME or not {*read, *found.fields}.isdisjoint(other.named)
        for other in others
        if other.alarming
    )
