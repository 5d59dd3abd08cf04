"""The person at the console, as a flow sees them: someone to ask, and to show a preview."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from textual.app import App

from driftdesk.engine.model.actions import EditContract, Outcome, RepairRows, Replay
from driftdesk.engine.model.fixes import Edit, Fix
from driftdesk.tui.backend import Backend
from driftdesk.tui.dialogs.dialog import Dialog
from driftdesk.tui.dialogs.menu import Menu
from driftdesk.tui.dialogs.picker import Picker
from driftdesk.tui.dialogs.preview import Preview, Proposal, Verdict

Answer = TypeVar("Answer")


class Cancelled(Exception):
    """They pressed escape. Any text is worth telling them."""


class Operator:
    def __init__(self, app: App[None], backend: Backend) -> None:
        self.app = app
        self.read, self.view = backend.read, backend.view
        self.staged: dict[str, list[Edit]] = {}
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
        return (await self.ask(Picker(heading, options, free=free or not options)))[0]

    async def type(self, heading: str, hint: str = "", text: str = "") -> str:
        return (await self.ask(Picker(heading, hint=hint, text=text)))[0].strip()

    async def insist(self, heading: str, hint: str = "", text: str = "") -> str:
        while not (typed := await self.type(heading, hint, text)):
            hint = "this cannot be empty: type something, or press esc"
        return typed

    async def review(self, proposal: Proposal) -> Verdict:
        """Preview it together with what is staged. An Outcome means that it was committed."""
        request = proposal.request
        waiting: list[Edit] = []
        if isinstance(request, Replay) and request == Replay(source=request.source):
            if request.source in self.staged:
                request = EditContract(source=request.source, replay=True)
        elif not isinstance(request, EditContract | RepairRows) or not request.edits:
            return await self.ask(Preview(self._backend, proposal))
        if not isinstance(request, Replay) and (waiting := self.staged.get(request.source, [])):
            request = request.but(edits=[*waiting, *(e for e in request.edits if e not in waiting)])
            proposal = replace(proposing(request), why=proposal.why)
        verdict = await self.ask(Preview(self._backend, proposal, staged=len(waiting)))
        if verdict == "stage" and isinstance(request, EditContract):
            self.staged[request.source] = request.edits
        elif waiting and (verdict == "unstage" or isinstance(verdict, Outcome)):
            del self.staged[request.source]
        return verdict


def proposing(action: EditContract | RepairRows) -> Proposal:
    fix = Fix(edits=action.edits, repairs=action.steps if isinstance(action, RepairRows) else [])
    return Proposal(f"{action.source}: {fix.describe()}", action)
