"""Store a small workspace in today's format, for later releases to prove that they open it.

Run it once when a format is new, and never again for that format.
"""

import os
import sys
import tarfile
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2]))

from driftdesk import Workspace
from driftdesk.engine import Desk, Discard, Fix, Repair, Replay, Respond, Retract, Selection
from driftdesk.engine.ledger.schema import FORMAT
from support import CONTRACT, orders, write_contract, write_csv, write_jsonl


def build(root, inbox):
    workspace, desk = Workspace.create(root), Desk(root)
    (root / "driftdesk.toml").write_text('wait = 30\n\n[retention]\narchive = "90d"\n')
    workspace.infer("sampled", write_jsonl(inbox / "sample.jsonl", orders(1, 30)))
    write_contract(workspace, CONTRACT + "metrics:\n  revenue: sum(amount) / 100\n")
    batches = [
        orders(1, 20, currency={3: "CAD", 4: "XXX", 5: "MXN"}),
        orders(21, 20),
        [row | {"amount": row["amount"] / 100} for row in orders(41, 20)],
        orders(61, 20, currency=dict.fromkeys(range(61, 71), "MXN")),
    ]
    for day, rows in enumerate(batches):
        at = datetime(2025, 3, 1, tzinfo=UTC) + timedelta(days=day)
        workspace.ingest("orders", write_csv(inbox / f"{day}.csv", rows), at)
    workspace.approve("orders", "currency", ["CAD"], why="launch in Canada")
    workspace.replay("orders", "1")
    desk.perform(Discard(source="orders", selection=Selection(value="XXX")), "a test order")
    to_cents = Fix(repairs=[Repair(op="scale", field="amount", argument="100")])
    desk.perform(Replay(source="orders", fix=to_cents, batches=["3"]))
    desk.perform(Retract(batch="2"), "from staging")
    desk.perform(Respond(incident="i-1", response="noted"), "asked checkout")


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


if __name__ == "__main__":
    os.environ["DRIFTDESK_USER"] = "on-call"
    target = Path(__file__).with_name(f"format-{FORMAT}.tar.xz")
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder, "workspace"), Path(folder))
        with tarfile.open(target, "x:xz") as archive:
            archive.add(Path(folder, "workspace"), "workspace", filter=anonymous)
