"""Editing a contract's text in $EDITOR."""

import asyncio
from contextlib import nullcontext
from pathlib import Path

from driftdesk.engine.model.actions import EditContract, Outcome
from driftdesk.engine.model.errors import ContractError, DriftdeskError
from driftdesk.engine.views import lookup
from driftdesk.tui.dialogs.preview import Proposal
from driftdesk.tui.flows.operator import Cancelled, Operator
from driftdesk.tui.subject import Subject
from driftdesk.tui.terminal import run_editor, write_draft


async def edit_text(user: Operator, subject: Subject) -> Outcome:
    source = subject.source
    try:
        document = await user.view(lookup.contract, source)
    except ContractError:
        # No gate runs under a broken contract, so there is nothing to preview against.
        _in_editor(user, await user.view(lookup.contract_path, source))
        await user.view(lookup.contract, source)
        raise Cancelled(f"The contract of {source} is sound again.") from None
    draft = await asyncio.to_thread(write_draft, source, document.text)
    while (text := _in_editor(user, draft)) != document.text:
        action = EditContract(source=source, text=text, based_on=document.hash, replay=True)
        try:
            verdict = await user.review(Proposal(f"{source}: save the edited contract", action))
        except Cancelled:
            raise Cancelled(f"Nothing was written. Your text is in {draft}.") from None
        if isinstance(verdict, Outcome):
            await asyncio.to_thread(draft.unlink, missing_ok=True)
            return verdict
    await asyncio.to_thread(draft.unlink, missing_ok=True)
    raise Cancelled("The contract is as it was.")


def _in_editor(user: Operator, path: Path) -> str:
    with nullcontext() if user.app.is_headless else user.app.suspend():
        try:
            return run_editor(path)
        except DriftdeskError as error:
            failure = error  # An exception through `suspend` would leave the console suspended.
    raise failure
