"""Every source, worst first, beside the incident that most needs a person."""

from dataclasses import dataclass, field
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical

from driftdesk.engine import Desk, DriftReport, Incident, LogEntry, SourceStatus
from driftdesk.tui.drawing import incident as cards
from driftdesk.tui.drawing.charts import sparkline
from driftdesk.tui.drawing.words import BAD, DIM, age, ago, fit, line, state, widest
from driftdesk.tui.screens.view import SEARCH, View, described
from driftdesk.tui.subject import Subject
from driftdesk.tui.widgets.bars import Notice
from driftdesk.tui.widgets.listing import Column, Listing
from driftdesk.tui.widgets.pane import Pane

_ROOM_FOR_EVIDENCE = 7
_NO_SOURCES = (
    "No sources yet. Draft a contract with `driftdesk infer SOURCE FILE`, then load a batch with"
    " `driftdesk ingest SOURCE FILE`. To look around first: `driftdesk demo`."
)


@dataclass(frozen=True)
class _Detail:
    incident: str = ""
    report: DriftReport | None = None
    log: list[LogEntry] = field(default_factory=list)


class Home(View):
    TAB = "Home"
    FOOTER = ("f", "N", "enter", "i", "←→", "A", "u", "/", "e", "R", "r", "d", "c")
    ABOUT = """Every source, worst first. The sparklines cover the latest batches and start from
        zero. A held batch has not landed, and waits for you. Every action shows a preview first."""
    BINDINGS: ClassVar[list[BindingType]] = [
        described("enter", "open", "open", "Open the incident's evidence, or the source"),
        described("right,l", "turn(1)", "incidents", "Select the source's next incident", "←→"),
        described("left,h", "turn(-1)", "", "", "←"),
        described("c", "copy", "copy", "Copy the incident, to paste into a chat"),
        SEARCH,
    ]

    def __init__(self, incident: str | None = None) -> None:
        super().__init__()
        self.sources = Listing[SourceStatus]("sources", key=lambda status: status.source)
        self.card, self.activity = Pane("incident"), Pane("activity")
        self.activity.can_focus = False
        self.banner = Notice("banner")
        """One line about the workspace as a whole, above the sources."""
        self.statuses: list[SourceStatus] = []
        self._asked_for = incident
        self._chosen: str | None = None
        self._detail = _Detail()

    def body(self) -> ComposeResult:
        with Vertical(id="left"):
            yield self.banner
            yield self.sources
            yield self.activity
        yield self.card

    @property
    def incident(self) -> Incident | None:
        found = self.sources.current.incidents if self.sources.current else []
        return next(
            (each for each in found if each.incident == self._chosen), next(iter(found), None)
        )

    def subject(self) -> Subject:
        status, incident = self.sources.current, self.incident
        if not (status and incident):
            return Subject(status.source, status.overdue) if status else Subject()
        held = incident.batch in incident.held
        return Subject(
            status.source,
            status.overdue,
            incident,
            batch=incident.batch,
            batch_status=incident.batch and ("held" if held else "landed"),
            flagged=True,
            findings=[incident.finding],
        )

    def load(self) -> None:
        if name := self._asked_for:
            self.fetch("status", lambda desk: (desk.status(), desk.incident(name)), self._arrive)
        else:
            self.fetch("status", Desk.status, self._show)

    def _arrive(self, answer: tuple[list[SourceStatus], Incident]) -> None:
        """At the incident that an alert named."""
        statuses, incident = answer
        self._asked_for, self._chosen = None, incident.incident
        self._show(statuses)
        self.select(incident.source)
        if incident.resolved_at:
            said = f"● {incident.incident} was resolved {ago(incident.resolved_at)}."
            self.say(line((said, "green"), " Press 6 to see how."))

    def select(self, source: str) -> None:
        if self.search and not self.matches(source):
            self.action_back()
        self.sources.select(source)
        self._selected()

    def _show(self, statuses: list[SourceStatus]) -> None:
        self.statuses = statuses
        self.searched()
        self._fetch_activity()

    def _fetch_activity(self) -> None:
        if self.wide:
            self.fetch("activity", lambda desk: desk.log(None, 60), self._show_activity)

    def _show_activity(self, entries: list[LogEntry]) -> None:
        def draw(width: int) -> list[Text]:
            names = widest([each.source or "" for each in entries], 6, 20)
            return [
                fit(_activity(each, names), width)
                for each in entries[: self.activity.content_size.height]
            ]

        self.activity.caption("Latest activity")
        self.activity.show(draw)

    def on_resize(self) -> None:
        if self.statuses:
            self.searched()
            self._fetch_activity()

    def searched(self) -> None:
        shown = [
            each
            for each in self.statuses
            if self.matches(each.source, each.health, each.owner.team or "")
        ]
        troubled = sum(each.health not in ("ok", "new") for each in self.statuses)
        tally = f"{troubled} of {len(self.statuses)} need you" if troubled else "all well"
        self.sources.caption(f"Sources{f' · {tally}' * bool(self.statuses)}{self.search_note}")
        empty = "No source matches. Press esc." if self.statuses else _NO_SOURCES
        self.sources.show(shown, _columns(self.statuses), empty)
        room = self.app.size.height - 2
        most = room - 6 if self.wide else max(room * 2 // 5, 9)
        self.sources.styles.height = max(min(len(shown) + 3, most), 4 if shown else 6)
        self._selected()

    def on_listing_moved(self) -> None:
        self._selected()

    def _selected(self) -> None:
        if incident := self.incident:
            self._chosen = incident.incident
            self.fetch("detail", lambda desk: _detail(desk, incident), self._show_detail)
        self._show_detail(self._detail)
        self.update_bars()

    def _show_detail(self, detail: _Detail) -> None:
        self._detail, status, incident = detail, self.sources.current, self.incident
        self.card.display = status is not None
        if status is None:
            return
        writable = not self.console.backend.read_only
        if not incident or incident.incident != detail.incident:
            detail = _Detail()

        def draw(width: int) -> list[Text]:
            if status.problem or not incident:
                lines = cards.source_card(status, width, writable)
                return lines + cards.other_incidents(status, None, width)
            lines = [
                *cards.incident_card(status, incident, detail.report, width, writable),
                *cards.notes(detail.log, width),
                *cards.other_incidents(status, incident, width),
            ]
            if detail.report and self.card.size.height - len(lines) >= _ROOM_FOR_EVIDENCE:
                lines += cards.evidence(incident, detail.report, width)
            return lines

        title = [status.source]
        if incident:
            place = f"{status.incidents.index(incident) + 1} of {len(status.incidents)}"
            title += [incident.incident, *[place] * (len(status.incidents) > 1)]
        self.card.caption(" · ".join(title))
        self.card.show(draw, about=title)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        status = self.sources.current
        if action == "turn":
            return bool(status and len(status.incidents) > 1)
        return bool({"copy": self.incident, "open": status}.get(action, True))

    def action_turn(self, step: int) -> None:
        if (status := self.sources.current) and self.incident:
            index = status.incidents.index(self.incident) + step
            self._chosen = status.incidents[index % len(status.incidents)].incident
            self._selected()

    def action_open(self) -> None:
        incident = self.incident
        if not (incident and incident.batch):
            self.console.action_go("Source")
        else:
            rows_only = incident.quarantined and not incident.held
            self.console.action_go("Quarantine" if rows_only else "Report")

    def action_copy(self) -> None:
        if incident := self.incident:
            said = f"{incident.incident} {incident.source}: {incident.finding.message}"
            self.console.copy(said, "the incident")


def _detail(desk: Desk, incident: Incident) -> _Detail:
    report = desk.drift_report(incident.batch) if incident.batch else None
    return _Detail(incident.incident, report, desk.incident_log(incident.incident))


def _activity(entry: LogEntry, names: int) -> Text:
    summary = (
        entry.summary,
        DIM if entry.action == "ingest" and " held" not in entry.summary else "",
    )
    who = f"{entry.actor}: " * (entry.action not in ("ingest", "contract"))
    return line(
        (f"{age(entry.at):>4}  ", DIM), fit(line(entry.source or ""), names), "  ", who, summary
    )


def _arrival(status: SourceStatus, width: int) -> Text:
    if not status.last_arrival:
        return Text("never", DIM)
    if status.overdue:
        return Text(f"{age(status.last_arrival)} overdue", "bold magenta")
    return Text(ago(status.last_arrival))


def _columns(statuses: list[SourceStatus]) -> list[Column[SourceStatus]]:
    name = widest([each.source for each in statuses], 8, 40) + 1
    return [
        Column("health", lambda s, _: state(s.health), 9, 10),
        Column("source", lambda s, _: s.source, min(name, 17), name, main=True),
        Column("last batch", _arrival, 11, 12),
        Column("volume", lambda s, n: sparkline(s.volumes, n - 1), 8, 31, needs=56),
        Column(
            "quarantine",
            lambda s, n: sparkline(s.quarantine_rates, n, least_top=0.05, style="yellow"),
            10,
            30,
            needs=70,
        ),
        Column("open", lambda s, _: str(len(s.incidents) or ""), 4, right=True),
        Column(
            "held",
            lambda s, _: line((age(s.oldest_hold) if s.oldest_hold else "", BAD)),
            5,
            right=True,
        ),
    ]
