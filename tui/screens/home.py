"""Every source, worst first, beside the incident that most needs a person."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical

from driftdesk.engine.api import InternalWorkspace
from driftdesk.engine.model.errors import DriftdeskError, WorkspaceBusy
from driftdesk.engine.model.wording import counted
from driftdesk.engine.types import (
    HEALTHS,
    BatchLine,
    DriftReport,
    FieldHistory,
    Impact,
    Incident,
    LogEntry,
    SourceHistory,
    SourceStatus,
    Trait,
    has_lasted,
)
from driftdesk.engine.types import Entry as OutboxEntry
from driftdesk.tui.drawing import incident as cards
from driftdesk.tui.drawing.history import batch_columns, field_columns
from driftdesk.tui.drawing.sources import source_columns
from driftdesk.tui.drawing.words import BAD, ago, line
from driftdesk.tui.flows.fix import describe_fix
from driftdesk.tui.screens.view import SEARCH, WRITE_UP, View, described
from driftdesk.tui.subject import Subject, incident_subject
from driftdesk.tui.widgets.bars import Hint, Notice
from driftdesk.tui.widgets.listing import Listing
from driftdesk.tui.widgets.pane import Pane

_ROOM_FOR_EVIDENCE = 7
_ROOM_FOR_TABLE = 8
_IDLE_SECONDS = 90
"""For so long after a key, a person may still be reading."""
_RANK_OF_OK = HEALTHS.index("ok")
_NO_SOURCES = (
    "No sources yet. Draft a contract with `driftdesk infer SOURCE FILE`, then load a batch with"
    " `driftdesk ingest SOURCE FILE`. To look around first: `driftdesk demo`."
)


@dataclass(frozen=True)
class _Detail:
    incident: str = ""
    impact: Impact | None = None
    notes: list[LogEntry] = field(default_factory=list)


class Home(View):
    TAB = "Home"
    FOOTER = ("←→", "enter", "u", "H", "w", "/", "C", "e", "R", "c")
    ABOUT = """Every source, worst first, and one incident: what happened, whether bad data is live
        in the table that people read, and what to press. A held batch and rows in quarantine are
        not live: they wait for you. Nothing changes rows or a contract without a preview."""
    BINDINGS: ClassVar[list[BindingType]] = [
        described("enter", "open", "evidence", "Open the incident's evidence, or the source"),
        described(
            "right,l", "turn(1)", "next incident", "Select the next incident, of any source", "←→"
        ),
        described("left,h", "turn(-1)", "", "", "←"),
        described("c", "copy", "copy", "Copy the incident, to paste into a chat"),
        described("n", "worst", "worst", "Select what needs you most"),
        WRITE_UP,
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
        self._asked_for, self._paged = incident, incident is not None
        self._chosen: str | None = None
        self._detail = _Detail()
        self._report: DriftReport | None = None
        self._spare = 0
        self._traits: tuple[Incident, list[Trait]] | None = None
        self._fixed_at: float | None = None
        self._worse: tuple[str, str | None] | None = None
        """A source, with its incident, that has come to need a person more than the selected."""
        self._raised: set[tuple[str, datetime | None]] = set()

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
            (incident for incident in found if incident.incident == self._chosen),
            next(iter(found), None),
        )

    def subject(self) -> Subject:
        status, incident = self.sources.current, self.incident
        if not (status and incident):
            return Subject(status.source, status.overdue) if status else Subject()
        return incident_subject(incident, status.overdue)

    def committed(self) -> None:
        self._fixed_at = time.monotonic()

    def load(self) -> None:
        statuses = self.desk.backend.statuses
        if name := self._asked_for:
            self.fetch(
                "status",
                lambda workspace: (statuses(workspace), _named(workspace, name)),
                self._arrive,
                self.sources,
            )
        else:
            self.fetch("status", statuses, self._show, self.sources)
        self.fetch("alerts", InternalWorkspace.alerts, self._show_undelivered)

    def _show_undelivered(self, entries: list[OutboxEntry]) -> None:
        said = ""
        if entries:
            first = entries[0]
            said = f"■ {counted(len(entries), 'alert')} undelivered. {first.route}:"
            said += f" {first.problem or 'not tried yet'}. See `driftdesk alerts`."
        self.banner.show(line((said, BAD)))

    def _arrive(self, answer: tuple[list[SourceStatus], Incident | None]) -> None:
        """Open at the incident that an alert named."""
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
        if self.search and all(status.source != source for status in self.sources.rows):
            self.go_back()
        self.sources.select(source)
        self._selected()

    def _show(self, statuses: list[SourceStatus]) -> None:
        before, chosen, self.statuses = self.statuses, self.incident, statuses
        self.searched()
        self._raise_overdue()
        if before and (current := self.sources.current):
            self._follow(before, chosen, current)

    def _follow(self, before: list[SourceStatus], was: Incident | None, now: SourceStatus) -> None:
        """Move to what needs a person: after a fix, and for worse news once nobody is reading."""
        desk, worst = self.desk, self.sources.rows[0]
        top, urgency = _worst_of(worst), _urgency(worst, next(iter(worst.incidents), None))
        known = any((_worst_of(status), _rank(status)) == (top, _rank(worst)) for status in before)
        worse = _rank(worst) < _RANK_OF_OK and urgency < _urgency(now, self.incident)
        fixed_at, self._fixed_at = self._fixed_at, None
        if fixed_at and desk.last_key < fixed_at:
            awake = [found.incident for found in now.incidents if not _snoozed(found)]
            over = not was or was.incident not in awake
            if _rank(worst) < _RANK_OF_OK and (over or (worse and not known)):
                self.action_worst()
            return
        if worse and not known:
            self._worse = top
            if self.is_active and not desk.acting:
                self.say(
                    line(
                        (f"▲ {worst.source} is now {worst.health}. Press n to go there.", "yellow")
                    )
                )
        if not worse or self._worse != top:
            self._worse = None
        elif self.is_active and not desk.acting and desk.idle > _IDLE_SECONDS:
            self.clear_message()
            self.action_worst()

    def action_worst(self) -> None:
        """Select the worst trouble, passing over what is snoozed or in a colleague's hands."""
        me, self._worse = self.desk.backend.user, None
        elsewhere = {
            incident.incident
            for status in self.statuses
            for incident in status.incidents
            if _snoozed(incident) or incident.acknowledged_by not in (None, me)
        }
        stops = sorted(self._stops(), key=lambda stop: stop[1] in elsewhere)
        if stops:
            source, self._chosen = stops[0]
            self.select(source)

    def _raise_overdue(self) -> None:
        """Open the incident of an overdue source as `status` would, since no load does."""
        late = {
            (status.source, status.overdue_at)
            for status in self.statuses
            if status.overdue
            and not any(
                incident.finding.kind == ("stale" if status.stale else "overdue")
                and incident.by_the_clock
                for incident in status.incidents
            )
        }
        if late - self._raised and not self.desk.backend.read_only:
            show = self._show if self.desk.key_pressed or self._paged else self._start_again
            self.fetch("status", InternalWorkspace.status, show, self.sources)
            self._raised |= late

    def _start_again(self, statuses: list[SourceStatus]) -> None:
        """Open on the worst trouble, now that the overdue sources have their incidents."""
        if not self.desk.key_pressed:
            self.statuses, self._chosen = [], None
        self._show(statuses)

    def on_resize(self) -> None:
        if self.statuses:
            self.searched()

    def searched(self) -> None:
        shown = [
            status
            for status in self.statuses
            if self.matches(status.source, status.health, status.owner.team or "")
        ]
        troubled = sum(status.troubled for status in self.statuses)
        snoozed = sum(status.snoozed_at(datetime.now(UTC)) for status in self.statuses)
        tally = f"{troubled - snoozed} of {len(self.statuses)} need you" if troubled else "all well"
        if snoozed:
            tally += f", {snoozed} snoozed"
        title = f"Sources · {tally}" if self.statuses else "Sources"
        self.sources.caption(title + self.search_note)
        empty = "No source matches. Press esc." if self.statuses else _NO_SOURCES
        self.sources.show(shown, source_columns(self.statuses), empty)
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
            if batch := incident.batch:
                self.fetch(
                    "report",
                    lambda workspace: workspace.views.drift_report(batch),
                    self._show_report,
                )
            if not self._traits or self._traits[0] != incident:
                self.fetch(
                    "traits",
                    lambda workspace: (incident, workspace.views.incident_traits(incident)),
                    self._show_traits,
                )
        if self.fields.display and (status := self.sources.current):
            show = partial(self._show_history, status.source)
            self.fetch("history", lambda workspace: _history(workspace, status), show, self.fields)
        self._show_detail(self._detail)
        self.update_bars()

    def _show_report(self, report: DriftReport) -> None:
        self._report = report
        self._show_detail(self._detail)

    def _show_traits(self, traits: tuple[Incident, list[Trait]]) -> None:
        self._traits = traits
        self._show_detail(self._detail)

    def _show_history(self, source: str, history: SourceHistory | None) -> None:
        self.fields.caption(f"{source} · fields")
        self.batches.caption(f"{source} · batches")
        if history is None:
            self.fields.show([], [], "No batch yet.")
            self.batches.show([], [], "No batch yet.")
            return
        fields = sorted(history.fields, key=lambda field: not field.flagged)
        fitted = min(len(fields) + 4, self._spare - _ROOM_FOR_TABLE)
        self.fields.styles.height = fitted if self.batches.display else "1fr"
        self.fields.show(fields, field_columns(history))
        self.batches.show(history.batches, batch_columns(history))

    def _show_detail(self, detail: _Detail) -> None:
        self._detail, status, incident = detail, self.sources.current, self.incident
        self.card.display = status is not None
        if status is None:
            return
        if not incident or incident.incident != detail.incident:
            detail = _Detail()
        traits = self._traits[1] if self._traits and self._traits[0] == incident else []
        report = self._report
        if not (incident and report and report.batch == incident.batch):
            report = None
        offers = self._offers(status)

        def draw(width: int) -> list[Text]:
            if not incident:
                return cards.source_card(status, offers, width)
            lines, keys = [], offers
            if status.problem:
                lines, keys = cards.broken_contract(status.problem, offers, width), []
            size = width, self.card.content_size.height - len(lines)
            lines += [
                *cards.incident_card(status, incident, detail.impact, detail.notes, keys, size),
                *cards.background(status, incident, report, traits, width),
                *cards.other_incidents(status, incident, width),
            ]
            if report and self.card.size.height - len(lines) >= _ROOM_FOR_EVIDENCE:
                lines += cards.evidence(incident, report, width)
            return lines

        title = [status.source]
        if incident:
            title.append(incident.incident)
            if len(status.incidents) > 1:
                title.append(f"{status.incidents.index(incident) + 1} of {len(status.incidents)}")
        lag = [f"lag {sum(lag.messages for lag in status.lag):,}"] if status.lag else []
        self.card.caption(" · ".join([*title, *lag]))
        self.card.show(draw, about=title)

    def _offers(self, status: SourceStatus) -> list[list[Hint]]:
        """Say what to press for the selected source, as lines of keys."""
        incident, subject = self.incident, self.desk.subject(self)
        if self.desk.backend.read_only:
            return []
        if status.problem:
            return [[("E", "open the contract in $EDITOR")]]
        if not (incident or status.overdue):
            return []
        fix = "" if incident and incident.waiting_for else describe_fix(subject)
        offers = [[("f", fix)]] if fix else []
        if incident:
            lasted = f" (it has lasted {len(incident.batches)} batches)"
            answers = [("A", "leave it" + (lasted if has_lasted(incident) else ""))]
            # Acknowledging closes the incident of an edit that a deploy has dropped.
            if incident.finding.kind == "reverted_edit":
                answers.append(("i", "close it"))
            elif incident.acknowledged_by != self.desk.backend.user:
                answers.append(("i", "take it over" if incident.acknowledged_by else "I'm on it"))
            offers.append([*answers, ("N", "write a note")])
        return offers

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        status = self.sources.current
        if action == "turn":
            return any(stop != self._stop for stop in self._stops())
        return bool({"copy": self.incident, "open": status}.get(action, True))

    @property
    def _stop(self) -> tuple[str, str | None]:
        return self.subject().source, self.incident.incident if self.incident else None

    def _stops(self) -> list[tuple[str, str | None]]:
        """List what the arrow keys visit: each incident, and each troubled source without one."""
        return [
            (status.source, name)
            for status in self.sources.rows
            if _rank(status) < _RANK_OF_OK
            for name in list[str | None](incident.incident for incident in status.incidents)
            or [None]
        ]

    def action_turn(self, step: int) -> None:
        stops = self._stops()
        index = (
            (stops.index(self._stop) + step) % len(stops) if self._stop in stops else min(step, 0)
        )
        source, self._chosen = stops[index]
        self.select(source)

    def action_open(self) -> None:
        incident = self.incident
        if not (incident and incident.batch):
            self.desk.action_go("Source")
        else:
            rows_only = incident.quarantined and incident.severity != "critical"
            self.desk.action_go("Rows" if rows_only else "Report")

    def action_copy(self) -> None:
        if incident := self.incident:
            said = f"{incident.incident} {incident.source}: {incident.finding.message}"
            self.desk.copy(said, "the incident")


def _snoozed(incident: Incident) -> bool:
    return incident.snoozed_at(datetime.now(UTC))


def _rank(status: SourceStatus) -> int:
    return HEALTHS.index(status.health)


def _worst_of(status: SourceStatus) -> tuple[str, str | None]:
    return status.source, next((incident.incident for incident in status.incidents), None)


def _urgency(status: SourceStatus, incident: Incident | None) -> tuple[int, bool]:
    """Rank how much a source needs a person. Lower is worse."""
    return _rank(status), bool(incident and incident.severity != "critical")


def _named(workspace: InternalWorkspace, name: str) -> Incident | None:
    try:
        return workspace.incident(name)
    except WorkspaceBusy:
        raise
    except DriftdeskError:
        return None


def _detail(workspace: InternalWorkspace, incident: Incident) -> _Detail:
    views = workspace.views
    return _Detail(incident.incident, views.impact_of(incident), views.notes_on(incident))


def _history(workspace: InternalWorkspace, status: SourceStatus) -> SourceHistory | None:
    return workspace.views.source_history(status.source) if status.batches else None
