"""What the fault tests run in child processes."""

import os
import signal
import sys
import tempfile
from itertools import count
from pathlib import Path

from driftdesk import DriftdeskError
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.warehouse import Warehouse
from driftdesk.engine.model.actions import EditContract, Selection, Undo
from driftdesk.engine.model.fixes import Approve, Fix
from driftdesk.engine.system import sql
from driftdesk.engine.views.rows import reason_groups
from support import CONTRACT, write_contract

GROUP = 60_000


def approval(value, replay):
    fix = Fix(edits=[Approve(field="currency", values=[value])])
    return EditContract(source="orders", edits=fix.edits, replay=replay)


def approve(root, value):
    Workspace(root).approve("orders", "currency", [value])


ACTIONS = {
    "ingest": lambda root, file: Workspace(root).ingest("orders", file),
    "approve and replay": lambda root, _: Workspace(root).perform(approval("CAD", replay=True)),
    "replay": lambda root, _: Workspace(root).replay("orders"),
    "undo": lambda root, _: Workspace(root).perform(Undo(commit=3)),
}


def perform(action, root, file):
    ACTIONS[action](root, file)


def killed_at(point, action, root, file):
    """Run the action, and die at the given one of the points where it changes the disk."""
    points = count(1)

    def fatal(function):
        def call(*arguments, **options):
            if next(points) == point:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)

        return call

    os.fsync, os.replace = fatal(os.fsync), fatal(os.replace)
    Commit.finish, Warehouse.announce = fatal(Commit.finish), fatal(Warehouse.announce)
    perform(action, root, file)


def watch_like_a_console(root):
    workspace = Workspace(root)
    for _ in range(15):
        rows = workspace.status()[0].rows
        assert rows.read == rows.landed + rows.quarantined + rows.held + rows.discarded
        workspace.view(reason_groups, "orders", Selection())


def as_user(user, groups, action, root, file):
    steps = ACTIONS | {
        "create": lambda root, _: write_contract(Workspace.create(root), CONTRACT).chmod(0o660),
        "check": lambda root, file: Workspace(root).check("orders", file),
    }
    # A rehearsal loads every module now: the other user may not be able to read Python's own.
    with tempfile.TemporaryDirectory() as folder:
        for step in ("create", "ingest", "approve and replay"):
            steps[step](Path(folder), file)
    sql._instances.clear()
    os.setgroups(groups)
    os.setgid(user)
    os.setuid(user)
    os.umask(0o022)
    try:
        steps[action](root, file)
    except DriftdeskError as error:
        sys.exit(error.exit_code)
