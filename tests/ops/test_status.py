from datetime import UTC, datetime, timedelta

from prometheus_client.parser import text_string_to_metric_families

from driftdesk import Workspace
from support import CONTRACT, orders, run, write_contract


def go_silent(workspace, deliver):
    write_contract(workspace, CONTRACT + "cadence: 1h\n")
    deliver(orders(1, 10), at=datetime.now(UTC) - timedelta(hours=3))


def test_an_overdue_source_pages_once_until_it_delivers(workspace, configure, service, deliver):
    configure("[routes.pager]\n<pagerduty>")
    go_silent(workspace, deliver)
    late = run("status", workspace=workspace)
    assert (late.returncode, "one is expected every 60m" in late.stdout) == (1, True)
    Workspace(workspace.path).status()
    assert service.events == ["trigger"]
    deliver(orders(11, 10))
    assert service.events == ["trigger", "resolve"]


def test_a_longer_cadence_resolves_it(workspace, deliver):
    go_silent(workspace, deliver)
    workspace.status()
    assert workspace.incident("1").state == "open"
    write_contract(workspace, CONTRACT + "cadence: 1d\n")
    workspace.status()
    assert workspace.incident("1").state == "resolved"


def test_status_works_on_a_read_only_workspace(workspace, deliver, monkeypatch):
    go_silent(workspace, deliver)
    monkeypatch.setattr("os.access", lambda *_: False)  # File modes do not stop root.
    workspace.status()
    assert [(each.overdue, each.incidents) for each in workspace.status()] == [(True, [])]


def test_metrics_parse_and_hold_no_data(workspace, configure, service, deliver, tmp_path):
    configure("[routes.pager]\n<pagerduty>")
    service.answers = [400]
    deliver(orders(1, 10, currency=dict.fromkeys(range(1, 7), "CAD")))
    file = tmp_path / "driftdesk.prom"
    done = run("status", "--prometheus", file, workspace=workspace)
    assert (done.returncode, done.stdout, file.stat().st_mode & 0o777) == (1, "", 0o644)
    samples = {}
    for family in text_string_to_metric_families(file.read_text()):
        for name, labels, value, *_ in family.samples:
            assert labels.pop("workspace") == str(workspace.path)  # So no other has this series.
            samples[name.removeprefix("driftdesk_"), *sorted(labels.values())] = value
    assert (
        samples.items()
        >= {
            ("rows", "orders", "quarantined"): 6,
            ("held_batches", "orders"): 1,
            ("open_incidents", "critical", "orders"): 1,
            ("undelivered_alerts", "pager"): 1,
        }.items()
    )
    assert "CAD" not in file.read_text()
