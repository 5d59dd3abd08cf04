"""Running the detectors over a batch."""

from collections.abc import Sequence
from statistics import median

import numpy as np

from driftdesk.engine.detect.baseline import LEARNING
from driftdesk.engine.detect.context import DetectionContext, Detector
from driftdesk.engine.detect.detectors import (
    bands,
    clock,
    constant,
    distribution,
    freshness,
    layout,
    nulls,
    precision,
    relation,
    resend,
    respelled,
    shape,
    sign,
    swaps,
    temperature,
    text_format,
    units,
    unreadable,
    vocabulary,
    volume,
)
from driftdesk.engine.detect.inputs import Diagnosis, EarlierBatch, Observed
from driftdesk.engine.detect.stats.evidence import gather, pack
from driftdesk.engine.model.report import Metric

# Causes come before their symptoms: a detector skips the fields that an earlier one explained.
_OF_ROWS: tuple[Detector, ...] = (
    shape.detect,
    swaps.detect,
    unreadable.spellings,
    constant.collapsed,
    relation.of_labels,
    temperature.detect,
    sign.detect,
    units.detect,
    clock.detect,
    unreadable.types,
    nulls.detect,
    text_format.detect,
    respelled.detect,
    precision.detect,
    constant.defaulted,
    nulls.fewer,
    resend.duplicates,
    vocabulary.vanished,
    relation.of_any,
    freshness.detect,
    distribution.detect,
    vocabulary.new_values,
    text_format.harmless,
)


def remember(batch: Observed) -> bytes:
    """What later batches need to know of this one, beyond its profile."""
    return pack(gather(batch), batch)


def diagnose(batch: Observed, history: Sequence[EarlierBatch]) -> Diagnosis:
    """`history` is oldest first."""
    evidence = gather(batch)
    context = DetectionContext(batch, evidence, history)
    _run(context, layout.detect, resend.earlier_batch)
    # Whatever else is odd about old data was reported when it was new.
    if not any(finding.holds for finding in context.findings):
        _run(context, *(_OF_ROWS if evidence.rows else ()), volume.detect)
    _run(context, bands.detect)
    drift = batch.contract.drift
    return Diagnosis(
        [finding for finding in context.findings if not drift.mutes(finding.kind, finding.fields)],
        _metrics(context),
        len(context.baseline.batches) < LEARNING,
        pack(evidence, batch),
    )


def _run(context: DetectionContext, *detectors: Detector) -> None:
    with np.errstate(all="ignore"):  # Cells with no value are NaN, and pass through the sums.
        for detect in detectors:
            for finding in detect(context):
                context.record(finding)


def _metrics(context: DetectionContext) -> list[Metric]:
    quiet = [p for p in context.baseline.batches if not any(f.alarming for f in p.findings)]
    metrics = []
    for name, value in context.batch.profile.metrics.items():
        past = [v for each in quiet if (v := each.profile.metrics.get(name)) is not None]
        metrics.append(Metric(name=name, value=value, usual=median(past[-14:]) if past else None))
    return metrics
