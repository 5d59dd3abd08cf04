"""The fixed limits that a contract declares in place of learned ones."""

from collections.abc import Iterator

from driftdesk.engine.contract.drift import Band, ShareBand
from driftdesk.engine.contract.model import Check
from driftdesk.engine.detect.context import DetectionContext
from driftdesk.engine.detect.declared import Coverage, coverage_finding
from driftdesk.engine.model import catalogue
from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.sections import share_of

_KINDS = {"rows": "volume", "null_rate": "null_rate", "median": "distribution"}


def detect(context: DetectionContext) -> Iterator[Finding]:
    """Test every band, whatever else has been found: no learned finding can stand in for one."""
    drift, profile = context.contract.drift, context.batch.profile
    rows = profile.size
    if drift.rows and outside(rows, drift.rows.min, drift.rows.max):
        yield _finding(context, "", "rows", rows, drift.rows)
    for name, own in drift.fields.items():
        rate, median = profile.fields[name].null_rate, profile.fields[name].median
        if own.null_rate and rate is not None:
            limits = (
                None if v is None else share_of(v) for v in (own.null_rate.min, own.null_rate.max)
            )
            if outside(rate, *limits):
                yield _finding(context, name, "null_rate", rate, own.null_rate)
        if own.median:
            if median is not None and outside(median, own.median.min, own.median.max):
                yield _finding(context, name, "median", median, own.median)
            seen, rows = profile.seen.get(f"band:{name}", (0, profile.rows))
            if median is None:
                seen = 0
            why = catalogue.unevaluated.no_values("The median band", [name], rows - seen, rows)
            check = Check(on_fail=own.median.on_fail, min_coverage=own.median.min_coverage)
            coverage = Coverage(seen, rows, why, [name])
            if found := coverage_finding("band", check, coverage, context.baseline, f"band:{name}"):
                yield found


def outside(value: float, low: float | None, high: float | None) -> bool:
    return (low is not None and value < low) or (high is not None and value > high)


def _finding(
    context: DetectionContext,
    field: str,
    measure: "catalogue.levels.Measure",
    value: float,
    band: Band | ShareBand,
) -> Finding:
    return catalogue.finding(
        catalogue.levels.outside_band(field, measure, value, band.min, band.max),
        _KINDS[measure],
        "critical" if band.on_fail == "hold" else band.on_fail,
        fields=[field] if field else [],
        rows=context.batch.profile.rows,
        check="band",
    )
