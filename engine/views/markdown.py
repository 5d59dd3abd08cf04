"""A drift report as Markdown, to paste into a ticket."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from driftdesk.engine.model.report import Finding
from driftdesk.engine.model.wording import counted, percent, shorten
from driftdesk.engine.views.drift import Comparison, DriftReport


def as_markdown(report: DriftReport) -> str:
    return "\n\n".join(_blocks(report)) + "\n"


def _blocks(report: DriftReport) -> Iterator[str]:
    yield f"# {escaped(report.source)}: {report.batch} is {report.status}"
    yield (
        f"{escaped(report.file or 'The batch')} arrived {report.arrived_at:%Y-%m-%d %H:%M} UTC"
        f" and was validated by contract version {report.contract_version}."
    )
    counts = report.rows.model_dump()
    yield table([*counts], [[f"{count:,}" for count in counts.values()]])
    for repair in report.repairs:
        yield f"Repaired: {escaped(repair)}."
    yield "## Findings"
    for finding in report.findings:
        yield from _finding(finding)
    if not report.findings:
        yield "None."
    for each in report.mended:
        yield f"**mended**: {escaped(each.finding.message)}"
        how = f"{each.actor}, {each.at:%Y-%m-%d %H:%M} UTC: {each.summary}"
        yield bullets(evidence(each.finding) | {f"Commit {each.commit}": how})
    if report.schema_changes:
        yield "## Schema"
        changes = [(each.change, each.field, each.detail) for each in report.schema_changes]
        yield table(("change", "field", "detail"), changes)
    if report.metrics:
        yield "## Metrics"
        metrics = [(m.name, _number(m.usual), _number(m.value)) for m in report.metrics]
        yield table(("metric", "usual", "this batch"), metrics)
    for comparison in report.comparisons:
        if comparison.flagged:
            yield from comparison_blocks(comparison, "##")


def comparison_blocks(comparison: Comparison, level: str) -> Iterator[str]:
    earlier = counted(comparison.batches, "earlier batch", "earlier batches")
    yield f"{level} {escaped(comparison.field)} against {earlier}"
    yield table(("", "usual", "this batch"), _compared(comparison))


def _finding(finding: Finding) -> Iterator[str]:
    state = "accepted" if finding.accepted else finding.severity
    yield f"**{state}**: {escaped(finding.message)}"
    advice = {
        "Next": finding.action,
        "Suggested fix": finding.fix.describe() if finding.fix else None,
        "Owner": finding.owner,
        "Runbook": finding.runbook,
    }
    if items := bullets(evidence(finding) | advice):
        yield items


def evidence(finding: Finding) -> dict[str, str | None]:
    part = finding.segment
    details = {
        "Segment": f"{part.field} = {part.value}" if part else None,
        "Expected": finding.expected,
        "Observed": finding.observed,
    }
    for example in finding.examples:
        cells = [f"{name} = {shorten(v or 'null', 200)}" for name, v in example.values.items()]
        details[f"Row {example.row}"] = ", ".join(cells)
    return details


def bullets(details: Mapping[str, str | None]) -> str:
    return "\n".join(f"- {label}: {escaped(text)}" for label, text in details.items() if text)


def _compared(comparison: Comparison) -> Iterator[Sequence[str]]:
    sides = (comparison.usual, comparison.batch)
    yield "null", *(percent(side.null_rate or 0) for side in sides)
    yield "distinct", *(f"{side.distinct:,}" for side in sides)
    if comparison.usual.median is not None:
        yield "median", *(_number(side.median) for side in sides)
    if shape := comparison.distribution:
        for share in shape.shares:
            if share.usual or share.batch:
                label = f"{share.label}:00 UTC" if shape.kind == "hours" else share.label
                yield label, percent(share.usual), percent(share.batch)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *([*map(escaped, row)] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def escaped(text: str) -> str:
    """Data must not become a link, a tag, a mention, a table cell or a terminal escape."""
    visible = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return re.sub(r"[\\`*\[\]<>|&~@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", visible)
