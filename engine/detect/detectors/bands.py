"""The fixed limits that a contract declares in place of learned ones."""

from collections.abc import Iterator

from driftdesk.engine.contract.drift import Band, ShareBand
from driftdesk.engine.detect.context import DetectionContext, datum
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.sections import share_of
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.model.wording import percent


def detect(context: DetectionContext) -> Iterator[Finding]:
    drift, profile = context.contract.drift, context.batch.profile
    rows = profile.rows + profile.malformed
    if drift.rows and _outside(rows, drift.rows.min, drift.rows.max):
        yield _finding(context, "volume", [], "The number of rows", f"{rows:,}", drift.rows)
    for name, own in drift.fields.items():
        if name in context.explained:
            continue
        rate, median = profile.fields[name].null_rate, profile.fields[name].median
        if own.null_rate and rate is not None:
            limits = (
                None if v is None else share_of(v) for v in (own.null_rate.min, own.null_rate.max)
            )
            if _outside(rate, *limits):
                what = f"The null rate of {name}"
                yield _finding(context, "null_rate", [name], what, percent(rate), own.null_rate)
        if own.median and median is not None and _outside(median, own.median.min, own.median.max):
            shown = sentence(datum(name, median))
            yield _finding(
                context, "distribution", [name], f"The median of {name}", shown, own.median
            )


def _outside(value: float, low: float | None, high: float | None) -> bool:
    return (low is not None and value < low) or (high is not None and value > high)


def _finding(
    context: DetectionContext,
    kind: str,
    fields: list[str],
    what: str,
    value: str,
    band: Band | ShareBand,
) -> Finding:
    limits = {"at least": band.min, "at most": band.max}
    expected = " and ".join(
        f"{word} {limit}" for word, limit in limits.items() if limit is not None
    )
    return Finding(
        kind=kind,
        severity="critical" if band.on_fail == "hold" else band.on_fail,
        fields=fields,
        message=sentence(f"{what} is ", value, f", and the contract expects {expected}."),
        expected=expected,
        observed=value,
        rows=context.batch.profile.rows,
        check="band",
        action="Ask the producer about it, or change the band in the contract.",
    )
