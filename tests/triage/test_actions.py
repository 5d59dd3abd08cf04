import pytest

from driftdesk import DriftdeskError
from driftdesk.engine.model.actions import (
    Discard,
    EditContract,
    RepairRows,
    Replay,
    Respond,
    Retract,
    Selection,
    StopRepair,
    Undo,
)
from driftdesk.engine.model.errors import StalePreview
from driftdesk.engine.model.fixes import Alias, Approve, Fix, MapValue, Repair, SetKey
from driftdesk.engine.views import lookup
from driftdesk.engine.views.patch import local_patch
from driftdesk.engine.views.rows import archived
from support import CONTRACT, assert_sound, column, orders, query, write_contract

APPROVE_CAD = Fix(edits=[Approve(field="currency", values=["CAD"])])
TO_CENTS = Fix(repairs=[Repair(op="scale", field="amount", argument="100")])


def in_dollars(rows):
    return [row | {"amount": f"{row['amount'] / 100:.2f}"} for row in rows]


def landed(workspace, what="id"):
    return column(workspace, f"SELECT {what} FROM landing.orders ORDER BY id")


def open_incidents(workspace):
    return workspace.status()[0].incidents


def test_approve_adds_one_line_and_a_version_and_is_logged(workspace, monkeypatch):
    monkeypatch.setenv("DRIFTDESK_USER", "on-call")
    assert workspace.approve("orders", "currency", ["CAD"], why="Canada launch") == 2
    expected = CONTRACT.replace("version: 1", "version: 2").replace("USD\n", "USD\n      - CAD\n")
    assert workspace.view(lookup.contract, "orders").text == expected
    entry = workspace.log()[0]
    assert (entry.action, entry.actor, entry.why) == ("approve", "on-call", "Canada launch")
    assert workspace.approve("orders", "currency", ["CAD"]) == 2
    assert workspace.log()[0] == entry


def test_replay_lands_each_row_once_in_its_own_batch(workspace, deliver):
    deliver(orders(1, 10, currency={3: "CAD", 4: "CAD"}, amount={4: -1}))
    deliver(orders(11, 10, currency={12: "CAD"}))
    workspace.approve("orders", "currency", ["CAD"])
    reports = workspace.replay("orders")
    assert [(r.rows.landed, r.rows.quarantined) for r in reports] == [(9, 1), (10, 0)]
    where = "SELECT id, _batch, _row FROM landing.orders WHERE currency = 'CAD' ORDER BY id"
    assert query(workspace, where) == [(3, "b-000001", 4), (12, "b-000002", 3)]
    assert query(workspace, "SELECT _row, [r.rule FOR r IN reasons] FROM quarantine.orders") == [
        (5, ["min"])
    ]
    log = workspace.log()
    workspace.replay("orders")
    assert workspace.log() == log
    assert [incident.finding.fields for incident in open_incidents(workspace)] == [["amount"]]
    assert_sound(workspace)


def test_a_held_batch_lands_once_its_cause_is_approved(workspace, deliver):
    report = deliver(orders(1, 10, currency=dict.fromkeys(range(1, 6), "CAD")))
    assert (report.status, report.rows.held, report.rows.quarantined) == ("held", 5, 5)
    assert workspace.replay("orders")[0].status == "held"
    assert [
        r.cells["id"] for r in workspace.view(archived, report.batch, "held", 1, 2).records
    ] == ["7", "8"]
    outcome = workspace.perform(EditContract(source="orders", edits=APPROVE_CAD.edits, replay=True))
    assert (outcome.gained("landed"), outcome.consumers) == (10, ["finance"])
    assert outcome.resolved == ["i-000001"]
    assert_sound(workspace)


def test_accept_waives_findings_but_not_row_rules(workspace, deliver):
    held = deliver(orders(1, 10, currency=dict.fromkeys(range(1, 6), "CAD")))
    report = workspace.accept(held.batch)
    assert (report.status, report.rows.landed, report.rows.quarantined) == ("landed", 5, 5)
    assert open_incidents(workspace) == []
    assert workspace.accept(held.batch) == report


def test_a_preview_writes_nothing_and_matches_the_action(workspace, deliver):
    deliver(orders(1, 10, currency={3: "CAD"}))
    action, log = (
        EditContract(source="orders", edits=APPROVE_CAD.edits, replay=True),
        workspace.log(),
    )
    preview = workspace.perform(action, dry_run=True)
    assert "+      - CAD" in preview.diff
    assert (
        workspace.log(),
        workspace.view(lookup.contract, "orders").text,
        len(landed(workspace)),
    ) == (log, CONTRACT, 9)
    deliver(orders(11, 10))  # Changes nothing that the preview showed.
    assert workspace.perform(action, previewed=preview).batches == preview.batches


def test_a_stale_preview_is_refused(workspace, deliver):
    deliver(orders(1, 10, currency={3: "CAD"}))
    action = EditContract(source="orders", edits=APPROVE_CAD.edits, replay=True)
    preview = workspace.perform(action, dry_run=True)
    workspace.approve("orders", "currency", ["MXN"])
    with pytest.raises(StalePreview, match="MXN"):
        workspace.perform(action, previewed=preview)
    assert "CAD" not in workspace.view(lookup.contract, "orders").text


def test_replay_of_a_selection_leaves_the_other_rows(workspace, deliver):
    deliver(orders(1, 10, currency={3: "CAD", 4: "CAD"}))
    workspace.approve("orders", "currency", ["CAD"])
    workspace.replay("orders", search='"n4"')
    assert column(workspace, "SELECT id FROM landing.orders WHERE currency = 'CAD'") == [4]
    assert workspace.report("1").violations[0].rows == 1


def test_edits_staged_together_make_one_version(workspace, deliver):
    rows = orders(1, 10, currency={2: "usd"})
    deliver([{"total" if k == "amount" else k: v for k, v in row.items()} for row in rows])
    edits = [Alias(field="amount", name="total"), MapValue(field="currency", value="usd", to="USD")]
    assert (
        workspace.perform(EditContract(source="orders", edits=edits, replay=True)).contract_version
        == 2
    )
    assert landed(workspace, "amount") == [row["amount"] for row in rows]
    assert landed(workspace, "currency")[1] == "USD"


def test_a_repair_applies_onward_once_until_it_is_stopped(workspace, deliver):
    deliver(orders(1, 10))
    held = deliver(in_dollars(orders(11, 10)))
    action = RepairRows(source="orders", repairs={held.batch: TO_CENTS.repairs}, onward=True)
    workspace.perform(action)
    assert not workspace.perform(action).changed
    assert deliver(in_dollars(orders(21, 10))).repairs == ["multiply amount by 100"]
    workspace.perform(StopRepair(source="orders", repair=1))
    deliver(orders(31, 10))
    assert landed(workspace, "amount") == [row["amount"] for row in orders(1, 40)]
    assert_sound(workspace)


def test_a_repair_rewrites_a_landed_batch_and_undo_restores_it(workspace, deliver):
    report, before = deliver(orders(1, 10)), [row["amount"] for row in orders(1, 10)]
    doubled = Repair(op="sql", field="amount", argument="amount * 2", where="id <= 2")
    done = workspace.perform(RepairRows(source="orders", repairs={report.batch: [doubled]}))
    assert landed(workspace, "amount") == [before[0] * 2, before[1] * 2, *before[2:]]
    workspace.perform(Undo(commit=done.commit))
    assert landed(workspace, "amount") == before
    assert_sound(workspace)


def test_discard_needs_a_reason_keeps_the_rows_and_can_be_undone(workspace, deliver):
    deliver(orders(1, 10, currency={3: "CAD", 4: "XXX"}))
    quarantine = query(workspace, "FROM quarantine.orders ORDER BY _row")
    action = Discard(source="orders", selection=Selection(field="currency", value="XXX"))
    with pytest.raises(DriftdeskError, match="why"):
        workspace.perform(action)
    done = workspace.perform(action, "a test order")
    assert (done.reports[0].rows.discarded, done.reports[0].findings[0].values) == (1, ["CAD"])
    assert workspace.view(archived, "1", "discarded", 0, 10).records[0].cells["currency"] == "XXX"
    workspace.perform(Undo(commit=done.commit))
    assert query(workspace, "FROM quarantine.orders ORDER BY _row") == quarantine
    assert_sound(workspace)


def test_a_held_batch_can_be_discarded_whole_or_freed_of_its_bad_rows(workspace, deliver):
    for first in (1, 11):
        deliver(orders(first, 10, amount=dict.fromkeys(range(first, first + 5), -1)))
    workspace.perform(Discard(source="orders", selection=Selection(batch="1")), "junk")
    workspace.perform(Discard(source="orders", selection=Selection(rule="min")), "refunds")
    assert (workspace.report("1").status, workspace.report("1").rows.discarded) == ("discarded", 10)
    assert [incident.held for incident in open_incidents(workspace)] == [["b-000002"]]
    workspace.replay("orders")
    assert (landed(workspace), open_incidents(workspace)) == ([16, 17, 18, 19, 20], [])
    assert_sound(workspace)


def test_retract_frees_keys_and_its_undo_takes_them_back(workspace, deliver):
    first = deliver(orders(1, 10, currency={3: "CAD"}))
    done = workspace.perform(Retract(batch=first.batch), "from staging")
    assert (done.reports[0].rows.retracted, landed(workspace)) == (10, [])
    second = deliver(orders(1, 10, note={1: "again"}))
    assert second.rows.landed == 10
    workspace.perform(Undo(commit=done.commit))
    assert workspace.report(first.batch).but(landed_diff=None) == first
    now = workspace.report(second.batch)
    assert (now.rows.landed, [(v.rule, v.rows) for v in now.violations]) == (1, [("key", 1)])
    assert_sound(workspace)


def test_undo_of_an_edit_waits_for_the_replay_that_used_it(workspace, deliver):
    deliver(orders(1, 10, currency={3: "CAD"}))
    edit = workspace.perform(EditContract(source="orders", edits=APPROVE_CAD.edits))
    replay = workspace.perform(Replay(source="orders"))
    deliver(orders(11, 10))
    with pytest.raises(DriftdeskError, match=f"commit {replay.commit}"):
        workspace.perform(Undo(commit=edit.commit))
    workspace.perform(Undo(commit=replay.commit))
    workspace.perform(Undo(commit=edit.commit))
    assert workspace.view(lookup.contract, "orders").text == CONTRACT.replace(
        "version: 1", "version: 3"
    )
    assert [incident.finding.kind for incident in open_incidents(workspace)] == ["new_value"]
    assert_sound(workspace)


def test_a_new_key_reports_collisions_and_applies_to_landed_rows(workspace, deliver):
    deliver(orders(1, 10, note={1: "same", 2: "same"}))
    action = EditContract(source="orders", edits=[SetKey(fields=["note"])], replay=True)
    assert workspace.perform(action).collisions == 1
    assert deliver(orders(11, 10, note={11: "n5"})).rows.quarantined == 1
    assert_sound(workspace)


def test_one_cause_is_one_incident_that_can_be_answered(workspace, deliver):
    deliver(orders(1, 10, currency={3: "CAD"}))
    workspace.perform(Respond(incident="i-1", response="acknowledged"))
    workspace.perform(Respond(incident="i-1", response="noted"), "asked checkout")
    deliver(orders(11, 10, currency={13: "CAD"}))
    (incident,) = open_incidents(workspace)
    assert (incident.state, incident.quarantined, len(incident.batches)) == ("acknowledged", 2, 2)
    deliver(orders(21, 10, currency=dict.fromkeys(range(21, 27), "CAD")))
    (incident,) = open_incidents(workspace)
    assert (incident.state, incident.severity) == ("open", "critical")
    assert "asked checkout" in [entry.why for entry in workspace.view(lookup.incident_log, "i-1")]


def test_a_deploy_that_drops_an_edit_raises_an_incident_with_the_fix(workspace, deliver):
    workspace.approve("orders", "currency", ["CAD"])
    assert "+      - CAD\n" in workspace.view(local_patch, "orders")
    write_contract(workspace, CONTRACT + "cadence: 1d\n")
    deliver(orders(1, 10))
    (incident,) = open_incidents(workspace)
    assert (incident.finding.kind, incident.finding.fix) == ("reverted_edit", APPROVE_CAD)
    workspace.fix(incident.incident)
    assert open_incidents(workspace) == []
