"""Every incident, open or resolved, and the timeline of the selected one."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType

from driftdesk.engine.api import InternalWorkspace
from driftdesk.engine.types import Incident, News, Timeline
from driftdesk.tui.drawing.timeline import incident_columns, timeline_card
from driftdesk.tui.drawing.words import DIM
from driftdesk.tui.screens.view import SEARCH, WRITE_UP, View, described
from driftdesk.tui.subject import Subject, incident_subject
from driftdesk.tui.widgets.listing import Listing
from driftdesk.tui.widgets.pane import Pane


class IncidentsScreen(View):
    TAB = "Incidents"
    FOOTER = ("f", "A", "i", "N", "w", "enter", "H", "z", "/", "s", "c")
    ABOUT = """The open incidents, worst first, and then the resolved ones, latest first. A star
        marks those in which something has happened since you last looked. 3 and 4 show the
        selected one's report and rows."""
    BINDINGS: ClassVar[list[BindingType]] = [
        described("enter", "app.focus_next", "read", "Switch between the list and the timeline"),
        described("s", "sources", "one source/all", "Show only this source's incidents, or all"),
        described("c", "app.write_up(False)", "copy", "Copy the incident's write-up"),
        WRITE_UP,
        SEARCH,
    ]

    def __init__(self, origin: Subject) -> None:
        """Open on the incident of `origin`, or else on one of its source."""
        super().__init__()
        self.incidents = Listing[Incident]("incidents", key=lambda incident: incident.incident)
        self.story = Pane("timeline")
        self._origin: Subject | None = origin
        self._only: str | None = None
        self._every: list[Incident] = []
        self._fresh: set[str] = set()
        self._told: Timeline | None = None

    def body(self) -> ComposeResult:
        yield self.incidents
        yield self.story

    def subject(self) -> Subject:
        return incident_subject(self.incidents.current) if self.incidents.current else Subject()

    def load(self) -> None:
        since = self.desk.looked_at

        def query(workspace: InternalWorkspace) -> tuple[list[Incident], News]:
            return workspace.views.every_incident(), workspace.views.news_since(since)

        self.fetch("incidents", query, self._show, self.incidents)

    def _show(self, answer: tuple[list[Incident], News]) -> None:
        self._every, self._fresh = answer[0], answer[1].incidents
        self.searched()

    def searched(self) -> None:
        shown = [
            incident
            for incident in self._every
            if self._only in (None, incident.source)
            and self.matches(
                incident.incident, incident.source, incident.state, incident.finding.message
            )
        ]
        unresolved = sum(not incident.resolved_at for incident in shown)
        tally = f"{unresolved:,} open, {len(shown) - unresolved:,} resolved"
        self.incidents.caption(f"{self._only or 'Incidents'} · {tally}{self.search_note}")
        self.incidents.styles.height = max(len(shown), 1) + 3
        empty = "Nothing matches. Press esc." if self._every else "There has been no incident."
        self.incidents.show(shown, incident_columns(shown, self._fresh), empty)
        if origin := self._origin:
            self._origin = None
            own = [incident for incident in shown if incident.source == origin.source]
            of_batch = [incident for incident in own if origin.batch in incident.batches]
            if wanted := origin.incident or next(iter(of_batch or own), None):
                self.incidents.select(wanted.incident)
        self.on_listing_moved()

    def on_listing_moved(self) -> None:
        if incident := self.incidents.current:
            self.fetch(
                "timeline",
                lambda workspace: workspace.views.timeline(incident.incident),
                self._tell,
                self.story,
            )
        self._tell(self._told)
        self.update_bars()

    def _tell(self, story: Timeline | None) -> None:
        self._told, incident = story, self.incidents.current
        name = incident.incident if incident else ""
        self.story.caption(f"{incident.source} · {name}" if incident else "")
        if story and story.incident.incident == name:
            self.story.show(lambda width: timeline_card(story, width), about=name)
        else:
            self.story.show(lambda _: [Text("Loading…" if name else "", DIM)], about=name)

    def action_sources(self) -> None:
        self._only = None if self._only else self.subject().source or None
        self.searched()
