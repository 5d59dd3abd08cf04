"""An incident's write-up, for its producer or a postmortem. It tells nobody what to press."""

from collections.abc import Iterator, Sequence

from driftdesk.engine.model.wording import counted, span
from driftdesk.engine.views.layout.blocks import (
    Baseline,
    Facts,
    Heading,
    PageBlock,
    Paragraph,
    Schema,
    Table,
)
from driftdesk.engine.views.layout.report import evidence, example_rows
from driftdesk.engine.views.layout.text import when
from driftdesk.engine.views.timeline import AffectedBatch, Moment, Timeline
from driftdesk.engine.views.traits import Trait

_MOST_BATCHES = 40


def incident_blocks(story: Timeline, traits: Sequence[Trait]) -> Iterator[PageBlock]:
    incident, affected = story.incident, story.affected
    first = story.first.finding if story.first else incident.finding
    yield Heading(f"{incident.source}: {first.cause.describe()} ({incident.incident})", level=1)
    yield Paragraph(incident.finding.message)
    yield _overview(story)
    if report := story.evidence:
        yield Heading(f"Evidence, from {report.batch}")
        in_common = ("in common", "; ".join(trait.describe() for trait in traits))
        yield Facts([("found", first.message), *evidence(first), *example_rows(first), in_common])
        if report.schema_changes:
            yield Schema(report.schema_changes)
        for comparison in report.comparisons:
            if comparison.field in first.named:
                yield Baseline(comparison)
        yield Heading("Batches")
        headings = ("batch", "arrived, UTC", "file", "rows", "then", "now")
        yield Table(headings, [_batch_row(batch) for batch in affected[:_MOST_BATCHES]])
        if more := len(affected[_MOST_BATCHES:]):
            yield Paragraph(f"And {counted(more, 'later batch', 'later batches')}.")
    yield Heading("Timeline")
    yield Table(("UTC", "what", "who", "detail"), [_moment_row(moment) for moment in story.moments])


def _overview(story: Timeline) -> Facts:
    incident = story.incident
    state: str = incident.state
    if ended := incident.resolved_at:
        took = span(ended - incident.opened_at)
        state = f"resolved {when(ended)} UTC, {took} after it was detected"
    batches = f"{len(story.affected):,}" if story.affected else ""
    if held := sum(affected.status == "held" for affected in story.affected):
        batches += f", of which {held:,} held"
    return Facts(
        [
            ("began", f"{when(incident.since)} UTC"),
            ("detected", f"{when(incident.opened_at)} UTC"),
            ("state", state),
            ("severity", incident.severity),
            ("batches", batches),
            ("rows affected", f"{story.rows:,}" if story.rows else None),
            ("consumers affected", ", ".join(incident.consumers) or "none declared"),
            ("owner", story.owner),
        ]
    )


def _batch_row(affected: AffectedBatch) -> Sequence[str]:
    batch = affected.batch
    arrived, rows = when(batch.arrived_at), f"{batch.rows.read:,}"
    return batch.batch, arrived, batch.name or "", rows, affected.status, batch.status


def _moment_row(moment: Moment) -> Sequence[str]:
    detail = ". ".join(filter(None, [moment.detail, moment.why]))
    return when(moment.at), moment.what, moment.who or "", detail
