"""What a batch's report says, and in which order."""

from typing import TYPE_CHECKING

from driftdesk.engine.model.report import Finding, Report
from driftdesk.engine.model.wording import shorten
from driftdesk.engine.views.layout.blocks import (
    Block,
    DriftBlock,
    Entry,
    Fact,
    Facts,
    Heading,
    Metrics,
    Schema,
    Summary,
)
from driftdesk.engine.views.layout.text import when

if TYPE_CHECKING:
    from driftdesk.engine.views.drift import DriftReport, Mended

_LONGEST_VALUE = 300
_FEW_FINDINGS = 2
_LEARNING = "The history is still short, so only large changes stand out."


def report_blocks(report: Report) -> list[Block]:
    """Lay out a batch's report: how it arrived, and each finding in full."""
    heading = Heading("Findings", "" if report.findings else "none")
    return [*_opening(report), heading, *map(finding_entry, report.findings)]


def drift_blocks(
    report: "DriftReport", *, age: str | None = None, overview: bool = False
) -> list[DriftBlock]:
    """Lay out a report together with the findings that were mended and the schema's changes.

    `age` says how long ago the batch arrived. With `overview`, many findings are first listed a
    line each, so that one screen shows them all.
    """
    blocks: list[DriftBlock] = [
        *_opening(report, age),
        Heading("Findings", "" if report.findings or report.mended else "none"),
        *map(_mended_entry, report.mended),
    ]
    in_full = [finding_entry(finding) for finding in report.findings]
    if overview and len(in_full) > _FEW_FINDINGS:
        blocks += map(headline, report.findings)
        return [*blocks, *schema_blocks(report), Heading("Each finding"), *in_full]
    return [*blocks, *in_full, *schema_blocks(report)]


def schema_blocks(report: "DriftReport") -> list[DriftBlock]:
    if not report.schema_changes:
        return [Heading("Schema", "as in the contract")]
    return [Heading("Schema"), Schema(report.schema_changes)]


def _opening(report: Report, age: str | None = None) -> list[Block]:
    arrived = [f"{when(report.arrived_at)} UTC", age, f"contract version {report.contract_version}"]
    facts: list[Fact] = [("arrived", ", ".join(filter(None, arrived))), ("file", report.file)]
    facts += [("repaired", repair) for repair in report.repairs]
    blocks: list[Block] = [Summary(report), Facts(facts), Metrics(report.metrics)]
    if report.learning:
        blocks.append(Facts([("learning", _LEARNING)]))
    return blocks


def headline(finding: Finding, state: str | None = None) -> Entry:
    """Lay out a finding as one line. `state` takes the place of its severity."""
    own = "accepted" if finding.accepted else finding.severity
    return Entry(state or own, finding.message, finding.alarming)


def finding_entry(finding: Finding) -> Entry:
    """Lay out a finding with its evidence, and with what to do about it."""
    advice = [
        ("next", finding.action if finding.alarming else None),
        ("fix", finding.fix.describe() if finding.fix and not finding.accepted else None),
    ]
    facts = [*evidence(finding), *ownership(finding), *advice, *example_rows(finding)]
    return Entry(headline(finding).state, finding.message, finding.alarming, facts)


def _mended_entry(mended: "Mended") -> Entry:
    finding, summary = mended.finding, shorten(mended.summary, _LONGEST_VALUE)
    by = ("by", f"commit {mended.commit}, {mended.actor}, {when(mended.at)} UTC: {summary}")
    facts = [by, *evidence(finding), *ownership(finding), *example_rows(finding)]
    return Entry("fixed", finding.message, finding.alarming, facts)


def evidence(finding: Finding) -> list[Fact]:
    segment = finding.segment
    return [
        ("segment", f"rows where {segment.field} = {segment.value}" if segment else None),
        ("expected", finding.expected),
        ("observed", finding.observed),
    ]


def ownership(finding: Finding) -> list[Fact]:
    return [("owner", finding.owner), ("runbook", finding.runbook)]


def example_rows(finding: Finding) -> list[Fact]:
    facts: list[Fact] = []
    for example in finding.examples:
        cells = [
            f"{name} = {'null' if value is None else shorten(value, _LONGEST_VALUE)}"
            for name, value in example.values.items()
        ]
        facts.append((f"row {example.row}", ", ".join(cells) or "could not be read"))
    return facts
