"""What every full screen shares: its bars, its keys, and fetching without ever blocking."""

import time
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.screen import Screen
from textual.widget import Widget

from driftdesk.engine.api import InternalWorkspace
from driftdesk.engine.model.errors import DriftdeskError, WorkspaceBusy
from driftdesk.tui.commands import BY_KEYS, COMMANDS
from driftdesk.tui.dialogs.filter_line import FilterLine
from driftdesk.tui.drawing.words import BAD, line
from driftdesk.tui.failures import Resilient
from driftdesk.tui.subject import Subject
from driftdesk.tui.widgets.bars import TABS, Hint, KeyBar, Notice, TabBar
from driftdesk.tui.widgets.canvas import Canvas

Answer = TypeVar("Answer")
WIDE = 132
# Ages move on, and a contract can be edited by hand, with no commit to announce either.
_REFRESH_SECONDS = 15


class View(Screen[None], Resilient):
    """The base of every full screen."""

    TAB: ClassVar[str]
    FOOTER: ClassVar[tuple[str, ...]]
    """Keys for the footer, most useful first. Each shows only while it applies."""
    ABOUT: ClassVar[str]
    AGES: ClassVar[bool] = True
    """Whether what it shows can change without a commit."""
    ALLOW_IN_MAXIMIZED_VIEW = "TabBar, KeyBar, Notice"
    ESCAPE_TO_MINIMIZE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (WIDE, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back"),
        Binding("q", "app.leave"),
        Binding("z", "zoom", "zoom", tooltip="Give the panel the whole screen, or put it back"),
        Binding("C", "app.compare", "compare", tooltip="Compare the batch with another"),
        Binding("H", "app.handover", "hand over", tooltip="Hand over: a page for the next shift"),
        Binding("question_mark", "app.help"),
        Binding("colon,ctrl+p", "app.palette"),
        *(
            Binding(str(number), f"app.go('{tab}')", priority=True)
            for number, tab in enumerate(TABS, 1)
        ),
        *(Binding(command.keys, f"app.command('{command.keys}')") for command in COMMANDS),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.search = ""
        self.answered = False
        """Whether its queries have come back, since it was opened or an action was taken."""
        self._tabs, self._keys = TabBar(self.TAB), KeyBar()
        self._message, self._trouble = Notice("message"), Notice("trouble")
        self._wanted: dict[
            str, tuple[Callable[[InternalWorkspace], Any], Callable[[Any], None]]
        ] = {}
        self._markers: dict[str, str | None] = {}
        self._troubles: dict[str, Text] = {}
        self._loaded_at = 0.0

    @property
    def wide(self) -> bool:
        return self.app.size.width >= WIDE

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def load(self) -> None:
        """Fetch all that the screen shows."""
        raise NotImplementedError

    def subject(self) -> Subject:
        raise NotImplementedError

    def committed(self) -> None:
        """An action taken from this screen has been written."""

    def compose(self) -> ComposeResult:
        yield self._tabs
        yield self._trouble
        with Container(id="body"):
            yield from self.body()
        yield self._message
        yield self._keys

    def on_mount(self) -> None:
        self.reload()
        self.update_bars()

    def on_screen_resume(self) -> None:
        self.desk.poll()
        self.update_bars()

    def on_screen_suspend(self) -> None:
        self._keys.show([])  # Under a dialog, these keys do not apply.
        self.update_bars()

    def clear_message(self) -> None:
        if self._message.text:
            self.say(Text())

    def on_descendant_focus(self) -> None:
        if self.maximized and self.maximized is not (panel := self.zoomable()) and panel:
            self.maximize(panel, container=False)
        self.update_bars()

    def say(self, message: Text) -> None:
        """Show a message until the next key."""
        self._message.show(message)

    def greet(self, message: Text) -> None:
        """Show a message, unless a more pressing one is showing."""
        if not self._message.text:
            self.say(message)

    def zoomable(self) -> Widget | None:
        return self.focused

    def action_zoom(self) -> None:
        if self.maximized:
            self.minimize()
        elif panel := self.zoomable():
            self.maximize(panel, container=False)

    def action_back(self) -> None:
        if self.maximized:
            self.minimize()
        else:
            self.go_back()

    def go_back(self) -> None:
        if self.search:
            self.search = ""
            self.searched()
        elif len(self.app.screen_stack) > 2 and self.is_active:
            self.app.pop_screen()

    async def action_search(self) -> None:
        def apply(typed: str) -> None:
            self.search = typed
            self.searched()

        await self.app.push_screen(
            FilterLine("search", self.search, "any text, in any case", apply)
        )

    def searched(self) -> None:
        self.reload()

    def matches(self, *texts: str) -> bool:
        return any(self.search.casefold() in text.casefold() for text in texts)

    @property
    def search_note(self) -> str:
        return f" · matching '{self.search}' (esc clears)" if self.search else ""

    def fetch(
        self,
        topic: str,
        query: Callable[[InternalWorkspace], Answer],
        show: Callable[[Answer], None],
        panel: Canvas | None = None,
    ) -> None:
        """Run a query on a thread, and `show` its answer.

        One query of a topic runs at a time, and only the answer to the latest is shown. If it
        fails, the error takes the place of the `panel` that it was for, or else a line at the top.
        """
        running = topic in self._wanted
        self._wanted[topic] = query, show
        if not running:
            self.run_worker(self._fetch(topic, panel))

    async def _fetch(self, topic: str, panel: Canvas | None) -> None:
        read = self.desk.backend.read
        while wanted := self._wanted[topic]:
            marker, failure = None, None
            try:
                marker = await read(lambda workspace: workspace.views.marker())
                answer = await read(wanted[0])
            except Exception as error:
                failure = error
            if self._wanted[topic] is wanted:
                break
        del self._wanted[topic]
        self.answered = self.answered or not self._wanted
        # A busy warehouse or a missing file can come right with no commit, so ask again soon.
        self._markers[topic] = None if isinstance(failure, DriftdeskError) else marker
        if not failure:
            try:
                wanted[1](answer)
            except Exception as error:
                failure = error
        self._show_failure(topic, panel, failure)
        self.update_bars()

    def _show_failure(self, topic: str, panel: Canvas | None, failure: Exception | None) -> None:
        """Show why a topic's query failed, or with None take that away again."""
        self._troubles.pop(topic, None)
        if isinstance(failure, WorkspaceBusy):  # The panel keeps its last state.
            cause = str(failure).rpartition(". ")[0]
            said = f"▲ Busy: {cause}. The screen will catch up by itself."
            self._troubles[topic] = line((said, "yellow"))
        elif panel:
            panel.show_problem(self.desk.explain(failure) if failure else None)
        elif failure:
            self._troubles[topic] = line((f"■ {self.desk.explain(failure)}", BAD))
        if (trouble := next(iter(self._troubles.values()), Text())) != self._trouble.text:
            self._trouble.show(trouble)

    @property
    def fetching(self) -> bool:
        return bool(self._wanted)

    def reload(self) -> None:
        self._loaded_at, self._markers, self._troubles = time.monotonic(), {}, {}
        self.load()

    def reload_if_stale(self, marker: str) -> None:
        old = self.AGES and time.monotonic() - self._loaded_at > _REFRESH_SECONDS
        if not self.fetching and (old or any(seen != marker for seen in self._markers.values())):
            self.reload()

    def own_keys(self) -> list[Binding]:
        """List this screen's described bindings that apply now, one for each action."""
        found = {
            active.binding.action: active.binding
            for active in reversed(self.active_bindings.values())
            if active.binding.tooltip and active.node is self
        }
        return [*reversed(found.values())]

    def update_bars(self) -> None:
        subject, read_only = self.desk.subject(self), self.desk.backend.read_only
        labels = {
            binding.key_display or binding.key: binding.description for binding in self.own_keys()
        }
        for key in self.FOOTER:
            if key in BY_KEYS and not read_only and BY_KEYS[key].need.met(subject):
                labels[key] = BY_KEYS[key].label
        hints = [(key, labels[key]) for key in self.FOOTER if labels.get(key)]
        staged = self.desk.operator.staged
        if subject.source in staged:
            hints.insert(0, ("p", "preview staged"))
        leave: Hint = ("q", "quit") if self.TAB == "Home" else ("esc", "back")
        pinned = [("?", "help"), leave]
        if self.wide:
            pinned.insert(0, (":", "commands"))
        if self.is_active:
            self._keys.show(hints, pinned)
        edits = self.desk.operator.staged_edits
        badge = "read-only" if read_only else f"{edits} staged" if edits else ""
        badge = "working…" if self.desk.acting and self.is_active else badge
        self._tabs.show(line((badge, "bold yellow")) if badge else self.desk.workspace_badge())


def described(
    keys: str, action: str, label: str, help: str, shown: str | None = None, *, typing: bool = False
) -> Binding:
    """Make a binding for the footer, the help and the command palette.

    One that leads to `typing` is dealt with before the next key is read. On a slow link, the first
    letters would otherwise be taken for commands.
    """
    return Binding(keys, action, label, key_display=shown, tooltip=help, priority=typing)


WRITE_UP = described("w", "app.write_up", "write up", "Write the incident up, as Markdown")
SEARCH = described("slash", "search", "search", "Search", "/", typing=True)
