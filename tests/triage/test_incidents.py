"""Green means no known damage."""

import json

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
    assert kinds(workspace) == ["volume"]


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
