"""The person at the console, as a flow sees them: someone to ask, and to show a preview."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from textual.app import App

from driftdesk.engine import Edit, Fix, Outcome, Replay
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
        self.read = backend.read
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
        if not isinstance(request, Replay):
            return await self.ask(Preview(self._backend, proposal))
        joins = request.text is None and (
            request.fix.edits or request == Replay(source=request.source)
        )
        waiting = self.staged.get(request.source, []) if joins else []
        if waiting:
            edits = [*waiting, *(edit for edit in request.fix.edits if edit not in waiting)]
            fix = Fix(edits=edits, repairs=request.fix.repairs)
            request = request.model_copy(update={"fix": fix})
            proposal = replace(proposal, title=titled(request), request=request)
        verdict = await self.ask(Preview(self._backend, proposal, staged=len(waiting)))
        if verdict == "stage":
            self.staged[request.source] = request.fix.edits
        elif waiting and (verdict == "unstage" or isinstance(verdict, Outcome)):
            del self.staged[request.source]
        return verdict


def titled(action: Replay) -> str:
    return f"{action.source}: {action.fix.describe()}"


def proposing(action: Replay) -> Proposal:
    return Proposal(titled(action), action)
