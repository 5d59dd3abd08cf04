from datetime import timedelta

import pytest

from driftdesk import DriftdeskError, InputError, WorkspaceBusy
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.model.actions import Discard, Replay, Selection, Undo
from driftdesk.engine.views.drift import drift_report
from support import assert_sound, column, orders, run, write_csv

NOW, MONTH = timedelta(0), timedelta(days=30)


def archived(workspace):
    return len(list(workspace.path.glob("raw/*/*")))


def test_only_what_is_old_and_closed_goes(workspace, deliver, tmp_path):
    deliver(orders(1, 10), at="2020-01-01")
    deliver(orders(11, 10, currency={11: "CAD"}), at="2020-01-02")
    deliver(orders(21, 10, currency=dict.fromkeys(range(21, 29), "GBP")), at="2020-01-03")
    deliver(orders(31, 10))
    (workspace.path / "driftdesk.toml").write_text('[retention]\narchive = "30d"')
    preview = run("prune", "--dry-run", workspace=workspace).stdout
    assert "b-000001 can no longer be rebuilt" in preview
    assert archived(workspace) == 4
    (done,) = Workspace(workspace.path).prune(None, older_than=None)
    assert (done.batches, done.kept_open) == (["b-000001"], ["b-000002", "b-000003"])
    assert (archived(workspace), len(workspace.export("orders"))) == (3, 29)
    assert workspace.prune(None, older_than=MONTH)[0].files == 0
    assert [entry.action for entry in workspace.log()].count("prune") == 1
    assert workspace.verify()[0].notes == ["Pruned, so counted but not rebuilt: b-000001."]
    for needs_the_file in (
        lambda: workspace.rebuild("orders", tmp_path / "then.parquet"),
        lambda: workspace.perform(Replay(source="orders", batches=["1"], whole=True)),
    ):
        with pytest.raises(DriftdeskError, match="b-000001 was pruned in commit"):
            needs_the_file()
    workspace.approve("orders", "currency", ["CAD", "GBP"])
    assert [report.rows.landed for report in workspace.replay("orders")] == [10, 10]
    assert workspace.prune(None, older_than=MONTH)[0].files == 0  # The replay can still be undone.
    assert_sound(workspace)


def test_a_file_shared_with_an_open_batch_stays(workspace, deliver):
    rows = orders(1, 10, currency=dict.fromkeys(range(1, 9), "GBP"))
    deliver(rows)
    workspace.perform(Discard(source="orders", selection=Selection(batch="1")), "bad")
    assert deliver(rows).status == "held"
    assert (workspace.prune(None, older_than=NOW)[0].files, archived(workspace)) == (0, 1)


def test_settled_rows_go_and_undo_says_so(workspace, deliver):
    deliver(orders(1, 10, currency={1: "CAD"}))
    discarded = workspace.perform(Discard(source="orders", selection=Selection(batch="1")), "bad")
    assert workspace.prune(None, older_than=MONTH)[0].settled_rows == 0
    assert workspace.prune(None, older_than=NOW)[0].settled_rows == 1
    with pytest.raises(DriftdeskError, match="pruned"):
        workspace.perform(Undo(commit=discarded.commit))
    assert_sound(workspace)


def test_a_batch_is_not_reopened_until_its_file_is_back(workspace, deliver):
    deliver(orders(1, 10, currency=dict.fromkeys(range(1, 9), "GBP")))
    discarded = workspace.perform(Discard(source="orders", selection=Selection(batch="1")), "bad")
    (file,) = workspace.path.glob("raw/*/*")
    backup = file.read_bytes()
    (workspace.path / "driftdesk.toml").write_text('[retention]\narchive = "0s"')
    assert Workspace(workspace.path).prune(None, older_than=None)[0].settled_rows == 0
    with pytest.raises(DriftdeskError, match="was pruned in commit"):
        workspace.perform(Undo(commit=discarded.commit))
    file.write_bytes(backup)
    assert workspace.perform(Undo(commit=discarded.commit)).reports[0].status == "held"
    assert workspace.verify()[0].notes == []


def test_evidence_goes_beyond_the_baseline_only(workspace, deliver, monkeypatch):
    monkeypatch.setattr("driftdesk.engine.ops.prune.HISTORY", 2)
    for day in range(1, 5):
        deliver(orders(day * 10, 10))
    workspace.prune("orders", older_than=NOW)
    assert column(workspace, "SELECT DISTINCT batch FROM ledger.evidence ORDER BY 1") == [
        "b-000003",
        "b-000004",
    ]
    assert workspace.view(drift_report, "1") is not None
    assert deliver(orders(50, 10)).status == "landed"


def test_a_file_that_never_became_a_batch_goes_but_not_one_in_flight(workspace, tmp_path):
    (tmp_path / "a.csv").write_bytes(b"PK\x03\x04")
    with pytest.raises(InputError):
        workspace.ingest("orders", tmp_path / "a.csv")
    refused = []

    def prune_meanwhile(_):
        with pytest.raises(WorkspaceBusy) as busy:
            Workspace(workspace.path, wait=0).prune(None, older_than=NOW)
        refused.append(str(busy.value))

    file = write_csv(tmp_path / "b.csv", orders(1, 10))
    list(workspace.load("orders", [file], on_progress=prune_meanwhile))
    assert refused[0].startswith("An ingest is running")
    assert [(each.source, each.files) for each in workspace.prune(None, older_than=NOW)] == [
        ("orders", 1),
        (None, 1),
    ]
    assert archived(workspace) == 0


def test_no_period_means_no_pruning(workspace):
    with pytest.raises(DriftdeskError, match="No retention period"):
        workspace.prune(None, older_than=None)
