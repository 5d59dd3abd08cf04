"""The step before every write: what the real gate says would happen, and `y` to go ahead."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from rich.text import Text
from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message

from driftdesk.engine.model.actions import EditContract, Outcome, RepairRows
from driftdesk.engine.model.errors import DriftdeskError, StalePreview, WorkspaceBusy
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


@dataclass(frozen=True)
class Proposal:
    """A request that is ready for its preview."""

    title: str
    request: Request
    why: str | None = None
    alone: "Proposal | None" = None
    """The selected incident's own fix, where this one has those of others too."""


Verdict = Outcome | Literal["stage", "unstage", "edit"]


class _Abandoned(Exception):
    """Ends the work on a preview that nobody is waiting for."""


class Preview(Dialog[Verdict]):
    """Shows what a proposal would do, and commits it on `y`."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "confirm"),
        Binding("n", "cancel"),
        Binding("w", "why"),
        Binding("o", "flip('onward')"),
        Binding("l", "flip('replay')"),
        Binding("L", "flip('landed')"),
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
        if isinstance(request, RepairRows):
            keys["o"] = "these only" if request.onward else "later batches too"
        if isinstance(request, EditContract):
            if request.text is not None:
                keys["E"] = "edit again"
            keys["L"] = "not landed" if request.landed else "landed too"
            keys["l"] = "edit only" if request.replay else "replay too"
            if request.text is None and not self._problem:
                keys["s"] = "stage"
        if self.proposal.alone:
            keys["i"] = "its fix only"
        if self.staged:
            keys["x"] = "drop staged"
        return keys | {"w": "why"}

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        keys = {"confirm": "y", "why": "w", "retry": "t", "onward": "o", "replay": "l"}
        keys |= {"stage": "s", "unstage": "x", "edit": "E", "landed": "L", "alone": "i"}
        key = keys.get(str(parameters[0]) if parameters else action)
        return key in self._offered() if key else not self.committing

    def action_retry(self) -> None:
        self._attempt += 1
        self.outcome, self._problem, self._progress = None, "", "Running the gate…"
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
        except DriftdeskError as error:
            problem = str(error)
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
        except DriftdeskError as error:
            self.committing, self._progress, self._problem = False, "", str(error)
            self.outcome = self.outcome if isinstance(error, WorkspaceBusy) else None
            self._show()

    def action_flip(self, setting: str) -> None:
        request = self.proposal.request
        assert isinstance(request, EditContract | RepairRows)
        changed = request.model_copy(update={setting: not getattr(request, setting)})
        self.proposal = replace(self.proposal, request=changed)
        self.action_retry()

    def action_alone(self) -> None:
        assert self.proposal.alone
        self.proposal = replace(self.proposal.alone, why=self.proposal.why)
        self.action_retry()

    def action_why(self) -> None:
        def keep(typed: list[str] | None) -> None:
            if typed and typed[0].strip():
                self.proposal = replace(self.proposal, why=typed[0].strip())
                self._show()

        self.app.push_screen(Picker("Why? For the audit log", text=self.proposal.why or ""), keep)

    def action_leave(self, verdict: Verdict) -> None:
        self.answer(verdict)

    def _show(self) -> None:
        self.pane.show(self._draw)
        width, room = self.pane.content_size.width or 72, self.app.size.height - 5
        needed = len(self.pane.lines(width))
        self.pane.styles.height = max(min(needed, room), 6)
        hints = [*self._offered().items()]
        if needed > room:
            hints.insert(1, ("↓", "more"))
        self.hints.show(hints, [] if self.committing else [("esc", "cancel")])

    def _draw(self, width: int) -> list[Text]:
        lines = [line((clipped(self.proposal.title, 600), "bold"))]
        lines += facts([*self._settings(), ("why", self.proposal.why)], width)
        lines.append(Text())
        for glyph, said, style in (("▲ ", self._warning, "yellow"), ("■ ", self._problem, BAD)):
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
            these = f"{named}, and no batch still to come"
            settings.append(("for", f"{first} and every later batch" if request.onward else these))
        if isinstance(request, EditContract) and request.landed:
            since = f" that arrived from {when(request.since)} UTC on" if request.since else ""
            settings.append(("for", f"landed rows{since} too"))
        elif isinstance(request, EditContract) and {"adopt", "map"} & {e.op for e in request.edits}:
            settings.append(("for", "no row that has landed: L reaches those too"))
        if isinstance(request, EditContract) and not request.replay:
            settings.append(("replay", "no: rows stay where they are"))
        return settings
