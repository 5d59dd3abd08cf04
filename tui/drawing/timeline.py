"""Incidents as a list, and one of them from its first batch to its fix."""

from collections.abc import Sequence, Set

from rich.text import Text

from driftdesk.engine.model.wording import counted, listed
from driftdesk.engine.types import Incident, Moment, Timeline
from driftdesk.engine.views.layout.report import headline
from driftdesk.engine.views.layout.text import when
from driftdesk.tui.drawing.incident import evidence
from driftdesk.tui.drawing.report import draw_entry
from driftdesk.tui.drawing.words import DIM, clipped, facts, hanging, heading, line, state, widest
from driftdesk.tui.widgets.listing import Column

_STYLES = {"opened": "red", "worsened": "bold red", "resolved": "green", "fixed": "green"}


def _state(incident: Incident) -> Text:
    return state("resolved" if incident.resolved_at else incident.severity)


def incident_columns(incidents: Sequence[Incident], fresh: Set[str]) -> list[Column[Incident]]:
    source = widest({incident.source for incident in incidents}, 6, 30)

    def what(incident: Incident, width: int) -> Text:
        taken = incident.acknowledged_by if not incident.resolved_at else None
        said = clipped(incident.finding.message), DIM if incident.resolved_at else ""
        return line((f"{taken}: " if taken else "", "cyan"), said)

    return [
        Column(
            "",
            lambda incident, _: Text("*" if incident.incident in fresh else "", "bold yellow"),
            1,
        ),
        Column("incident", lambda incident, _: incident.incident, 8, main=True),
        Column("source", lambda incident, _: incident.source, min(source, 12), source),
        Column("state", lambda incident, _: _state(incident), 10),
        Column("since", lambda incident, _: f"{incident.since:%m-%d}", 5),
        Column("what", what, 20, 300),
    ]


def timeline_card(story: Timeline, width: int) -> list[Text]:
    incident, affected = story.incident, story.affected
    extent = [counted(len(affected), "batch", "batches")] if affected else []
    if story.rows:
        extent.append(counted(story.rows, "row"))
    lines = [
        *draw_entry(
            headline(incident.finding, "resolved" if incident.resolved_at else None), width
        ),
        *facts([("affects", ", ".join(extent)), ("read by", listed(incident.consumers))], width),
        heading("Timeline", width, "UTC"),
        *(text for moment in story.moments for text in _moment(moment, width)),
    ]
    if story.first and story.evidence:
        lines += [Text(), heading("As it was found", width, f"in {story.evidence.batch}")]
        lines += draw_entry(headline(story.first.finding), width)
        lines += evidence(incident, story.evidence, width)
    return lines


def _moment(moment: Moment, width: int) -> list[Text]:
    lead = line((f"{when(moment.at)} ", DIM), (f"{moment.what:<9} ", _STYLES.get(moment.what, "")))
    parts = []
    if moment.who:
        parts.append(
            line((f"{moment.who}:" if moment.detail or moment.why else moment.who, "cyan"))
        )
    if moment.detail:
        parts.append(line(clipped(moment.detail, 600)))
    if moment.why:
        parts.append(line((f'"{clipped(moment.why, 2000)}"', "bold")))
    return hanging(lead, Text(" ").join(parts), width)
