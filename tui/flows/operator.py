"""The person at the console, as a flow sees them: someone to ask, and to show a preview."""

from collections.abc import Awaitable, Callable, Mapping, Set
from dataclasses import replace
from typing import TypeVar

from textual.app import App

from driftdesk.engine.model.actions import Action, EditContract, Outcome, RepairRows, Replay
from driftdesk.engine.model.fixes import Fix
from driftdesk.engine.model.sentence import sentence
from driftdesk.engine.model.wording import quoted
from driftdesk.engine.types import mask_text
from driftdesk.tui.backend import Backend
from driftdesk.tui.dialogs.dialog import Dialog
from driftdesk.tui.dialogs.menu import Menu
from driftdesk.tui.dialogs.picker import Picker
from driftdesk.tui.dialogs.preview import Preview, Proposal, Verdict
from driftdesk.tui.memory import Memory
from driftdesk.tui.subject import Subject

Answer = TypeVar("Answer")
Flow = Callable[["Operator", Subject], Awaitable[Proposal | Verdict]]
"""Asks its questions, and returns a proposal to preview, or the verdict on one that it showed."""


class Cancelled(Exception):
    """The person pressed escape. Any message is shown to them."""


class Operator:
    """Asks the person questions, shows them previews, and keeps their staged edits."""

    def __init__(self, app: App[None], backend: Backend) -> None:
        self.app = app
        self.read = backend.read
        self.memory = Memory(backend.root, backend.user)
        self.last_folders: dict[str, str] = {}
        self.unsaved_notes: dict[str, str] = {}
        """By incident, a note that could not be written, to offer again."""
        self.staged = {} if backend.read_only else self.memory.staged()
        """By source, edits that wait to go into one version with the next."""
        self._backend = backend

    async def ask(self, dialog: Dialog[Answer]) -> Answer:
        answer = await self.app.push_screen_wait(dialog)
        if answer is None:
            raise Cancelled
        return answer

    async def choose(self, heading: str, alternatives: Mapping[str, str]) -> str:
        return await self.ask(Menu(heading, alternatives))

    async def pick(self, heading: str, options: Mapping[str, str], *, free: bool = False) -> str:
        return (await self.pick_values(heading, options, free=free or not options))[0]

    async def pick_values(
        self, heading: str, options: Mapping[str, str], *, free: bool, many: bool = False
    ) -> list[str]:
        """Ask for values. With `free`, one that is not on offer will do, once it is confirmed."""
        while True:
            picked = await self.ask(Picker(heading, options, free=free, many=many))
            if not (unseen := [value for value in picked if value not in options]):
                return picked
            ways = {"b": "Go back to the list", "u": "Use it anyway"}
            if await self.choose(f"{quoted(unseen, 1)} was not found in the data", ways) == "u":
                return picked

    async def commit(self, action: Action, why: str | None = None) -> Outcome:
        """Carry out, with no preview, an action that changes neither rows nor a contract."""
        return await self._backend.perform(action, why, None, lambda share: None)

    async def ask_text(self, heading: str, hint: str = "", text: str = "") -> str:
        return (await self.ask(Picker(heading, hint=hint, text=text)))[0].strip()

    async def require_text(self, heading: str, hint: str = "", text: str = "") -> str:
        while not (typed := await self.ask_text(heading, hint, text)):
            hint = "this cannot be empty: type something, or press esc"
        return typed

    @property
    def staged_edits(self) -> int:
        return sum(len(action.edits) for action in self.staged.values())

    def stage(self, source: str, edits: EditContract | None) -> None:
        """Keep edits for the source's next version, or with None drop those that are kept."""
        self.memory.keep_staged(source, edits)
        self.staged.pop(source, None)
        if edits:
            self.staged[source] = edits

    async def review(self, proposal: Proposal) -> Verdict:
        """Preview a proposal with the staged edits. An Outcome means that it was committed."""
        request, waiting = proposal.request, None
        if isinstance(request, Replay) and request == Replay(source=request.source):
            request = EditContract(source=request.source, replay=True)
            waiting = self.staged.get(request.source)
        elif isinstance(request, EditContract | RepairRows) and request.edits:
            waiting = self.staged.get(request.source)
        if waiting and isinstance(request, EditContract | RepairRows):
            joined = proposing(_joined(waiting, request))
            proposal = replace(proposal, title=joined.title, request=joined.request, alone=None)
        if isinstance(request := proposal.request, EditContract | RepairRows):
            sensitive = await self.read(
                lambda workspace: workspace.views.sensitive_fields(request.source)
            )
            proposal = _masked(proposal, sensitive)
        preview = Preview(self._backend, proposal, staged=len(waiting.edits) if waiting else 0)
        verdict = await self.ask(preview)
        if verdict == "stage" and isinstance(shown := preview.proposal.request, EditContract):
            self.stage(shown.source, shown)
        elif waiting and (verdict == "unstage" or isinstance(verdict, Outcome)):
            self.stage(waiting.source, None)
        return verdict


def _masked(proposal: Proposal, sensitive: Set[str]) -> Proposal:
    alone = proposal.alone and _masked(proposal.alone, sensitive)
    return replace(proposal, title=mask_text(proposal.title, sensitive), alone=alone)


def _joined(staged: EditContract, action: EditContract | RepairRows) -> EditContract | RepairRows:
    edits = [*staged.edits, *(edit for edit in action.edits if edit not in staged.edits)]
    if isinstance(action, EditContract) and staged.landed:
        return action.but(edits=edits, landed=True, since=None if action.edits else staged.since)
    return action.but(edits=edits)


def proposing(action: EditContract | RepairRows) -> Proposal:
    fix = Fix(edits=action.edits)
    if isinstance(action, RepairRows):
        fix = fix.but(repairs=action.steps, stops=action.stops)
    return Proposal(sentence(f"{action.source}: ", fix.describe()), action)
