"""The console: its screens, the keys that work on all of them, and the road from key to commit."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import events, work
from textual.app import App
from textual.binding import Binding, BindingType
from textual.filter import LineFilter
from textual.worker import WorkerFailed

from driftdesk.engine.model.actions import Outcome
from driftdesk.engine.model.errors import DriftdeskError
from driftdesk.engine.model.wording import counted, listed
from driftdesk.tui import terminal
from driftdesk.tui.backend import Backend
from driftdesk.tui.commands import BY_KEYS, COMMANDS, Command
from driftdesk.tui.dialogs.handover import HandoverPage
from driftdesk.tui.dialogs.help import Help
from driftdesk.tui.dialogs.menu import Menu
from driftdesk.tui.dialogs.picker import Picker
from driftdesk.tui.dialogs.preview import Proposal, Verdict
from driftdesk.tui.drawing.words import BAD, DIM, ago, clipped, line
from driftdesk.tui.failures import Resilient, describe_failure
from driftdesk.tui.flows.operator import Cancelled, Operator
from driftdesk.tui.screens.compare import CompareScreen
from driftdesk.tui.screens.contract import ContractScreen
from driftdesk.tui.screens.home import Home
from driftdesk.tui.screens.incidents import IncidentsScreen
from driftdesk.tui.screens.log import LogScreen
from driftdesk.tui.screens.report import ReportScreen
from driftdesk.tui.screens.rows import RowsScreen
from driftdesk.tui.screens.source import SourceScreen
from driftdesk.tui.screens.view import View
from driftdesk.tui.subject import Subject
from driftdesk.tui.widgets.bars import TABS

_POLL_SECONDS = 1.0
_LONGEST_SUMMARY = 100
_KEPT_FAILURES = 20
_SCREENS: dict[str, Callable[[Subject], View]] = {
    "Source": lambda subject: SourceScreen(subject.source, subject.likely_field),
    "Report": lambda subject: ReportScreen(subject.source, subject.batch),
    "Rows": RowsScreen,
    "Contract": lambda subject: ContractScreen(subject.source),
    "Log": lambda subject: LogScreen(subject.source),
    "Incidents": IncidentsScreen,
}
_EVERYWHERE = (
    ("j k ↑ ↓", "Move. Also g, G, page up and page down"),
    ("tab", "Go to the next panel"),
    ("1 to 7", "Go to a screen, about what the cursor is on"),
    ("] [", "In a text, jump to the next section or the one before"),
    ("esc", "Go back"),
    (": ctrl+p", "Find any command or source by name"),
    ("q ctrl+c", "Quit"),
)


class Console(App[None], Resilient):
    TITLE = "driftdesk"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False  # Ours is a Picker, like every other question.
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "quit", priority=True)]

    def __init__(self, backend: Backend, *, ascii: bool = False, incident: str | None = None):
        self._ascii = [terminal.AsciiOnly()] if ascii else []
        # The terminal's own 16 colours suit any background, and take half the bytes.
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"
        self.backend = backend
        self.operator = Operator(self, backend)
        self.home = Home(incident)
        self.crash: Exception | None = None
        """What ended the console, which only a fault outside its screens can do."""
        self.failures: deque[BaseException] = deque(maxlen=_KEPT_FAILURES)
        """The latest unexpected errors that it has shown."""
        self.acting = False
        self.key_pressed = False
        self.last_key = time.monotonic()
        self._first_look = not (looked := self.operator.memory.last_looked())
        self.looked_at = looked or datetime.now(UTC) - timedelta(days=1)

    @property
    def idle(self) -> float:
        """Seconds since the last key."""
        return time.monotonic() - self.last_key

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii]

    @property
    def view(self) -> View:
        """The full screen on top, under any dialog."""
        return next(view for view in reversed(self.screen_stack) if isinstance(view, View))

    def subject(self, view: View | None = None) -> Subject:
        """Describe what the cursor is on, by default on the screen that is on top."""
        subject = (view or self.view).subject()
        monitored = (status.source for status in self.home.statuses if status.monitored)
        return replace(subject, monitored=subject.source in monitored)

    def explain(self, error: BaseException) -> str:
        """Put any error into words. Every error that the console shows comes through here."""
        if not isinstance(error, DriftdeskError):
            self.failures.append(error)
        return describe_failure(error)

    def report(self, error: BaseException) -> None:
        """Show an error that belongs to no one panel, until the next key."""
        said = line((f"■ {self.explain(error)}", BAD))
        if views := [view for view in self.screen_stack if isinstance(view, View)]:
            views[-1].say(said)

    def on_mount(self) -> None:
        self.push_screen(self.home)
        self.set_interval(_POLL_SECONDS, self.poll)
        self._greet()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key) and not event.is_forwarded:
            self.last_key, self.key_pressed = time.monotonic(), True
            if isinstance(self.screen, View):
                self.screen.clear_message()
        await super().on_event(event)

    def on_unmount(self) -> None:
        self.operator.memory.note_look()

    @work
    async def _greet(self) -> None:
        """Say what has happened since this person last looked, and what work they left."""
        said = []
        with suppress(DriftdeskError):  # The home screen says what is wrong.
            if news := (
                await self.backend.read(
                    lambda workspace: workspace.views.news_since(self.looked_at)
                )
            ).describe():
                since = f"Since you last looked, {ago(self.looked_at)}"
                said.append(f"{'In the last 24h' if self._first_look else since}: {news}. Press 7.")
        if staged := [*self.operator.staged]:
            said.append(f"Your staged edits of {listed(staged)} were kept: p previews them.")
        if not self.backend.read_only and (drafts := [*self.operator.memory.drafts()]):
            said.append(f"Your editor text for {listed(drafts)} was kept: E offers it.")
        if said:
            self.home.greet(line((" ".join(said), "cyan")))

    @work(exclusive=True, group="poll")
    async def poll(self) -> None:
        marker = await self.backend.read(lambda workspace: workspace.views.marker())
        if self.is_running and isinstance(self.screen, View) and self.screen.is_mounted:
            self.screen.reload_if_stale(marker)

    @property
    def working(self) -> bool:
        """Whether an answer from the engine is still to come."""
        return self.backend.calls > 0 or self.view.fetching

    def workspace_badge(self) -> Text:
        return line((self.backend.root.name if self.size.width >= 100 else "", DIM))

    def action_go(self, tab: str) -> None:
        subject = self.view.subject()
        if tab not in ("Home", "Log", "Incidents") and not subject.source:
            self.view.say(Text("Select a source first.", "yellow"))
            return
        while self.screen is not self.home:
            self.pop_screen()
        if tab != "Home":
            self.push_screen(_SCREENS[tab](subject))

    def action_compare(self) -> None:
        subject = self.view.subject()
        if subject.source and not isinstance(self.view, CompareScreen):
            self.push_screen(CompareScreen(subject))

    @work
    async def action_write_up(self, save: bool = True) -> None:
        if not (incident := self.view.subject().incident):
            self.view.say(Text("Select an incident first (1 or 7).", "yellow"))
            return
        text = await self.backend.read(
            lambda workspace: workspace.views.write_up(incident.incident)
        )
        if save:
            self.save(f"{incident.source}-{incident.incident}.md", text)
        else:
            self.copy(text, "the write-up")

    @work
    async def action_handover(self) -> None:
        if self.acting:
            return
        self.acting = True
        self.view.update_bars()
        try:
            page = await self.backend.read(lambda workspace: workspace.handover())
            how = await self.push_screen_wait(HandoverPage(page))
        finally:
            self.acting = False
            self.view.update_bars()
        if how == "save":
            self.save(f"handover-{datetime.now(UTC):%Y-%m-%d-%H%M}.md", page)
        elif how == "copy":
            self.copy(page, "the hand-over")

    def action_command(self, keys: str) -> None:
        if self.backend.read_only:
            self.view.say(Text("This console is read-only. Open it without --read-only.", "yellow"))
        elif not self.acting:
            self.acting = True
            self.view.update_bars()
            self._act(BY_KEYS[keys])

    @work
    async def _act(self, command: Command) -> None:
        try:
            said = await self._carry_out(command)
            self.view.say(said)
        except Cancelled as cancelled:
            self.view.say(line(str(cancelled)))
        except Exception as error:
            self.report(error)
        self.acting = False
        self.view.reload()
        self.view.answered = not self.view.fetching  # What it shows is from before the action.
        self.view.update_bars()

    async def _carry_out(self, command: Command) -> Text:
        while not self.view.answered:  # A key typed ahead is for what the screen will show.
            await asyncio.sleep(0.02)
        subject = self.subject()
        if not command.need.met(subject):
            return Text(command.need.otherwise, "yellow")
        asked = await command.flow(self.operator, subject)
        verdict = await self.operator.review(asked) if isinstance(asked, Proposal) else asked
        self.view.committed()
        if isinstance(verdict, Outcome) and verdict.sql_file:
            await self.copy(verdict.sql or "", "the SQL").wait()
            return line((f"▲ Not run yet. The SQL is in {verdict.sql_file}", "yellow"))
        return _result_message(verdict)

    def action_help(self) -> None:
        view = self.view
        actions = (
            [] if self.backend.read_only else [(command.keys, command.help) for command in COMMANDS]
        )
        sections = {
            "Here": [
                (binding.key_display or binding.key, binding.tooltip) for binding in view.own_keys()
            ],
            "Actions": actions,
            "Everywhere": _EVERYWHERE,
        }
        self.push_screen(Help(view.TAB, view.ABOUT, sections))

    @work
    async def action_palette(self) -> None:
        view, subject = self.view, self.subject()
        entries: dict[str, tuple[str, Callable[[], object]]] = {
            command.help: (command.keys, partial(self.action_command, command.keys))
            for command in BY_KEYS.values()
            if command.need.met(subject) and not self.backend.read_only
        }
        for key in view.own_keys():
            run: Callable[[], object] = partial(self.call_later, view.run_action, key.action)
            entries[key.tooltip] = key.key_display or key.key, run
        for number, tab in enumerate(TABS, 1):
            entries[f"Go to {tab}"] = str(number), partial(self.action_go, tab)
        entries |= {"Help": ("?", self.action_help), "Quit": ("q", self.action_leave)}
        for status in self.home.statuses:
            entries[f"Source {status.source}"] = status.health, partial(self._jump, status.source)
        if not self.backend.read_only:
            # These come last, so that looking for one tells why it does not apply.
            for command in BY_KEYS.values():
                run = partial(self.action_command, command.keys)
                entries.setdefault(command.help, ("not here", run))
        remarks = {name: remark for name, (remark, _) in entries.items()}
        if picked := await self.push_screen_wait(Picker("Commands", remarks)):
            entries[picked[0]][1]()

    def _jump(self, source: str) -> None:
        self.action_go("Home")
        self.home.select(source)

    @work
    async def action_leave(self) -> None:
        if edits := self.operator.staged_edits:
            ways = {
                "b": "Go back: p previews them",
                "k": "Quit, and keep them for the next time",
                "Q": "Quit, and drop them",
            }
            way = await self.push_screen_wait(
                Menu(f"You have {counted(edits, 'staged edit')}", ways)
            )
            if way not in ("k", "Q"):
                return
            if way == "Q":
                for source in list(self.operator.staged):
                    self.operator.stage(source, None)
        self.exit()

    @work
    async def copy(self, text: str, what: str) -> None:
        in_tmux = await asyncio.to_thread(terminal.copy_through_tmux, text)
        self.copy_to_clipboard(text.encode(errors="backslashreplace").decode())
        # No terminal says whether it took the text, and many ignore the request.
        said = f"Asked your terminal to copy {what}. Not every terminal does: try a paste."
        self.view.say(line(f"Copied {what} to tmux's buffer." if in_tmux else said))

    @work
    async def save(self, name: str, text: str) -> None:
        path = await asyncio.to_thread(terminal.save_export, name, text)
        self.view.say(line(f"Saved {path}"))

    def _fatal_error(self) -> None:
        """End without Textual's traceback, which would print local variables and payloads."""
        self.panic()

    def _handle_exception(self, error: Exception) -> None:
        if isinstance(error, WorkerFailed):
            self.report(error.error)
        else:
            self.crash = self.crash or error
            super()._handle_exception(error)


def _result_message(verdict: Verdict) -> Text:
    if not isinstance(verdict, Outcome):
        staged = "Staged. It joins your next edit, or press p to preview it now."
        return Text(staged if verdict == "stage" else "The staged edits are dropped.")
    if verdict.summary.startswith("acknowledge ") and not verdict.resolved:
        names = verdict.summary.removeprefix("acknowledge ").partition(";")[0]
        return line(
            (f"● You are on {names}.", "green"), " u undoes that." if verdict.commit else ""
        )
    resolved = f" Resolved {', '.join(verdict.resolved)}." if verdict.resolved else ""
    done = f"● Commit {verdict.commit}: " if verdict.commit else "● "
    # The preview has just shown the request, so a long one gives way to its result.
    summary = verdict.summary
    summary = summary if len(summary) <= _LONGEST_SUMMARY else summary.rpartition("; ")[2]
    return line((done, "bold green"), f"{clipped(summary)}.", (resolved, "green"))
