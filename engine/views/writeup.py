"""A whole incident as Markdown, for its producer or a postmortem. It tells nobody what to press."""

from collections.abc import Iterator

from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.wording import counted, span
from driftdesk.engine.views.markdown import bullets, comparison_blocks, escaped, evidence, table
from driftdesk.engine.views.timeline import Timeline, timeline
from driftdesk.engine.views.traits import Trait, incident_traits

_MOST_BATCHES = 40


def write_up(store: Store, incident: str) -> str:
    story = timeline(store, incident)
    return "\n\n".join(_blocks(story, incident_traits(store, story.incident))) + "\n"


def _blocks(story: Timeline, traits: list[Trait]) -> Iterator[str]:
    incident, affected = story.incident, story.affected
    first = story.first.finding if story.first else incident.finding
    yield f"# {escaped(incident.source)}: {escaped(first.cause.describe())} ({incident.incident})"
    yield escaped(incident.finding.message)
    ended = incident.resolved_at
    held = sum(each.status == "held" for each in affected)
    yield bullets(
        {
            "Began": f"{incident.since:%Y-%m-%d %H:%M} UTC",
            "Detected": f"{incident.opened_at:%Y-%m-%d %H:%M} UTC",
            "State": f"resolved {ended:%Y-%m-%d %H:%M} UTC,"
            f" {span(ended - incident.opened_at)} after it was detected"
            if ended
            else incident.state,
            "Severity": incident.severity,
            "Batches": f"{len(affected):,}{f', of which {held:,} held' * bool(held)}"
            * bool(affected),
            "Rows affected": f"{story.rows:,}" * bool(story.rows),
            "Consumers affected": ", ".join(incident.consumers) or "none declared",
            "Owner": story.owner,
        }
    )
    if report := story.evidence:
        yield f"## Evidence, from {report.batch}"
        found = {"Found": first.message} | evidence(first)
        yield bullets(found | {"In common": "; ".join(each.describe() for each in traits)})
        if changes := [(each.change, each.field, each.detail) for each in report.schema_changes]:
            yield table(("change", "field", "detail"), changes)
        for comparison in report.comparisons:
            if comparison.field in (*first.fields, *first.also):
                yield from comparison_blocks(comparison, "###")
        yield "## Batches"
        yield table(
            ("batch", "arrived, UTC", "file", "rows", "then", "now"),
            [
                (
                    *(each.batch.batch, f"{each.batch.arrived_at:%Y-%m-%d %H:%M}"),
                    *(each.batch.name or "", f"{each.batch.rows.read:,}"),
                    *(each.status, each.batch.status),
                )
                for each in affected[:_MOST_BATCHES]
            ],
        )
        if more := len(affected[_MOST_BATCHES:]):
            yield f"And {counted(more, 'later batch', 'later batches')}."
    yield "## Timeline"
    yield table(
        ("UTC", "what", "who", "detail"),
        [
            (
                *(f"{moment.at:%Y-%m-%d %H:%M}", moment.what, moment.who or ""),
                ". ".join(filter(None, [moment.detail, moment.why])),
            )
            for moment in story.moments
        ],
    )
