"""Loading a file, as a new batch or in place of one."""

import os
from pathlib import Path

from driftdesk.engine.model.actions import Accept, EditContract
from driftdesk.engine.model.fixes import SetOption
from driftdesk.engine.types import Batch
from driftdesk.engine.views.layout.text import when
from driftdesk.tui.backend import Load
from driftdesk.tui.dialogs.path_picker import PathPicker
from driftdesk.tui.dialogs.preview import Proposal
from driftdesk.tui.flows.operator import Operator, proposing
from driftdesk.tui.subject import Subject


async def load(user: Operator, subject: Subject) -> Proposal:
    source = subject.source
    waiting = {
        _short(path): "not loaded yet"
        for path in await user.read(lambda workspace: workspace.views.waiting_files(source))
    }
    path = await _pick_path(user, source, f"Load which file into {source}?", waiting)
    if old := await user.read(lambda workspace: workspace.views.batch_with_same_name(source, path)):
        ways = {
            "r": f"Replace {old.batch}, which arrived {when(old.arrived_at)} UTC",
            "a": "Add it as a new batch, beside that one",
        }
        if await user.choose(f"{old.batch} is also called {old.name}", ways) == "r":
            return _replacing(old, path)
    return Proposal(f"{source}: load {path.name}", Load(source, path))


async def replace(user: Operator, subject: Subject) -> Proposal:
    old = await user.read(lambda workspace: workspace.batch(subject.batch or ""))
    heading = f"Replace {old.batch}{f' ({old.name})' if old.name else ''} with which file?"
    same = {old.name.rpartition("/")[2]: "the same name"} if old.name else {}
    return _replacing(old, await _pick_path(user, old.source, heading, same))


async def add_or_replace(user: Operator, held: Batch) -> Proposal:
    """Ask a held batch's question, for this batch or for good."""
    assert held.question is not None
    source, name, old = held.source, held.batch, held.question.batch
    ways = {
        "a": f"Add {name} beside {old}",
        "r": f"Replace {old} with {name}",
        "A": "Always add: write that into the contract",
    }
    if held.question.contract_can_replace:
        ways["R"] = "Always replace: write that into the contract"
    way = await user.choose("Add or replace?", ways)
    if way in ("a", "r"):
        action = Accept(source=source, batches=[name], replaces=old if way == "r" else None)
        return Proposal(f"{source}: {ways[way][0].lower()}{ways[way][1:]}", action)
    edit = SetOption(setting="redelivery", value="new" if way == "A" else "replace")
    return proposing(EditContract(source=source, edits=[edit], replay=True))


def _replacing(old: Batch, path: Path) -> Proposal:
    title = f"{old.source}: replace {old.batch} with {_short(path)}"
    return Proposal(title, Load(old.source, path, old))


async def _pick_path(user: Operator, source: str, heading: str, suggested: dict[str, str]) -> Path:
    """Ask for a path, starting in the folder of the source's last one."""
    waiting = any(map(os.path.dirname, suggested))
    start = "" if waiting else user.last_folders.get(source, "")
    (typed,) = await user.ask(PathPicker(heading, suggested, start))
    user.last_folders[source] = "".join(typed.rstrip("/").rpartition("/")[:2])
    return Path(os.path.expanduser(typed))  # noqa: PTH111  # An unknown ~user is only a bad path.


def _short(path: Path) -> str:
    return min(str(path), os.path.relpath(path), key=len)
