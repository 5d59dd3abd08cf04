"""Work that is shared across batches gives just what one batch at a time does."""

import pytest

from driftdesk import InputError, Workspace
from driftdesk.engine.inputs.files import Files
from driftdesk.engine.pipeline.receive import Arrival
from support import CONTRACT, assert_sound, orders, query, write_contract, write_csv, write_jsonl

STORED = [
    "SELECT * FROM landing.orders",
    "SELECT * FROM quarantine.orders",
    "SELECT commit, batch, report FROM ledger.reports",
    "SELECT * FROM ledger.profiles",
    "SELECT * FROM ledger.evidence",
    "SELECT * FROM ledger.moves",
    "SELECT incident, state, finding FROM ledger.incidents",
]


@pytest.fixture(params=[write_csv, write_jsonl])
def files(request, tmp_path):
    days = [orders(day * 30, 30, currency={day * 30 + 1: "CAD"}) for day in range(1, 8)]
    days[2] = [row | {"coupon": "x"} for row in days[2]]
    days[3] = [row | {"amount": "free"} for row in days[3]]
    days[5][2:4] = [days[4][2] | {"amount": 1}, days[4][1]]
    paths = [request.param(tmp_path / f"2025-03-0{n + 1}", rows) for n, rows in enumerate(days)]
    paths[1].write_bytes(b"%PDF-1.7")
    return paths


def test_a_backfill_and_its_replay_equal_one_file_at_a_time(workspace, files, tmp_path):
    alone = Workspace.create(tmp_path / "alone")
    write_contract(alone, CONTRACT)
    results = list(workspace.load("orders", Files(files), Arrival(backfill=True)))
    assert isinstance(results.pop(1), InputError)
    assert results == [
        alone.ingest("orders", file, backfill=True) for file in files[:1] + files[2:]
    ]
    for each in STORED:
        assert query(workspace, f"{each} ORDER BY ALL") == query(alone, f"{each} ORDER BY ALL")

    together = workspace.edit("orders", approve=("currency", "CAD"), replay=True)
    alone.approve("orders", "currency", ["CAD"])
    assert together.reports == [alone.replay("orders", each.batch)[0] for each in results]
    rows = "SELECT * EXCLUDE (_commit) FROM landing.orders ORDER BY ALL"
    assert query(workspace, rows) == query(alone, rows)
    assert_sound(workspace)
