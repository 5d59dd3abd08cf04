"""Every source, worst first, beside the incident that most needs a person."""

from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical

from driftdesk.engine.api import Workspace
from driftdesk.engine.ledger.commits import LogEntry
from driftdesk.engine.ledger.incidents import Incident
from driftdesk.engine.ledger.outbox import Entry as OutboxEntry
from driftdesk.engine.model.errors import DriftdeskError, WorkspaceBusy
from driftdesk.engine.model.wording import counted
from driftdesk.engine.views import lookup
from driftdesk.engine.views.drift import DriftReport, drift_report
from driftdesk.engine.views.history import BatchLine, FieldHistory, SourceHistory, source_history
from driftdesk.engine.views.status import SourceStatus
from driftdesk.tui.drawing import incident as cards
from driftdesk.tui.drawing.charts import sparkline
from driftdesk.tui.drawing.history import batch_columns, field_columns
from driftdesk.tui.drawing.words import BAD, DIM, age, ago, line, state, widest
from driftdesk.tui.screens.view import SEARCH, View, described
from driftdesk.tui.subject import Subject
from driftdesk.tui.widgets.bars import Notice
from driftdesk.tui.widgets.listing import Column, Listing
from driftdesk.tui.widgets.pane import Pane

_ROOM_FOR_EVIDENCE = 7
_ROOM_FOR_TABLE = 8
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
    FOOTER = ("f", "N", "enter", "←→", "i", "A", "u", "/", "e", "R", "r", "d", "c")
    ABOUT = """Every source, worst first. The sparklines cover the latest batches and start from
        zero. A held batch has not landed, and waits for you. Every action shows a preview first."""
    BINDINGS: ClassVar[list[BindingType]] = [
        described("enter", "open", "open", "Open the incident's evidence, or the source"),
        described("right,l", "turn(1)", "next", "Select the next incident, of any source", "←→"),
        described("left,h", "turn(-1)", "", "", "←"),
        described("c", "copy", "copy", "Copy the incident, to paste into a chat"),
        SEARCH,
    ]

    def __init__(self, incident: str | None = None) -> None:
        super().__init__()
        self.sources = Listing[SourceStatus]("sources", key=lambda status: status.source)
        self.card = Pane("incident")
        self.fields = Listing[FieldHistory]("fields", key=lambda field: field.name, inert=True)
        self.batches = Listing[BatchLine]("batches", key=lambda batch: batch.batch, inert=True)
        self.banner = Notice("banner")
        """One line about the workspace as a whole, above the sources."""
        self.statuses: list[SourceStatus] = []
        self._asked_for = incident
        self._chosen: str | None = None
        self._detail = _Detail()
        self._spare = 0

    def body(self) -> ComposeResult:
        with Vertical(id="left"):
            yield self.banner
            yield self.sources
            yield self.fields
            yield self.batches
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
            quarantined=incident.quarantined,
            findings=[incident.finding],
        )

    def load(self) -> None:
        statuses = self.console.backend.statuses
        if name := self._asked_for:
            self.fetch(
                "status",
                lambda workspace: (statuses(workspace), _named(workspace, name)),
                self._arrive,
            )
        else:
            self.fetch("status", statuses, self._show)
        self.fetch("alerts", Workspace.alerts, self._show_undelivered)

    def _show_undelivered(self, entries: list[OutboxEntry]) -> None:
        said = ""
        if entries:
            first = entries[0]
            said = f"■ {counted(len(entries), 'alert')} undelivered. {first.route}:"
            said += f" {first.problem or 'not tried yet'}. See `driftdesk alerts`."
        self.banner.show(line((said, BAD)))

    def _arrive(self, answer: tuple[list[SourceStatus], Incident | None]) -> None:
        """At the incident that an alert named."""
        statuses, incident = answer
        name, self._asked_for = self._asked_for, None
        self._show(statuses)
        if not incident:
            self.say(line((f"This workspace has no incident {name}. Check -w.", "yellow")))
            return
        self._chosen = incident.incident
        self.select(incident.source)
        if incident.resolved_at:
            said = f"● {incident.incident} was resolved {ago(incident.resolved_at)}."
            self.say(line((said, "green"), " Press 6 to see how."))

    def select(self, source: str) -> None:
        if self.search and all(each.source != source for each in self.sources.rows):
            self.action_back()
        self.sources.select(source)
        self._selected()

    def _show(self, statuses: list[SourceStatus]) -> None:
        self.statuses = statuses
        self.searched()

    def on_resize(self) -> None:
        if self.statuses:
            self.searched()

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
        most = room if self.wide else max(room * 2 // 5, 9)
        height = max(min(len(shown) + 3, most), 4 if shown else 6)
        self._spare = room - height if self.wide and shown else 0
        self.sources.styles.height = (
            "1fr" if self.wide and self._spare < _ROOM_FOR_TABLE else height
        )
        self.fields.display = self._spare >= _ROOM_FOR_TABLE
        self.batches.display = self._spare >= 2 * _ROOM_FOR_TABLE
        self._selected()

    def on_listing_moved(self) -> None:
        self._selected()

    def _selected(self) -> None:
        if incident := self.incident:
            self._chosen = incident.incident
            self.fetch("detail", lambda workspace: _detail(workspace, incident), self._show_detail)
        if self.fields.display and (status := self.sources.current):
            show = partial(self._show_history, status.source)
            self.fetch("history", lambda workspace: _history(workspace, status), show)
        self._show_detail(self._detail)
        self.update_bars()

    def _show_history(self, source: str, history: SourceHistory | None) -> None:
        self.fields.caption(f"{source} · fields")
        self.batches.caption(f"{source} · batches")
        if history is None:
            self.fields.show([], [], "No batch yet.")
            self.batches.show([], [], "No batch yet.")
            return
        fields = sorted(history.fields, key=lambda each: not each.flagged)
        fitted = min(len(fields) + 4, self._spare - _ROOM_FOR_TABLE)
        self.fields.styles.height = fitted if self.batches.display else "1fr"
        self.fields.show(fields, field_columns(history))
        self.batches.show(history.batches, batch_columns(history))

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
            return len(self._every_incident()) > bool(self.incident)
        return bool({"copy": self.incident, "open": status}.get(action, True))

    def _every_incident(self) -> list[Incident]:
        return [incident for status in self.sources.rows for incident in status.incidents]

    def action_turn(self, step: int) -> None:
        every, shown = self._every_incident(), self.incident
        chosen = every[(every.index(shown) + step) % len(every)] if shown else every[min(step, 0)]
        self._chosen = chosen.incident
        self.select(chosen.source)

    def action_open(self) -> None:
        incident = self.incident
        if not (incident and incident.batch):
            self.console.action_go("Source")
        else:
            rows_only = incident.quarantined and incident.severity != "critical"
            self.console.action_go("Quarantine" if rows_only else "Report")

    def action_copy(self) -> None:
        if incident := self.incident:
            said = f"{incident.incident} {incident.source}: {incident.finding.message}"
            self.console.copy(said, "the incident")


def _named(workspace: Workspace, name: str) -> Incident | None:
    try:
        return workspace.incident(name)
    except WorkspaceBusy:
        raise
    except DriftdeskError:
        return None


def _detail(workspace: Workspace, incident: Incident) -> _Detail:
    report = workspace.view(drift_report, incident.batch) if incident.batch else None
    return _Detail(
        incident.incident, report, workspace.view(lookup.incident_log, incident.incident)
    )


def _history(workspace: Workspace, status: SourceStatus) -> SourceHistory | None:
    return workspace.view(source_history, status.source) if status.batches else None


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
