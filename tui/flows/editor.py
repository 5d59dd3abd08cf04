"""Editing a contract's text in $EDITOR."""

import asyncio
from contextlib import nullcontext
from pathlib import Path

from driftdesk.engine.model.actions import EditContract, Outcome
from driftdesk.engine.model.errors import ContractError, DriftdeskError
from driftdesk.engine.types import Document
from driftdesk.tui.dialogs.preview import Proposal
from driftdesk.tui.flows.operator import Cancelled, Operator
from driftdesk.tui.subject import Subject
from driftdesk.tui.terminal import run_editor


async def edit_text(user: Operator, subject: Subject) -> Outcome:
    """Open the contract in the editor, and preview the result until it is saved or left."""
    source = subject.source
    try:
        document = await user.read(lambda workspace: workspace.contract(source))
    except ContractError:
        # No gate runs under a broken contract, so there is nothing to preview against.
        _in_editor(user, await user.read(lambda workspace: workspace.contract_path(source)))
        await user.read(lambda workspace: workspace.contract(source))
        raise Cancelled(f"The contract of {source} is valid again.") from None
    draft = await _draft(user, source, document)
    while (text := _in_editor(user, draft)) != document.text:
        action = EditContract(source=source, text=text, based_on=document.hash, replay=True)
        try:
            verdict = await user.review(Proposal(f"{source}: save the edited contract", action))
        except Cancelled:
            raise Cancelled("Nothing was written. E offers your text again.") from None
        if isinstance(verdict, Outcome):
            await asyncio.to_thread(draft.unlink, missing_ok=True)
            return verdict
    await asyncio.to_thread(draft.unlink, missing_ok=True)
    raise Cancelled("The contract is as it was.")


async def _draft(user: Operator, source: str, document: Document) -> Path:
    if left := (await asyncio.to_thread(user.memory.drafts)).get(source):
        outdated = "" if document.hash in left.name else ", though the contract has changed since"
        ways = {"c": f"Continue with it{outdated}", "n": "Drop it, and start from the contract"}
        if await user.choose(f"You left unsaved text for {source}", ways) == "c":
            return left
        await asyncio.to_thread(left.unlink, missing_ok=True)
    return await asyncio.to_thread(user.memory.new_draft, source, document.hash, document.text)


def _in_editor(user: Operator, path: Path) -> str:
    with nullcontext() if user.app.is_headless else user.app.suspend():
        try:
            return run_editor(path)
        except DriftdeskError as error:
            failure = error  # An exception through `suspend` would leave the console suspended.
    raise failure
