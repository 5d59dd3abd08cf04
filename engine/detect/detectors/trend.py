"""Slow drift: a level that was steady, and has crept away too slowly for any one batch to show."""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.inputs import EarlierBatch
from driftdesk.engine.detect.stats.arrays import Floats, median
from driftdesk.engine.gate.profile import QUANTILES
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding

_LATEST = 5
_NEAR_MIDDLE = slice(17, 24)


def detect(context: DetectionContext) -> Iterator[Finding]:
    if context.resized or len(context.baseline.batches) < thresholds.TREND_BATCHES:
        return
    reported = {
        name: past.at
        for past in context.baseline.batches
        for finding in past.findings
        if finding.accepted and finding.severity != "info"
        for name in finding.named
    }
    for field in context.unexplained():
        name, settings = field.name, context.contract.drift.of(field.name)
        now = context.batch.profile.fields[name]
        level = field.measure and now.quantiles and not settings.median
        nulls = now.null_rate and not settings.null_rate
        first = context.baseline.batches[0].profile.fields.get(name)
        if first and first.quantiles and level:  # Most fields are where they were, which is quick.
            inner = first.quantiles[_NEAR_MIDDLE]
            latest = [
                now,
                *(p.profile.fields.get(name) for p in context.baseline.batches[1 - _LATEST :]),
            ]
            medians = np.array([profile and profile.median for profile in latest], float)
            level = not np.any(medians <= inner[-1]) or not np.any(medians >= inner[0])
        if first and nulls:
            nulls = (now.null_rate or 0) - (first.null_rate or 0) >= thresholds.MORE_NULLS
        if not (level or nulls):
            continue
        earlier = [
            past
            for past in context.baseline.about(("values" if level else "presence", name))
            if (name not in reported or past.at > reported[name])
            and (own := past.profile.fields.get(name))
            and own.rows
            and (own.quantiles or not level)
        ]
        if len(earlier) < thresholds.TREND_BATCHES:
            continue
        profiles = [*(past.profile.fields[name] for past in earlier), now]
        if level:
            # Each batch's median is placed among the first batches' values, whatever their unit.
            medians = np.array([profile.median for profile in profiles], float)
            first = np.mean(
                [profile.quantiles for profile in profiles[: len(earlier) // 3]], axis=0
            )
            ranks = np.interp(medians, first[1:-1], QUANTILES[1:-1])
            if start := _start(context, earlier, ranks, thresholds.MOVED_VALUES):
                yield _finding(name, "median", medians, start, earlier[start])
                continue
        rates = np.array([profile.null_rate for profile in profiles], float)
        if nulls and (start := _start(context, earlier, rates, 2 * thresholds.MORE_NULLS)):
            yield _finding(name, "null_rate", rates, start, earlier[start])


def _start(
    context: DetectionContext, earlier: list[EarlierBatch], series: Floats, least: float
) -> int:
    """Return the position at which the series left its first level for good, or 0."""
    first, latest = series[: len(series) // 3], series[-_LATEST:]
    gap = median(latest) - median(first)
    if abs(gap) < context.budget.effect(least):
        return 0
    noise = max(float(np.diff(series[: 2 * len(first)]).std()) / 2**0.5, 1e-3)
    # Weather and running totals never had a level: they are further from it than from one another.
    steady = first.std() <= thresholds.TREND_STEADY * np.diff(first).std() / 2**0.5 + 1e-3
    away = (series - median(first)) * np.sign(gap)
    if not steady or away[-_LATEST:].min() < context.budget.limit(len(first)) * noise:
        return 0
    # The start is that of the ramp that fits best.
    steps = np.arange(len(series))
    ramps = np.maximum(steps - steps[1:-_LATEST, None], 0)
    fits = (ramps @ away) ** 2 / (ramps**2).sum(1)
    unexplained = (away @ away - fits.max()) / len(series)
    start = int(fits.argmax()) + 1
    # A day's own cycle, or an evening's storm, is a ramp too.
    slow = context.batch.at - earlier[start].at >= timedelta(days=1)
    slow &= start >= thresholds.ENOUGH_BATCHES  # Or else it was never seen to be steady.
    return start if slow and unexplained <= (thresholds.TREND_FIT * noise) ** 2 else 0


def _finding(
    name: str, measure: "catalogue.levels.Measure", series: Floats, start: int, first: EarlierBatch
) -> Finding:
    was, now = median(series[:start]), median(series[-_LATEST:])
    cause = catalogue.levels.drifted(name, measure, was, now, first.batch, first.at)
    kind = "distribution" if measure == "median" else "null_rate"
    return catalogue.finding(cause, kind, "warn", fields=[name])
