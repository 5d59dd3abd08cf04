from datetime import UTC, datetime, timedelta

import pytest

from driftdesk import DriftdeskError
from driftdesk.engine.api import InternalWorkspace as Workspace
from driftdesk.engine.views import status
from driftdesk.fixtures.demo.build import build, is_free
from support import CONTRACT, column, write_contract


async def test_every_demo_incident_is_fixed_from_the_console(console, tmp_path):
    root = tmp_path / "demo"
    build(root)
    demo, statuses = Workspace(root), Workspace(root).view(status.statuses)
    assert {s.source: (s.health, [i.finding.kind for i in s.incidents]) for s in statuses} == {
        "payments": ("held", ["unit_change"]),
        "shipments": ("held", ["renamed_field"]),
        "web_events": ("held", ["time_shift"]),
        "inventory": ("overdue", []),
        "orders": ("warn", ["new_value"]),
        "subscriptions": ("warn", ["new_value"]),
        "support": ("ok", []),
    }
    assert datetime.now(UTC) - max(each.last_arrival for each in statuses) < timedelta(hours=1)
    times = [entry.at for entry in demo.log(limit=1000)]
    assert times == sorted(times, reverse=True)
    assert times[0] - times[-1] > timedelta(days=13)
    # The console on a monitored source has a test of its own.
    assert demo.fix(demo.incidents("subscriptions")[0].incident).landed_diff.entered > 0
    async with console(demo) as ui:
        for keys in (["left", "f"], ["f"], ["f"], ["f"], ["f", "L", "enter"]):
            await ui.press(*keys)
            await ui.confirm("would land")
        await ui.sees("all well")
    assert column(demo, "SELECT count(*) FROM ledger.batches WHERE landed < read") == [0]

    assert is_free(root)
    write_contract(demo, CONTRACT.replace("orders", "mine"), "mine")
    assert not is_free(root)


def test_the_demo_leaves_a_workspace_alone(workspace):
    with pytest.raises(DriftdeskError, match="was not touched"):
        build(workspace.path)
    assert [path.read_text() for path in workspace.path.glob("contracts/*")] == [CONTRACT]
