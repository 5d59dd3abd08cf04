"""Green means no known damage."""

import json
from random import Random

import pytest

from driftdesk import DriftdeskError
from support import CONTRACT, orders, run, write_contract

BANDS = "drift:\n  rows: {min: 8}\n"


def kinds(workspace):
    return sorted(each.finding.kind for each in workspace.incidents())


def test_a_short_batch_stays_open_until_it_is_dismissed(workspace, deliver):
    write_contract(workspace, CONTRACT + BANDS)
    deliver(orders(1, 4))
    deliver(orders(11, 10))
    [incident] = workspace.incidents()
    assert (incident.batches, workspace.status()[0].health) == (["b-000001"], "warn")

    workspace.ack(incident.incident)
    deliver(orders(21, 3))
    [again] = workspace.incidents()
    assert (again.incident, again.state, len(again.batches)) == (incident.incident, "open", 2)

    assert run("dismiss", "i-1", workspace=workspace).returncode == 2
    assert run("dismiss", "i-1", "--why", "a holiday", workspace=workspace).returncode == 0
    dismissal = workspace.log()[0].commit
    deliver(orders(31, 10))
    workspace.repair("1", "amount", sql="amount + 1")
    assert workspace.status()[0].health == "ok"
    listed = json.loads(run("incidents", "--all", "--json", workspace=workspace).stdout)
    assert (listed["incident"], listed["state"]) == ("i-000001", "resolved")
    assert "a holiday" in run("incident", "i-1", workspace=workspace).stdout

    workspace.undo(dismissal)
    [back] = workspace.incidents()
    assert (back.incident, back.state, back.resolved_at) == ("i-000001", "open", None)
    assert (back.batches, back.acknowledged_by) == (again.batches, None)


def test_a_correction_mends_it(workspace, deliver):
    write_contract(workspace, CONTRACT + BANDS)
    deliver(orders(1, 4))
    report = deliver(orders(1, 10, amount={2: 1}), replaces="1")
    assert report.landed_diff.describe() == "6 rows entered, 1 row changed (amount in 1)"
    assert kinds(workspace) == []


def test_a_held_batch_cannot_be_dismissed_and_warns_once_it_lands(workspace, deliver):
    write_contract(workspace, CONTRACT + BANDS)
    deliver(orders(1, 2, currency={1: "CAD"}))
    deliver(orders(11, 10))
    held = workspace.incidents()[0]
    with pytest.raises(DriftdeskError, match="holds b-000001"):
        workspace.dismiss(held.incident, why="noise")
    workspace.fix(held.incident)
    assert kinds(workspace) == ["volume"]


def test_a_check_that_could_not_run_is_cleared_only_by_one_that_did(workspace, deliver):
    write_contract(workspace, CONTRACT + "reconcile: {rows: {}}\n")
    deliver(orders(1, 10))
    assert deliver(orders(11, 2, amount={11: "x"}), control={"rows": 2}).status == "held"
    assert "unevaluated" in kinds(workspace)
    deliver(orders(21, 10), control={"rows": 10})
    assert "unevaluated" not in kinds(workspace)


def test_each_new_value_has_its_own_incident(workspace, deliver):
    deliver(orders(1, 10, currency={1: "CAD"}), at="2025-03-01")
    workspace.note("i-1", "asked about Canada")
    deliver(orders(11, 10, currency={11: "CAD", 12: "MXN", 13: "MXN"}), at="2025-03-02")
    shown = [(i.finding.values, i.since.day, i.quarantined) for i in workspace.incidents()]
    assert shown == [(["CAD"], 1, 2), (["MXN"], 2, 2)]
    assert (
        workspace.incident("i-2").finding.message == "currency has a new value, 'MXN', in 2 rows."
    )
    assert workspace.fix("i-1").resolved == ["i-000001"]
    [left] = workspace.incidents()
    assert (left.incident, left.since.day, left.quarantined) == ("i-000002", 2, 2)


def test_an_accept_outlasts_a_later_repair_and_a_whole_replay(workspace, deliver):
    write_contract(workspace, CONTRACT + BANDS.replace("8", "8, on_fail: hold"))
    deliver(orders(1, 4, currency={1: "CAD", 2: "CAD"}))
    workspace.accept("1")
    workspace.repair("1", "amount", sql="amount + 1")
    workspace.replay("orders", whole=True)
    assert (workspace.report("1").rows.landed, workspace.incidents(all=False)) == (2, [])


SHOP = """source: orders
fields:
  item: {type: string}
  a: {type: integer}
  b: {type: integer}
  c: {type: integer}
  d: {type: integer}
"""
ITEMS = [
    f"{colour} {thing}" for colour in ("red", "green", "blue") for thing in ("hat", "coat", "sock")
]
FAULTS = {
    "vanished_value": {
        "red hat": "red hats",
        "green coat": "green coats",
        "blue sock": "blue socks",
    },
    "respelled_value": {"red hat": "RED HAT", "green coat": "GREEN COAT", "blue sock": "Blue Sock"},
    "null_rate": {"a": None, "b": None, "c": None},
}


@pytest.mark.parametrize("kind", FAULTS)
def test_an_incident_lasts_until_all_that_it_named_is_mended(workspace, deliver, kind):
    write_contract(workspace, SHOP)
    random, broken = Random(1), FAULTS[kind]

    def day():
        items = [*ITEMS[:-1] * 40, *ITEMS[-1:] * 2]
        return [{"item": item} | {n: random.randrange(900) for n in "abcd"} for item in items]

    for _ in range(9):
        deliver(day())
    rows = [row | {"item": broken.get(row["item"], row["item"])} for row in day()]
    if kind == "null_rate":
        rows[::3] = [row | broken for row in rows[::3]]
    batch = deliver(rows).batch
    [incident] = workspace.incidents()
    named = incident.finding.values or incident.finding.named
    assert (incident.finding.kind, len(named) > 1) == (kind, True)

    commits = []
    for right, wrong in broken.items():
        if right in named or wrong in named:
            assert [each.incident for each in workspace.incidents()] == [incident.incident]
            if wrong:
                mended = workspace.repair(batch, "item", sql=f"replace(item, '{wrong}', '{right}')")
            else:
                mended = workspace.repair(batch, right, sql=f"coalesce({right}, d * 7 % 900)")
            commits.append(mended.commit)
    assert kind not in kinds(workspace)
    for commit in reversed(commits):
        workspace.undo(commit)
        assert [i.incident for i in workspace.incidents() if i.finding.kind == kind] == [
            incident.incident
        ]
