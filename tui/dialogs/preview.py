"""The step before every write: what the real gate says would happen, and `y` to go ahead."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from rich.text import Text
from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message

from driftdesk.engine.model.actions import EditContract, Outcome, RepairRows
from driftdesk.engine.model.errors import StalePreview, WorkspaceBusy
from driftdesk.engine.types import Compared, Context
from driftdesk.engine.views.layout.text import when
from driftdesk.tui.backend import Backend, Load, Request
from driftdesk.tui.dialogs.dialog import Dialog
from driftdesk.tui.dialogs.picker import Picker
from driftdesk.tui.drawing.outcome import outcome_card
from driftdesk.tui.drawing.words import BAD, DIM, clipped, facts, hanging, line
from driftdesk.tui.widgets.pane import Pane

# Longer than the pause before a held key starts to repeat.
_REPEAT_SECONDS = 0.7
_MOST_HINT_LINES = 2


@dataclass(frozen=True)
class Proposal:
    """A request that is ready for its preview."""

    title: str
    request: Request
    why: str | None = None
    alone: "Proposal | None" = None
    """The selected incident's own fix, where this one has those of others too."""
    has_alternatives: bool = False
    """Whether the flow has other fixes to offer if this one is declined."""
    cautions: Sequence[str] = ()
    """What it does besides what was asked for."""


Verdict = Outcome | Literal["stage", "unstage", "edit", "alternatives"]


class _Abandoned(Exception):
    """Ends the work on a preview that nobody is waiting for."""


class Preview(Dialog[Verdict]):
    """Shows what a proposal would do, and commits it on `y`."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "confirm"),
        Binding("n", "cancel"),
        Binding("w", "why"),
        Binding("o", "flip('onward')"),
        Binding("r", "flip('replay')"),
        Binding("l", "flip('landed')"),
        Binding("f", "leave('alternatives')"),
        Binding("i", "alone"),
        Binding("s", "leave('stage')"),
        Binding("x", "leave('unstage')"),
        Binding("E", "leave('edit')"),
        Binding("t", "retry"),
    ]

    @dataclass
    class Advanced(Message):
        share: float

    def __init__(self, backend: Backend, proposal: Proposal, *, staged: int = 0) -> None:
        super().__init__("Preview: nothing is written until you press y")
        self.backend, self.proposal, self.staged = backend, proposal, staged
        self.pane = Pane(classes=None)
        self.outcome: Outcome | None = None
        self.context: Context | None = None
        self.compared: Compared | None = None
        self.committing = False
        self._progress = self._problem = self._warning = ""
        self._attempt = 0
        self._last_y: float | None = None
        self._repeated = False

    def body(self) -> ComposeResult:
        yield self.pane

    def on_mount(self) -> None:
        self.action_retry()

    def on_unmount(self) -> None:
        self._attempt += 1

    def on_resize(self) -> None:
        self._show()

    def on_key(self, event: events.Key) -> None:
        since = event.time - self._last_y if self._last_y else _REPEAT_SECONDS
        self._repeated = since < _REPEAT_SECONDS
        self._last_y = event.time if event.key == "y" else None

    def on_preview_advanced(self, message: Advanced) -> None:
        if self._progress:
            self._progress = f"{self._progress.partition('…')[0]}… {message.share:.0%}"
            self._show()

    def _offered(self) -> dict[str, str]:
        """Name the keys that apply now, each with what it does."""
        if self.committing:
            return {}
        request, keys = self.proposal.request, {}
        if self.outcome and self.outcome.changed:
            keys["y"] = "confirm"
        if self._problem:
            keys["t"] = "try again"
        if self.proposal.has_alternatives:
            keys["f"] = "other fixes"
        # A monitored table's later batches land before a repair could reach them.
        monitored = self.outcome and self.outcome.sql
        if isinstance(request, RepairRows) and not monitored:
            keys["o"] = "not later batches" if request.onward else "later batches too"
        if isinstance(request, EditContract):
            if request.text is not None:
                keys["E"] = "edit again"
            keys["l"] = "not landed rows" if request.landed else "landed rows too"
            keys["r"] = "no replay" if request.replay else "replay too"
            if request.text is None and not self._problem:
                keys["s"] = "stage for later"
        if self.proposal.alone:
            keys["i"] = "its fix only"
        if self.staged:
            keys["x"] = "drop staged"
        return keys | {"w": "say why"}

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        keys = {"confirm": "y", "why": "w", "retry": "t", "onward": "o", "replay": "r"}
        keys |= {"stage": "s", "unstage": "x", "edit": "E", "landed": "l", "alone": "i"}
        keys |= {"alternatives": "f"}
        key = keys.get(str(parameters[0]) if parameters else action)
        return key in self._offered() if key else not self.committing

    def action_retry(self) -> None:
        self._attempt += 1
        self.outcome, self._problem, self._progress = None, "", "Trying it out…"
        self._show()
        self._preview(self._attempt)

    @work
    async def _preview(self, attempt: int) -> None:
        def advance(share: float) -> None:
            if attempt != self._attempt:
                raise _Abandoned
            self.post_message(self.Advanced(share))

        request, read = self.proposal.request, self.backend.read
        outcome, context, compared, problem = None, None, None, ""
        try:
            previewed = await self.backend.preview(request, self.proposal.why, advance)
            context = await read(lambda workspace: workspace.views.context_of(previewed))
            if isinstance(request, Load) and request.replaces:
                batch, path = request.replaces.batch, request.path
                compared = await read(
                    lambda workspace: workspace.views.compare_with_file(batch, path)
                )
            outcome = previewed
        except _Abandoned:
            return
        except Exception as error:
            problem = self.desk.explain(error)
        if attempt == self._attempt:
            self.context, self.compared = context, compared
            self.outcome, self._problem, self._progress = outcome, problem, ""
            self._show()

    def action_confirm(self) -> None:
        if self._repeated:
            self._warning = self._warning or "A repeated y does not confirm. Pause, then press it."
        elif self.outcome:
            self.committing, self._progress, self._warning = True, "Committing…", ""
            self._commit(self.outcome)
        self._show()

    @work
    async def _commit(self, previewed: Outcome) -> None:
        def advance(share: float) -> None:
            self.post_message(self.Advanced(share))

        request, why = self.proposal.request, self.proposal.why
        try:
            self.answer(await self.backend.perform(request, why, previewed, advance))
        except StalePreview as error:
            cause = str(error).removesuffix(" Preview it again.")
            self.committing, self._warning = False, f"Nothing was written: {cause} Check it again."
            self.action_retry()
        except Exception as error:
            self.committing, self._progress = False, ""
            self._problem = self.desk.explain(error)
            self.outcome = self.outcome if isinstance(error, WorkspaceBusy) else None
            self._show()

    def action_flip(self, setting: str) -> None:
        request = self.proposal.request
        assert isinstance(request, EditContract | RepairRows)
        changed = request.model_copy(update={setting: not getattr(request, setting)})
        self.proposal = replace(self.proposal, request=changed)
        self.action_retry()

    def action_alone(self) -> None:
        alone = self.proposal.alone
        assert alone
        self.proposal = replace(self.proposal, title=alone.title, request=alone.request, alone=None)
        self.action_retry()

    def action_why(self) -> None:
        def keep(typed: list[str] | None) -> None:
            if typed and typed[0].strip():
                self.proposal = replace(self.proposal, why=typed[0].strip())
                self._show()

        self.app.push_screen(
            Picker("Why? For the log and the next shift", text=self.proposal.why or ""), keep
        )

    def action_leave(self, verdict: Verdict) -> None:
        self.answer(verdict)

    def _show(self) -> None:
        self.pane.show(self._draw)
        width = self.pane.content_size.width or 72
        hints, pinned = [*self._offered().items()], [("esc", "cancel")]
        self.hints.show(hints, [] if self.committing else pinned)
        self.hints.styles.height = hint_lines = len(self.hints.paint(width, _MOST_HINT_LINES))
        needed, room = len(self.pane.lines(width)), self.app.size.height - 4 - hint_lines
        self.pane.styles.height = max(min(needed, room), 4)
        self.query_one("#frame").border_subtitle = "↓ more" if needed > room else ""

    def _draw(self, width: int) -> list[Text]:
        lines = [line((clipped(self.proposal.title, 600), "bold"))]
        lines += facts([*self._settings(), ("why", self.proposal.why)], width)
        lines.append(Text())
        remarks = [("▲ ", self._warning, "yellow"), ("■ ", self._problem, BAD)]
        remarks += [("▲ ", clipped(caution), "bold yellow") for caution in self.proposal.cautions]
        for glyph, said, style in remarks:
            if said:
                lines += [*hanging(Text(glyph, style), line((said, style)), width), Text()]
        if self._progress:
            return [*lines, Text(self._progress, DIM)]
        if not (self.outcome and self.context):
            return lines
        return lines + outcome_card(
            self.outcome, self.context, self.compared, self._touched(), width
        )

    def _touched(self) -> list[str]:
        request = self.proposal.request
        edits = request.edits if isinstance(request, EditContract | RepairRows) else []
        repairs = request.steps if isinstance(request, RepairRows) else []
        return [name for step in (*repairs, *edits) if (name := getattr(step, "field", None))]

    def _settings(self) -> list[tuple[str, str]]:
        request = self.proposal.request
        settings = [("staged", f"{self.staged} of these edits" if self.staged else "")]
        if self.proposal.alone:
            settings.append(("includes", "the fixes of other incidents: i leaves those out"))
        if isinstance(request, RepairRows):
            first, more = next(iter(request.repairs)), len(request.repairs) - 1
            named = f"{first} and {more} more" if more else first
            onward = f"{first} and every later batch"
            settings.append(("for", onward if request.onward else f"only {named}"))
        if isinstance(request, EditContract) and request.landed:
            since = f", from {when(request.since)} UTC on" if request.since else ""
            settings.append(("for", f"landed rows too{since}"))
        elif isinstance(request, EditContract) and {"adopt", "map"} & {e.op for e in request.edits}:
            settings.append(("for", "waiting and future rows: l adds those that have landed"))
        if isinstance(request, EditContract) and not request.replay:
            settings.append(("replay", "no: rows stay where they are"))
        return settings
