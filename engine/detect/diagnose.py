"""Running the detectors over a batch."""

from collections.abc import Sequence
from dataclasses import replace

from driftdesk.engine.detect import thresholds
from driftdesk.engine.detect.accepted import unless_accepted
from driftdesk.engine.detect.context import DetectionContext, Detector
from driftdesk.engine.detect.detectors import (
    amounts,
    bands,
    calendar_parts,
    clock,
    constant,
    distribution,
    entities,
    freshness,
    intervals,
    layout,
    metrics,
    misplaced,
    nulls,
    outliers,
    precision,
    relation,
    resend,
    respelled,
    shape,
    sign,
    snapshot,
    swaps,
    temperature,
    text_format,
    trend,
    units,
    unreadable,
    vocabulary,
    volume,
)
from driftdesk.engine.detect.inputs import Diagnosis, EarlierBatch, Observed
from driftdesk.engine.detect.lists import elements_of
from driftdesk.engine.detect.new_layout import as_one_cause
from driftdesk.engine.detect.rivals import run_stages
from driftdesk.engine.detect.stats.evidence import Evidence, bundle, gather, pack, unbundle
from driftdesk.engine.gate.profile import Profile
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding

# A field's change has one cause. Each question can only be asked of the fields that the ones before
# it have left. The order of the detectors within a stage does not matter.
_STAGES: dict[str, tuple[Detector, ...]] = {
    "Which fields are there?": (shape.collapsed_objects, shape.renames, shape.missing, shape.new),
    "Does each hold its own values, and can they be read?": (
        shape.first_values,
        swaps.detect,
        unreadable.spellings,
        constant.collapsed,
        vocabulary.replaced,
        relation.of_labels,
    ),
    "Were they converted, so that a repair can undo it?": (
        temperature.detect,
        sign.detect,
        units.detect,
        intervals.shifted,
        clock.detect,
        clock.stamps,
        snapshot.shifted,
    ),
    "Has a time with no better witness moved against its arrival?": (
        intervals.shifted_from_arrival,
    ),
    "Were some damaged?": (
        unreadable.types,
        nulls.detect,
        text_format.detect,
        respelled.detect,
        precision.detect,
        entities.stuck,
        constant.defaulted,
        nulls.fewer,
    ),
    "Are rows repeated or missing?": (
        resend.restamped,
        resend.duplicates,
        vocabulary.vanished,
        entities.silent,
    ),
    "Do they still go with their row, their key and their arrival?": (
        relation.of_any,
        amounts.out_of_order,
        intervals.broken,
        calendar_parts.detect,
        snapshot.detect,
        entities.leapt,
        freshness.detect,
    ),
    "Have they moved for no known cause?": (
        amounts.uncorrelated,
        distribution.detect,
        trend.detect,
    ),
    "Is anything worth a note?": (outliers.detect, vocabulary.new_values, text_format.harmless),
}
_MOST_LISTS = 8
_INFERRED = {"constant", "swapped_fields", "time_shift", "unit_change"}
"""The causes that are inferred from values, and that chance can imitate in a few rows."""
_USUAL_ON_HOLIDAYS = {"distribution", "vanished_value"}


def remember(batch: Observed) -> bytes:
    """Pack what later batches need to know of this one, beyond its profile."""
    return _kept(batch, gather(batch), _lists(batch, []))


def diagnose(
    batch: Observed, history: Sequence[EarlierBatch], evidence: Evidence | None = None
) -> Diagnosis:
    """Run the detectors over a batch, against its `history`, which is oldest first.

    `evidence` is the batch's, if it has been gathered already.
    """
    evidence, lists = evidence or gather(batch), _lists(batch, history)
    context = DetectionContext(batch, evidence, history)
    context = run_stages(context, [layout.detect, resend.earlier_batch])
    # Whatever else is odd about old data was reported when it was new.
    if not any(finding.holds for finding in context.findings):
        for name, (elements, own) in lists.items():
            for finding in _of_elements(context, name, elements, own):
                context = context.after(finding, name)
        unsampled = [[shape.new]] if batch.profile.rows else []
        stages = _STAGES.values() if evidence.rows else unsampled
        context = run_stages(context, *stages, [volume.detect])
    found, drift = list(context.findings), batch.contract.drift
    if context.found("time_shift"):  # Readings that are shifted onto earlier hours can match them.
        found = [finding for finding in found if finding.kind != "stale" or finding.fields]
    found = [_weighed(context, f) for f in found if not drift.mutes(f.kind, f.fields)]
    found = [unless_accepted(f, batch.profile.size, context.baseline) for f in found]
    found = as_one_cause(found, context.sensitive)
    # What the contract declares is never muted, nor left out as the symptom of something else.
    declared = [*bands.detect(context), *freshness.declared(context), *misplaced.detect(context)]
    found += _missed_by_consumers([batch, *(inner for inner, _ in lists.values())], found)
    return Diagnosis(
        [*found, *declared, *metrics.detect(context, [*found, *declared])],
        metrics.readings(context),
        context.baseline.learning,
        _kept(batch, evidence, lists),
        [_weighed(context, rival) for rival in context.rivals],
    )


def _missed_by_consumers(parts: list[Observed], found: list[Finding]) -> list[Finding]:
    """Note each field that a consumer reads and no row has. Only history can make it an alarm."""
    contract = parts[0].contract
    said = {name for f in found if f.kind in ("missing_field", "renamed_field") for name in f.named}
    return [
        catalogue.finding(
            catalogue.fields.missing_but_read(name, readers), "missing_field", "info", fields=[name]
        )
        for part in parts
        for name, field in part.profile.fields.items()
        if 0 < part.profile.rows == field.absent
        and name not in said
        and (readers := contract.consumers_of(name))
    ]


def _lists(
    batch: Observed, history: Sequence[EarlierBatch]
) -> dict[str, tuple[Observed, Evidence]]:
    names = [name for name, spec in batch.contract.fields.items() if spec.type == "list"]
    last = unbundle(history[-1].evidence)[1] if history else {}
    found = {
        name: elements_of(batch, name, last[name][0] if name in last else Profile())
        for name in names[:_MOST_LISTS]
    }
    return {name: (elements, gather(elements)) for name, elements in found.items() if elements}


def _kept(
    batch: Observed, evidence: Evidence, lists: dict[str, tuple[Observed, Evidence]]
) -> bytes:
    inner = {
        name: (elements.profile, pack(own, elements)) for name, (elements, own) in lists.items()
    }
    return bundle(pack(evidence, batch), inner)


def _of_elements(
    outer: DetectionContext, name: str, elements: Observed, evidence: Evidence
) -> list[Finding]:
    history = [
        replace(past, profile=kept[0], evidence=kept[1])
        for past in outer.baseline.batches
        if (kept := unbundle(past.evidence)[1].get(name))
    ]
    if not history:
        return []
    context = run_stages(DetectionContext(elements, evidence, history), *_STAGES.values())
    # Repairs and aliases apply to fields. An element can only be mended by its producer.
    return [
        catalogue.remarks.in_list_elements(finding.but(fix=None)) if finding.fix else finding
        for finding in context.findings
    ]


def _weighed(context: DetectionContext, finding: Finding) -> Finding:
    """Lower a finding's severity, and drop its repair, where the evidence is too thin."""
    holiday = context.rhythm.holiday
    if finding.check or finding.severity == "info":
        return finding
    if holiday and finding.kind in _USUAL_ON_HOLIDAYS and not finding.fix and not finding.holds:
        return catalogue.remarks.on_holiday(finding.but(severity="info"), holiday)
    if finding.kind == "unit_change" and not (finding.factor or finding.fix):
        # A unit changes nothing else. A flood raises the rainfall along with the inflow.
        finding = finding.but(severity="warn") if context.found("distribution") else finding
    few_rows = finding.kind in _INFERRED and (finding.rows or 0) < thresholds.HOLD_ROWS
    if not few_rows and not context.baseline.is_sample:
        return finding
    if finding.fix and finding.fix.repairs:
        finding = catalogue.remarks.too_little_to_repair(finding.but(fix=None))
    # The first samples say what is usual, and there is nothing yet that could contradict them.
    defining = context.baseline.is_sample and context.baseline.learning
    return finding.but(severity="info" if defining else "warn")
